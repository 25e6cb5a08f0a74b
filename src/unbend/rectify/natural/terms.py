"""The kinds of term in the mesh's energy. Each linearises itself about the current controls.

A functional is a complex (6,) or (n, 6) array of coefficients for the derivatives of `compute_derivatives`.
"""

from dataclasses import dataclass

import numpy as np

from unbend.rectify.natural.least_squares import Residuals

VALUE, DX, DY, DXX, DXY, DYY = np.eye(6, dtype=complex)
# The Wirtinger derivatives: the Jacobian's similarity part, and the remainder that stretches and shears.
SIMILARITY, SHEAR = (DX - 1j * DY) / 2, (DX + 1j * DY) / 2


def apply_functional(functional: np.ndarray, derivatives: np.ndarray) -> np.ndarray:
    return np.einsum("...i,...i->...", functional, derivatives)


@dataclass(frozen=True, eq=False)
class Ratio:
    """Keeps `numerator` / `denominator` near `targets`. A ratio does not reward shrinking, as its numerator would."""

    points: np.ndarray
    numerator: np.ndarray
    denominator: np.ndarray
    weights: np.ndarray
    targets: np.ndarray | float = 0.0

    def evaluate(self, derivatives: np.ndarray) -> np.ndarray:
        return apply_functional(self.numerator, derivatives) / apply_functional(self.denominator, derivatives)

    def linearize(self, derivatives: np.ndarray) -> Residuals:
        inverse = 1 / apply_functional(self.denominator, derivatives)
        ratios = apply_functional(self.numerator, derivatives) * inverse
        gradients = (self.numerator - ratios[:, None] * self.denominator) * inverse[:, None]
        return Residuals(self.points, ratios - self.targets, gradients, self.weights)


@dataclass(frozen=True, eq=False)
class Logarithm:
    """Keeps `functional` near `targets`: in length by the residual's real part, in direction by its imaginary part."""

    points: np.ndarray
    functional: np.ndarray
    weights: np.ndarray
    targets: np.ndarray | complex = 1.0

    def linearize(self, derivatives: np.ndarray) -> Residuals:
        values = apply_functional(self.functional, derivatives)
        return Residuals(self.points, np.log(values / self.targets), self.functional / values[:, None], self.weights)


def build_curve_functionals(velocity: np.ndarray, acceleration: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return functionals for the output's acceleration and velocity along curves with these (n,) ones on the grid.

    The imaginary part of their ratio is the rate of change of the tangent angle.
    """
    x, y, zeros = velocity.real, velocity.imag, np.zeros(len(velocity), complex)
    second = np.stack([zeros, acceleration.real, acceleration.imag, x * x, 2 * x * y, y * y], axis=1)
    return second, np.stack([zeros, x, y, zeros, zeros, zeros], axis=1)
