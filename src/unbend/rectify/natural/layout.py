"""Where the mesh lies on the source, and the rectangle that it is to fill."""

from dataclasses import dataclass

import numpy as np

from unbend.rectify.natural.projection import Grid, to_complex
from unbend.rectify.orientation import compute_rotation_to_axis
from unbend.rectify.projections import Stereographic
from unbend.rectify.reprojection import Reprojection
from unbend.rectify.source_samples import SourceSamples

# Twice as many cells score no better and take twice as long.
CELL_COUNT, MAX_DIAGONAL_CELLS = 250, 60
MARGIN_CELLS = 0.3
# The plane grows without bound towards 180° off axis, so the mesh stops at 125°.
MAX_RADIUS = 2 * np.tan(np.radians(125) / 2)


@dataclass(frozen=True, eq=False)
class Layout:
    """`reprojection` relates `grid` to the source, whose boundary is the closed polygon `outline` of grid points.

    The output is the rectangle `center` ± `half_size`. At `center_scale` it magnifies the centre as the source does.
    """

    reprojection: Reprojection
    grid: Grid
    outline: np.ndarray
    center: complex
    half_size: complex
    center_scale: float

    def to_pixels(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return (n, 2) source pixels for (n,) grid points, and which of them show the scene."""
        rays = self.grid.unproject(points) @ self.reprojection.rotation
        pixels = self.reprojection.camera.project(rays)[0]
        return pixels, (rays[:, 2] >= self.reprojection.min_forward) & (
            self.reprojection.area.compute_signed_distance(pixels) >= 0
        )


def create_layout(samples: SourceSamples, reprojection: Reprojection, aspect: float) -> Layout:
    """Return a grid that covers the source, about the optical axis, and an output of `aspect` (width over height)."""
    rotation = compute_rotation_to_axis(reprojection.rotation[:, 2])
    plane = to_complex(Stereographic().project(samples.outline_rays[::2] @ (rotation @ reprojection.rotation).T)[0])
    plane *= np.minimum(1, MAX_RADIUS / np.abs(plane))
    low, high = complex(plane.real.min(), plane.imag.min()), complex(plane.real.max(), plane.imag.max())
    size = high - low
    cell_size = max(np.sqrt(size.real * size.imag / CELL_COUNT), abs(size) / MAX_DIAGONAL_CELLS)
    column_count, row_count = (int(np.ceil(side / cell_size + 2 * MARGIN_CELLS)) for side in (size.real, size.imag))
    center = complex(column_count, row_count) / 2
    grid = Grid(rotation, (low + high) / 2 - center * cell_size, cell_size, row_count, column_count)
    outline = (plane - grid.origin) / cell_size
    outline = outline[np.argsort(np.angle(outline - center))]
    # The output has the source's area on the grid, so that the identity is a good initial mesh.
    area = (np.conj(outline) * np.roll(outline, -1)).imag.sum() / 2
    half_size = np.sqrt(area / aspect) / 2 * complex(aspect, 1)
    center_scale = np.sqrt(area / (4 * samples.half_sides.prod())) * cell_size
    return Layout(reprojection, grid, outline, center, half_size, center_scale)
