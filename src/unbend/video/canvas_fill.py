"""Filling a canvas in an upright stereographic image, as a photo's border is."""

from collections.abc import Callable
from dataclasses import replace

import cv2
import numpy as np

from unbend.filling import Filling, compute_geometry
from unbend.rectify.stereographic_view import build_stereographic_view
from unbend.remap.mapping import rescale_points
from unbend.video.frame_mapping import FrameMapping

NODE_SPACING_PX = 8


def fill_canvas(
    pixels: np.ndarray,
    missing: np.ndarray,
    filling: Filling,
    mapping: FrameMapping,
    canvas_size: tuple[int, int],
    margin_px: int,
) -> np.ndarray:
    """Return `pixels` (H, W, C), filled where `missing` (H, W) is true.

    They are a resized canvas of `canvas_size`, which has `margin_px` to the left of and above the output of `mapping`.
    """
    view, size = mapping.view, missing.shape[::-1]
    is_transposed = mapping.source.orientation > 4
    width, height = size[::-1] if is_transposed else size
    half_width = view.window.half_width * canvas_size[is_transposed] / view.width
    window = replace(view.window, half_width=half_width, aspect=width / height)
    stereographic = build_stereographic_view(replace(view, window=window, width=width, height=height))
    if stereographic is None:
        geometry = compute_geometry(view)
        return filling.apply(
            pixels, missing, geometry=replace(geometry, is_steep=geometry.is_steep or mapping.source.orientation > 2)
        )
    projection = stereographic.reprojection.projection

    def map_to_canvas(points: np.ndarray) -> np.ndarray:
        canvas_points = mapping.to_points(projection.unproject(stereographic.to_plane(points))) + margin_px
        return np.nan_to_num(rescale_points(canvas_points, canvas_size, size), nan=-max(size))

    def map_from_canvas(points: np.ndarray) -> np.ndarray:
        rays = mapping.to_rays(rescale_points(points, size, canvas_size) - margin_px)
        return stereographic.from_plane(projection.project(rays)[0])

    forward = _build_map(map_to_canvas, stereographic.size)
    is_known = cv2.remap((~missing).astype(np.float32), forward, None, cv2.INTER_LINEAR) > 0.999
    if not is_known.any():
        return filling.apply(pixels, missing)
    warped = np.atleast_3d(cv2.remap(pixels, forward, None, cv2.INTER_LINEAR))
    filled = filling.apply(warped, ~is_known, geometry=compute_geometry(stereographic))
    restored = cv2.remap(
        filled, _build_map(map_from_canvas, size), None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE
    )
    return np.where(missing[..., None], np.atleast_3d(restored), pixels)


def _build_map(map_points: Callable[[np.ndarray], np.ndarray], size: tuple[int, ...]) -> np.ndarray:
    """Return `map_points` at each pixel of an image of `size`, interpolated from a coarse grid."""
    spacing = NODE_SPACING_PX
    nodes = (np.indices([side // spacing + 3 for side in size]).T - 0.5) * spacing - 0.5
    dense = cv2.resize(map_points(nodes).astype(np.float32), None, fx=spacing, fy=spacing)
    return dense[spacing : spacing + size[1], spacing : spacing + size[0]]
