"""Smooth the view's path within the crop.

The unknown is a correction per frame: a rotation vector in output axes, applied after the view's base rotation. The
objective is the corrected path's squared angular acceleration, which a steady pan does not have, plus the squared
corrections.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from unbend.video.stabilization.solver import BAND_COUNT, Constraints, add_diagonal_blocks, solve_program
from unbend.video.stabilization.trajectory import Trajectory

# Another 1% of crop must remove this percentage of the source's RMS acceleration, divided by the time constant in s.
CROP_COST = 1.0
LINEARIZATION_COUNT = 3
# A long shot is solved in overlapping chunks, which bounds memory. The overlap is in time constants.
CHUNK_FRAME_COUNT, OVERLAP = 900, 10
LOCK_WEIGHT, ANCHOR_WEIGHT = 1e4, 1e8  # Relative to the weight of a correction.
MIN_CROP_RANGE = 2e-3  # The solver needs an interior.


@dataclass(frozen=True, eq=False)
class PathProblem:
    """The inputs of `smooth_path` for N frames.

    Attributes:
        trajectory: The camera's motion.
        base_rotations: (N, 3, 3) from camera to output axes, without stabilisation.
        up_vectors: (N, 3) the world's up in output axes, without stabilisation.
        locks: (N, 3, 3) projectors onto the axes about which `up_vectors` must not rotate. Zero without levelling.
        is_anchored: (N,) true where the correction must be zero.
        linearize_constraints: Returns the constraints for a slice of frames, their view rotations and a crop.
        time_constant_s: Motion at frequencies above 1 / (2π `time_constant_s`) is removed.
    """

    trajectory: Trajectory
    base_rotations: np.ndarray
    up_vectors: np.ndarray
    locks: np.ndarray
    is_anchored: np.ndarray
    linearize_constraints: Callable[[slice, np.ndarray, float], Constraints]
    time_constant_s: float


def smooth_path(problem: PathProblem, max_crop: float) -> np.ndarray:
    """Return the (N, 3, 3) stabilised view rotations, which need a crop of at most about `max_crop`."""
    max_crop += MIN_CROP_RANGE
    chunks = list(_split_shots(problem))
    solutions = [_solve_chunk(problem, frames, CROP_COST / problem.time_constant_s, max_crop) for frames in chunks]
    crop = max((chunk_crop for _, chunk_crop in solutions), default=0.0)
    corrections, previous_stop = np.zeros((len(problem.base_rotations), 3)), 0
    for frames, (solution, chunk_crop) in zip(chunks, solutions, strict=True):
        if chunk_crop < crop - MIN_CROP_RANGE:  # One crop applies to the whole clip, so every chunk may use it.
            solution = _solve_chunk(problem, frames, 0.0, crop)[0]
        # The constraints are almost linear, so a crossfade of two feasible paths is feasible.
        ramp = ((np.arange(len(solution)) + 1) / (max(0, previous_stop - frames.start) + 1)).clip(0, 1)[:, None]
        corrections[frames] += ramp**3 * (10 - 15 * ramp + 6 * ramp**2) * (solution - corrections[frames])
        previous_stop = frames.stop
    return Rotation.from_rotvec(corrections).as_matrix() @ problem.base_rotations


def _split_shots(problem: PathProblem) -> Iterator[slice]:
    """Yield overlapping chunks of the shots that have motion to smooth."""
    trajectory = problem.trajectory
    overlap = int(np.ceil(OVERLAP * problem.time_constant_s / np.median(np.diff(trajectory.times_s))))
    stride = max(CHUNK_FRAME_COUNT, overlap)
    for shot in trajectory.shots:
        for start in range(shot.start, max(shot.start + 1, shot.stop - overlap), stride):
            frames = slice(start, min(start + stride + overlap, shot.stop))
            if frames.stop - start > 2 and trajectory.steps[frames].any():
                yield frames


def _solve_chunk(problem: PathProblem, frames: slice, crop_cost: float, max_crop: float) -> tuple[np.ndarray, float]:
    """Return the (N, 3) corrections of `frames` and their crop, by Gauss-Newton iterations."""
    base_rotations, intervals_s = problem.base_rotations[frames], np.diff(problem.trajectory.times_s[frames])
    camera_steps = Rotation.from_rotvec(problem.trajectory.steps[frames][1:]).as_matrix()
    durations_s = np.convolve(intervals_s, [0.5, 0.5])
    scales = problem.time_constant_s**2 / np.sqrt(durations_s[1:-1])
    # Row k weights the corrections k to k + 2 in the acceleration at frame k + 1.
    stencils = np.column_stack([1 / intervals_s[:-1], -1 / intervals_s[:-1] - 1 / intervals_s[1:], 1 / intervals_s[1:]])
    stencils *= scales[:, None]

    def compute_accelerations(rotations: np.ndarray) -> np.ndarray:
        steps = Rotation.from_matrix(rotations[:-1] @ camera_steps @ rotations[1:].swapaxes(1, 2)).as_rotvec()
        return np.diff(steps / intervals_s[:, None], axis=0) * scales[:, None]

    weights = (durations_s * (1 + ANCHOR_WEIGHT * problem.is_anchored[frames]))[:, None]
    up_vectors, locks = problem.up_vectors[frames], LOCK_WEIGHT * durations_s[:, None, None] * problem.locks[frames]
    hessian = add_diagonal_blocks(_build_acceleration_bands(stencils), weights[..., None] * np.eye(3) + locks)
    corrections, crop, rotations = np.zeros((len(base_rotations), 3)), 0.0, base_rotations
    accelerations = compute_accelerations(rotations)
    source_norm = float(np.linalg.norm(accelerations)) + 1e-6
    norm = 0.1 * source_norm  # The first guess of the result's.
    for _ in range(LINEARIZATION_COUNT):
        tilts = np.cross(up_vectors, Rotation.from_rotvec(corrections).apply(up_vectors))
        gradient = weights * corrections + np.einsum("nij,nj->ni", locks, tilts)
        for offset in range(3):  # A positive correction turns the view backwards.
            gradient[offset : len(stencils) + offset] -= stencils[:, offset, None] * accelerations
        # This scale makes the objective's slope that of the RMS acceleration over the source's.
        scale = 1 / (norm * source_norm)
        constraints = problem.linearize_constraints(frames, rotations, crop)
        step, crop = solve_program(scale * hessian, scale * gradient, constraints, crop_cost, max_crop)
        corrections = (Rotation.from_rotvec(step) * Rotation.from_rotvec(corrections)).as_rotvec()
        rotations = Rotation.from_rotvec(corrections).as_matrix() @ base_rotations
        accelerations = compute_accelerations(rotations)
        norm = max(float(np.linalg.norm(accelerations)), 0.01 * source_norm)
    return corrections, crop


def _build_acceleration_bands(stencils: np.ndarray) -> np.ndarray:
    """Return the lower bands of SᵀS, where S applies the (N - 2, 3) `stencils` to each axis of N vectors."""
    bands = np.zeros((BAND_COUNT, len(stencils) + 2))
    for row, column in zip(*np.tril_indices(3), strict=True):
        bands[3 * (row - column), column : len(stencils) + column] += stencils[:, row] * stencils[:, column]
    return bands.repeat(3, axis=1)
