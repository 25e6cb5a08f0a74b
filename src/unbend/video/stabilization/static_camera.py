"""Tell a static camera with moving objects from a moving camera with a static bonnet or caption."""

from collections import deque

import cv2
import numpy as np

STATIC_PX = 0.1  # Noise and compression move a static feature by less, in pixels of the tracker's image.
# The second applies while an object covers most of the frame (hysteresis).
STATIC_WEIGHT_FRACTION, OCCLUDED_WEIGHT_FRACTION = 0.4, 0.15
# Fewer static features suffice if they surround the moving ones, which a bonnet or a caption does not.
STATIC_COUNT_FRACTION, STATIC_HULL_FRACTION = 0.2, 0.6
# A moving majority is the scene after all if its flow keeps changing. That of a passing vehicle is steady.
HISTORY_FRAME_COUNT, MIN_FLOW_CHANGE_PX = 20, 0.25


class StaticCameraDetector:
    """Classifies consecutive frame pairs."""

    def __init__(self) -> None:
        self._majority_flows: deque[np.ndarray] = deque(maxlen=HISTORY_FRAME_COUNT)

    def is_camera_static(self, points: np.ndarray, flow: np.ndarray, weights: np.ndarray) -> bool:
        """Return whether the camera is static, given the (N, 2) `flow` at (N, 2) `points` and their (N,) `weights`."""
        is_static = find_static_features(flow)
        min_weight_fraction = OCCLUDED_WEIGHT_FRACTION if self._majority_flows else STATIC_WEIGHT_FRACTION
        has_weight = bool(weights[is_static].sum() > min_weight_fraction * weights.sum())
        is_surrounding = bool(is_static.mean() >= STATIC_COUNT_FRACTION) and (
            _compute_hull_area(points[is_static]) > STATIC_HULL_FRACTION * _compute_hull_area(points)
        )
        if has_weight and not is_surrounding and is_static.mean() < STATIC_WEIGHT_FRACTION:
            self._majority_flows.append(np.median(flow[~is_static], axis=0))
        else:
            self._majority_flows.clear()
        return has_weight or is_surrounding

    def is_majority_shaking(self) -> bool:
        """Return whether the weights have long favoured a static minority over a majority that shakes."""
        if len(self._majority_flows) < HISTORY_FRAME_COUNT:
            return False
        return bool(np.median(np.linalg.norm(np.diff(self._majority_flows, axis=0), axis=1)) > MIN_FLOW_CHANGE_PX)


def find_static_features(flow: np.ndarray) -> np.ndarray:
    """Return an (N,) mask of the rows of (N, 2) `flow` that are within the noise."""
    return np.linalg.norm(flow, axis=1) < STATIC_PX


def _compute_hull_area(points: np.ndarray) -> float:
    return cv2.contourArea(cv2.convexHull(points))
