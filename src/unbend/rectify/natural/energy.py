"""The mesh's energy: the shape, smoothness and size of each part, its lines, and its fit to the frame."""

from dataclasses import replace

import numpy as np

from unbend.rectify.natural import weights
from unbend.rectify.natural.frame_term import build_frame_term
from unbend.rectify.natural.least_squares import Residuals
from unbend.rectify.natural.line_terms import (
    build_caption_term,
    build_edge_term,
    build_gravity_terms,
    build_pencil_term,
)
from unbend.rectify.natural.sampling import ContentSamples
from unbend.rectify.natural.spline import compute_derivatives
from unbend.rectify.natural.terms import DXX, DXY, DYY, SHEAR, SIMILARITY, VALUE, Logarithm, Ratio

CENTER_RADIUS = 0.2  # In half diagonals.
SATURATED_LINE_ENERGY = 2.0
OUTSIDE_FACTOR = 0.3  # The grid outside the source only has to stay regular.
# That of a 150° full-frame fisheye, on the stereographic plane. Wider images have long lines that must bend smoothly.
WIDE_HALF_DIAGONAL = 1.7


class Energy:
    """The terms for `samples`.

    Args:
        samples: The image's content on the grid.
        marked_lines: (m, 2, 3) end rays of lines that the user wants straight, in the output's axes.
        up: The unit vector of a trusted vertical, in the output's axes, or None.
        is_upright: Whether verticals must be parallel.
        keeps_whole: Whether losing any of the source is costly.
    """

    def __init__(
        self,
        samples: ContentSamples,
        marked_lines: np.ndarray,
        up: np.ndarray | None,
        *,
        is_upright: bool,
        keeps_whole: bool,
    ) -> None:
        self._samples, self._is_upright = samples, is_upright
        layout, points, unit = samples.layout, samples.points, samples.unit
        self.ripple_weight = weights.RIPPLE * unit**2 * max(1, unit * layout.grid.cell_size / WIDE_HALF_DIAGONAL) ** 4
        centrality = np.exp(-((np.abs(points - layout.center) / (CENTER_RADIUS * unit)) ** 2))
        centrality /= centrality.sum()
        shape = samples.compute_weights(weights.SHAPE, OUTSIDE_FACTOR) + weights.CENTER_SHAPE * centrality
        smoothness = samples.compute_weights(weights.SMOOTHNESS, OUTSIDE_FACTOR)
        self._shape, *self._smoothness = samples.blend_targets(
            Ratio(points, SHEAR, SIMILARITY, shape),
            *(Ratio(points, part * unit, SIMILARITY, smoothness) for part in (DXX, DXY * 2**0.5, DYY)),
        )
        scale_weights = samples.compute_weights(weights.SCALE) + weights.CENTER_SCALE * centrality
        self._scale = Logarithm(points, SIMILARITY, scale_weights, layout.center_scale)
        self._frame = build_frame_term(samples, is_upright=is_upright, keeps_whole=keeps_whole)
        self._lines: list[Ratio | Logarithm] = [build_edge_term(samples, marked_lines), build_caption_term(samples)]
        if samples.content.edges is None:
            pencils = zip(layout.grid.rotation, weights.ASSUMED_LINES, strict=True)
            self._lines += [build_pencil_term(samples, *pencil) for pencil in pencils]
        if up is not None:
            self._lines += build_gravity_terms(samples, up, is_upright=is_upright)

    def linearize(self, controls: np.ndarray, progress: float) -> list[Residuals]:
        """Return all residuals about `controls`, at a `progress` of the solver from 0 to 1."""
        derivatives = compute_derivatives(controls, self._samples.points)
        shape = self._shape.linearize(derivatives)
        # The mesh folds where the ratio of shear to similarity reaches 1, so the weight has a barrier there.
        shape = replace(shape, weights=shape.weights / (1 - np.abs(shape.values + self._shape.targets) ** 2) ** 2)
        terms = [shape, self._scale.linearize(derivatives), *(term.linearize(derivatives) for term in self._smoothness)]
        if not self._is_upright:
            terms.append(self._linearize_center(controls))
        terms += [term.select_imaginary() for term in terms]
        for line in self._lines:
            residuals = line.linearize(compute_derivatives(controls, line.points)).select_imaginary()
            # Lines that cannot all be straight would flatten the image, so each term's energy saturates.
            energy = residuals.weights @ residuals.values.real**2
            terms.append(replace(residuals, weights=residuals.weights / np.hypot(1, energy / SATURATED_LINE_ENERGY)))
        return terms + self._frame.linearize(controls, progress)

    def _linearize_center(self, controls: np.ndarray) -> Residuals:
        """Straight lines allow any perspective. Holding the composition's centre keeps the photographer's."""
        center, unit = np.array([self._samples.layout.center]), self._samples.unit
        offset = (compute_derivatives(controls, center, 3)[:, 0] - center) / unit
        return Residuals(center, offset, VALUE[None] / unit, np.array([weights.CENTER_POSITION]))
