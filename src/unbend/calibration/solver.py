"""Find the maximum a posteriori lens and poses, starting from the network's prediction."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from unbend.calibration.collinear import add_collinear_pairs
from unbend.calibration.gauss_newton import Problem, Solution
from unbend.calibration.hypotheses import Hypothesis, list_hypotheses
from unbend.calibration.lens_prior import LensPrior
from unbend.calibration.line_likelihood import evaluate_likelihood
from unbend.calibration.optics import BARREL, LENS_PARAMETERS, LOG_ASPECT, LOG_FOCAL, lens_from_targets
from unbend.calibration.regression_targets import BEND
from unbend.calibration.scene import PRIOR_DOF, Scene, adapt_pose_to_focal, compute_student_cost
from unbend.calibration.vanishing import propose_starts

# From slight pincushion to a 200° circle.
BEND_GRID = np.linspace(-0.6, 4.2, 25)
FOCAL_ONLY = np.arange(len(LENS_PARAMETERS)) == LOG_FOCAL
SQUARE_PIXELS = np.arange(len(LENS_PARAMETERS)) != LOG_ASPECT
# Analogue and rescaled video has non-square pixels. That is rare, so it needs this many nats and this log aspect.
NON_SQUARE_COST, MIN_LOG_ASPECT = 3.5, 0.03
START_COUNT = 3
# A rare camera type is fitted only if one of its initial lenses lowers the sag cost by this many nats.
MIN_SCAN_GAIN = 0.15
# Steps in log focal length, the cost increase in nats that ends a profile, and the factor by which lines overstate it.
FOCAL_STEPS, MAX_PROFILE_COST, PROFILE_TEMPERATURE = (0.05, 0.08, 0.1, 0.1, 0.1, 0.15), 7.0, 2.0


def solve_unconstrained(scene: Scene, lens_prior: LensPrior) -> tuple[Solution, LensPrior]:
    """Return the best lens with any distortion, and the lens prior under which it was found."""
    lens = _scan_bend(scene, lens_prior)
    pose = np.array([*scene.prior.targets[4:], 0, np.pi / 2])
    problem = Problem([scene], replace(lens_prior, barrel=lens[BARREL]), SQUARE_PIXELS, use_directions=False)
    start = _anneal_solution(problem, lens, pose[None], (0.4, 0))
    scenes = [add_collinear_pairs(scene, start.lens)]
    problem = replace(problem, scenes=scenes, lens_prior=replace(lens_prior, barrel=start.lens[BARREL]))
    start = _anneal_solution(problem, start.lens, start.poses, (0.15, 0))
    return _compare_hypotheses(problem, start, _refine_single_scene), problem.lens_prior


def solve_shared(scenes: Sequence[Scene], lens_prior: LensPrior, lens: np.ndarray, poses: np.ndarray) -> Solution:
    """Return the best common lens of `scenes`, starting from a (7,) `lens` and (N, 4) `poses`."""
    lens = np.where(SQUARE_PIXELS, lens, lens_prior.log_aspect)
    problem = Problem(scenes, lens_prior, SQUARE_PIXELS, use_directions=False)
    return _compare_hypotheses(problem, _anneal_solution(problem, lens, poses, (0.4, 0)), _refine_shared_lens)


def _refine_single_scene(problem: Problem, start: Solution) -> Solution:
    """Search for the scene's directions under the lens from straightness alone, then optimise jointly."""
    problem, (scene,) = replace(problem, use_directions=True), problem.scenes
    focal_std = np.clip(np.sqrt(start.lens_covariance[LOG_FOCAL, LOG_FOCAL]), 0.04, 0.4)
    starts = propose_starts(scene, problem.lens_prior, start.lens, focal_std, START_COUNT)
    best = min((_anneal_solution(problem, lens, pose[None], (0.4, 0.15)) for lens, pose in starts), key=_get_cost)
    # The first search used a coarse lens, so repeat it.
    lens, pose = propose_starts(scene, problem.lens_prior, best.lens, focal_std / 2, 1)[0]
    return _finalise_solution(
        problem, min(best, _anneal_solution(problem, lens, pose[None], (1, 0.4, 0.15)), key=_get_cost)
    )


