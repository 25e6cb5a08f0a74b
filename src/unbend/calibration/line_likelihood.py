"""The likelihood of a line's sag and angle errors under a camera.

A line is of one of two classes: straight (a wall's edge) or irregular (a trunk, a cable, texture). Either may be
vertical, aligned with one of two horizontal directions, or unaligned. The log odds and log stds of each case are linear
in a few features of the line; benchmarks/fit_line_model.py fits them on views with known cameras.
"""

import json
from dataclasses import astuple, dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np

from unbend.calibration.lines import Lines

LINE_MODEL_PATH = Path(__file__).parents[1] / "weights" / "line_model.json"
# By direction and class. The fitted probabilities are those of the average scene; unscaled, they bias the focal length
# in a scene without orthogonal walls. Irregular lines may count as vertical, but not as horizontal.
ALIGNMENT_FACTORS = np.array([[0.6, 0.5], [0.5, 0], [0.5, 0]])
# Tuned on rendered views. The RMS extent is that of a line about 50 px long.
LINE_WEIGHT, FULL_WEIGHT_EXTENT_PX = 0.75, 15
# Lines are neighbours if they are within this many half diagonals and in the same orientation bin.
NEIGHBOURHOOD_SIZE, ORIENTATION_BIN_COUNT = 0.25, 6


@dataclass(frozen=True)
class LineModel:
    """Mixture parameters, each of shape (2 classes, N lines). Variances are in pixels² and radians².

    `alignment_probabilities` has a leading axis for the three directions.
    """

    class_probabilities: np.ndarray
    sag_variance: np.ndarray
    angle_variance: np.ndarray
    alignment_probabilities: np.ndarray

    @classmethod
    def from_scores(cls, scores: np.ndarray) -> LineModel:
        """Convert (9, N) `scores`: the log odds of the straight class, then per class log stds and alignment odds."""
        straight_probability = 1 / (1 + np.exp(-scores[0]))
        sag, angle_errors, vertical, horizontal = np.exp(scores[1:].reshape(4, 2, -1))
        alignment_probabilities = np.stack([vertical, horizontal, horizontal]) / (1 + vertical + 2 * horizontal)
        return cls(
            np.stack([straight_probability, 1 - straight_probability]), sag**2, angle_errors**2, alignment_probabilities
        )

    def concatenate(self, other: LineModel) -> LineModel:
        return LineModel(*(np.concatenate(pair, axis=-1) for pair in zip(astuple(self), astuple(other), strict=True)))

    def inflate_variances(self, sag_px: np.ndarray | float, angle_errors: float) -> LineModel:
        """Return this model with independent errors added, in pixels and radians, to allow for an inexact camera."""
        return LineModel(
            self.class_probabilities,
            self.sag_variance + sag_px**2,
            self.angle_variance + angle_errors**2,
            self.alignment_probabilities,
        )


@dataclass(frozen=True)
class LineFit:
    """Per line: the cost in nats, the least-squares weights with the same gradient, and the straight posterior."""

    cost: np.ndarray
    sag_weight: np.ndarray
    angle_weight: np.ndarray
    straight_probability: np.ndarray


def compute_line_features(lines: Lines) -> np.ndarray:
    """Return the (6, N) regression features of `lines`."""
    length = np.log(lines.rms_extent_px / 20)
    density = np.log(lines.point_counts / (np.sqrt(12) * lines.rms_extent_px))
    scatter = np.log((lines.rms_residual_px + 0.03) / 0.2)
    # Edges below this contrast are as often compression artefacts as scene edges, so the feature is clamped.
    contrast = np.log(np.maximum(lines.contrast, 10) / 10)
    return np.stack([np.ones(len(lines)), length, np.maximum(length, 0), density, scatter, contrast])


def predict_line_model(lines: Lines) -> LineModel:
    fitted = LineModel.from_scores(_load_coefficients() @ compute_line_features(lines))
    return replace(fitted, alignment_probabilities=fitted.alignment_probabilities * ALIGNMENT_FACTORS[..., None])


def compute_line_weights(lines: Lines, line_model: LineModel, unit_px: float) -> np.ndarray:
    """Return (N,) line weights, reduced for short, irregular or adjacent parallel lines.

    Parallel neighbours have correlated errors: both sides of a cable, a row of shelves. So do the hundreds of short
    edges in grass and foliage, which would otherwise outweigh the network. `unit_px` is the half diagonal.
    """
    cell_px = NEIGHBOURHOOD_SIZE * unit_px
    line_indices = np.repeat(np.arange(len(lines)), lines.knot_counts)
    orientation_bin = (
        np.round(np.arctan2(lines.normals[:, 1], lines.normals[:, 0]) / np.pi * ORIENTATION_BIN_COUNT)
        % ORIENTATION_BIN_COUNT
    )
    cell_indices = np.unique(
        np.column_stack([lines.knots // cell_px, orientation_bin]) @ (1e6, 1e3, 1), return_inverse=True
    )[1]
    local_density = np.bincount(cell_indices, lines.counts * lines.pixel_scale[line_indices] / cell_px)[cell_indices]
    reliability = line_model.class_probabilities[0] * np.minimum(lines.rms_extent_px / FULL_WEIGHT_EXTENT_PX, 1) ** 0.3
    return (
        LINE_WEIGHT
        * reliability
        / np.sqrt(1 + np.bincount(line_indices, local_density, len(lines)) / lines.knot_counts)
    )


def build_mark_model(lines: Lines) -> LineModel:
    """Return the model for marked `lines`: straight to within a click's error, and of unknown direction."""
    scores = np.array([10, 0, 0, -3, -3, -10, -10, -10, -10], float)
    return LineModel.from_scores(np.tile(scores[:, None], len(lines)))


def compute_student_density(error: np.ndarray, variance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return Student's t density with three degrees of freedom, and its reweighted least-squares weight."""
    weight = 4 / (3 * variance + error * error)
    return 0.2067 * variance * np.sqrt(variance) * weight * weight, weight


def evaluate_likelihood(line_model: LineModel, sag_px: np.ndarray, angle_errors: np.ndarray | None = None) -> LineFit:
    """Evaluate `line_model` at (..., N) `sag_px` and (3, N) `angle_errors`, in radians.

    The angles are to the vertical and the two horizontal directions. Without them only straightness counts.
    """
    density, sag_weight = compute_student_density(sag_px[..., None, :], line_model.sag_variance)
    likelihood = line_model.class_probabilities * density
    angle_weight = np.zeros((3, sag_px.shape[-1]))
    if angle_errors is not None:
        density, weight = compute_student_density(angle_errors[:, None], line_model.angle_variance)
        # Relative to an angle that is uniform over 180°.
        aligned_likelihood = np.pi * line_model.alignment_probabilities * density * likelihood
        likelihood = likelihood * (1 - line_model.alignment_probabilities.sum(axis=0)) + aligned_likelihood.sum(axis=0)
        angle_weight = (aligned_likelihood * weight).sum(axis=1) / (likelihood.sum(axis=0) + 1e-300)
    total = likelihood.sum(axis=-2) + 1e-300
    return LineFit(
        -np.log(total), (likelihood * sag_weight).sum(axis=-2) / total, angle_weight, likelihood[..., 0, :] / total
    )


@cache
def _load_coefficients() -> np.ndarray:
    return np.array(json.loads(LINE_MODEL_PATH.read_text()))
