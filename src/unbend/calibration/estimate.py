"""Estimate a camera from one image."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from unbend.calibration.accuracy import compute_bend_error_px
from unbend.calibration.attitude import is_attitude_ambiguous
from unbend.calibration.gauss_newton import Solution
from unbend.calibration.image_geometry import ImageGeometry
from unbend.calibration.lens_hint import LensHint
from unbend.calibration.lens_prior import LensPrior
from unbend.calibration.observation import Observation, build_observation
from unbend.calibration.optics import BARREL, LOG_FOCAL, lens_from_targets
from unbend.calibration.prior import NetworkPrediction
from unbend.calibration.scene import Scene
from unbend.calibration.solver import remove_distortion, solve_straight, solve_unconstrained
from unbend.calibration.support import compute_gains
from unbend.calibration.valid_region import Region
from unbend.calibration.verdict import (
    MAX_BEND_STD_PX,
    STRAIGHT_BOUND_PX,
    BendEvidence,
    classify_distortion,
    compute_bend_std_px,
    compute_uncertainty,
)
from unbend.camera import Brown, Camera, ValidRegion
from unbend.camera.camera import Verdict
from unbend.camera.distortion_hint import DistortionHint
from unbend.options import DigitalLens

# The barrel term of a lens whose bend is about STRAIGHT_BOUND_PX.
VISIBLE_BARREL = 0.06
# Of the log focal length: an endoscope's circle spans about 110°, where a fisheye's spans 180°.
FIELD_STOP_FOCAL_STD = 0.35


@dataclass(frozen=True)
class InlierLine:
    """An inlier line's (N, 2) pixels. `direction` is 0 if vertical, 1 or 2 if horizontal, and None if unaligned."""

    points: np.ndarray
    direction: int | None


@dataclass(frozen=True)
class Estimate:
    """A calibration result. `observation` and `unconstrained`, the fit before the verdict, allow a later refit."""

    camera: Camera
    area: ValidRegion
    lines: list[InlierLine] = field(repr=False)
    observation: Observation = field(repr=False)
    unconstrained: Solution = field(repr=False)
    notes: tuple[str, ...] = field(default=(), kw_only=True)  # Messages for the user.


@dataclass(frozen=True)
class Decision:
    """The verdict, the solution to report, and the standard error of its residual bend."""

    verdict: Verdict
    solution: Solution
    bend_px: float
    has_horizon: bool = True  # False if the lens is too uncertain to define a horizon.


def estimate_camera(
    rgb: np.ndarray,
    *,
    focal_hint_px: float | None = None,
    distortion_hint: DistortionHint | None = None,
    weights: Path | None = None,
    orientation: int = 1,
    use_network: bool = True,
    squeeze: float | None = None,
    region: Region | None = None,
    force: bool = False,
    digital_lens: DigitalLens = "auto",
    lens_hint: LensHint | None = None,
) -> Estimate:
    """Estimate the camera of an upright image.

    Args:
        rgb: (H, W, 3) 8-bit pixels.
        focal_hint_px: The focal length that metadata states.
        distortion_hint: The distortion that metadata states.
        weights: An exported calibration network; by default the shipped one.
        orientation: The EXIF orientation that was applied to make the image upright.
        use_network: False calibrates from the lines alone.
        squeeze: The known fy / fx of an anamorphic image.
        region: The (x, y, width, height), in pixels, of the part of the frame that is the image.
        force: Fit one lens even to a panorama, a dual fisheye or a stereo pair.
        digital_lens: The mode that stretched the frame. "auto" assumes the stretch of `lens_hint`, if any.
        lens_hint: What metadata states about the lens. Its angles are a prior.

    Returns:
        The estimate, whose camera is for the whole frame. For such a composite it is `unsure`, with a `reason`.
    """
    observation = build_observation(
        rgb,
        focal_hint_px=focal_hint_px,
        distortion_hint=distortion_hint,
        weights=weights,
        orientation=orientation,
        use_network=use_network,
        squeeze=squeeze,
        region=region,
        digital_lens=digital_lens,
        lens_hint=lens_hint,
    )
    estimate = _solve_observation(observation)
    return reject_estimate(estimate, observation.composite) if observation.composite and not force else estimate


def reject_estimate(estimate: Estimate, reason: str) -> Estimate:
    """Return `estimate` without its lens and horizon, for an image that no single lens describes."""
    camera = replace(
        estimate.camera, lens=Brown(), up=None, image_circle=None, uncertainty=None, verdict="unsure", reason=reason
    )
    return replace(estimate, camera=camera, area=camera.area, lines=[])


def estimate_with_marks(estimate: Estimate, marks: Sequence[np.ndarray]) -> Estimate:
    """Return `estimate` refitted with `marks`: lines known to be straight, each as (N, 2) pixels with N ≥ 3."""
    if not len(marks):
        return estimate
    return replace(_solve_observation(estimate.observation.add_marks(marks)), observation=estimate.observation)


def estimate_with_prior(estimate: Estimate, prior: NetworkPrediction) -> Estimate:
    """Return `estimate` refitted with `prior` in place of the network's prediction."""
    observation = estimate.observation
    return _solve_observation(replace(observation, scene=replace(observation.scene, prior=prior)))


