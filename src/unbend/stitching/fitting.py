"""Fit a rig's lenses and relative rotation to matches in the overlap and to straight lines."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from unbend.calibration.line_likelihood import evaluate_likelihood
from unbend.camera import Camera, KannalaBrandt, ValidRegion
from unbend.camera.dual_fisheye import DualFisheye
from unbend.camera.gravity import world_axes
from unbend.stitching.overlap import Matches, match_overlap
from unbend.stitching.search import CoarseAlignment
from unbend.stitching.straightness import LensLines

# The parameters: the log of the 90° ring's radius, the log ratio of the two lenses' radii, two terms of their common
# curve, each centre's offset from its circle's in ring radii, and the back lens's rotation vector.
LOG_RADIUS, LOG_RATIO, CURVE, CURVE_RIPPLE = range(4)
CENTRES, ROTATION = slice(4, 8), slice(8, 11)
# The scales of their priors, which are Student's t. An equisolid lens has a curve of -0.11.
PRIOR_SCALES = np.array([0.1, 0.002, 0.03, 0.002, *[0.002] * 4, 0.05, 0.05, 0.1])
# Real lenses compress their periphery more than their curve predicts. A curve that the overlap alone drives below
# equisolid would bend the whole image, so the ripple has to take the excess.
MIN_CURVE, MIN_CURVE_STD = -0.11, 0.01
# They keep the lens invertible.
LIMITS = np.array([0.5, 0.04, 0.25, 0.08, *[0.04] * 4, 0.4, 0.4, 0.8])
DIRECTION_SCALE = 0.04  # In radians: the error of the network's up vector.
# By cell height, in pixels of strips that are 512 to 2,048 px long.
PASS_COUNTS = {6: 3, 12: 3, 24: 2}
# In radians. The lines' cost has local minima, so their tolerance is reduced in steps.
LINE_TOLERANCES = (0.03, 0.01, 0.0)
ITERATION_COUNT = 12
MIN_MATCH_COUNT = 8
JACOBIAN_STEP = 1e-5


@dataclass(frozen=True, eq=False)
class RigModel:
    """Builds a rig from parameters. At zero parameters it is equidistant and has the `coarse` radius and roll."""

    size: tuple[int, int]
    areas: Sequence[ValidRegion]
    coarse: CoarseAlignment

    def build_rig(self, parameters: np.ndarray) -> DualFisheye:
        # With t = angle / 90°, the radius is t (1 + curve (t² - 1) + ripple (t² - 1) (t² - 0.4)) ring radii.
        curve, ripple = parameters[CURVE], parameters[CURVE_RIPPLE]
        linear, cubic, quintic = np.array([1 - curve + 0.4 * ripple, curve - 1.4 * ripple, ripple]) / (
            np.pi / 2
        ) ** np.array([1, 3, 5])
        lens, cameras = KannalaBrandt((cubic / linear, quintic / linear, 0, 0)), []
        for area, sign, offset in zip(self.areas, (0.5, -0.5), parameters[CENTRES].reshape(2, 2), strict=True):
            assert area.circle
            radius_px = self.coarse.ring_radius_px * np.exp(parameters[LOG_RADIUS] + sign * parameters[LOG_RATIO])
            centre = (area.circle.cx, area.circle.cy) + offset * self.coarse.ring_radius_px
            focals = radius_px * linear * np.array([1, area.circle.aspect])
            (fx, fy), (cx, cy) = focals.tolist(), centre.tolist()
            cameras.append(Camera(*self.size, fx, fy, cx, cy, lens).replace_area(area))
        mounting = cv2.Rodrigues(np.array([0, 0, self.coarse.roll]))[0] @ np.diag([-1.0, 1, -1])
        return DualFisheye(tuple(cameras), (np.eye(3), mounting @ cv2.Rodrigues(parameters[ROTATION])[0]))  # type: ignore[arg-type]

    def build_initial_parameters(self) -> np.ndarray:
        parameters = np.zeros(len(PRIOR_SCALES))
        parameters[ROTATION][:2] = np.pi / 2 * self.coarse.tilt[::-1] * (1, -1)
        return parameters


@dataclass(frozen=True, eq=False)
class SceneLines:
    """One frame's lines in each lens, and its (3, 3) `directions`: down and two horizontals, in the rig's axes."""

    lenses: Sequence[LensLines]
    directions: np.ndarray

    @classmethod
    def from_up(cls, lenses: Sequence[LensLines], rig: DualFisheye, up: np.ndarray) -> SceneLines:
        """Return the scene with the vertical `up`, (3,), and the heading that most horizontal lines agree with."""
        yaws = np.radians(np.arange(0, 90, 2))
        candidates = np.array([world_axes(up, yaw)[[1, 0, 2]] for yaw in yaws])
        costs = np.zeros(len(yaws))
        for index, part in enumerate(lenses):
            errors, model = (
                part.compute_errors(rig, index, candidates.reshape(-1, 3)),
                part.model.inflate_variances(0.2, 0.03),
            )
            costs += [
                evaluate_likelihood(model, errors[0], angles).cost @ part.weights
                for angles in np.split(errors[1:], len(yaws))
            ]
        return cls(lenses, candidates[costs.argmin()])

    def rotate(self, rotation_vector: np.ndarray) -> SceneLines:
        return replace(self, directions=self.directions @ cv2.Rodrigues(rotation_vector)[0])


def align_overlap(model: RigModel, greys: Sequence[np.ndarray]) -> tuple[np.ndarray, Matches]:
    """Return the parameters that align the overlap in the (H, W) float32 frames `greys`, and the last matches."""
    parameters = model.build_initial_parameters()
    for cell_height_px, pass_count in PASS_COUNTS.items():
        sigma_px = max(0.3, model.coarse.ring_radius_px / cell_height_px / 40)
        blurred = [cv2.GaussianBlur(grey, (0, 0), sigma_px) for grey in greys]
        for _ in range(pass_count):
            matches = match_overlap(blurred, model.build_rig(parameters), cell_height_px)
            if len(matches.whitening) < MIN_MATCH_COUNT:
                return parameters, matches
            parameters = _solve(model.build_rig, parameters, matches, [], 0)[0]
    return parameters, matches


def fit_to_lines(
    model: RigModel, parameters: np.ndarray, matches: Matches, scenes: list[SceneLines]
) -> tuple[np.ndarray, list[SceneLines]]:
    """Return `parameters` and the directions of `scenes`, fitted to `matches` and to the lines together."""
    for tolerance in LINE_TOLERANCES:
        parameters, scenes = _solve(model.build_rig, parameters, matches, scenes, tolerance)
    return parameters, scenes


def fit_directions(rig: DualFisheye, scene: SceneLines) -> SceneLines:
    """Return `scene` with its directions fitted to its lines, under the known `rig`."""
    no_matches = Matches(np.zeros((2, 0, 2)), np.zeros((0, 2, 2)), 0)
    for tolerance in LINE_TOLERANCES:
        (scene,) = _solve(lambda _: rig, np.zeros(0), no_matches, [scene], tolerance)[1]
    return scene


def _solve(
    build_rig: Callable[[np.ndarray], DualFisheye],
    parameters: np.ndarray,
    matches: Matches,
    scenes: list[SceneLines],
    tolerance: float,
) -> tuple[np.ndarray, list[SceneLines]]:
    """Linearise the residuals, then minimise their robust cost by reweighted least squares.

    The unknowns are `parameters` and a rotation vector for each scene. `tolerance` widens the lines' error model.
    """
    count, parts = len(parameters), [part for scene in scenes for part in scene.lenses]
    prior_scales = np.concatenate([PRIOR_SCALES[:count], np.full(3 * len(scenes), DIRECTION_SCALE)])

    def rotate_scenes(values: np.ndarray) -> list[SceneLines]:
        return [scene.rotate(vector) for scene, vector in zip(scenes, values[count:].reshape(-1, 3), strict=True)]

    def compute_residuals(values: np.ndarray) -> np.ndarray:
        rig = build_rig(values[:count])
        # In pixels: a difference of rays would shrink under any lens that compresses the overlap.
        differences = rig.trace(rig.compute_rays(matches.pixels[0], 0), 1)[0] - matches.pixels[1]
        line_errors = [
            part.compute_errors(rig, index, scene.directions).ravel()
            for scene in rotate_scenes(values)
            for index, part in enumerate(scene.lenses)
        ]
        return np.concatenate(
            [(matches.whitening @ differences[..., None]).ravel(), *line_errors, values / prior_scales]
        )

    start = np.pad(parameters, (0, 3 * len(scenes)))
    residuals = compute_residuals(start)
    shifted = [compute_residuals(start + offset) for offset in JACOBIAN_STEP * np.eye(len(start))]
    jacobian, step = (np.array(shifted) - residuals).T / JACOBIAN_STEP, np.zeros(len(start))
    boundaries = np.cumsum([2 * len(matches.whitening), *(4 * len(part.weights) for part in parts)])
    line_models = [part.model.inflate_variances(5 * tolerance, tolerance) for part in parts]
    for _ in range(ITERATION_COUNT):
        match_errors, *line_errors, prior_errors = np.split(residuals + jacobian @ step, boundaries)
        weights = [_compute_match_weights(match_errors.reshape(-1, 2))]
        for part, line_model, errors in zip(parts, line_models, line_errors, strict=True):
            fit = evaluate_likelihood(line_model, errors.reshape(4, -1)[0], errors.reshape(4, -1)[1:])
            weights.append((np.vstack([fit.sag_weight, fit.angle_weight]) * part.weights).ravel())
        weighted = jacobian.T * np.concatenate([*weights, 3 / (2 + prior_errors**2)])
        hessian, gradient = weighted @ jacobian, weighted @ residuals
        step = -np.linalg.solve(hessian, gradient)
        if count and start[CURVE] + step[CURVE] < MIN_CURVE:
            hessian[CURVE, CURVE] += MIN_CURVE_STD**-2
            gradient[CURVE] += (start[CURVE] - MIN_CURVE) * MIN_CURVE_STD**-2
            step = -np.linalg.solve(hessian, gradient)
    return np.clip(parameters + step[:count], -LIMITS[:count], LIMITS[:count]), rotate_scenes(step)


def _compute_match_weights(errors: np.ndarray) -> np.ndarray:
    """Return (2N,) weights for (N, 2) whitened `errors`, under a Student's t with a scale fitted to them."""
    squares = (errors**2).sum(axis=1)
    variance = max(1.0, float(np.median(squares))) if len(squares) else 1.0
    # Parallax makes neighbouring matches err together, so a larger scatter also means fewer independent ones.
    return np.repeat(4 / (2 * variance + squares) / variance, 2)
