"""A uniform bicubic B-spline from the plane to the plane: its derivatives, inverse and least-squares fit.

`controls` is a complex (rows + 3, columns + 3) array, and the domain is [0, columns] x [0, rows].
"""

import numpy as np

from unbend.runtime.kernels import compile_kernel, compile_subroutine

# The orders in x and y of the derivatives that `evaluate_spline` returns.
X_ORDERS, Y_ORDERS = (0, 1, 0, 2, 1, 0), (0, 0, 1, 0, 1, 2)
MAX_NEWTON_STEPS = 80
NEWTON_TOLERANCE = 1e-10


def create_identity_controls(row_count: int, column_count: int) -> np.ndarray:
    return np.arange(-1, column_count + 2) + 1j * np.arange(-1, row_count + 2)[:, None]


@compile_subroutine()
def compute_basis(coordinate: float, control_count: int, basis: np.ndarray) -> int:
    """Write the weights of 4 controls for derivatives 0 to 2 to the (3, 4) `basis`, and return the first's index."""
    index = max(0, min(int(coordinate), control_count - 4))
    t = coordinate - index
    s = 1 - t
    basis[0, 0], basis[0, 1] = s * s * s / 6, t * t * (t / 2 - 1) + 2 / 3
    basis[0, 2], basis[0, 3] = s * s * (s / 2 - 1) + 2 / 3, t * t * t / 6
    basis[1, 0], basis[1, 1], basis[1, 2], basis[1, 3] = -s * s / 2, t * (1.5 * t - 2), s * (2 - 1.5 * s), t * t / 2
    basis[2, 0], basis[2, 1], basis[2, 2], basis[2, 3] = s, 3 * t - 2, 3 * s - 2, t
    return index


@compile_subroutine()
def _evaluate_point(controls: np.ndarray, point: complex, bases: np.ndarray, values: np.ndarray) -> None:
    """Outside the domain the displacement is that of the nearest point inside, so the function stays invertible."""
    x = max(0.0, min(point.real, controls.shape[1] - 3.0))
    y = max(0.0, min(point.imag, controls.shape[0] - 3.0))
    column, row = compute_basis(x, controls.shape[1], bases[0]), compute_basis(y, controls.shape[0], bases[1])
    for index in range(len(values)):
        real = imaginary = 0.0
        for j in range(4):
            for i in range(4):
                weight = bases[1, Y_ORDERS[index], j] * bases[0, X_ORDERS[index], i]
                real += weight * controls[row + j, column + i].real
                imaginary += weight * controls[row + j, column + i].imag
        values[index] = complex(real, imaginary)
    values[0] += point - complex(x, y)
    if x != point.real:
        values[1] = 1
    if y != point.imag:
        values[2] = 1j


@compile_kernel(fastmath={"contract", "reassoc"})
def evaluate_spline(controls: np.ndarray, points: np.ndarray, values: np.ndarray) -> None:
    """Write f, f_x, f_y and, if `values` is (n, 6) and not (n, 3), f_xx, f_xy, f_yy at the (n,) `points`."""
    bases = np.empty((2, 3, 4))
    for index in range(len(points)):
        _evaluate_point(controls, points[index], bases, values[index])


@compile_kernel(fastmath={"contract", "reassoc"})
def invert_spline(controls: np.ndarray, targets: np.ndarray, points: np.ndarray) -> None:
    """Move the (n,) initial `points` to where the spline equals `targets`, by Newton's method with backtracking."""
    bases, values = np.empty((2, 3, 4)), np.empty(3, np.complex128)
    for index in range(len(points)):
        point, step, best_error = points[index], 0j, np.inf
        for _ in range(MAX_NEWTON_STEPS):
            _evaluate_point(controls, point + step, bases, values)
            residual, dx, dy = targets[index] - values[0], values[1], values[2]
            error = residual.real**2 + residual.imag**2
            if not error < best_error:
                step *= 0.5
                continue
            point, best_error = point + step, error
            if error < NEWTON_TOLERANCE**2:
                break
            determinant = (dx.conjugate() * dy).imag
            step = complex((residual.conjugate() * dy).imag, (dx.conjugate() * residual).imag) * (1 / determinant)
        points[index] = point


def compute_derivatives(controls: np.ndarray, points: np.ndarray, count: int = 6) -> np.ndarray:
    """Return (n, count): the first 3 or all 6 of f, f_x, f_y, f_xx, f_xy, f_yy at the (n,) `points`."""
    values = np.empty((len(points), count), complex)
    evaluate_spline(controls, np.ascontiguousarray(points, complex), values)
    return values
