"""Decide whether a steep fisheye faces down from a ceiling or up from a table, and check its tilt.

A tiled ceiling looks like a tiled floor in the whole image. Ordinary views toward the walls are what the network knows
best, and they show which end of the vertical is up.
"""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from unbend.calibration.attitude import ROLLED_LEFT, ROLLED_RIGHT, is_attitude_ambiguous
from unbend.calibration.estimate import Estimate, estimate_with_prior
from unbend.calibration.prior import Network, NetworkPrediction
from unbend.calibration.regression_targets import TILT_X, compute_input_size
from unbend.camera import Camera
from unbend.camera.gravity import tilt_from_up, up_from_tilt, world_axes
from unbend.camera.mounting import NOMINAL_UP, apply_mounting, contradicts_mounting
from unbend.runtime.resize import downscale_image, resize_image

MIN_PITCH_DEG, MIN_FOV_DEG = 40, 140
# Four square pinhole views, toward the diagonals, where a frame that cuts the image circle shows most.
VIEW_HEADINGS = np.radians([45, 225, 135, 315])
VIEW_ELEVATION, VIEW_HALF_FOV = np.radians(38), np.radians(42)
SOURCE_SIDE_PX = 1024
# A score is the attitude head's log odds plus these weights times the tilt's log variance ratio and the whole image's
# vote. Above the first threshold two views suffice. Below the second the horizon is reported as unknown.
VARIANCE_WEIGHT, WHOLE_IMAGE_WEIGHT = 2.0, 1.5
DECISIVE_SCORE, MIN_SCORE = 6.0, 1.0
# The views' up vector is accurate to about TILT_STD. It replaces an estimate that is further from it than the maximum.
TILT_STD, MAX_DISAGREEMENT = np.radians(3), np.radians(7)
MAX_FIXED_SCATTER = np.radians(3)  # Of the estimates of up for a camera that does not move.


def is_steep_fisheye(camera: Camera) -> bool:
    """Return whether the estimated `camera` looks up or down, and is wide enough to see the walls."""
    return abs(camera.pitch_deg or 0) > MIN_PITCH_DEG and max(camera.hfov_deg, camera.vfov_deg) > MIN_FOV_DEG


def refine_mounting(rgb: np.ndarray, estimate: Estimate, network: Network) -> Estimate:
    """Return the `estimate` of a steep fisheye's (H, W, 3) 8-bit image, refitted if the views contradict it."""
    camera, prior = estimate.camera, estimate.observation.scene.prior
    assert camera.up
    rgb = downscale_image(rgb, SOURCE_SIDE_PX)
    camera, up = camera.stretch(*rgb.shape[1::-1]), np.array(camera.up)
    views = _render_views(rgb, camera, up, network)
    upright = [_predict_rotated(network, image, 0) for image, _ in views]
    if upright[0].attitude_probabilities is None:
        return estimate
    vote, scores = WHOLE_IMAGE_WEIGHT * (not is_attitude_ambiguous(prior)), []
    for (image, _), prediction in zip(views, upright, strict=True):
        scores.append(_score_view(network, image, prediction))
        if len(scores) == 2 and np.mean(scores) + vote > DECISIVE_SCORE:
            break
    score = np.mean(scores) + vote
    view_up = (
        average_up(upright, [rotation for _, rotation in views])
        if score > 0
        else _measure_up(rgb, camera, -up, network)
    )
    is_ambiguous = bool(abs(score) < MIN_SCORE)
    if view_up @ up > np.cos(MAX_DISAGREEMENT) and is_ambiguous == is_attitude_ambiguous(prior):
        return estimate
    if abs(view_up @ up) < np.cos(MAX_DISAGREEMENT):  # Predictions lean toward the direction that the views assume.
        view_up = _measure_up(rgb, camera, view_up, network)
    return _refit_with_up(estimate, view_up, is_ambiguous=is_ambiguous)


def impose_mounting(rgb: np.ndarray, estimate: Estimate, network: Network, mounting: str) -> Estimate:
    """Return the `estimate` of an (H, W, 3) 8-bit image, refitted for `mounting`, a key of `NOMINAL_UP`.

    Most ceiling and table cameras are nearly vertical, so a larger tilt is kept only if the views confirm it.
    """
    camera = apply_mounting(estimate.camera, mounting)
    up, nominal_up = np.array(camera.up), np.array(NOMINAL_UP[mounting])
    is_valid = not (
        contradicts_mounting(estimate.camera, mounting) or is_attitude_ambiguous(estimate.observation.scene.prior)
    )
    if mounting != "wall" and is_steep_fisheye(camera) and up @ nominal_up < np.cos(MAX_DISAGREEMENT):
        rgb, view_up = downscale_image(rgb, SOURCE_SIDE_PX), nominal_up
        for _ in range(2):  # Predictions lean toward the direction that the views assume.
            view_up = _measure_up(rgb, camera.stretch(*rgb.shape[1::-1]), view_up, network)
        if view_up @ up < np.cos(MAX_DISAGREEMENT):
            up, is_valid = nominal_up, False
    if is_valid:
        return estimate
    refitted = _refit_with_up(estimate, up, is_ambiguous=False)
    return replace(refitted, camera=apply_mounting(refitted.camera, mounting))


