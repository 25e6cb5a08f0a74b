"""A mapping as tiles of the output, each with a polynomial for its source positions and a filter for its scale."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from numpy.polynomial.chebyshev import chebpts1, chebvander

from unbend.errors import UnbendError
from unbend.remap.mapping import PixelMapping
from unbend.remap.prefilter import Prefilter, compute_footprints, get_prefilter

# A tile's maps and pixels stay in the CPU cache, and Python's overhead per tile is small relative to the kernel's.
TILE_PX = 256
# Tiles are halved down to this size. If the polynomial still does not fit, every pixel is traced.
MIN_TILE_PX = 8
# Positions per side, from -1 to 1 across a tile: where the polynomial is fitted, and where it is checked.
NODES = chebpts1(6)
CHECK_POSITIONS = np.linspace(-1, 1, 7)
# The maximum error at the check positions, in the smaller of source and output pixels. It keeps every pixel within
# 0.05.
TOLERANCE_PX = 0.01
# A tile uses one filter while its scale varies by less than this factor, so that sharpness has no visible step.
MAX_SCALE_RATIO = 1.2


@dataclass(frozen=True, eq=False)
class Tile:
    """A block of the output, and the patch of the source that it reads.

    `nodes` is (3, n, n): x and y within the patch, and the domain margin. Without them the tile is traced exactly.
    `min_scale` is in source pixels per output pixel, where the tile magnifies most. All of a full tile is valid.
    """

    rows: slice
    columns: slice
    patch_rows: slice
    patch_columns: slice
    nodes: np.ndarray | None
    prefilter: Prefilter
    min_scale: float
    is_full: bool


@dataclass(frozen=True, eq=False)
class WarpMap:
    """A mapping prepared for `apply_map`. `known` is a read-only (height, width) mask of the valid output pixels."""

    mapping: PixelMapping
    tiles: tuple[Tile, ...]
    known: np.ndarray

    def source_pixels(self) -> np.ndarray:
        """Return (height, width, 2) float32: each output pixel's x and y in the source, NaN where it is invalid."""
        pixels = np.full((*self.known.shape, 2), np.nan, np.float32)
        for tile in self.tiles:
            origin = (tile.patch_columns.start, tile.patch_rows.start)
            pixels[tile.rows, tile.columns] = np.dstack(list(trace_tile(self.mapping, tile))) + origin
        pixels[~self.known] = np.nan
        return pixels


def build_map(view: PixelMapping) -> WarpMap:
    """Return the mapping `view` prepared for any number of images and threads. It holds one byte per pixel."""
    if view.source_wrapping:
        raise UnbendError("a view of an equirectangular image has no reusable map; use warp or a Corrector")
    width, height = view.size
    starts = np.mgrid[:width:TILE_PX, :height:TILE_PX].T.reshape(-1, 2)
    boxes = np.stack([starts, np.minimum(starts + TILE_PX, view.size)], axis=1)
    known = np.zeros((height, width), bool)
    tiles = []
    while len(boxes):
        planned, rejected_boxes = _plan_tiles(view, boxes)
        for tile in planned:
            is_valid = known[tile.rows, tile.columns]
            is_valid[:] = tile.is_full or _compute_valid_mask(view, tile)
            if tile.is_full or is_valid.all():
                tiles.append(replace(tile, is_full=True))
            elif is_valid.any():
                tiles.append(tile)
        boxes = _subdivide_boxes(rejected_boxes)
    known.flags.writeable = False
    return WarpMap(view, tuple(tiles), known)


def trace_tile(mapping: PixelMapping, tile: Tile, field_count: int = 2) -> np.ndarray:
    """Return (field_count, height, width) float32: x and y within the tile's patch, then the domain margin."""
    if tile.nodes is None:
        traced = _evaluate_fields(mapping, np.mgrid[tile.columns, tile.rows].T)
        origin = np.array([tile.patch_columns.start, tile.patch_rows.start, 0])
        return (traced - origin[:, None, None])[:field_count].astype(np.float32, order="C")
    return evaluate_polynomials(tile.nodes[:field_count], tile)


def evaluate_polynomials(nodes: np.ndarray, tile: Tile) -> np.ndarray:
    """Return (..., height, width): at the pixels of `tile`, the polynomials with the (..., n, n) values at `NODES`."""
    height, width = tile.rows.stop - tile.rows.start, tile.columns.stop - tile.columns.start
    return _compute_pixel_weights(height) @ nodes @ _compute_pixel_weights(width).T


