"""Robust bundle adjustment of the intrinsics and the segments' structures, with the inverse depths marginalised."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from unbend.calibration.motion.reprojection import INTRINSIC_COUNT, READOUT, TRANSLATION, Structure, reproject_tracks
from unbend.calibration.scene import Quadratic

# Student's degrees of freedom of a whole track's error, so that a track on a moving object has almost no weight.
TRACK_DOF = 4
# Errors are never assumed smaller than this fraction of the tracker's estimate.
MIN_ERROR_SCALE = 0.5
POSE_DAMPING = 1.0
# The weight of the depths' prior may fall once the tracks measure the median inverse depth to this precision.
CLEAR_PARALLAX_PRECISION = 10.0
# That prior separates translation from noise, but then only biases the lens, most of all in driving straight ahead.
WEAK_PRIOR_WEIGHT = 0.02
# Regularises a Hessian of the intrinsics along the directions that the motion does not constrain.
WEAK_PRECISION = np.diag(np.array([0.06, 0.012, 0.012, 0.15, 0.05, 0.05, 1e-5, 0.5]) ** -2)

# A step is shortened to at most this in any lens parameter.
MAX_LENS_STEP = 0.15
TOLERANCE = 0.5  # In nats per segment.


@dataclass(frozen=True)
class SegmentTerm:
    """One segment's cost in nats, linearised in the intrinsics with its structure eliminated.

    Attributes:
        cost: The negative log likelihood.
        gradients: (N, 8), one for each track.
        hessian: (8, 8).
        pose_gain: The cost that a step in the structure alone would remove.
        error_scale: The robust standard deviation of the whitened residuals.
        pose_steps: Maps the intrinsics' step, with 1 appended, to the poses' step.
        depth_steps: Maps both steps, with 1 appended, to the inverse depths' step.
    """

    cost: float
    gradients: np.ndarray
    hessian: np.ndarray
    pose_gain: float
    error_scale: float
    pose_steps: np.ndarray
    depth_steps: np.ndarray


@dataclass(frozen=True)
class Bundle:
    """The (8,) `intrinsics`, and each segment's structure and its term at them."""

    intrinsics: np.ndarray
    structures: list[Structure]
    terms: list[SegmentTerm]


def adjust_bundle(
    structures: Sequence[Structure],
    intrinsics: np.ndarray,
    linearise_prior: Callable[[np.ndarray], Quadratic],
    boundary_radius: float,
    max_steps: int,
    min_prior_weight: float = 1.0,
) -> Bundle:
    """Return the Gauss-Newton fit from `structures` and (8,) `intrinsics`, under a prior on the intrinsics.

    `min_prior_weight` is the weight to which clear parallax may reduce the prior on the inverse depths.
    """
    previous_cost = np.inf
    for _ in range(max_steps):
        terms = [
            linearise_segment(structure, intrinsics, boundary_radius, min_prior_weight) for structure in structures
        ]
        bundle, cost = Bundle(intrinsics, list(structures), terms), sum(term.cost for term in terms)
        if not abs(previous_cost - cost) > TOLERANCE * len(terms):
            break
        previous_cost, prior = cost, linearise_prior(intrinsics)
        gradient = prior.gradient + sum(term.gradients.sum(axis=0) for term in terms)
        step = -np.linalg.solve(prior.hessian + sum(term.hessian for term in terms), gradient)
        step *= min(1, MAX_LENS_STEP / (np.abs(step[:READOUT]).max() + 1e-12))
        intrinsics = intrinsics + step
        pose_steps = [term.pose_steps @ [*step, 1] for term in terms]
        structures = [
            structure.apply_step(pose_step, term.depth_steps @ [*step, *pose_step, 1])
            for structure, term, pose_step in zip(structures, terms, pose_steps, strict=True)
        ]
    return bundle


def linearise_segment(
    structure: Structure,
    intrinsics: np.ndarray,
    boundary_radius: float,
    min_prior_weight: float = 1.0,
    warp_parameter_count: int = 0,
) -> SegmentTerm:
    """Return the term of `structure`. Inverse depths have the prior N(1, 1), which fixes the translations' scale."""
    reprojection = reproject_tracks(structure, intrinsics, boundary_radius, warp_parameter_count)
    residuals, by_depth, depth_errors = reprojection.residuals, reprojection.by_depth, structure.inverse_depths - 1
    squares, dofs = np.vecdot(residuals, residuals), 2 * structure.tracks.is_visible.sum(axis=0)
    variance = max(float(np.median(squares / dofs)), MIN_ERROR_SCALE**2)
    weights = (TRACK_DOF + dofs) / (TRACK_DOF * variance + squares)
    depth_precisions = weights * np.vecdot(by_depth, by_depth)
    costs = (TRACK_DOF + dofs) * np.log1p(squares / (TRACK_DOF * variance)) + dofs * np.log(variance)
    costs += depth_errors**2 + np.log1p(depth_precisions)
    prior_weight = max(min_prior_weight, 1 / (1 + (np.median(depth_precisions) / CLEAR_PARALLAX_PRECISION) ** 2))
    depth_variances = 1 / (depth_precisions + prior_weight)

    columns = np.concatenate([reprojection.by_parameters, residuals[..., None]], axis=2)
    weighted = weights[:, None, None] * columns
    couplings = (by_depth[:, None] @ weighted)[:, 0]
    couplings[:, -1] += prior_weight * depth_errors
    depth_steps = -couplings * depth_variances[:, None]
    gradients = ((residuals[:, None] @ weighted)[:, 0] + couplings * depth_steps[:, -1:])[:, :-1]
    hessian = (np.tensordot(weighted, columns, ((0, 1), (0, 1))) + couplings.T @ depth_steps)[:-1, :-1]

    poses, lens = slice(INTRINSIC_COUNT, None), slice(INTRINSIC_COUNT)
    pose_gradient = gradients[:, poses].sum(axis=0)
    pose_hessian = hessian[poses, poses] + POSE_DAMPING * np.eye(len(pose_gradient))
    # The log determinant of the depths' posterior. It shrinks to zero a translation that only fits noise, so the
    # one model covers pure rotation too.
    rows = reprojection.depth_by_translation * np.sqrt(prior_weight * weights * depth_variances)[:, None, None]
    indices = np.arange(len(pose_gradient)).reshape(len(structure.rotations), -1)[:, TRANSLATION].ravel()
    penalty = np.tensordot(rows, rows, ((0, 1), (0, 1)))
    pose_hessian[np.ix_(indices, indices)] += penalty
    pose_gradient[indices] += penalty @ structure.translations.ravel()
    pose_steps = -np.linalg.solve(pose_hessian, np.column_stack([hessian[poses, lens], pose_gradient]))
    gradients = gradients[:, lens] + (gradients[:, poses] - gradients[:, poses].mean(axis=0)) @ pose_steps[:, :-1]
    return SegmentTerm(
        float(costs.sum()) / 2,
        gradients + pose_gradient @ pose_steps[:, :-1] / len(gradients),
        hessian[lens, lens] + hessian[lens, poses] @ pose_steps[:, :-1],
        -float(pose_gradient @ pose_steps[:, -1]) / 2,
        variance**0.5,
        pose_steps,
        depth_steps,
    )
