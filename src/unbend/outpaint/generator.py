"""Inference with the generator network, which predicts the whole frame at low resolution."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from unbend.errors import UnbendError
from unbend.outpaint.geometry import FLAT, ImageGeometry
from unbend.outpaint.sketch import build_generator_input
from unbend.outpaint.smooth import interpolate_membrane
from unbend.outpaint.weighted_image import WeightedImage, multiply_pixels
from unbend.runtime.networks import (
    MAX_SIDE_PX,
    MIN_SIDE_PX,
    WEIGHTS_DIRECTORY,
    Session,
    compute_strided_size,
    open_session,
)

SHIPPED_WEIGHTS = WEIGHTS_DIRECTORY / "outpainter.onnx"
OUTPUTS = ("colours", "error", "detail")
STRIDE_PX = 8
MAX_ASPECT = 16  # A more elongated image is squeezed, which bounds the generator's cost.
MIN_DETAIL = 2 / 255  # The noise floor of a photo.
COLOUR_ERROR_STD = 0.03  # The error of the generator's colours, even next to a constant image.


@dataclass(frozen=True)
class GeneratorOutput:
    """A low-resolution prediction of the whole frame."""

    values: np.ndarray  # (H, W, C), in the channels of the input image
    known: np.ndarray  # (H, W): 1 where the input pixel was known, else 0
    error: np.ndarray  # (H, W): the predicted colour error, on a scale of 0..1
    detail: np.ndarray  # (H, W): the predicted amplitude of pixel-scale texture
    sharpness: np.ndarray  # (H, W): the ratio of actual to predicted detail


def compute_generator_size(aspect: float, side_px: int) -> tuple[int, int]:
    """Return the generator's input (width, height) for `aspect`, with an area of about `side_px` squared."""
    return compute_strided_size(aspect, side_px, STRIDE_PX, max_aspect=MAX_ASPECT, min_stride_count=2)


def run_generator(
    image: WeightedImage, rgb: np.ndarray, weights: Path, geometry: ImageGeometry = FLAT
) -> GeneratorOutput:
    """Run the ONNX generator in `weights` on `image`, whose (H, W, 3) display RGB in 0..1 is `rgb`."""
    session = open_session(weights, OUTPUTS, "an outpainter", is_small=True)
    side_px, is_sketched = _read_model_settings(session, weights)
    size = compute_generator_size(rgb.shape[1] / rgb.shape[0], side_px)
    small_image, small_rgb = (WeightedImage(values, image.coverage).resize(size) for values in (image.values, rgb))
    # The generator was trained on binary masks.
    known = (small_image.coverage > small_image.coverage.max() / 2).astype(np.float32)
    inputs = build_generator_input(
        WeightedImage(multiply_pixels(small_rgb.values, known), known), geometry, is_sketched=is_sketched
    )
    colours, error, detail = (output[0] for output in session.run(OUTPUTS, {"picture": inputs[None]}))
    if not np.isfinite([colours.sum(), error.sum(), detail.sum()]).all():
        raise UnbendError(f"{weights}: the outpainter's output is not finite")
    values = _regress_channels(cv2.merge(list(colours.clip(0, 1))), WeightedImage(small_image.values, known))
    grey, detail = colours.mean(axis=0), detail[0] + MIN_DETAIL
    actual, expected = (cv2.GaussianBlur(plane, (0, 0), 1) for plane in (abs(grey - cv2.blur(grey, (3, 3))), detail))
    return GeneratorOutput(values, known, error[0] * (1 - known), expected, actual / expected)


def _read_model_settings(session: Session, weights: Path) -> tuple[int, bool]:
    """Return the model's training side in pixels, and whether its input includes the sketch."""
    metadata = session.get_modelmeta().custom_metadata_map
    side, is_sketched = metadata.get("side_px", ""), metadata.get("is_sketched")
    inputs = [(model_input.name, model_input.shape[3:]) for model_input in session.get_inputs()]
    is_side_valid = side.isdecimal() and MIN_SIDE_PX <= float(side) <= MAX_SIDE_PX
    if not is_side_valid or is_sketched not in ("0", "1") or inputs != [("picture", [5])]:
        raise UnbendError(f"{weights}: not an outpainter exported by `unbend train`")
    return int(side), is_sketched == "1"


def _regress_channels(rgb: np.ndarray, image: WeightedImage) -> np.ndarray:
    """Map `rgb` to the channels of `image` by linear regression on known pixels, plus the interpolated residual."""
    known = image.coverage > 0
    inputs, targets = (values[known] - values[known].mean(axis=0, dtype=np.float64) for values in (rgb, image.values))
    gram, cross_products = inputs.T @ inputs, inputs.T @ targets
    coefficients = np.linalg.lstsq(gram, cross_products, rcond=1e-6)[0]
    # Ridge regression for alpha: a spurious fit to faint colour changes would amplify the generator's errors.
    extra_channels = slice(3 if targets.shape[1] >= 3 else 1, None)
    ridge = len(inputs) * COLOUR_ERROR_STD**2 * np.eye(3)
    coefficients[:, extra_channels] = np.linalg.solve(gram + ridge, cross_products[:, extra_channels])
    fitted = (rgb @ coefficients).astype(np.float32)
    return fitted + interpolate_membrane(WeightedImage(image.values - fitted, image.coverage))
