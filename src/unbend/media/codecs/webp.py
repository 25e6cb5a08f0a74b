"""WebP. It is written with Pillow, which stores EXIF unmodified."""

import io
import struct
from collections.abc import Iterator
from dataclasses import replace
from typing import BinaryIO

from unbend.media import pillow, vips
from unbend.media.codecs import reject_animation
from unbend.media.formats import WEBP, Header
from unbend.media.metadata import exif
from unbend.media.photo import Encoding, Photo

QUALITY = 95  # Visually lossless at 100% zoom.
_LOSSLESS_EFFORT = 20  # Of 100. Higher effort is several times slower and saves a few percent.


def read_header(file: BinaryIO) -> Header:
    return vips.read_header(file, WEBP, "webpload")


def decode(data: bytes) -> Photo:
    image = vips.load_image(data, "webpload")
    reject_animation(vips.get_field(image, "n-pages") or 1)
    metadata = replace(
        vips.read_colour_metadata(image),
        exif=exif.strip_prefix(vips.get_field(image, "exif-data")),
        xmp=vips.get_field(image, "xmp-data"),
    )
    lossless = "VP8L" in dict(iterate_chunks(data))
    return Photo(vips.to_pixels(image), metadata=metadata, encoding=Encoding(WEBP, lossless, has_full_chroma=lossless))


def encode(photo: Photo) -> bytes:
    lossless = photo.encoding.lossless
    file = io.BytesIO()
    pillow.to_image(photo).save(
        file,
        "WEBP",
        lossless=lossless,
        exact=lossless,
        quality=_LOSSLESS_EFFORT if lossless else QUALITY,
        method=2,
        icc_profile=photo.metadata.icc_profile,
        exif=photo.metadata.exif or b"",
        xmp=photo.metadata.xmp or b"",
    )
    return file.getvalue()


def iterate_chunks(data: bytes) -> Iterator[tuple[str, memoryview]]:
    """Yield the type and body of each chunk."""
    offset = 12
    while offset + 8 <= len(data):
        chunk_type, size = struct.unpack_from("<4sI", data, offset)
        yield chunk_type.decode("latin-1"), memoryview(data)[offset + 8 : offset + 8 + size]
        offset += 8 + size + size % 2
