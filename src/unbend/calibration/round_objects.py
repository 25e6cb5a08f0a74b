"""Group the arcs that outline one round object. A plate's edge curves as lines do under a fisheye, but it closes."""

from collections.abc import Iterator
from itertools import combinations

import cv2
import numpy as np

from unbend.calibration.lines import Lines

# An arc that spans a smaller angle may belong to an ellipse, but cannot define one.
MIN_ARC_ANGLE = np.radians(18)
SEED_COUNT = 6
# In half diagonals: how near an ellipse its arcs lie, and its largest semi-axis.
TOLERANCE, MAX_SEMI_AXIS = 0.005, 1.3
# The normals of a closed ellipse cover this fraction of all directions. A projected straight line spans under 180°.
DIRECTION_COUNT, MIN_COVERAGE = 16, 0.6
# Edges come in concentric sets. Arcs this near in scale, and in direction (radians), belong to the same object.
CONCENTRIC_SCALES, CONCENTRIC_ANGLE = (0.6, 1.3), 0.1


def find_round_arcs(lines: Lines, unit_px: float) -> np.ndarray:
    """Return an (N,) mask of the `lines` that follow a closed ellipse. `unit_px` is the image's half diagonal."""
    first, last = lines.unit_normals[lines.starts], lines.unit_normals[lines.starts + lines.knot_counts - 1]
    is_curved = (first * last).sum(axis=1) < np.cos(MIN_ARC_ANGLE)
    groups = group_by_ellipse(lines, lines.rms_extent_px * lines.pixel_scale * is_curved, unit_px)
    return np.any([np.zeros(len(lines), bool), *(group for group, coverage in groups if coverage >= MIN_COVERAGE)], 0)


def group_by_ellipse(lines: Lines, scores: np.ndarray, unit_px: float) -> Iterator[tuple[np.ndarray, float]]:
    """Fit an ellipse to each pair among the lines with the highest positive `scores`.

    Yields the (N,) mask of lines concentric with it, and the fraction of directions that the lines on it face.
    """
    seeds = np.argsort(-scores, kind="stable")[: min(SEED_COUNT, (scores > 0).sum())]
    polylines = [lines.knots[lines.starts[seed] :][: lines.knot_counts[seed]].astype(np.float32) for seed in seeds]
    normal_x, normal_y = lines.unit_normals.T
    for pair in combinations(polylines, 2):
        centre, axes_px, angle_deg = cv2.fitEllipseDirect(np.concatenate(pair))
        semi_axes = np.array(axes_px) / 2
        if not 0.2 * semi_axes.max() < semi_axes.min() <= semi_axes.max() < MAX_SEMI_AXIS * unit_px:
            continue
        to_circle = cv2.getRotationMatrix2D((0, 0), angle_deg, 1)[:, :2] / semi_axes[:, None]
        points = to_circle @ (lines.knots - centre).T
        gradient_x, gradient_y = to_circle.T @ points
        # np.hypot is several times slower.
        scales, lengths = np.sqrt(points[0] ** 2 + points[1] ** 2), np.sqrt(gradient_x**2 + gradient_y**2) + 1e-12
        angle_errors = np.abs(gradient_x * normal_y - gradient_y * normal_x) / lengths
        is_inlier = (np.abs(scales - 1) * scales / lengths < TOLERANCE * unit_px) & (
            angle_errors < 2 * CONCENTRIC_ANGLE
        )
        is_inlier &= np.repeat(_select_lines(is_inlier, lines), lines.knot_counts)
        directions = np.floor(np.arctan2(gradient_y[is_inlier], gradient_x[is_inlier]) / (2 * np.pi) * DIRECTION_COUNT)
        is_concentric = (
            (scales > CONCENTRIC_SCALES[0]) & (scales < CONCENTRIC_SCALES[1]) & (angle_errors < CONCENTRIC_ANGLE)
        )
        yield _select_lines(is_concentric, lines), len(np.unique(directions)) / DIRECTION_COUNT


def _select_lines(is_knot_selected: np.ndarray, lines: Lines) -> np.ndarray:
    return np.add.reduceat(is_knot_selected.astype(int), lines.starts) > 0.65 * lines.knot_counts
