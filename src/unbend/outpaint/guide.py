"""The synthesis guide: a complete low-resolution image of the frame, with which each synthesis step is blended."""

from dataclasses import dataclass

import cv2
import numpy as np

from unbend.outpaint.features import ColorPca
from unbend.outpaint.generator import GeneratorOutput
from unbend.outpaint.geometry import ImageGeometry
from unbend.outpaint.simd import COLOUR_COUNT
from unbend.outpaint.sketch import draw_extrapolated_edges
from unbend.outpaint.smooth import extrapolate_gradients, interpolate_membrane
from unbend.outpaint.weighted_image import (
    WeightedImage,
    blur_weighted,
    downsample_image,
    multiply_pixels,
    resize_per_axis,
    upsample_image,
)

MAX_GUIDE_PIXELS = 200_000  # At higher resolutions edges fragment into texture, and ray casting is slow.
MAX_GRADIENT_PIXELS = 12_000  # At this resolution grain has averaged out of a gradient.
# A weight is the fraction of the difference from the guide that is added to the image after each vote.
HIGH_WEIGHT = 0.9  # Along extrapolated edges, and everywhere in a guide that the caller supplies.
LOW_WEIGHT = 0.16  # Elsewhere. A lower weight duplicates objects; a higher one blurs skies with the membrane.
ROUGHNESS_WEIGHT = 0.2  # Keeps texture from decaying with distance from the known region.
CLUTTER_SIGMA, CLUTTER_DEPTH = 0.15, 0.08  # As fractions of the frame.
MIN_ROUGHNESS = 0.01
# Near the boundary the generator extrapolates edges accurately. Further out it regresses to the mean.
BOUNDARY_CONFIDENCE = 0.95
CONFIDENCE_DECAY_PX = 10  # In pixels of the generator's output.
MIN_SHARPNESS = 0.5  # A prediction of lower sharpness would smooth the texture away.
LARGE_ERROR = 0.13  # A mean of, say, sky and rock is a blur; at this error patch matching selects one mode.


@dataclass(frozen=True)
class SynthesisGuide:
    """Arrays are (H, W, LANE_COUNT), at the size of pyramid level `level_index`."""

    level_index: int
    features: np.ndarray
    weight: np.ndarray  # On this level and coarser ones.
    fine_weight: np.ndarray  # On finer levels, where it corrects only the frequencies that the guide resolves.

    def resample_features(self, level_index: int, shape: tuple[int, ...]) -> np.ndarray:
        """Return the features resampled to pyramid level `level_index`, whose shape is `shape`."""
        return _resample_level(self.features, self.level_index, level_index, shape)

    def compute_correction(self, image: np.ndarray, level_index: int) -> np.ndarray:
        """Return the term to add to `image`, of pyramid level `level_index`, to blend it towards the guide."""
        if level_index >= self.level_index:
            weight = _resample_level(self.weight, self.level_index, level_index, image.shape)
            return weight * (self.resample_features(level_index, image.shape) - image)
        residual = self.features - _resample_level(image, level_index, self.level_index, self.features.shape)
        return _resample_level(self.fine_weight * residual, self.level_index, level_index, image.shape)


def build_geometric_guide(pyramid: list[WeightedImage], geometry: ImageGeometry) -> SynthesisGuide:
    """Return a guide of extrapolated edges, with a membrane between them that continues uniform gradients."""
    level_index = _find_finest_level(pyramid, MAX_GUIDE_PIXELS)
    level = pyramid[level_index]
    sketch = draw_extrapolated_edges(level, geometry)
    confidence = sketch.coverage * (level.coverage == 0)
    gradient_index = _find_finest_level(pyramid, MAX_GRADIENT_PIXELS)
    gradient_term = _resample_level(
        extrapolate_gradients(pyramid[gradient_index]), gradient_index, level_index, level.values.shape
    )
    gradient_term[..., COLOUR_COUNT] = 0  # Roughness must stay non-negative.
    features = interpolate_membrane(sketch) + multiply_pixels(gradient_term, 1 - sketch.coverage)
    clutter = _resample_level(_compute_clutter(pyramid[gradient_index]), gradient_index, level_index, features.shape)
    features[..., COLOUR_COUNT] -= clutter[..., 0] * features[..., COLOUR_COUNT] * (1 - sketch.coverage)
    weight = _raise_weight(LOW_WEIGHT, confidence)
    fine_weight = HIGH_WEIGHT * confidence**2
    return SynthesisGuide(
        level_index,
        features,
        cv2.merge([weight] * COLOUR_COUNT + [np.maximum(weight, ROUGHNESS_WEIGHT)]),
        cv2.merge([fine_weight] * COLOUR_COUNT + [np.zeros_like(weight)]),
    )


