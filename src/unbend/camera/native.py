"""unbend's own camera JSON."""

import reprlib
from dataclasses import MISSING, asdict, fields, replace
from typing import Any, get_args

import numpy as np

from unbend.camera.camera import Camera, Uncertainty, Verdict
from unbend.camera.dual_fisheye import DualFisheye, get_rig, is_rig
from unbend.camera.gravity import LEVEL_UP
from unbend.camera.lenses import LENS_MODELS, RadialLens
from unbend.camera.sphere import build_sphere_camera, is_spherical
from unbend.camera.stretch import Stretch, StretchedFrame
from unbend.camera.valid_region import Bars, ImageCircle
from unbend.errors import UnbendError, prefix_errors

# A stretched camera has its own version and model name, so that a reader that ignores unknown keys refuses it.
FORMAT_VERSION, STRETCHED_FORMAT_VERSION = 1, 2
SPHERE_MODEL = "equirectangular"
STRETCHED_PREFIX = "stretched_"
RIG_MODEL = "dual_fisheye"
_FRAME_KEYS = ("cx", "cy", "width", "height")


def camera_to_json(camera: Camera) -> dict[str, Any]:
    """Return `camera` as a JSON object. Its angles and fields of view are informative; parsing ignores them."""
    if is_rig(camera):
        return _serialise_rig(camera)
    angles = {name: getattr(camera, name) for name in ("roll_deg", "pitch_deg", "hfov_deg", "vfov_deg", "dfov_deg")}
    if is_spherical(camera):
        return _serialise_sphere(camera)
    frame, lens = camera.stretched_frame, camera.remove_stretch().radial_lens
    document = {
        "format_version": STRETCHED_FORMAT_VERSION if frame else FORMAT_VERSION,
        "width": int(camera.width),
        "height": int(camera.height),
        "exif_orientation": camera.exif_orientation,
        "model": STRETCHED_PREFIX + lens.model if frame else lens.model,
        **{name: float(getattr(camera, name)) for name in ("fx", "fy", "cx", "cy")},
        "dist": list(lens.dist),
        "stretch": frame and _serialise_stretch(frame),
        "up": camera.up and [float(component) for component in camera.up],
        "rotation": camera.rotation and [list(row) for row in camera.rotation],
        **{name: round(angle, 2) for name, angle in angles.items() if angle is not None},
        "image_circle": camera.image_circle and _drop_defaults(camera.image_circle),
        "bars": camera.bars and asdict(camera.bars),
        "verdict": camera.verdict,
        "reason": camera.reason,
        "uncertainty": camera.uncertainty and asdict(camera.uncertainty),
    }
    return {name: value for name, value in document.items() if value is not None}


