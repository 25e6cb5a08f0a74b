"""The first pass over a clip, which tracks the camera to level or stabilise it, and the poses that result."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import av
import numpy as np

from unbend.camera import Camera
from unbend.camera.dual_fisheye import is_rig
from unbend.camera.mounting import contradicts_mounting
from unbend.camera.sphere import is_spherical
from unbend.media.clips.clip import Clip
from unbend.media.clips.container import get_timestamp_s
from unbend.media.clips.reading import read_frames
from unbend.pipeline.camera import ResolvedCamera, resolve_horizon
from unbend.pipeline.request import CameraRequest
from unbend.rectify import Framing, View
from unbend.rectify.strength import scale_correction
from unbend.runtime.progress import Progress
from unbend.video import levelling
from unbend.video.frame_mapping import FrameMapping, has_border
from unbend.video.horizon import track_up_vectors
from unbend.video.rolling_shutter import RollingShutter
from unbend.video.stabilization.measurement import RotationEstimator
from unbend.video.stabilization.report import Stabilization

if TYPE_CHECKING:
    from unbend.video.stabilization.stabilizer import Stabilizer

TRACKING_FRACTION = 0.3  # Of the total time.


@dataclass(frozen=True, eq=False)
class PosePlan:
    """The `view` that fits all `poses`: each frame's arguments of `Renderer.render`, or none for a fixed view."""

    view: View
    poses: Iterator[tuple[np.ndarray, RollingShutter | None]]
    has_border: bool
    stabilization: Stabilization | None


@dataclass(frozen=True, eq=False)
class ClipMotion:
    """The result of `analyze_motion`.

    Attributes:
        camera: The camera, with its median up vector if the framing needs one.
        up_vectors: Each frame's, (N, 3), unless the median is used for all.
        stabilizer: None unless some frames are to be stabilised.
        stabilization: Why a requested stabilisation is skipped.
        progress_fraction: The fraction of the work that is done.
    """

    camera: Camera
    up_vectors: np.ndarray | None
    stabilizer: Stabilizer | None
    stabilization: Stabilization | None
    progress_fraction: float

    @property
    def has_poses(self) -> bool:
        return self.up_vectors is not None or self.stabilizer is not None

    def plan_poses(self, mapping: FrameMapping, framing: Framing) -> PosePlan:
        """Return the plan for `mapping`, whose view `framing` chose for `camera`."""
        view = mapping.view
        rotations: Iterator[np.ndarray] = iter(())
        if self.up_vectors is not None:
            view = levelling.fit_view_to_rotations(view, self.camera, self.up_vectors, framing)
            rotations = levelling.compute_rotations(self.camera, self.up_vectors, framing)
        if not self.stabilizer:
            poses = ((rotation, None) for rotation in rotations)
            return PosePlan(view, poses, has_border(view, framing), self.stabilization)
        path = self.stabilizer.plan_path(replace(mapping, view=view), self.camera, self.up_vectors, framing)
        poses_with_shutters = zip(path.rotations, self.stabilizer.iterate_shutters(), strict=True)
        return PosePlan(path.view, poses_with_shutters, path.has_border, path.report)


def analyze_motion(
    clip: Clip, resolved: ResolvedCamera, request: CameraRequest, framing: Framing, stabilize: float, progress: Progress
) -> ClipMotion:
    """Decode `clip` once if `framing` levels it or the strength `stabilize` is not 0, and return its motion."""
    camera, exemption, is_levelled = resolved.camera, resolved.exemption, framing.level or framing.upright
    is_levelled = is_levelled and not is_spherical(camera)  # A sphere is level already.
    is_levelled = is_levelled and not clip.stream  # A stream cannot be decoded twice, so it has the camera's horizon.
    if is_levelled and framing.is_virtual and not is_rig(camera):
        # A ceiling or table camera gets one rotation, so tracking would only repeat the estimate of its horizon.
        resolved = resolve_horizon(clip, resolved, request, progress)
        camera = resolved.camera
        is_levelled = not (camera.up and levelling.is_steep(camera.up, framing))
    lens_camera = scale_correction(camera, 0) if exemption else camera
    estimator, stabilization, up_vectors = None, None, None
    stabilizer: Stabilizer | None = None
    if stabilize and (is_spherical(camera) or is_rig(camera) or (exemption and not exemption.allows_reframing)):
        stabilization = Stabilization(skip_reason="it is not the view of one lens")
    elif stabilize:
        estimator = RotationEstimator(clip, lens_camera)

    def track_frame(frame: av.VideoFrame) -> None:
        progress("levelling" if is_levelled else "tracking", TRACKING_FRACTION * compute_progress(frame, clip))
        if estimator:
            estimator.add_frame(frame)

    if is_levelled:
        up_vectors = track_up_vectors(clip, camera, camera.area, request.build_horizon_estimator(camera), track_frame)
    elif estimator:
        for frame in read_frames(clip):
            track_frame(frame)
    median_up = None if up_vectors is None else levelling.find_median_up_vector(up_vectors)
    if median_up and not contradicts_mounting(replace(camera, up=median_up), request.mounting):
        camera = replace(camera, up=median_up)
        up_vectors = None if levelling.is_steep(median_up, framing) and not is_rig(camera) else up_vectors
    elif framing.needs_up:
        up_vectors, camera = None, resolve_horizon(clip, resolved, request, progress).camera
    if estimator:
        from unbend.video.stabilization import stabilizer as module  # Lazy import: it loads much of SciPy.

        candidate = module.Stabilizer(estimator.get_measurements(), lens_camera, stabilize)
        stabilizer, stabilization = (None, candidate.report) if candidate.report.skip_reason else (candidate, None)
    return ClipMotion(camera, up_vectors, stabilizer, stabilization, TRACKING_FRACTION * bool(is_levelled or estimator))


def compute_progress(frame: av.VideoFrame, clip: Clip) -> float:
    """Return the fraction of `clip` that precedes `frame`."""
    return min(1.0, max(0.0, (get_timestamp_s(frame) - clip.start_s) / (clip.duration_s or np.inf)))
