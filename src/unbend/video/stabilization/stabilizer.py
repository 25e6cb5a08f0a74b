"""Turn a clip's measurements into its stabilised view, and a rotation and a shutter for each frame."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.spatial.transform import Rotation

from unbend.camera import Camera
from unbend.rectify import Framing, View
from unbend.video import levelling
from unbend.video.frame_mapping import FrameMapping, is_cropped
from unbend.video.rolling_shutter import RollingShutter
from unbend.video.stabilization.crop import CropModel, build_angle_constraints
from unbend.video.stabilization.measurement import Status
from unbend.video.stabilization.report import Stabilization
from unbend.video.stabilization.residual_lens import substitute_camera
from unbend.video.stabilization.smoothing import PathProblem, smooth_path
from unbend.video.stabilization.solver import Constraints
from unbend.video.stabilization.strength import compute_max_crop, compute_time_constant_s
from unbend.video.stabilization.trajectory import Trajectory, estimate_trajectory

UP_SMOOTHING_FRAMES = 15
MIN_SHOT_FRAME_COUNT = 3  # An acceleration needs three frames.


@dataclass(frozen=True, eq=False)
class StabilizedPath:
    """The stabilised `view`, its (N, 3, 3) `rotations`, and whether frames may have pixels without a source."""

    view: View
    rotations: np.ndarray
    has_border: bool
    report: Stabilization


class Stabilizer:
    """Stabilises a clip at `strength`, from the `measurements` of a `RotationEstimator` with `camera`.

    If `report.skip_reason` is set, there is nothing to stabilise and the methods must not be called.
    """

    def __init__(self, measurements: np.ndarray, camera: Camera, strength: float) -> None:
        self._camera, self._strength = camera, strength
        if len(measurements) < MIN_SHOT_FRAME_COUNT:
            self.report = Stabilization(skip_reason=f"it has fewer than {MIN_SHOT_FRAME_COUNT} frames")
            return
        trajectory = self._trajectory = estimate_trajectory(measurements)
        is_tracked = np.zeros(len(measurements), bool)
        for shot in trajectory.shots:
            is_tracked[shot] = shot.stop - shot.start >= MIN_SHOT_FRAME_COUNT
        # Next to a gap the correction fades to zero. Across a cut it may jump.
        self._is_anchored = np.convolve(~is_tracked, np.ones(3), "same") > 0
        gaps = tuple(_find_gaps(measurements, is_tracked))
        if trajectory.steps[is_tracked].any():
            self.report = Stabilization(readout_ms=1000 * float(np.abs(trajectory.readout_s).max()), gaps=gaps)
        else:
            reason = "it cannot be tracked" if gaps else "the camera does not move"
            self.report = Stabilization(gaps=gaps, skip_reason=reason)

    def plan_path(
        self, mapping: FrameMapping, level_camera: Camera, up_vectors: np.ndarray | None, framing: Framing
    ) -> StabilizedPath:
        """Return the path for `mapping`, whose view `framing` chose for `level_camera`.

        `up_vectors` is (N, 3) for a clip that is levelled per frame.
        """
        view, trajectory = substitute_camera(replace(mapping.view, is_copy=False), self._camera), self._trajectory
        # A 360° strip loses rows, because a zoom would disconnect its ends.
        keeps_width = framing.projection == "panorama" and view.hfov_deg > 359 and not isinstance(framing.size, tuple)
        model = CropModel(replace(mapping, view=view), trajectory, keeps_width)
        max_crop = compute_max_crop(self._strength)
        base_rotations, output_up, locks = _compute_base_rotations(view, level_camera, up_vectors, framing, trajectory)
        has_border = _keeps_border(model, base_rotations, framing)
        linearize: Callable[[slice, np.ndarray, float], Constraints] = model.linearize_constraints
        if has_border:  # The border absorbs what a crop would.
            max_angle = max_crop * np.radians(min(self._camera.hfov_deg, self._camera.vfov_deg)) / 2
            linearize, max_crop = partial(build_angle_constraints, base_rotations, max_angle), 0.0
        else:
            is_fixed = framing.fov_deg and not keeps_width
            max_crop = 1 - (1 - model.find_min_crop(base_rotations)) * (1 if is_fixed else 1 - max_crop)
        time_constant_s = compute_time_constant_s(self._strength)
        problem = PathProblem(
            trajectory, base_rotations, output_up, locks, self._is_anchored, linearize, time_constant_s
        )
        rotations = smooth_path(problem, max_crop)
        if has_border:
            report = replace(self.report, border_pct=100 * model.measure_border(rotations))
            return StabilizedPath(view, rotations, has_border, report)
        crop = model.find_min_crop(rotations)
        view = model.crop_view(crop) if crop else view
        return StabilizedPath(view, rotations, has_border, replace(self.report, crop_pct=100 * crop))

    def iterate_shutters(self) -> Iterator[RollingShutter | None]:
        """Yield each frame's shutter, or None if it does not distort the frame."""
        readout_s = self._trajectory.readout_s
        for velocity, acceleration in zip(self._trajectory.velocities, self._trajectory.accelerations, strict=True):
            yield RollingShutter(readout_s, velocity, acceleration) if readout_s.any() and velocity.any() else None