def camera_from_json(document: Any) -> Camera:
    """Return the camera for the parsed JSON object `document`. Raises `UnbendError` naming any invalid key."""
    if not isinstance(document, dict):
        raise UnbendError("a camera must be a JSON object")
    if (version := document.get("format_version", FORMAT_VERSION)) not in (FORMAT_VERSION, STRETCHED_FORMAT_VERSION):
        raise UnbendError(
            f"'format_version' must be the number {FORMAT_VERSION} or {STRETCHED_FORMAT_VERSION} for this unbend, "
            f"not {reprlib.repr(version)}"
        )
    model = str(document.get("model")).strip().lower()
    if model == RIG_MODEL:
        return _parse_rig(document)
    if model == SPHERE_MODEL:
        return _parse_sphere(document)
    if (radial_model := model.removeprefix(STRETCHED_PREFIX)) not in LENS_MODELS:
        raise UnbendError(f"'model' must be one of {', '.join(LENS_MODELS)}, not {reprlib.repr(model)}")
    if (verdict := document.get("verdict")) not in (None, *get_args(Verdict)):
        raise UnbendError(f"'verdict' must be one of {', '.join(get_args(Verdict))}, not {reprlib.repr(verdict)}")
    fx, fy, cx, cy = (_parse_number(document.get(name), name) for name in ("fx", "fy", "cx", "cy"))
    up: Any = None if document.get("up") is None else _parse_numbers(document, "up")
    lens = LENS_MODELS[radial_model](_parse_numbers(document, "dist"))
    _ = lens.max_angle  # Reject a non-invertible lens now, while the error can name the file.
    circle = _parse_record(document, "image_circle", ImageCircle)
    if circle and min(circle.radius_px, circle.aspect) <= 0:
        raise UnbendError("'image_circle.radius_px' and 'image_circle.aspect' must be positive")
    width, height = _parse_integer(document, "width"), _parse_integer(document, "height")
    uncertainty = _parse_record(document, "uncertainty", Uncertainty)
    orientation = None if document.get("exif_orientation") is None else _parse_integer(document, "exif_orientation")
    bars = _parse_record(document, "bars", Bars)
    camera = Camera(width, height, fx, fy, cx, cy, lens, up, circle, verdict, uncertainty, orientation, bars=bars)
    camera = replace(camera, rotation=_parse_rotation(document.get("rotation")))
    return camera if model == radial_model else camera.add_stretch(_parse_stretch(document.get("stretch")))


def _parse_rotation(rows: Any) -> tuple[tuple[float, ...], ...] | None:
    """Return a 3x3 matrix, or None for any other value: users' files may have this key for their own data."""
    if not (isinstance(rows, list) and [isinstance(row, list) and len(row) for row in rows] == [3, 3, 3]):
        return None
    return tuple(tuple(_parse_number(value, "rotation") for value in row) for row in rows)


def _serialise_sphere(camera: Camera) -> dict[str, Any]:
    document = {"format_version": FORMAT_VERSION, "width": camera.width, "height": camera.height, "model": SPHERE_MODEL}
    document |= {name: float(getattr(camera, name)) for name in ("fx", "fy", "cx", "cy")}
    return document | {"up": [float(component) for component in camera.up or LEVEL_UP]}


def _parse_sphere(document: dict[str, Any]) -> Camera:
    """Return an equirectangular camera. The keys other than its size default to those of a full, level sphere."""
    camera = build_sphere_camera(_parse_integer(document, "width"), _parse_integer(document, "height"))
    values: Any = {name: _parse_number(document[name], name) for name in ("fx", "fy", "cx", "cy") if name in document}
    if "up" in document:
        values["up"] = _parse_numbers(document, "up")
    return replace(camera, **values)


def _serialise_rig(camera: Camera) -> dict[str, Any]:
    rig = get_rig(camera)
    lenses = [replace(member, rotation=rotation) for member, rotation in zip(rig.cameras, rig.rotations, strict=True)]
    document = {
        "format_version": FORMAT_VERSION,
        "width": int(camera.width),
        "height": int(camera.height),
        "exif_orientation": camera.exif_orientation,
        "model": RIG_MODEL,
        "lenses": [camera_to_json(member) for member in lenses],
        "vignetting": rig.vignetting,
        "up": camera.up and [float(component) for component in camera.up],
        "verdict": camera.verdict,
    }
    return {name: value for name, value in document.items() if value is not None}


