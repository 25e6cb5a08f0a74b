"""The term that feature tracks add to the solver's cost."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from unbend.calibration.optics import LOG_FOCAL
from unbend.calibration.scene import Quadratic

# When two distortions are compared, each lens parameter may vary by this much, so that only a clear difference counts.
COMPARISON_STDS = (0.01, 0.02, 0.02, 0.15, 0.01, 0.01, 0.0)
MARGINAL_STDS = (0.1, 0.02, 0.02, 0.3, 0.02, 0.02, 0.0)  # Of a lens that is known only roughly.


@dataclass(frozen=True)
class MotionTerm:
    """A quadratic cost in nats, with its (7,) `gradient` and (7, 7) `hessian` at the (7,) `lens`.

    The Hessian is near zero along every direction that the motion does not constrain.
    """

    lens: np.ndarray
    gradient: np.ndarray
    hessian: np.ndarray

    def linearise_cost(self, lens: np.ndarray) -> Quadratic:
        offset = lens - self.lens
        gradient = self.gradient + self.hessian @ offset
        return Quadratic(float((self.gradient + gradient) @ offset) / 2, gradient, self.hessian)

    def compute_gain(self, lens: np.ndarray, reference: np.ndarray) -> float:
        """Return the nats by which the tracks favour the distortion of `lens` over that of `reference`."""
        relaxed = self._relax_parameters(COMPARISON_STDS)
        return relaxed.linearise_cost(reference).cost - relaxed.linearise_cost(lens).cost

    def compute_focal_precision(self) -> float:
        """Return the inverse variance of the log focal length from the tracks alone."""
        hessian = self._relax_parameters(np.where(np.arange(len(self.lens)) == LOG_FOCAL, 0, MARGINAL_STDS)).hessian
        return float(hessian[LOG_FOCAL, LOG_FOCAL])

    def _relax_parameters(self, stds: ArrayLike) -> MotionTerm:
        """Return the term after marginalising Gaussian errors of (7,) `stds` in the lens."""
        factor = np.linalg.inv(np.eye(len(self.lens)) + self.hessian * np.square(stds))
        return MotionTerm(self.lens, factor @ self.gradient, factor @ self.hessian)
