"""Join segments that a rough lens shows to be collinear. Sag grows with length squared, so a pair measures far more."""

from dataclasses import replace

import numpy as np

from unbend.calibration.line_likelihood import predict_line_model
from unbend.calibration.lines import concatenate_lines, join_line_pairs
from unbend.calibration.optics import CENTRE, LOG_ASPECT, LOG_FOCAL, compute_angles
from unbend.calibration.scene import Scene

# Candidates have at least this RMS extent in their pyramid level's pixels, and this probability of being straight.
MIN_EXTENT_PX, MIN_STRAIGHT_PROBABILITY, MAX_CANDIDATE_COUNT = 7, 0.8, 300
# Their ends lie within this many pixels of the common plane, and their midpoints this many summed lengths apart.
TOLERANCE_PX, DISTANCE_RANGE = 0.8, (0.55, 3)
# A pair repeats part of its segments' evidence, and may be collinear by chance.
PAIR_WEIGHT = 0.6
# The line model takes sparse edge points for texture, so a pair's gap must not lower its density below this.
MIN_POINT_DENSITY = 0.7


def add_collinear_pairs(scene: Scene, lens: np.ndarray) -> Scene:
    """Return `scene` with one more line for each pair of its lines that is collinear under the (7,) window `lens`."""
    pairs = _find_collinear_pairs(scene, lens)
    if not len(pairs):
        return scene
    joined = join_line_pairs(scene.lines, pairs)
    point_counts = np.maximum(joined.point_counts, MIN_POINT_DENSITY * np.sqrt(12) * joined.rms_extent_px)
    return replace(
        scene,
        lines=concatenate_lines([scene.lines, joined]),
        line_model=scene.line_model.concatenate(predict_line_model(replace(joined, point_counts=point_counts))),
        weights=np.concatenate([scene.weights, PAIR_WEIGHT * scene.weights[pairs].mean(axis=1)]),
    )


def _find_collinear_pairs(scene: Scene, lens: np.ndarray) -> np.ndarray:
    """Return (N, 2) line indices, nearest pairs first, with each line in one pair at most."""
    lines = scene.lines
    is_candidate = lines.rms_extent_px > MIN_EXTENT_PX
    is_candidate &= scene.line_model.class_probabilities[0] > MIN_STRAIGHT_PROBABILITY
    indices = np.argsort(-lines.rms_extent_px * is_candidate, kind="stable")[
        : min(is_candidate.sum(), MAX_CANDIDATE_COUNT)
    ]
    starts, scales = lines.starts[indices], lines.pixel_scale[indices]
    first, last = (_unproject_knots(scene, lens, knots) for knots in (starts, starts + lines.knot_counts[indices] - 1))
    middles = (first + last) / np.linalg.norm(first + last, axis=1, keepdims=True)
    distances = np.sqrt(np.maximum(1 - np.square(middles @ middles.T), 1e-12))
    # The triple product, over the distance, is an end's angle from the plane through both midpoints.
    errors_px = (
        np.abs(np.cross(first, middles) @ middles.T) / distances * np.exp(lens[LOG_FOCAL]) * scene.window.unit_px
    )
    lengths = np.linalg.norm(first - last, axis=1)
    ratios = distances / (lengths[:, None] + lengths + 1e-12)
    is_pair = (np.maximum(errors_px, errors_px.T) < TOLERANCE_PX * scales) & (scales[:, None] == scales)
    candidates = np.argwhere(np.triu(is_pair & (ratios > DISTANCE_RANGE[0]) & (ratios < DISTANCE_RANGE[1])))
    pairs: list[list[int]] = []
    used: set[int] = set()
    for pair in candidates[np.argsort(ratios[*candidates.T], kind="stable")].tolist():
        if used.isdisjoint(pair):
            pairs.append(pair)
            used.update(pair)
    return indices[np.array(pairs, int).reshape(-1, 2)]


def _unproject_knots(scene: Scene, lens: np.ndarray, knot_indices: np.ndarray) -> np.ndarray:
    offsets = (scene.window.to_units(scene.lines.knots[knot_indices]) - lens[CENTRE]) / (1, np.exp(lens[LOG_ASPECT]))
    radii = np.linalg.norm(offsets, axis=1) + 1e-12
    angles = compute_angles(lens, radii, scene.boundary_radius)
    return np.column_stack([offsets * (np.sin(angles) / radii)[:, None], np.cos(angles)])
