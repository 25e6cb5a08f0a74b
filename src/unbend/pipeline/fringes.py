"""Decide whether a photo's colour fringes are corrected while it is warped."""

from unbend.calibration.aberration import estimate_aberration
from unbend.camera.dual_fisheye import is_rig
from unbend.media import Photo
from unbend.rectify import View
from unbend.remap.aberration import LateralAberration


def find_aberration(photo: Photo, view: View) -> LateralAberration | None:
    """Return the lateral chromatic aberration for `warp_photo` to remove, or None.

    It is None unless `photo` is RGB from one lens, `view` interpolates it, and the aberration is significant.
    """
    camera = view.reprojection.camera
    is_interpolated = not view.is_copy and view.interpolation != "nearest"
    has_one_lens = not (view.source_wrapping or camera.reason or is_rig(camera))
    if not is_interpolated or not has_one_lens or photo.colours.shape[2] != 3:
        return None
    return estimate_aberration(photo.pixels, camera, view.source_region, has_full_chroma=photo.encoding.has_full_chroma)
