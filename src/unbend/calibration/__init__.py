"""Blind calibration: a network predicts the camera, and a solver refines it on the image's lines."""

from unbend.calibration.accuracy import compute_bend_error_px
from unbend.calibration.estimate import Estimate, estimate_camera, estimate_with_marks, predict_camera
from unbend.calibration.overlay import compute_horizon_polylines, draw_overlay
from unbend.calibration.pooling import fit_shared_lens
from unbend.calibration.valid_region import find_valid_region

__all__ = [
    "Estimate",
    "compute_bend_error_px",
    "compute_horizon_polylines",
    "draw_overlay",
    "estimate_camera",
    "estimate_with_marks",
    "find_valid_region",
    "fit_shared_lens",
    "predict_camera",
]
