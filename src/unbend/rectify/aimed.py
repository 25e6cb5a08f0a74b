"""Aimed views: a virtual camera that `yaw_deg`, `pitch_deg` and `roll_deg` point."""

from dataclasses import replace
from functools import partial

import numpy as np

from unbend.camera import Camera, ValidRegion
from unbend.camera.sphere import is_spherical
from unbend.errors import UnbendError
from unbend.rectify.auto import choose_projection_for_fov
from unbend.rectify.options import Framing
from unbend.rectify.orientation import Orientation
from unbend.rectify.projections import PROJECTIONS_BY_NAME, Projection
from unbend.rectify.reprojection import Reprojection
from unbend.rectify.windows import Window, is_filled, measure_blank_fraction, shrink_window_until

# The default view narrows from the first to the second horizontal field of view, until the source fills it.
MAX_DEFAULT_FOV_DEG, MIN_DEFAULT_FOV_DEG = 90, 50
# For a source without a frame shape of its own: an image circle or a sphere.
DEFAULT_ASPECT = 4 / 3
MIN_DEFAULT_WIDTH_PX = 640


def frame_aimed_view(
    camera: Camera, area: ValidRegion, framing: Framing, orientation: Orientation
) -> tuple[Reprojection, Window, tuple[int, int]]:
    """Return the reprojection, the window and the (width, height) in pixels of the view that `framing` aims."""
    reprojection = Reprojection(camera, area, _select_projection(framing), orientation.rotation)
    has_frame_shape = not (area.circle or is_spherical(camera))
    aspect = (area.right - area.left) / (area.bottom - area.top) if has_frame_shape else DEFAULT_ASPECT
    if isinstance(framing.size, tuple):
        aspect = framing.size[0] / framing.size[1]
    shift = np.radians(orientation.shift_deg)
    centre_y = float(reprojection.projection.project(np.array([0, -np.sin(shift), np.cos(shift)]))[0][1])

    def build_window(fov_deg: float) -> Window:
        return Window(0.0, centre_y, reprojection.projection.compute_half_width(fov_deg), aspect)

    window = build_window(framing.fov_deg or MAX_DEFAULT_FOV_DEG)
    if framing.fov_deg is None and framing.frame != "whole":
        min_half_width = build_window(min(MIN_DEFAULT_FOV_DEG, camera.hfov_deg / 2)).half_width
        window = _narrow_window(reprojection, window, min_half_width, framing)
    if isinstance(framing.size, tuple):
        return reprojection, window, framing.size
    width = 2 * window.half_width * np.sqrt(camera.fx * camera.fy)
    if framing.size != "native":
        max_width = max(camera.width, camera.height) * min(aspect, 1)
        width = min(max(width, MIN_DEFAULT_WIDTH_PX), max_width)
    size = round_to_even(width), round_to_even(width / aspect)
    # Rounding down the height keeps a filled window filled.
    size = size[0], size[1] - 2 * (size[1] > max(2, size[0] / aspect + 1e-6))
    return reprojection, replace(window, aspect=size[0] / size[1]), size


def round_to_even(length_px: float) -> int:
    """Return the nearest positive even integer, which chroma subsampling needs."""
    return 2 * max(1, round(length_px / 2))


def check_visibility(reprojection: Reprojection, window: Window, framing: Framing) -> None:
    """Raise UnbendError if no part of `window` shows the source."""
    if measure_blank_fraction(reprojection, window) == 1:
        raise _build_outside_error(reprojection, framing, "the view")


def _select_projection(framing: Framing) -> Projection:
    if framing.projection != "auto":
        return PROJECTIONS_BY_NAME[framing.projection]
    return choose_projection_for_fov(framing.fov_deg or MAX_DEFAULT_FOV_DEG, keeps_verticals=framing.upright)


def _narrow_window(reprojection: Reprojection, window: Window, min_half_width: float, framing: Framing) -> Window:
    """Return the widest filled window within `window`. Unless the frame is `crop`, it is at least `min_half_width`."""
    filled = shrink_window_until(window, partial(is_filled, reprojection), bisection_count=9)
    if framing.frame != "crop":
        return replace(filled, half_width=max(filled.half_width, min_half_width))
    if not is_filled(reprojection, filled):
        raise _build_outside_error(reprojection, framing, "the centre of the view")
    return filled


def _build_outside_error(reprojection: Reprojection, framing: Framing, subject: str) -> UnbendError:
    camera = reprojection.camera
    off_axis_deg = np.degrees(np.arccos(np.clip(reprojection.rotation[2, 2], -1, 1)))
    return UnbendError(
        f"{subject} at {framing.describe_aim() or 'yaw 0°'} is outside the lens: it is {off_axis_deg:.0f}° off "
        f"the optical axis, and the lens covers {camera.hfov_deg:.0f}° x {camera.vfov_deg:.0f}°"
    )
