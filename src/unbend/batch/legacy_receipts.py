"""Receipts of format 1, which unbend 0.1.0 wrote. They hash the `repr` that its job classes had.

A digest cannot be converted, so these functions rebuild that text for a job. The strings are a stored format: the class
and field names in them must not follow renames in the code. Each function returns None for a job with an option that
0.1.0 lacked.
"""

from dataclasses import astuple, replace

from unbend.camera import Camera
from unbend.camera.dual_fisheye import is_rig
from unbend.camera_files import CameraFile
from unbend.camera_files.records import ANY_NAME
from unbend.options import FixClipOptions, OptionValues, list_changed_options

LEGACY_VERSION = "0.1.0"
_LEGACY_OPTIONS = frozenset(
    {"frame", "projection", "fov", "size", "strength", "level", "upright", "extend", "weights", "codec", "quality"}
    | {"fill", "fill_method", "fill_weights", "seed"}
    | {"camera", "camera_name", "camera_size", "camera_model", "camera_turn", "focal_mm", "crop_factor"}
)
_FRAMING = (
    "Framing(frame={frame!r}, projection={projection!r}, fov_deg={fov_deg!r}, size={size!r}, strength={strength!r}, "
    "level={level!r}, upright={upright!r}, extend_pct={extend!r})"
)
_FILLING = "Filling(method={fill_method!r}, weights={fill_weights!r}, seed={seed!r})"
_HINTS = (
    "Hints(name={camera_name!r}, size={camera_size!r}, model={camera_model!r}, turn_deg={camera_turn!r}, "
    "focal_mm={focal_mm!r}, crop_factor={crop_factor!r}, shot=None)"
)
_CAMERA = (
    "Camera(width={!r}, height={!r}, fx={!r}, fy={!r}, cx={!r}, cy={!r}, lens={}, up={!r}, image_circle={}, "
    "verdict={!r}, uncertainty={}, exif_orientation={!r})"
)
_IMAGE_CIRCLE = "ImageCircle(cx={!r}, cy={!r}, radius_px={!r})"
_UNCERTAINTY = "Uncertainty(roll_deg={!r}, pitch_deg={!r}, vfov_deg={!r}, focal_pct={!r}, bend_px={!r})"
_LENSES = {"opencv": "Brown", "opencv_fisheye": "KannalaBrandt"}


def encode_legacy_fix(values: OptionValues, known: Camera | CameraFile | None, *, is_clip: bool) -> str | None:
    """Return the format 1 text of a `fix` job with the parsed arguments `values` and the camera `known`."""
    if _has_new_option(values):
        return None
    filling = _FILLING.format_map(values) if values["fill"] else None
    text = (
        f"FixPhoto(framing={_FRAMING.format_map(values)}, filling={filling}, "
        f"camera={_encode_known_camera(known, values)}, weights={values['weights']!r})"
    )
    if is_clip:
        return f"FixClip(like={text}, encoding=Encoding(codec={values['codec']!r}, quality={values['quality']!r}))"
    return text


def encode_legacy_fill(values: OptionValues) -> str | None:
    """Return the format 1 text of a `fill` job with the parsed arguments `values`."""
    if _has_new_option(values):
        return None
    mask = values["mask"] and values["mask"].absolute()
    return f"FillPhoto(mask={mask!r}, filling={_FILLING.format_map(values)}, extend_pct={values['extend']!r})"


def encode_legacy_calibrate(values: OptionValues, export: str | None, *, is_clip: bool) -> str | None:
    """Return the format 1 text of a `calibrate` job. `export` is the format that it writes, if any."""
    if _has_new_option(values) or values["shared"]:
        return None
    text = f"{'CalibrateClip' if is_clip else 'CalibratePhoto'}(weights={values['weights']!r}, known=None)"
    if not export:
        return text
    framing = _FRAMING.format_map(values)
    return f"ExportCamera(calibrate={text}, to={export!r}, framing={framing}, crop_factor={values['crop_factor']!r})"


def _has_new_option(values: OptionValues) -> bool:
    return any(option.name not in _LEGACY_OPTIONS for option, _ in list_changed_options(FixClipOptions, values))


def _encode_known_camera(known: Camera | CameraFile | None, values: OptionValues) -> str | None:
    if not isinstance(known, CameraFile):
        return _encode_camera(known) if known else None
    if known.name == ANY_NAME:  # A Gyroflow profile, of which 0.1.0 read only the base calibration.
        known = replace(known, name="profile", imported=known.reader(replace(known.hints, name="profile")))
    imported = known.imported and (
        f"Imported(camera={_encode_camera(known.imported.camera)}, notes={known.imported.notes!r}, "
        f"error_px={known.imported.error_px!r})"
    )
    return (
        f"KnownCamera(label={known.label!r}, path={known.path!r}, name={known.name!r}, "
        f"hints={_HINTS.format_map(values)}, imported={imported})"
    )


def _encode_camera(camera: Camera) -> str:
    if camera.stretched_frame or is_rig(camera):  # No receipt of format 1 has one, so this text matches none.
        return repr(camera)
    lens, circle, uncertainty = camera.radial_lens, camera.image_circle, camera.uncertainty
    return _CAMERA.format(
        *(camera.width, camera.height, camera.fx, camera.fy, camera.cx, camera.cy),
        f"{_LENSES.get(lens.model)}(dist={lens.dist!r})",
        camera.up,
        circle and _IMAGE_CIRCLE.format(circle.cx, circle.cy, circle.radius_px),
        camera.verdict,
        uncertainty and _UNCERTAINTY.format(*astuple(uncertainty)),
        camera.exif_orientation,
    )
