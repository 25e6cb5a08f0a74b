"""Linear least squares for a spline's controls. Each residual reads 4 x 4 of them, so the normal matrix is banded."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from unbend.rectify.natural.spline import compute_basis
from unbend.runtime.kernels import compile_kernel, compile_subroutine

DAMPING = 1e-5


@dataclass(frozen=True, eq=False)
class Residuals:
    """n linearised residuals: the real part of `values` + `gradients` · (the change of the derivatives at `points`).

    `gradients` is complex (n, 6), in the order of `compute_derivatives`. Each residual's square counts `weights` times.
    """

    points: np.ndarray
    values: np.ndarray
    gradients: np.ndarray
    weights: np.ndarray

    def select_imaginary(self) -> Residuals:
        return Residuals(self.points, self.values * -1j, self.gradients * -1j, self.weights)


def _build_ripple_matrix() -> np.ndarray:
    """Return the (32, 32) quadratic form of a cell's unknowns that sums the squared third derivatives at its centre."""
    stencils = np.array([[1, 23, 23, 1], [-6, -30, 30, 6], [24, -24, -24, 24], [-48, 144, -144, 48]]) / 48
    rows = np.array(
        [np.sqrt(math.comb(3, order)) * np.kron(stencils[order], stencils[3 - order]) for order in range(4)]
    )
    return np.kron(rows.T @ rows, np.eye(2))


RIPPLE_MATRIX = _build_ripple_matrix()


def solve_step(controls: np.ndarray, terms: list[Residuals], ripple_weight: float) -> np.ndarray:
    """Return the change of `controls` that minimises `terms` plus `ripple_weight` times squared third derivatives."""
    shape = controls.shape
    unknowns = sliding_window_view(controls, (4, 4)).reshape(shape[0] - 3, shape[1] - 3, 16).view(float)
    vectors = -ripple_weight * unknowns @ RIPPLE_MATRIX
    blocks = np.tile(ripple_weight * RIPPLE_MATRIX, (*unknowns.shape[:2], 1, 1))
    for term in terms:
        values = np.ascontiguousarray(term.values.real)
        _accumulate_cells(term.points, values, term.gradients, term.weights.astype(float), blocks, vectors)
    # The unknowns are numbered along the shorter side first, which narrows the band.
    is_wide = shape[1] > shape[0]
    indices = np.arange(shape[0] * shape[1]).reshape(shape, order="F" if is_wide else "C").copy()
    band, solution = np.zeros((2 * indices.size, 6 * min(shape) + 8)), np.zeros(2 * indices.size)
    band[:, 0] = DAMPING
    _solve_cells(blocks, vectors, indices, band, solution)
    return solution.view(complex)[indices]


@compile_kernel(fastmath=True)
def _accumulate_cells(
    points: np.ndarray,
    values: np.ndarray,
    gradients: np.ndarray,
    weights: np.ndarray,
    blocks: np.ndarray,
    vectors: np.ndarray,
) -> None:
    """Add each residual to the normal equations of its cell's 32 unknowns."""
    # The size is not a constant, so that the compiler vectorises its loops instead of unrolling them.
    size = blocks.shape[3]
    x_basis, y_basis, jacobian = np.empty((3, 4)), np.empty((3, 4)), np.empty(size)
    for index in range(len(points)):
        if weights[index] == 0:
            continue
        column = compute_basis(points[index].real, blocks.shape[1] + 3, x_basis)
        row = compute_basis(points[index].imag, blocks.shape[0] + 3, y_basis)
        value, dx, dy = gradients[index, 0], gradients[index, 1], gradients[index, 2]
        dxx, dxy, dyy = gradients[index, 3], gradients[index, 4], gradients[index, 5]
        for i in range(4):
            constant = value * x_basis[0, i] + dx * x_basis[1, i] + dxx * x_basis[2, i]
            linear, quadratic = dy * x_basis[0, i] + dxy * x_basis[1, i], dyy * x_basis[0, i]
            for j in range(4):
                entry = constant * y_basis[0, j] + linear * y_basis[1, j] + quadratic * y_basis[2, j]
                jacobian[8 * j + 2 * i], jacobian[8 * j + 2 * i + 1] = entry.real, -entry.imag
        for i in range(size):
            weighted = weights[index] * jacobian[i]
            vectors[row, column, i] -= weighted * values[index]
            for j in range(size):
                blocks[row, column, i, j] += weighted * jacobian[j]


@compile_kernel(fastmath=True)
def _solve_cells(
    blocks: np.ndarray, vectors: np.ndarray, indices: np.ndarray, band: np.ndarray, solution: np.ndarray
) -> None:
    """Assemble the cells into `band`, whose [i, k] is the normal matrix's [i, i + k], and solve by LDLᵀ."""
    unknowns = np.empty(32, np.int64)
    for row in range(blocks.shape[0]):
        for column in range(blocks.shape[1]):
            for i in range(32):
                unknowns[i] = 2 * indices[row + i // 8, column + i // 2 % 4] + i % 2
            for i in range(32):
                solution[unknowns[i]] += vectors[row, column, i]
                for j in range(32):
                    if unknowns[j] >= unknowns[i]:
                        band[unknowns[i], unknowns[j] - unknowns[i]] += blocks[row, column, i, j]
    count, width = band.shape
    for i in range(count):
        for k in range(1, min(width, count - i)):
            factor = band[i, k] / band[i, 0]
            solution[i + k] -= factor * solution[i]
            _subtract_scaled(band[i + k], band[i, k:], factor)
    for i in range(count - 1, -1, -1):
        for k in range(1, min(width, count - i)):
            solution[i] -= band[i, k] * solution[i + k]
        solution[i] /= band[i, 0]


@compile_subroutine(fastmath=True, forceinline=True)
def _subtract_scaled(target: np.ndarray, source: np.ndarray, factor: float) -> None:
    for index in range(len(source)):
        target[index] -= factor * source[index]
