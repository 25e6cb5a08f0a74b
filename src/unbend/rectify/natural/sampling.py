"""An image's content, sampled on the mesh's grid."""

from dataclasses import replace

import numpy as np

from unbend.rectify.content import SceneContent
from unbend.rectify.natural.layout import Layout
from unbend.rectify.natural.projection import to_complex
from unbend.rectify.natural.terms import Ratio
from unbend.rectify.natural.weights import AreaWeights

SAMPLES_PER_CELL = 2
BASE, DETAIL, PEOPLE, CAPTIONS = range(4)  # The columns of a feature array, in the order of `AreaWeights`.
# People who cover much more of the image than this cannot be as rigid as one figure, or nothing could be straight.
CROWD_FRACTION = 0.05
STEP_CELLS = 0.01  # Of finite differences.


class ContentSamples:
    """`content` at evenly spaced grid `points`, with their (n, 4) `features` and whether each `is_valid` in the source.

    `unit` is the output's half diagonal in cells, and `sample_area` one point's area in those units squared.
    """

    def __init__(self, layout: Layout, content: SceneContent, strength: float) -> None:
        self.layout, self.content, self.strength = layout, content, strength
        self.unit = abs(layout.half_size)
        self.sample_area = (SAMPLES_PER_CELL * self.unit) ** -2
        self.points = layout.grid.sample_cells(SAMPLES_PER_CELL)
        self.features, self.is_valid = self.sample_features(self.points)
        self.crowd_factor = (1 + self.features[:, PEOPLE].mean() / CROWD_FRACTION) ** -0.7
        self.features[:, PEOPLE] *= self.crowd_factor

    def sample_features(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return (n, 4) factors for `AreaWeights`, and which of the (n,) grid points show the scene."""
        content, (pixels, is_valid) = self.content, self.layout.to_pixels(points)
        maps = content.detail, content.people**2, content.captions
        columns = (content.sample_map(values, pixels) * is_valid for values in maps)
        return np.column_stack([np.ones(len(points)), *columns]), is_valid

    def compute_weights(self, weights: AreaWeights, outside_factor: float = 0.0) -> np.ndarray:
        """Return the (n,) weight of each of `points`, times `outside_factor` for those outside the source."""
        return self.features @ weights * np.where(self.is_valid, 1, outside_factor) * self.sample_area

    def blend_targets(self, *terms: Ratio) -> list[Ratio]:
        """Return `terms`, which share their points, with targets that reach the source's own values at strength 0.

        A caption was drawn on the source and not seen through the lens, so its strength is always 0.
        """
        points = terms[0].points
        if self.strength == 1 and not self.content.captions.any():
            return list(terms)
        fractions = 1 - self.strength * (1 - self.sample_features(points)[0][:, CAPTIONS])
        indices = np.flatnonzero(fractions)
        offsets = STEP_CELLS * np.array([0, 1, -1, 1j, -1j, 1 + 1j, -1 - 1j])
        pixels, is_valid = self.layout.to_pixels((points[indices] + offsets[:, None]).ravel())
        value, right, left, down, up, ahead, behind = to_complex(pixels).reshape(7, len(indices)) / STEP_CELLS
        dxx, dyy = (right - 2 * value + left) / STEP_CELLS, (down - 2 * value + up) / STEP_CELLS
        dxy = ((ahead - 2 * value + behind) / STEP_CELLS - dxx - dyy) / 2
        is_valid = is_valid.reshape(7, len(indices)).all(axis=0)
        source = np.tile([0, 1, 1j, 0, 0, 0], (len(points), 1))
        source[indices[is_valid], 1:] = np.column_stack([(right - left) / 2, (down - up) / 2, dxx, dxy, dyy])[is_valid]
        fractions[indices[~is_valid]] = 0
        return [replace(term, targets=fractions * term.evaluate(source)) for term in terms]
