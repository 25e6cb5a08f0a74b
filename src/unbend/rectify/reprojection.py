"""The mapping between source pixels and points of an output plane."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from unbend.camera import Camera, ValidRegion
from unbend.camera.dual_fisheye import is_rig
from unbend.camera.sphere import is_spherical
from unbend.rectify.projections import Projection
from unbend.rectify.usable_angle import compute_usable_angle


@dataclass(frozen=True, eq=False)
class Reprojection:
    """A camera's valid region, rotated by `rotation` (camera axes to output axes) and projected onto a plane."""

    camera: Camera
    area: ValidRegion
    projection: Projection
    rotation: np.ndarray

    @cached_property
    def min_forward(self) -> float:
        """The minimum z of a unit ray, in camera axes, that may be sampled."""
        if is_spherical(self.camera) or is_rig(self.camera):
            return -2.0  # Every ray has a positive margin.
        return float(np.cos(compute_usable_angle(self.camera.lens)))

    def trace(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return (..., 2) source pixels for plane `points`, and each ray's z margin, negative past the usable angle."""
        rays = np.einsum("...i,ij->...j", self.projection.unproject(points), self.rotation)
        return self.camera.project(rays)[0], rays[..., 2] - self.min_forward

    def to_source(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return (..., 2) source pixels for plane `points`, and a mask of those in the valid region."""
        pixels, margin = self.trace(points)
        return pixels, (margin >= 0) & (self.area.compute_signed_distance(pixels) >= 0)

    def to_plane(self, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return (..., 2) plane points for source `pixels`, and a mask of those that are valid and projectable."""
        rays, valid = self.camera.unproject(pixels)
        points, is_projected = self.project_rays(rays)
        return points, valid & is_projected & (rays[..., 2] >= self.min_forward) & (
            self.area.compute_signed_distance(pixels) >= 0
        )

    def project_rays(self, rays: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return (..., 2) plane points for (..., 3) unit `rays` in camera axes, and a mask of the projectable ones."""
        return self.projection.project(np.einsum("...j,ij->...i", rays, self.rotation))
