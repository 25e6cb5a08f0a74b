"""Read a lens by name and focal length, from one file or from the installed database."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from unbend.camera_files.fields import Field
from unbend.camera_files.fitting import approximate_model
from unbend.camera_files.lensfun.profile import PROJECTIONS, TERM_NAMES, Profile
from unbend.camera_files.lensfun.writing import MAKER
from unbend.camera_files.records import CameraReaders, Hints, ImageRequiredError, ImportedCamera
from unbend.errors import UnbendError, describe_install

# EXIF rounds its focal lengths, so a crop factor derived from them, or a zoom's limit, may differ by this factor.
EXIF_TOLERANCE = 1.12
# Sensors of one nominal size, and frames of one nominal aspect, differ by up to this factor.
SENSOR_TOLERANCE = 1.04
_CROP_OPTION = "--crop-factor (in Python, crop_factor=)"


def list_database_files() -> list[Path]:
    if (package := find_spec("lensfunpy")) is None or package.origin is None:
        raise UnbendError(
            f"the lens database is not installed: {describe_install('lensfun')}, or give one of lensfun's XML files"
        )
    return sorted(Path(package.origin).with_name("db_files").glob("*.xml"))


def list_cameras(databases: Iterable[Element]) -> CameraReaders:
    """Return a reader for each lens name in `databases`. A lens has one element for each calibrated sensor."""
    lenses: dict[str, list[Element]] = {}
    sizes = {}
    for database in databases:
        for camera in database.findall("camera"):
            size = re.fullmatch(r"([1-9]\d{0,5})x([1-9]\d{0,5})", camera.findtext("variant", ""))
            if size and camera.findtext("maker") == MAKER:
                sizes[_get_name(camera)] = int(size[1]), int(size[2])
        for lens in database.findall("lens[calibration]"):
            if lens.find("calibration/distortion") is not None:
                lenses.setdefault(_get_name(lens), []).append(lens)
    return {name: partial(_read_camera, name, elements, sizes.get(name)) for name, elements in lenses.items()}


def _get_name(element: Element) -> str:
    maker, model = (
        next(((child.text or "").strip() for child in element.findall(tag) if "lang" not in child.attrib), "")
        for tag in ("maker", "model")
    )
    return model if maker == MAKER or model.lower().startswith(maker.lower()) else f"{maker} {model}"


def _read_camera(
    name: str, elements: Sequence[Element], exported_size: tuple[int, int] | None, hints: Hints
) -> ImportedCamera:
    """Return a camera fitted to the lens `name`.

    `exported_size` is set for a file that unbend wrote, which describes one camera's full image regardless of EXIF.
    """
    capture = None if exported_size else hints.capture
    if (size := exported_size or hints.size or (capture.stored_size if capture else None)) is None:
        raise ImageRequiredError("a lensfun lens has no size in pixels; give --camera-size WxH (in Python, size=)")
    specified_crop = hints.crop_factor or (capture.crop_factor if capture else None)
    lens = _select_calibration(name, elements, specified_crop, requires_image=capture is None)
    profile, focal_mm = _interpolate_profile(name, lens, replace(hints, capture=capture))
    crop = specified_crop or profile.crop_factor
    if not hints.crop_factor and _is_within(crop, profile.crop_factor, EXIF_TOLERANCE):
        crop = profile.crop_factor
        if not _is_within(max(size) / min(size), profile.aspect, SENSOR_TOLERANCE):
            raise UnbendError(
                f"{name!r} was calibrated at an aspect ratio of {profile.aspect:.2f}, not that of {size[0]}x{size[1]}; "
                f"give the crop factor of this image's diagonal with {_CROP_OPTION}"
            )
    sensor = f"crop factor {crop:.3g}" + ("" if specified_crop or exported_size else " (assumed)")
    description = f"lensfun's {name!r} at {focal_mm:.4g} mm and {sensor}"
    return approximate_model(
        lambda rays: profile.project(rays, size, crop), size, description, is_fully_valid=exported_size is not None
    )


def _is_within(value: float, other: float, factor: float) -> bool:
    return other / factor <= value <= other * factor


def _get_field(lens: Element, tag: str) -> Field:
    return Field(lens.findtext(tag), tag)


def _select_calibration(name: str, elements: Sequence[Element], crop: float | None, *, requires_image: bool) -> Element:
    """Return the calibration for the smallest sensor that covers a sensor of crop factor `crop`."""
    by_crop = {_get_field(lens, "cropfactor").parse_positive(): lens for lens in reversed(elements)}
    available_factors = " and ".join(f"{factor:g}" for factor in sorted(by_crop))
    if crop is None:
        if max(by_crop) > min(by_crop) * SENSOR_TOLERANCE:
            error_type = ImageRequiredError if requires_image else UnbendError
            raise error_type(
                f"{name!r} was calibrated at crop factors {available_factors}; give your camera's with {_CROP_OPTION}"
            )
        return by_crop[min(by_crop)]
    for tolerance in (SENSOR_TOLERANCE, EXIF_TOLERANCE):
        if covering := [factor for factor in by_crop if factor <= crop * tolerance]:
            return by_crop[max(covering)]
    raise UnbendError(
        f"{name!r} has a 'cropfactor' of {available_factors}, so it does not cover a sensor of {crop:.3g}"
    )


def _interpolate_profile(name: str, lens: Element, hints: Hints) -> tuple[Profile, float]:
    rows = [Field(row.attrib, "distortion") for row in lens.findall("calibration/distortion")]
    model = rows[0]["model"].parse_choice(TERM_NAMES)
    # As in lensfun, the first model takes precedence, and terms are interpolated after multiplying by the focal length.
    table = {
        row["focal"].parse_positive(): np.array([row[key].parse_number(0) for key in TERM_NAMES[model]])
        * row["focal"].parse_number()
        for row in reversed(rows)
        if row["model"].value == rows[0]["model"].value
    }
    focal_mm = _select_focal_length(name, sorted(table), hints)
    terms = _interpolate(table, focal_mm) / np.clip(focal_mm, min(table), max(table))
    projection = _get_field(lens, "type").parse_choice(PROJECTIONS) if _get_field(lens, "type") else "rectilinear"
    centre = Field({key: value for row in lens.findall("center") for key, value in row.items()}, "center")
    crop, offset = (
        _get_field(lens, "cropfactor").parse_positive(),
        (centre["x"].parse_number(0), centre["y"].parse_number(0)),
    )
    profile = Profile(projection, model, tuple(terms.tolist()), focal_mm, crop, _parse_aspect_ratio(lens), offset)
    if profile.centre_scale <= 0:
        raise UnbendError("'distortion' describes a lens whose radius does not increase from its centre")
    if fov_rows := [Field(row.attrib, "field_of_view") for row in lens.findall("calibration/field_of_view")]:
        fov_deg = _interpolate(
            {row["focal"].parse_positive(): np.array(row["fov"].parse_positive()) for row in fov_rows}, focal_mm
        )
        if not (radius := float(PROJECTIONS[projection](np.radians(fov_deg) / 2))) > 0:
            raise fov_rows[0]["fov"].make_error(f"is too wide for a lens of type {projection}")
        profile = replace(profile, focal_mm=profile.unit_mm * profile.aspect / radius)
    real_focal_rows = [Field(row.attrib, "real-focal-length") for row in lens.findall("calibration/real-focal-length")]
    if real_focal_rows := real_focal_rows or [row for row in rows if row["real-focal"]]:
        real_table = {
            row["focal"].parse_positive(): np.array(row["real-focal"].parse_positive()) for row in real_focal_rows
        }
        profile = replace(profile, focal_mm=float(_interpolate(real_table, focal_mm)) / profile.centre_scale)
    return profile, focal_mm


def _select_focal_length(name: str, calibrated: Sequence[float], hints: Hints) -> float:
    low, high = calibrated[0], calibrated[-1]
    is_prime = low == high and not re.search(r"\d-[\d.]+ ?mm", name)
    span = f"{low:g} mm" if low == high else f"{low:g} to {high:g} mm"
    if not (focal_mm := hints.focal_mm or (low if is_prime else hints.capture and hints.capture.focal_mm)):
        error_type = UnbendError if hints.capture else ImageRequiredError
        raise error_type(f"{name!r} is a zoom, calibrated at {span}; give --focal-mm (in Python, focal_mm=)")
    if not low / EXIF_TOLERANCE <= focal_mm <= high * EXIF_TOLERANCE:
        raise UnbendError(f"{name!r} is calibrated at a 'focal' of {span}, not at {focal_mm:g} mm")
    return focal_mm


def _parse_aspect_ratio(lens: Element) -> float:
    parts = lens.findtext("aspect-ratio", "3:2").split(":", 1)
    first, second = (Field(part, "aspect-ratio").parse_positive() for part in [*parts, "1"][:2])
    return max(first / second, second / first)


def _interpolate(table: dict[float, np.ndarray], focal_mm: float) -> np.ndarray:
    """Evaluate lensfun's spline, which treats the calibrated focal lengths as evenly spaced and clamps at its ends."""
    from scipy.interpolate import CubicHermiteSpline

    focals = sorted(table)
    values, steps = np.array([table[focal] for focal in focals]), np.arange(len(focals))
    if len(focals) == 1 or values.size == 0:
        return values[0]
    return CubicHermiteSpline(steps, values, np.gradient(values, axis=0))(np.interp(focal_mm, focals, steps))
