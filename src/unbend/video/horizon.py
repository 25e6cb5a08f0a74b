"""Estimate a smooth up vector per frame by fusing tracked rotations, which drift, with noisy per-frame estimates."""

from array import array
from collections.abc import Callable
from dataclasses import dataclass, replace

import av
import numpy as np

from unbend.camera import Camera, ValidRegion
from unbend.camera.dual_fisheye import get_rig, is_rig
from unbend.media.clips.clip import Clip
from unbend.media.clips.container import get_timestamp_s
from unbend.media.clips.frames import get_planes
from unbend.media.clips.reading import read_frames, to_upright_image
from unbend.remap.mesh import compute_node_points
from unbend.video.calibration import SAMPLE_COUNT, has_contrast
from unbend.video.estimate import Estimator
from unbend.video.tracking import Tracker

# These times measure motion time, which advances only while the camera moves, because only then does tracking drift.
OBSERVATION_INTERVAL_S = 2.0
SMOOTHING_SIGMA_S = 4.0
CUT_GAP_S = 1000.0  # Separates the two sides of a cut by far more than the smoothing window.
OUTLIER_SCALE_DEG = 3.0  # An observation this far from the local mean has half the weight.


@dataclass(frozen=True, eq=False)
class GravityObservation:
    """One frame's estimate of the up vector, in the first frame's camera coordinates."""

    motion_time_s: float
    up: np.ndarray
    weight: float


def track_up_vectors(
    clip: Clip, camera: Camera, area: ValidRegion, estimator: Estimator, on_frame: Callable[[av.VideoFrame], object]
) -> np.ndarray | None:
    """Return (frames, 3) unit up vectors in each frame's camera coordinates, or None if the camera is static.

    Tracks features of `clip` inside `area` through `camera`, and runs `estimator` on frames at intervals. `on_frame` is
    called with each decoded frame.
    """
    tracker = Tracker(lambda points: camera.unproject(clip.display.to_upright(points))[0], clip.layout.bits)
    nodes = clip.display.to_upright(compute_node_points(clip.layout.size, 8)[1:-1, 1:-1])
    areas = [member.area for member in get_rig(camera).cameras] if is_rig(camera) else [area]
    valid_mask = np.any([part.compute_signed_distance(nodes) >= 0 for part in areas], axis=0)
    interval_s = min(OBSERVATION_INTERVAL_S, (clip.duration_s or np.inf) / SAMPLE_COUNT)
    poses, motion_times_s, observations = array("d"), array("d"), []
    pose, motion_time_s, next_motion_time_s, next_timestamp_s, first_frame = np.eye(3), 0.0, 0.0, -np.inf, None

    def add_observation(frame: av.VideoFrame, pose: np.ndarray, motion_time_s: float) -> bool:
        image = to_upright_image(frame, clip)
        if is_informative := has_contrast(image):
            estimated_camera = _observe_horizon(image, camera, estimator)
            std_deg = np.hypot(estimated_camera.uncertainty.roll_deg, 0.3) if estimated_camera.uncertainty else 1.0
            observations.append(GravityObservation(motion_time_s, pose @ estimated_camera.up, float(std_deg**-2)))
        return is_informative

    for frame in read_frames(clip):
        on_frame(frame)
        motion = tracker.track_frame(get_planes(frame)[0], valid_mask)
        if not motion_times_s:
            first_frame = frame  # Estimated only if the camera moves later.
        elif motion.kind != "still":
            if first_frame is not None and add_observation(first_frame, pose, motion_time_s):
                next_motion_time_s = interval_s
            first_frame, pose = None, pose @ motion.rotation
            motion_time_s += CUT_GAP_S if motion.kind == "cut" else float(1 / clip.frame_rate)
        # Untrackable frames are all cuts; the rate limit avoids running the estimator on each.
        if (
            first_frame is None
            and motion_time_s >= next_motion_time_s
            and get_timestamp_s(frame) >= next_timestamp_s
            and add_observation(frame, pose, motion_time_s)
        ):
            next_motion_time_s, next_timestamp_s = motion_time_s + interval_s, get_timestamp_s(frame) + interval_s / 4
        poses.extend(pose.ravel())
        motion_times_s.append(motion_time_s)
    if not observations:
        return None
    return smooth_up_vectors(np.reshape(poses, (-1, 3, 3)), np.array(motion_times_s), observations)


def _observe_horizon(image: np.ndarray, camera: Camera, estimator: Estimator) -> Camera:
    if not is_rig(camera):
        return estimator(image, focal_hint_px=camera.fx).camera
    from unbend.stitching.estimate import estimate_up

    return replace(camera, up=estimate_up(image, camera))


def smooth_up_vectors(
    poses: np.ndarray, motion_times_s: np.ndarray, observations: list[GravityObservation]
) -> np.ndarray:
    """Return (frames, 3) up vectors for (frames, 3, 3) `poses`, from a robust moving mean of `observations`."""
    times_s, up_vectors, weights = (
        np.array([getattr(observation, name) for observation in observations])
        for name in ("motion_time_s", "up", "weight")
    )
    means = []
    for time_s in times_s:
        local_weights = weights * np.exp(-0.5 * ((times_s - time_s) / SMOOTHING_SIGMA_S) ** 2)
        mean = local_weights @ up_vectors
        for _ in range(8):
            error = np.linalg.norm(up_vectors - mean / np.linalg.norm(mean), axis=1) / np.radians(OUTLIER_SCALE_DEG)
            mean = (local_weights / (1 + error**2)) @ up_vectors
        means.append(mean / np.linalg.norm(mean))
    interpolated = np.stack([np.interp(motion_times_s, times_s, axis) for axis in np.transpose(means)], axis=1)
    return np.einsum("fij,fi->fj", poses, interpolated / np.linalg.norm(interpolated, axis=1, keepdims=True))
