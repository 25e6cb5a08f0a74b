"""BMP, GIF and Netpbm. They have no metadata to declare generated pixels, so they are read-only."""

import io
import math
import re
from collections.abc import Callable
from dataclasses import replace
from typing import BinaryIO

import numpy as np
from PIL import BmpImagePlugin, GifImagePlugin, Image, PpmImagePlugin

from unbend.media import pillow, samples
from unbend.media.codecs import reject_animation
from unbend.media.formats import BMP, GIF, NETPBM, SIGNATURE_BYTES, Format, Header, detect_format
from unbend.media.photo import Encoding, Photo

_READERS: dict[Format, Callable[[BinaryIO], Image.Image]] = {
    BMP: BmpImagePlugin.BmpImageFile,
    GIF: GifImagePlugin.GifImageFile,
    NETPBM: PpmImagePlugin.PpmImageFile,
}
_NETPBM_HEADER = re.compile(rb"P([2356])(?:(?:\s|#[^\r\n]*+)++(\d+)){3}")  # The last number is maxval.


def read_header(file: BinaryIO) -> Header:
    file_format, image = _open_image(file)
    return Header(file_format, *image.size)


def decode(data: bytes) -> Photo:
    file_format, image = _open_image(io.BytesIO(data))
    reject_animation(getattr(image, "n_frames", 1))
    if header := _NETPBM_HEADER.match(data):
        shape = image.height, image.width, len(image.getbands())
        return Photo(_decode_netpbm_samples(header, shape), encoding=Encoding(NETPBM))
    return replace(pillow.from_image(image), encoding=Encoding(file_format))


def _decode_netpbm_samples(header: re.Match[bytes], shape: tuple[int, int, int]) -> np.ndarray:
    """Decode the samples directly: Pillow reduces 16-bit colour to 8, and OpenCV logs truncation to stderr."""
    white_level, body, sample_count = int(header[2]), header.string[header.end() + 1 :], math.prod(shape)
    stored_dtype = np.dtype(">u1" if white_level < 256 else ">u2")
    if header[1] in b"56":
        values = np.frombuffer(body, stored_dtype, sample_count)
    else:
        values = np.fromstring(re.sub(rb"#[^\r\n]*", b"", body), np.int32, sep=" ")[:sample_count]
    return samples.convert_samples(values.reshape(shape), stored_dtype.name, white_level=white_level)


def _open_image(file: BinaryIO) -> tuple[Format, Image.Image]:
    """Open `file` with its Pillow plugin, because the size limit of `Image.open` is lower than `check_size`'s."""
    file_format = detect_format(file.read(SIGNATURE_BYTES))
    file.seek(0)
    return file_format, _READERS[file_format](file)
