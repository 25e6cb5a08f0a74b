"""Headroom: a taller frame for an upright view, whose parallel verticals make a building taller than the source."""

from dataclasses import replace

import numpy as np

from unbend.rectify.content import SceneContent
from unbend.rectify.reprojection import Reprojection
from unbend.rectify.windows import Window, measure_blank_fraction
from unbend.remap.mapping import rescale_points

# Broken clouds exceed the detail of an ordinary skyline, but not this.
BUILDING_DETAIL = 0.9
# The sky above the highest peak, as a fraction of the frame's height.
SKY_FRACTION = 0.03
# A peak that needs a frame more than this many times taller is too near the zenith to be worth showing.
MAX_GROWTH = 1.6


def add_headroom(
    reprojection: Reprojection, window: Window, size: tuple[int, int], content: SceneContent, max_blank: float
) -> tuple[Window, tuple[int, int]]:
    """Return `window` and its (width, height) `size`, extended upward if that shows a skyline peak that it cuts.

    At most the fraction `max_blank` of an extended window is blank.
    """
    pixels = _find_tower_tops(content)
    peaks, is_valid = reprojection.to_plane(pixels if len(pixels) else content.find_skyline_peaks())
    peaks = peaks[is_valid & (abs(peaks[:, 0] - window.x) < window.half_width)]
    (width, height), pixel_size = size, 2 * window.half_width / size[0]
    bottom = window.y + height * pixel_size / 2
    peak_height = (bottom - peaks[:, 1].min(initial=bottom)) / pixel_size
    if not height < peak_height <= MAX_GROWTH * height:
        return window, size
    height = round(peak_height * (1 + SKY_FRACTION))
    taller = replace(window, y=bottom - height * pixel_size / 2, aspect=width / height)
    return (taller, (width, height)) if measure_blank_fraction(reprojection, taller) <= max_blank else (window, size)


def _find_tower_tops(content: SceneContent) -> np.ndarray:
    """Return (n, 2) source pixels just above the skyline where it is higher than on both sides."""
    is_building = content.detail > BUILDING_DETAIL
    rows = np.where(is_building.any(axis=0), is_building.argmax(axis=0), len(is_building))
    radius = max(1, len(rows) // 10)
    columns = np.arange(2 * radius, len(rows) - 2 * radius)
    around = rows[columns[:, None] + np.arange(-radius, radius + 1)]
    is_top = (rows[columns] == around.min(axis=1)) & (rows[columns] > 0)
    is_top &= around[:, [0, -1]].min(axis=1) > rows[columns] + radius // 2
    return rescale_points(np.column_stack([columns, rows[columns] - 1])[is_top], is_building.shape[::-1], content.size)
