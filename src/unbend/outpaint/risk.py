"""Prediction of where, around an image, a fill would be conspicuous."""

import cv2
import numpy as np

from unbend.outpaint.generator import SHIPPED_WEIGHTS, run_generator
from unbend.outpaint.weighted_image import WeightedImage, find_nearest_known, multiply_pixels

# The risk rises from 0 to 1 between these values of the generator's expected error, less what texture explains of it.
ERROR_RANGE = (0.06, 0.14)
TEXTURE_DISCOUNT = 1.4
BRIGHTNESS_OFFSET = 0.25  # The error is relative to the brightness plus this, as perceived contrast is.
SMOOTHING_PX = 2.0
# A band of this depth, as a fraction of the frame, can continue almost anything.
SAFE_DEPTH = 0.012


def predict_fill_risk(rgb: np.ndarray, is_valid: np.ndarray, subjects: np.ndarray, padding: float) -> np.ndarray:
    """Return a float32 map from 0 to 1 of the frame, extended by the fraction `padding` on each side.

    `rgb` is (H, W, 3) float32 in 0..1. The mask `is_valid` marks its scene, and the map `subjects`, from 0 to 1, what
    cannot be continued, such as people and text. Both are (H, W).
    """
    margins = [(round(padding * side),) * 2 for side in is_valid.shape]
    known, subjects = (np.pad(values.astype(np.float32), margins) for values in (is_valid, subjects))
    image = WeightedImage(multiply_pixels(np.pad(rgb, [*margins, (0, 0)]), known), known)
    prediction = run_generator(image, image.values, SHIPPED_WEIGHTS)
    structure_error = prediction.error - TEXTURE_DISCOUNT * prediction.detail
    structure_error = cv2.GaussianBlur(
        structure_error / (prediction.values.max(axis=2) + BRIGHTNESS_OFFSET), (0, 0), SMOOTHING_PX
    )
    risk = np.interp(cv2.resize(structure_error, known.shape[::-1]), ERROR_RANGE, (0, 1))
    depth_px, nearest_indices = find_nearest_known(known > 0)
    cut_subjects = cv2.dilate(subjects, np.ones((5, 5), np.uint8)).take(nearest_indices)
    depth_weights = np.clip(depth_px / (SAFE_DEPTH * known.size**0.5) - 0.5, 0, 1)
    return (np.maximum(risk, cut_subjects) * depth_weights).astype(np.float32)
