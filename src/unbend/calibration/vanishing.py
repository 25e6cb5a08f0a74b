"""Random sampling of initial values for a scene's three orthogonal directions and its focal length."""

import numpy as np

from unbend.calibration.lens_prior import LensPrior
from unbend.calibration.optics import LOG_FOCAL
from unbend.calibration.scene import PRIOR_DOF, Scene, compute_headings, compute_student_cost
from unbend.camera.gravity import tilt_from_up, up_from_tilt

MAX_SCORING_LINES = 150
FOCAL_COUNT, TRIAL_COUNT = 11, 120
# The error, in radians, of a trial from three lines at an approximate focal length.
TRIAL_ANGLE_STD = 0.015
# Starts closer than this in tilt, heading and log focal length would end in the same minimum.
MIN_SEPARATIONS = (0.04, 0.1, 0.15)


def propose_starts(
    scene: Scene, lens_prior: LensPrior, lens: np.ndarray, focal_std: float, count: int
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return up to `count` distinct (lens, pose) pairs with the lowest cost among seeded random trials.

    The trials vary the log focal length of `lens` by up to 2.5 times `focal_std`.
    """
    if len(scene.lines) < 3:
        return [(lens, np.array([*scene.prior.targets[4:], 0, np.pi / 2]))]
    rng = np.random.default_rng(0)
    lenses = np.tile(lens, (FOCAL_COUNT if focal_std else 1, 1))
    lenses[:, LOG_FOCAL] += focal_std * np.linspace(-2.5, 2.5, len(lenses))
    planes = scene.fit_planes(lenses)
    line_model = scene.line_model
    line_indices = np.argsort(-scene.lines.rms_extent_px, kind="stable")[:MAX_SCORING_LINES]
    precisions = (1 / (3 * (line_model.angle_variance[0, line_indices] + TRIAL_ANGLE_STD**2))).astype(np.float32)
    alignment_probabilities = (
        line_model.class_probabilities[0, line_indices] * line_model.alignment_probabilities[:, 0, line_indices]
    )
    # The likelihood ratio of a line that points exactly along an axis; it falls off as Student's density does.
    peaks = (2 * alignment_probabilities * np.sqrt(precisions) / (1 - alignment_probabilities.sum(axis=0)))[
        :, None
    ].astype(np.float32)
    sampling_weights = line_model.class_probabilities[0, line_indices] * np.sqrt(
        scene.lines.rms_extent_px[line_indices]
    )
    trials_per_lens = TRIAL_COUNT * FOCAL_COUNT // len(lenses) // (1 if focal_std else 3)
    sampled_indices = rng.choice(
        line_indices, (len(lenses), 3, trials_per_lens), p=sampling_weights / sampling_weights.sum()
    ).swapaxes(0, 1)
    triples = planes.normals[np.arange(len(lenses))[:, None], sampled_indices].reshape(3, -1, 3)
    axes = _compute_trial_axes(triples, up_from_tilt(scene.prior.targets[4:]))
    gains = []
    for index, lens_axes in enumerate(np.split(axes, len(lenses), axis=1)):
        angle_errors = planes[index, line_indices].compute_angle_errors(lens_axes).astype(np.float32)
        support = (peaks / np.square(1 + precisions * angle_errors * angle_errors)).sum(axis=0)
        gains.append(np.log1p(support) @ scene.weights[line_indices] - lens_prior.compute_hint_cost(lenses[index])[0])
    tilts, trial_lenses = tilt_from_up(axes[0]), lenses.repeat(trials_per_lens, axis=0)
    heading = compute_headings(tilts, axes[1])
    costs = compute_student_cost(scene.compute_prior_errors(trial_lenses, tilts), PRIOR_DOF)[0] - np.hstack(gains)
    trials = np.column_stack([trial_lenses, tilts, heading, heading + np.pi / 2])
    return [(row[: len(lens)], row[len(lens) :]) for row in _select_distinct_trials(trials, costs, count)]


def _compute_trial_axes(normals: np.ndarray, predicted_up: np.ndarray) -> np.ndarray:
    """Return orthogonal axes, vertical first, from plane triples: two intersect in one axis, the third has another.

    A fraction of the trials use `predicted_up` instead of lines that a scene may lack.
    """
    first = np.cross(normals[0], normals[1])
    first[0::6] = predicted_up
    first[1::6] = predicted_up - normals[0, 1::6] * (normals[0, 1::6] @ predicted_up)[:, None]
    first = _normalise_vectors(first + 1e-9 * predicted_up)
    second = np.cross(first, normals[2] + (1e-9, 2e-9, 3e-9))
    second[2::6] = np.cross(first[2::6], predicted_up + 1e-9)
    second = _normalise_vectors(second)
    axes = np.stack([first, second, np.cross(first, second)])
    axes = np.take_along_axis(axes, np.argsort(-np.abs(axes @ predicted_up), axis=0)[..., None], axis=0)
    axes[0] *= np.sign(axes[0] @ predicted_up)[:, None]
    return axes


def _normalise_vectors(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def _select_distinct_trials(trials: np.ndarray, costs: np.ndarray, count: int) -> list[np.ndarray]:
    selected: list[np.ndarray] = []
    costs = np.nan_to_num(costs, nan=np.inf)
    # A start with a higher cost does not converge to the best minimum.
    max_cost = costs.min() + 8
    while len(selected) < count and costs.min() < max_cost:
        best = trials[costs.argmin()]
        selected.append(best)
        offsets = trials - best
        distances = np.column_stack(
            [np.hypot(*offsets[:, -4:-2].T), np.abs(np.sin(2 * offsets[:, -2])) / 2, np.abs(offsets[:, LOG_FOCAL])]
        )
        costs = np.where((distances < MIN_SEPARATIONS).all(axis=1), np.inf, costs)
    return selected
