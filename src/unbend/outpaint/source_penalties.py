"""Penalties on source patches that contain people, text or rare colours, or whose grain differs from the target's."""

from typing import NamedTuple

import cv2
import numpy as np

from unbend.outpaint.affinity import compute_copy_costs
from unbend.outpaint.geometry import ImageGeometry
from unbend.outpaint.people import find_excluded_people
from unbend.outpaint.segmentation import segment_people_and_text
from unbend.outpaint.simd import PATCH_PX
from unbend.outpaint.smooth import interpolate_membrane
from unbend.outpaint.weighted_image import WeightedImage, find_nearest_known, multiply_pixels, resize_per_axis

# The channels of the penalty maps.
PENALTY, ALLOWANCE, HIGH_GRAIN, LOW_GRAIN, EXCLUSION = range(5)
EXCLUSION_COST, EXCLUSION_EXPONENT = 1000.0, 4  # Finite, so that an image of nothing but a face still has sources.
MAX_MAP_PIXELS = 70_000
TEXT_PENALTY = 4.0  # Far above any allowance, so that a word cut by the border is not continued.
MAX_ALLOWANCE = 0.8  # Even where a person is continued, such a source must match clearly better than others.
ALLOWANCE_GAIN = 2.0  # The allowance saturates once people cover 40% of the nearby boundary.
CHROMA_STEP = 0.05  # The histogram's bin width, in R - G and B - G.
RARE_FRACTION = 0.003  # A colour is rare if less of the image than this is within one bin of it.
RARE_DILATION_PX = 7  # In map pixels. Dilation extends a helmet's penalty to the person who wears it.
MIN_GRAIN = 1 / 255


class SourceCosts(NamedTuple):
    """What a source patch costs, beyond its matching error.

    Attributes:
        penalty_maps: (h, w, 5): the penalty as a source, the allowance as a target, the grain's mean square and mean
            log, and whether a source is excluded. The allowance offsets the penalty where the border cuts a person,
            whose clothing can only be continued from itself.
        copy_costs: See `compute_copy_costs`.
    """

    penalty_maps: np.ndarray
    copy_costs: np.ndarray


def compute_source_costs(
    rgb: WeightedImage, features: WeightedImage, grain: np.ndarray, geometry: ImageGeometry, factor: int
) -> SourceCosts:
    """Return the costs for `rgb`, its patch `features` and (H, W) `grain`. The full image is `factor` times larger."""
    reduction = max(1.0, (rgb.coverage.size / MAX_MAP_PIXELS) ** 0.5)
    size = tuple(max(1, round(side / reduction)) for side in rgb.coverage.shape[::-1])
    small_rgb = rgb.resize(size)
    scores, embedding = segment_people_and_text(
        _reflect_into_missing(rgb, small_rgb), factor, is_steep=geometry.is_steep
    )
    people, text = cv2.split((resize_per_axis(scores, size) > 0).astype(np.float32))
    is_excluded = find_excluded_people(people > 0, small_rgb)
    people = np.maximum(people, _find_rare_colours(small_rgb))
    # Where sky meets a ridge, either may continue: the mean square follows the ridge, and the mean log the sky.
    grain = grain + MIN_GRAIN
    grain_moments = WeightedImage(cv2.merge([np.square(grain), np.log(grain)]), rgb.coverage).resize(size).values
    people_and_grain = WeightedImage(np.dstack([people, grain_moments[..., 0]]), small_rgb.coverage)
    nearby_people, mean_square = cv2.split(interpolate_membrane(people_and_grain))
    # Exclude penalised regions, whose grain would otherwise favour sources in them.
    background_weights = small_rgb.coverage * np.maximum(1 - people - text, 1e-3)
    mean_log = interpolate_membrane(WeightedImage(grain_moments[..., 1:], background_weights))[..., 0]
    allowance = np.minimum(ALLOWANCE_GAIN * nearby_people, MAX_ALLOWANCE)
    maps = [np.maximum(people, TEXT_PENALTY * text), allowance, mean_square, mean_log, is_excluded]
    return SourceCosts(np.dstack(maps).astype(np.float32), compute_copy_costs(features, embedding, geometry))


def _reflect_into_missing(rgb: WeightedImage, small_rgb: WeightedImage) -> np.ndarray:
    """Return the values of `rgb`, mirrored at the boundary, so that the network sees no edge or blur there."""
    is_missing = small_rgb.coverage < small_rgb.coverage.max()
    points = np.indices(is_missing.shape, np.float32)[::-1].transpose(1, 2, 0)
    nearest = points.reshape(-1, 2)[find_nearest_known(~is_missing)[1]]
    shape = rgb.coverage.shape
    shifts = cv2.blur(2 * (nearest - points), (5, 5)) * np.divide(shape, is_missing.shape, dtype=np.float32)[::-1]
    extended = rgb.values + multiply_pixels(
        resize_per_axis(interpolate_membrane(small_rgb), shape[::-1]), rgb.coverage == 0
    )
    flags = cv2.INTER_NEAREST | cv2.WARP_RELATIVE_MAP
    reflected = cv2.remap(extended, cv2.resize(shifts, shape[::-1]), None, flags, borderMode=cv2.BORDER_REFLECT)
    return cv2.copyTo(rgb.values, (rgb.coverage > 0).view(np.uint8), reflected)


def _find_rare_colours(rgb: WeightedImage) -> np.ndarray:
    """Return a dilated uint8 mask of the colours that are rare in `rgb`. Duplicates of them are conspicuous."""
    chroma = np.round((rgb.values[..., ::2] - rgb.values[..., 1:2] + 1) / CHROMA_STEP).astype(np.intp)
    side = round(2 / CHROMA_STEP) + 1
    bins = chroma[..., 0] * side + chroma[..., 1]
    counts = np.bincount(bins.ravel(), rgb.coverage.ravel(), side**2).reshape(side, side)
    fractions = cv2.boxFilter(counts / counts.sum(), -1, (3, 3), normalize=False).ravel()
    is_rare = (fractions[bins] < RARE_FRACTION) & (rgb.coverage > 0)
    return cv2.dilate(is_rare.view(np.uint8), np.ones((RARE_DILATION_PX, RARE_DILATION_PX), np.uint8))


def average_penalty_maps(penalty_maps: np.ndarray, shape: tuple[int, ...], margin: int) -> np.ndarray:
    """Return the mean of `penalty_maps` over each patch of a level of `shape`, with grain on a log scale."""
    padded = cv2.copyMakeBorder(
        resize_per_axis(penalty_maps, shape[::-1]), margin, margin, margin, margin, cv2.BORDER_REPLICATE
    )
    means = cv2.blur(padded, (PATCH_PX, PATCH_PX), anchor=(0, 0))
    means[..., HIGH_GRAIN] = np.log(np.maximum(means[..., HIGH_GRAIN], MIN_GRAIN**2)) / 2
    # The two means diverge where the grain is mixed; there a smooth source is as likely as a textured one.
    means[..., LOW_GRAIN] -= np.maximum(means[..., HIGH_GRAIN] - means[..., LOW_GRAIN], 0)
    # A coarse patch that barely overlaps a face is replaced on a finer level.
    means[..., EXCLUSION] = EXCLUSION_COST * means[..., EXCLUSION] ** EXCLUSION_EXPONENT
    return means