def _refine_shared_lens(problem: Problem, start: Solution) -> Solution:
    problem, best = replace(problem, use_directions=True), start
    if has_motion := problem.lens_prior.motion is not None:
        # Edges that only seem parallel, such as a curved road's, recur in every frame and would override the tracks.
        problem = replace(problem, free=problem.free & (FOCAL_ONLY | ~SQUARE_PIXELS))
    for inflations in ((1, 0.4), (0.15,)):
        pairs = zip(problem.scenes, best.poses, strict=True)
        poses = np.array([solve_pose(scene, problem.lens_prior, best.lens, pose).poses[0] for scene, pose in pairs])
        best = _anneal_solution(problem, best.lens, poses, inflations)
    best = _finalise_solution(problem, best)
    return replace(best, lens_covariance=start.lens_covariance) if has_motion else best


def _compare_hypotheses(problem: Problem, start: Solution, refine: Callable[[Problem, Solution], Solution]) -> Solution:
    """Return the best of the default and rare camera types. The others add to its covariance by probability.

    `problem` and its solution `start` use straightness alone, which is fast enough to screen every type.
    """
    default = refine(problem, start)
    costs, solutions = [default.cost], [default]
    for hypothesis in list_hypotheses(problem.lens_prior):
        # Straightness barely constrains a squeeze, but directions do, and give the default solution non-square pixels.
        is_non_square = hypothesis.frees_aspect and default.lens[LOG_ASPECT] != start.lens[LOG_ASPECT]
        relaxed = hypothesis.relax_problem(problem)
        if coarse := default if is_non_square else _screen_hypothesis(hypothesis, relaxed, start):
            solution = refine(
                replace(relaxed, lens_prior=replace(relaxed.lens_prior, barrel=coarse.lens[BARREL])), coarse
            )
            if hypothesis.is_distinct(solution.lens, problem.lens_prior):
                # The non-square solution has already passed NON_SQUARE_COST, which must not count twice.
                costs.append(solution.cost + hypothesis.cost - NON_SQUARE_COST * is_non_square)
                solutions.append(solution)
    scores = np.nan_to_num(costs, nan=np.inf)
    return _blend_covariances(solutions[scores.argmin()], solutions, scores)


def _screen_hypothesis(hypothesis: Hypothesis, relaxed: Problem, start: Solution) -> Solution | None:
    """Return the solution of `relaxed` by straightness alone, if it is distinct from `start` and promising."""
    with np.errstate(all="ignore"):
        lenses = np.vstack([hypothesis.propose_lenses(start.lens), start.lens])
        costs = np.nan_to_num(np.sum([_compute_sag_costs(scene, lenses) for scene in relaxed.scenes], 0), nan=np.inf)
    if not costs.min() < costs[-1] - MIN_SCAN_GAIN:
        return None
    lens = lenses[costs.argmin()]
    coarse = _anneal_solution(
        replace(relaxed, lens_prior=replace(relaxed.lens_prior, barrel=lens[BARREL])), lens, start.poses, (0.4, 0)
    )
    is_promising = coarse.cost < start.cost - hypothesis.screening_gain
    return coarse if is_promising and hypothesis.is_distinct(coarse.lens, relaxed.lens_prior) else None


def _compute_sag_costs(scene: Scene, lenses: np.ndarray) -> np.ndarray:
    return np.asarray(
        evaluate_likelihood(scene.inflate_variances(0.6).line_model, scene.fit_planes(lenses).sag_px).cost
        @ scene.weights
    )


def _blend_covariances(
    best: Solution, others: Sequence[Solution], costs: np.ndarray, widths: Sequence[float] | float = 1.0
) -> Solution:
    """Add to the covariances of `best` the scatter of `others` about it, each weighted by its cost and width."""
    weights = np.exp((costs.min() - costs) / PROFILE_TEMPERATURE) * widths
    weights /= weights.sum()
    lens_offsets = np.nan_to_num([other.lens - best.lens for other in others])
    tilt_offsets = np.nan_to_num([(other.poses - best.poses)[:, :2] for other in others])
    return replace(
        best,
        lens_covariance=best.lens_covariance + lens_offsets.T * weights @ lens_offsets,
        tilt_covariances=best.tilt_covariances + np.einsum("k,kni,knj->nij", weights, tilt_offsets, tilt_offsets),
    )


def solve_straight(scenes: Sequence[Scene], lens_prior: LensPrior, unconstrained: Solution) -> Solution:
    """Return the best centred lens without distortion."""
    problem = Problem(scenes, replace(lens_prior, barrel=0), FOCAL_ONLY)
    return _profile_focal_length(
        problem,
        _anneal_solution(problem, remove_distortion(unconstrained.lens, lens_prior), unconstrained.poses, (0.3, 0)),
    )


