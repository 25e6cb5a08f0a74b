"""The outpainting pipeline: downsample, build a guide, synthesise, render at full resolution."""

import math
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np

from unbend.errors import UnbendError
from unbend.options import FillMethod
from unbend.outpaint.affinity import relax_copy_costs
from unbend.outpaint.features import ColorPca, compute_features
from unbend.outpaint.generator import SHIPPED_WEIGHTS, GeneratorOutput, run_generator
from unbend.outpaint.geometry import FLAT, ImageGeometry
from unbend.outpaint.guide import (
    HIGH_WEIGHT,
    build_geometric_guide,
    build_image_guide,
    merge_generator_output,
    resample_guide,
)
from unbend.outpaint.level import find_sources, strip_margin
from unbend.outpaint.methods import check_fill_options
from unbend.outpaint.render import render_missing_pixels
from unbend.outpaint.rgb_conversion import to_network_rgb
from unbend.outpaint.smooth import interpolate_membrane
from unbend.outpaint.source_penalties import compute_source_costs
from unbend.outpaint.synthesis import build_pyramid, synthesise_pyramid
from unbend.outpaint.vote import select_best_offsets
from unbend.outpaint.weighted_image import WeightedImage, downsample_known_pixels

MAX_WORKING_PIXELS = 1_100_000  # Caps the search resolution, which bounds time and memory for any image.
# Voting blurs detail finer than this at the working resolution, so such detail is copied instead.
LOW_PASS_SIGMA_PX = 0.7
MAX_CHANNEL_COUNT = 5  # CMYK and alpha.


def fill_missing(
    pixels: np.ndarray,
    missing: np.ndarray,
    *,
    method: FillMethod = "both",
    guide: np.ndarray | None = None,
    seed: int = 0,
    weights: Path | None = None,
    is_cmyk: bool = False,
    geometry: ImageGeometry = FLAT,
) -> np.ndarray:
    """Return a copy of `pixels` (H, W, C) that is filled where `missing` (H, W) is true, ignoring the old values.

    `pixels` is uint8, uint16 or float32 with 1 to 5 channels, of which the first four are inks if `is_cmyk`. `guide` is
    an image of the whole frame at any size, with the same dtype and channels; it replaces the generator's output.
    `weights` is an ONNX generator that replaces the shipped one. The same input and `seed` give the same result.
    `geometry` describes the image's projection and horizon, where they are known.
    """
    _check_inputs(pixels, missing, guide, is_cmyk)
    check_fill_options(method, seed)
    filled = np.array(pixels, order="C")
    missing = np.require(missing, bool, ["C", "W"])  # Another layout would trigger a recompilation.
    if not missing.any():
        return filled
    factor = math.ceil(math.sqrt(missing.size / MAX_WORKING_PIXELS))
    working_image, value_range = downsample_known_pixels(filled, missing, factor)
    if not working_image.coverage.any():
        raise UnbendError("the whole image is missing, so there is nothing to fill it from")

    frame_shape = np.divide(missing.shape, factor)
    rgb = WeightedImage(to_network_rgb(working_image, pixels.dtype, is_cmyk=is_cmyk), working_image.coverage)
    if guide is not None:
        guide = guide.astype(np.float32, order="C")
        value_range[0] = np.minimum(value_range[0], guide.min(axis=(0, 1)))
        value_range[1] = np.maximum(value_range[1], guide.max(axis=(0, 1)))
    with ThreadPoolExecutor(1) as executor:
        uses_generator = guide is None and method != "patches"
        weights = Path(weights or SHIPPED_WEIGHTS)
        prediction = (
            executor.submit(run_generator, working_image, rgb.values, weights, geometry) if uses_generator else None
        )
        if method != "generator" and find_sources(working_image.coverage).any():
            low_pass, offsets = _synthesise_patches(
                working_image, rgb, guide, prediction, geometry, frame_shape, factor, seed
            )
        else:
            low_pass = _blend_guide(working_image, prediction.result().values if prediction else guide, frame_shape)
            offsets = np.zeros((*working_image.coverage.shape, 2), np.int32)
    render_missing_pixels(filled, missing, factor, low_pass, offsets, value_range)
    return filled


def _synthesise_patches(
    working_image: WeightedImage,
    rgb: WeightedImage,
    guide: np.ndarray | None,
    prediction: Future[GeneratorOutput] | None,
    geometry: ImageGeometry,
    frame_shape: np.ndarray,
    factor: int,
    seed: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the filled image's (h, w, C) low-pass component, and (h, w, 2) offsets to each pixel's detail source."""
    pca = ColorPca.from_image(working_image)
    features, grain = compute_features(working_image, pca)
    pyramid, costs = build_pyramid(features), compute_source_costs(rgb, features, grain, geometry, factor)
    synthesis_guide = (
        build_geometric_guide(pyramid, geometry)
        if guide is None
        else build_image_guide(pca.encode(guide), pyramid, frame_shape)
    )
    costs = costs._replace(
        copy_costs=relax_copy_costs(costs.copy_costs, synthesis_guide.fine_weight[..., 0] / HIGH_WEIGHT)
    )
    if prediction:
        synthesis_guide = merge_generator_output(synthesis_guide, prediction.result(), pca, pyramid)
    level = synthesise_pyramid(pyramid, synthesis_guide, costs, np.random.default_rng(seed))
    low_pass = pca.decode(cv2.GaussianBlur(strip_margin(level.image), (0, 0), LOW_PASS_SIGMA_PX))
    return low_pass, select_best_offsets(level)


def _blend_guide(working_image: WeightedImage, guide: np.ndarray | None, frame_shape: np.ndarray) -> np.ndarray:
    """Return the (h, w, C) fill without patches: `guide`, membrane-blended into the known pixels."""
    if guide is None:
        return interpolate_membrane(working_image)
    enlarged = resample_guide(guide, frame_shape, working_image.coverage.shape)
    return enlarged + interpolate_membrane(WeightedImage(working_image.values - enlarged, working_image.coverage))


def _check_inputs(pixels: np.ndarray, missing: np.ndarray, guide: np.ndarray | None, is_cmyk: bool) -> None:
    if pixels.ndim != 3 or not 1 <= pixels.shape[2] <= MAX_CHANNEL_COUNT:
        raise UnbendError(f"pixels must be (height, width, 1 to {MAX_CHANNEL_COUNT} channels), not {pixels.shape}")
    if is_cmyk and pixels.shape[2] < 4:
        raise UnbendError(f"with is_cmyk, pixels must have 4 channels, or 5 with alpha, not {pixels.shape[2]}")
    if pixels.dtype not in (np.uint8, np.uint16, np.float32):
        raise UnbendError(f"pixels must be uint8, uint16 or float32, not {pixels.dtype}")
    if missing.shape != pixels.shape[:2]:
        raise UnbendError(f"the mask's shape is {missing.shape}, but the image's is {pixels.shape[:2]}")
    if guide is None:
        return
    if guide.shape[2:] != pixels.shape[2:] or guide.dtype != pixels.dtype:
        raise UnbendError(
            f"guide must have {pixels.shape[2]} channels of {pixels.dtype}, not shape {guide.shape} of {guide.dtype}"
        )
    if guide.size == 0 or not np.isfinite(guide).all():
        raise UnbendError(f"guide of shape {guide.shape} is empty or has values that are not finite")
