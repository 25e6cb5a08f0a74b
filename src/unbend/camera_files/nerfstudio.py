"""nerfstudio's transforms.json, and instant-ngp's. The centre of the first pixel is (0.5, 0.5)."""

import math
from functools import partial
from typing import Any

from unbend.camera import Brown, KannalaBrandt
from unbend.camera_files import models
from unbend.camera_files.fields import Field
from unbend.camera_files.fitting import fit_within_terms, pad_terms
from unbend.camera_files.intrinsics import Pinhole, get_nonzero_terms
from unbend.camera_files.records import CameraReaders, Export, ExportRequest, Hints, ImageRequiredError, ImportedCamera
from unbend.camera_files.syntax import dump_json

_FIRST_CENTRE = 0.5
_TERMS = ("k1", "k2", "k3", "k4", "p1", "p2")
_LENS_KEYS = {"distortion_params", *_TERMS}
_FOCAL_KEYS = ("fl_x", "fl_y", "camera_angle_x", "camera_angle_y", "x_fov", "y_fov")
_KEYS = ("camera_model", "is_fisheye", *_FOCAL_KEYS, "cx", "cy", "w", "h", "distortion_params", *_TERMS)
_INSTANT_NGP_KEYS = ("aabb_scale", "is_fisheye", *_FOCAL_KEYS[2:])
_MODELS = ("OPENCV", "OPENCV_FISHEYE", "PINHOLE", "SIMPLE_PINHOLE", "SIMPLE_RADIAL", "RADIAL")


def list_cameras(document: Field) -> CameraReaders:
    """Return a reader for each frame's file path. Frames with equal intrinsics use the same reader."""
    frames = document["frames"].value
    if not (document["fl_x"] or isinstance(frames, list)):
        return {}
    top_level = {key: document[key].value for key in _KEYS if document[key]}
    frames = frames if isinstance(frames, list) else []
    if not all(isinstance(frame, dict) for frame in frames):
        raise document["frames"].make_error("must be a list of objects")
    # The two tools have opposite precedence rules, and only nerfstudio has `camera_model`.
    is_instant_ngp = not document["camera_model"] and any(
        key in scope for scope in (document.value, *frames) for key in _INSTANT_NGP_KEYS
    )
    merge, read_camera = (
        (_merge_instant_ngp, _read_instant_ngp) if is_instant_ngp else (_merge_nerfstudio, _read_nerfstudio)
    )
    readers_by_path: CameraReaders = {}
    readers_by_values: CameraReaders = {}
    for index, frame in enumerate(frames):
        values = merge(top_level, {key: frame[key] for key in _KEYS if key in frame})
        reader = partial(read_camera, Field(values, "" if values == top_level else f"frames[{index}]"))
        readers_by_path[str(frame.get("file_path", index))] = readers_by_values.setdefault(
            repr(sorted(values.items())), reader
        )
    return readers_by_path or {"camera": partial(read_camera, document)}


def _merge_nerfstudio(top_level: dict[str, Any], frame: dict[str, Any]) -> dict[str, Any]:
    """Merge keys: the top level overrides the frame, and any distortion term in it overrides all of the frame's."""
    ignored = _LENS_KEYS if top_level.keys() & _LENS_KEYS else set()
    return {key: value for key, value in frame.items() if key not in ignored} | top_level


def _merge_instant_ngp(top_level: dict[str, Any], frame: dict[str, Any]) -> dict[str, Any]:
    """Merge keys: the frame overrides the top level, and any focal length in it overrides both axes."""
    ignored = _FOCAL_KEYS if frame.keys() & _FOCAL_KEYS else ()
    return {key: value for key, value in top_level.items() if key not in ignored} | frame


def _read_nerfstudio(camera: Field, hints: Hints) -> ImportedCamera:
    pinhole = Pinhole.from_fields(*(camera[key] for key in ("fl_x", "fl_y", "cx", "cy")), first_centre=_FIRST_CENTRE)
    return _read_lens(camera, pinhole, (camera["w"].parse_dimension(), camera["h"].parse_dimension()))


