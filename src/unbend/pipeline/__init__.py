"""The steps from an input to its corrected image: resolve the camera, frame, warp and fill."""

from unbend.pipeline.border import paint
from unbend.pipeline.camera import ResolvedCamera, resolve_camera
from unbend.pipeline.fringes import find_aberration
from unbend.pipeline.photo import fill_photo, find_camera, fix_photo, render_photo, warp_photo
from unbend.pipeline.request import CameraRequest

__all__ = [
    "CameraRequest",
    "ResolvedCamera",
    "fill_photo",
    "find_aberration",
    "find_camera",
    "fix_photo",
    "paint",
    "render_photo",
    "resolve_camera",
    "warp_photo",
]
