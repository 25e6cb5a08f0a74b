"""The mask of pixels to fill, from an image's alpha channel or from a user's mask image."""

import cv2
import numpy as np

from unbend.errors import UnbendError
from unbend.media.photo import Photo, get_full_scale
from unbend.media.samples import composite_on_black

_BOUNDARY_PX = 2  # The distance over which bicubic resampling blends transparent pixels into an image's edge.
# A drawn mask is nearly bimodal, even with a soft brush. A photo consists mostly of midtones.
_MAX_MIDTONE_FRACTION = 0.3


def find_transparent_pixels(photo: Photo) -> np.ndarray:
    """Return the (H, W) bool mask of pixels that are at least half transparent, and their semi-transparent boundary.

    Boundary colours are often blended with black, and would form a dark line if they were made opaque.
    """
    if not photo.has_alpha:
        return np.zeros(photo.pixels.shape[:2], bool)
    alpha = photo.pixels[..., -1]
    max_alpha = alpha.max()
    is_transparent = alpha <= max_alpha / 2
    dilated = cv2.dilate(is_transparent.view(np.uint8), np.ones((2 * _BOUNDARY_PX + 1,) * 2, np.uint8)).view(bool)
    return dilated & (is_transparent | (alpha < max_alpha))


def binarize_mask(mask: Photo, width: int, height: int) -> np.ndarray:
    """Return the (height, width) bool mask of the pixels that the image `mask` marks.

    It may mark them with any colour on black, with strokes on a transparent layer, or by erasing them from a photo.
    """
    if abs(mask.width * height - mask.height * width) > max(width, height, mask.width, mask.height):
        raise UnbendError(
            f"the mask is {mask.width}x{mask.height}; expected the aspect ratio of the {width}x{height} image"
        )
    marked = _threshold_mask(mask)
    if marked.shape == (height, width):
        return marked
    interpolation = cv2.INTER_AREA if mask.width > width else cv2.INTER_LINEAR
    return cv2.resize(marked * np.uint8(255), (width, height), interpolation=interpolation) > 127


def _threshold_mask(mask: Photo) -> np.ndarray:
    if mask.is_cmyk:
        raise UnbendError("the mask is CMYK: save it as grey or RGB")
    intensity = composite_on_black(mask).max(axis=2)
    max_intensity = intensity.max()  # Not full scale: label images use 1, and strokes may have any colour.
    is_transparent = (
        mask.pixels[..., -1] < get_full_scale(mask.pixels) / 2 if mask.has_alpha else np.zeros(intensity.shape, bool)
    )
    if is_transparent.any() and not is_transparent.all() and not max_intensity:
        raise UnbendError(
            "the mask is ambiguous, with only black and transparent pixels: make the region to fill white"
        )
    visible_intensity = intensity if is_transparent.all() else intensity[~is_transparent]
    is_midtone = (visible_intensity > 0.2 * max_intensity) & (visible_intensity < 0.8 * max_intensity)
    if np.mean(is_midtone) <= _MAX_MIDTONE_FRACTION:
        return intensity > max_intensity / 2
    if is_transparent.any():
        return is_transparent
    raise UnbendError("the mask looks like a photo: expected white in the region to fill and black elsewhere")
