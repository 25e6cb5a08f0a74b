"""Rare camera types, each solved separately and compared with the default, so that no prior has to cover all."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from unbend.calibration.gauss_newton import Problem
from unbend.calibration.lens_prior import LensPrior
from unbend.calibration.optics import BARREL, CENTRE, CORRECTIONS, LENS_PARAMETERS, LOG_ASPECT

_AXES = np.eye(len(LENS_PARAMETERS))


@dataclass(frozen=True)
class Hypothesis:
    """A camera type that needs `cost` nats of evidence, `screening_gain` of them from straightness alone.

    `prior_stds` are added to the network's errors. `propose_lenses` maps the default solution to (N, 7) initial lenses,
    and `is_distinct` tests whether a solution is outside the default range.
    """

    cost: float
    screening_gain: float
    prior_stds: tuple[float, ...]
    propose_lenses: Callable[[np.ndarray], np.ndarray]
    is_distinct: Callable[[np.ndarray, LensPrior], bool]
    frees_aspect: bool = False
    allows_pincushion: bool = False

    def relax_problem(self, problem: Problem) -> Problem:
        scenes = [replace(scene, prior=scene.prior.add_variance(np.array(self.prior_stds))) for scene in problem.scenes]
        lens_prior = replace(
            problem.lens_prior, is_squeezed=self.frees_aspect, allows_pincushion=self.allows_pincushion
        )
        free = problem.free | (self.frees_aspect & (_AXES[LOG_ASPECT] > 0))
        return replace(problem, scenes=scenes, lens_prior=lens_prior, free=free)


def _propose_pincushions(lens: np.ndarray) -> np.ndarray:
    lenses = np.tile(lens, (8, 1))
    lenses[:, CENTRE] = lenses[:, CORRECTIONS] = 0
    lenses[:, BARREL] = -np.geomspace(0.05, 0.3, 8)
    return lenses


def _vary_barrel(lenses: np.ndarray) -> np.ndarray:
    """Return `lenses` at two barrel terms, since the wrong hypothesis biases that term, possibly to zero."""
    varied = np.concatenate([lenses, lenses])
    varied[:, CORRECTIONS] = 0
    varied[:, BARREL] = np.repeat(np.maximum(lenses[0, BARREL] * np.array([0.7, 1.1]), (0.08, 0.16)), len(lenses))
    return varied


def _propose_crops(lens: np.ndarray) -> np.ndarray:
    lenses = np.tile(lens, (8, 1))
    angles = np.arange(8) * np.pi / 4
    lenses[:, CENTRE] = 0.28 * np.column_stack([np.cos(angles), np.sin(angles)])
    return _vary_barrel(lenses)


def _propose_squeezes(lens: np.ndarray) -> np.ndarray:
    return _vary_barrel(lens + np.log([[2 / 3], [0.8], [1.25], [1.5]]) * _AXES[LOG_ASPECT])


# As behind an underwater housing's flat port.
PINCUSHION = Hypothesis(
    11.0,
    -1.0,
    (1.5, 0, 0, 0.3, 0, 0.05),
    _propose_pincushions,
    lambda lens, lens_prior: lens[BARREL] < -0.08,
    allows_pincushion=True,
)
OFF_CENTRE = Hypothesis(
    10.0,
    1.5,
    (0.4, 0.2, 0.2, 0.2, 0.05, 0.2),
    _propose_crops,
    lambda lens, lens_prior: np.hypot(*lens[CENTRE]) > 0.12 and lens[BARREL] > 0.08,
)
SQUEEZE = Hypothesis(
    6.5,
    1.0,
    (0.4, 0, 0, 0.2, 0.03, 0.05),
    _propose_squeezes,
    lambda lens, lens_prior: abs(lens[LOG_ASPECT] - lens_prior.log_aspect) > 0.12 and lens[BARREL] > 0.08,
    frees_aspect=True,
)


def list_hypotheses(lens_prior: LensPrior) -> list[Hypothesis]:
    """Return the hypotheses that the image circle and the user's squeeze do not exclude."""
    if lens_prior.circle_centre is not None:
        return []
    return [PINCUSHION, OFF_CENTRE, *([] if lens_prior.is_aspect_known else [SQUEEZE])]
