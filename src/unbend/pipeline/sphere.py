"""Recognising an equirectangular input, which is a source for aimed views and panoramas."""

from typing import TYPE_CHECKING

from unbend.calibration.composites import FULL_PANORAMA
from unbend.camera import Camera
from unbend.camera.sphere import SphereCrop, build_sphere_camera
from unbend.media import Photo
from unbend.media.exemptions import PANORAMA, SPHERICAL
from unbend.media.metadata import gpano

if TYPE_CHECKING:
    from unbend.media.clips.clip import Clip


def read_sphere_camera(media: Photo | Clip) -> Camera | None:
    """Return the camera that the metadata of `media` declares for a monoscopic equirectangular image, or None."""
    if isinstance(media, Photo):
        return gpano.read_camera(media.metadata.xmp, media.width, media.height)
    from unbend.media.clips.exemptions import is_stereoscopic
    from unbend.media.clips.spherical import read_sphere_crop

    side_data = media.side_data.get("SPHERICAL")
    crop = read_sphere_crop(side_data) if side_data and not is_stereoscopic(media) else None
    return build_sphere_camera(*media.display.upright_size, crop) if crop else None


def infer_sphere_camera(width: int, height: int, reason: str | None) -> Camera | None:
    """Return the camera of a `width` x `height` px image if `reason`, why it has no lens, is that it is a sphere."""
    is_declared = reason in (PANORAMA.reason, SPHERICAL.reason) and width == 2 * height
    if reason != FULL_PANORAMA and not is_declared:
        return None
    # An image wider than 2:1 lacks the poles. A narrower one, such as 16:9 video, is squeezed.
    margin = max(0.0, 0.5 - height / width)
    return build_sphere_camera(width, height, SphereCrop(top=margin, bottom=margin))
