"""Files whose headers are inconsistent with their content."""

import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from photo_kit import make_texture, open_image, save_image

from unbend import UnbendError
from unbend.media import Photo, read_photo, write_photo
from unbend.media.metadata import ifd

SUFFIXES = ["jpg", "png", "webp", "tif", "heic", "avif", "bmp", "gif", "ppm"]
pytestmark = pytest.mark.usefixtures("work_directory")


def patch_bytes(path, marker, offset, replacement):
    data = bytearray(path.read_bytes())
    start = data.index(marker) + offset
    data[start : start + len(replacement)] = replacement
    path.write_bytes(data)
    return path


def replace_tags(path, values):
    data = path.read_bytes()
    fields = {tag: ifd.Field.from_integer(value) for tag, value in values.items()}
    path.write_bytes(ifd.append_directory(data, ifd.read_directory(data) | fields))
    return path


def save_with_declared_size(suffix, width, height):
    path = Path(f"a.{suffix}")
    write_photo(Photo(make_texture(size=(128, 64))), path) if suffix in ("heic", "avif") else save_image(path)
    if suffix == "tif":
        return replace_tags(path, {256: width, 257: height, 278: height})
    if suffix == "ppm":
        path.write_bytes(path.read_bytes().replace(b"96 64", b"%d %d" % (width, height), 1))
        return path
    png_header = b"IHDR" + struct.pack(">II5B", width, height, 8, 2, 0, 0, 0)
    patches = {
        "jpg": (b"\xff\xc0", 5, struct.pack(">HH", height, width)),
        "png": (b"IHDR", 0, png_header + struct.pack(">I", zlib.crc32(png_header))),
        "webp": (b"RIFF", 26, struct.pack("<HH", width, height)),
        "heic": (b"ispe", 8, struct.pack(">II", width, height)),
        "avif": (b"ispe", 8, struct.pack(">II", width, height)),
        "bmp": (b"BM", 18, struct.pack("<II", width, height)),
        "gif": (b"GIF", 6, struct.pack("<HH", width, height)),
    }
    return patch_bytes(path, *patches[suffix])


@pytest.mark.parametrize(
    ("suffix", "size"), [*((suffix, (16_000, 16_001)) for suffix in SUFFIXES), ("png", (32_001, 1))]
)
def test_read_photo_rejects_an_oversized_header_before_decoding(suffix, size):
    with pytest.raises(UnbendError, match=f"too large at {size[0]}x{size[1]}"):
        read_photo(save_with_declared_size(suffix, *size))


@pytest.mark.parametrize("suffix", [suffix for suffix in SUFFIXES if suffix != "gif"])  # A GIF frame may be smaller.
def test_read_photo_rejects_a_size_larger_than_the_pixel_data(capfd, suffix):
    with pytest.raises(UnbendError, match="truncated"):
        read_photo(save_with_declared_size(suffix, 3000, 3000))
    assert capfd.readouterr().err == ""


def test_read_photo_rejects_an_oversized_gif_frame():
    source = patch_bytes(
        save_image("a.gif"), struct.pack("<cIHH", b",", 0, 96, 64), 5, struct.pack("<HH", 60_000, 60_000)
    )
    with pytest.raises(UnbendError, match=r"^a\.gif: .*exceeds"):
        read_photo(source)


def test_read_photo_rejects_a_single_channel_lab_tiff():
    with pytest.raises(UnbendError, match="damaged"):
        read_photo(replace_tags(save_image("a.tif", make_texture(1)), {262: 8}))


def test_write_photo_drops_an_out_of_range_resolution(capfd):
    source = patch_bytes(save_image("a.bmp"), b"BM", 38, b"\xff\xff\xff\x7f")
    write_photo(read_photo(source), Path("a.png"))
    assert (round(open_image("a.png").info["dpi"][0]), capfd.readouterr().err) == (72, "")


@pytest.mark.parametrize(("suffix", "limit"), [("webp", 16_383), ("avif", 16_384)])
def test_write_photo_reports_the_size_limit_of_the_format(suffix, limit):
    write_photo(Photo(np.zeros((1, limit, 3), np.uint8)), Path(f"a.{suffix}"))
    assert open_image(f"a.{suffix}").width == limit
    with pytest.raises(UnbendError, match=f"at most {limit:,} px on a side: write PNG"):
        write_photo(Photo(np.zeros((1, limit + 1, 3), np.uint8)), Path(f"b.{suffix}"))