def _keeps_border(model: CropModel, base_rotations: np.ndarray, framing: Framing) -> bool:
    """Return whether the view has a border without stabilisation, or `framing` forbids a crop."""
    if is_cropped(framing):
        return False
    if framing.frame == "whole" or framing.extend_pct or framing.projection == "equirectangular":
        return True
    if framing.is_panoramic and (framing.fov_deg or isinstance(framing.size, tuple)):
        return not model.keeps_width  # A strip's rows are fitted to the source, which leaves no margin.
    # A default aimed view is cropped to fit, like other default views. One with a stated fov is not.
    return bool(model.mapping.view.blank_share or (framing.fov_deg and model.find_min_crop(base_rotations)))


def _find_gaps(measurements: np.ndarray, is_tracked: np.ndarray) -> Iterator[tuple[float, float, str]]:
    edges = np.flatnonzero(np.diff(is_tracked, prepend=True, append=True))
    for start, stop in edges.reshape(-1, 2):
        statuses = measurements["status"][start + 1 : stop + 1]  # A frame's texture decides the next frame's status.
        is_blank = 2 * np.count_nonzero(statuses == Status.NO_TEXTURE) > len(statuses)
        times_s = measurements["time_s"][start : stop + 1]
        yield float(times_s[0]), float(times_s[-1]), "too little texture" if is_blank else "frames do not match"


def _compute_base_rotations(
    view: View, camera: Camera, up_vectors: np.ndarray | None, framing: Framing, trajectory: Trajectory
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the `base_rotations`, the `up_vectors` and the `locks` of a `PathProblem`."""
    shape = len(trajectory.times_s), 3, 3
    if up_vectors is None:
        return np.broadcast_to(view.reprojection.rotation, shape), np.zeros(shape[:2]), np.broadcast_to(0.0, shape)
    up_vectors = _smooth_up_vectors(up_vectors, trajectory)
    rotations = np.fromiter(levelling.compute_rotations(camera, up_vectors, framing), (float, (3, 3)), shape[0])
    output_up = np.einsum("nij,nj->ni", rotations, up_vectors)
    if framing.is_virtual or framing.upright:  # The pitch is fixed too, so the view may only pan.
        return rotations, output_up, np.eye(3) - output_up[:, :, None] * output_up[:, None]
    roll_axes = np.cross(output_up, (1, 0, 0))
    return rotations, output_up, roll_axes[:, :, None] * roll_axes[:, None]


def _smooth_up_vectors(up_vectors: np.ndarray, trajectory: Trajectory) -> np.ndarray:
    """Replace the high frequencies of (N, 3) `up_vectors` with those of `trajectory`, which is more precise."""
    poses = Rotation.from_rotvec(trajectory.steps).as_matrix()
    for index in range(1, len(poses)):
        poses[index] = poses[index - 1] @ poses[index]
    world_up = np.einsum("nij,nj->ni", poses, up_vectors)
    for shot in trajectory.shots:
        world_up[shot] = gaussian_filter1d(world_up[shot], UP_SMOOTHING_FRAMES, axis=0)
    return np.einsum("nij,ni->nj", poses, world_up / np.linalg.norm(world_up, axis=1, keepdims=True))