def _read_instant_ngp(camera: Field, hints: Hints) -> ImportedCamera:
    """Read a camera. The size defaults to the image's, (cx, cy) to its centre, and one focal length to the other."""
    if camera["w"] or camera["h"] or camera["cx"] or camera["cy"]:
        size = camera["w"].parse_dimension(), camera["h"].parse_dimension()
    elif image_size := hints.size or (hints.capture and hints.capture.stored_size):
        size = image_size
    else:
        raise ImageRequiredError(
            "'w' and 'h' are missing; give the image size with --camera-size WxH (in Python, size=)"
        )
    fx, fy = _read_focal_length(camera, "x", size[0]), _read_focal_length(camera, "y", size[1])
    if not (fx or fy):
        raise camera["fl_x"].make_error("must be above 0")
    cx, cy = (
        camera["cx"].parse_number(size[0] / 2) - _FIRST_CENTRE,
        camera["cy"].parse_number(size[1] / 2) - _FIRST_CENTRE,
    )
    field = next(camera[key] for key in ("cx", *_FOCAL_KEYS) if camera[key])
    return _read_lens(camera, Pinhole(fx or fy, fy or fx, cx, cy, field), size)


def _read_focal_length(camera: Field, axis: str, side_px: int) -> float:
    """Return the focal length in px along `axis`, or 0 if it is absent.

    `x_fov` (degrees) overrides `fl_x`, which overrides `camera_angle_x` (radians).
    """
    if angle := camera[f"{axis}_fov"]:
        fov_rad = math.radians(angle.parse_positive())
    elif camera[f"fl_{axis}"]:
        return camera[f"fl_{axis}"].parse_positive()
    elif angle := camera[f"camera_angle_{axis}"]:
        fov_rad = angle.parse_positive()
    else:
        return 0.0
    if fov_rad >= math.pi:
        raise angle.make_error("must be under 180°; 'camera_angle_x' and 'camera_angle_y' are in radians")
    return side_px / 2 / math.tan(fov_rad / 2)


def _read_lens(camera: Field, pinhole: Pinhole, size: tuple[int, int]) -> ImportedCamera:
    model = camera["camera_model"].parse_choice(_MODELS) if camera["camera_model"] else "OPENCV"
    is_fisheye = model == "OPENCV_FISHEYE" or camera["is_fisheye"].parse_bool()
    term_list = camera["distortion_params"]
    *radial, p1, p2 = term_list.parse_numbers(6) if term_list else [camera[key].parse_number(0) for key in _TERMS]
    if is_fisheye and not (p1 or p2):
        return pinhole.build_camera(size, KannalaBrandt, radial, term_list or camera["k1"])
    if not is_fisheye and not radial[3]:
        return pinhole.build_camera(size, Brown, [*radial[:2], p1, p2, radial[2]], term_list or camera["k1"])
    # Here k4 multiplies r⁸. It is not OpenCV's k4, which is in a denominator.
    project_ideal, description = (
        (models.project_equidistant, "a fisheye's 'p1' and 'p2'")
        if is_fisheye
        else (models.project_perspective, "'k4'")
    )
    return pinhole.fit_camera(
        size, lambda rays: models.distort_points(project_ideal(rays), radial, p1, p2), description
    )


def write_camera(request: ExportRequest) -> Export:
    camera, error_px = fit_within_terms(request.camera, 5)
    is_fisheye = isinstance(camera.lens, KannalaBrandt)
    names = _TERMS[:4] if is_fisheye else ("k1", "k2", "p1", "p2", "k3")
    model = "OPENCV_FISHEYE" if is_fisheye else "OPENCV"
    terms = (
        get_nonzero_terms(camera.lens)
        if isinstance(camera.lens, KannalaBrandt)
        else pad_terms(camera.radial_lens, (5,))
    )
    document = {
        "camera_model": model,
        **({"is_fisheye": True} if is_fisheye else {}),  # instant-ngp ignores camera_model.
        "w": int(camera.width),
        "h": int(camera.height),
        "fl_x": float(camera.fx),
        "fl_y": float(camera.fy),
        "cx": float(camera.cx + _FIRST_CENTRE),
        "cy": float(camera.cy + _FIRST_CENTRE),
        **dict(zip(names, terms, strict=True)),
        "frames": [],
    }
    return Export(((request.file_name, dump_json(document)),), model, error_px)
