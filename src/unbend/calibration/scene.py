"""One image's lines and network prediction, and their cost under a lens and a pose.

A pose is the tilt (two values) and the headings of two horizontal directions, in radians.
"""

from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np

from unbend.calibration.line_likelihood import LineFit, LineModel, evaluate_likelihood
from unbend.calibration.lines import Lines
from unbend.calibration.optics import LENS_PARAMETERS, lens_to_targets
from unbend.calibration.planes import Planes, fit_planes
from unbend.calibration.prior import NetworkPrediction
from unbend.calibration.window import Window
from unbend.camera.gravity import tilt_from_up, up_from_tilt

# Student's degrees of freedom. The network's errors are heavy-tailed, so strong lines may override it.
PRIOR_DOF = 6
# Most walls are orthogonal, but street corners often are not.
ORTHOGONALITY_STD = np.radians(0.6)
# The errors that an inflation of 1 allows for: in the barrel term, and in line angles (radians).
INFLATION_BARREL, INFLATION_ANGLE = 0.1, 0.03
DIFFERENCE_STEP = 1e-6
_DOWN, _RIGHT_AND_FORWARD = np.eye(3)[1], np.eye(3)[::2]


@dataclass(frozen=True)
class Quadratic:
    """A cost in nats, with its gradient and its Gauss-Newton Hessian."""

    cost: float
    gradient: np.ndarray
    hessian: np.ndarray

    @classmethod
    def from_residuals(cls, cost: float, residuals: np.ndarray, weights: np.ndarray) -> Quadratic:
        """Differentiate `residuals`, whose rows correspond to those of `perturb_parameters`."""
        jacobian = (residuals[1:] - residuals[0]) / DIFFERENCE_STEP
        weighted = jacobian * weights
        return cls(cost, weighted @ residuals[0], weighted @ jacobian.T)

    def __add__(self, other: Quadratic) -> Quadratic:
        return Quadratic(self.cost + other.cost, self.gradient + other.gradient, self.hessian + other.hessian)


def perturb_parameters(point: np.ndarray) -> np.ndarray:
    """Return (N + 1, N) rows: `point`, then `point` with DIFFERENCE_STEP added to each parameter."""
    return point + _get_perturbations(len(point))


@cache
def _get_perturbations(count: int) -> np.ndarray:
    return DIFFERENCE_STEP * np.eye(count + 1, count, -1)


