"""PatchMatch: find a known source patch for every patch of the grid, by propagation and random search."""

import numpy as np

from unbend.outpaint.level import MARGIN_PX, Level
from unbend.outpaint.simd import COLOUR_COUNT, PATCH_PX, sum_patch_differences
from unbend.outpaint.source_penalties import ALLOWANCE, EXCLUSION, HIGH_GRAIN, LOW_GRAIN, PENALTY
from unbend.outpaint.weighted_image import find_nearest_known
from unbend.runtime.kernels import compile_kernel

# Limits on a source's colour shift: low in a sky, which has gradients but shows blur, and higher in texture.
SMOOTH_SHIFT = 0.02
SHIFT_SIDE_PX = 170  # Above this size the limit grows: fine levels must keep the colours that coarse levels blended.
SHIFT_PER_ROUGHNESS = 0.4
KNOWN_SHIFT = 0.4  # Added for a patch of known pixels, whose colour is exact.
SHIFT_COST = 0.25  # The fraction of a squared colour difference that remains in the error after the shift.
ERROR_FLOOR = 4e-5  # Below two 8-bit steps, squared, so that the following costs still rank exact matches.
# These multiply the error, so that their effect is the same in smooth and textured regions.
# The distance, as a fraction of the frame, that doubles the cost: near sources match in scale and sharpness.
DISTANCE_SCALE = 0.25
SEAM_COST = 0.14  # Per neighbour with a different offset, so that texture is copied in coherent regions.
REUSE_COST = 0.2  # Per other use of the same source block, so that no region is tiled.
PENALTY_COST = 10.0  # For a patch fully covered by a person. Exclusion would leave a portrait with no source.
# Clothing may be continued from within this fraction of the frame. A more distant source might be a face.
PERSON_RADIUS = 0.12
# At low resolution, unrelated textures match. So distance costs far more for a source with different grain.
GRAIN_COST = 40.0
GRAIN_TOLERANCE = 0.25  # In natural log units.
# Added to the error per unit of copy cost. An inherited source matches its own vote, and no factor would evict it.
DISSIMILARITY_ERROR = 2e-4
MIN_PROPOSAL_RADIUS_PX = 8  # Levels that search less widely only add detail.

USAGE_BLOCK_PX = PATCH_PX // 2
NEIGHBOURS = ((0, -1), (-1, 0), (0, 1), (1, 0))


def randomise_offsets(level: Level, rng: np.random.Generator) -> None:
    """Assign every patch of `level` a random source."""
    sources = rng.choice(np.argwhere(level.is_source), len(level.cells))
    level.offsets[tuple(level.cells.T)] = sources - level.cells * level.stride


def inherit_offsets(level: Level, coarser: Level) -> None:
    """Assign every patch the doubled offset of the nearest `coarser` patch, whose known source contains its own."""
    centres = (level.cells * level.stride + PATCH_PX / 2 - MARGIN_PX) / 2 + MARGIN_PX
    parents = np.floor((centres - PATCH_PX / 2) / coarser.stride + 0.5).astype(int)
    level.offsets[tuple(level.cells.T)] = 2 * coarser.offsets[tuple(parents.T)]


