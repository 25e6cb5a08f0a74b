"""Express a partly corrected view through the true lens, in whose axes alone the shake is a rotation."""

from dataclasses import dataclass, replace

import numpy as np

from unbend.camera import Camera
from unbend.rectify import View
from unbend.rectify.projections import Projection
from unbend.rectify.reprojection import Reprojection


@dataclass(frozen=True, eq=False)
class ResidualLensProjection(Projection):
    """The projection of `reprojection`, including the distortion of the true `camera` that it leaves uncorrected."""

    reprojection: Reprojection
    camera: Camera

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.reprojection.projection.name

    def project(self, rays: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        pixels, is_valid = self.camera.project(rays @ self.reprojection.rotation)
        points, is_projected = self.reprojection.project_rays(self.reprojection.camera.unproject(pixels)[0])
        return points, is_valid & is_projected

    def unproject(self, points: np.ndarray) -> np.ndarray:
        return self.camera.unproject(self.reprojection.trace(points)[0])[0] @ self.reprojection.rotation.T


def substitute_camera(view: View, camera: Camera) -> View:
    """Return a view with the same pixel mapping as `view`, whose reprojection is through `camera`."""
    reprojection, assumed = view.reprojection, view.reprojection.camera
    if camera.is_straight or (assumed.lens, assumed.fx) == (camera.lens, camera.fx):
        return view
    projection = ResidualLensProjection(reprojection, camera)
    return replace(view, reprojection=replace(reprojection, camera=camera, projection=projection))
