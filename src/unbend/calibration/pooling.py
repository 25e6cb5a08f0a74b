"""Fit one lens to several images, with a pose for each."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress, pairwise
from statistics import mode

import numpy as np

from unbend.calibration.accuracy import compute_bend_error_px
from unbend.calibration.estimate import Estimate, build_result, decide_verdict
from unbend.calibration.gauss_newton import Solution
from unbend.calibration.lens_prior import LensPrior
from unbend.calibration.optics import BARREL, CENTRE, LOG_ASPECT, LOG_FOCAL
from unbend.calibration.scene import Scene
from unbend.calibration.solver import solve_pose, solve_shared
from unbend.calibration.support import compute_gains
from unbend.camera import ImageCircle

# Resizing rounds sizes, and EXIF rounds focal lengths. A larger difference means another sensor or zoom setting.
ASPECT_TOLERANCE, HINT_TOLERANCE = 0.01, 0.04
# An image is an outlier if the shared lens raises its cost by this many nats and is this far from its own lens.
OUTLIER_COST = 15.0
OUTLIER_BEND_PX, OUTLIER_FOCAL_PCT, OUTLIER_ERROR_FACTOR = 4.0, 15.0, 2.5
# Beyond their errors, barrel terms of one lens differ by less than this, plus this fraction of their size.
MAX_BARREL_GAP, MAX_BARREL_RATIO = 0.08, 0.3
# Two images are duplicates if their line histograms, of this many bins a side, have this cosine similarity.
HISTOGRAM_BIN_COUNT, MIN_DUPLICATE_COSINE = 40, 0.85
# The lines of a clip's frame show another lens if they gain this many nats from it. Motion is discarded if the frames'
# lines together gain this many from the lens that they give without it.
MIN_OUTLIER_GAIN, MAX_MOTION_CONFLICT = 3.0, 15.0
# Added to the network's errors where there is motion. Without lines it is overconfident about the lens.
MOTION_PRIOR_STDS = (0.5, 0.015, 0.015, 0.1, 0, 0)


def fit_shared_lens(estimates: Sequence[Estimate]) -> list[Estimate | None]:
    """Return each of `estimates` refitted with one common lens, or None for an image from another camera."""
    member_indices = (
        _select_majority(estimates, _select_compatible(estimates))
        if len(estimates) > 1
        else list(range(len(estimates)))
    )
    while len(member_indices) > 1:
        pooled, costs = _fit_pooled_estimates([estimates[index] for index in member_indices])
        excess_costs = [
            cost * _is_inconsistent(estimates[index], member)
            for index, member, cost in zip(member_indices, pooled, costs, strict=True)
        ]
        # Remove the worst first, and never a majority: the others' costs may be high only because of those.
        limit = max(OUTLIER_COST, max(excess_costs) / 3, np.sort(excess_costs)[(len(excess_costs) - 1) // 2])
        if max(excess_costs) <= limit:
            pooled_by_index = dict(zip(member_indices, pooled, strict=True))
            return [pooled_by_index.get(index) for index in range(len(estimates))]
        member_indices = [index for index, cost in zip(member_indices, excess_costs, strict=True) if cost <= limit]
    return [estimate if index in member_indices else None for index, estimate in enumerate(estimates)]


def _select_compatible(estimates: Sequence[Estimate]) -> list[int]:
    """Return the indices of the images with the modal aspect ratio, stretch and, if any, focal hint."""
    aspects = np.log([estimate.observation.geometry.aspect for estimate in estimates])
    is_compatible = _is_near_mode(aspects, ASPECT_TOLERANCE)
    stretches = [estimate.observation.geometry.stretch for estimate in estimates]
    modal_stretch = mode(compress(stretches, is_compatible))
    is_compatible &= [stretch == modal_stretch for stretch in stretches]
    hints = np.array([_get_shared_hint(estimate) for estimate in estimates])
    has_hint = is_compatible & np.isfinite(hints)
    is_compatible[has_hint] = _is_near_mode(hints[has_hint], HINT_TOLERANCE)
    return np.flatnonzero(is_compatible).tolist()


def _select_majority(estimates: Sequence[Estimate], member_indices: list[int]) -> list[int]:
    """Drop the members whose barrel term is far from the median one's.

    One sharp image of another lens could otherwise outweigh many of a fixed view, which count as one in the fit.
    """
    informative = [index for index in member_indices if len(estimates[index].observation.scene.lines)]
    if not informative:
        return member_indices
    terms = np.array(
        [
            np.array([member.unconstrained.lens[BARREL], np.sqrt(member.unconstrained.lens_covariance[BARREL, BARREL])])
            * member.observation.geometry.scale_ratio**2
            for member in (estimates[index] for index in informative)
        ]
    )
    barrel, std = terms[np.argsort(terms[:, 0])[(len(terms) - 1) // 2]]
    limits = MAX_BARREL_GAP + MAX_BARREL_RATIO * abs(barrel) + OUTLIER_ERROR_FACTOR * np.hypot(terms[:, 1], std)
    outliers = set(np.array(informative)[np.abs(terms[:, 0] - barrel) > limits].tolist())
    if any(estimate.observation.tracks for estimate in estimates):
        # Without lines the network's barrel terms scatter, and the tracks decide.
        outliers = {index for index in outliers if _compute_barrel_gain(estimates[index], barrel) > MIN_OUTLIER_GAIN}
    return [index for index in member_indices if index not in outliers]


def _compute_barrel_gain(estimate: Estimate, shared_barrel: float) -> float:
    """Return the nats by which the lines of `estimate` favour its own barrel term over `shared_barrel`."""
    reference = estimate.unconstrained.lens.copy()
    reference[BARREL] = shared_barrel / estimate.observation.geometry.scale_ratio**2
    return compute_gains([estimate.observation.scene], estimate.unconstrained.lens, reference)[1]


def _is_near_mode(values: np.ndarray, tolerance: float) -> np.ndarray:
    ordered = np.sort(values)
    neighbour_counts = np.searchsorted(ordered, values + tolerance) - np.searchsorted(ordered, values - tolerance)
    return np.abs(values - values[neighbour_counts.argmax()]) < tolerance if len(values) else np.zeros(0, bool)


def _get_shared_hint(estimate: Estimate) -> float:
    hint = estimate.observation.lens_prior.log_focal_hint
    return np.nan if hint is None else hint - float(np.log(estimate.observation.geometry.scale_ratio))


def _fit_pooled_estimates(estimates: Sequence[Estimate]) -> tuple[list[Estimate], list[float]]:
    """Return the estimates under their best common lens, and each image's cost increase in nats."""
    geometries = [estimate.observation.geometry for estimate in estimates]
    to_window = np.array([geometry.compute_shared_to_window() for geometry in geometries])
    to_shared = np.linalg.inv(to_window)
    lenses = np.array(
        [matrix @ [*member.unconstrained.lens, 1] for matrix, member in zip(to_shared, estimates, strict=True)]
    )[:, :-1]
    variances = np.array([np.diag(member.unconstrained.lens_covariance) for member in estimates])
    lens = _compute_weighted_median(lenses, variances)
    lens_prior = _build_shared_prior(estimates, to_shared, lens)
    scenes = [
        replace(
            member.observation.scene,
            shared_to_window=shared_to_window,
            boundary_radius=lens_prior.boundary_radius * geometry.scale_ratio,
        )
        for member, geometry, shared_to_window in zip(estimates, geometries, to_window, strict=True)
    ]
    # The network's errors are correlated across one camera's images, so N predictions count as √N.
    view_weights = _compute_view_weights(estimates)
    weighted_scenes = [
        replace(scene, weights=view_weight * scene.weights, prior_weight=view_weight / np.sqrt(view_weights.sum()))
        for scene, view_weight in zip(scenes, view_weights, strict=True)
    ]
    unconstrained, lens_prior = _solve_pool(estimates, weighted_scenes, lens_prior, lens)
    # The focal length is profiled only for single images, so their variances bound the pooled one.
    # A clip's frames show the same objects and share their errors, so together they count as one image.
    is_frame = np.array([member.observation.tracks is not None for member in estimates])
    focal_precision = (np.where(is_frame, 1 / max(is_frame.sum(), 1), view_weights) / variances[:, LOG_FOCAL]).sum()
    focal_precision += lens_prior.motion.compute_focal_precision() if lens_prior.motion else 0
    covariance = unconstrained.lens_covariance.copy()
    covariance[LOG_FOCAL, LOG_FOCAL] = max(covariance[LOG_FOCAL, LOG_FOCAL], 1 / focal_precision)
    unconstrained = replace(unconstrained, lens_covariance=covariance)
    decision = decide_verdict(geometries[0], weighted_scenes, lens_prior, unconstrained)
    if lens_prior.motion and decision.verdict == "unsure":  # The tracks' focal length holds only with their distortion.
        return _fit_pooled_estimates(
            [replace(member, observation=replace(member.observation, tracks=())) for member in estimates]
        )
    pooled, costs = [], []
    for member, geometry, scene, pose in zip(estimates, geometries, scenes, unconstrained.poses, strict=True):
        pose_solution = solve_pose(scene, lens_prior, decision.solution.lens, pose)
        solution = replace(pose_solution, lens_covariance=decision.solution.lens_covariance)
        if lens_prior.circle_centre is not None:
            geometry = replace(geometry, area=replace(geometry.area, circle=_build_shared_circle(scene, lens_prior)))
        camera, lines = build_result(geometry, scene, replace(decision, solution=solution))
        pooled.append(
            replace(member, camera=camera, area=replace(geometry.area, circle=camera.image_circle), lines=lines)
        )
        own_scene, own_solution = member.observation.scene, member.unconstrained
        if lens_prior.motion:  # A lens that the tracks measured may be far from the network's prediction.
            costs.append(compute_gains([own_scene], own_solution.lens, scene.to_window_lens(unconstrained.lens))[1])
        else:
            costs.append(_compute_scene_cost(scene, pose_solution) - _compute_scene_cost(own_scene, own_solution))
    return pooled, costs


