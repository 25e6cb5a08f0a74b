"""Lists the parts of a file other than its main image. The difference of two lists is what a conversion lost.

An unrecognised part is listed under its identifier in the file, so that its loss is reported too.
"""

import re
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from unbend.media.codecs import heif_gain_map, jpeg_gain_map, jpeg_segments
from unbend.media.codecs.heif_items import IMAGE_TYPES, Item, parse_items
from unbend.media.formats import AVIF, HEIF, JPEG, PNG, TIFF, WEBP, Format
from unbend.media.metadata import apple, exif, ifd, iptc, xmp


class Part(NamedTuple):
    """`group` is empty if `name` alone describes the part. `scope` distinguishes parts with equal names."""

    group: str
    name: str
    scope: str = ""


_GAIN_MAP, _MOTION_CLIP, _THUMBNAIL, _ICC_PROFILE, _CREDENTIALS = (
    Part("", name) for name in ("HDR gain map", "motion clip", "thumbnail", "ICC profile", "Content Credentials")
)
_MAX_NAMES_PER_GROUP, _MAX_NAME_LENGTH = 4, 40
_VIDEO_HEADER = re.compile(rb"ftyp(mp4|iso|qt  |avc1|3gp|MSNV)")

# These describe the encoding of the main image, and the encoder regenerates them.
_STORAGE_TAGS = {*range(254, 260), 262, 266, 273, 274, *range(277, 285), 296, 297, 317, 320, *range(322, 326), 332}
_STORAGE_TAGS |= {338, 339, 347, *range(529, 533), 0x9101, ifd.INTEROP_IFD}
_STORAGE_SEGMENTS = (b"JFIF\0", b"Adobe", jpeg_segments.MPF, jpeg_gain_map.ISO_21496)
_STORAGE_CHUNKS = ("IHDR", "PLTE", "tRNS", "pHYs", "cICP", "sRGB", "VP8 ", "VP8L", "VP8X", "ALPH")
_STORAGE_BOXES = {b"ftyp", b"meta", b"mdat", b"free", b"skip", b"ispe", b"pixi", b"av1C", b"hvcC", b"irot", b"imir"}
_STORAGE_BOXES |= {b"clap", b"pasp", b"a1op", b"a1lx", b"lsel", b"altr", b"colr"}
_TIFF_XMP, _TIFF_IPTC, _TIFF_PHOTOSHOP, _TIFF_ICC = 700, 33723, 34377, 34675


def list_parts(data: bytes, file_format: Format) -> frozenset[Part]:
    """Return the parts of the file `data`, which the codec of `file_format` has read or written."""
    list_format_parts = {
        JPEG: _list_jpeg_parts,
        PNG: _list_png_parts,
        WEBP: _list_webp_parts,
        TIFF: _list_tiff_parts,
        HEIF: _list_heif_parts,
        AVIF: _list_heif_parts,
    }.get(file_format)
    return frozenset(list_format_parts(data) if list_format_parts else ())


def describe_parts(parts: frozenset[Part]) -> str:
    """Format `parts` as, for example, "motion clip, EXIF (SubjectArea)".

    Names come from the file, so non-printable characters are replaced.
    """
    phrases = []
    for group, members in groupby(sorted(parts), lambda part: part.group):
        names = list(dict.fromkeys(re.sub(r"[^ -~]", "?", part.name[:_MAX_NAME_LENGTH]) for part in members))
        if group and (excess_count := len(names) - _MAX_NAMES_PER_GROUP) > 1:
            names[_MAX_NAMES_PER_GROUP:] = [f"{excess_count} more"]
        phrases.append(f"{group} ({', '.join(names)})" if group else ", ".join(names))
    return ", ".join(phrases)


