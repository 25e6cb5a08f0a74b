"""The gain map of an HDR photo, which must be updated whenever the photo's pixels change."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np

from unbend.media.formats import Format

_BRIGHTNESS_BIN_COUNT = 32
_RESIDUAL_SIDE_PX = 128  # The residual is smooth, and inpainting it at this size takes milliseconds.
_MAX_ASPECT_ERROR = 0.03


@dataclass(frozen=True, eq=False)
class GainMap:
    """`pixels` is (h, w, 1 or 3), uint8 or uint16, and spans the whole photo at an independent resolution.

    Only the codec of `format`, which created `descriptor`, can write it. `icc_profile` is that of the HDR rendition.
    `primary_xmp` has the gain map parameters from the primary image's XMP.
    """

    pixels: np.ndarray
    format: Format
    descriptor: Any
    icc_profile: bytes | None = None
    primary_xmp: bytes | None = None

    def matches_aspect_ratio(self, width: int, height: int) -> bool:
        """Return whether the aspect ratio is `width`:`height`. Editors may crop or rotate only the primary image."""
        map_height, map_width = self.pixels.shape[:2]
        return abs(map_width * height / width - map_height) <= 2 + _MAX_ASPECT_ERROR * map_height

    def warp(self, transform: Callable[[np.ndarray], np.ndarray], width: int, height: int) -> GainMap:
        """Return the gain map warped by `transform`, which maps the photo's (height, width, C) pixels to its output."""
        scale = min(1, self.pixels.shape[1] / width)
        warped = transform(_resize_pixels(self.pixels, width, height))
        new_height, new_width = (max(1, round(side * scale)) for side in warped.shape[:2])
        return replace(self, pixels=_resize_pixels(warped, new_width, new_height))

    def fill(self, colours: np.ndarray, missing: np.ndarray) -> GainMap:
        """Return the gain map for the filled (H, W, C) `colours`, whose generated pixels the (H, W) `missing` marks.

        A generated pixel gets the mean gain of source pixels of equal brightness, so that generated sky is as bright as
        source sky. The residual of that prediction is extrapolated from the boundary, which prevents a visible seam.
        """
        height, width = self.pixels.shape[:2]
        unknown = _resize_pixels(missing * np.uint8(255), width, height)[..., 0] > 0
        if unknown.all():
            return self
        brightness = _resize_pixels(colours, width, height).mean(axis=2, dtype=np.float32)
        channels = [_predict_gain(channel, brightness, unknown) for channel in np.moveaxis(self.pixels, 2, 0)]
        pixels = self.pixels.copy()
        pixels[unknown] = np.stack(channels, axis=1).round()
        return replace(self, pixels=pixels)


def _predict_gain(gain: np.ndarray, brightness: np.ndarray, unknown: np.ndarray) -> np.ndarray:
    """Return the (N,) predicted values of the (h, w) channel `gain` at the `unknown` pixels."""
    known_gain, known_brightness = gain[~unknown], brightness[~unknown]
    counts, gain_sums, brightness_sums = (
        np.histogram(known_brightness, _BRIGHTNESS_BIN_COUNT, weights=weights)[0]
        for weights in (None, known_gain.astype(float), known_brightness.astype(float))
    )
    is_populated = counts > 0
    predicted = np.interp(
        brightness, brightness_sums[is_populated] / counts[is_populated], gain_sums[is_populated] / counts[is_populated]
    )
    weighted = np.dstack([(gain - predicted) * ~unknown, ~unknown]).astype(np.float32)
    scale = min(1, _RESIDUAL_SIDE_PX / max(gain.shape))
    downsampled = _resize_pixels(weighted, *(max(1, round(side * scale)) for side in gain.shape[::-1]))
    residual = downsampled[..., 0] / downsampled[..., 1].clip(1e-6)
    residual = cv2.inpaint(residual, (downsampled[..., 1] < 1e-6).view(np.uint8), 3, cv2.INPAINT_NS)
    predicted += _resize_pixels(residual, *gain.shape[::-1])[..., 0]
    return predicted[unknown].clip(known_gain.min(), known_gain.max())


def _resize_pixels(pixels: np.ndarray, width: int, height: int) -> np.ndarray:
    interpolation = cv2.INTER_AREA if width < pixels.shape[1] else cv2.INTER_LINEAR
    return np.atleast_3d(cv2.resize(pixels, (width, height), interpolation=interpolation))
