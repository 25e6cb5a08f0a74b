"""Segmentation of people and text, which must not be copied into a border."""

import math

import cv2
import numpy as np

from unbend.runtime.networks import WEIGHTS_DIRECTORY, open_session

SHIPPED_WEIGHTS = WEIGHTS_DIRECTORY / "spotter.onnx"
OUTPUTS = ("logits", "embedding")
STRIDE_PX = 32
# Probability thresholds for people and text. They are low, since a false negative costs more than a false positive.
THRESHOLDS = (0.2, 0.4)
# Inference time is proportional to area. A large photo justifies more, as a duplicated distant person is visible in it.
AREA_RANGE_PX = (416 * 416, 720 * 720)
AREA_FRACTION = 1 / 6
# Slightly upscaling a small image detects more distant people.
MAX_SCALE = 1.25
ROTATED_AREA_PX = 256**2


def segment_people_and_text(
    rgb: np.ndarray, factor: int = 1, *, is_steep: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Return (h, w, 2) scores, positive on people and on text, and an embedding, for (H, W, 3) float32 `rgb` in 0..1.

    The results are a few times smaller than `rgb`, and the full-resolution image is `factor` times larger.
    With `is_steep`, people are found at any angle.
    """
    area_px = np.clip(AREA_FRACTION * rgb.shape[0] * rgb.shape[1] * factor**2, *AREA_RANGE_PX)
    logits, embedding = _run_segmenter(rgb, area_px)
    if is_steep:
        logits[..., 0] = np.maximum(logits[..., 0], predict_rotated_people(rgb, logits.shape[1::-1]))
    return logits - np.array([math.log(p / (1 - p)) for p in THRESHOLDS], np.float32), embedding


def predict_rotated_people(rgb: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    """Return logits of people who lie sideways or upside down in `rgb`, at `size` (width, height)."""
    rotated = (np.rot90(predict_logits(np.rot90(rgb, count), ROTATED_AREA_PX)[..., 0], -count) for count in (1, 2, 3))
    return np.max([cv2.resize(logits, size) for logits in rotated], axis=0)


def predict_logits(rgb: np.ndarray, area_px: float) -> np.ndarray:
    """Return (h, w, 2) logits of people and text for float32 RGB in 0..1, which is resized to about `area_px`."""
    return _run_segmenter(rgb, area_px)[0]


def _run_segmenter(rgb: np.ndarray, area_px: float) -> tuple[np.ndarray, np.ndarray]:
    height, width = rgb.shape[:2]
    scale = min(MAX_SCALE, math.sqrt(area_px / (height * width)))
    # The sides are stretched to multiples of the stride; the network was trained on stretched images.
    size = [max(1, round(side * scale / STRIDE_PX)) * STRIDE_PX for side in (width, height)]
    image = cv2.resize(rgb, size, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR)
    session = open_session(SHIPPED_WEIGHTS, OUTPUTS, "a spotter", is_small=True)
    logits, embedding = session.run(OUTPUTS, {"picture": image[None]})
    return cv2.merge(list(logits[0])), np.ascontiguousarray(embedding[0].transpose(1, 2, 0))