def _solve_pool(
    estimates: Sequence[Estimate], scenes: Sequence[Scene], lens_prior: LensPrior, lens: np.ndarray
) -> tuple[Solution, LensPrior]:
    """Return the best lens from the median `lens`, and its prior, with the motion unless the lines contradict it."""
    poses = np.array([member.unconstrained.poses[0] for member in estimates])
    if any(member.observation.tracks for member in estimates):
        from unbend.calibration.motion.pooling import fit_pooled_motion

        if motion := fit_pooled_motion([member.observation for member in estimates], lens, lens_prior):
            motion_prior = replace(lens_prior, motion=motion, barrel=motion.lens[BARREL])
            # A clip's frames share their errors, so at full weight they would bias the tracks' accurate lens.
            weight = 1 / max(sum(scene.prior_weight for scene in scenes), 1)
            reduced = [
                replace(
                    scene,
                    weights=weight * scene.weights,
                    prior=scene.prior.add_variance(np.array(MOTION_PRIOR_STDS)),
                    prior_weight=weight * scene.prior_weight,
                )
                for scene in scenes
            ]
            solution = solve_shared(reduced, motion_prior, motion.lens, poses)
            if compute_gains(scenes, lens, solution.lens)[1] < MAX_MOTION_CONFLICT:
                return solution, motion_prior
    return solve_shared(scenes, lens_prior, lens, poses), lens_prior


