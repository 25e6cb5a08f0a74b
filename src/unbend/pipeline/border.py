"""Filling the missing pixels of a photo."""

from dataclasses import astuple, replace
from functools import partial

import numpy as np

from unbend.camera import Camera, ValidRegion
from unbend.camera.surround import compute_min_bar_px
from unbend.filling import DEFAULT_FILLING, Filling, compute_geometry
from unbend.media import Photo, samples
from unbend.media.photo import get_full_scale
from unbend.outpaint.geometry import FLAT, ImageGeometry
from unbend.rectify import View, warp
from unbend.rectify.stereographic_view import BorderMapping, build_stereographic_view


def paint(photo: Photo, missing: np.ndarray, filling: Filling = DEFAULT_FILLING) -> Photo:
    """Return `photo` with the pixels of the (height, width) mask `missing` generated, and the others unchanged."""
    return _replace_missing(photo, missing, _fill_pixels(photo, missing, filling, FLAT)) if missing.any() else photo


def paint_border(
    source: Photo, warped: Photo, border: np.ndarray, view: View, filling: Filling, scene_area: ValidRegion
) -> Photo:
    """Return `warped`, which is `source` in `view`, with its (height, width) mask `border` generated.

    Only `scene_area` of the source is continued.
    """
    if not border.any():
        return warped
    scene_view = replace_area(view, scene_area)
    if stereographic_view := build_stereographic_view(scene_view):
        pixels, known = warp(source.pixels, stereographic_view, has_alpha=source.has_transparency)
        pixels = _fill_pixels(warped.replace_pixels(pixels), ~known, filling, compute_geometry(stereographic_view))
        pixels = warp(pixels, BorderMapping(view, stereographic_view), has_alpha=source.has_transparency)[0]
        np.copyto(pixels, warped.pixels, where=~border[..., None])
    elif view.is_copy or scene_area == view.reprojection.area:
        pixels = _fill_pixels(warped, border, filling, compute_geometry(view))
    else:
        pixels = _fill_pixels(
            warped, ~warp(source.pixels[..., :1], scene_view)[1] | border, filling, compute_geometry(view)
        )
        np.copyto(pixels, warped.pixels, where=~border[..., None])
    return _replace_missing(warped, border, pixels)


def find_scene_area(camera: Camera, detected: ValidRegion) -> tuple[ValidRegion, ValidRegion]:
    """Return the area of `camera` without the thin edges that are `detected` in an image, and without any of its bars.

    An edge of a few black pixels would draw a line between the scene and the fill. A bar may hold a timestamp.
    """
    area, inward = camera.area, np.array([1, 1, -1, -1])
    sides = np.array(astuple(area)[:4])
    widths_px = np.maximum((np.array(astuple(detected)[:4]) - sides) * inward, 0)
    thin, full = (
        replace(ValidRegion(*(sides + inward * widths).tolist()), circle=area.circle)
        for widths in (widths_px * (widths_px < compute_min_bar_px(camera)), widths_px)
    )
    return thin, full


def replace_area(view: View, area: ValidRegion) -> View:
    """Return `view`, sampling only `area` of the source."""
    return view if view.is_copy else replace(view, reprojection=replace(view.reprojection, area=area))


def _fill_pixels(photo: Photo, missing: np.ndarray, filling: Filling, geometry: ImageGeometry) -> np.ndarray:
    fill = partial(filling.apply, missing=missing, is_cmyk=photo.is_cmyk, geometry=geometry)
    if not photo.has_alpha:
        return fill(photo.pixels)
    if (missing | (photo.pixels[..., -1] == get_full_scale(photo.pixels))).all():
        return samples.append_alpha(fill(photo.colours))
    pixels = samples.unpremultiply_alpha(fill(samples.premultiply_alpha(photo.pixels)), photo.pixels.dtype)
    np.copyto(pixels, photo.pixels, where=~missing[..., None])
    return pixels


def _replace_missing(photo: Photo, missing: np.ndarray, pixels: np.ndarray) -> Photo:
    painted = photo.replace_pixels(pixels, generated=True)
    return replace(painted, gain_map=photo.gain_map and photo.gain_map.fill(painted.colours, missing))
