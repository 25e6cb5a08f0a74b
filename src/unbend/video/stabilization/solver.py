"""A primal-dual interior-point solver for the quadratic programme of one path, in time linear in its length."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solveh_banded

BAND_COUNT = 7  # The diagonals of a Hessian that couples three consecutive frames of three variables, per axis.
MAX_ITERATION_COUNT = 60
CENTERING, STEP_FRACTION = 0.15, 0.99
GAP_TOLERANCE, FEASIBILITY_TOLERANCE = 1e-6, 1e-6


@dataclass(frozen=True, eq=False)
class Constraints:
    """M linear constraints for each of N frames: `margins + jacobians @ x + crop_slopes * crop >= 0`.

    `margins` and `crop_slopes` are (N, M), and `jacobians` is (N, M, 3).
    """

    margins: np.ndarray
    jacobians: np.ndarray
    crop_slopes: np.ndarray


def add_diagonal_blocks(bands: np.ndarray, blocks: np.ndarray) -> np.ndarray:
    """Return the (BAND_COUNT, 3 N) lower `bands` of a symmetric matrix plus (N, 3, 3) `blocks` on its diagonal."""
    bands = bands.copy()
    for row, column in zip(*np.tril_indices(3), strict=True):
        bands[row - column, column::3] += blocks[:, row, column]
    return bands


def solve_program(
    hessian: np.ndarray, gradient: np.ndarray, constraints: Constraints, crop_cost: float, max_crop: float
) -> tuple[np.ndarray, float]:
    """Minimise `x H x / 2 + gradient x + crop_cost * crop` under `constraints` and 0 <= crop <= `max_crop`.

    `hessian` holds the (BAND_COUNT, 3 N) lower bands of H, and `gradient` is (N, 3). The tolerances assume an objective
    of at most about 1. Returns the (N, 3) x and the crop.
    """
    jacobians, shape = constraints.jacobians, constraints.margins.shape
    transposed = np.ascontiguousarray(jacobians.swapaxes(1, 2))
    # The two bounds on the crop follow the frames' constraints.
    margins, slopes = np.append(constraints.margins, [0, max_crop]), np.append(constraints.crop_slopes, [1, -1])

    def multiply_jacobian(vectors: np.ndarray) -> np.ndarray:
        return np.append(jacobians @ vectors[..., None], [0, 0])

    def multiply_transpose(values: np.ndarray) -> np.ndarray:
        return (transposed @ values[:-2].reshape(*shape, 1)).ravel()

    x, crop, gradient = np.zeros_like(gradient), max_crop / 2, gradient.ravel().copy()
    slacks = np.maximum(margins + slopes * crop, 0.02)
    duals = 1 / (len(slacks) * slacks)
    for _ in range(MAX_ITERATION_COUNT):
        gap, infeasibility = slacks @ duals, margins + multiply_jacobian(x) + slopes * crop - slacks
        if gap < GAP_TOLERANCE and np.abs(infeasibility).max() < FEASIBILITY_TOLERANCE:
            break
        weights = duals / slacks
        forces = CENTERING * gap / len(slacks) / slacks - weights * infeasibility
        bands = add_diagonal_blocks(hessian, transposed * weights[:-2].reshape(shape)[:, None] @ jacobians)
        # The crop couples all frames, so it is eliminated by its Schur complement.
        coupling = multiply_transpose(weights * slopes)
        right_sides = np.column_stack([multiply_transpose(forces) - gradient, coupling])
        free_step, response = solveh_banded(bands, right_sides, lower=True, check_finite=False).T
        crop_step = (forces @ slopes - crop_cost - coupling @ free_step) / (weights @ slopes**2 - coupling @ response)
        x_step = (free_step - crop_step * response).reshape(-1, 3)
        margin_step = multiply_jacobian(x_step) + slopes * crop_step
        slack_step, new_duals = margin_step + infeasibility, forces - weights * margin_step
        length = STEP_FRACTION / max(STEP_FRACTION, (-slack_step / slacks).max(), (1 - new_duals / duals).max())
        x, crop, slacks = x + length * x_step, crop + length * crop_step, slacks + length * slack_step
        duals += length * (new_duals - duals)
        gradient += length * (multiply_transpose(new_duals) - gradient)  # Stationarity holds after a full step.
    return x, float(crop)
