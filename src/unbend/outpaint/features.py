"""The features for patch matching, at any bit depth and channel count: three colour components and roughness."""

from dataclasses import dataclass

import cv2
import numpy as np

from unbend.outpaint.simd import COLOUR_COUNT, LANE_COUNT
from unbend.outpaint.weighted_image import WeightedImage, blur_weighted

SAMPLE_COUNT = 20_000  # Enough pixels to estimate the principal components.
# A smooth patch has the lowest error against any uncertain estimate. These weights penalise the lack of texture more.
GRAIN_WEIGHT = 0.45
COARSE_TEXTURE_WEIGHT = 2.3
COARSE_TEXTURE_SIDE_PX = 160  # At this size windows, rocks and branches are a few pixels across.


@dataclass(frozen=True)
class ColorPca:
    """The leading principal components of an image's channels, scaled so that each channel's range is about 1."""

    mean: np.ndarray  # (C,)
    axes: np.ndarray  # (C, LANE_COUNT): orthonormal columns, padded with zero columns
    value_scale: float

    @classmethod
    def from_image(cls, image: WeightedImage) -> ColorPca:
        """Fit the components to the known pixels of `image`."""
        known = np.flatnonzero(image.coverage > 0)
        samples = image.values.reshape(-1, image.values.shape[2])[known[:: len(known) // SAMPLE_COUNT + 1]]
        mean = samples.mean(axis=0, dtype=np.float64)
        centred = samples - mean
        components = np.linalg.eigh(centred.T @ centred)[1][:, ::-1][:, :COLOUR_COUNT]
        axes = np.pad(components, ((0, 0), (0, LANE_COUNT - components.shape[1])))
        # The sun in an HDR image must not set the scale, and a nearly constant image must not make it zero.
        robust_range = np.ptp(np.percentile(centred, [0.2, 99.8], axis=0), axis=0).max()
        return cls(mean, axes, float(max(robust_range, np.ptp(image.values) / 1000)) or 1.0)

    def encode(self, values: np.ndarray) -> np.ndarray:
        """Project (H, W, C) `values` to (H, W, LANE_COUNT) features with zero roughness."""
        return cv2.transform(values, np.column_stack([self.axes.T, -self.mean @ self.axes]) / self.value_scale)

    def decode(self, features: np.ndarray) -> np.ndarray:
        """Reconstruct (H, W, C) values from (H, W, LANE_COUNT) `features`."""
        values = cv2.transform(features, np.column_stack([self.axes * self.value_scale, self.mean]))
        return values.reshape(*features.shape[:2], -1)


def compute_features(image: WeightedImage, pca: ColorPca) -> tuple[WeightedImage, np.ndarray]:
    """Return the (H, W, LANE_COUNT) features of `image`, and its (H, W) grain.

    Downsampling preserves roughness, so a coarse level still distinguishes grass from a green wall, and sharp from
    blurred.
    """
    features = pca.encode(image.values)
    brightness = cv2.extractChannel(features, 0)
    known = (image.coverage > 0).astype(np.float32)
    grain = _measure_grain(brightness, known)
    # The square root keeps faint grain significant relative to strong edges.
    coarse_texture = _measure_coarse_texture(brightness, known)
    features[..., COLOUR_COUNT] = GRAIN_WEIGHT * np.sqrt(grain) + COARSE_TEXTURE_WEIGHT * coarse_texture
    return WeightedImage(features, image.coverage), grain


def _measure_grain(brightness: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Return the (H, W) local contrast between adjacent pixels."""
    interior = cv2.erode(known, np.ones((3, 3), np.uint8))
    return blur_weighted(np.abs(brightness - cv2.blur(brightness, (3, 3))), interior, 1.4)


def _measure_coarse_texture(brightness: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Return the (H, W) contrast at object scale, in regions that are textured throughout."""
    reduction = max(1.0, known.size**0.5 / COARSE_TEXTURE_SIDE_PX)
    size = [max(1, round(side / reduction)) for side in known.shape[::-1]]
    sums, weights = (cv2.resize(plane, size, interpolation=cv2.INTER_AREA) for plane in (brightness * known, known))
    downsampled = sums / np.maximum(weights, 1e-6)
    contrast = blur_weighted(np.abs(downsampled - blur_weighted(downsampled, weights, 2)), weights, 1.5)
    # Erosion removes isolated edges, which would otherwise be measured as texture.
    contrast = cv2.erode(np.where(weights > 0, contrast, contrast.max()), np.ones((5, 5), np.uint8))
    return cv2.resize(blur_weighted(contrast, weights, 1), known.shape[::-1])