def share_fixed_up(estimates: Sequence[Estimate | None]) -> list[Estimate | None]:
    """Return the `estimates` of one lens. If most are of a fixed ceiling or table fisheye, they get their medoid `up`.

    So does an estimate with the opposite `up`. All then give the same strip.
    """
    cameras = [estimate.camera for estimate in estimates if estimate]
    up_vectors, min_cosine = np.array([camera.up for camera in cameras]), np.cos(MAX_FIXED_SCATTER)
    if not cameras:
        return list(estimates)
    medoid = cameras[(up_vectors @ np.median(up_vectors, axis=0)).argmax()]
    up = np.array(medoid.up)
    if not is_steep_fisheye(medoid) or (up_vectors @ up > min_cosine).mean() <= 0.5:
        return list(estimates)
    return [
        replace(estimate, camera=replace(estimate.camera, up=medoid.up))
        if estimate and abs(up @ estimate.camera.up) > min_cosine
        else estimate
        for estimate in estimates
    ]


def _refit_with_up(estimate: Estimate, up: np.ndarray, *, is_ambiguous: bool) -> Estimate:
    prior = estimate.observation.scene.prior
    covariance = TILT_STD**2 * np.eye(len(prior.targets))
    covariance[:TILT_X, :TILT_X] = prior.covariance[:TILT_X, :TILT_X]
    prior = replace(
        prior,
        targets=np.concatenate([prior.targets[:TILT_X], tilt_from_up(up)]),
        whitening=np.linalg.inv(np.linalg.cholesky(covariance)),
        attitude_probabilities=np.array([0.5, 0.5, 0, 0]) if is_ambiguous else None,
    )
    return estimate_with_prior(estimate, prior)


def _render_views(
    rgb: np.ndarray, camera: Camera, up: np.ndarray, network: Network
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return each view's float32 image, upright if `up` is right, and its rotation from the camera's axes."""
    side_px = compute_input_size(1, network.side_px, network.stride_px)[0]
    steps = ((np.arange(2 * side_px, dtype=np.float32) + 0.5) / side_px - 1) * np.tan(VIEW_HALF_FOV)
    rays = np.dstack([*np.meshgrid(steps, steps), np.ones((2 * side_px, 2 * side_px))])
    pitch = cv2.Rodrigues(np.array([-np.sign(up[2]) * VIEW_ELEVATION, 0, 0]))[0]
    image_right = world_axes(up) @ (1, 0, 0)
    views = []
    for heading in VIEW_HEADINGS + np.arctan2(-image_right[2], image_right[0]):
        rotation = pitch @ world_axes(up, -heading)
        positions = camera.project(rays @ rotation)[0].astype(np.float32)
        image = cv2.remap(rgb, positions[..., 0], positions[..., 1], cv2.INTER_CUBIC)
        views.append((resize_image(image, side_px, side_px).astype(np.float32), rotation))
    return views


def _predict_rotated(network: Network, image: np.ndarray, quarter_turn_count: int) -> NetworkPrediction:
    return network.predict(np.ascontiguousarray(np.rot90(image, quarter_turn_count)[None]))


def _score_view(network: Network, image: np.ndarray, upright: NetworkPrediction) -> float:
    """Return a score that is positive if `image`, whose prediction is `upright`, is not upside down."""
    counterclockwise, inverted, clockwise = (_predict_rotated(network, image, count) for count in (1, 2, 3))
    # The attitude head has no class for an inverted image, but tells which way one on its side is rolled.
    log_odds = _compute_left_log_odds(counterclockwise) - _compute_left_log_odds(clockwise)
    log_variances = [np.linalg.slogdet(view.covariance[TILT_X:, TILT_X:])[1] for view in (inverted, upright)]
    return float(log_odds + VARIANCE_WEIGHT * (log_variances[0] - log_variances[1]))


def _compute_left_log_odds(prediction: NetworkPrediction) -> float:
    assert prediction.attitude_probabilities is not None
    left, right = np.log(prediction.attitude_probabilities[[ROLLED_LEFT, ROLLED_RIGHT]] + 1e-5)
    return float(left - right)


def _measure_up(rgb: np.ndarray, camera: Camera, up: np.ndarray, network: Network) -> np.ndarray:
    views = _render_views(rgb, camera, up, network)
    predictions = [_predict_rotated(network, image, 0) for image, _ in views]
    return average_up(predictions, [rotation for _, rotation in views])


def average_up(predictions: Sequence[NetworkPrediction], rotations: Sequence[np.ndarray]) -> np.ndarray:
    """Return the inverse-variance mean, in the camera's axes, of the up vectors of views with `rotations`."""
    weighted = [
        up_from_tilt(prediction.targets[TILT_X:]) @ rotation / np.trace(prediction.covariance[TILT_X:, TILT_X:])
        for prediction, rotation in zip(predictions, rotations, strict=True)
    ]
    total = np.sum(weighted, axis=0)
    return np.asarray(total / np.linalg.norm(total))
