"""Detect a frame's valid region, which excludes letterbox bars and the surround of a fisheye's image circle."""

from dataclasses import replace

import numpy as np

from unbend.calibration.image_circle import find_image_circle
from unbend.camera import Camera, ValidRegion
from unbend.errors import UnbendError

# A bar is uniform to within JPEG's error, and ends in a step along most of its length.
BAR_TOLERANCE = 8
MAX_BAR_FRACTION, MAX_SINGLE_BAR_FRACTION = 0.4, 0.15
MAX_BLACK_LEVEL = 20
MAX_DIM_ROWS = 4
MAX_TEXT_FRACTION = 0.35


type Region = tuple[int, int, int, int]


def find_valid_region(rgb: np.ndarray, camera: Camera | None = None, *, region: Region | None = None) -> ValidRegion:
    """Return the valid region of an (H, W, 3) 8-bit image, in pixels.

    A known `camera` may determine the image circle. `region` is the (x, y, width, height) in pixels to search within.
    """
    x, y, width, height = region or (0, 0, rgb.shape[1], rgb.shape[0])
    if min(x, y, width - 1, height - 1) < 0 or x + width > rgb.shape[1] or y + height > rgb.shape[0]:
        raise UnbendError(f"region {x},{y},{width},{height} is not inside the {rgb.shape[1]}x{rgb.shape[0]} image")
    rgb = rgb[y : y + height, x : x + width]
    top, bottom = _measure_bar_pair(rgb[:, :: max(1, width // 128)])
    left, right = _measure_bar_pair(rgb[top : height - bottom : max(1, height // 128)].swapaxes(0, 1))
    area = ValidRegion(x + left - 0.5, y + top - 0.5, x + width - right - 0.5, y + height - bottom - 0.5)
    if camera and (camera.image_circle or camera.is_straight):
        return replace(area, circle=camera.image_circle)
    circle = find_image_circle(rgb[top : height - bottom, left : width - right])
    return replace(area, circle=circle and replace(circle, cx=circle.cx + x + left, cy=circle.cy + y + top))


def _measure_bar_pair(rows: np.ndarray) -> tuple[int, int]:
    """Return the top and bottom bars' thicknesses. A single bar must be black and thin, or it may be sky or a wall."""
    colours = np.median(rows[[0, -1]], axis=1)
    rows = rows[..., 1]  # Subsampled colour bleeds into a bar; green does so least.
    first, last = _measure_bar(rows), _measure_bar(rows[::-1])
    if first and last and np.ptp(colours, axis=0).max() <= BAR_TOLERANCE:
        return first, last
    first, last = (
        thickness if colour.max() <= MAX_BLACK_LEVEL and thickness < MAX_SINGLE_BAR_FRACTION * len(rows) else 0
        for thickness, colour in zip((first, last), colours, strict=True)
    )
    return first or _count_dim_rows(rows), last or _count_dim_rows(rows[::-1])


def _count_dim_rows(rows: np.ndarray) -> int:
    """Count the outer rows that a sensor or scaler has darkened. If kept, they would cause a seam along the fill."""
    if len(rows) < 16 * MAX_DIM_ROWS:
        return 0
    steps = np.diff(rows[: MAX_DIM_ROWS + 1].astype(np.int16), axis=0)
    is_dimmer = (np.median(steps, axis=1) >= 4) & ((steps > 0).mean(axis=1) > 0.85)
    return int(np.argmin(is_dimmer))


def _measure_bar(rows: np.ndarray) -> int:
    rows = rows[: int(MAX_BAR_FRACTION * len(rows))]
    if len(rows) < 16:
        return 0
    is_different = np.abs(rows.astype(np.int16) - int(np.median(rows[0]))) > BAR_TOLERANCE
    differing_fraction = is_different.mean(axis=1)
    thickness = int(np.argmax(differing_fraction > 0.5))
    # Captions and ringing may sit in a bar, but a scene that merely fades in is no bar.
    # A recorder's status bar is mostly text, between plain margins.
    is_status_bar = differing_fraction[[0, max(thickness - 2, 0)]].max() < 0.03 and differing_fraction[thickness] > 0.75
    if (
        thickness < 2
        or np.median(differing_fraction[:thickness]) > (MAX_TEXT_FRACTION if is_status_bar else 0.05)
        or differing_fraction[max(thickness - 4, 0) : thickness].min() > 0.12
    ):
        return 0
    return thickness + 1  # The scene's first row is often blended with the bar.
