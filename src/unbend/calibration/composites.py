"""Detect composite frames, which no single lens describes: panoramas, image pairs and screenshots."""

import cv2
import numpy as np

from unbend.calibration.valid_region import find_valid_region
from unbend.camera import ValidRegion
from unbend.runtime.resize import downscale_image

FULL_PANORAMA = "it is a 360° panorama"
TWO_FISHEYES = "it holds two fisheye images"
SEARCH_SIDE_PX = 512
# An equirectangular panorama is 2:1, or 16:9 when a video encoder has resized it. A dual fisheye is similar.
MIN_ASPECT = 1.6
# A seam needs this much vertical detail, in 8-bit levels, to be compared at all.
MIN_DETAIL = 1.0
MAX_DISPARITY_FRACTION, MIN_STEREO_CORRELATION = 0.08, 0.8
# A page's background is one colour to within JPEG's error, over this fraction of the frame inside any bars.
PAGE_TOLERANCE, MIN_PAGE_FRACTION, MIN_INSET_FRACTION = 5, 0.15, 0.08


def identify_composite(rgb: np.ndarray, source_size: tuple[int, int] | None = None) -> str | None:
    """Return a clause that names the kind of composite that an (H, W, 3) 8-bit image is, or None for a single view.

    `source_size` is the (width, height) that `rgb` was downscaled from, in whose pixels a region is named.
    """
    downscaled = downscale_image(rgb, SEARCH_SIDE_PX)
    if min(downscaled.shape[:2]) < 64:
        return None
    grey = cv2.cvtColor(downscaled, cv2.COLOR_RGB2GRAY).astype(np.float32)
    if find_circle_pair(downscaled):
        return TWO_FISHEYES
    if _is_stereo_pair(grey) or _is_stereo_pair(grey, is_stacked=True):
        return "it is a stereo pair"
    if (box := _find_inset(downscaled)) is not None:
        scale = np.divide(source_size or rgb.shape[1::-1], downscaled.shape[1::-1])
        x, y, width, height = np.round(box * np.tile(scale, 2)).astype(int)
        return f"it shows an image inside a page (--region {x},{y},{width},{height} selects it)"
    is_wide = grey.shape[1] >= MIN_ASPECT * len(grey)
    return FULL_PANORAMA if is_wide and _is_horizontally_periodic(grey) else None


def find_circle_pair(rgb: np.ndarray) -> list[ValidRegion] | None:
    """Return the regions of two image circles in an (H, W, 3) 8-bit image, left or top first, or None."""
    height, width = rgb.shape[:2]
    if max(width, height) < MIN_ASPECT * min(width, height):
        return None
    half_width, half_height = (width // 2, height) if width > height else (width, height // 2)
    areas = []
    for x, y in ((0, 0), (width - half_width, height - half_height)):
        areas.append(find_valid_region(rgb, region=(x, y, half_width, half_height)))
        if not areas[-1].circle:
            return None
    return areas


def _find_inset(rgb: np.ndarray) -> np.ndarray | None:
    """Return the (x, y, width, height) of a rectangle that a uniform page surrounds, where bars do not explain it."""
    border = np.concatenate([rgb[2], rgb[-3], rgb[:, 2], rgb[:, -3]])
    color = np.median(border, axis=0)
    is_content = cv2.inRange(rgb, color - PAGE_TOLERANCE, color + PAGE_TOLERANCE) == 0
    if is_content.mean() > 1 - MIN_PAGE_FRACTION:
        return None
    opened = cv2.morphologyEx(is_content.view(np.uint8), cv2.MORPH_OPEN, np.ones((5, 5), np.uint8))
    contours = cv2.findContours(opened, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    if not contours:
        return None
    x, y, width, height = cv2.boundingRect(contour := max(contours, key=cv2.contourArea))
    # Highlights or shadows of the page's colour may notch the outline, but they leave its convex hull a rectangle.
    hull_area, area = cv2.contourArea(cv2.convexHull(contour)), find_valid_region(rgb)
    is_rectangle = hull_area > 0.97 * (width - 1) * (height - 1) and cv2.contourArea(contour) > 0.8 * hull_area
    fraction = width * height / ((area.right - area.left) * (area.bottom - area.top))
    free_side_count = np.count_nonzero([x, y, rgb.shape[1] - x - width, len(rgb) - y - height])
    is_inset = is_rectangle and free_side_count >= 2 and MIN_INSET_FRACTION < fraction < 1 - MIN_PAGE_FRACTION
    return np.array([x + 1, y + 1, width - 2, height - 2]) if is_inset else None


def _correlate(first: np.ndarray, second: np.ndarray) -> float:
    return float(np.vdot(first, second) / (np.linalg.norm(first) * np.linalg.norm(second) + 1e-6))


def _is_horizontally_periodic(grey: np.ndarray) -> bool:
    """Return whether the last column correlates with the first, more than symmetry or a level horizon explains."""
    detail = grey - cv2.blur(grey, (1, 15))
    detail = np.tanh(detail / 8) * 8  # Limits the influence of one strong edge.
    if min(detail[:, 0].std(), detail[:, -1].std()) < MIN_DETAIL:
        return False
    offsets = (grey.shape[1] * np.array([0.02, 0.04, 0.08, 0.15])).astype(int)
    mirrored = np.mean([_correlate(detail[:, offset], detail[:, -1 - offset]) for offset in offsets])
    adjacent = (_correlate(detail[:, 0], detail[:, 1]) + _correlate(detail[:, -1], detail[:, -2])) / 2
    seam = _correlate(detail[:, 0], detail[:, -1])
    return bool(seam > max(0.3, 0.5 * adjacent, mirrored + 0.3))


def _is_stereo_pair(grey: np.ndarray, *, is_stacked: bool = False) -> bool:
    """Return whether the halves match after a horizontal shift and meet at a discontinuity, unlike a pattern."""
    rows = grey if is_stacked else grey.T
    middle = len(rows) // 2
    steps = np.abs(rows[middle - 7 : middle + 6] - rows[middle - 5 : middle + 8]).mean(axis=1)
    if steps[5:8].max() < 1.5 * np.median(steps) + 2:
        return False
    downscaled = cv2.resize(grey, (96, 96), interpolation=cv2.INTER_AREA)
    # Horizontal detail only: level stripes match at any shift.
    detail = downscaled - cv2.blur(downscaled, (11, 1))
    first, second = np.split(detail, 2, axis=0 if is_stacked else 1)
    margin = round(MAX_DISPARITY_FRACTION * first.shape[1]) + 5
    template = first[2:-2, margin:-margin]
    if template.std() < MIN_DETAIL:
        return False
    # Tiles match at shorter shifts as well.
    search_region = detail[10:-10] if is_stacked else detail[2:-2, margin + 6 : -margin - 12]
    match, repeat = (
        cv2.matchTemplate(part, template, cv2.TM_CCOEFF_NORMED).max() for part in (second[2:-2], search_region)
    )
    return bool(match > MIN_STEREO_CORRELATION > repeat)
