"""The steps that correct a photo: calibrate, frame, warp, fill. Each can be called alone."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np

from unbend.camera import Camera, ValidRegion
from unbend.camera.dual_fisheye import is_rig
from unbend.camera.surround import describe_missing_surround
from unbend.filling import DEFAULT_FILLING, Filling
from unbend.media import Photo, masks, samples
from unbend.pipeline.border import find_scene_area, paint, paint_border, replace_area
from unbend.pipeline.camera import ResolvedCamera, detect_surround, resolve_camera
from unbend.pipeline.fringes import find_aberration
from unbend.pipeline.request import CameraRequest
from unbend.pipeline.result import Result
from unbend.pipeline.scene_analysis import SceneAnalysis
from unbend.pipeline.view import choose_photo_view, start_scene_analysis
from unbend.rectify import Framing, View, warp
from unbend.rectify.framing import build_passthrough_view
from unbend.remap.aberration import LateralAberration
from unbend.runtime.progress import Progress, ignore_progress


def find_camera(photo: Photo, known: Camera | None = None, weights: Path | None = None) -> tuple[Camera, ValidRegion]:
    """Return the photo's camera, estimated unless it is `known`, and that camera's valid area."""
    camera = resolve_camera(photo, CameraRequest(known, weights=weights, force=known is not None)).camera
    return camera, camera.area


def warp_photo(photo: Photo, view: View, aberration: LateralAberration | None = None) -> tuple[Photo, np.ndarray]:
    """Return `photo` resampled to `view`, and the (height, width) boolean mask of pixels with no source.

    `aberration`, from `find_aberration`, is removed in the same resampling.
    """
    if view.is_identity:
        return photo, np.zeros((photo.height, photo.width), bool)
    if view.is_copy:
        border = _pad_to_view(np.zeros((photo.height, photo.width), bool), view, True)
        extended = photo.replace_pixels(_pad_to_view(photo.pixels, view, 0), geometry_changed=True)
        return _warp_gain_map(photo, extended, lambda gain: _pad_to_view(gain, view, 0)), border
    if is_rig(view.reprojection.camera):
        return _stitch_photo(photo, view), np.zeros((view.height, view.width), bool)
    pixels, known = warp(photo.pixels, view, has_alpha=photo.has_transparency, aberration=aberration)
    warped = photo.replace_pixels(
        pixels,
        geometry_changed=True,
        unbent=view.projection == "natural" or not view.reprojection.camera.is_straight,
        sphere_crop=view.sphere_crop,
    )
    return _warp_gain_map(photo, warped, lambda gain: warp(gain, view)[0]), ~known


def clear_pixels(photo: Photo, missing: np.ndarray) -> Photo:
    """Return `photo` with its `missing` pixels transparent."""
    if not missing.any():
        return photo
    pixels = photo.pixels if photo.has_alpha else samples.append_alpha(photo.pixels)
    return photo.replace_pixels(pixels * ~missing[..., None])


def fix_photo(
    photo: Photo,
    request: CameraRequest,
    framing: Framing,
    filling: Filling | None,
    progress: Progress = ignore_progress,
) -> Result:
    """Resolve the camera, then `render_photo`. A `filling` of None leaves the border transparent."""
    return next(fix_photo_views(photo, request, [framing], filling, progress))


def fix_photo_views(
    photo: Photo,
    request: CameraRequest,
    framings: Sequence[Framing],
    filling: Filling | None,
    progress: Progress = ignore_progress,
) -> Iterator[Result]:
    """Yield the result of `fix_photo` for each of `framings`, which differ only in their angles."""
    with ThreadPoolExecutor(1) as executor:
        analysis = start_scene_analysis(photo, request, framings[0], executor)
        resolved = resolve_camera(photo, request, framings[0], progress)
    get_surround = cache(partial(detect_surround, photo, resolved))
    for framing in framings:
        result = render_photo(photo, resolved, framing, filling, progress, analysis, get_surround)
        # Uniform regions are normal in masks and labels, which use nearest-neighbour interpolation.
        is_checked = result.view and not result.view.is_copy and framing.interpolation != "nearest"
        notes = describe_missing_surround(resolved.camera, get_surround()) if is_checked else ()
        yield replace(result, camera_notes=resolved.notes + notes)


def render_photo(
    photo: Photo,
    resolved: ResolvedCamera,
    framing: Framing,
    filling: Filling | None,
    progress: Progress = ignore_progress,
    analysis: SceneAnalysis | None = None,
    get_surround: Callable[[], ValidRegion | None] | None = None,
) -> Result:
    """Frame, warp and fill `photo`, whose camera is `resolved`. `analysis` is from `start_scene_analysis`.

    `get_surround` replaces `detect_surround`, for a caller that caches it.
    """
    get_surround = get_surround or partial(detect_surround, photo, resolved)
    progress("warping", 0.0)
    view = choose_photo_view(photo, resolved, framing, analysis=analysis)
    aberration = find_aberration(photo, view) if framing.defringe else None
    is_filled, scene_area = filling is not None and framing.allows_fill, view.reprojection.area
    if is_filled and view.blank_share and not view.is_copy and (detected := get_surround()):
        area, scene_area = find_scene_area(resolved.camera, detected)
        view = replace_area(view, area)
    source = replace(photo, exemption=resolved.exemption)
    photo, border = warp_photo(source, view, aberration)
    progress("filling", 0.0)
    if filling is None:
        photo = clear_pixels(photo, border)
    elif framing.allows_fill:
        photo = paint_border(source, photo, border, view, filling, scene_area)
    return Result(
        photo,
        border,
        resolved.camera,
        view,
        aberration=aberration,
        is_filled=is_filled,
    )


def fill_photo(
    photo: Photo, marked: np.ndarray | None = None, filling: Filling = DEFAULT_FILLING, extend_pct: float = 0.0
) -> Result:
    """Fill the pixels of the (height, width) mask `marked` or, if it is None, the transparent pixels of `photo`.

    A band of `extend_pct` percent on each side is added and filled as well.
    """
    view = build_passthrough_view(photo.width, photo.height, extend_pct)
    missing = masks.find_transparent_pixels(photo) if marked is None else marked
    if marked is None and photo.has_transparency:
        photo = photo.replace_pixels(samples.append_alpha(photo.colours))
    if view.is_identity:
        return Result(paint(photo, missing, filling), missing)
    photo, missing = warp_photo(photo, view)[0], _pad_to_view(missing, view, True)
    return Result(paint(photo, missing, filling), missing, extension_view=view)


def _stitch_photo(photo: Photo, view: View) -> Photo:
    from unbend.stitching.photo import stitch_pixels

    pixels = stitch_pixels(photo.pixels, view, has_alpha=photo.has_alpha, matches_exposure=not photo.is_cmyk)
    stitched = photo.replace_pixels(pixels, geometry_changed=True, unbent=True, sphere_crop=view.sphere_crop)
    return _warp_gain_map(photo, stitched, lambda gain: stitch_pixels(gain, view, matches_exposure=False))


def _warp_gain_map(source: Photo, warped: Photo, transform: Callable[[np.ndarray], np.ndarray]) -> Photo:
    """Return `warped` with the gain map of `source`, to which the same `transform` is applied."""
    return replace(warped, gain_map=source.gain_map and source.gain_map.warp(transform, source.width, source.height))


def _pad_to_view(values: np.ndarray, view: View, pad_value: int) -> np.ndarray:
    margin_y, margin_x = (view.height - values.shape[0]) // 2, (view.width - values.shape[1]) // 2
    return np.pad(
        values, [(margin_y, margin_y), (margin_x, margin_x), (0, 0)][: values.ndim], constant_values=pad_value
    )
