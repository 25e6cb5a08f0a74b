"""Which way is up in a dual fisheye. Its sensors may be mounted in any quarter turn."""

from dataclasses import dataclass

import cv2
import numpy as np

from unbend.calibration.attitude import DEFAULT_ATTITUDE, LOOKING_UP
from unbend.calibration.mounting import average_up
from unbend.calibration.prior import Network, NetworkPrediction
from unbend.calibration.regression_targets import TILT_X, compute_input_size
from unbend.camera import KannalaBrandt
from unbend.camera.dual_fisheye import DualFisheye

# The network is shown square equidistant views whose sides span this angle.
VIEW_FOV = np.radians(130)
# The log odds that a camera stores its front image upright.
UPRIGHT_LOG_ODDS = 2.0
_LOOK_BACK = np.diag([-1, 1, -1])
_PAIR_ROTATIONS = np.eye(3), _LOOK_BACK
_LOOK_UP = np.array([[1, 0, 0], [0, 0, 1], [0, -1, 0]])


@dataclass(frozen=True, eq=False)
class Attitude:
    """`rotation`, (3, 3), is the quarter turn from the rig's axes to upright ones. `up`, (3,), is in the rig's axes."""

    rotation: np.ndarray
    up: np.ndarray


def estimate_attitude(frame: np.ndarray, rig: DualFisheye, network: Network) -> Attitude:
    """Return the quarter turn in which `network` finds the (H, W, 3) 8-bit `frame` upright."""
    rotations = [cv2.Rodrigues(np.array([0, 0, count * np.pi / 2]))[0].round() for count in range(4)]

    def predict_pair(turn_count: int) -> list[NetworkPrediction]:
        return [_predict_view(network, frame, rig, view @ rotations[turn_count]) for view in (np.eye(3), _LOOK_BACK)]

    pairs = {count: predict_pair(count) for count in (0, 1)}
    scores = {count: _score_pair(pair) + UPRIGHT_LOG_ODDS * (count == 0) for count, pair in pairs.items()}
    best = max(scores, key=scores.__getitem__)
    # A level view is almost as plausible upside down, but a ceiling or the sky does not look like a floor.
    pairs[best + 2] = predict_pair(best + 2)
    scores = {best: scores[best], best + 2: _score_pair(pairs[best + 2])}
    for count in scores:
        zenith = _predict_view(network, frame, rig, _LOOK_UP @ rotations[count])
        scores[count] += _compute_log_probability(zenith, LOOKING_UP)
    best = max(scores, key=scores.__getitem__)
    return Attitude(rotations[best], average_up(pairs[best], _PAIR_ROTATIONS) @ rotations[best])


def predict_up(frame: np.ndarray, rig: DualFisheye, network: Network) -> np.ndarray:
    """Return the (3,) up vector of the (H, W, 3) 8-bit `frame`, for a `rig` whose axes are roughly upright."""
    return average_up([_predict_view(network, frame, rig, view) for view in _PAIR_ROTATIONS], _PAIR_ROTATIONS)


def _predict_view(network: Network, frame: np.ndarray, rig: DualFisheye, rotation: np.ndarray) -> NetworkPrediction:
    """Run the network on a square view whose axes are the rows of `rotation`."""
    side_px = compute_input_size(1, network.side_px, network.stride_px)[0]
    angles = ((np.arange(64) + 0.5) / 64 - 0.5) * VIEW_FOV
    rays = KannalaBrandt((0, 0, 0, 0)).unproject(np.dstack(np.meshgrid(angles, angles)))[0] @ rotation
    nodes = np.dstack([rig.trace(rays, 0)[0], rig.trace(rays, 1)[0], rays[..., 2]]).astype(np.float32)
    fields = cv2.resize(nodes, (2 * side_px, 2 * side_px))
    positions = np.where(fields[..., 4:] > 0, fields[..., :2], fields[..., 2:4])
    view = cv2.remap(frame, positions[..., 0], positions[..., 1], cv2.INTER_LINEAR)
    return network.predict(cv2.resize(view, (side_px, side_px), interpolation=cv2.INTER_AREA)[None].astype(np.float32))


def _score_pair(pair: list[NetworkPrediction]) -> float:
    """Return a log score for upright front and back views. The network is less certain of their tilt otherwise."""
    return sum(
        _compute_log_probability(view, DEFAULT_ATTITUDE) - np.linalg.slogdet(view.covariance[TILT_X:, TILT_X:])[1] / 2
        for view in pair
    )


def _compute_log_probability(prediction: NetworkPrediction, attitude: int) -> float:
    probabilities = prediction.attitude_probabilities
    return 0.0 if probabilities is None else float(np.log(probabilities[attitude] + 1e-4))
