"""Equirectangular images as cameras."""

from dataclasses import dataclass

import numpy as np

from unbend.camera.camera import Camera
from unbend.camera.gravity import LEVEL_UP
from unbend.camera.lenses import Lens
from unbend.errors import UnbendError


@dataclass(frozen=True)
class EquirectangularLens(Lens):
    """Maps a ray to its longitude (right) and latitude (down) in radians.

    Unlike other lenses it is discontinuous, at a longitude of ±180° and at the poles.
    """

    def project(self, rays: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        x, y, z = rays[..., 0], rays[..., 1], rays[..., 2]
        return np.stack([np.arctan2(x, z), np.arctan2(y, np.sqrt(x * x + z * z))], axis=-1), np.ones(x.shape, bool)

    def unproject(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        longitude, latitude = points[..., 0], points[..., 1]
        radius = np.cos(latitude)
        rays = np.stack([radius * np.sin(longitude), np.sin(latitude), radius * np.cos(longitude)], axis=-1)
        return rays, np.abs(latitude) <= np.pi / 2 + 1e-9

    def reorient(self, matrix: np.ndarray) -> Lens:
        if matrix[0][1]:
            raise UnbendError("an equirectangular camera cannot be rotated by 90°")
        return self


@dataclass(frozen=True)
class SphereCrop:
    """The part of the full equirectangular image that a frame shows. Each field is the fraction beyond that side."""

    left: float = 0.0
    top: float = 0.0
    right: float = 0.0
    bottom: float = 0.0

    def compute_full_size(self, width: int, height: int) -> tuple[float, float]:
        """Return the (width, height) in pixels of the full sphere, at the scale of a `width` x `height` frame."""
        return width / (1 - self.left - self.right), height / (1 - self.top - self.bottom)


FULL_SPHERE = SphereCrop()


def build_sphere_camera(width: int, height: int, crop: SphereCrop = FULL_SPHERE) -> Camera:
    """Return the level camera of a `width` x `height` px equirectangular image that shows `crop` of the sphere."""
    full_width, full_height = crop.compute_full_size(width, height)
    cx, cy = (0.5 - crop.left) * full_width - 0.5, (0.5 - crop.top) * full_height - 0.5
    return Camera(width, height, full_width / (2 * np.pi), full_height / np.pi, cx, cy, EquirectangularLens(), LEVEL_UP)


def is_spherical(camera: Camera) -> bool:
    """Return whether `camera` describes an equirectangular image."""
    return isinstance(camera.lens, EquirectangularLens)
