"""The metadata of a developed raw file: the shot's EXIF, XMP and IPTC, without what describes another rendition."""

import re
from collections.abc import Callable
from datetime import datetime
from fractions import Fraction
from typing import Any

import numpy as np

from unbend.media.codecs import jpeg_segments
from unbend.media.metadata import Metadata, exif, ifd, xmp
from unbend.media.raw.structure import CR3_BRAND

_XMP, _IPTC, _BASELINE_EXPOSURE, _ORIGINAL_SIZE = 700, 33723, 50730, 51089
_EXPOSURE_TIME, _F_NUMBER, _ISO, _CAPTURE_TIME, _FOCAL_LENGTH, _LENS_MODEL = 33434, 33437, 34855, 36867, 37386, 42036
_EXIF_VERSION, _COLOUR_SPACE, _SRGB, _PIXEL_DIMENSIONS = 0x9000, 0xA001, 1, (0xA002, 0xA003)
_ASCII, _SIGNED_RATIONAL = 2, 10
# These describe the sensor data or the camera's own JPEG: white point, primaries and chroma siting in IFD0; components,
# bits per pixel, the DCF colour space, CFA pattern, gamma and Exif 3.1's three lens correction flags in the EXIF IFD.
_RENDITION_TAGS = (0x013E, 0x013F, 0x0213)
_RENDITION_EXIF_TAGS = (0x9101, 0x9102, ifd.INTEROP_IFD, 0xA302, 0xA500, 0xA40F, 0xA410, 0xA411)
# An editor's settings are not applied to the developed pixels, and DJI dewarps only its JPEGs.
_RENDITION_XMP_PATTERN = re.compile(
    r"http://(ns\.adobe\.com/camera-raw-|darktable\.sf\.net/|purl\.org/dc/elements/1\.1/format$|.*/DewarpFlag$)"
)
_OLYMPUS_MAGICS = {b"IIRO": b"II*\0", b"IIRS": b"II*\0", b"MMOR": b"MM\0*"}
_CR3_HEADER_BYTES = 1 << 20
# Indexed by LibRaw's `flip`, whose bits are 1 mirror, 2 flip and 4 transpose.
_ORIENTATION_BY_FLIP = (1, 2, 4, 3, 5, 8, 6, 7)


def read_shot_metadata(data: bytes, raw: Any, read_preview: Callable[[], bytes]) -> Metadata:
    """Return the metadata of the raw file `data`, for sRGB pixels to which the orientation is not yet applied.

    `raw` is the file opened by rawpy. `read_preview` returns its embedded JPEG, or b"" if there is none.
    """
    tags = _read_tags(data) or _read_preview_tags(read_preview())
    stored = tags.get(ifd.EXIF_IFD)
    shot = _build_basic_fields(raw) | (stored if isinstance(stored, dict) else {})
    # A reduced-size DNG keeps the focal plane resolution of its original.
    if isinstance(size := tags.get(_ORIGINAL_SIZE), ifd.Field) and size.words.size == 2:
        sides = (ifd.Field(size.type, side) for side in size.words[:, None])
        shot = dict(zip(_PIXEL_DIMENSIONS, sides, strict=True)) | shot
    shot = {tag: value for tag, value in shot.items() if tag not in _RENDITION_EXIF_TAGS}
    fields = {tag: value for tag, value in exif.select_descriptive_fields(tags).items() if tag not in _RENDITION_TAGS}
    fields[ifd.EXIF_IFD] = shot | {_COLOUR_SPACE: ifd.Field.from_integer(_SRGB)}
    fields[exif.ORIENTATION] = ifd.Field.from_integer(_ORIENTATION_BY_FLIP[raw.sizes.flip & 7])
    return Metadata(
        exif=ifd.append_directory(b"MM\0*" if data.startswith(b"MM") else b"II*\0", fields),
        xmp=xmp.remove_properties(ifd.get_bytes(tags, _XMP), _RENDITION_XMP_PATTERN),
        iptc=ifd.get_bytes(tags, _IPTC),
    )


def read_baseline_exposure(data: bytes) -> float:
    """Return the exposure correction in stops that a DNG declares for its camera, or 0."""
    field = ifd.read_directory(data).get(_BASELINE_EXPOSURE)
    if not (isinstance(field, ifd.Field) and field.type == _SIGNED_RATIONAL and field.words.size == 2):
        return 0.0
    numerator, denominator = field.words.astype(np.int32).tolist()
    return float(np.clip(numerator / denominator, -8, 8)) if denominator else 0.0


def _read_tags(data: bytes) -> ifd.Directory:
    """Return IFD0 and its children. A CR3 stores IFD0, EXIF and GPS as separate TIFF structures in boxes."""
    if magic := _OLYMPUS_MAGICS.get(data[:4]):
        return ifd.read_directory(magic + data[4:])
    if data[4:12] != CR3_BRAND:
        return ifd.read_directory(data)
    boxes = {
        match[2]: ifd.read_directory(data[match.end() : match.start() + int.from_bytes(match[1])])
        for match in re.finditer(rb"(?s)(\0...)CMT([124])(?=II\*\0)", data[:_CR3_HEADER_BYTES])
    }
    children = {tag: boxes[key] for tag, key in ((ifd.EXIF_IFD, b"2"), (ifd.GPS_IFD, b"4")) if key in boxes}
    return boxes.get(b"1", {}) | children


def _read_preview_tags(jpeg: bytes) -> ifd.Directory:
    """Fujifilm and Panasonic store the shot's EXIF in the embedded JPEG."""
    segments = list(jpeg_segments.iterate_segments(jpeg)) if jpeg else []
    return ifd.read_directory(b"".join(jpeg_segments.select_payloads(segments, jpeg_segments.APP1, exif.PREFIX)[:1]))


def _build_basic_fields(raw: Any) -> ifd.Directory:
    """Return EXIF fields for the values that LibRaw has parsed, which some formats store outside EXIF."""
    other = raw.other
    fields: ifd.Directory = {_EXIF_VERSION: ifd.Field.from_bytes(b"0232")}
    numbers = {_EXPOSURE_TIME: other.shutter_speed, _F_NUMBER: other.aperture, _FOCAL_LENGTH: other.focal_length}
    for tag, value in numbers.items():
        if 0 < value < 10**4:
            ratio = Fraction(value).limit_denominator(10**5).as_integer_ratio()
            fields[tag] = ifd.Field(ifd.RATIONAL, np.array(ratio, np.uint32))
    if 0 < other.iso_speed < 2**16:
        fields[_ISO] = ifd.Field.from_integer(int(other.iso_speed))
    has_time = other.timestamp > datetime(1971, 1, 1)  # LibRaw reports the epoch for a missing time.
    texts = {_CAPTURE_TIME: f"{other.timestamp:%Y:%m:%d %H:%M:%S}" * has_time, _LENS_MODEL: raw.lens.model}
    return fields | {
        tag: ifd.Field(_ASCII, np.frombuffer(f"{text}\0".encode(), np.uint8)) for tag, text in texts.items() if text
    }
