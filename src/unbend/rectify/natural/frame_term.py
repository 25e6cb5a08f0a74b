"""The part of the mesh's energy that makes the source fill the output's rectangle, with its content inside."""

from dataclasses import dataclass

import numpy as np

from unbend.rectify.natural import weights
from unbend.rectify.natural.least_squares import Residuals
from unbend.rectify.natural.sampling import PEOPLE, SAMPLES_PER_CELL, ContentSamples
from unbend.rectify.natural.spline import compute_derivatives
from unbend.rectify.natural.terms import VALUE

# The cost of a unit of blank area, at the first step and at the last. A low one at first lets the mesh move freely.
BLANK_COSTS = (1.4, 25.0)
# In half diagonals: below this distance from the rectangle a cost is quadratic, at the first step and at the last.
SOFT_DISTANCES = (0.05, 0.001)
CORNER_LENGTH = 0.3  # How much outline, in half diagonals, the point nearest to a corner counts for.
CONTENT_SOFT_DISTANCE, HOLD_DISTANCE = 0.03, 0.01
INSET_CELLS = 0.5 / SAMPLES_PER_CELL
WHOLE_LOSS_FACTOR = 20.0
# This outer fraction of an image circle's radius counts for less. It is trimmed if the circle is most of the outline
# and few of the samples there are on people.
CIRCLE_EDGE_FRACTION, CIRCLE_LOSS_FACTOR = 0.12, 0.1
MIN_CIRCULAR_FRACTION, EDGE_PEOPLE_FRACTION = 0.75, 0.04


@dataclass(frozen=True, eq=False)
class FrameTerm:
    """Fits the grid points `outline` to the rectangle `center` ± `half_size`, and keeps `points` inside it.

    `outline_costs` are per unit of area lost next to each outline point, and `point_weights` per squared distance.
    """

    center: complex
    half_size: complex
    outline: np.ndarray
    outline_costs: np.ndarray
    points: np.ndarray
    point_weights: np.ndarray

    def linearize(self, controls: np.ndarray, progress: float) -> list[Residuals]:
        """Return the residuals for `controls`, at a `progress` of the solver from 0 to 1."""
        unit = abs(self.half_size)
        blank_cost, softness = (first * (last / first) ** progress for first, last in (BLANK_COSTS, SOFT_DISTANCES))
        excess, normals = self._measure_excess(controls, self.outline)
        spacing = np.abs(np.roll(self.outline, 1) - self.outline) / unit
        # Each point is drawn to its nearest side, and the one that reaches furthest into a corner to both sides.
        lengths = spacing * (excess >= excess[::-1])
        quadrants = normals.sum(axis=0)
        corners = [np.where(quadrants == quadrant, excess.min(axis=0), -np.inf).argmax() for quadrant in set(quadrants)]
        lengths[:, corners] = CORNER_LENGTH
        # Reweighted least squares for a cost that is linear in the distance, with another slope on each side.
        distances = np.maximum(np.abs(excess), softness)
        inner_costs = np.maximum(blank_cost, self.outline_costs)
        targets = distances * (inner_costs - self.outline_costs) / (inner_costs + self.outline_costs)
        row_weights = lengths * (inner_costs + self.outline_costs) / (4 * distances)
        terms = self._build_residuals(self.outline, excess - targets, normals, row_weights)

        excess, normals = self._measure_excess(controls, self.points)
        excess += INSET_CELLS / unit
        # Late steps hold the points that are just inside, which would otherwise alternate between in and out.
        is_active = excess > -HOLD_DISTANCE * progress
        row_weights = self.point_weights * is_active / (1 + np.abs(excess) / CONTENT_SOFT_DISTANCE)
        return terms + self._build_residuals(self.points, excess.clip(0), normals, row_weights)

    def _measure_excess(self, controls: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return (2, n) half diagonals by which `points` lie outside the rectangle in x and y, and outward normals."""
        offsets = compute_derivatives(controls, points, 3)[:, 0] - self.center
        coordinates = np.stack([offsets.real, offsets.imag])
        excess = (np.abs(coordinates) - [[self.half_size.real], [self.half_size.imag]]) / abs(self.half_size)
        return excess, np.copysign(1, coordinates) * [[1], [1j]]

    def _build_residuals(
        self, points: np.ndarray, values: np.ndarray, normals: np.ndarray, row_weights: np.ndarray
    ) -> list[Residuals]:
        is_active = row_weights > 0
        gradients = normals[is_active].conj()[:, None] * VALUE / abs(self.half_size)
        return [Residuals(np.stack([points, points])[is_active], values[is_active], gradients, row_weights[is_active])]


def build_frame_term(samples: ContentSamples, *, is_upright: bool, keeps_whole: bool) -> FrameTerm:
    """Return the term for `samples`. With `keeps_whole`, losing any part of the source is costly."""
    layout, outline = samples.layout, samples.layout.outline
    outline_features = samples.sample_features(outline + (layout.center - outline) * 0.02)[0]
    outline_features[:, PEOPLE] *= samples.crowd_factor
    features = samples.features * samples.is_valid[:, None]
    if (circle := layout.reprojection.area.circle) and not keeps_whole:
        # The edge of an image circle is soft and dark, and not worth stretching into the corners.
        is_on_edge, is_near_edge = (
            circle.compute_signed_distance(layout.to_pixels(points)[0]) < fraction * circle.radius_px
            for points, fraction in ((outline, 0.001), (samples.points, CIRCLE_EDGE_FRACTION))
        )
        outline_features[is_on_edge, :PEOPLE] *= CIRCLE_LOSS_FACTOR
        features[is_near_edge, :PEOPLE] *= CIRCLE_LOSS_FACTOR
        people_count = (features[is_near_edge, PEOPLE] > 0.8 * samples.crowd_factor).sum()
        if is_on_edge.mean() > MIN_CIRCULAR_FRACTION and people_count <= EDGE_PEOPLE_FRACTION * is_near_edge.sum():
            outline = outline + (layout.center - outline) * CIRCLE_EDGE_FRACTION * is_on_edge
    loss = weights.UPRIGHT_LOSS if is_upright and not keeps_whole else weights.LOSS
    costs = outline_features @ loss * (WHOLE_LOSS_FACTOR if keeps_whole else 1)
    point_weights = features @ (weights.UPRIGHT_RETENTION if is_upright else weights.RETENTION) * samples.sample_area
    return FrameTerm(layout.center, layout.half_size, outline, costs, samples.points, point_weights)
