"""A filling mask's boundary as arcs of circles: ROP's curve-aware correlation (section 3.2.3)."""

from dataclasses import dataclass

import cv2
import numpy as np


@dataclass(frozen=True)
class Arc:
    """The circle that passes through `point` with this unit normal and signed curvature. A line has curvature 0."""

    point: np.ndarray
    normal: np.ndarray
    curvature: float

    @classmethod
    def from_three_points(cls, first: np.ndarray, middle: np.ndarray, last: np.ndarray) -> Arc:
        """Fit equations 8 and 9 about `middle`, times their denominator, which is 0 for a straight boundary."""
        (a, b), (d, e) = 2 * (middle - first), 2 * (last - middle)
        c, f = -np.square(first - middle).sum(), np.square(last - middle).sum()
        to_centre = np.array([b * f - e * c, d * c - a * f])
        length = np.hypot(*to_centre)
        return cls(middle, to_centre / length, float((b * d - e * a) / length))

    def compute_distance(self, points: np.ndarray) -> np.ndarray:
        """Return equation 10, |R - |p - centre||, for (..., 2) `points`, rearranged so that no term grows with R."""
        offsets = points - self.point
        power = self.curvature * np.square(offsets).sum(axis=-1) - 2 * offsets @ self.normal
        return np.abs(power) / (1 + np.sqrt(np.maximum(1 + self.curvature * power, 0)))


def compute_boundary_distance(blank: np.ndarray) -> tuple[np.ndarray, float]:
    """Return each `blank` pixel's distance from its side's arc, and the maximum curvature in half diagonals.

    The frame's diagonals divide it into four sides. Where a side's boundary is not an arc, as around a hole, the
    distance is to the nearest known pixel.
    """
    height, width = blank.shape
    points = np.stack(np.meshgrid(range(width), range(height)), axis=-1).astype(float)
    x, y = np.moveaxis((points + 0.5) / (width, height) - 0.5, -1, 0)
    is_vertical = np.abs(x) > np.abs(y)
    sides = 2 * is_vertical + (np.where(is_vertical, x, y) > 0)
    boundary = ~blank & cv2.dilate(blank.view(np.uint8), np.ones((3, 3), np.uint8)).view(bool)
    distance_px = cv2.distanceTransform(blank.view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    curvature = 0.0
    for side in range(4):
        if arc := _fit_arc(
            points[boundary & (sides == side)], axis=side // 2, tolerance_px=0.02 * min(width, height) + 1
        ):
            side_mask = blank & (sides == side)
            distance_px[side_mask] = arc.compute_distance(points[side_mask])
            curvature = max(curvature, abs(arc.curvature))
    return distance_px, curvature * float(np.hypot(width, height)) / 2


def _fit_arc(boundary: np.ndarray, axis: int, tolerance_px: float) -> Arc | None:
    coordinates, index = np.unique(boundary[:, axis], return_index=True)
    if len(coordinates) < 3:
        return None
    arc = Arc.from_three_points(*boundary[index[[0, len(index) // 2, -1]]])
    return arc if np.median(arc.compute_distance(boundary)) <= tolerance_px else None
