"""Coarse-to-fine patch synthesis: on each level, search for patches, vote on pixels, and blend with the guide."""

import numpy as np

from unbend.outpaint.guide import SynthesisGuide
from unbend.outpaint.level import Level, compute_copy_cost_map, find_sources, make_level, strip_margin
from unbend.outpaint.search import inherit_offsets, randomise_offsets, search_patches
from unbend.outpaint.source_penalties import SourceCosts
from unbend.outpaint.vote import blend_seam, vote_pixels
from unbend.outpaint.weighted_image import WeightedImage, multiply_pixels, upsample_image

COARSEST_SIDE_PX = 48  # On a smaller level a patch contains whole objects, and duplicates them.
MIN_SOURCE_FRACTION = 0.02  # A level with fewer sources could only tile them.
INITIAL_SWEEP_COUNT = 4  # Enough for random offsets to find good matches.
# Indexed from the coarsest level; the last entries apply to all finer ones. The third level has about the generator's
# resolution, where patches need several iterations to converge on its edges. Finer levels only add detail.
ITERATION_COUNTS = (4, 6, 8, 3, 2, 1)
SEARCH_RADII_PX = (64, 32, 16, 8, 4, 2)
DISSIMILAR_COST_RANGE = (1.05, 2.0)


def build_pyramid(features: WeightedImage) -> list[WeightedImage]:
    """Return `features` and its successive 2x downsamplings, finest first."""
    pyramid = [features]
    while pyramid[-1].coverage.size >= (2 * COARSEST_SIDE_PX) ** 2:
        pyramid.append(pyramid[-1].downsample())
    return pyramid


def synthesise_pyramid(
    pyramid: list[WeightedImage], guide: SynthesisGuide, costs: SourceCosts, rng: np.random.Generator
) -> Level:
    """Return the finest level of `pyramid`, filled. That level must have at least one source patch."""
    coarsest = sum(bool(find_sources(level.coverage).mean() >= MIN_SOURCE_FRACTION) for level in pyramid[1:])
    level = make_level(pyramid[coarsest], guide.resample_features(coarsest, pyramid[coarsest].values.shape), costs)
    randomise_offsets(level, rng)
    for sweep_index in range(INITIAL_SWEEP_COUNT):
        search_patches(level, max(level.unknown.shape), sweep_index, rng)

    for level_index in range(coarsest, -1, -1):
        if level_index < coarsest:
            level = _upsample_level(level, pyramid[level_index], costs, rng)
        schedule_index = min(len(pyramid) - 1 - level_index, len(ITERATION_COUNTS) - 1)
        for sweep_index in range(ITERATION_COUNTS[schedule_index]):
            if level_index >= guide.level_index:
                _apply_guide(level, guide, level_index)
            search_patches(level, SEARCH_RADII_PX[schedule_index], sweep_index, rng)
            vote_pixels(level)
        _apply_guide(level, guide, level_index)
    blend_seam(level)
    return level


def _upsample_level(coarser: Level, features: WeightedImage, costs: SourceCosts, rng: np.random.Generator) -> Level:
    """Return the next finer level, initialised with the offsets of `coarser`."""
    level = make_level(features, upsample_image(strip_margin(coarser.image), features.values.shape), costs)
    inherit_offsets(level, coarser)
    search_patches(level, 0, 1, rng)
    vote_pixels(level)
    return level


def _apply_guide(level: Level, guide: SynthesisGuide, level_index: int) -> None:
    image = strip_margin(level.image)
    if level_index >= max(guide.level_index, 1):
        # Where no similar region holds a patch of this level, the guide is used until a finer level finds one.
        weights = np.interp(compute_copy_cost_map(level), DISSIMILAR_COST_RANGE, (0, 1)) * strip_margin(level.unknown)
        image += multiply_pixels(guide.resample_features(level_index, image.shape) - image, weights)
    image += multiply_pixels(guide.compute_correction(image, level_index), strip_margin(level.unknown))