def compute_student_cost(whitened: np.ndarray, dof: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the multivariate Student's t cost of (..., N) `whitened` residuals, and its least-squares weight."""
    squares, power = np.square(whitened).sum(axis=-1), dof + whitened.shape[-1]
    return power / 2 * np.log1p(squares / dof), power / (dof + squares)


def linearise_student_cost(whitened: np.ndarray, dof: float, term_weight: float = 1.0) -> Quadratic:
    cost, weight = compute_student_cost(whitened[0], dof)
    return Quadratic.from_residuals(term_weight * float(cost), whitened, term_weight * weight)


def compute_level_frame(tilt: np.ndarray) -> np.ndarray:
    """Return rows up, right and forward: the camera's axes after the minimal rotation to a (..., 2) `tilt`."""
    up = up_from_tilt(tilt)
    rotation_term = (up - _DOWN) / (1 - up[..., 1:2])
    level_axes = _RIGHT_AND_FORWARD - up[..., ::2, None] * rotation_term[..., None, :]
    return np.concatenate([up[..., None, :], level_axes], axis=-2)


def compute_pose_directions(pose: np.ndarray) -> np.ndarray:
    """Return the (..., 3, 3) vertical and two horizontal directions of a (..., 4) `pose`."""
    frame, heading_angles = compute_level_frame(pose[..., :2]), pose[..., 2:, None]
    return np.concatenate(
        [frame[..., :1, :], np.cos(heading_angles) * frame[..., 1:2, :] + np.sin(heading_angles) * frame[..., 2:, :]],
        -2,
    )


def compute_headings(tilts: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """Return the azimuths, in radians, of (..., 3) `directions` about the vertical of (..., 2) `tilts`."""
    components = (compute_level_frame(tilts) * directions[..., None, :]).sum(axis=-1)
    return np.arctan2(components[..., 2], components[..., 1])


def adapt_pose_to_focal(pose: np.ndarray, log_factor: float) -> np.ndarray:
    """Return the pose with the same vanishing points after the log focal length changes by `log_factor`."""
    directions = compute_pose_directions(pose) * (1, 1, np.exp(log_factor))
    tilt = tilt_from_up(directions[0] / np.linalg.norm(directions[0]))
    return np.concatenate([tilt, compute_headings(tilt, directions[1:])])


@dataclass(frozen=True)
class Scene:
    """Methods take lenses in the coordinates that `shared_to_window` maps to this window; by default the window's."""

    lines: Lines
    window: Window
    boundary_radius: float
    line_model: LineModel
    weights: np.ndarray
    prior: NetworkPrediction
    prior_weight: float = 1.0
    shared_to_window: np.ndarray = field(default_factory=lambda: np.eye(len(LENS_PARAMETERS) + 1))

    def to_window_lens(self, lenses: np.ndarray) -> np.ndarray:
        return lenses @ self.shared_to_window[:-1, :-1].T + self.shared_to_window[:-1, -1]

    def inflate_variances(self, inflation: float) -> Scene:
        """Return this scene with a wider basin of convergence. Sag grows with the square of a line's length."""
        sag_px = 0.45 * self.lines.rms_extent_px**2 * self.lines.pixel_scale / self.window.unit_px * INFLATION_BARREL
        return replace(
            self, line_model=self.line_model.inflate_variances(inflation * sag_px, inflation * INFLATION_ANGLE)
        )

    def fit_planes(self, lenses: np.ndarray) -> Planes:
        return fit_planes(self.lines, self.window, self.to_window_lens(lenses), self.boundary_radius)

    def compute_prior_errors(self, lenses: np.ndarray, tilts: np.ndarray) -> np.ndarray:
        targets = np.concatenate([lens_to_targets(self.to_window_lens(lenses), self.boundary_radius), tilts], axis=-1)
        return (targets - self.prior.targets) @ self.prior.whitening.T

    def evaluate_lines(self, lens: np.ndarray, pose: np.ndarray) -> LineFit:
        planes = self.fit_planes(lens[None])[0]
        return evaluate_likelihood(
            self.line_model, planes.sag_px, planes.compute_angle_errors(compute_pose_directions(pose))
        )

    def linearise_cost(self, lens: np.ndarray, pose: np.ndarray, use_directions: bool, free: np.ndarray) -> Quadratic:
        """Return the cost over the lens's parameters, then the pose's. It is valid only along the `free` lens axes."""
        lens_parameter_count = len(lens)
        points = perturb_parameters(np.concatenate([lens, pose]))
        lenses, poses = points[:, :lens_parameter_count], points[:, lens_parameter_count:]
        planes = self.fit_planes(lenses[: lens_parameter_count + 1][np.append(True, free)])
        rows = np.concatenate([[0], free.cumsum() * free, [0] * len(pose)])
        residuals = planes.sag_px[rows]
        if use_directions:
            directions = compute_pose_directions(poses)
            angle_errors = np.concatenate(
                [
                    planes.compute_angle_errors(directions[0])[rows[: lens_parameter_count + 1]],
                    planes[0].compute_angle_errors(directions[lens_parameter_count + 1 :]),
                ]
            )
            line_fit = evaluate_likelihood(self.line_model, residuals[0], angle_errors[0])
            residuals = np.hstack([residuals, angle_errors.reshape(len(rows), -1)])
            weights = np.concatenate(
                [self.weights * line_fit.sag_weight, (self.weights * line_fit.angle_weight).ravel()]
            )
        else:
            line_fit = evaluate_likelihood(self.line_model, residuals[0])
            weights = self.weights * line_fit.sag_weight
        return (
            Quadratic.from_residuals(self.weights @ line_fit.cost, residuals, weights)
            + linearise_student_cost(self.compute_prior_errors(lenses, poses[:, :2]), PRIOR_DOF, self.prior_weight)
            + linearise_student_cost(np.cos(poses[:, 3:] - poses[:, 2:3]) / ORTHOGONALITY_STD, 0.5)
        )
