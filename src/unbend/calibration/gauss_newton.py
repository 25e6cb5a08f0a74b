"""Damped Gauss-Newton optimisation of one lens and one pose per scene, in time linear in the scene count."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from unbend.calibration.lens_prior import LensPrior
from unbend.calibration.optics import LENS_PARAMETERS
from unbend.calibration.scene import Quadratic, Scene

LENS_PARAMETER_COUNT = len(LENS_PARAMETERS)
# Holds an unobservable parameter, such as a heading without lines, at its current value.
DAMPING = 1.0
# Reweighted least squares overestimates the Hessian, so its steps are too short by about this factor.
MAX_STEP_SCALE = 1.4


@dataclass(frozen=True)
class Solution:
    """A (7,) lens and (N, 4) poses, their cost in nats, and covariances of shape (7, 7) and (N, 2, 2)."""

    lens: np.ndarray
    poses: np.ndarray
    cost: float
    lens_covariance: np.ndarray
    tilt_covariances: np.ndarray


@dataclass(frozen=True)
class Problem:
    """`free` is the (7,) mask of lens parameters to optimise. Without `use_directions` only straightness counts."""

    scenes: Sequence[Scene]
    lens_prior: LensPrior
    free: np.ndarray
    use_directions: bool = True

    def minimise(self, lens: np.ndarray, poses: np.ndarray, *, tolerance: float, max_steps: int) -> Solution:
        """Minimise the cost from a (7,) `lens` and (N, 4) `poses`, until it changes by under `tolerance` nats."""
        current, step = self._linearise(lens, poses)
        step_scale = MAX_STEP_SCALE
        for _ in range(max_steps):
            candidate, next_step = self._linearise(
                current.lens + step_scale * step[0], current.poses + step_scale * step[1]
            )
            gain = current.cost - candidate.cost
            if gain > 0:
                current, step, step_scale = candidate, next_step, min(2 * step_scale, MAX_STEP_SCALE)
            else:
                step_scale /= 3
            if abs(gain) < tolerance:
                break
        return current

    def _linearise(self, lens: np.ndarray, poses: np.ndarray) -> tuple[Solution, tuple[np.ndarray, np.ndarray]]:
        """Return the solution at this point and the Newton step, with the poses eliminated by the Schur complement."""
        with np.errstate(all="ignore"):  # A divergent step has a NaN cost and is rejected.
            scene_terms = [
                scene.linearise_cost(lens, pose, self.use_directions, self.free)
                for scene, pose in zip(self.scenes, poses, strict=True)
            ]
            prior_term: Quadratic = self.lens_prior.linearise_cost(lens)
        gradients, hessians = (
            np.array([term.gradient for term in scene_terms]),
            np.array([term.hessian for term in scene_terms]),
        )
        hessians += DAMPING * np.eye(gradients.shape[1]) / len(scene_terms)
        pose_covariances = np.linalg.inv(hessians[:, LENS_PARAMETER_COUNT:, LENS_PARAMETER_COUNT:])
        pose_jacobians = -pose_covariances @ hessians[:, LENS_PARAMETER_COUNT:, :LENS_PARAMETER_COUNT]
        hessian = prior_term.hessian + (
            hessians[:, :LENS_PARAMETER_COUNT, :LENS_PARAMETER_COUNT]
            + hessians[:, :LENS_PARAMETER_COUNT, LENS_PARAMETER_COUNT:] @ pose_jacobians
        ).sum(axis=0)
        gradient = prior_term.gradient + (
            gradients[:, :LENS_PARAMETER_COUNT] + (gradients[:, None, LENS_PARAMETER_COUNT:] @ pose_jacobians)[:, 0]
        ).sum(axis=0)
        covariance, free = np.zeros((LENS_PARAMETER_COUNT, LENS_PARAMETER_COUNT)), self.free[:, None] & self.free
        covariance[free] = np.linalg.inv(hessian[free].reshape(2 * [np.count_nonzero(self.free)])).ravel()
        lens_step = -covariance @ gradient
        pose_steps = pose_jacobians @ lens_step - (pose_covariances @ gradients[:, LENS_PARAMETER_COUNT:, None])[..., 0]
        tilt_covariances = (pose_covariances + pose_jacobians @ covariance @ pose_jacobians.swapaxes(1, 2))[:, :2, :2]
        cost = prior_term.cost + sum(term.cost for term in scene_terms)
        return Solution(lens, poses, cost, covariance, tilt_covariances), (lens_step, pose_steps)
