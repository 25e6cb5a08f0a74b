"""The residual distortion of an estimated camera against the true one."""

from collections.abc import Sequence

import numpy as np

from unbend.camera import Camera

# Rays further off axis are too stretched in a rectilinear image to be useful.
MAX_ANGLE_DEG = 70


def compute_bend_error_px(truth: Camera, estimate: Camera) -> float:
    """Return the RMS distortion that remains when an image from `truth` is corrected by `estimate`.

    The unit is source pixels at 1,000 px on the long side. A homography keeps lines straight, so the best one is
    factored out: focal length and rotation do not count.
    """
    return compute_bend_errors_px(truth, [estimate])[0]


def compute_bend_errors_px(truth: Camera, estimates: Sequence[Camera]) -> list[float]:
    """Return `compute_bend_error_px` for each of `estimates`, sharing the work on `truth`."""
    pixels = truth.area.sample_grid(20)
    rays, is_valid = truth.unproject(pixels)
    is_used = is_valid & (rays[:, 2] > np.cos(np.radians(MAX_ANGLE_DEG)))
    pixels, rays = pixels[is_used], rays[is_used]
    if len(pixels) < 8:
        return [0.0] * len(estimates)
    step_px = max(truth.width, truth.height) / 1000
    jacobians = np.stack([truth.unproject(pixels + offset)[0] - rays for offset in step_px * np.eye(2)], axis=1)
    jacobians -= (jacobians @ rays[..., None]) * rays[:, None]
    to_pixels = np.linalg.solve(jacobians @ jacobians.swapaxes(1, 2), jacobians)
    return [_compute_residual_px(to_pixels, estimate.unproject(pixels)[0]) for estimate in estimates]


def _compute_residual_px(to_pixels: np.ndarray, estimated_rays: np.ndarray) -> float:
    """Return the RMS error of (N, 3) `estimated_rays` after the best homography, through (N, 2, 3) `to_pixels`."""
    lengths = np.ones(len(estimated_rays))
    for _ in range(3):  # Linear in the homography while `lengths` is fixed.
        system = (to_pixels[..., None] * (estimated_rays / lengths[:, None])[:, None, None]).reshape(-1, 9)
        homography = np.linalg.eigh(system.T @ system)[1][:, 0]
        mapped_rays = estimated_rays @ homography.reshape(3, 3).T
        lengths = np.linalg.norm(mapped_rays, axis=1)
    residuals = to_pixels @ (mapped_rays / lengths[:, None])[..., None]
    return float(np.sqrt(np.square(residuals).sum(axis=1).mean()))