def search_patches(level: Level, radius_px: int, sweep_index: int, rng: np.random.Generator) -> None:
    """Update the offsets, shifts and errors of `level` in one sweep, in reverse order if `sweep_index` is odd.

    `radius_px` is the largest radius of the random search; 0 disables it.
    """
    radii = radius_px >> np.arange(radius_px.bit_length(), dtype=np.int32)
    random_steps = rng.integers(
        -radii[:, None], radii[:, None], (len(level.cells), len(radii), 2), np.int32, endpoint=True
    )
    sources = level.cells * level.stride + level.offsets[tuple(level.cells.T)]
    usage_counts = np.zeros([side // USAGE_BLOCK_PX + 1 for side in level.is_source.shape], np.int64)
    np.add.at(usage_counts, tuple(sources.T // USAGE_BLOCK_PX), 1)
    proposals = (
        _propose_nearby_offsets(level, rng)
        if radius_px >= MIN_PROPOSAL_RADIUS_PX
        else sources - level.cells * level.stride
    )
    _sweep_patches(level, proposals, random_steps, sweep_index % 2 == 1, usage_counts)


def _propose_nearby_offsets(level: Level, rng: np.random.Generator) -> np.ndarray:
    """Return (N, 2) offsets to random sources just inside the boundary near each patch.

    A strip of ground or sky that was too thin for a coarser level's patches is found only in this way.
    """
    nearest_indices = find_nearest_known(level.is_source, mask_size=3)[1]
    corners = level.cells * level.stride
    points = corners + rng.normal(size=corners.shape) * (level.distances_px[:, None] + PATCH_PX)
    rows, columns = points.astype(np.intp).clip(0, np.subtract(nearest_indices.shape, 1)).T
    return np.column_stack(np.divmod(nearest_indices[rows, columns], nearest_indices.shape[1])) - corners


@compile_kernel()
def _sweep_patches(
    level: Level, proposals: np.ndarray, random_steps: np.ndarray, is_reversed: bool, usage_counts: np.ndarray
) -> None:
    image, weights, is_source, offsets = level.image, level.weights, level.is_source, level.offsets
    penalty_maps, cost_rows, cost_columns = level.penalty_maps, level.cost_rows, level.cost_columns
    height, width = is_source.shape
    distance_weight = 1 / (DISTANCE_SCALE**2 * height * width)
    reuse_weight = REUSE_COST * (level.stride / USAGE_BLOCK_PX) ** 2
    smooth_shift = SMOOTH_SHIFT * max(1.0, height * width / SHIFT_SIDE_PX**2)
    patch_count = len(level.cells)
    for step in range(patch_count):
        index = patch_count - 1 - step if is_reversed else step
        row, column = level.cells[index, 0], level.cells[index, 1]
        y, x = row * level.stride, column * level.stride
        inverse_weight = 1 / weights[y : y + PATCH_PX, x : x + PATCH_PX].sum()
        known_fraction = 1 - level.unknown[y : y + PATCH_PX, x : x + PATCH_PX].sum() / PATCH_PX**2
        best_cost, best_dy, best_dx = np.inf, np.intp(offsets[row, column, 0]), np.intp(offsets[row, column, 1])
        usage_counts[(y + best_dy) // USAGE_BLOCK_PX, (x + best_dx) // USAGE_BLOCK_PX] -= 1
        # Candidates: the current source, the proposal, each neighbour's offset, then random steps from the best.
        for candidate in range(-2, len(NEIGHBOURS) + random_steps.shape[1]):
            dy, dx = best_dy, best_dx
            radius_index = candidate - len(NEIGHBOURS)
            if radius_index >= 0:
                dy, dx = dy + random_steps[index, radius_index, 0], dx + random_steps[index, radius_index, 1]
            elif candidate >= 0:
                i, j = NEIGHBOURS[candidate]
                dy, dx = offsets[row + i, column + j, 0], offsets[row + i, column + j, 1]
            elif candidate == -1:
                dy, dx = proposals[index, 0], proposals[index, 1]
            if candidate >= -1 and dy == best_dy and dx == best_dx:
                continue
            if not (0 <= y + dy < height and 0 <= x + dx < width and is_source[y + dy, x + dx]):
                continue

            sums, squares = sum_patch_differences(image, weights, y, x, y + dy, x + dx)
            mean_difference = np.sqrt(sums[0] ** 2 + sums[1] ** 2 + sums[2] ** 2) * inverse_weight
            roughness = image[y + dy + PATCH_PX // 2, x + dx + PATCH_PX // 2, COLOUR_COUNT]
            shift = min(mean_difference, smooth_shift + SHIFT_PER_ROUGHNESS * roughness + KNOWN_SHIFT * known_fraction)
            variance = max(
                0.0, (squares[0] + squares[1] + squares[2] + squares[3]) * inverse_weight - mean_difference**2
            )
            error = ERROR_FLOOR + variance + (mean_difference - shift) ** 2 + SHIFT_COST * shift**2
            if error >= best_cost:
                continue

            seam_count = 0
            for i, j in NEIGHBOURS:
                seam_count += (offsets[row + i, column + j, 0] != dy) | (offsets[row + i, column + j, 1] != dx)
            reuse_count = usage_counts[(y + dy) // USAGE_BLOCK_PX, (x + dx) // USAGE_BLOCK_PX]
            distance_cost = distance_weight * (dy * dy + dx * dx)
            proximity = min(1.0, max(0.0, 2 - distance_cost * (DISTANCE_SCALE / PERSON_RADIUS) ** 2))
            allowance = penalty_maps[y, x, ALLOWANCE] * proximity
            penalty = max(0.0, penalty_maps[y + dy, x + dx, PENALTY] - allowance)
            grain = penalty_maps[y + dy, x + dx, HIGH_GRAIN]
            grain_excess = max(grain - penalty_maps[y, x, HIGH_GRAIN], penalty_maps[y, x, LOW_GRAIN] - grain)
            grain_mismatch = max(0.0, grain_excess - GRAIN_TOLERANCE)
            copy_cost = level.copy_costs[cost_rows[y], cost_columns[x], cost_rows[y + dy], cost_columns[x + dx]]
            copy_cost += penalty_maps[y + dy, x + dx, EXCLUSION]
            cost = (error + DISSIMILARITY_ERROR * (copy_cost - 1)) * copy_cost
            cost *= 1 + distance_cost * (1 + GRAIN_COST * grain_mismatch**2)
            cost *= 1 + SEAM_COST * seam_count + reuse_weight * reuse_count
            cost *= 1 + PENALTY_COST * penalty
            if cost < best_cost:
                best_cost, best_dy, best_dx = cost, dy, dx
                level.errors[index] = error
                for lane in range(COLOUR_COUNT):
                    level.shifts[index, lane] = sums[lane] * inverse_weight * shift / max(mean_difference, 1e-12)
        offsets[row, column, 0], offsets[row, column, 1] = best_dy, best_dx
        usage_counts[(y + best_dy) // USAGE_BLOCK_PX, (x + best_dx) // USAGE_BLOCK_PX] += 1
