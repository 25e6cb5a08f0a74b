"""Google's photo sphere properties (GPano), which make a viewer show an equirectangular image as a sphere."""

from dataclasses import replace

from unbend.camera import Camera
from unbend.camera.gravity import up_from_angles
from unbend.camera.sphere import FULL_SPHERE, SphereCrop, build_sphere_camera
from unbend.media.metadata import xmp

NAMESPACE = "http://ns.google.com/photos/1.0/panorama/"
_CROP_NAMES = (
    "FullPanoWidthPixels",
    "FullPanoHeightPixels",
    "CroppedAreaLeftPixels",
    "CroppedAreaTopPixels",
    "CroppedAreaImageWidthPixels",
    "CroppedAreaImageHeightPixels",
)


def declare_sphere(packet: bytes | None, width: int, height: int, crop: SphereCrop = FULL_SPHERE) -> bytes:
    """Return the XMP `packet`, which has no GPano properties, with those of a `width` x `height` px `crop`."""
    full_width, full_height = crop.compute_full_size(width, height)
    crop_values = full_width, full_height, crop.left * full_width, crop.top * full_height, width, height
    values = {"ProjectionType": "equirectangular", "UsePanoramaViewer": "True"}
    values |= {name: str(round(value)) for name, value in zip(_CROP_NAMES, crop_values, strict=True)}
    return xmp.add_properties(packet, NAMESPACE, "GPano", values)


def read_camera(packet: bytes | None, width: int, height: int) -> Camera | None:
    """Return the camera of a `width` x `height` px image if its XMP `packet` declares it equirectangular."""
    values = xmp.read_values(packet)
    if values.get(NAMESPACE + "ProjectionType", "").lower() != "equirectangular":
        return None
    camera = build_sphere_camera(width, height, _read_crop(values))
    roll_deg, pitch_deg = (_read_angle_deg(values, name) for name in ("PoseRollDegrees", "PosePitchDegrees"))
    x, y, z = up_from_angles(-roll_deg, pitch_deg).tolist()  # GPano's roll tilts verticals to the left.
    return replace(camera, up=(x, y, z))


def _read_angle_deg(values: dict[str, str], name: str) -> float:
    try:
        angle_deg = float(values.get(NAMESPACE + name, 0))
    except ValueError:
        return 0.0
    return angle_deg if abs(angle_deg) <= 360 else 0.0


def _read_crop(values: dict[str, str]) -> SphereCrop:
    """Return the crop as fractions, which stay valid if the image was resized without an update of its properties."""
    try:
        full_width, full_height, left, top, width, height = (float(values[NAMESPACE + name]) for name in _CROP_NAMES)
    except KeyError, ValueError:
        return FULL_SPHERE
    if not (0 < width <= full_width < 1e9 and 0 < height <= full_height < 1e9 and abs(left) + abs(top) < 1e9):
        return FULL_SPHERE
    # A crop that crosses ±180° is centred, which changes only the direction of yaw 0°.
    left = left if 0 <= left <= full_width - width else (full_width - width) / 2
    top = min(max(top, 0), full_height - height)
    right, bottom = full_width - left - width, full_height - top - height
    return SphereCrop(left / full_width, top / full_height, right / full_width, bottom / full_height)
