"""One pyramid level, and the grid of patches that covers its missing region."""

from typing import NamedTuple

import cv2
import numpy as np

from unbend.outpaint.simd import PATCH_PX
from unbend.outpaint.source_penalties import SourceCosts, average_penalty_maps
from unbend.outpaint.weighted_image import WeightedImage, multiply_pixels

MARGIN_PX = PATCH_PX  # Zero-weight padding around each level, so that patches may extend past the frame.
ESTIMATE_WEIGHT = 0.25  # A patch on the boundary is matched mostly by its known pixels.
DENSE_GRID_MAX_PIXELS = 100_000  # Smaller levels determine the structure, and are cheap enough for 4x the patches.
UNCONSTRAINED_DEPTH_RANGE = (0.02, 0.07)  # As fractions of the frame.

_FOOTPRINT = np.ones((PATCH_PX, PATCH_PX), np.uint8)


class Level(NamedTuple):
    """A named tuple, which numba accepts. Arrays include the margin, and a patch is indexed by its top-left pixel."""

    image: np.ndarray  # (H, W, LANE_COUNT): known pixels and the current estimate
    known: np.ndarray  # (H, W, LANE_COUNT): known values, multiplied by their coverage
    unknown: np.ndarray  # (H, W): the fraction of each pixel that is estimated
    weights: np.ndarray  # (H, W): each pixel's weight in the patch distance
    is_source: np.ndarray  # (H, W): whether the patch is fully known
    penalty_maps: np.ndarray  # (H, W, 5): the mean of `SourceCosts.penalty_maps` over the patch
    copy_costs: np.ndarray  # (h, w, h, w): `SourceCosts.copy_costs`
    cost_rows: np.ndarray  # (H,): the row of `copy_costs` that holds the patch's centre
    cost_columns: np.ndarray  # (W,): and its column
    stride: int  # Pixels between the grid's patches
    cells: np.ndarray  # (N, 2): grid row and column of each patch that overlaps the missing region
    distances_px: np.ndarray  # (N,): from each patch's centre to the known region
    offsets: np.ndarray  # (rows, columns, 2): from each of those patches to its source
    shifts: np.ndarray  # (N, 3): the colour added to each source
    errors: np.ndarray  # (N,): the matching error of each source


def strip_margin(image: np.ndarray) -> np.ndarray:
    """Return a view of `image` without its margin."""
    return image[MARGIN_PX:-MARGIN_PX, MARGIN_PX:-MARGIN_PX]


def find_sources(coverage: np.ndarray) -> np.ndarray:
    """Return a mask, including the margin, of the patches in which the (H, W) `coverage` is 1 throughout."""
    return cv2.erode(_add_margin((coverage == 1).view(np.uint8)), _FOOTPRINT, anchor=(0, 0)).view(bool)


def make_level(features: WeightedImage, estimate: np.ndarray, costs: SourceCosts) -> Level:
    """Return a level initialised with `estimate` where `features` is missing. Its offsets are all zero."""
    coverage = features.coverage
    known = multiply_pixels(features.values, coverage)
    unknown = _add_margin(1 - coverage)
    stride = PATCH_PX // 4 if coverage.size < DENSE_GRID_MAX_PIXELS else PATCH_PX // 2
    grid = cv2.dilate((unknown > 0).view(np.uint8), _FOOTPRINT, anchor=(0, 0))[::stride, ::stride]
    cells = np.ascontiguousarray(np.argwhere(grid))
    distance_px = cv2.distanceTransform((coverage == 0).view(np.uint8), cv2.DIST_L2, 3)
    centres = np.clip(cells * stride + PATCH_PX // 2 - MARGIN_PX, 0, np.array(coverage.shape) - 1)
    return Level(
        image=_add_margin(known + multiply_pixels(estimate, 1 - coverage)),
        known=_add_margin(known),
        unknown=unknown,
        weights=_add_margin(ESTIMATE_WEIGHT + (1 - ESTIMATE_WEIGHT) * coverage),
        is_source=find_sources(coverage),
        penalty_maps=average_penalty_maps(costs.penalty_maps, coverage.shape, MARGIN_PX),
        copy_costs=costs.copy_costs,
        cost_rows=_compute_cell_indices(coverage.shape[0], costs.copy_costs.shape[0]),
        cost_columns=_compute_cell_indices(coverage.shape[1], costs.copy_costs.shape[1]),
        stride=stride,
        cells=cells,
        distances_px=distance_px[tuple(centres.T)],
        offsets=np.zeros((*grid.shape, 2), np.int32),
        shifts=np.zeros((len(cells), 3), np.float32),
        errors=np.ones(len(cells), np.float32),
    )


def compute_copy_cost_map(level: Level) -> np.ndarray:
    """Return (H, W), without the margin: the mean copy cost of the patches that cover each pixel.

    Near the boundary, where known pixels constrain a patch, it falls to 1.
    """
    targets = level.cells * level.stride
    (y, x), (source_y, source_x) = targets.T, (targets + level.offsets[tuple(level.cells.T)]).T
    rows, columns = level.cost_rows, level.cost_columns
    costs, counts = np.zeros((2, *level.unknown.shape), np.float32)
    excess = level.copy_costs[rows[y], columns[x], rows[source_y], columns[source_x]] - 1
    depth_weights = np.interp(level.distances_px / costs.size**0.5, UNCONSTRAINED_DEPTH_RANGE, (0, 1))
    costs[y, x], counts[y, x] = 1 + excess * depth_weights, 1
    costs, counts = (cv2.blur(plane, _FOOTPRINT.shape, anchor=(PATCH_PX - 1,) * 2) for plane in (costs, counts))
    return strip_margin(costs / np.maximum(counts, 1e-6))


def _compute_cell_indices(side_px: int, cell_count: int) -> np.ndarray:
    centers_px = np.arange(side_px + 2 * MARGIN_PX) + PATCH_PX // 2 - MARGIN_PX
    return (centers_px * cell_count // side_px).clip(0, cell_count - 1)


def _add_margin(image: np.ndarray) -> np.ndarray:
    return cv2.copyMakeBorder(image, MARGIN_PX, MARGIN_PX, MARGIN_PX, MARGIN_PX, cv2.BORDER_CONSTANT)
