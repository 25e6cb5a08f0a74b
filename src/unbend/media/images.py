"""Conversion between `Photo` and the image types of the Python API."""

from dataclasses import replace

import numpy as np
from PIL import Image

from unbend.errors import UnbendError
from unbend.limits import check_size
from unbend.media import pillow, samples
from unbend.media.photo import Photo
from unbend.media.reading import apply_orientation
from unbend.media.source import Source, is_source, read_source
from unbend.media.writing import as_srgb

ImageInput = Source | Image.Image | np.ndarray


def to_photo(image: ImageInput, *, copy: bool = True) -> Photo:
    """Convert `image` to an upright photo. If `copy` is false, it may alias an array and must not be modified."""
    if isinstance(image, Image.Image):
        check_size(*image.size)
        return apply_orientation(pillow.from_image(image))
    if isinstance(image, np.ndarray):
        return apply_orientation(_from_array(image, copy))
    if is_source(image):
        return read_source(image)
    raise TypeError(
        f"expected a path, bytes, a binary file, a Pillow image or a numpy array, not {type(image).__name__}"
    )


def convert_to_input_type(image: ImageInput, photo: Photo) -> Image.Image | np.ndarray:
    """Return a copy of `photo` in the type of `image`. A `Source` gives an array, which supports any bit depth."""
    if isinstance(image, Image.Image):
        # Pillow has no mode for CMYK or high-bit-depth grey with alpha.
        if photo.has_alpha and photo.is_cmyk:
            photo = as_srgb(photo)
        if photo.has_alpha:
            photo = replace(photo, pixels=samples.convert_samples(photo.pixels, np.uint8))
        return pillow.to_image(photo)
    has_channel_axis = photo.pixels.shape[2] > 1 or (isinstance(image, np.ndarray) and image.ndim == 3)
    pixels = photo.pixels if has_channel_axis else photo.pixels[..., 0]
    return pixels.astype(image.dtype if isinstance(image, np.ndarray) else pixels.dtype)


def _from_array(array: np.ndarray, copy: bool) -> Photo:
    if array.ndim not in (2, 3) or (array.ndim == 3 and not 1 <= array.shape[2] <= 4):
        raise UnbendError(f"an array must be (height, width) or (height, width, 1 to 4 channels), not {array.shape}")
    check_size(array.shape[1], array.shape[0])
    if array.dtype.kind != "f" and array.dtype.name not in ("uint8", "uint16"):
        raise UnbendError(f"an array's dtype must be uint8, uint16 or floating-point, not {array.dtype}")
    dtype = "float32" if array.dtype.kind == "f" else array.dtype.name
    return Photo(np.atleast_3d(array).astype(dtype, order="C", copy=copy))
