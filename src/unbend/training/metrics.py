"""Errors of an estimate: in camera parameters, in an image, and over a set of images."""

from dataclasses import asdict, replace

import numpy as np
from skimage.metrics import structural_similarity

from unbend.calibration import compute_bend_error_px
from unbend.camera import Brown, Camera
from unbend.training.data.rectified import reproject_image
from unbend.training.data.views import View

# The noise of rounding to 8 bits. Equal images are given this error, and so a PSNR of 58.9 dB, not an infinite one.
MIN_SQUARED_ERROR = 1 / 12 / 255**2


def compute_parameter_errors(view: View, estimate: Camera) -> dict[str, float]:
    """Return the absolute errors of the parameters that `view` has labels for, named as in `Uncertainty`."""
    truth = view.camera
    errors = {"bend_px": compute_bend_error_px(truth, estimate)}
    if view.has_true_focal:
        errors["focal_pct"] = 100 * abs(estimate.fy / truth.fy - 1)
        errors["vfov_deg"] = abs(estimate.vfov_deg - truth.vfov_deg)
    for name in ("roll_deg", "pitch_deg"):
        if truth.up and estimate.up:
            errors[name] = abs((getattr(estimate, name) - getattr(truth, name) + 180) % 360 - 180)
    return errors


def check_intervals(errors: dict[str, float], estimate: Camera) -> dict[str, bool]:
    """Return which errors lie inside the 90% intervals that the estimate states, if it states any."""
    intervals = asdict(estimate.uncertainty) if estimate.uncertainty else {}
    return {name: error <= intervals[name] for name, error in errors.items() if name in intervals}


def undistort(image: np.ndarray, camera: Camera) -> np.ndarray:
    """Resample `image` to a straight lens. The centre keeps its position and scale, so only the bend changes."""
    return reproject_image(image, camera, replace(camera, lens=Brown()))[0]


def compute_photometric_error(truth: np.ndarray, estimate: np.ndarray) -> float:
    """Return the mean squared difference of two undistorted images, scaled to 0..1 (López et al., supplement B)."""
    return float(np.mean(np.square((truth.astype(np.float32) - estimate) / 255)))


def compute_image_scores(truth: np.ndarray, estimate: np.ndarray) -> dict[str, float]:
    error = compute_photometric_error(truth, estimate)
    return {
        "psnr_db": float(-10 * np.log10(max(error, MIN_SQUARED_ERROR))),
        "ssim": float(structural_similarity(truth, estimate, channel_axis=2, data_range=255)),
        "photometric": error,
    }


def compute_frechet_distance(first: np.ndarray, second: np.ndarray) -> float:
    """Return the distance between two sets of rows as Gaussians: |μ₁ - μ₂|² + tr Σ₁ + tr Σ₂ - 2 tr √(Σ₁Σ₂).

    With Σ = AᵀA, the last trace is the sum of the singular values of A₁A₂ᵀ, which has a side of only as many rows.
    """
    means = [rows.mean(axis=0, dtype=np.float64) for rows in (first, second)]
    first_factor, second_factor = (
        (rows - mean) / np.sqrt(len(rows) - 1) for rows, mean in zip((first, second), means, strict=True)
    )
    squares = sum(np.square(part).sum() for part in (means[0] - means[1], first_factor, second_factor))
    return max(0.0, float(squares - 2 * np.linalg.norm(first_factor @ second_factor.T, "nuc")))
