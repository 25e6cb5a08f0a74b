"""The cost of copying from one part of the image to another: low if the source resembles the target's surroundings."""

import cv2
import numpy as np

from unbend.outpaint.geometry import ImageGeometry
from unbend.outpaint.weighted_image import WeightedImage

MAX_CELL_COUNT = 1400  # The table has this many rows and columns.
COLOUR_WEIGHT = 0.3  # Of the squared distance between two cells; the learned features have the rest.
TEMPERATURE = 0.15  # A source must resemble any one part of the nearby boundary, not their mean.
DISTANCE_EXPONENT = 4
FREE_EXCESS = 0.2  # In units of the mean squared distance between cells.
DISSIMILARITY_COST = 20.0
# As a sine. Ground and sky this far from the horizon are not filled from much nearer to it than their boundary is.
HORIZON_MARGIN, HORIZON_COST = 0.25, 10.0


def compute_copy_costs(features: WeightedImage, embedding: np.ndarray, geometry: ImageGeometry) -> np.ndarray:
    """Return (h, w, h, w) factors of at least 1, indexed by the target's cell and then the source's.

    `features` are the patch features, and `embedding` (any height, any width, C) the segmenter's of the same frame.
    """
    reduction = max(1.0, (features.coverage.size / MAX_CELL_COUNT) ** 0.5)
    size = tuple(max(1, round(side / reduction)) for side in features.coverage.shape[::-1])
    cells = features.resize(size)
    is_known = cells.coverage > cells.coverage.max() / 2
    is_boundary = is_known & cv2.dilate((cells.coverage < 1).view(np.uint8), np.ones((3, 3), np.uint8)).view(bool)
    descriptors = np.hstack(
        [
            _standardize(cv2.resize(embedding, size), is_known) * (1 - COLOUR_WEIGHT) ** 0.5,
            _standardize(cells.values, is_known) * COLOUR_WEIGHT**0.5,
        ]
    )
    points = np.indices(size[::-1], np.float32).reshape(2, -1).T
    targets, boundary = np.flatnonzero(cells.coverage < 1), np.flatnonzero(is_boundary)
    costs = np.ones((len(points), len(points)), np.float32)
    if len(boundary):
        proximity = (1 + _compute_squared_distances(points[targets], points[boundary])) ** (-DISTANCE_EXPONENT / 2)
        similarity = np.exp(-_compute_squared_distances(descriptors[boundary], descriptors).clip(0, 8) / TEMPERATURE)
        distances = -TEMPERATURE * np.log(proximity @ similarity + 1e-30)
        excess = distances - distances[:, is_known.ravel()].min(axis=1, keepdims=True)
        sines = geometry.compute_elevation_sines(is_known.shape).ravel().astype(np.float32)
        boundary_sines = proximity @ sines[boundary] / proximity.sum(axis=1)
        approach = np.sign(sines[targets, None]) * (boundary_sines[:, None] - sines)
        crossing = np.clip(approach / HORIZON_MARGIN - 0.3, 0, 1) * np.clip(
            np.abs(sines[targets, None]) / HORIZON_MARGIN - 1, 0, 1
        )
        costs[targets] += DISSIMILARITY_COST * np.maximum(excess - FREE_EXCESS, 0) ** 2 + HORIZON_COST * crossing
    return costs.reshape(*is_known.shape, *is_known.shape)


def relax_copy_costs(costs: np.ndarray, confidence: np.ndarray) -> np.ndarray:
    """Return `costs`, lowered for targets where the guide has a `confidence` near 1, as along an extrapolated edge."""
    size = costs.shape[1::-1]
    kernel = np.ones([-(-side // count) for side, count in zip(confidence.shape, costs.shape, strict=False)], np.uint8)
    weights = (1 - cv2.resize(cv2.dilate(confidence, kernel), size).clip(0, 1)) ** 2
    return 1 + (costs - 1) * weights[..., None, None]


def _standardize(values: np.ndarray, is_known: np.ndarray) -> np.ndarray:
    """Return (h * w, C) descriptors whose mean squared distance between known cells is 1."""
    centered = values.reshape(*is_known.shape, -1) - values[is_known].mean(axis=0)
    return centered.reshape(is_known.size, -1) / np.sqrt(2 * np.square(centered[is_known]).sum(axis=1).mean() + 1e-6)


def _compute_squared_distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.square(first).sum(axis=1)[:, None] + np.square(second).sum(axis=1) - 2 * first @ second.T
