"""Conversion of images of any format and bit depth for display in a browser."""

from dataclasses import replace

import numpy as np

from unbend.media import Photo, samples, vips
from unbend.media.metadata import Metadata
from unbend.media.writing import as_srgb
from unbend.runtime.resize import downscale_image

_JPEG_QUALITY = 92  # Without chroma subsampling, no artefact is visible at 100% zoom.
_SQUARES_PER_LONG_SIDE = 100
_DARK_SQUARE, _LIGHT_SQUARE = np.uint8(204), np.uint8(240)


def convert_for_display(photo: Photo, max_side_px: int, *, keeps_transparency: bool = True) -> Photo:
    """Return `photo` as 8-bit grey or RGB with its ICC profile, with a long side of at most `max_side_px`.

    Transparent pixels are composited on a chequerboard or, unless `keeps_transparency`, on black.
    """
    photo = as_srgb(photo) if photo.is_cmyk else photo
    pixels = np.atleast_3d(downscale_image(photo.pixels, max_side_px))
    if pixels.dtype.kind == "f" and not photo.metadata.icc_profile:
        pixels = _encode_gamma(pixels, photo.has_alpha)
    display_photo = Photo(samples.convert_samples(pixels, np.uint8), metadata=Metadata(photo.metadata.icc_profile))
    if display_photo.has_alpha and not keeps_transparency:
        return replace(display_photo, pixels=samples.composite_on_black(display_photo))
    if display_photo.has_alpha:
        display_photo = replace(
            display_photo, pixels=composite_on_chequerboard(display_photo.colours, display_photo.pixels[..., -1])
        )
    return display_photo


def composite_on_chequerboard(colours: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    """Return uint8 `colours` (H, W, C) blended over a grey chequerboard with uint8 `alpha` (H, W)."""
    square_px = max(4, max(alpha.shape) // _SQUARES_PER_LONG_SIDE)
    rows, columns = (np.arange(side) // square_px % 2 == 1 for side in alpha.shape)
    background = np.where(rows[:, None] ^ columns, _DARK_SQUARE, _LIGHT_SQUARE)[..., None]
    opacity = alpha[..., None].astype(np.uint16)
    return ((colours * opacity + background * (255 - opacity)) // 255).astype(np.uint8)


def encode_jpeg(display_photo: Photo) -> bytes:
    return vips.from_photo(display_photo).jpegsave_buffer(Q=_JPEG_QUALITY, subsample_mode="off", keep="icc")


def _encode_gamma(pixels: np.ndarray, has_alpha: bool) -> np.ndarray:
    gammas = np.full(pixels.shape[2], 1 / 2.2, np.float32)
    if has_alpha:
        gammas[-1] = 1
    return pixels.clip(0, 1) ** gammas
