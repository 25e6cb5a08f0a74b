"""Choose the rotations and the crop of a clip that is levelled per frame."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from unbend.camera import Camera
from unbend.camera.dual_fisheye import is_rig
from unbend.camera.gravity import LEVEL_UP, angles_from_up, up_from_angles, world_axes
from unbend.errors import UnbendError
from unbend.rectify import Framing, View
from unbend.rectify.orientation import (
    MAX_LEVEL_PITCH_DEG,
    MAX_UPRIGHT_PITCH_DEG,
    choose_orientation,
    compute_rotation_to_axis,
)
from unbend.rectify.rig import build_stitched_camera
from unbend.rectify.windows import is_filled, shrink_window_until
from unbend.video.frame_mapping import is_cropped, replace_window

ROTATION_STEP_DEG = 0.25  # Rotations are quantized to this step before the crop is tested against them.
MIN_CROP_FRACTION = 0.25  # Of the crop width for a single rotation. A narrower crop discards most of the scene.


def find_median_up_vector(up_vectors: np.ndarray) -> tuple[float, float, float]:
    """Return the row of (frames, 3) `up_vectors` that is nearest to their component-wise median."""
    x, y, z = up_vectors[np.argmin(np.linalg.norm(up_vectors - np.median(up_vectors, axis=0), axis=1))].tolist()
    return x, y, z


def is_steep(up: tuple[float, float, float] | np.ndarray, framing: Framing) -> bool:
    """Return whether the pitch of the (3,) vector `up` exceeds the limit for levelling with `framing`."""
    return abs(angles_from_up(up)[1]) > _get_max_pitch_deg(framing)


def compute_rotations(camera: Camera, up_vectors: np.ndarray, framing: Framing) -> Iterator[np.ndarray]:
    """Yield the (3, 3) view rotation of `camera` under `framing` for each row of (frames, 3) `up_vectors`.

    Beyond the pitch limit, the previous roll is kept and the pitch is clamped. A dual fisheye has no limit.
    """
    if is_rig(camera):
        # A heading is undefined at the poles, so each frame takes the smallest rotation to the camera's own up.
        rotation = choose_orientation(build_stitched_camera(camera, framing), framing).rotation
        to_up_axes = np.roll(-world_axes(camera.up or LEVEL_UP), 1, axis=0)  # Its z axis is up.
        for up in up_vectors:
            yield rotation @ to_up_axes.T @ compute_rotation_to_axis(to_up_axes @ up) @ to_up_axes
        return
    roll_deg, limit_deg = camera.roll_deg or 0.0, _get_max_pitch_deg(framing) - 1e-6
    for up in up_vectors:
        frame_roll_deg, pitch_deg = angles_from_up(up)
        if abs(pitch_deg) <= MAX_LEVEL_PITCH_DEG:
            roll_deg = frame_roll_deg
        x, y, z = up_from_angles(roll_deg, min(max(pitch_deg, -limit_deg), limit_deg)).tolist()
        yield choose_orientation(replace(camera, up=(x, y, z), uncertainty=None), framing).rotation


def fit_view_to_rotations(view: View, camera: Camera, up_vectors: np.ndarray, framing: Framing) -> View:
    """Return `view` with the levelling note and, if `framing` crops, a window that every frame fills.

    `up_vectors` is (frames, 3) in the coordinates of `camera`. Raises UnbendError if the window would be too narrow, or
    narrower than `framing.fov_deg`.
    """
    note = "kept level and upright" if framing.upright else "kept level"
    view = replace(view, note=", ".join(filter(None, [framing.describe_aim(), note])), is_copy=False)
    if not is_cropped(framing):
        return view
    distinct_rotations = {
        (rotation / np.radians(ROTATION_STEP_DEG)).round().astype(int).tobytes(): rotation
        for rotation in compute_rotations(camera, up_vectors, framing)
    }
    window = view.window
    for rotation in distinct_rotations.values():
        reprojection = replace(view.reprojection, rotation=rotation)
        window = shrink_window_until(window, partial(is_filled, reprojection), bisection_count=9)
    if window.half_width < MIN_CROP_FRACTION * view.window.half_width or (framing.fov_deg and window != view.window):
        raise UnbendError("the camera rotates too far for a level crop of this field of view; use --frame whole")
    return replace_window(view, window)


def _get_max_pitch_deg(framing: Framing) -> float:
    return MAX_UPRIGHT_PITCH_DEG if framing.upright and not framing.is_virtual else MAX_LEVEL_PITCH_DEG
