"""PNG. Metadata is read from and written to the chunks directly, because libvips supports few of them."""

import struct
import zlib
from collections.abc import Iterator
from dataclasses import replace
from typing import BinaryIO

from unbend.media import vips
from unbend.media.codecs import reject_animation
from unbend.media.exemptions import STEREO_FRAME
from unbend.media.formats import PNG, Header
from unbend.media.metadata import Cicp, Metadata, exif, iptc
from unbend.media.narrow_range import expand_narrow_range
from unbend.media.photo import Encoding, Photo

_COLOUR_CHUNKS = ("gAMA", "cHRM", "sRGB", "mDCV", "cLLI")
TEXT_CHUNKS = ("tEXt", "zTXt", "iTXt")
_XMP_KEYWORD = b"XML:com.adobe.xmp"
_RAW_PROFILE = b"Raw profile type "  # The keyword prefix of hex-encoded metadata from ImageMagick, GIMP and ExifTool.
METADATA_KEYWORDS = (_XMP_KEYWORD, *(_RAW_PROFILE + name for name in (b"exif", b"APP1", b"xmp", b"iptc", b"8bim")))
_MAX_TEXT_BYTES = 2**24  # The maximum decompressed size of a text chunk.
_HEADER_END = 33  # The signature and the IHDR chunk.


def read_header(file: BinaryIO) -> Header:
    return vips.read_header(file, PNG, "pngload")


def decode(data: bytes) -> Photo:
    image = vips.load_image(data, "pngload")
    chunks = dict(iterate_chunks(data))
    reject_animation(int.from_bytes(chunks.get("acTL", b"")[:4]))
    colour = vips.read_colour_metadata(image)
    metadata = replace(read_metadata(data), icc_profile=colour.icc_profile, pixels_per_mm=colour.pixels_per_mm)
    exemption = STEREO_FRAME if "sTER" in chunks else None
    photo = Photo(vips.to_pixels(image), metadata=metadata, encoding=Encoding(PNG), exemption=exemption)
    is_narrow_range = chunks.get("cICP", b"")[3:] == b"\0"
    return expand_narrow_range(photo) if is_narrow_range else photo


def read_metadata(data: bytes) -> Metadata:
    """Return all metadata except the ICC profile and the resolution, which libvips reads."""
    chunks: dict[str, bytes] = {}
    texts: dict[bytes, tuple[str, bytes]] = {}
    native = []
    for chunk_type, body in iterate_chunks(data):
        chunks[chunk_type] = body
        keyword = body.partition(b"\0")[0] if chunk_type in TEXT_CHUNKS else b""
        if keyword == _XMP_KEYWORD or keyword.startswith(_RAW_PROFILE):
            texts[keyword] = chunk_type, body
        elif chunk_type in _COLOUR_CHUNKS or (keyword and not keyword.lower().startswith((b"exif:", b"thumb::"))):
            native.append((PNG.name, chunk_type, body))

    def read_raw_profile(name: bytes) -> bytes:
        return _decode_raw_profile(_decode_text(*texts[_RAW_PROFILE + name])) if _RAW_PROFILE + name in texts else b""

    records = read_raw_profile(b"iptc") or read_raw_profile(b"8bim")
    return Metadata(
        cicp=Cicp(*chunks["cICP"][:2]) if len(chunks.get("cICP", b"")) == 4 else None,
        exif=exif.strip_prefix(chunks.get("eXIf") or read_raw_profile(b"exif") or read_raw_profile(b"APP1")),
        xmp=_decode_text(*texts[_XMP_KEYWORD]) if _XMP_KEYWORD in texts else read_raw_profile(b"xmp") or None,
        iptc=records if records.startswith(b"\x1c") else iptc.from_resources(records),
        native=tuple(native),
    )


def encode(photo: Photo) -> bytes:
    # For photos, this is 10% larger than libvips' default and takes a third of the time.
    data = vips.from_photo(photo).pngsave_buffer(compression=3, filter="up", keep="icc")
    metadata_chunks = [
        struct.pack(">I4s", len(body), chunk_type.encode())
        + body
        + struct.pack(">I", zlib.crc32(chunk_type.encode() + body))
        for chunk_type, body in _build_metadata_chunks(photo.metadata)
    ]
    return b"".join([data[:_HEADER_END], *metadata_chunks, memoryview(data)[_HEADER_END:]])


def iterate_chunks(data: bytes) -> Iterator[tuple[str, bytes]]:
    """Yield the type and body of each chunk except IDAT and IEND."""
    offset = 8
    while offset + 12 <= len(data):
        size, chunk_type = struct.unpack_from(">I4s", data, offset)
        if chunk_type == b"IEND":
            return
        if chunk_type != b"IDAT":
            yield chunk_type.decode("latin-1"), data[offset + 8 : offset + 8 + size]
        offset += size + 12


def _decode_text(chunk_type: str, body: bytes) -> bytes:
    text = body.partition(b"\0")[2]
    is_compressed = chunk_type == "zTXt" or (chunk_type == "iTXt" and text[:1] == b"\1")
    text = {"tEXt": text, "zTXt": text[1:], "iTXt": text[2:].split(b"\0", 2)[-1]}[chunk_type]
    try:
        return zlib.decompressobj().decompress(text, _MAX_TEXT_BYTES) if is_compressed else text
    except zlib.error:
        return b""


def _decode_raw_profile(profile: bytes) -> bytes:
    """Decode a raw profile: an empty line, a name line, a length line, then the bytes in hex."""
    try:
        return bytes.fromhex(profile[1:].split(b"\n", 2)[2].decode())
    except IndexError, ValueError:
        return b""


def _build_metadata_chunks(metadata: Metadata) -> Iterator[tuple[str, bytes]]:
    if metadata.cicp:
        rgb_matrix, full_range = 0, 1
        yield "cICP", bytes([*metadata.cicp, rgb_matrix, full_range])
    if metadata.exif:
        yield "eXIf", metadata.exif
    if metadata.xmp:
        yield "iTXt", _XMP_KEYWORD + bytes(5) + metadata.xmp
    if metadata.iptc:
        block = iptc.to_resources(metadata.iptc)
        yield "tEXt", _RAW_PROFILE + f"iptc\0\nIPTC profile\n{len(block):8}\n{block.hex()}\n".encode()
    yield from metadata.get_native_entries(PNG.name)
