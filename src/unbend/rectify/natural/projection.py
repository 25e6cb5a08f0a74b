"""The mesh's domain on the sphere, and the projection that a solved mesh defines."""

from dataclasses import dataclass

import numpy as np

from unbend.rectify.natural.spline import compute_derivatives, invert_spline
from unbend.rectify.projections import Projection, Stereographic


def to_complex(points: np.ndarray) -> np.ndarray:
    return points[..., 0] + 1j * points[..., 1]


def to_pairs(points: np.ndarray) -> np.ndarray:
    return np.stack([points.real, points.imag], axis=-1)


@dataclass(frozen=True, eq=False)
class Grid:
    """Square cells on a stereographic plane, which is conformal: a shape there is the shape that the eye saw.

    `rotation` takes rays to the plane's axes. Grid points are in cells of `cell_size`, from the corner `origin`.
    """

    rotation: np.ndarray
    origin: complex
    cell_size: float
    row_count: int
    column_count: int

    def project(self, rays: np.ndarray) -> np.ndarray:
        """Return (...) grid points for (..., 3) unit rays."""
        return (to_complex(Stereographic().project(rays @ self.rotation.T)[0]) - self.origin) / self.cell_size

    def unproject(self, points: np.ndarray) -> np.ndarray:
        """Return (..., 3) unit rays for (...) grid points."""
        return Stereographic().unproject(to_pairs(points * self.cell_size + self.origin)) @ self.rotation

    def sample_cells(self, count: int) -> np.ndarray:
        """Return the grid points of `count` x `count` evenly spaced samples in each cell, flattened."""
        x, y = ((np.arange(count * cells) + 0.5) / count for cells in (self.column_count, self.row_count))
        return (x + 1j * y[:, None]).ravel()

    def clip_points(self, points: np.ndarray) -> np.ndarray:
        return points.real.clip(0, self.column_count) + 1j * points.imag.clip(0, self.row_count)


@dataclass(frozen=True, eq=False)
class NaturalProjection(Projection):
    """The spline `controls` on `grid`. Its value `center` is the plane's origin, and a unit of it is `scale` long."""

    name = "natural"

    grid: Grid
    controls: np.ndarray
    center: complex
    scale: float

    def project(self, rays: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        points = self.grid.project(rays)
        values = compute_derivatives(self.controls, points.ravel(), 3)[:, 0].reshape(points.shape)
        return to_pairs((values - self.center) * self.scale), np.abs(points) < 1e6

    def unproject(self, points: np.ndarray) -> np.ndarray:
        targets = np.ravel(to_complex(points) / self.scale + self.center)
        grid_points = self.grid.clip_points(targets)
        invert_spline(self.controls, targets, grid_points)
        return self.grid.unproject(grid_points.reshape(points.shape[:-1]))
