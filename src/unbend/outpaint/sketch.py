"""The sketch: a purely geometric extrapolation into the missing region, and the generator's input."""

import numpy as np

from unbend.outpaint.geometry import FLAT, ImageGeometry
from unbend.outpaint.lines import extrapolate_edges
from unbend.outpaint.smooth import interpolate_membrane
from unbend.outpaint.weighted_image import WeightedImage


def draw_extrapolated_edges(image: WeightedImage, geometry: ImageGeometry) -> WeightedImage:
    """Return `image` with its straight edges extrapolated, and each pixel's confidence in 0..1 as its coverage."""
    edges, known = extrapolate_edges(image, geometry), image.coverage > 0
    return WeightedImage(np.where(known[..., None], image.values, edges.values), np.where(known, 1, edges.coverage))


def build_generator_input(rgb: WeightedImage, geometry: ImageGeometry = FLAT, *, is_sketched: bool) -> np.ndarray:
    """Return the generator's (H, W, 5) input: RGB in 0..1, the known mask, and the confidence.

    With `is_sketched`, missing pixels hold the sketch. Otherwise they keep the values of `rgb`.
    """
    if not is_sketched:
        return np.dstack([rgb.values, rgb.coverage, rgb.coverage])
    sketch = draw_extrapolated_edges(rgb, geometry)
    return np.dstack([interpolate_membrane(sketch), rgb.coverage > 0, sketch.coverage])