def _list_jpeg_parts(data: bytes) -> Iterator[Part]:
    segments = list(jpeg_segments.iterate_segments(data))
    yield from _list_xmp_parts(jpeg_segments.read_xmp(segments))
    resources = jpeg_segments.select_payloads(segments, jpeg_segments.APP13, jpeg_segments.PHOTOSHOP)
    yield from _list_resources(b"".join(resources))
    handled_prefixes = (*_STORAGE_SEGMENTS, jpeg_segments.XMP, jpeg_segments.XMP_EXTENSION, jpeg_segments.PHOTOSHOP)
    for marker, body, _ in segments:
        if marker == jpeg_segments.COMMENT:
            yield Part("", "comment")
        elif body.startswith(exif.PREFIX):
            yield from _list_exif_parts(exif.strip_prefix(body))
        elif body.startswith(b"ICC_PROFILE\0"):
            yield _ICC_PROFILE
        elif body.startswith(b"JP") and b"c2pa" in body[:64]:
            yield _CREDENTIALS
        elif marker >= jpeg_segments.APP0 and not body.startswith(handled_prefixes):
            identifier = re.match(rb"[ -~]{4,20}|", body)[0].decode()  # type: ignore[index]
            yield Part("JPEG segments", f"APP{marker - jpeg_segments.APP0} {identifier}".strip())
    end = data.find(b"\xff\xd9", segments[-1].offset + len(segments[-1].body))
    end = len(data) if end < 0 else end + 2
    has_clip = _VIDEO_HEADER.search(data, end)
    gain_map = jpeg_gain_map.find_gain_map(data, segments)
    for entry in jpeg_segments.read_index(segments):
        if data.startswith(b"\xff\xd8", entry.start):
            end = max(end, entry.end)
            if gain_map and entry == gain_map[0]:
                yield _GAIN_MAP
            elif entry.category != jpeg_segments.VIEW:  # `Photo.omissions` reports the other views.
                yield Part("", "preview" if entry.category == jpeg_segments.PREVIEW else "auxiliary image")
    if has_clip:
        yield _MOTION_CLIP
    elif data[end:].strip(b"\0\xff"):
        yield Part("", "trailing data")


def _list_png_parts(data: bytes) -> Iterator[Part]:
    metadata = PNG.codec.read_metadata(data)
    yield from (*_list_exif_parts(metadata.exif), *_list_xmp_parts(metadata.xmp), *_list_iptc_parts(metadata.iptc))
    for chunk_type, body in PNG.codec.iterate_chunks(data):
        if chunk_type in PNG.codec.TEXT_CHUNKS:
            if (keyword := body.partition(b"\0")[0]) not in PNG.codec.METADATA_KEYWORDS:
                yield Part("PNG texts", keyword.decode("latin-1"))
        elif chunk_type not in (*_STORAGE_CHUNKS, "eXIf"):
            yield {"iCCP": _ICC_PROFILE, "caBX": _CREDENTIALS, "gdAT": _GAIN_MAP}.get(
                chunk_type, Part("PNG chunks", chunk_type)
            )


def _list_webp_parts(data: bytes) -> Iterator[Part]:
    for chunk_type, body in WEBP.codec.iterate_chunks(data):
        if chunk_type == "EXIF":
            yield from _list_exif_parts(exif.strip_prefix(bytes(body)))
        elif chunk_type == "XMP ":
            yield from _list_xmp_parts(bytes(body))
        elif chunk_type not in _STORAGE_CHUNKS:
            yield {"ICCP": _ICC_PROFILE, "C2PA": _CREDENTIALS}.get(chunk_type, Part("WebP chunks", chunk_type))


def _list_tiff_parts(data: bytes) -> Iterator[Part]:
    directory = ifd.read_directory(data)
    for tag, list_block_parts in (
        (_TIFF_XMP, _list_xmp_parts),
        (_TIFF_IPTC, _list_iptc_parts),
        (_TIFF_PHOTOSHOP, _list_resources),
    ):
        if isinstance(block := directory.pop(tag, None), ifd.Field):
            yield from list_block_parts(block.words.tobytes())
    if directory.pop(_TIFF_ICC, None):
        yield _ICC_PROFILE
    yield from _list_tags(directory)


