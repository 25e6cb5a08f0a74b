"""View selection: the options and the camera determine the projection, window and size."""

from dataclasses import replace

import numpy as np

from unbend.camera import Brown, Camera, ValidRegion
from unbend.camera.dual_fisheye import is_rig
from unbend.camera.sphere import is_spherical
from unbend.errors import UnbendError
from unbend.limits import check_size
from unbend.rectify.aimed import check_visibility, frame_aimed_view
from unbend.rectify.auto import (
    MAX_BLANK,
    choose_auto_window,
    choose_crop_window,
    choose_projection,
    choose_projection_for_fov,
)
from unbend.rectify.content import SceneContent
from unbend.rectify.cropped_fov import shift_window_inside
from unbend.rectify.fill_risk import crop_risky_border
from unbend.rectify.headroom import add_headroom
from unbend.rectify.natural.protection import protect_circles
from unbend.rectify.natural.solver import fit_projection
from unbend.rectify.natural.window import choose_natural_window
from unbend.rectify.options import MAX_FOV_DEG, Framing
from unbend.rectify.orientation import Orientation, choose_orientation
from unbend.rectify.panorama import frame_panorama
from unbend.rectify.projections import PROJECTIONS_BY_NAME, Projection, Rectilinear
from unbend.rectify.reprojection import Reprojection
from unbend.rectify.rig import build_stitched_camera, resolve_rig_framing
from unbend.rectify.source_samples import (
    DIFFERENCE_STEP,
    SAMPLES_PER_SIDE,
    ProjectedSamples,
    SourceSamples,
    compute_bounding_box,
    project_samples,
    sample_source,
)
from unbend.rectify.strength import scale_correction
from unbend.rectify.subject import frame_subject, is_rectilinear_acceptable
from unbend.rectify.view import View
from unbend.rectify.windows import (
    Window,
    fit_enclosing_window,
    is_filled,
    measure_kept_fraction,
    shrink_window_until,
)

# The output takes the valid region's shape when that differs from the frame's by more than this factor.
ASPECT_TOLERANCE = 1.15
# A 360° strip keeps less of the source than this if the frame cuts the image circle.
MIN_RING_KEPT = 0.75
ROTATION_90_DEG = np.array([[0.0, 1, 0], [-1, 0, 0], [0, 0, 1]])
WINDOW_BY_FRAME = {"auto": choose_auto_window, "whole": fit_enclosing_window, "crop": choose_crop_window}


def choose_view(
    camera: Camera, area: ValidRegion | None = None, framing: Framing | None = None, content: SceneContent | None = None
) -> View:
    """Return the view of `camera` that `framing` requests. The valid region `area` defaults to the camera's.

    With `content` the view is for displaying that image: `auto` may be natural, and the frame follows the subject.
    Without it the view depends on `camera` and `framing` alone.
    """
    area = area or camera.area
    framing = framing or Framing()
    if is_rig(camera):
        sphere = build_stitched_camera(camera, framing)
        view = _choose_virtual_view(sphere, sphere.area, resolve_rig_framing(framing))
        return replace(view, reprojection=replace(view.reprojection, camera=camera, area=camera.area))
    if framing.is_virtual or is_spherical(camera):
        return _choose_virtual_view(camera, area, framing)
    if framing.is_natural and not framing.strength:
        framing = replace(framing, projection="auto", straight_lines=None, protect=None)
    orientation = choose_orientation(camera, framing)
    if framing.is_natural:
        return _choose_natural_view(camera, area, framing, orientation, content)
    original_camera, camera = camera, _apply_strength(camera, framing, orientation)
    frame_size = _compute_frame_size(camera, area, framing)
    if camera.is_straight and not orientation.is_rotated and _keeps_geometry(framing, frame_size):
        if frame_size == (camera.width, camera.height):
            return _build_copy_view(camera, framing, orientation.note)
        bounds = area if framing.fits_area else ValidRegion.from_size(camera.width, camera.height)
        return _build_crop_view(camera, bounds, frame_size, framing, orientation.note)

    source_samples = sample_source(camera, area)
    if content and framing.projection == "auto" and not camera.is_straight:
        if not _is_rectilinear_preferable(source_samples, camera, area, framing, orientation, content):
            return _choose_natural_view(original_camera, area, framing, orientation, content)
        # A tilt may need a border to keep the top of the subject.
        is_cropped = framing.frame == "auto" and framing.fov_deg is None and not orientation.has_parallel_verticals
        framing = replace(framing, projection="rectilinear", frame="crop" if is_cropped else framing.frame)
    size = _select_size(camera, area, orientation, framing)
    projection = _select_projection(source_samples, camera, area, orientation, framing)
    samples = project_samples(source_samples, Reprojection(camera, area, projection, orientation.rotation))
    window = _choose_window(samples, size[0] / size[1], framing)
    if content and framing.fov_deg is None and framing.frame != "whole":
        window = frame_subject(samples, window, content, max_blank=0 if framing.frame == "crop" else MAX_BLANK)
        if orientation.has_parallel_verticals and framing.frame == "auto" and not isinstance(framing.size, tuple):
            window, size = add_headroom(samples.reprojection, window, size, content, MAX_BLANK)
    return _build_view(source_samples, samples, window, size, framing, orientation.note, content)


