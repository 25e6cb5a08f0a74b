"""Projections: between rays and the output plane, at unit scale in the centre (x right, y down, z forward)."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from unbend.camera.sphere import EquirectangularLens

# Rays that a projection cannot show are mapped about 1 / TINY from the origin, in their own direction.
EPSILON = 1e-9


class Projection(ABC):
    """An invertible function from rays to the output plane: a formula, or a mesh fitted to one image.

    It is all that a `View` needs to know of the output's geometry.
    """

    name: ClassVar[str]
    max_half_width: ClassVar[float] = np.inf

    @abstractmethod
    def project(self, rays: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return (..., 2) plane points for (..., 3) unit rays, and a (...) mask of the rays that it can show."""

    @abstractmethod
    def unproject(self, points: np.ndarray) -> np.ndarray:
        """Return (..., 3) unit rays for (..., 2) plane points. It is finite and continuous on the whole plane."""

    @property
    def label(self) -> str:
        return self.name

    def compute_half_width(self, fov_deg: float) -> float:
        """Return the plane's x at the side of a centred view that is `fov_deg` wide."""
        half = np.radians(fov_deg) / 2
        return float(self.project(np.array([np.sin(half), 0, np.cos(half)]))[0][0])


@dataclass(frozen=True)
class AnalyticProjection(Projection):
    def project(self, rays: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        x, y, divisor = self._project_homogeneous(rays[..., 0], rays[..., 1], rays[..., 2])
        return np.stack([x, y], axis=-1) / np.maximum(divisor, EPSILON)[..., None], divisor > EPSILON

    def unproject(self, points: np.ndarray) -> np.ndarray:
        x, y, z = self._compute_direction(points[..., 0], points[..., 1])
        return np.stack([x, y, z], axis=-1) / np.sqrt(x * x + y * y + z * z)[..., None]

    @abstractmethod
    def _project_homogeneous(self, x: np.ndarray, y: np.ndarray, z: np.ndarray) -> tuple[np.ndarray, ...]: ...

    @abstractmethod
    def _compute_direction(self, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, ...]: ...


@dataclass(frozen=True)
class Rectilinear(AnalyticProjection):
    """Every straight line stays straight."""

    name = "rectilinear"

    def _project_homogeneous(self, x: np.ndarray, y: np.ndarray, z: np.ndarray) -> tuple[np.ndarray, ...]:
        return x, y, z

    def _compute_direction(self, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, ...]:
        return x, y, np.ones_like(x)


@dataclass(frozen=True)
class GeneralPerspective(AnalyticProjection):
    """The scene on a curved surface, viewed from `distance` radii behind its centre. At 0 it is rectilinear."""

    distance: float = 1.0

    @property
    def label(self) -> str:
        return self.name if self.distance == 1 else f"{self.name} (distance {self.distance:g})"

    def _compute_z(self, radius_squared: np.ndarray) -> np.ndarray:
        """Return the z of the ray through a plane point, from its squared radius along the surface's curved axes."""
        d = self.distance
        slope_squared = radius_squared / (d + 1) ** 2
        return (d + 1) * (1 - d * (1 + slope_squared) / (d + np.sqrt(1 + slope_squared * (1 - d * d))))


@dataclass(frozen=True)
class Pannini(GeneralPerspective):
    """The surface is a cylinder. Verticals and lines through the centre stay straight."""

    name = "pannini"

    def _project_homogeneous(self, x: np.ndarray, y: np.ndarray, z: np.ndarray) -> tuple[np.ndarray, ...]:
        return x, y, (self.distance * np.hypot(x, z) + z) / (self.distance + 1)

    def _compute_direction(self, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, ...]:
        return x, y, self._compute_z(x * x)


@dataclass(frozen=True)
class Stereographic(GeneralPerspective):
    """The surface is a sphere. Lines through the centre stay straight, and at distance 1 faces keep their shape."""

    name = "stereographic"

    def _project_homogeneous(self, x: np.ndarray, y: np.ndarray, z: np.ndarray) -> tuple[np.ndarray, ...]:
        return x, y, (self.distance + z) / (self.distance + 1)

    def _compute_direction(self, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, ...]:
        return x, y, self._compute_z(x * x + y * y)


@dataclass(frozen=True)
class Cylindrical(AnalyticProjection):
    """Equal angles take equal widths. Verticals stay straight."""

    name = "cylindrical"
    max_half_width = np.pi

    def _project_homogeneous(self, x: np.ndarray, y: np.ndarray, z: np.ndarray) -> tuple[np.ndarray, ...]:
        radius = np.hypot(x, z)
        return np.arctan2(x, z) * radius, y, radius

    def _compute_direction(self, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, ...]:
        return np.sin(x), y, np.cos(x)


@dataclass(frozen=True)
class Mercator(AnalyticProjection):
    """Equal angles take equal widths, and small shapes are kept, so that people stand in proportion at any height."""

    name = "panorama"
    max_half_width = np.pi

    def _project_homogeneous(self, x: np.ndarray, y: np.ndarray, z: np.ndarray) -> tuple[np.ndarray, ...]:
        return np.arctan2(x, z), np.arcsinh(y / np.maximum(np.hypot(x, z), EPSILON)), np.ones_like(x)

    def _compute_direction(self, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, ...]:
        return np.sin(x), np.sinh(np.clip(y, -30, 30)), np.cos(x)


@dataclass(frozen=True)
class Equirectangular(Projection):
    """The plane's x and y are longitude and latitude in radians. The whole sphere is a 2:1 rectangle."""

    name = "equirectangular"
    max_half_width = np.pi

    def project(self, rays: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return EquirectangularLens().project(rays)

    def unproject(self, points: np.ndarray) -> np.ndarray:
        return EquirectangularLens().unproject(points)[0]


PROJECTIONS_BY_NAME: dict[str, Projection] = {
    projection.name: projection
    for projection in (Rectilinear(), Pannini(), Stereographic(), Cylindrical(), Mercator(), Equirectangular())
}