def _plan_tiles(mapping: PixelMapping, boxes: np.ndarray) -> tuple[Iterator[Tile], np.ndarray]:
    """Return tiles for the (n, 2, 2) boxes that one polynomial and one filter fit, and the boxes to subdivide."""
    sides = boxes[:, 1] - boxes[:, 0]
    nodes, checks = (
        _evaluate_fields(mapping, _sample_boxes(boxes, positions)) for positions in (NODES, CHECK_POSITIONS)
    )
    per_column, per_row = np.diff(checks, axis=3), np.diff(checks, axis=2)

    # No pixel lies further from a check than the widest gap between two, so these bounds are safe.
    gap_px = np.maximum(np.hypot(*per_column[:2]).max(axis=(1, 2)), np.hypot(*per_row[:2]).max(axis=(1, 2)))
    margin_gap_px = np.maximum(np.abs(per_column[2]).max(axis=(1, 2)), np.abs(per_row[2]).max(axis=(1, 2)))
    distance_px, margin_px = mapping.source_region.compute_signed_distance(checks[0], checks[1]), checks[2]
    is_full = (distance_px.min(axis=(1, 2)) > gap_px) & (margin_px.min(axis=(1, 2)) > margin_gap_px)
    is_empty = (distance_px.max(axis=(1, 2)) < -gap_px) | (margin_px.max(axis=(1, 2)) < -margin_gap_px)

    cell = (sides / (len(CHECK_POSITIONS) - 1)).T[..., None, None]
    footprint, min_scale = compute_footprints(per_column[:2, :, 1:] / cell[0], per_row[:2, :, :, 1:] / cell[1])
    minification = footprint[0] + footprint[2]
    is_uniform = minification.max(axis=(1, 2)) <= MAX_SCALE_RATIO * minification.min(axis=(1, 2))
    min_scale = min_scale.min(axis=(1, 2))
    weights = _compute_weights(CHECK_POSITIONS)
    error_px = np.hypot(*(weights @ nodes[:2] @ weights.T - checks[:2])).max(axis=(1, 2))
    is_accurate = error_px <= TOLERANCE_PX * np.clip(min_scale, 0.1, 1)
    is_done = (is_accurate & is_uniform) | (sides.max(axis=1) <= MIN_TILE_PX)

    # The filter is designed for the valid cells; outside its domain the mapping is arbitrary.
    cell_weights = ((distance_px >= 0) & (margin_px >= 0))[:, 1:, 1:] + 1e-9
    mean_footprint = ((footprint * cell_weights).sum(axis=(2, 3)) / cell_weights.sum(axis=(1, 2))).T
    low = checks[:2].min(axis=(2, 3)).T - gap_px[:, None] * np.where(is_accurate, 0.1, 1)[:, None]
    high = checks[:2].max(axis=(2, 3)).T + gap_px[:, None] * np.where(is_accurate, 0.1, 1)[:, None]
    first, last = mapping.source_region.compute_pixel_bounds(mapping.source_size)

    def generate_tiles() -> Iterator[Tile]:
        for index in np.flatnonzero(is_done & ~is_empty):
            prefilter = get_prefilter(*mean_footprint[index].tolist())
            left, top = (low[index] - prefilter.radius_px).clip(first, last).astype(int).tolist()
            right, bottom = (high[index] + prefilter.radius_px + 1).clip(first, last).astype(int).tolist()
            (x0, y0), (x1, y1) = boxes[index].tolist()
            patch_nodes = (
                (nodes[:, index] - [[[left]], [[top]], [[0]]]).astype(np.float32) if is_accurate[index] else None
            )
            patch = slice(top, bottom + 1), slice(left, right + 1)
            yield Tile(
                slice(y0, y1), slice(x0, x1), *patch, patch_nodes, prefilter, min_scale[index], bool(is_full[index])
            )

    return generate_tiles(), boxes[~is_done & ~is_empty]


def _compute_valid_mask(mapping: PixelMapping, tile: Tile) -> np.ndarray:
    """Return where `PixelMapping.trace` is non-negative in the tile, evaluated from its polynomial."""
    x, y, margin_px = trace_tile(mapping, tile, field_count=3)
    region = mapping.source_region.translate(-tile.patch_columns.start, -tile.patch_rows.start)
    return (margin_px >= 0) & region.contains(x, y)


def _evaluate_fields(mapping: PixelMapping, points: np.ndarray) -> np.ndarray:
    source_points, margin_px = mapping.map_to_source(points)
    return np.stack([source_points[..., 0], source_points[..., 1], margin_px])


def _sample_boxes(boxes: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Return (n, rows, columns, 2) output points; -1 and 1 are the outer edges of each box's pixels."""
    fractions = (np.stack(np.meshgrid(positions, positions), axis=-1) + 1) / 2
    start, stop = boxes[:, 0, None, None], boxes[:, 1, None, None]
    return start - 0.5 + fractions * (stop - start)


def _subdivide_boxes(boxes: np.ndarray) -> np.ndarray:
    splits = np.stack([boxes[:, 0], boxes.sum(axis=1) // 2, boxes[:, 1]], axis=1)
    parts = [np.stack([splits[:, x : x + 2, 0], splits[:, y : y + 2, 1]], axis=-1) for x in (0, 1) for y in (0, 1)]
    quarters = np.concatenate(parts)
    return quarters[(quarters[:, 1] > quarters[:, 0]).all(axis=1)]


def _compute_weights(positions: np.ndarray) -> np.ndarray:
    """Return the matrix that maps values at `NODES` to their polynomial's values at `positions`."""
    return chebvander(positions, len(NODES) - 1) @ np.linalg.inv(chebvander(NODES, len(NODES) - 1))


@lru_cache(maxsize=TILE_PX)
def _compute_pixel_weights(count: int) -> np.ndarray:
    return np.asfortranarray(_compute_weights((np.arange(count) + 0.5) * 2 / count - 1), np.float32)
