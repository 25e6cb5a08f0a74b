"""Other tools' lens models, which unbend imports by fitting.

Each projection maps (..., 3) unit rays to (..., 2) points on the plane at unit focal length.
"""

from collections.abc import Sequence

import numpy as np

from unbend.camera import Brown
from unbend.camera.lenses import evaluate_even_polynomial
from unbend.camera_files.fitting import project_unclamped
from unbend.camera_files.sampling import compute_off_axis_angle, scale_to_radius


def project_perspective(rays: np.ndarray) -> np.ndarray:
    return project_unified(rays, 0)


def project_equidistant(rays: np.ndarray) -> np.ndarray:
    return scale_to_radius(rays, compute_off_axis_angle(rays))


def project_unified(rays: np.ndarray, xi: float) -> np.ndarray:
    """Project with Mei's omnidirectional model, without its distortion terms."""
    return _divide_by_depth(rays, rays[..., 2] + xi)


def project_extended_unified(rays: np.ndarray, alpha: float, beta: float) -> np.ndarray:
    z = rays[..., 2]
    return _divide_by_depth(rays, alpha * np.sqrt(beta * (1 - z * z) + z * z) + (1 - alpha) * z)


def project_double_sphere(rays: np.ndarray, xi: float, alpha: float) -> np.ndarray:
    z = rays[..., 2]
    return _divide_by_depth(rays, alpha * np.sqrt(1 + 2 * xi * z + xi * xi) + (1 - alpha) * (xi + z))


def project_field_of_view(rays: np.ndarray, omega: float) -> np.ndarray:
    """Project with Devernay and Faugeras's model, which is a pinhole at `omega` = 0."""
    omega, angle = omega or 1e-9, compute_off_axis_angle(rays)
    return scale_to_radius(rays, np.arctan2(2 * np.tan(omega / 2) * np.sin(angle), np.cos(angle)) / omega)


def project_division(rays: np.ndarray, k: float) -> np.ndarray:
    z = rays[..., 2]
    return _divide_by_depth(rays, (z + np.sqrt(z * z - 4 * k * (1 - z * z))) / 2)


def distort_points(
    points: np.ndarray, radial: Sequence[float], p1: float, p2: float, prism: Sequence[float] = ()
) -> np.ndarray:
    """Return (..., 2) `points` distorted by any number of `radial` terms and OpenCV's tangential and prism terms."""
    decentring = Brown((0, 0, p1, p2, 0, 0, 0, 0, *(prism or (0, 0, 0, 0))))
    rays = np.concatenate([points, np.ones_like(points[..., :1])], axis=-1)
    return (
        project_unclamped(decentring, rays)
        + points * (evaluate_even_polynomial((points**2).sum(axis=-1), radial) - 1)[..., None]
    )


def _divide_by_depth(rays: np.ndarray, depth: np.ndarray) -> np.ndarray:
    return rays[..., :2] / np.where(depth > 0, depth, np.nan)[..., None]
