"""Choose between no stretch, SuperView and HyperView by how well each explains the same lines."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from unbend.calibration.estimate import Estimate
from unbend.calibration.lens_prior import LensPrior
from unbend.calibration.line_likelihood import evaluate_likelihood
from unbend.calibration.observation import Observation
from unbend.calibration.optics import BARREL, LENS_PARAMETERS, LOG_ASPECT, LOG_FOCAL
from unbend.calibration.prior import BROAD_PRIOR
from unbend.calibration.scene import Scene
from unbend.calibration.solver import solve_unconstrained
from unbend.camera import Stretch

CANDIDATES = (None, Stretch("superview"), Stretch("hyperview"))
# In nats per image. The gain in straightness screens a candidate; the gain with vanishing points too selects it.
MIN_SCREENING_GAIN, MIN_GAIN = 1.5, 15.0
# A header's stretch is rejected on less evidence, since headers are copied more often than ordinary lenses mimic one.
MIN_GAIN_OVER_HEADER = 4.0
MAX_SOLVED_COUNT = 2  # Of a clip's frames. Each costs a solve per candidate.
SCREENING_BARRELS = np.linspace(0, 1.15, 24)
_NORMAL_STEP = 0.01


def list_alternatives(current: Stretch | None) -> list[Stretch | None]:
    """Return the candidates other than `current`. A header's own SuperView is not compared with the generic one."""
    return [stretch for stretch in CANDIDATES if stretch != current and (current in CANDIDATES or not stretch)]


def build_converter(observation: Observation, stretch: Stretch | None) -> Callable[[np.ndarray], np.ndarray]:
    """Return the function from (..., 2) recorded pixels of `observation` to their positions without `stretch`."""
    assert observation.candidate_frame
    return replace(observation.candidate_frame, stretch=stretch).to_sensor if stretch else np.asarray


def list_eligible(estimates: Sequence[Estimate]) -> list[Estimate]:
    """Return the `estimates` whose stretch is in question: 16:9, and not stated by the user."""
    return [estimate for estimate in estimates if estimate.observation.candidate_frame]


def compute_screening_gain(estimates: Sequence[Estimate]) -> float:
    """Return the nats per image by which the best other stretch makes the lines of eligible `estimates` straighter."""
    observations = [estimate.observation for estimate in estimates]
    current = observations[0].geometry.stretch
    costs = [
        _compute_screening_costs(observations, stretch).mean() for stretch in (current, *list_alternatives(current))
    ]
    return float(costs[0] - min(costs[1:]))


def select_stretch_by_lines(estimates: Sequence[Estimate]) -> Stretch | None:
    """Return the stretch of the `estimates` of one camera, or another if their lines clearly favour it."""
    current = estimates[0].observation.geometry.stretch
    eligible = [estimate for estimate in list_eligible(estimates) if current or estimate.camera.verdict == "bent"]
    if 2 * len(eligible) <= len(estimates) or not compute_screening_gain(eligible) > (
        0 if current else MIN_SCREENING_GAIN
    ):
        return current
    observations = [estimate.observation for estimate in eligible]
    observations = sorted(observations, key=lambda observation: -observation.scene.weights.sum())[:MAX_SOLVED_COUNT]
    candidates = list_alternatives(current)
    solved_costs = {stretch: _compute_solved_cost(observations, stretch) for stretch in (current, *candidates)}
    solved_costs[current] -= MIN_GAIN_OVER_HEADER if current else MIN_GAIN
    return min(solved_costs, key=solved_costs.__getitem__)


def _convert_scene(observation: Observation, stretch: Stretch | None) -> Scene:
    """Return the scene of `observation` under `stretch`. Errors stay in the same pixels, so costs are comparable."""
    lines, convert = observation.scene.lines, build_converter(observation, stretch)
    knots, offset_knots = convert(
        observation.geometry.stretch_pixels(np.stack([lines.knots, lines.knots + _NORMAL_STEP * lines.normals]))
    )
    # The network's prediction is valid only under the stretch that its input had.
    lines = replace(lines, knots=knots, normals=(offset_knots - knots) / _NORMAL_STEP)
    return replace(observation.scene, lines=lines, prior=BROAD_PRIOR)


def _compute_screening_costs(observations: Sequence[Observation], stretch: Stretch | None) -> np.ndarray:
    """Return the lowest sag cost of each observation over a range of centred lenses."""
    lenses = np.zeros((len(SCREENING_BARRELS), len(LENS_PARAMETERS)))
    # The focal length shrinks with the barrel term, so that the lenses run from rectilinear to near equidistant.
    lenses[:, BARREL], lenses[:, LOG_FOCAL] = SCREENING_BARRELS, np.log(0.31 / (SCREENING_BARRELS + 0.2)) / 2
    lenses[:, LOG_ASPECT] = observations[0].lens_prior.log_aspect
    scenes = [_convert_scene(observation, stretch) for observation in observations]
    costs = [
        evaluate_likelihood(scene.line_model, scene.fit_planes(lenses).sag_px).cost @ scene.weights for scene in scenes
    ]
    return np.nan_to_num(costs, nan=np.inf).min(axis=1)


def _compute_solved_cost(observations: Sequence[Observation], stretch: Stretch | None) -> float:
    prior = observations[0].lens_prior
    lens_prior = LensPrior(1.0, log_aspect=prior.log_aspect, is_aspect_known=prior.is_aspect_known)
    scenes = [_convert_scene(observation, stretch) for observation in observations]
    return float(np.mean([solve_unconstrained(scene, lens_prior)[0].cost for scene in scenes]))