def merge_generator_output(
    guide: SynthesisGuide, prediction: GeneratorOutput, pca: ColorPca, pyramid: list[WeightedImage]
) -> SynthesisGuide:
    """Return `guide` with the colours of `prediction` between its edges, weighted by the generator's confidence."""
    shape = guide.features.shape[:2]
    frame_shape = np.divide(pyramid[0].coverage.shape, 2**guide.level_index)
    guide_features = resample_guide(
        guide.features, np.multiply(prediction.error.shape, shape) / frame_shape, prediction.error.shape
    )
    difference = resample_guide(pca.encode(prediction.values) - guide_features, frame_shape, shape)
    difference[..., COLOUR_COUNT] = 0
    # The generator blurs every edge, so a long straight edge takes precedence.
    confidence = np.sqrt(guide.fine_weight[..., 0] / HIGH_WEIGHT)
    features = guide.features + multiply_pixels(difference, 1 - confidence**4)

    distance_px = cv2.distanceTransform((prediction.known == 0).view(np.uint8), cv2.DIST_L2, 3)
    sharpness = np.minimum(prediction.sharpness / MIN_SHARPNESS, 1)
    # An enlarged prediction is softer than the image, and is followed less far.
    enlargement = max(1.0, pyramid[0].coverage.size / distance_px.size) ** 0.5
    generator_confidence = BOUNDARY_CONFIDENCE * np.exp(-distance_px * enlargement / CONFIDENCE_DECAY_PX) * sharpness
    weight = _raise_weight(LOW_WEIGHT / (1 + (prediction.error / LARGE_ERROR) ** 2), generator_confidence)
    weight = _raise_weight(resample_guide(weight, frame_shape, shape)[..., 0], confidence)
    return SynthesisGuide(
        guide.level_index,
        features,
        cv2.merge([weight] * COLOUR_COUNT + [guide.weight[..., COLOUR_COUNT]]),
        guide.fine_weight,
    )


def build_image_guide(guide: np.ndarray, pyramid: list[WeightedImage], frame_shape: np.ndarray) -> SynthesisGuide:
    """Return a guide with the colours of the caller's `guide`, given as (h, w, LANE_COUNT) features.

    `frame_shape` is the fractional (height, width) of the frame at the finest level.
    """
    level_index = _find_finest_level(pyramid, 2 * guide.shape[0] * guide.shape[1])
    level = pyramid[level_index]
    colours = resample_guide(guide, frame_shape / 2**level_index, level.coverage.shape)
    # The caller's guide has no roughness: it is initialised from the known region, then updated by voting.
    features = np.dstack([colours[..., :COLOUR_COUNT], interpolate_membrane(level)[..., COLOUR_COUNT]])
    weight = np.zeros_like(features)
    weight[..., :COLOUR_COUNT] = HIGH_WEIGHT
    return SynthesisGuide(level_index, features, weight, weight)


def resample_guide(guide: np.ndarray, frame_shape: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Resample `guide` to (*shape, C), aligned with the fractional (height, width) `frame_shape`.

    The two differ because a level's last blocks extend past the frame.
    """
    downsampled = resize_per_axis(guide, tuple(np.minimum(guide.shape[:2], shape)[::-1]))
    step_y, step_x = np.divide(downsampled.shape[:2], frame_shape)
    transform = np.array([[step_x, 0, (step_x - 1) / 2], [0, step_y, (step_y - 1) / 2]])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    fitted = cv2.warpAffine(downsampled, transform, shape[::-1], flags=flags, borderMode=cv2.BORDER_REPLICATE)
    return fitted.reshape(*shape, -1)


def _compute_clutter(level: WeightedImage) -> np.ndarray:
    """Return (H, W, 1): the fraction of the extrapolated roughness that is due to objects, which end near the boundary.

    Deep in the border, the smoother part of the wider boundary is the safer guess: the road, and not the cars on it.
    """
    is_known, side_px = level.coverage > 0, level.coverage.size**0.5
    roughness = level.values[..., COLOUR_COUNT] + MIN_ROUGHNESS
    boundary = (is_known & (cv2.distanceTransform(is_known.view(np.uint8), cv2.DIST_L2, 3) < 2)).astype(np.float32)
    smoothest = blur_weighted(roughness**-3, boundary, CLUTTER_SIGMA * side_px).clip(1e-6) ** (-1 / 3)
    nearest = interpolate_membrane(WeightedImage(roughness[..., None], level.coverage))[..., 0]
    depth = cv2.distanceTransform((~is_known).view(np.uint8), cv2.DIST_L2, 3) / side_px
    return (np.clip(1 - smoothest / nearest, 0, 1) * np.clip(depth / CLUTTER_DEPTH, 0, 1))[..., None]


def _raise_weight(weight: np.ndarray | float, confidence: np.ndarray) -> np.ndarray:
    return weight + (HIGH_WEIGHT - weight) * confidence


def _find_finest_level(pyramid: list[WeightedImage], max_pixel_count: int) -> int:
    return sum(level.coverage.size > max_pixel_count for level in pyramid[:-1])


def _resample_level(image: np.ndarray, level_index: int, target_index: int, shape: tuple[int, ...]) -> np.ndarray:
    for _ in range(level_index, target_index):
        image = downsample_image(image)
    for _ in range(target_index, level_index):
        image = upsample_image(image, shape)
    return image
