"""Run the calibration network, which predicts a camera and its covariance."""

from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from unbend.calibration.regression_targets import TARGET_NAMES
from unbend.calibration.window import Window
from unbend.errors import UnbendError
from unbend.runtime.networks import Session, open_session
from unbend.runtime.resize import resize_image

OUTPUTS = ["traits", "whitening", "straight_odds"]
# Only the `fields` estimator has this output, and a file from an earlier release lacks it.
ATTITUDE_OUTPUT = "attitude_probabilities"
MIRROR_SIGNS = np.array([-1 if name in ("cx", "tilt_x") else 1 for name in TARGET_NAMES])


@dataclass(frozen=True)
class NetworkPrediction:
    """A distribution over the (6,) regression targets, and the natural log odds of a straight lens.

    `whitening` maps the error of the targets to approximately standard normal.
    """

    targets: np.ndarray
    whitening: np.ndarray
    straight_odds: float
    attitude_probabilities: np.ndarray | None = None  # Of `attitude.ATTITUDES`.

    @property
    def covariance(self) -> np.ndarray:
        return np.linalg.inv(self.whitening.T @ self.whitening)

    def add_variance(self, stds: np.ndarray) -> NetworkPrediction:
        """Return this prediction with independent errors of (6,) `stds` added to its targets."""
        return replace(self, whitening=np.linalg.inv(np.linalg.cholesky(self.covariance + np.diag(stds**2))))

    def scale_targets(self, factors: np.ndarray) -> NetworkPrediction:
        return replace(self, targets=self.targets * factors, whitening=self.whitening / factors)


# An uninformative prior, for calibration without the network.
BROAD_PRIOR = NetworkPrediction(
    np.array([1.2, 0, 0, 0, 0, 0]), np.diag(1 / np.array([1.5, 0.015, 0.015, 0.45, 0.2, 0.3])), -1.0
)


@dataclass(frozen=True)
class Network:
    session: Session
    side_px: int
    stride_px: int

    def predict(self, input_tensor: np.ndarray) -> NetworkPrediction:
        """Return the prediction for the result of `build_network_input`."""
        outputs = self.session.run(None, {"picture": input_tensor})
        targets, whitening, odds, *attitude = (output[0].astype(float) for output in outputs)
        if not (np.isfinite(targets).all() and np.isfinite(whitening).all() and np.isfinite(odds)):
            raise UnbendError("the calibration network's output is not finite")
        return NetworkPrediction(targets, whitening, float(odds), *attitude[:1])

    def average_with_mirror(self, input_tensor: np.ndarray, first: NetworkPrediction) -> NetworkPrediction:
        """Average `first` with the mirror image's prediction, and add their disagreement to the covariance."""
        mirrored = self.predict(np.ascontiguousarray(input_tensor[:, :, ::-1]))
        half_difference = (first.targets - MIRROR_SIGNS * mirrored.targets) / 2
        covariance = (first.covariance + np.outer(MIRROR_SIGNS, MIRROR_SIGNS) * mirrored.covariance) / 2 + np.outer(
            half_difference, half_difference
        )
        odds = (first.straight_odds + mirrored.straight_odds) / 2
        return NetworkPrediction(
            first.targets - half_difference,
            np.linalg.inv(np.linalg.cholesky(covariance)),
            odds,
            first.attitude_probabilities,
        )


def build_network_input(rgb: np.ndarray, scale: np.ndarray, window: Window) -> np.ndarray:
    """Return the (1, H, W, 3) float32 tensor of `window`, which is in full-resolution pixels.

    `rgb` is the image resized by `scale` (x, y).
    """
    size = np.array(window.input_size)
    # Sample at twice the input size with sub-pixel alignment, then downscale by area as in training.
    step = window.unit_px / np.hypot(*size) * np.array([1, window.aspect])
    width, height = np.maximum(np.round(np.array(rgb.shape[1::-1]) / scale / step), 1).astype(int)
    resize_factor = scale * (width, height) / rgb.shape[1::-1]
    origin = (np.array(window.centre) + 0.5 - step * (size - 0.5)) * resize_factor - 0.5
    transform = np.column_stack([np.diag(step * resize_factor), origin])
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    doubled = cv2.warpAffine(
        resize_image(rgb, width, height),
        transform,
        (2 * size).tolist(),
        flags=flags,
        borderMode=cv2.BORDER_REPLICATE,
    )
    return resize_image(doubled, *window.input_size)[None].astype(np.float32)


def load_network(weights: Path) -> Network:
    """Load the ONNX file `weights`. Raise `UnbendError` unless it is a calibration network."""
    session = open_session(weights, tuple(OUTPUTS), "a calibration network", is_small=False)
    metadata = session.get_modelmeta().custom_metadata_map
    if session.get_outputs()[0].shape[-1] != len(TARGET_NAMES) or not {"side_px", "stride_px"} <= metadata.keys():
        raise UnbendError(f"{weights}: not a calibration network exported by `unbend train`")
    return Network(session, int(metadata["side_px"]), int(metadata["stride_px"]))