def _parse_rig(document: dict[str, Any]) -> Camera:
    """Return a dual fisheye. Each of its `lenses` is a camera of the whole frame, with a `rotation` from the rig."""
    if not (isinstance(records := document.get("lenses"), list) and len(records) == 2):
        raise UnbendError("'lenses' must be a list of two cameras")
    size, cameras, rotations = (_parse_integer(document, "width"), _parse_integer(document, "height")), [], []
    for index, record in enumerate(records):
        with prefix_errors(f"'lenses[{index}]'"):
            member = camera_from_json(record)
            if not isinstance(member.lens, RadialLens) or (member.width, member.height) != size:
                raise UnbendError(f"expected one radial lens for the {size[0]}x{size[1]} frame")
            rotation = np.array(member.rotation or np.zeros((3, 3)))
            if not (np.allclose(rotation @ rotation.T, np.eye(3), atol=1e-3) and np.linalg.det(rotation) > 0):
                raise UnbendError("'rotation' must be a 3x3 rotation matrix")
        cameras.append(replace(member, rotation=None))
        rotations.append(member.rotation or ())
    if not 0 <= (vignetting := _parse_number(document.get("vignetting", 0), "vignetting")) <= 0.4:
        raise UnbendError(f"'vignetting' must be from 0 to 0.4, not {vignetting}")
    up: Any = None if document.get("up") is None else _parse_numbers(document, "up")
    orientation = None if document.get("exif_orientation") is None else _parse_integer(document, "exif_orientation")
    camera = DualFisheye(tuple(cameras), tuple(rotations), vignetting).to_camera()
    return replace(camera, up=up, exif_orientation=orientation, verdict="bent" if "verdict" in document else None)


def _serialise_stretch(frame: StretchedFrame) -> dict[str, Any]:
    # Rounding removes the error of the conversion from unit focal length, so that a round trip is exact.
    geometry = zip(_FRAME_KEYS, np.round([*frame.centre, *frame.size], 6).tolist(), strict=True)
    terms = {"terms": list(frame.stretch.terms)} if frame.stretch.terms else {}
    return {"mode": frame.stretch.mode, **terms, **dict(geometry), "transposed": frame.is_transposed}


def _parse_stretch(record: Any) -> StretchedFrame:
    if not isinstance(record, dict):
        raise UnbendError("'stretch' must be a JSON object for a stretched 'model'")
    stretch = Stretch(str(record.get("mode")), _parse_numbers(record, "terms") if "terms" in record else ())
    cx, cy, width, height = (_parse_number(record.get(name), f"stretch.{name}") for name in _FRAME_KEYS)
    if min(width, height) < 1:
        raise UnbendError("'stretch.width' and 'stretch.height' must be at least 1 px")
    if not isinstance(is_transposed := record.get("transposed", False), bool):
        raise UnbendError(f"'stretch.transposed' must be true or false, not {reprlib.repr(is_transposed)}")
    return StretchedFrame(stretch, (cx, cy), (width, height), is_transposed)


def _drop_defaults(circle: ImageCircle) -> dict[str, float]:
    return {name: value for name, value in asdict(circle).items() if (name, value) != ("aspect", 1)}


def _parse_number(value: Any, name: str) -> float:
    if value is None:
        raise UnbendError(f"'{name}' is missing")
    if (
        isinstance(value, bool)
        or not isinstance(value, int | float)
        or not abs(value) < np.finfo(np.float32).max.item()
    ):
        raise UnbendError(f"'{name}' must be a finite number, not {reprlib.repr(value)}")
    return float(value)


def _parse_numbers(document: dict[str, Any], name: str) -> tuple[float, ...]:
    if not isinstance(document.get(name), list):
        raise UnbendError(f"'{name}' must be a list of numbers")
    return tuple(_parse_number(value, name) for value in document[name])


def _parse_integer(document: dict[str, Any], name: str) -> int:
    if not (number := _parse_number(document.get(name), name)).is_integer():
        raise UnbendError(f"'{name}' must be an integer, not {number}")
    return int(number)


def _parse_record[Record: (Bars, ImageCircle, Uncertainty)](
    document: dict[str, Any], name: str, record_type: type[Record]
) -> Record | None:
    if (record := document.get(name)) is None:
        return None
    if not isinstance(record, dict):
        raise UnbendError(f"'{name}' must be a JSON object")
    return record_type(
        *(
            _parse_number(
                record.get(field.name, None if field.default is MISSING else field.default), f"{name}.{field.name}"
            )
            for field in fields(record_type)
        )
    )
