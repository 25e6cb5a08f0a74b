"""A mapping sampled on a coarse grid: cheap enough to build for every frame, and shared by all of a frame's planes."""

from dataclasses import dataclass

import numpy as np

from unbend.remap.mapping import PixelMapping, rescale_points

# Bilinear interpolation between this many nodes along the long side follows a 180° lens to 0.05 px at 1080p.
NODE_COUNT = 120
MAX_COORDINATE_PX = 1e6  # Replaces infinite and NaN values.


@dataclass(frozen=True, eq=False)
class Mesh:
    """A node at the centre of each `step` x `step` cell of the output, and a ring of nodes around the output.

    `positions` (rows, columns, 2) are in source pixels. `distance_px` (rows, columns) is negative at invalid nodes.
    """

    step: int
    positions: np.ndarray
    distance_px: np.ndarray

    @classmethod
    def from_mapping(cls, mapping: PixelMapping) -> Mesh:
        """Sample `mapping` at about `NODE_COUNT` nodes along its output's long side."""
        step = 2 * max(1, round(max(mapping.size) / NODE_COUNT / 2))  # Even, so that a cell holds whole chroma samples.
        return cls.from_nodes(step, *mapping.trace(compute_node_points(mapping.size, step)))

    @classmethod
    def from_nodes(cls, step: int, positions: np.ndarray, distance_px: np.ndarray) -> Mesh:
        """Build a mesh from values at `compute_node_points`, which may be infinite or NaN."""
        limit = MAX_COORDINATE_PX
        finite = (np.fmin(np.fmax(values, -limit), limit).astype(np.float32) for values in (positions, distance_px))
        return cls(step, *finite)

    def compute_footprints(self) -> np.ndarray:
        """Return (rows, columns, 2): how many source columns and rows an output pixel spans at each node."""
        per_row, per_column = np.gradient(self.positions, axis=(0, 1))
        return np.sqrt(per_column * per_column + per_row * per_row) / self.step


def compute_node_points(size: tuple[int, int], step: int) -> np.ndarray:
    """Return the (rows, columns, 2) output points of a mesh's nodes, for an output of `size` (width, height)."""
    x, y = (rescale_points(np.arange(-1, -(-side // step) + 1), 1, step) for side in size)
    return np.stack(np.meshgrid(x, y), axis=-1)
