"""How straight, vertical and horizontal a rig makes a scene's lines. The overlap shows little of the lens curve."""

from dataclasses import dataclass, replace

import numpy as np

from unbend.calibration.line_likelihood import LineModel, compute_line_weights, predict_line_model
from unbend.calibration.lines import Lines, find_lines
from unbend.calibration.observation import ROUND_ARC_WEIGHT
from unbend.calibration.round_objects import find_round_arcs
from unbend.camera import ValidRegion
from unbend.camera.dual_fisheye import DualFisheye


@dataclass(frozen=True, eq=False)
class LensLines:
    """The lines of one lens, in pixels from `origin`, with their error model and (N,) weights."""

    lines: Lines
    origin: np.ndarray
    model: LineModel
    weights: np.ndarray

    @classmethod
    def detect(cls, grey: np.ndarray, area: ValidRegion) -> LensLines:
        """Detect the lines inside `area` in the (H, W) float32 frame `grey`."""
        circle = area.circle
        assert circle
        left, top, right, bottom = (round(bound + 0.5) for bound in (area.left, area.top, area.right, area.bottom))
        size = right - left, bottom - top
        local = ValidRegion.from_size(*size, replace(circle, cx=circle.cx - left, cy=circle.cy - top))
        lines = find_lines(grey[top:bottom, left:right], size, local)
        model, unit_px = predict_line_model(lines), np.sqrt(2) * circle.radius_px
        weights = compute_line_weights(lines, model, unit_px)
        weights[find_round_arcs(lines, unit_px)] *= ROUND_ARC_WEIGHT
        return cls(lines, np.array([left, top]), model, weights)

    def compute_errors(self, rig: DualFisheye, lens_index: int, directions: np.ndarray) -> np.ndarray:
        """Return (4, N) errors of the lines under lens `lens_index` of `rig`.

        The first row is each line's signed RMS deviation from a great circle, in its own pixels. The others are its
        angles, in radians, to the (3, 3) `directions`: the scene's vertical and two horizontals, in the rig's axes.
        """
        lines = self.lines
        if not len(lines):
            return np.zeros((4, 0))
        rays, stepped = rig.compute_rays(np.array([lines.knots, lines.knots + lines.normals]) + self.origin, lens_index)
        weighted, steps = rays * lines.counts[:, None], stepped - rays
        axes = np.linalg.eigh(np.add.reduceat(rays[:, :, None] * weighted[:, None], lines.starts))[1]
        normals, midpoints = axes[..., 0], axes[..., 2]
        normals *= np.where((normals * steps[lines.starts]).sum(axis=1, keepdims=True) < 0, -1, 1)
        knot_normals = np.repeat(normals, lines.knot_counts, axis=0)
        slopes = (knot_normals * steps).sum(axis=1)
        distances_px = (knot_normals * rays).sum(axis=1) * slopes / (slopes**2 + 1e-12)
        sags_px = np.add.reduceat(distances_px * lines.sag_basis * lines.counts, lines.starts) / lines.point_counts
        return np.vstack([sags_px, directions @ normals.T / np.sqrt(1.0001 - (directions @ midpoints.T) ** 2)])
