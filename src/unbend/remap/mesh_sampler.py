"""The sampler for video: the planes of a frame, at positions interpolated from a mesh."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from unbend.remap.cubic import RIPPLE_SCALE
from unbend.remap.mapping import Interpolation, rescale_points
from unbend.remap.mesh import Mesh
from unbend.remap.mesh_kernel import (
    CUBIC,
    CUBIC_MAGNIFYING,
    DISTANCE,
    FIELD_COUNT,
    MAX_PLANE_COUNT,
    NEAREST,
    PADDING_PX,
    SMOOTHING_X,
    SMOOTHING_Y,
    X,
    Y,
    resample_planes,
)
from unbend.remap.region import SourceRegion

# The B-spline smooths as much as an average over this many pixels. For larger footprints the source is reduced first.
MAX_FOOTPRINT_PX = 2.25


@dataclass(frozen=True)
class SampleGrid:
    """A plane of `size` samples that are `step` frame pixels apart, with the first at `origin`. All are (x, y)."""

    size: tuple[int, int]
    step: tuple[int, int]
    origin: tuple[float, float]


class PlaneSampler:
    """Resamples planes of one grid to another. It reads only samples inside `region`, which is in frame pixels.

    `footprints` is `mesh.compute_footprints()`, which the planes of a frame share. `is_fixed` states that the
    sampler draws many frames without offsets, which repays a table of 8 bytes per pixel.
    """

    def __init__(
        self,
        mesh: Mesh,
        footprints: np.ndarray,
        region: SourceRegion,
        source: SampleGrid,
        target: SampleGrid,
        bit_depth: int,
        interpolation: Interpolation,
        *,
        is_fixed: bool = False,
    ) -> None:
        self._max_value = np.float32((1 << bit_depth) - 1)
        step = np.array(source.step)
        first, last = _rescale_region(region, step, np.ones(2)).compute_pixel_bounds(source.size)
        cropped_size = last + 1 - first
        self._crop = slice(first[1], last[1] + 1), slice(first[0], last[0] + 1)
        self._nodes = np.zeros((*mesh.distance_px.shape, FIELD_COUNT), np.float32)
        self._nodes[..., DISTANCE] = mesh.distance_px
        self._mode = NEAREST if interpolation == "nearest" else CUBIC
        self._reduced_size, self._mesh_coordinates = cropped_size.tolist(), []
        for axis, (position, smoothing) in enumerate(((X, SMOOTHING_X), (Y, SMOOTHING_Y))):
            footprint = footprints[..., axis] * (target.step[axis] / source.step[axis])
            valid_footprint, count = footprint[mesh.distance_px >= 0], self._reduced_size[axis]
            if self._mode != NEAREST and valid_footprint.max(initial=0) > MAX_FOOTPRINT_PX:
                # Not the maximum: next to the mapping's domain boundary, nodes may be any distance apart.
                reduction = min(1, MAX_FOOTPRINT_PX / np.quantile(valid_footprint, 0.95))
                self._reduced_size[axis] = max(1, round(count * reduction))
            if self._mode == CUBIC and valid_footprint.min(initial=1) < RIPPLE_SCALE:
                self._mode = CUBIC_MAGNIFYING
            scale = self._reduced_size[axis] / count
            cropped = (mesh.positions[..., axis] - source.origin[axis]) / source.step[axis] - int(first[axis])
            self._nodes[..., position] = rescale_points(cropped, 1, scale) + PADDING_PX
            # The variance that an average over the footprint adds, as a fraction of the B-spline's.
            self._nodes[..., smoothing] = (((footprint * scale) ** 2 - 1) / 4).clip(0, 1)
            pixels = np.arange(target.size[axis]) * target.step[axis] + target.origin[axis]
            self._mesh_coordinates.append((rescale_points(pixels, mesh.step, 1) + 1).astype(np.float32))
        self._replicated = None
        if region.ellipse:
            cropped_region = region.translate(*(-first * step).tolist())
            reduced_region = _rescale_region(cropped_region, step * cropped_size, np.array(self._reduced_size))
            self._replicated = _find_replicated_pixels(reduced_region, *self._reduced_size)
        self._padded_shape = self._reduced_size[1] + 2 * PADDING_PX, self._reduced_size[0] + 2 * PADDING_PX
        self._table = None
        if is_fixed and bit_depth == 8 and self._mode != NEAREST:
            from unbend.remap.pixel_table import build_pixel_table

            columns, rows = self._mesh_coordinates
            self._table = build_pixel_table(
                self._nodes, columns, rows, self._padded_shape, cancels_ripple=self._mode == CUBIC_MAGNIFYING
            )

    def bind_planes(
        self, sources: list[np.ndarray], targets: list[np.ndarray], offsets: np.ndarray | None
    ) -> Callable[[int, int], None]:
        """Return a thread-safe function of (band_index, band_count) that draws that band of the rows of `targets`.

        Invalid pixels keep their values. `offsets`, (rows, columns, planes) at the nodes, are added to the samples.
        """
        nodes = self._nodes if offsets is None else np.dstack([self._nodes, offsets.astype(np.float32)])
        padded = np.empty((len(sources), *self._padded_shape), sources[0].dtype)
        for source, padded_plane in zip(sources, padded, strict=True):
            self._pad_plane(source[self._crop], padded_plane)
        columns, rows = self._mesh_coordinates
        target_tuple = tuple((targets * MAX_PLANE_COUNT)[:MAX_PLANE_COUNT])  # One length, so one compilation.

        def draw_band(band_index: int, band_count: int) -> None:
            if self._table and offsets is None:
                for padded_plane, target in zip(padded, targets, strict=True):
                    self._table.draw_band(padded_plane, target, band_index, band_count)
                return
            top, bottom = len(rows) * band_index // band_count, len(rows) * (band_index + 1) // band_count
            resample_planes(padded, nodes, columns, rows, self._mode, self._max_value, target_tuple, top, bottom)

        return draw_band

    def _pad_plane(self, source: np.ndarray, padded: np.ndarray) -> None:
        if list(source.shape[::-1]) != self._reduced_size:
            source = cv2.resize(source, self._reduced_size, interpolation=cv2.INTER_AREA)
        cv2.copyMakeBorder(source, PADDING_PX, PADDING_PX, PADDING_PX, PADDING_PX, cv2.BORDER_REPLICATE, padded)
        if self._replicated:
            padded.ravel()[self._replicated[0]] = padded.take(self._replicated[1])


def _rescale_region(region: SourceRegion, size: np.ndarray, new_size: np.ndarray) -> SourceRegion:
    """Return the region of a reduced image in which samples are averages of valid pixels only."""
    factor = size / new_size
    # At a fractional factor, a sample also averages the pixels that it overlaps in part.
    margin_px = (factor - 1) / 2 + (factor % 1 > 0)
    return region.erode(*margin_px.tolist()).transform(lambda points: rescale_points(points, size, new_size))


@lru_cache(maxsize=8)
def _find_replicated_pixels(region: SourceRegion, width: int, height: int) -> tuple[np.ndarray, np.ndarray] | None:
    """Return `region.find_replicated_pixels` as flat indices into the padded plane.

    It is cached, because a levelled clip has a new mesh for every frame.
    """
    pairs = region.find_replicated_pixels(slice(0, height), slice(0, width), 2 * PADDING_PX, (width, height))
    if pairs is None:
        return None
    origins: np.ndarray = np.full((height, width), -1, np.int32)
    origins[pairs[0]] = (pairs[1][0] + PADDING_PX) * (width + 2 * PADDING_PX) + pairs[1][1] + PADDING_PX
    origins = np.pad(origins, PADDING_PX, "edge").ravel()
    indices = np.flatnonzero(origins >= 0)
    return indices, origins[indices].astype(np.intp)
