"""Full-resolution rendering: low frequencies from the synthesis, high frequencies from the source pixels."""

import numpy as np

from unbend.outpaint.weighted_image import BAND_ROW_COUNT
from unbend.runtime.kernels import compile_kernel, compile_subroutine
from unbend.runtime.threads import run_parallel


def render_missing_pixels(
    pixels: np.ndarray,
    missing: np.ndarray,
    factor: int,
    low_pass: np.ndarray,
    offsets: np.ndarray,
    value_range: np.ndarray,
) -> None:
    """Set each missing pixel in place to `low_pass`, plus the high-pass component of its source if it has one.

    `low_pass` (h, w, C) and `offsets` (h, w, 2) are `factor` times smaller than `pixels`. A zero offset means no
    source. Results are clamped to `value_range`, the (2, C) minimum and maximum of each channel.
    """
    padded = np.pad(low_pass, ((1, 1), (1, 1), (0, 0)), mode="edge")
    rounding, band_height = 0.0 if pixels.dtype.kind == "f" else 0.5, BAND_ROW_COUNT * factor

    def render_band(first_row: int) -> None:
        _render_rows(
            pixels, missing, factor, padded, offsets, value_range, rounding, first_row, first_row + band_height
        )

    run_parallel(render_band, range(0, len(pixels), band_height))


@compile_kernel()
def _render_rows(
    pixels: np.ndarray,
    missing: np.ndarray,
    factor: int,
    low_pass: np.ndarray,
    offsets: np.ndarray,
    value_range: np.ndarray,
    rounding: float,
    first_row: int,
    end_row: int,
) -> None:
    height, width, channel_count = pixels.shape
    for y in range(first_row, min(end_row, height)):
        row, v = y // factor, (y + 0.5) / factor + 0.5
        top = int(v)
        v -= top
        for x in range(width):
            if not missing[y, x]:
                continue
            column, u = x // factor, (x + 0.5) / factor + 0.5
            left = int(u)
            u -= left
            dy, dx = offsets[row, column, 0], offsets[row, column, 1]
            for channel in range(channel_count):
                value = _interpolate_bilinear(low_pass, top, left, v, u, channel)
                if dy != 0 or dx != 0:
                    value += pixels[y + dy * factor, x + dx * factor, channel]
                    value -= _interpolate_bilinear(low_pass, top + dy, left + dx, v, u, channel)
                pixels[y, x, channel] = min(max(value, value_range[0, channel]), value_range[1, channel]) + rounding


@compile_subroutine()
def _interpolate_bilinear(low_pass: np.ndarray, top: int, left: int, v: float, u: float, channel: int) -> float:
    upper = (1 - u) * low_pass[top, left, channel] + u * low_pass[top, left + 1, channel]
    lower = (1 - u) * low_pass[top + 1, left, channel] + u * low_pass[top + 1, left + 1, channel]
    return (1 - v) * upper + v * lower
