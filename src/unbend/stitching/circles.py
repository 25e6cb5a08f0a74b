"""Refine a lens's image circle at full resolution. The overlap is a few pixels wide, so none of it may be inset."""

from dataclasses import replace

import cv2
import numpy as np

from unbend.camera import ImageCircle, ValidRegion

RAY_COUNT = 360
# The searched radii, relative to the detected circle's, which lies inside the fade.
SEARCH_RANGE = (0.985, 1.04)
# The image ends where it has faded to this fraction, less a margin for the interpolation kernel.
MIN_LEVEL_FRACTION, MARGIN_PX = 0.85, 1.0
INLIER_SCALE_PX = 0.4


def refine_circle(grey: np.ndarray, area: ValidRegion) -> ValidRegion:
    """Return `area` with the centre and radius of its circle measured in the (H, W) float32 image `grey`."""
    circle = area.circle
    assert circle
    radii_px = np.arange(SEARCH_RANGE[0] * circle.radius_px, SEARCH_RANGE[1] * circle.radius_px, 0.5)
    for _ in range(2):
        directions, levels = _sample_rays(grey, replace(area, circle=circle), radii_px)
        if len(levels) < RAY_COUNT / 8 or len(radii_px) < 8:
            return area
        drops = -np.gradient(cv2.GaussianBlur(levels, (7, 1), 1.2), axis=1)
        sharpened = np.maximum(drops - 0.5 * drops.max(axis=1, keepdims=True), 1e-9)
        edge_radii_px = sharpened @ radii_px / sharpened.sum(axis=1)
        terms = np.column_stack([directions / (1, circle.aspect), np.ones(len(levels))])
        fit = np.array([0, 0, np.median(edge_radii_px)])
        for scale_px in INLIER_SCALE_PX * np.array([8, 4, 2, 1, 1, 1]):
            weights = np.clip(drops.max(axis=1), 1e-3, 5) / (1 + ((edge_radii_px - terms @ fit) / scale_px) ** 2)
            fit = np.linalg.lstsq(terms * weights[:, None], edge_radii_px * weights, rcond=None)[0]
        circle = replace(circle, cx=float(circle.cx + fit[0]), cy=float(circle.cy + fit[1] * circle.aspect))
    profile = np.median((levels + 5) / (levels[:, :1] + 5), axis=0)
    # On a light surround the profile rises instead.
    has_faded = np.abs(np.log(profile)) > -np.log(MIN_LEVEL_FRACTION)
    radius_px = radii_px[has_faded.argmax()] - MARGIN_PX if has_faded.any() else circle.radius_px
    return replace(area, circle=replace(circle, radius_px=float(radius_px)))


def sample_polar(
    grey: np.ndarray, area: ValidRegion, radii_px: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the (count, N, 2) points at (N,) `radii_px` about the centre of `area.circle`, and their levels."""
    assert area.circle
    directions = ImageCircle(0, 0, 1, area.circle.aspect).sample_outline(count + 1)[:-1]
    points = (directions[:, None] * radii_px[:, None] + (area.circle.cx, area.circle.cy)).astype(np.float32)
    return points, cv2.remap(grey, points[..., 0], points[..., 1], cv2.INTER_LINEAR)


def _sample_rays(grey: np.ndarray, area: ValidRegion, radii_px: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the directions and levels of the rays that stay inside the box of `area`."""
    points, levels = sample_polar(grey, area, radii_px, RAY_COUNT)
    # A ray may leave the box in the surround: the circle often almost touches the frame or the other circle.
    is_inside = replace(area, circle=None).compute_signed_distance(points[:, -1]) > 0
    return (points[is_inside, -1] - points[is_inside, 0]) / (np.ptp(radii_px) + 1e-9), levels[is_inside]