def _compute_view_weights(estimates: Sequence[Estimate]) -> np.ndarray:
    """Return (N,) weights that sum to 1 over each run of duplicate views, such as a burst or a fixed camera's."""
    histograms = []
    for estimate in estimates:
        scene = estimate.observation.scene
        x, y = scene.window.to_units(scene.lines.knots).T
        counts = np.histogram2d(x, y, HISTOGRAM_BIN_COUNT, [(-1, 1), (-1, 1)], weights=scene.lines.counts)[0].ravel()
        histograms.append(counts / (np.linalg.norm(counts) + 1e-9))
    run_indices = np.cumsum(
        [0, *(previous @ current < MIN_DUPLICATE_COSINE for previous, current in pairwise(histograms))]
    )
    return np.asarray(1 / np.bincount(run_indices)[run_indices])


def _compute_weighted_median(values: np.ndarray, variances: np.ndarray) -> np.ndarray:
    order = np.argsort(values, axis=0)
    weights = np.cumsum(np.take_along_axis((variances + 1e-5) ** -0.5, order, axis=0), axis=0)
    middle = (weights >= weights[-1] / 2).argmax(axis=0)
    return np.take_along_axis(values, order, axis=0)[middle, np.arange(values.shape[1])]


def _build_shared_prior(estimates: Sequence[Estimate], to_shared: np.ndarray, lens: np.ndarray) -> LensPrior:
    """Return the median of the images' priors. A dark image may hide its circle, so a third of them suffice."""
    circles = [
        [
            *(matrix[CENTRE, CENTRE] @ observation.lens_prior.circle_centre + matrix[CENTRE, -1]),
            circle.radius_px * 2 / np.hypot(*observation.geometry.size),
        ]
        for matrix, observation in zip(to_shared, (member.observation for member in estimates), strict=True)
        if (circle := observation.geometry.area.circle)
    ]
    member_priors = [member.observation.lens_prior for member in estimates]
    hints = [hint for member in estimates if np.isfinite(hint := _get_shared_hint(member))]
    lens_prior = LensPrior(1.0, None, float(np.median(hints)) if hints else None, lens[BARREL])
    lens_prior = replace(
        lens_prior,
        log_aspect=float(
            np.median(to_shared[:, LOG_ASPECT, LOG_ASPECT] * [member.log_aspect for member in member_priors])
        ),
        is_aspect_known=all(member.is_aspect_known for member in member_priors),
        lens_hint=member_priors[0].lens_hint if len({member.lens_hint for member in member_priors}) == 1 else None,
    )
    if 3 * len(circles) < len(estimates):
        return lens_prior
    circle = np.median(circles, axis=0)
    return replace(lens_prior, boundary_radius=float(circle[2]), circle_centre=circle[:2])


