"""Map points, polygons and masks from a source image to its output. The top-left corner of each image is (0, 0)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from unbend.camera.dual_fisheye import is_rig
from unbend.labels.shapes import Polygons, Raster, Region, find_points_inside, simplify_ring
from unbend.media.clips.display import Display
from unbend.rectify import View, build_map

_STEP_PX, _MAX_STEP_COUNT = 2, 1024  # Of an edge, which the view bends.
_OUTLINE_TOLERANCE_PX = 0.1
_BLOCK_PX = 32


@dataclass(frozen=True, eq=False)
class LabelMapper:
    """Maps labels through `view`. They are for the pixels as stored if `orientation`, the source's EXIF one, is not 1.

    A region maps to a list: it is empty if the output shows none of it, and has two across a 360° view's seam.
    """

    view: View
    orientation: int = 1

    @cached_property
    def _display(self) -> Display:
        return Display((1, 1), self.orientation).resize_upright(self.view.source_size)

    @property
    def source_size(self) -> tuple[int, int]:
        """The (width, height) that the labels refer to."""
        return self._display.stored_size

    def map_points(self, points: np.ndarray) -> np.ndarray:
        """Return the output positions of (N, 2) `points`, with NaN for those that it does not show."""
        upright = self._display.to_upright(points - 0.5)
        mapped, is_visible = self.view.to_output(upright)
        if is_rig(self.view.reprojection.camera):  # In the overlap, a point counts only in the lens that is shown.
            is_visible &= np.abs(self.view.to_source(mapped)[0] - upright).max(axis=-1) < 1
        return np.where(is_visible[:, None], np.clip(mapped + 0.5, 0, self.view.size), np.nan)

    def map_keypoints(self, points: np.ndarray, regions: Sequence[Region]) -> list[np.ndarray]:
        """Return `map_points` for each of an object's `regions`. Each point is visible only in the nearest one."""
        mapped = self.map_points(points)
        if len(regions) < 2:
            return [mapped]
        is_left = mapped[:, :1] < (regions[0].box[2] + regions[1].box[0]) / 2
        return [np.where(is_left, mapped, np.nan), np.where(is_left, np.nan, mapped)]

    def map_polygons(self, rings: Sequence[np.ndarray]) -> list[Region]:
        """Return the output regions of the union of `rings`, each (N, 2)."""
        outlines = [self.map_points(_subdivide_ring(ring)) for ring in rings]
        max_step_px = self.view.width / 2 if self._has_seam else np.inf
        if all((np.abs(outline - np.roll(outline, 1, axis=0)) < max_step_px).all() for outline in outlines):
            polygons = Polygons([simplify_ring(outline, _OUTLINE_TOLERANCE_PX) for outline in outlines])
            if not self._has_seam or np.ptp(polygons.box[::2]) < self.view.width / 2:
                return [polygons]
        # It leaves the frame, crosses the seam or encloses a pole, so the output's pixels are tested instead.
        return self._rasterize_region(
            Polygons(list(rings)).box,
            lambda positions: np.any([find_points_inside(ring, positions) for ring in rings], axis=0),
        )

    def map_raster(self, raster: Raster) -> list[Region]:
        """Return the output regions of `raster`, by nearest neighbour."""
        padded, origin = np.pad(raster.mask, 1), np.array([raster.left - 1, raster.top - 1], np.float32)
        return self._rasterize_region(raster.box, lambda positions: _sample_nearest(padded, positions - origin))

    def map_image(self, pixels: np.ndarray, border_value: int) -> np.ndarray:
        """Return (H, W, ...) `pixels` resampled by nearest neighbour, with `border_value` where there is no source."""
        output = _sample_nearest(pixels, self._positions)
        output[np.isnan(self._positions[..., 0])] = border_value
        return output

    @cached_property
    def _positions(self) -> np.ndarray:
        """(height, width, 2) float32: the source position of each output pixel, or NaN."""
        positions = _trace_pixels(self.view) if self.view.source_wrapping else build_map(self.view).source_pixels()
        if self.orientation != 1:
            positions = self._display.to_stored(positions).astype(np.float32)
        positions += 0.5
        # An edge pixel's position may lie on the boundary, which no label contains.
        return positions.clip(1e-3, np.subtract(self.source_size, 2e-3, dtype=np.float32), out=positions)

    @cached_property
    def _block_bounds(self) -> list[np.ndarray]:
        """The minimum and the maximum of `_positions` in each block."""
        rows, columns = (np.arange(0, side, _BLOCK_PX) for side in self._positions.shape[:2])
        return [
            extremum.reduceat(extremum.reduceat(self._positions, rows), columns, axis=1)
            for extremum in (np.fmin, np.fmax)
        ]

    @cached_property
    def _has_seam(self) -> bool:
        """Whether the left and right edges of the output show the same direction."""
        edges = self.view.to_plane(np.array([[-0.5, 0], [self.view.width - 0.5, 0]]))
        return bool(np.ptp(edges[:, 0]) > 1.99 * self.view.reprojection.projection.max_half_width)

    def _rasterize_region(self, box: np.ndarray, contains: Callable[[np.ndarray], np.ndarray]) -> list[Region]:
        low, high = self._block_bounds
        blocks = Raster.crop_mask(((high >= box[:2]) & (low <= box[2:])).all(axis=-1))
        if blocks is None:
            return []
        left, top, right, bottom = (_BLOCK_PX * blocks.box).astype(int).tolist()
        raster = Raster.crop_mask(contains(self._positions[top:bottom, left:right]), left, top)
        if raster is None:
            return []
        columns = np.flatnonzero(raster.mask.any(axis=0))
        gaps = np.diff(columns, append=columns[-1] + 1) - 1
        if not self._has_seam or gaps.max() <= self.view.width - raster.mask.shape[1]:
            return [raster]
        split = columns[gaps.argmax()] + 1  # The gap inside the frame is wider than the one across the seam.
        halves = (raster.mask[:, :split], raster.left), (raster.mask[:, split:], raster.left + split)
        return [half for mask, half_left in halves if (half := Raster.crop_mask(mask, half_left, raster.top))]


def _trace_pixels(view: View) -> np.ndarray:
    """Return `WarpMap.source_pixels` for an equirectangular source, whose jumps no map can interpolate."""
    positions = np.empty((view.height, view.width, 2), np.float32)
    for top in range(0, view.height, _BLOCK_PX):
        band = positions[top : top + _BLOCK_PX]
        pixels, distance_px = view.trace(np.mgrid[: view.width, top : top + len(band)].T.astype(float))
        band[:] = np.where(distance_px[..., None] >= -1e-6, pixels, np.nan)
    return positions


def _subdivide_ring(ring: np.ndarray) -> np.ndarray:
    edges = np.roll(ring, -1, axis=0) - ring
    counts = np.clip(np.ceil(np.hypot(*edges.T) / _STEP_PX), 1, _MAX_STEP_COUNT).astype(int)
    indices = np.repeat(np.arange(len(ring)), counts)
    fractions = (np.arange(len(indices)) - (np.cumsum(counts) - counts)[indices]) / counts[indices]
    return ring[indices] + fractions[:, None] * edges[indices]


def _sample_nearest(pixels: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Return the pixels that contain (..., 2) `positions`, clamped to the image. NaN gives the first pixel."""
    x, y = (np.fmin(np.fmax(positions[..., axis], 0), pixels.shape[1 - axis] - 1).astype(np.int32) for axis in (0, 1))
    return pixels[y, x]
