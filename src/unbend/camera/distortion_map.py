"""ROP's distortion distribution map: the factor by which rectification displaces each pixel."""

import numpy as np
from numpy.typing import ArrayLike

from unbend.camera.camera import Camera


def compute_distortion_level(camera: Camera, pixels: ArrayLike) -> np.ndarray:
    """Return the (...) distortion levels of `camera` at (..., 2) `pixels`.

    Equation 4: x'/x = y'/y, measured from the principal point, in a rectified image with unit scale at its centre. It
    is 1 for a straight lens, above 1 for barrel, and NaN where a pixel has no rectilinear projection.
    """
    pixels = np.asarray(pixels, float)
    rays, valid = camera.unproject(pixels)
    valid &= rays[..., 2] > 0
    valid &= camera.area.compute_signed_distance(pixels) >= 0
    radius = np.linalg.norm((pixels - (camera.cx, camera.cy)) / (camera.fx, camera.fy), axis=-1)
    with np.errstate(divide="ignore", invalid="ignore"):
        level = np.linalg.norm(rays[..., :2], axis=-1) / rays[..., 2] / radius
    return np.where(valid, np.where(radius > 0, level, 1.0), np.nan)


def distortion_map(camera: Camera, count: int = 64) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return x and y in px and the distortion level (equation 3), each (count, count), for a surface plot."""
    x, y = np.meshgrid(np.linspace(0, camera.width - 1, count), np.linspace(0, camera.height - 1, count))
    return x, y, compute_distortion_level(camera, np.stack([x, y], axis=-1))