def _choose_virtual_view(camera: Camera, area: ValidRegion, framing: Framing) -> View:
    orientation = choose_orientation(camera, framing)
    camera = camera if is_spherical(camera) else _apply_strength(camera, framing, orientation)
    frame_view = frame_panorama if framing.is_panoramic else frame_aimed_view
    reprojection, window, size = frame_view(camera, area, framing, orientation)
    check_visibility(reprojection, window, framing)
    view = View(
        reprojection, window, *size, 1.0, orientation.note, interpolation=framing.interpolation, is_virtual=True
    )
    if framing.frame == "crop" and (framing.fov_deg is not None or framing.is_panoramic):
        _check_filled(view)
    view = _extend_view(view, framing)
    check_size(view.width, view.height, "the output")
    points, is_valid = reprojection.to_plane(area.sample_grid(SAMPLES_PER_SIDE))
    view = replace(view, kept_share=float((view.window.contains(points) & is_valid).mean()))
    is_ring = framing.projection == "panorama" and framing.frame == "auto" and view.hfov_deg > 359
    if is_ring and area.circle and view.kept_share < MIN_RING_KEPT:
        return replace(view, note=", ".join(filter(None, [view.note, "cropped (--frame whole keeps the rest)"])))
    return view


def _is_rectilinear_preferable(
    source_samples: SourceSamples,
    camera: Camera,
    area: ValidRegion,
    framing: Framing,
    orientation: Orientation,
    content: SceneContent,
) -> bool:
    """Decide by the lens, the field of view and the people. Size, roll and frame do not justify bending lines."""
    if framing.fov_deg is not None and framing.fov_deg > MAX_FOV_DEG["rectilinear"]:
        return False
    width, height = _compute_default_size(camera, area, orientation, framing)
    rotation = ROTATION_90_DEG if orientation.is_sideways else np.eye(3)
    samples = project_samples(source_samples, Reprojection(camera, area, Rectilinear(), rotation))
    window = _choose_window(samples, width / height, framing if framing.fov_deg else replace(framing, frame="crop"))
    if framing.fov_deg and framing.frame == "crop" and not is_filled(samples.reprojection, window):
        return False
    return is_rectilinear_acceptable(samples, window, content, is_trimmed_on_request=framing.fov_deg is not None)


def _choose_window(samples: ProjectedSamples, aspect: float, framing: Framing) -> Window:
    if framing.fov_deg is None:
        return WINDOW_BY_FRAME[framing.frame](samples, aspect)
    window = _build_fov_window(samples, aspect, framing.fov_deg)
    return shift_window_inside(samples, window, framing.fov_deg) if framing.frame == "crop" else window


def _choose_natural_view(
    camera: Camera, area: ValidRegion, framing: Framing, orientation: Orientation, content: SceneContent | None
) -> View:
    source_samples, size = sample_source(camera, area), _select_size(camera, area, orientation, framing)
    reprojection = Reprojection(camera, area, Rectilinear(), orientation.rotation)
    # The mesh fills the source's own shape. Fitted to another, it would squeeze the image.
    width, height = _compute_default_size(camera, area, orientation, framing)
    projection, fitted = fit_projection(
        source_samples, reprojection, content, framing, width / height, is_upright=orientation.has_parallel_verticals
    )
    samples = project_samples(source_samples, replace(reprojection, projection=projection))
    window = choose_natural_window(samples, fitted, size[0] / size[1], framing, content)
    return _build_view(source_samples, samples, window, size, framing, orientation.note, content)


def _select_size(camera: Camera, area: ValidRegion, orientation: Orientation, framing: Framing) -> tuple[int, int]:
    return (
        framing.size if isinstance(framing.size, tuple) else _compute_default_size(camera, area, orientation, framing)
    )


