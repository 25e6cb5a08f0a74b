"""Robust fits of a rotation to rays on the unit sphere. Rotation vectors and residuals are in radians."""

from dataclasses import dataclass

import cv2
import numpy as np

HYPOTHESIS_COUNT, ITERATION_COUNT = 32, 5
SCALE_FACTOR = 3.0  # The Geman-McClure scale over the median residual.


@dataclass(frozen=True, eq=False)
class RotationFit:
    """A (3,) rotation `vector`, the (N, 3) `residuals` that it leaves, their (N,) `inlier_weights` and the `scale`."""

    vector: np.ndarray
    residuals: np.ndarray
    inlier_weights: np.ndarray
    scale: float


def fit_rotation(old_rays: np.ndarray, new_rays: np.ndarray, weights: np.ndarray, noise: float) -> RotationFit:
    """Return the rotation from (N, 3) unit `new_rays` to `old_rays` that has the majority of the (N,) `weights`.

    `noise` is the tracking error in radians, which bounds the robust scale from below.
    """
    pairs = np.random.default_rng(0).choice(len(weights), (HYPOTHESIS_COUNT, 2), p=weights / weights.sum())
    u, _, vt = np.linalg.svd(old_rays[pairs].swapaxes(1, 2) @ new_rays[pairs])  # Kabsch algorithm.
    u[..., 2] *= np.linalg.det(u @ vt)[:, None]
    hypotheses = u @ vt
    distances = np.linalg.norm(new_rays @ hypotheses.swapaxes(1, 2) - old_rays, axis=-1)
    rotation = hypotheses[np.argmin(np.log(distances + noise) @ weights)]
    fit = fit_small_rotation(old_rays, np.cross(new_rays @ rotation.T, old_rays), weights, noise)
    vector = cv2.Rodrigues(cv2.Rodrigues(fit.vector)[0] @ rotation)[0].ravel()
    return RotationFit(vector, fit.residuals, fit.inlier_weights, fit.scale)


def fit_small_rotation(
    rays: np.ndarray, flow: np.ndarray, weights: np.ndarray, noise: float, scale_factor: float = SCALE_FACTOR
) -> RotationFit:
    """Fit a rotation near zero by iteratively reweighted least squares.

    Each row of (N, 3) `flow` is the smallest rotation vector that aligns that row of (N, 3) unit `rays`. `weights` and
    `noise` are those of `fit_rotation`. `scale_factor` is the robust scale over the median residual.
    """
    residuals = flow
    for _ in range(ITERATION_COUNT):
        distances = np.linalg.norm(residuals, axis=1)
        order = np.argsort(distances)
        median = distances[order[np.searchsorted(np.cumsum(weights[order]), weights.sum() / 2)]]
        scale = scale_factor * float(np.hypot(median, noise))
        inlier_weights = (1 + (distances / scale) ** 2) ** -2
        total_weights = weights * inlier_weights
        vector = np.linalg.solve(compute_normal_matrix(rays, total_weights), total_weights @ flow)
        residuals = flow - vector + rays * (rays @ vector)[:, None]
    return RotationFit(vector, residuals, inlier_weights, scale)


def compute_normal_matrix(rays: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return (..., 3, 3) sums of the projectors I - r rᵀ of (N, 3) unit `rays`, for (..., N) `weights`."""
    return weights.sum(axis=-1)[..., None, None] * np.eye(3) - (rays.T * weights[..., None, :]) @ rays
