"""Conversion between libvips images and `Photo`."""

from io import BytesIO
from typing import Any, BinaryIO

import numpy as np
import pyvips

from unbend.errors import UnbendError
from unbend.media.formats import Format, Header
from unbend.media.metadata import Metadata
from unbend.media.photo import Photo
from unbend.media.vips_fork import register_fork_handlers

# The operation cache would keep the last 100 images of a batch in memory.
pyvips.cache_set_max(0)
register_fork_handlers()

_BAND_FORMATS = {"uint8": "uchar", "uint16": "ushort", "float32": "float"}


def read_header(file: BinaryIO, file_format: Format, loader: str) -> Header:
    """Return the header of `file`, as read by the libvips operation `loader`, such as "jpegload"."""
    if isinstance(file, BytesIO):
        source = pyvips.Source.new_from_memory(file.getvalue())
    else:
        source = pyvips.Source.new_from_descriptor(file.fileno())
    image = getattr(pyvips.Image, f"{loader}_source")(source)
    return Header(file_format, image.width, image.height, image.interpretation == "cmyk")


def load_image(data: bytes, loader: str, fail_on: str = "error", **options: Any) -> pyvips.Image:
    """Open `data` with the libvips operation `loader`. Without `fail_on`, libvips decodes missing data as grey.

    The image does not own `data`, which the caller must keep alive until the pixels are read.
    """
    source = pyvips.Source.new_from_memory(data)
    return getattr(pyvips.Image, f"{loader}_source")(source, access="sequential", fail_on=fail_on, **options)


def get_field(image: pyvips.Image, name: str) -> Any:
    """Return the metadata field `name` of `image`, or None if it is absent."""
    return image.get(name) if image.get_typeof(name) else None


def read_colour_metadata(image: pyvips.Image) -> Metadata:
    """Return the ICC profile and the resolution of `image`."""
    has_resolution = image.xres > 0 and image.yres > 0 and image.xres != 1
    return Metadata(
        get_field(image, "icc-profile-data"), pixels_per_mm=(image.xres, image.yres) if has_resolution else None
    )


def to_pixels(image: pyvips.Image) -> np.ndarray:
    """Return `image` as an (H, W, C) uint8, uint16 or float32 array. Lab is converted to 16-bit sRGB."""
    if image.interpretation in ("lab", "labs", "labq"):
        image = image.colourspace("rgb16")
    if image.format == "double":
        image = image.cast("float")
    if image.format not in _BAND_FORMATS.values():
        raise UnbendError(f"samples of type '{image.format}' are not supported: use 8 or 16 bits unsigned, or floats")
    if image.bands > (5 if image.interpretation == "cmyk" else 4):
        raise UnbendError(f"an image with {image.bands} channels is not supported")
    return image.numpy().reshape(image.height, image.width, image.bands)


def from_photo(photo: Photo) -> pyvips.Image:
    """Return a libvips image that aliases `photo.pixels`, with the photo's ICC profile and resolution."""
    pixels = np.ascontiguousarray(photo.pixels)
    image = pyvips.Image.new_from_memory(
        pixels.data, photo.width, photo.height, pixels.shape[2], _BAND_FORMATS[pixels.dtype.name]
    )
    xres, yres = photo.metadata.pixels_per_mm or (72 / 25.4, 72 / 25.4)
    image = image.copy(interpretation=_select_interpretation(photo), xres=xres, yres=yres)
    if photo.metadata.icc_profile:
        image.set_type(pyvips.GValue.blob_type, "icc-profile-data", photo.metadata.icc_profile)
    return image


def _select_interpretation(photo: Photo) -> str:
    if photo.is_cmyk:
        return "cmyk"
    if photo.colours.shape[2] == 1:
        return "grey16" if photo.pixels.dtype == np.uint16 else "b-w"
    return {"uint8": "srgb", "uint16": "rgb16", "float32": "scrgb"}[photo.pixels.dtype.name]


def orient_pixels(photo: Photo, orientation: int) -> np.ndarray:
    """Return the (H, W, C) pixels of `photo` with the EXIF `orientation` (1 to 8) applied."""
    image = from_photo(photo)
    image.set_type(pyvips.GValue.gint_type, "orientation", orientation)
    return to_pixels(image.autorot())


def convert_cmyk_to_srgb(photo: Photo) -> np.ndarray:
    """Return the (H, W, 3 or 4) sRGB pixels of a CMYK `photo`, using its ICC profile if it has one."""
    depth = 8 if photo.pixels.dtype == np.uint8 else 16
    return to_pixels(from_photo(photo).icc_transform("srgb", embedded=True, input_profile="cmyk", depth=depth))