def _build_view(
    source_samples: SourceSamples,
    samples: ProjectedSamples,
    window: Window,
    size: tuple[int, int],
    framing: Framing,
    note: str,
    content: SceneContent | None,
) -> View:
    width, height = size
    if content and framing.frame == "auto" and framing.fov_deg is None:
        window, crop_note = crop_risky_border(samples, window, protect_circles(content, framing.protect), MAX_BLANK)
        note = ", ".join(filter(None, [note, crop_note]))
    if framing.size == "native":
        window, width, height = _fit_native_scale(samples.reprojection, window, may_grow=framing.frame == "whole")
    view = View(samples.reprojection, window, width, height, 1.0, note, interpolation=framing.interpolation)
    if framing.fov_deg is not None and framing.frame == "crop":
        _check_filled(view)
    view = _extend_view(view, framing)
    check_size(view.width, view.height, "the output")
    return replace(view, kept_share=measure_kept_fraction(samples, view.window) * source_samples.usable_fraction)


def build_passthrough_view(width: int, height: int, extend_pct: float) -> View:
    """Return the view that copies a `width` x `height` image and adds `extend_pct` percent on each side."""
    pinhole = Camera(width, height, width, width, (width - 1) / 2, (height - 1) / 2, Brown())
    return _build_copy_view(pinhole, Framing(extend_pct=extend_pct), "")


def _keeps_geometry(framing: Framing, frame_size: tuple[int, int]) -> bool:
    return (
        framing.projection in ("auto", "rectilinear")
        and framing.fov_deg is None
        and framing.size in (None, "native", framing.compute_extended_size(*frame_size))
    )


def _build_copy_view(camera: Camera, framing: Framing, note: str) -> View:
    width, height, focal = camera.width, camera.height, camera.fx
    x, y = ((width - 1) / 2 - camera.cx) / focal, ((height - 1) / 2 - camera.cy) / focal
    reprojection = Reprojection(camera, ValidRegion.from_size(width, height), Rectilinear(), np.eye(3))
    view = View(reprojection, Window(x, y, width / 2 / focal, width / height), width, height, 1.0, note, is_copy=True)
    view = _extend_view(replace(view, interpolation=framing.interpolation), replace(framing, size=None))
    check_size(view.width, view.height, "the output")
    return view


def _apply_strength(camera: Camera, framing: Framing, orientation: Orientation) -> Camera:
    """Return `camera` at `framing.strength`. A stated squeeze, or a straight lens's, is corrected in full."""
    corrected = scale_correction(camera, 0 if camera.is_straight else framing.strength)
    keeps_squeeze = framing.fits_area or (
        camera.is_straight and (orientation.is_rotated or _get_squeeze(camera, framing) != 1)
    )
    return replace(corrected, fx=camera.fx, fy=camera.fy) if keeps_squeeze else corrected


def _get_squeeze(camera: Camera, framing: Framing) -> float:
    """Return fy/fx, or 1 where the output's size ignores it: calibrated focal lengths always differ a little."""
    squeeze = camera.fy / camera.fx
    return squeeze if framing.fits_area or (framing.strength and not _is_similar_aspect(squeeze, 1)) else 1


def _compute_frame_size(camera: Camera, area: ValidRegion, framing: Framing) -> tuple[int, int]:
    """Return the source frame's (width, height), with the squeezed side stretched to give square pixels."""
    width, height = (
        (area.right - area.left, area.bottom - area.top) if framing.fits_area else (camera.width, camera.height)
    )
    squeeze = _get_squeeze(camera, framing)
    return max(1, round(width * max(squeeze, 1))), max(1, round(height / min(squeeze, 1)))


def _build_crop_view(camera: Camera, area: ValidRegion, size: tuple[int, int], framing: Framing, note: str) -> View:
    """Return the view that resamples the rectangle of `area` to `size`, for a straight `camera`."""
    x = ((area.left + area.right) / 2 - camera.cx) / camera.fx
    y = ((area.top + area.bottom) / 2 - camera.cy) / camera.fy
    window = Window(x, y, (area.right - area.left) / 2 / camera.fx, size[0] / size[1])
    view = View(
        Reprojection(camera, area, Rectilinear(), np.eye(3)),
        window,
        *size,
        1.0,
        note,
        interpolation=framing.interpolation,
    )
    view = _extend_view(view, replace(framing, size=None))
    check_size(view.width, view.height, "the output")
    return view


