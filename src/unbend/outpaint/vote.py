"""Patch voting: reconstruct an image from overlapping source patches."""

import cv2
import numpy as np

from unbend.outpaint.level import Level, strip_margin
from unbend.outpaint.simd import LANE_COUNT, PATCH_PX, add_patch
from unbend.runtime.kernels import compile_kernel

ERROR_OFFSET = 1e-3  # Patches with a lower error have about equal weights, which keeps skies smooth.
WEIGHT_EXPONENT = 5  # Averaging inconsistent patches blurs, so the best one should dominate.
SELECTION_ERROR_OFFSET = 1e-2  # Only a visible difference from the vote moves a seam off the midline of two patches.
SEAM_SIGMA_PX = 2.0  # A discontinuity at the boundary decays within about one patch.

_HANN = np.sin(np.pi * (np.arange(PATCH_PX) + 0.5) / PATCH_PX) ** 2
_WINDOW = np.outer(_HANN, _HANN).astype(np.float32)
_GAUSSIAN = cv2.getGaussianKernel(2 * PATCH_PX - 1, SEAM_SIGMA_PX)
_SEAM_KERNEL = np.outer(_GAUSSIAN, _GAUSSIAN).astype(np.float32)  # It fits in the margin.


def vote_pixels(level: Level) -> None:
    """Set each missing pixel of `level` to the weighted mean of the patches that overlap it."""
    _apply_votes(level, *_accumulate_votes(level))


def blend_seam(level: Level) -> None:
    """Diffuse the patches' residuals on the known boundary pixels into the missing region."""
    near_missing = cv2.dilate((level.unknown > 0).view(np.uint8), np.ones((3, 3), np.uint8)).view(bool)
    boundary = np.ascontiguousarray(np.argwhere(near_missing & (level.unknown == 0) & (level.weights > 0)))
    _diffuse_residuals(level, boundary, *_accumulate_votes(level), np.zeros_like(level.unknown))


def select_best_offsets(level: Level) -> np.ndarray:
    """Return (H, W, 2): the offset of the best patch over each missing pixel. Averaging would lose the grain."""
    offsets = np.zeros((*level.unknown.shape, 2), np.int32)
    _select_offsets(level, _compute_vote_weights(level), np.zeros_like(level.unknown), offsets)
    return np.ascontiguousarray(strip_margin(offsets))


def _compute_vote_weights(level: Level) -> np.ndarray:
    """Return (N,) patch weights, higher near the known region so that structure propagates outwards."""
    errors = np.minimum(level.errors, 1)  # Larger errors, as next to the sun, would underflow the float32 weight.
    return (1 / ((1 + level.distances_px) * (errors + ERROR_OFFSET))) ** WEIGHT_EXPONENT


def _accumulate_votes(level: Level) -> tuple[np.ndarray, np.ndarray]:
    sums, weights = np.zeros_like(level.image), np.zeros_like(level.unknown)
    _add_patches(level, _compute_vote_weights(level), sums, weights)
    return sums, weights


@compile_kernel()
def _add_patches(level: Level, vote_weights: np.ndarray, sums: np.ndarray, weights: np.ndarray) -> None:
    window = np.empty((PATCH_PX, PATCH_PX), np.float32)
    image, offsets, shifts = level.image, level.offsets, level.shifts
    for index in range(len(level.cells)):
        row, column = level.cells[index, 0], level.cells[index, 1]
        y, x = row * level.stride, column * level.stride
        for i in range(PATCH_PX):
            for j in range(PATCH_PX):
                window[i, j] = _WINDOW[i, j] * vote_weights[index]
                weights[y + i, x + j] += window[i, j]
        shift = (shifts[index, 0], shifts[index, 1], shifts[index, 2], np.float32(0))
        add_patch(sums, image, window, y, x, y + offsets[row, column, 0], x + offsets[row, column, 1], shift)


@compile_kernel()
def _apply_votes(level: Level, sums: np.ndarray, weights: np.ndarray) -> None:
    image, known, unknown = level.image, level.known, level.unknown
    for y in range(image.shape[0]):
        for x in range(image.shape[1]):
            if unknown[y, x] > 0:
                normaliser = unknown[y, x] / weights[y, x]
                for lane in range(LANE_COUNT):
                    image[y, x, lane] = known[y, x, lane] + normaliser * sums[y, x, lane]


@compile_kernel()
def _select_offsets(level: Level, vote_weights: np.ndarray, best_scores: np.ndarray, selected: np.ndarray) -> None:
    image, offsets, shifts = level.image, level.offsets, level.shifts
    for index in range(len(level.cells)):
        row, column = level.cells[index, 0], level.cells[index, 1]
        dy, dx = offsets[row, column, 0], offsets[row, column, 1]
        for i in range(PATCH_PX):
            for j in range(PATCH_PX):
                y, x = row * level.stride + i, column * level.stride + j
                error = (image[y, x, 0] - image[y + dy, x + dx, 0] - shifts[index, 0]) ** 2
                score = _WINDOW[i, j] * vote_weights[index] / (error + SELECTION_ERROR_OFFSET)
                if score > best_scores[y, x]:
                    best_scores[y, x], selected[y, x, 0], selected[y, x, 1] = score, dy, dx


@compile_kernel()
def _diffuse_residuals(
    level: Level, boundary: np.ndarray, sums: np.ndarray, weights: np.ndarray, density: np.ndarray
) -> None:
    """Add to each missing pixel the mean residual of nearby `boundary` pixels, attenuated where they are sparse."""
    image, unknown, radius = level.image, level.unknown, len(_SEAM_KERNEL) // 2
    for is_second_pass in (False, True):
        for index in range(len(boundary)):
            y, x = boundary[index, 0], boundary[index, 1]
            for i in range(len(_SEAM_KERNEL)):
                for j in range(len(_SEAM_KERNEL)):
                    v, u = y + i - radius, x + j - radius
                    if not is_second_pass:
                        density[v, u] += _SEAM_KERNEL[i, j]
                    elif unknown[v, u] > 0:
                        weight = _SEAM_KERNEL[i, j] * unknown[v, u] / (density[v, u] + 0.1 / SEAM_SIGMA_PX)
                        for lane in range(LANE_COUNT):
                            residual = image[y, x, lane] - sums[y, x, lane] / weights[y, x]
                            image[v, u, lane] += weight * residual