def _list_heif_parts(data: bytes) -> Iterator[Part]:
    file = parse_items(data)
    gain_map_id = heif_gain_map.find_gain_map_id(file)
    for item_id, item in file.items.items():
        if item_id == gain_map_id:
            yield _GAIN_MAP
        elif gain_map_id is None or item.references.get(b"cdsc") != [gain_map_id]:
            yield from _list_item_parts(item)
    box_types = [
        *file.box_types,
        *(box_type for box_type, _ in file.groups),
        *(entry.type for entry in file.primary.properties),
    ]
    for box_type in box_types:
        if box_type in (b"mpvd", b"moov"):
            yield _MOTION_CLIP
        elif box_type not in _STORAGE_BOXES:
            yield Part("HEIF boxes", box_type.decode("latin-1"))
    if any(not entry.body.startswith(b"nclx") for entry in file.primary.select_properties(b"colr")):
        yield _ICC_PROFILE


def _list_item_parts(item: Item) -> Iterator[Part]:
    if item.type == b"Exif":
        data = item.data
        yield from _list_exif_parts(exif.strip_prefix(data[4 + int.from_bytes(data[:4]) :]))
    elif item.type == b"mime" and b"rdf+xml" in item.info:
        yield from _list_xmp_parts(item.data)
    elif b"thmb" in item.references:
        yield _THUMBNAIL
    elif b"auxl" in item.references:
        for entry in item.select_properties(b"auxC"):
            name = entry.body[4:].partition(b"\0")[0].decode("latin-1").rpartition(":")[2]
            if name not in ("alpha", "1"):  # HEVC numbers them: 1 is alpha and 2 is depth.
                yield Part("auxiliary images", "depth" if name == "2" else name)
    elif item.type not in (*IMAGE_TYPES, b"tmap"):
        yield Part("HEIF items", (item.info.partition(b"\0")[0] or item.type).decode("latin-1"))


def _list_exif_parts(block: bytes | None) -> Iterator[Part]:
    if block:
        yield from _list_tags(ifd.read_directory(block))
        if ifd.has_second_directory(block):
            yield _THUMBNAIL


def _list_tags(directory: ifd.Directory, group: str = "EXIF") -> Iterator[Part]:
    for tag, value in directory.items():
        if tag in _STORAGE_TAGS:
            continue
        if isinstance(value, dict):
            yield from _list_tags(value, "GPS" if tag == ifd.GPS_IFD else group)
        elif tag == exif.MAKER_NOTE:
            note = value.words.tobytes()
            if apple.reduce_maker_note(note) != note:
                yield Part("", "maker note")
        else:
            from PIL import ExifTags, TiffTags

            names = ExifTags.GPSTAGS if group == "GPS" else ExifTags.TAGS
            yield Part(group, names.get(tag) or TiffTags.TAGS.get(tag) or f"0x{tag:04X}")


def _list_xmp_parts(packet: bytes | None) -> Iterator[Part]:
    names = xmp.list_names(packet)
    if names is None:
        yield Part("", "malformed XMP")
    yield from (Part("XMP", name, namespace) for namespace, name in names or () if name != "HasExtendedXMP")


def _list_resources(block: bytes) -> Iterator[Part]:
    for resource_id, body in iptc.iterate_resources(block):
        if resource_id == iptc.IPTC_RESOURCE:
            yield from _list_iptc_parts(body)
        elif resource_id != iptc.DIGEST_RESOURCE:
            yield Part("Photoshop resources", f"0x{resource_id:04X}")


def _list_iptc_parts(records: bytes | None) -> Iterator[Part]:
    yield from (Part("IPTC", f"{record}:{data_set}") for record, data_set, _ in iptc.iterate_records(records))
