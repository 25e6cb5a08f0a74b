"""Gyroflow's lens profiles, alone or inside a project file."""

from dataclasses import replace
from functools import partial
from math import copysign

from unbend.camera import Brown, KannalaBrandt
from unbend.camera_files.fields import Field
from unbend.camera_files.fitting import fit_within_terms, pad_terms
from unbend.camera_files.gyroflow_settings import Setting, list_settings, select_setting
from unbend.camera_files.gyroflow_stretch import get_digital_lens, parse_stretch, serialise_stretch
from unbend.camera_files.intrinsics import Pinhole, build_camera_matrix, get_nonzero_terms
from unbend.camera_files.records import ANY_NAME, CameraReaders, Export, ExportRequest, Hints, ImportedCamera
from unbend.camera_files.syntax import dump_json

# Gyroflow loads no profile without a version. This version has every field that is written here.
_CALIBRATOR_VERSION = "1.5.4"


def list_cameras(document: Field) -> CameraReaders:
    profile = document["calibration_data"] or document
    return {ANY_NAME: partial(_read_camera, profile)} if profile["fisheye_params"] or profile["calib_dimension"] else {}


def _read_camera(profile: Field, hints: Hints) -> ImportedCamera:
    settings = list_settings(profile)
    setting = select_setting(settings, hints)
    digital_lens = get_digital_lens(profile, setting.overrides)
    frame = parse_stretch(digital_lens, setting.get_field("digital_lens_params"), setting.size)
    imported = _read_setting(setting)
    imported = replace(imported, camera=imported.camera.add_stretch(frame))
    if len(settings) == 1:
        return imported
    notes = (*imported.notes, f"Gyroflow's setting {setting.name!r}") if setting is not settings[0] else imported.notes
    return replace(imported, notes=notes, is_provisional=hints.size is None)


def _read_setting(setting: Setting) -> ImportedCamera:
    _check_supported(setting)
    profile, size = setting.profile, setting.size
    matrix = profile["fisheye_params"]["camera_matrix"]
    values = matrix.parse_numbers(9)
    # Gyroflow also projects its output with these focal lengths, so their signs cancel.
    sign_x, sign_y = copysign(1, values[0]), copysign(1, values[4])
    values[0], values[4] = abs(values[0]), abs(values[4])
    pinhole = Pinhole.from_matrix(Field(values, matrix.path))
    crop = field.parse_positive() if (field := setting.get_field("crop")) else 1
    scale_x, scale_y = setting.scale
    cx, cy = (pinhole.cx + setting.margin_px) * scale_x, pinhole.cy * scale_y
    if not profile["asymmetrical"].parse_bool():
        cx, cy = size[0] / 2, size[1] / 2
    pinhole = Pinhole(pinhole.fx * scale_x / crop, pinhole.fy * scale_y / crop, cx, cy, matrix)

    field, model = profile["fisheye_params"]["distortion_coeffs"], profile["distortion_model"]
    is_standard = bool(model) and model.parse_choice(("opencv_fisheye", "opencv_standard")) == "opencv_standard"
    terms = field.parse_numbers(4, 5, 8, 12) if is_standard else field.parse_numbers(4, 12)
    if override := setting.overrides["distortion_coeffs"]:
        replacements = override.parse_numbers(*range(len(terms) + 1))
        terms[: len(replacements)] = replacements
    if not is_standard:
        return pinhole.build_camera(size, KannalaBrandt if any(terms[:4]) else Brown, terms[:4], field)
    # The tangential and prism terms are even functions, so they keep the sign of their axis.
    signs = (1, 1, sign_y, sign_x, 1, 1, 1, 1, sign_x, sign_x, sign_y, sign_y)
    return pinhole.build_camera(size, Brown, [term * sign for term, sign in zip(terms, signs, strict=False)], field)


def _check_supported(setting: Setting) -> None:
    if (interpolations := setting.get_field("interpolations")).value:
        raise interpolations.make_error("describes a zoom lens at several settings, which is not supported")


def write_camera(request: ExportRequest) -> Export:
    digital_lens = serialise_stretch(request.camera)
    camera, error_px = fit_within_terms(request.camera.remove_stretch() if digital_lens else request.camera, 12)
    if isinstance(camera.lens, KannalaBrandt):
        model, terms = "opencv_fisheye", get_nonzero_terms(camera.lens)
    else:
        model, terms = "opencv_standard", pad_terms(camera.radial_lens, (12,))
    size = {"w": int(camera.width), "h": int(camera.height)}
    profile = {
        "name": request.name,
        "camera_model": request.name,
        "calibrated_by": "unbend",
        "calibrator_version": _CALIBRATOR_VERSION,
        "calib_dimension": size,
        "orig_dimension": size,
        "input_horizontal_stretch": 1.0,
        "input_vertical_stretch": 1.0,
        "asymmetrical": True,  # Otherwise Gyroflow ignores the centre.
        "distortion_model": model,
        **digital_lens,
        "fisheye_params": {
            "RMS_error": 0.0,
            "camera_matrix": build_camera_matrix(camera).tolist(),
            "distortion_coeffs": terms,
        },
    }
    description = f"{model} with {digital_lens['digital_lens']}" if digital_lens else model
    return Export(((request.file_name, dump_json(profile)),), description, error_px)