def remove_distortion(lens: np.ndarray, lens_prior: LensPrior) -> np.ndarray:
    """Return the centred, undistorted lens with the focal length of `lens` and the expected pixel aspect."""
    return lens * FOCAL_ONLY + lens_prior.log_aspect * ~SQUARE_PIXELS


def solve_pose(scene: Scene, lens_prior: LensPrior, lens: np.ndarray, pose: np.ndarray) -> Solution:
    """Return the best pose under a fixed `lens`: `pose` refined, or the result of a new search if that is better."""
    problem = Problem([scene], lens_prior, np.zeros_like(FOCAL_ONLY))
    starts = [pose, propose_starts(scene, lens_prior, lens, 0, 1)[0][1]]
    return min((_anneal_solution(problem, lens, start[None], (0.3, 0)) for start in starts), key=_get_cost)


def _scan_bend(scene: Scene, lens_prior: LensPrior) -> np.ndarray:
    """Return the best lens on BEND_GRID, with the other targets at their conditional means under the prediction."""
    predicted, covariance = scene.prior.targets, scene.prior.covariance[BEND]
    targets = predicted + (BEND_GRID - predicted[BEND])[:, None] * covariance / covariance[BEND]
    if lens_prior.circle_centre is not None:
        targets[:, 1:3] = lens_prior.circle_centre
    with np.errstate(all="ignore"):  # The extreme bends may be invalid at this focal length.
        lenses = lens_from_targets(targets)
        lenses[:, LOG_ASPECT] = lens_prior.log_aspect
        costs = _compute_sag_costs(scene, lenses)
        costs += compute_student_cost(scene.compute_prior_errors(lenses, targets[:, 4:]), PRIOR_DOF)[
            0
        ] + lens_prior.compute_bend_cost(lenses)
    return lenses[np.nanargmin(costs)]


def _finalise_solution(problem: Problem, start: Solution) -> Solution:
    square = _profile_focal_length(problem, _anneal_solution(problem, start.lens, start.poses, (0,)))
    if problem.free[LOG_ASPECT] or problem.lens_prior.is_aspect_known:
        return square
    free_aspect_problem = replace(problem, free=problem.free | ~SQUARE_PIXELS)
    non_square = _anneal_solution(free_aspect_problem, square.lens, square.poses, (0.4, 0))
    is_non_square = (
        non_square.cost < square.cost - NON_SQUARE_COST
        and abs(non_square.lens[LOG_ASPECT] - square.lens[LOG_ASPECT]) > MIN_LOG_ASPECT
    )
    return _profile_focal_length(free_aspect_problem, non_square) if is_non_square else square


def _profile_focal_length(problem: Problem, start: Solution) -> Solution:
    """Profile the cost over the focal length in both directions, until it rises by MAX_PROFILE_COST.

    Lines that agree by chance cause narrow local minima. The profile finds the lowest, and its whole width is added to
    the covariance, which the Hessian at one minimum would underestimate.
    """
    if len(problem.scenes) > 1:
        return start
    fixed_focal_problem = replace(problem, free=problem.free & ~FOCAL_ONLY)
    samples, widths = [start], [FOCAL_STEPS[0]]
    for sign in (1, -1):
        current = start
        for step in FOCAL_STEPS:
            lens, pose = current.lens + sign * step * FOCAL_ONLY, adapt_pose_to_focal(current.poses[0], sign * step)
            current = _anneal_solution(fixed_focal_problem, lens, pose[None], (0.2, 0), max_steps=2)
            samples.append(current)
            widths.append(step)
            if not current.cost < start.cost + MAX_PROFILE_COST:
                break
    costs = np.nan_to_num([sample.cost for sample in samples], nan=np.inf)
    lowest = samples[costs.argmin()]
    best = start if lowest is start else _anneal_solution(problem, lowest.lens, lowest.poses, (0,))
    return _blend_covariances(best, samples, costs, widths)


def _anneal_solution(
    problem: Problem, lens: np.ndarray, poses: np.ndarray, inflations: Sequence[float], max_steps: int = 15
) -> Solution:
    for inflation in inflations:
        inflated = replace(problem, scenes=[scene.inflate_variances(inflation) for scene in problem.scenes])
        solution = inflated.minimise(
            lens, poses, tolerance=0.1 if inflation else 0.02, max_steps=min(max_steps, 6) if inflation else max_steps
        )
        lens, poses = solution.lens, solution.poses
    return solution


def _get_cost(solution: Solution) -> float:
    return solution.cost