def predict_camera(rgb: np.ndarray, weights: Path | None = None) -> Camera:
    """Return the camera that the network in `weights` predicts for an (H, W, 3) 8-bit image, without refinement."""
    observation = build_observation(rgb, weights=weights)
    targets = observation.scene.prior.targets
    camera = observation.geometry.build_camera(
        lens_from_targets(targets), targets[4:], observation.scene.boundary_radius
    )
    return replace(camera, lens=Brown()) if observation.scene.prior.straight_odds > 0 else camera


def collect_evidence(
    geometry: ImageGeometry, scenes: Sequence[Scene], lens_prior: LensPrior, unconstrained: Solution
) -> BendEvidence:
    """Return the evidence on the bend of the `unconstrained` solution. `geometry` is the first scene's."""
    camera = geometry.build_camera(
        scenes[0].to_window_lens(unconstrained.lens), unconstrained.poses[0, :2], scenes[0].boundary_radius
    )
    straight = remove_distortion(unconstrained.lens, lens_prior)
    barrel = straight + VISIBLE_BARREL * (np.arange(len(straight)) == BARREL)
    motion = lens_prior.motion
    return BendEvidence(
        compute_bend_error_px(camera, replace(camera, lens=Brown())),
        compute_bend_std_px(geometry, scenes[0], unconstrained),
        float(np.mean([scene.prior.straight_odds for scene in scenes]))
        - lens_prior.compute_header_gain(unconstrained.lens, straight),
        *compute_gains(scenes, unconstrained.lens, straight),
        # The same false evidence, such as a lane marking, recurs in each of a clip's frames.
        compute_gains(scenes, straight, barrel)[1] / len(scenes),
        motion.compute_gain(unconstrained.lens, straight) if motion else 0.0,
        motion.compute_gain(straight, barrel) if motion else 0.0,
    )


def decide_verdict(
    geometry: ImageGeometry, scenes: Sequence[Scene], lens_prior: LensPrior, unconstrained: Solution
) -> Decision:
    """Select the `unconstrained` lens if correcting by it is likely to help, and otherwise a straight one."""
    camera = geometry.build_camera(
        scenes[0].to_window_lens(unconstrained.lens), unconstrained.poses[0, :2], scenes[0].boundary_radius
    )
    evidence = collect_evidence(geometry, scenes, lens_prior, unconstrained)
    # On a uniform image or pure noise the network's prediction is uninformative too, whatever its confidence.
    is_blank = lens_prior.circle_centre is None and not any(len(scene.lines) for scene in scenes)
    verdict = "unsure" if is_blank else classify_distortion(camera, evidence)
    if verdict == "bent":
        return Decision(verdict, _add_field_stop_variance(unconstrained, lens_prior, evidence), evidence.std_px)
    bound_px = float(np.hypot(evidence.bend_px, evidence.std_px))
    if verdict == "unsure":
        bound_px = float(np.fmax(bound_px, STRAIGHT_BOUND_PX))
    has_horizon = evidence.std_px <= MAX_BEND_STD_PX
    return Decision(verdict, solve_straight(scenes, lens_prior, unconstrained), bound_px, has_horizon)


def _add_field_stop_variance(solution: Solution, lens_prior: LensPrior, evidence: BendEvidence) -> Solution:
    """Add focal length variance if an image circle is nearly all the evidence: it need not span 180°."""
    if lens_prior.circle_centre is None:
        return solution
    covariance = solution.lens_covariance.copy()
    covariance[LOG_FOCAL, LOG_FOCAL] += FIELD_STOP_FOCAL_STD**2 * np.exp(-max(evidence.independent_gain, 0) / 2)
    return replace(solution, lens_covariance=covariance)


def build_result(geometry: ImageGeometry, scene: Scene, decision: Decision) -> tuple[Camera, list[InlierLine]]:
    """Return the camera for a single-scene `decision`, and its inlier lines."""
    solution, pose = decision.solution, decision.solution.poses[0]
    if decision.verdict != "bent":  # A round object on black is not an image circle.
        geometry = replace(geometry, area=replace(geometry.area, circle=None))
    camera = geometry.build_camera(scene.to_window_lens(solution.lens), pose[:2], scene.boundary_radius)
    uncertainty = compute_uncertainty(camera, solution, solution.tilt_covariances[0], decision.bend_px)
    if not decision.has_horizon or is_attitude_ambiguous(scene.prior):
        uncertainty = replace(uncertainty, roll_deg=180.0, pitch_deg=90.0)
    line_fit = scene.evaluate_lines(solution.lens, pose)
    # A weight near the inverse variance means that the line lies well within its expected error.
    alignments = line_fit.angle_weight * scene.line_model.angle_variance[0]
    lines = [
        InlierLine(geometry.stretch_pixels(points), int(alignment.argmax()) if alignment.max() > 0.2 else None)
        for points, alignment, straight_probability in zip(
            scene.lines.split_polylines(), alignments.T, line_fit.straight_probability, strict=True
        )
        if straight_probability > 0.5
    ]
    return replace(
        camera, verdict=decision.verdict, uncertainty=uncertainty, exif_orientation=geometry.orientation
    ), lines


def _solve_observation(observation: Observation) -> Estimate:
    unconstrained, lens_prior = solve_unconstrained(observation.scene, observation.lens_prior)
    camera, lines = build_result(
        observation.geometry,
        observation.scene,
        decide_verdict(observation.geometry, [observation.scene], lens_prior, unconstrained),
    )
    return Estimate(
        camera, replace(observation.geometry.area, circle=camera.image_circle), lines, observation, unconstrained
    )
