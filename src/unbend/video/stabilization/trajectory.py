"""Estimate the camera's rotations and the sensor's readout time from the measurements of all frame pairs."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.linalg import solveh_banded

from unbend.video.stabilization.measurement import Status

# Intervals within this fraction of the median differ only by the rounding or the jitter of timestamps.
INTERVAL_TOLERANCE = 0.15
MIN_INTERVAL_S = 0.002  # Bounds the condition number of the smoothing problem.
CROSSOVER_FRAMES = 4.0  # Motion over fewer frames comes from the measured changes, and over more from the rotations.
# A readout time counts if it is this long, and this many standard errors from zero. Parallax mimics shorter ones.
MIN_READOUT_S, MIN_READOUT_Z_SCORE = 0.003, 4.0
MAX_READOUT_S = 0.05
READOUT_ITERATION_COUNT = 3


@dataclass(frozen=True, eq=False)
class Trajectory:
    """The camera's motion over N frames, in its own axes and in radians.

    Attributes:
        times_s: (N,) capture times, without the jitter of timestamps.
        shots: The runs of frames between which tracking failed. They cover the clip.
        steps: (N, 3) rotation vectors that map each frame's rays to the previous frame's; zero at a shot's start.
        velocities: (N, 3) angular velocities, per second.
        accelerations: (N, 3) angular accelerations, per second squared.
        readout_s: (2,) the delay of exposure across the stored frame's width and height. At most one is not zero.
    """

    times_s: np.ndarray
    shots: list[slice]
    steps: np.ndarray
    velocities: np.ndarray
    accelerations: np.ndarray
    readout_s: np.ndarray


def estimate_trajectory(measurements: np.ndarray) -> Trajectory:
    """Return the trajectory for the (N,) `measurements` of a `RotationEstimator`."""
    intervals_s = _regularize_intervals(measurements["time_s"])
    times_s, readout_s = np.cumsum(intervals_s), np.zeros(2)
    starts = np.flatnonzero(measurements["status"] > Status.STATIC).tolist()
    shots = [slice(start, stop) for start, stop in pairwise([*starts, len(measurements)])]
    velocities, accelerations = np.zeros((2, len(measurements), 3))
    for iteration in range(READOUT_ITERATION_COUNT):
        # The rows' rotations between two frames differ by the readout time multiplied by the change of velocity.
        gradients = _compute_differences(velocities)
        if iteration:
            readout_s = _estimate_readout(measurements, _compute_differences(gradients), float(np.median(intervals_s)))
        steps = _fuse_steps(measurements, intervals_s, readout_s, gradients)
        for shot in shots:
            if shot.stop - shot.start > 1:
                spline = CubicSpline(times_s[shot], np.cumsum(steps[shot], axis=0))
                velocities[shot], accelerations[shot] = spline(times_s[shot], 1), spline(times_s[shot], 2)
        is_static = measurements["status"] == Status.STATIC
        is_static[:-1] &= is_static[1:]
        velocities[is_static] = accelerations[is_static] = 0  # The spline rings next to a jolt.
    return Trajectory(times_s, shots, steps, velocities, accelerations, readout_s)


def _regularize_intervals(times_s: np.ndarray) -> np.ndarray:
    """Return the (N,) intervals before each of N >= 2 `times_s`. The first is arbitrary."""
    intervals_s = np.diff(times_s, prepend=2 * times_s[0] - times_s[1])
    median_s = np.quantile(intervals_s, 0.5, method="lower")
    is_regular = np.abs(intervals_s - median_s) <= INTERVAL_TOLERANCE * median_s
    return np.maximum(np.where(is_regular, intervals_s[is_regular].mean(), intervals_s), MIN_INTERVAL_S)


def _estimate_readout(measurements: np.ndarray, gradient_changes: np.ndarray, interval_s: float) -> np.ndarray:
    """Regress the measured gradients on (N, 3) `gradient_changes`, which are predicted for a readout of 1 s."""
    moments = np.einsum("nai,ni->na", measurements["gradient_moment"], gradient_changes)
    information = np.einsum("ni,naij,nj->na", gradient_changes, measurements["gradient_information"], gradient_changes)
    if np.count_nonzero(information.all(axis=1)) < MIN_READOUT_Z_SCORE**2:
        return np.zeros(2)
    readouts_s = moments.sum(axis=0) / information.sum(axis=0)
    standard_errors_s = np.linalg.norm(moments - readouts_s * information, axis=0) / information.sum(axis=0)
    # A clip that was rotated by re-encoding is read out along x, or backwards.
    axis = np.argmax(readouts_s**2 * information.sum(axis=0))
    if abs(readouts_s[axis]) < max(MIN_READOUT_S, MIN_READOUT_Z_SCORE * standard_errors_s[axis]):
        return np.zeros(2)
    limit_s = min(interval_s, MAX_READOUT_S)
    return np.eye(2)[axis] * np.clip(readouts_s[axis], -limit_s, limit_s)


def _fuse_steps(
    measurements: np.ndarray, intervals_s: np.ndarray, readout_s: np.ndarray, gradients: np.ndarray
) -> np.ndarray:
    """Return the (N, 3) steps of the frame's centre that best fit both the measured rotations and their changes."""
    # A feature that moves along the readout direction is observed over a longer interval.
    time_scales = (1 + measurements["shift"] @ readout_s / intervals_s)[:, None]
    rotations = measurements["rotation"] - np.einsum(
        "a,naij,nj->ni", readout_s, measurements["rotation_bias"], gradients
    )
    changes = measurements["change"] - np.einsum(
        "a,naij,nj->ni", readout_s, measurements["change_bias"], _compute_differences(gradients)
    )
    weights = CROSSOVER_FRAMES**2 * measurements["has_change"]
    next_weights, weighted_changes = np.roll(weights, -1), weights[:, None] * changes
    right_side = rotations + weighted_changes - np.roll(weighted_changes, -1, axis=0)
    return solveh_banded([-weights, 1 + weights + next_weights], right_side) / time_scales


def _compute_differences(values: np.ndarray) -> np.ndarray:
    return np.diff(values, axis=0, prepend=values[:1])
