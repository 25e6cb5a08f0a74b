"""Low-latency previews: the full-size view warped at low resolution, with a blur in place of the fill."""

from base64 import b64encode
from dataclasses import replace

import cv2
import numpy as np

from unbend.camera.dual_fisheye import is_rig
from unbend.media import Photo
from unbend.pipeline import warp_photo
from unbend.rectify import View
from unbend.remap import ResizedMapping, warp
from unbend.runtime.progress import Progress
from unbend.runtime.resize import downscale_image
from unbend.web import commands, descriptions, overlays
from unbend.web.display import composite_on_chequerboard, encode_jpeg
from unbend.web.schemas import BorderKind, Preview, PreviewSettings
from unbend.web.selections import CameraSelection
from unbend.web.uploads import Upload

_PREVIEW_SIDE_PX = 960
_INPAINT_SIDE_PX = 64  # Telea's inpainting takes a millisecond at this size.


def render_preview(
    upload: Upload, selection: CameraSelection, settings: PreviewSettings, progress: Progress
) -> Preview:
    """Return the preview of `upload` for the camera `selection` and `settings`, with overlays and the command."""
    settings = upload.resolve_settings(selection, settings)
    framing, image = selection.resolved.adjust_framing(settings.to_framing()), upload.get_image(settings.time)
    view = unextended_view = upload.choose_view(selection, settings, progress)
    if view.extend_pct:
        unextended_view = upload.choose_view(selection, settings.model_copy(update={"extend": 0.0}), progress)
    keeps_transparency = upload.keeps_transparency(settings)
    border_kind: BorderKind = "generated" if framing.allows_fill else "black"
    if framing.interpolation == "nearest":
        border_kind = "set to 0"
    if not settings.to_filling() or (image.photo.has_alpha and not framing.allows_fill):
        border_kind = "transparent" if keeps_transparency else "black"
    preview_photo, valid_mask = _warp_preview(image.preview, view, border_kind)
    content = upload.get_content(selection) if view.projection == "natural" else None
    loses_transparency = not keeps_transparency and image.has_transparency
    return Preview(
        picture=f"data:image/jpeg;base64,{b64encode(encode_jpeg(preview_photo)).decode()}",
        width=view.width,
        height=view.height,
        fov_deg=unextended_view.hfov_deg,
        projection=view.projection,
        summary=descriptions.format_view_summary(view, border_kind, selection.resolved.exemption, loses_transparency),
        straightness=descriptions.describe_straightness(selection, view, framing),
        is_exempt=bool(selection.resolved.exemption or upload.default_selection.resolved.exemption),
        overlay=overlays.build_overlay(selection, view) if settings.overlays else {},
        protection=overlays.build_protection(view, framing, content) if settings.overlays else None,
        border=overlays.trace_border(~valid_mask, view),
        border_kind=border_kind,
        command=commands.format_fix_command(upload, selection, settings),
        camera_file=commands.build_camera_file_name(selection),
    )


def _warp_preview(preview_source: Photo, view: View, border_kind: BorderKind) -> tuple[Photo, np.ndarray]:
    """Return the warped preview and its (H, W) mask, which is true where pixels come from the source."""
    if view.is_identity:
        return preview_source, np.ones((preview_source.height, preview_source.width), bool)
    # Resize the full-size view: `auto` might select a different view for the downscaled source.
    scale = min(1, _PREVIEW_SIDE_PX / max(view.size))
    size = max(1, round(view.width * scale)), max(1, round(view.height * scale))
    if is_rig(view.reprojection.camera):
        camera = view.reprojection.camera.stretch(preview_source.width, preview_source.height)
        reprojection = replace(view.reprojection, camera=camera, area=camera.area)
        small_view = replace(view, reprojection=reprojection, width=size[0], height=size[1])
        photo, border = warp_photo(preview_source, small_view)
        return photo, ~border
    pixels, valid_mask = warp(
        preview_source.pixels, ResizedMapping(view, (preview_source.width, preview_source.height), size)
    )
    if valid_mask.any() and not valid_mask.all():
        if border_kind == "transparent":
            pixels = composite_on_chequerboard(pixels, valid_mask * np.uint8(255))
        elif border_kind == "generated":
            pixels = _inpaint_border(pixels, valid_mask)
    return replace(preview_source, pixels=pixels), valid_mask


def _inpaint_border(pixels: np.ndarray, valid_mask: np.ndarray) -> np.ndarray:
    border = (~valid_mask).view(np.uint8)
    downscaled, downscaled_border = (
        downscale_image(layer, _INPAINT_SIDE_PX) for layer in (pixels, border * np.uint8(255))
    )
    inpainted = cv2.resize(cv2.inpaint(downscaled, downscaled_border, 2, cv2.INPAINT_TELEA), valid_mask.shape[::-1])
    return np.atleast_3d(cv2.copyTo(inpainted, border, pixels))