def _extend_view(view: View, framing: Framing) -> View:
    """Enlarge the frame at a constant pixel scale, unless `framing.size` fixes the output's size."""
    if not framing.extend_pct:
        return view
    if isinstance(framing.size, tuple):
        (width, height), scale = framing.size, 1 + 2 * framing.extend_pct / 100
    else:
        width, height = framing.compute_extended_size(view.width, view.height)
        scale = width / view.width
    window = replace(view.window, half_width=view.window.half_width * scale, aspect=width / height)
    max_half_width = view.reprojection.projection.max_half_width - abs(window.x)
    if window.half_width > max_half_width:
        max_extend_pct = max(0, int(50 * (max_half_width / view.window.half_width - 1)))
        raise UnbendError(
            f"extend can be at most {max_extend_pct} here; a wider {view.projection} view would exceed 360°"
        )
    return replace(view, window=window, width=width, height=height, extend_pct=framing.extend_pct)


def _compute_default_size(
    camera: Camera, area: ValidRegion, orientation: Orientation, framing: Framing
) -> tuple[int, int]:
    width, height = _compute_frame_size(camera, area, framing)
    low, high = compute_bounding_box(area)
    aspect = float((high[0] - low[0]) / (high[1] - low[1])) * _get_squeeze(camera, framing)
    if not _is_similar_aspect(aspect, width / height):
        aspect = 1 if area.circle and _is_similar_aspect(aspect, 1) else aspect
        # Limit a pillarboxed image to the source's long side: the full width would only upscale it.
        width = min(width, max(1, round(max(width, height) * aspect)))
        height = max(1, round(width / aspect))
    return (height, width) if orientation.is_sideways else (width, height)


def _is_similar_aspect(aspect: float, other: float) -> bool:
    return max(aspect / other, other / aspect) <= ASPECT_TOLERANCE


def _select_projection(
    source_samples: SourceSamples, camera: Camera, area: ValidRegion, orientation: Orientation, framing: Framing
) -> Projection:
    """Return the requested projection. `auto` depends on the lens alone: tilt and size do not justify bending lines."""
    keeps_verticals = orientation.has_parallel_verticals
    if framing.projection != "auto":
        return PROJECTIONS_BY_NAME[framing.projection]
    if framing.fov_deg is not None:
        return choose_projection_for_fov(framing.fov_deg, keeps_verticals=keeps_verticals)
    width, height = _compute_default_size(camera, area, orientation, framing)
    reprojection = Reprojection(camera, area, Rectilinear(), ROTATION_90_DEG if orientation.is_sideways else np.eye(3))
    return choose_projection(
        source_samples,
        reprojection,
        width / height,
        keeps_whole=framing.frame == "whole",
        keeps_verticals=keeps_verticals,
    )


def _build_fov_window(samples: ProjectedSamples, aspect: float, fov_deg: float) -> Window:
    """Return a window centred on the optical axis, which lies above or below the origin in an upright view."""
    x, y = samples.reprojection.project_rays(np.array([0.0, 0, 1]))[0]
    return Window(float(x), float(y), samples.reprojection.projection.compute_half_width(fov_deg), aspect)


def _check_filled(view: View) -> None:
    filled = shrink_window_until(view.window, lambda window: is_filled(view.reprojection, window), bisection_count=16)
    if filled != view.window:
        max_fov_deg = int(replace(view, window=filled).hfov_deg)
        raise UnbendError(f"frame 'crop' allows a fov of at most {max_fov_deg}° here; a wider view has a blank border")


def _fit_native_scale(reprojection: Reprojection, window: Window, *, may_grow: bool) -> tuple[Window, int, int]:
    """Return the window, width and height at which output and source pixels are equally large on the optical axis."""
    near_axis = reprojection.project_rays(np.array([[0, 0, 1], [DIFFERENCE_STEP, 0, 1], [0, DIFFERENCE_STEP, 1]]))[0]
    magnification = np.sqrt(abs(np.linalg.det((near_axis[1:] - near_axis[0]) / DIFFERENCE_STEP)))
    pixel_size = magnification / np.sqrt(reprojection.camera.fx * reprojection.camera.fy)
    sides = 2 * window.half_width / pixel_size / np.array([1, window.aspect])
    width, height = (max(1, int(side)) for side in (np.ceil(sides) if may_grow else sides))
    return replace(window, half_width=float(width * pixel_size / 2), aspect=width / height), width, height
