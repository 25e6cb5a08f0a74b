"""The log likelihood ratio of two lenses from the lines alone, without the network."""

from collections.abc import Sequence

import numpy as np

from unbend.calibration.line_likelihood import evaluate_likelihood
from unbend.calibration.round_objects import group_by_ellipse
from unbend.calibration.scene import Scene

# Lines are edges of one object when they are this near in half diagonals, and in direction (a cosine).
OBJECT_DISTANCE, OBJECT_COSINE = 0.15, 0.9
SEED_COUNT = 8


def _compute_line_gains(scene: Scene, lens: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Return the (N,) nats by which each line is straighter under `lens` than under `reference`."""
    costs = evaluate_likelihood(scene.line_model, scene.fit_planes(np.stack([reference, lens])).sag_px).cost
    return np.nan_to_num(scene.weights * (costs[0] - costs[1]))


def compute_gains(scenes: Sequence[Scene], lens: np.ndarray, reference: np.ndarray) -> tuple[float, float]:
    """Return the nats for `lens` over `reference`: in all, and without the single object that gives the most."""
    gains = [_compute_line_gains(scene, lens, reference) for scene in scenes]
    totals = [float(gain.sum()) for gain in gains]
    index = int(np.argmax(totals))
    object_gains = [float(gains[index][group].sum()) for group in _list_objects(scenes[index], gains[index])]
    return sum(totals), sum(totals) - max([0.0, *object_gains])


def _list_objects(scene: Scene, gains: np.ndarray) -> list[np.ndarray]:
    """Return masks of lines that may belong to one object: parallel neighbours, and concentric arcs."""
    lines, unit_px = scene.lines, scene.window.unit_px
    groups = [group for group, _ in group_by_ellipse(lines, gains, unit_px)]
    midpoint_indices = lines.starts + lines.knot_counts // 2
    for seed in np.argsort(-gains, kind="stable")[:SEED_COUNT]:
        seed_knots = slice(lines.starts[seed], lines.starts[seed] + lines.knot_counts[seed])
        is_near = (
            np.linalg.norm(lines.knots[midpoint_indices, None] - lines.knots[seed_knots], axis=2)
            < OBJECT_DISTANCE * unit_px
        )
        is_parallel = np.abs(lines.unit_normals[midpoint_indices] @ lines.unit_normals[seed_knots].T) > OBJECT_COSINE
        groups.append((is_near & is_parallel).any(axis=1))
    return groups
