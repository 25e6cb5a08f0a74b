"""Classify a lens as bent, straight or unsure, and compute the confidence intervals."""

from dataclasses import dataclass, replace

import numpy as np

from unbend.calibration.accuracy import compute_bend_errors_px
from unbend.calibration.gauss_newton import Solution
from unbend.calibration.image_geometry import ImageGeometry
from unbend.calibration.optics import LOG_FOCAL
from unbend.calibration.scene import Scene
from unbend.camera import Camera, Uncertainty
from unbend.camera.camera import Verdict

# Bends are in pixels at 1,000 px on the long side. A smaller one is invisible, and not worth resampling.
VISIBLE_BEND_PX = 1.2
# The log odds that a correction does more good than harm, fitted by benchmarks/fit_verdict.py. The weights are those of
# the terms of `compute_benefit_features`.
BENEFIT_WEIGHTS = (0.65, 0.58, -0.64, 1.3, -0.32, -3.24)
# Above this many nats from several objects, each further nat adds this much, so that lines override the network.
DECISIVE_GAIN, DECISIVE_WEIGHT = 2.0, 0.25
# The network cannot see a bend this small, and a wrong one does little harm, so this many standard errors suffice.
MAX_SMALL_BEND_PX, MIN_SMALL_SIGNIFICANCE = 3.2, 4.0
# Tracks need no assumption about the scene, so this many nats from them decide: 2.5 standard errors.
MIN_MOTION_GAIN = 3.0
# With a larger std, the residual bend could be as large as a fisheye's. The network can mistake objects on black for an
# implausibly wide lens, so such a lens needs the smaller std that only lines give.
MAX_BEND_STD_PX, MAX_IMPLAUSIBLE_STD_PX, MAX_PLAUSIBLE_FOV_DEG = 20.0, 3.0, 210.0
# A lens is straight, not unsure, if its bend is known to be under this, lines of several objects support that by this
# many nats, and the network's log odds of a straight lens are above this.
STRAIGHT_BOUND_PX, MIN_LINE_GAIN, MIN_STRAIGHT_ODDS = 5.0, 0.5, -2.5
# From standard errors to 90% intervals: a factor, and a floor for errors that lines cannot measure. The floors of focal
# length and bend allow for real lenses, which deviate from the solver's model more than rendered ones do.
INTERVALS = {
    "roll_deg": (3.5, 0.3),
    "pitch_deg": (3.3, 0.7),
    "focal_pct": (2.4, 6.0),
    "bend_px": (2.1, 1.6),
}


@dataclass(frozen=True)
class BendEvidence:
    """The evidence on the unconstrained lens's bend. Gains are in nats, from the lines unless stated."""

    bend_px: float
    std_px: float
    straight_odds: float  # The network's natural log odds of a straight lens.
    gain: float  # For the best lens over a straight one.
    independent_gain: float  # The same without the object that gives the most.
    straight_gain: float  # For a straight lens over a just visible barrel, likewise without that object.
    motion_gain: float = 0.0  # As `gain`, from a clip's feature tracks.
    motion_straight_gain: float = 0.0  # As `straight_gain`, from the tracks.


def compute_benefit_features(evidence: BendEvidence) -> np.ndarray:
    """Return the (6,) inputs of BENEFIT_WEIGHTS.

    With the second weight positive and the third negative, a gain that one object supplies counts against the bend.
    A large correction needs more evidence than a small one, as it does more harm when it is wrong.
    """
    gains = np.arcsinh([evidence.independent_gain, evidence.gain])
    ratios = np.log(max(evidence.bend_px, 1e-3) / np.array([max(evidence.std_px, 1e-3), 15]))
    return np.array([-evidence.straight_odds, *gains, *ratios, 1])


def compute_bend_std_px(geometry: ImageGeometry, scene: Scene, solution: Solution) -> float:
    """Return the expected RMS bend error under the lens covariance of `solution`."""
    variances, axes = np.linalg.eigh(solution.lens_covariance)
    step = 0.1  # Small enough that the perturbed lenses are valid.
    lenses = solution.lens + step * (axes * np.sqrt(variances.clip(0))).T[variances > 1e-12]
    best, *others = (
        geometry.build_camera(lens, np.zeros(2), scene.boundary_radius)
        for lens in scene.to_window_lens(np.vstack([solution.lens, lenses]))
    )
    return float(np.linalg.norm(compute_bend_errors_px(best, others)) / step)


def classify_distortion(camera: Camera, evidence: BendEvidence) -> Verdict:
    """Return the verdict on `camera`, the unconstrained solution."""
    is_implausible = max(camera.hfov_deg, camera.vfov_deg) > MAX_PLAUSIBLE_FOV_DEG
    if not evidence.std_px <= (MAX_IMPLAUSIBLE_STD_PX if is_implausible else MAX_BEND_STD_PX):
        return "unsure"
    benefit_odds = compute_benefit_features(evidence) @ BENEFIT_WEIGHTS
    benefit_odds += DECISIVE_WEIGHT * max(evidence.independent_gain - DECISIVE_GAIN, 0)
    is_harmless = MIN_SMALL_SIGNIFICANCE * evidence.std_px < evidence.bend_px < MAX_SMALL_BEND_PX
    is_beneficial = benefit_odds > 0 or (is_harmless and evidence.independent_gain > MIN_LINE_GAIN)
    is_beneficial = is_beneficial or evidence.motion_gain > MIN_MOTION_GAIN
    if evidence.bend_px > max(VISIBLE_BEND_PX, evidence.std_px) and is_beneficial:
        return "bent"
    is_supported = evidence.straight_gain > MIN_LINE_GAIN and evidence.straight_odds > MIN_STRAIGHT_ODDS
    is_supported = is_supported or evidence.motion_straight_gain > MIN_MOTION_GAIN
    return "straight" if is_supported and evidence.bend_px + evidence.std_px < STRAIGHT_BOUND_PX else "unsure"


def compute_uncertainty(camera: Camera, solution: Solution, tilt_covariance: np.ndarray, bend_px: float) -> Uncertainty:
    """Return 90% intervals, given the (2, 2) `tilt_covariance` in radians² and the bend's standard error."""
    roll, pitch = np.degrees(np.sqrt(np.diag(tilt_covariance)))
    # The same lateral tilt error is a larger roll error at a steeper pitch.
    pitch_rad = np.radians(camera.pitch_deg or 0)
    errors = {
        "roll_deg": roll * np.sinc(pitch_rad / np.pi) / max(np.cos(pitch_rad), 0.01),
        "pitch_deg": pitch,
        "focal_pct": 100 * np.sqrt(solution.lens_covariance[LOG_FOCAL, LOG_FOCAL]),
        "bend_px": bend_px,
    }
    widths = {name: float(np.hypot(INTERVALS[name][0] * error, INTERVALS[name][1])) for name, error in errors.items()}
    perturbed = replace(camera, fx=camera.fx * 1.01, fy=camera.fy * 1.01)
    widths["vfov_deg"] = (camera.vfov_deg - perturbed.vfov_deg) * widths["focal_pct"]
    return Uncertainty(**{name: round(min(width, 180.0), 2) for name, width in widths.items()})