def _build_shared_circle(scene: Scene, lens_prior: LensPrior) -> ImageCircle:
    centre = scene.shared_to_window[CENTRE, CENTRE] @ lens_prior.circle_centre + scene.shared_to_window[CENTRE, -1]
    cx, cy = scene.window.to_pixels(centre).tolist()
    aspect = np.exp(scene.shared_to_window[LOG_ASPECT, LOG_ASPECT] * lens_prior.log_aspect)
    return ImageCircle(cx, cy, scene.boundary_radius * scene.window.unit_px, float(aspect))


def _compute_scene_cost(scene: Scene, solution: Solution) -> float:
    return scene.linearise_cost(solution.lens, solution.poses[0], True, np.zeros(len(solution.lens), bool)).cost


def _is_inconsistent(individual: Estimate, pooled: Estimate) -> bool:
    uncertainty = individual.camera.uncertainty
    assert uncertainty is not None
    focal_pct = 100 * abs(np.log(individual.camera.fx / pooled.camera.fx))
    return bool(
        compute_bend_error_px(individual.camera, pooled.camera)
        > OUTLIER_BEND_PX + OUTLIER_ERROR_FACTOR * uncertainty.bend_px
        or focal_pct > OUTLIER_FOCAL_PCT + OUTLIER_ERROR_FACTOR * uncertainty.focal_pct
    )
