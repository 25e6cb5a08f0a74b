"""Conversions between sample types, and between straight and premultiplied alpha."""

import numpy as np
from numpy.typing import DTypeLike

from unbend.media.photo import Photo, get_full_scale

_OUTLIER_FACTOR = 2.0
_STRIP_ROW_COUNT = 128  # Float copies are made per strip, so that peak memory stays near the image's size.


def convert_samples(pixels: np.ndarray, dtype: DTypeLike, white_level: float | None = None) -> np.ndarray:
    """Return (H, W, C) `pixels` as `dtype`, with `white_level` (default: full scale) mapped to the new full scale."""
    if pixels.dtype == dtype and white_level is None:
        return pixels
    result = np.empty(pixels.shape, dtype)
    gain = np.float32(get_full_scale(result) / (white_level or get_full_scale(pixels)))
    for rows in _split_rows(pixels):
        _store_rows(result, rows, pixels[rows] * gain)
    return result


def premultiply_alpha(pixels: np.ndarray) -> np.ndarray:
    """Return (H, W, C) `pixels` with the colours multiplied by alpha, the last channel.

    uint8 becomes uint16 and other types float32, so that pixels with low alpha keep their colour precision.
    """
    result = np.empty(pixels.shape, np.uint16 if pixels.dtype == np.uint8 else np.float32)
    for rows in _split_rows(pixels):
        strip = pixels[rows] / np.float32(get_full_scale(pixels))
        strip[..., :-1] *= strip[..., -1:]
        _store_rows(result, rows, strip * np.float32(get_full_scale(result)))
    return result


def unpremultiply_alpha(pixels: np.ndarray, dtype: DTypeLike) -> np.ndarray:
    """Return premultiplied (H, W, C) `pixels` with straight alpha, as `dtype`."""
    result = np.empty(pixels.shape, dtype)
    for rows in _split_rows(pixels):
        strip = pixels[rows] / np.float32(get_full_scale(pixels))
        alpha = strip[..., -1:]
        strip[..., :-1] = np.divide(strip[..., :-1], alpha, out=np.zeros_like(strip[..., :-1]), where=alpha > 0)
        alpha.clip(0, 1, out=alpha)
        _store_rows(result, rows, strip * np.float32(get_full_scale(result)))
    return result


def append_alpha(colours: np.ndarray, is_opaque: np.ndarray | bool = True) -> np.ndarray:
    """Return (H, W, C) `colours` with an alpha channel appended. `is_opaque` is a bool or an (H, W) mask."""
    result = np.empty((*colours.shape[:2], colours.shape[2] + 1), colours.dtype)
    result[..., :-1] = colours
    result[..., -1] = is_opaque * colours.dtype.type(get_full_scale(colours))
    return result


def composite_on_black(photo: Photo) -> np.ndarray:
    """Return the (H, W, C) colour channels of `photo` composited over black."""
    if not photo.has_transparency:
        return photo.colours
    if not photo.is_cmyk:
        return convert_samples(premultiply_alpha(photo.pixels)[..., :-1], photo.pixels.dtype)
    inverted = photo.pixels.copy()  # CMYK is subtractive: 0 is white.
    inverted[..., :-1] = get_full_scale(inverted) - inverted[..., :-1]
    return get_full_scale(inverted) - convert_samples(premultiply_alpha(inverted)[..., :-1], inverted.dtype)


def convert_to_rgb8(photo: Photo) -> np.ndarray:
    """Return `photo` as (H, W, 3) uint8 RGB for edge detection, without colour management."""
    colours = composite_on_black(photo)
    if colours.dtype != np.uint8:
        colours = convert_samples(colours, np.uint8) if photo.is_cmyk else stretch_contrast(colours)
    if photo.is_cmyk:
        inverted = 255 - colours
        colours = (inverted[..., :3].astype(np.uint16) * inverted[..., 3:] // 255).astype(np.uint8)
    return np.ascontiguousarray(colours if colours.shape[2] == 3 else colours.repeat(3, axis=2))


def stretch_contrast(pixels: np.ndarray) -> np.ndarray:
    """Return high-bit-depth (H, W, C) `pixels` as uint8, with the range of most samples mapped to full scale.

    12-bit sensors use part of the range, linear light exceeds it, and thermal data is a narrow range at a high offset.
    """
    step = max(1, min(pixels.shape[:2]) // 256)
    darkest, low, high, brightest = np.quantile(pixels[::step, ::step], [0.001, 0.15, 0.85, 0.999])
    # Outliers beyond this margin, such as light sources and hot or cold objects, may clip.
    margin = _OUTLIER_FACTOR * (high - low) or np.inf
    darkest, white_level = max(darkest, low - margin), min(brightest, high + margin)
    black_level = darkest if white_level > darkest > white_level / 2 else 0
    result = np.empty(pixels.shape, np.uint8)
    for rows in _split_rows(pixels):
        _store_rows(
            result, rows, (pixels[rows] - np.float32(black_level)) * np.float32(255 / (white_level - black_level or 1))
        )
    return result


def _split_rows(pixels: np.ndarray) -> list[slice]:
    return [slice(top, top + _STRIP_ROW_COUNT) for top in range(0, len(pixels), _STRIP_ROW_COUNT)]


def _store_rows(result: np.ndarray, rows: slice, values: np.ndarray) -> None:
    result[rows] = values if result.dtype.kind == "f" else values.round().clip(0, get_full_scale(result))
