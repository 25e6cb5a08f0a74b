"""Test whether a segment shows a rigid scene through a fixed lens.

A zoom, or the shifts of a digital stabiliser, would otherwise be explained as the translation of a wrong lens.
"""

import numpy as np

from unbend.calibration.motion.bundle import WEAK_PRECISION, WEAK_PRIOR_WEIGHT, SegmentTerm, linearise_segment
from unbend.calibration.motion.reprojection import Structure

# A segment whose errors are this many times the tracker's estimate shows no rigid scene.
MAX_ERROR_SCALE = 4.0
# Shifts and scales of the keyframes may gain this many nats per keyframe, plus this many per observation.
WARP_GAIN_PER_KEYFRAME, WARP_GAIN_PER_OBSERVATION = 8.0, 0.11
# Inverse depths that mimic a warp are within this of a quadratic function of the image position, and real ones are not.
MAX_MIMICKED_ROUGHNESS = 0.07


def is_rigid(structure: Structure, intrinsics: np.ndarray, boundary_radius: float) -> bool:
    """Return whether the fitted `structure` has small errors, and passes a score test against keyframe warps."""
    # In forward motion a scale is almost redundant, and gains from any small error. Rough depths exclude a zoom anyway.
    is_rough = _compute_roughness(structure) > MAX_MIMICKED_ROUGHNESS
    prior_weight, warp_parameter_count = (WEAK_PRIOR_WEIGHT, 2) if is_rough else (1.0, 3)
    term, warped_term = (
        linearise_segment(structure, intrinsics, boundary_radius, prior_weight, count)
        for count in (0, warp_parameter_count)
    )
    is_visible = structure.tracks.is_visible
    max_gain = WARP_GAIN_PER_KEYFRAME * len(is_visible) + WARP_GAIN_PER_OBSERVATION * is_visible.sum()
    return bool(term.error_scale < MAX_ERROR_SCALE and _predict_gain(warped_term) - _predict_gain(term) < max_gain)


def _compute_roughness(structure: Structure) -> float:
    """Return the median deviation of the inverse depths from a robustly fitted quadratic function of position."""
    x, y = structure.tracks.points[0].T
    design, weights = np.column_stack([np.ones_like(x), x, y, x * x, x * y, y * y]), np.ones_like(x)
    for _ in range(3):
        coefficients = np.linalg.lstsq(design * weights[:, None], structure.inverse_depths * weights)[0]
        deviations = np.abs(structure.inverse_depths - design @ coefficients)
        weights = (deviations + MAX_MIMICKED_ROUGHNESS) ** -0.5
    return float(np.median(deviations))


def _predict_gain(term: SegmentTerm) -> float:
    """Return the nats that one Gauss-Newton step in all the parameters of `term` would gain."""
    gradient = term.gradients.sum(axis=0)
    return float(term.pose_gain + gradient @ np.linalg.solve(term.hessian + WEAK_PRECISION, gradient) / 2)
