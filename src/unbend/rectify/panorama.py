"""Framing of the two projections that wrap around the vertical axis: the panorama strip and the equirectangular."""

import numpy as np

from unbend.camera import Camera, ValidRegion
from unbend.camera.sphere import is_spherical
from unbend.errors import UnbendError
from unbend.rectify.aimed import round_to_even
from unbend.rectify.options import Framing
from unbend.rectify.orientation import Orientation
from unbend.rectify.projections import PROJECTIONS_BY_NAME
from unbend.rectify.reprojection import Reprojection
from unbend.rectify.windows import Window

# A strip ends at this elevation on the side that the camera faces, where it is magnified fourfold, and at the second
# elsewhere. People stand directly below a ceiling camera, but little of interest is above a wall camera.
MAX_FACED_ELEVATION_DEG, MAX_ELEVATION_DEG = 75, 45
# A 360° strip that is lower than this shows too little; the visible span is used instead.
MIN_RING_HEIGHT_DEG = 25
# The grid on which visibility is tested has steps of 0.5°.
COLUMN_COUNT, ROW_COUNT = 721, 361

type Bounds = tuple[int, int, int, int]  # The first and last column, and the first and last row, of the grid.


def frame_panorama(
    camera: Camera, area: ValidRegion, framing: Framing, orientation: Orientation
) -> tuple[Reprojection, Window, tuple[int, int]]:
    """Return the reprojection, the window and the (width, height) in pixels of a strip or an equirectangular view."""
    reprojection = Reprojection(camera, area, PROJECTIONS_BY_NAME[framing.projection], orientation.rotation)
    half_width = reprojection.projection.compute_half_width(framing.fov_deg or 360)
    if framing.projection == "equirectangular" and framing.frame != "crop":
        window = Window(0.0, 0.0, half_width, max(2 * half_width / np.pi, 1))
    else:
        window = _fit_visible_window(reprojection, half_width, framing)
    size = framing.size if isinstance(framing.size, tuple) else _compute_native_size(camera, window, framing)
    return reprojection, _fit_aspect(window, size, framing), size


def _fit_visible_window(reprojection: Reprojection, half_width: float, framing: Framing) -> Window:
    """Return the window, within ±`half_width`, that the source fills or, for the frame `whole`, that encloses it."""
    latitudes = np.radians(np.linspace(*_get_latitude_range_deg(reprojection, framing), ROW_COUNT))
    meridian = np.stack([0 * latitudes, np.sin(latitudes), np.cos(latitudes)], axis=-1)
    x, y = np.linspace(-half_width, half_width, COLUMN_COUNT), reprojection.projection.project(meridian)[0][:, 1]
    is_visible = reprojection.to_source(np.stack(np.meshgrid(x, y), axis=-1))[1]
    if framing.frame == "whole":
        bounds = _find_enclosing_bounds(is_visible)
    else:
        bounds = _find_inscribed_bounds(is_visible, latitudes, keeps_width=framing.fov_deg is not None)
    if bounds is None:
        return Window(0.0, 0.0, half_width, 2 * half_width / (y[-1] - y[0]))
    left, right = x[[0, -1] if framing.fov_deg else list(bounds[:2])].tolist()
    top, bottom = y[list(bounds[2:])].tolist()
    return Window((left + right) / 2, (top + bottom) / 2, (right - left) / 2, (right - left) / (bottom - top))


def _get_latitude_range_deg(reprojection: Reprojection, framing: Framing) -> tuple[float, float]:
    """Return the latitudes, positive down, of the top and the bottom that the output may reach."""
    if framing.projection == "equirectangular":
        return -90, 90
    axis_latitude_deg = 0 if is_spherical(reprojection.camera) else np.degrees(np.arcsin(reprojection.rotation[1, 2]))
    top, bottom = np.clip(
        MAX_ELEVATION_DEG + np.array([-1, 1]) * axis_latitude_deg, MAX_ELEVATION_DEG, MAX_FACED_ELEVATION_DEG
    )
    return -top, bottom


def _find_enclosing_bounds(is_visible: np.ndarray) -> Bounds | None:
    columns, rows = (np.flatnonzero(is_visible.any(axis=axis)) for axis in (0, 1))
    return (columns[0], columns[-1], rows[0], rows[-1]) if min(len(columns), len(rows)) > 1 else None


def _find_inscribed_bounds(is_visible: np.ndarray, latitudes: np.ndarray, *, keeps_width: bool) -> Bounds | None:
    """Return the full-width rectangle of visible nodes if it is high enough, or else the one with most solid angle."""
    centre = int(np.argmax(is_visible.sum(axis=0) - 1e-3 * np.abs(np.arange(COLUMN_COUNT) - COLUMN_COUNT // 2)))
    if is_visible[:, COLUMN_COUNT // 2].any():
        centre = COLUMN_COUNT // 2
    # Indexed by [top row, bottom row]: how many visible columns all rows between them have on each side of `centre`.
    is_ordered = np.triu(np.ones((ROW_COUNT, ROW_COUNT), bool))
    left_count, right_count = (
        np.minimum.accumulate(np.where(is_ordered, side.cumprod(axis=1).sum(axis=1), COLUMN_COUNT), axis=1)
        for side in (is_visible[:, centre::-1], is_visible[:, centre:])
    )
    width = np.maximum(left_count + right_count - 2, 0) * is_ordered
    solid_angle = width * (np.sin(latitudes) - np.sin(latitudes)[:, None])
    min_height = 0 if keeps_width else np.radians(MIN_RING_HEIGHT_DEG)
    is_full_width = (width == COLUMN_COUNT - 1) & (latitudes - latitudes[:, None] > min_height)
    # A strip is for its span, so the width counts twice.
    score = solid_angle * (is_full_width if is_full_width.any() else width)
    if not score.max() > 0:
        return None
    top, bottom = divmod(int(score.argmax()), ROW_COUNT)
    return centre + 1 - left_count[top, bottom], centre - 1 + right_count[top, bottom], top, bottom


def _compute_native_size(camera: Camera, window: Window, framing: Framing) -> tuple[int, int]:
    """Return the size at which the horizon has the source's resolution on its optical axis."""
    width = 2 * window.half_width * camera.fx
    if framing.projection == "equirectangular" and framing.frame != "crop":
        height = round_to_even(width / window.aspect)
        return round_to_even(height * window.aspect), height
    return round_to_even(width), round_to_even(round_to_even(width) / window.aspect - 1)


def _fit_aspect(window: Window, size: tuple[int, int], framing: Framing) -> Window:
    """Return `window` with the aspect of `size`, in square pixels. It keeps its width, and its side by the horizon."""
    aspect = size[0] / size[1]
    half_height, old_half_height = window.half_width / aspect, window.half_width / window.aspect
    if framing.projection == "equirectangular" and half_height > np.pi / 2 + 1e-9:
        fov_deg = np.degrees(2 * window.half_width)
        raise UnbendError(
            f"an equirectangular view of {fov_deg:.0f}° x 180° has the aspect ratio {fov_deg / 180:.3g}:1, "
            f"so its size cannot be {size[0]}x{size[1]}"
        )
    slack = abs(old_half_height - half_height)
    # A lower window moves toward the horizon, and a higher one toward the optical axis, where the source continues.
    y = window.y - np.clip(window.y, -slack, slack) * (1 if half_height < old_half_height else -1)
    if framing.projection == "equirectangular":
        y = np.clip(y, half_height - np.pi / 2, np.pi / 2 - half_height)
    return Window(window.x, float(y), window.half_width, aspect)
