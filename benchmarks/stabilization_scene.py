"""Hand-held camera paths and measures of shake, for the benchmarks and tests."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import cv2
import numpy as np
from scipy.interpolate import CubicSpline
from scipy.ndimage import gaussian_filter1d
from scipy.spatial.transform import Rotation

from unbend.camera import Camera

SHAKE_SIGMA_FRAMES = 1.5  # At 30 frames/s, most of the shake is below 5 Hz.
GRID_SIZE, MIN_CELL_CORNER_COUNT = 3, 10
STEP_RATE_HZ = 2


def make_handheld_path(
    seed: int, frame_count: int, shake_deg: float = 0.5, pan_deg_s: float = 10, frame_rate: float = 30
) -> CubicSpline:
    """Return (yaw, pitch, roll) in degrees as a function of seconds: a steady pan plus shake of RMS `shake_deg`."""
    times_s = np.arange(-2, frame_count + 2) / frame_rate
    noise = np.random.default_rng(seed).normal(size=(len(times_s), 3))
    shake = gaussian_filter1d(noise, SHAKE_SIGMA_FRAMES, axis=0)
    return CubicSpline(times_s, shake * shake_deg / shake.std() + times_s[:, None] * (pan_deg_s, 0, 0))


def compute_poses(path: CubicSpline, times_s: np.ndarray) -> np.ndarray:
    """Return the (N, 3, 3) rotations from camera to panorama axes at (N,) `times_s`."""
    return Rotation.from_euler("YXZ", path(times_s), degrees=True).as_matrix()


def compute_frame_rays(
    camera: Camera, path: CubicSpline, times_s: Sequence[float], readout_s: float = 0.0
) -> Iterator[np.ndarray]:
    """Yield (height, width, 3) rays in panorama axes for each of `times_s`. Rows are exposed over `readout_s`."""
    rays = camera.unproject(np.mgrid[: camera.width, : camera.height].T)[0].astype(np.float32)
    delays_s = ((np.arange(camera.height) + 0.5) / camera.height - 0.5) * readout_s
    for time_s in times_s:
        yield rays @ compute_poses(path, time_s + delays_s).swapaxes(1, 2).astype(np.float32)


def add_walking_parallax(rays: np.ndarray, time_s: float) -> np.ndarray:
    """Return the panorama directions of (..., 3) `rays` from a camera that has been carried for `time_s`.

    The panorama's lower half lies on flat ground 1.5 m below its centre, and the upper half is at infinity.
    """
    phase = 2 * np.pi * STEP_RATE_HZ * time_s
    position_m = np.float32([0.04 * np.sin(phase / 2), 0.03 * np.sin(phase), 0.8 * time_s + 0.02 * np.cos(phase)])
    directions = rays + rays[..., 1:2].clip(0) / (1.5 - position_m[1]) * position_m
    return directions / np.linalg.norm(directions, axis=-1, keepdims=True)


def measure_shift_shake_px(frames: Sequence[np.ndarray]) -> float:
    """Return the RMS change of the shift between consecutive grey `frames`, by phase correlation."""
    window = cv2.createHanningWindow(frames[0].shape[::-1], cv2.CV_32F)
    shifts = [cv2.phaseCorrelate(np.float32(old), np.float32(new), window)[0] for old, new in pairwise(frames)]
    return float(np.sqrt((np.diff(shifts, axis=0) ** 2).sum(axis=1).mean()))


def measure_local_shake_px(frames: Sequence[np.ndarray]) -> float:
    """Return the RMS change of the shift in each cell of a grid over grey uint8 `frames`, from tracked corners.

    Unlike one global shift, this includes roll, perspective, parallax and rolling-shutter wobble.
    """
    changes_px = []
    for previous, frame, following in zip(frames, frames[1:], frames[2:], strict=False):
        points = cv2.goodFeaturesToTrack(frame, 400, 0.01, max(frame.shape) / 60)
        (backward, is_found, _), (forward, is_also_found, _) = (
            cv2.calcOpticalFlowPyrLK(frame, other, points, None) for other in (previous, following)
        )
        is_tracked = is_found & is_also_found > 0
        point_changes_px = (backward + forward - 2 * points)[is_tracked]
        cells = np.floor(points[is_tracked] / frame.shape[::-1] * GRID_SIZE) @ (1, GRID_SIZE)
        for cell, count in zip(*np.unique(cells, return_counts=True), strict=True):
            if count >= MIN_CELL_CORNER_COUNT:
                changes_px.append(np.linalg.norm(np.median(point_changes_px[cells == cell], axis=0)))
    return float(np.sqrt(np.mean(np.square(changes_px))))
