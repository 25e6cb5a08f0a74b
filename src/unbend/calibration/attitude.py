"""Correct the predicted tilt for a camera that is pitched up or rolled by 90°.

Lines cannot distinguish these from pitched down or level: a rotation keeps a scene's directions orthogonal.
"""

from dataclasses import replace

import numpy as np

from unbend.calibration.prior import Network, NetworkPrediction
from unbend.calibration.regression_targets import CX, CY, TILT_X, TILT_Z
from unbend.camera.gravity import tilt_from_up, up_from_tilt

ATTITUDES = ("default", "looking up", "rolled right", "rolled left")
DEFAULT_ATTITUDE, LOOKING_UP, ROLLED_RIGHT, ROLLED_LEFT = range(len(ATTITUDES))
# A rare attitude is adopted above the first probability. Above the second, the horizon is reported as unknown.
MIN_PROBABILITY, MIN_AMBIGUOUS_PROBABILITY = 0.6, 0.4
# Circular fisheyes are mounted in rare attitudes this many times more often than other lenses.
CIRCULAR_ODDS_FACTOR = 8.0
# Beyond this tilt, in radians, the vertical vanishing point is in the image, and only its sign is ambiguous.
MIN_STEEP_TILT = np.radians(55)
LOOKING_UP_STDS = np.array([0.3, 0, 0, 0.1, 0.3, 0.3])
_JACOBIAN_STEP = 1e-5


def condition_on_image_circle(prior: NetworkPrediction) -> NetworkPrediction:
    """Return `prior` with the attitude probabilities of an image that has an image circle."""
    if prior.attitude_probabilities is None:
        return prior
    odds = prior.attitude_probabilities * np.where(
        np.arange(len(ATTITUDES)) == DEFAULT_ATTITUDE, 1, CIRCULAR_ODDS_FACTOR
    )
    return replace(prior, attitude_probabilities=odds / odds.sum())


def correct_attitude(network: Network, image: np.ndarray, prior: NetworkPrediction) -> NetworkPrediction | None:
    """Return the prior for a rare attitude of the (1, H, W, 3) `image`, or None. `prior` is the network's for it."""
    if prior.attitude_probabilities is None:
        return None
    attitude = int(prior.attitude_probabilities.argmax())
    if attitude == DEFAULT_ATTITUDE or prior.attitude_probabilities[attitude] < MIN_PROBABILITY:
        return None
    if attitude != LOOKING_UP:
        sign = 1 if attitude == ROLLED_RIGHT else -1
        upright = network.predict(np.ascontiguousarray(np.rot90(image, sign, (1, 2))))
        if is_attitude_ambiguous(upright):
            return None
        corrected = _transform_prior(upright, sign * np.array([[0, -1], [1, 0]]), 1)
    elif abs(prior.targets[TILT_Z]) > MIN_STEEP_TILT:
        corrected = _transform_prior(prior, np.eye(2), int(np.sign(prior.targets[TILT_Z])))
    else:
        corrected = replace(prior, targets=np.array([*prior.targets[:TILT_X], 0, np.pi / 2])).add_variance(
            LOOKING_UP_STDS
        )
    return replace(corrected, attitude_probabilities=None)


def is_attitude_ambiguous(prior: NetworkPrediction) -> bool:
    """Return whether a rare attitude is likely and `correct_attitude` has not adopted it."""
    probabilities = prior.attitude_probabilities
    return probabilities is not None and bool(1 - probabilities[DEFAULT_ATTITUDE] > MIN_AMBIGUOUS_PROBABILITY)


def _transform_prior(prior: NetworkPrediction, rotation: np.ndarray, up_sign: int) -> NetworkPrediction:
    """Apply a (2, 2) `rotation` of the image plane to `prior`, and multiply its up vector by `up_sign`."""
    targets = prior.targets + _JACOBIAN_STEP * np.eye(len(prior.targets) + 1, len(prior.targets), -1)
    up = up_sign * up_from_tilt(targets[:, TILT_X:])
    targets[:, [CX, CY]], up[:, :2] = targets[:, [CX, CY]] @ rotation.T, up[:, :2] @ rotation.T
    targets[:, TILT_X:] = tilt_from_up(up)
    jacobian = (targets[1:] - targets[0]).T / _JACOBIAN_STEP
    return replace(prior, targets=targets[0], whitening=prior.whitening @ np.linalg.inv(jacobian))
