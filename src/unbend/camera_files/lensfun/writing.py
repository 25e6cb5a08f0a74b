"""Write a lensfun database with one lens, and one camera entry that selects it."""

import re
from dataclasses import replace
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import numpy as np

from unbend.camera.camera import FULL_FRAME_DIAGONAL_MM
from unbend.camera_files.fitting import estimate_intrinsics, fit_minimax, select_best_fit
from unbend.camera_files.lensfun.profile import TERM_NAMES, Profile
from unbend.camera_files.records import Export, ExportRequest
from unbend.camera_files.sampling import Samples, sample_camera

MAKER = "unbend"
_INVALID_XML_CHARACTERS = re.compile("[\x00-\x1f\ud800-\udfff\ufffe\uffff]")


def write_camera(request: ExportRequest) -> Export:
    samples = sample_camera(request.camera)
    # lensfun converts no geometry for a rectilinear lens, so that type is the safest where it fits.
    projections = ["fisheye", "equisolid", "stereographic"]
    projections = ["rectilinear", *projections] if samples.max_angle < np.radians(80) else projections
    fits = (
        _fit_profile(samples, projection, model, request.crop_factor)
        for projection in projections
        for model in ("ptlens", "poly5")
    )
    profile, error_px = select_best_fit(samples, fits)
    name = _INVALID_XML_CHARACTERS.sub(" ", request.name).strip() or "camera"
    database = _build_database(profile, name, f"{samples.width}x{samples.height}")
    indent(database)
    content = tostring(database, encoding="utf-8", xml_declaration=True) + b"\n"
    note = f"use it with a camera of crop factor {request.crop_factor:g}, such as {name!r} by {MAKER} in the same file"
    return Export(((request.file_name, content),), f"{profile.projection} {profile.model}", error_px, (note,))


def _fit_profile(samples: Samples, projection: str, model: str, crop_factor: float) -> tuple[Profile, float]:
    size = samples.width, samples.height
    template = Profile(projection, model, (), 1.0, crop_factor, max(size) / min(size))

    def build_profile(parameters: np.ndarray) -> Profile:
        focal_mm, x, y, *terms = parameters.tolist()
        return replace(template, focal_mm=focal_mm, centre=(x, y), terms=tuple(terms))

    focal_mm = estimate_intrinsics(samples)[0] * FULL_FRAME_DIAGONAL_MM / crop_factor / np.hypot(*size)
    initial_parameters = [focal_mm, 0, 0, *[0] * len(TERM_NAMES[model])]
    best = build_profile(
        fit_minimax(
            samples, lambda trial, rays: build_profile(trial).project(rays, size, crop_factor), initial_parameters
        )
    )
    # lensfun computes in single precision, which costs up to a few millionths of the image's long side.
    error_px = (
        samples.compute_error_px(lambda rays: best.project(rays, size, crop_factor)) + np.ceil(max(size) / 2000) / 100
    )
    is_valid = min(best.focal_mm, best.centre_scale) > 0 and (projection == "rectilinear" or best.compute_fov_deg() > 0)
    return best, float(error_px) if is_valid else np.inf


def _build_database(profile: Profile, name: str, size: str) -> Element:
    def add_element(parent: Element, tag: str, **texts: object) -> Element:
        element = SubElement(parent, tag)
        for key, text in texts.items():
            SubElement(element, key.replace("_", "-")).text = str(text)
        return element

    database, mount = Element("lensdatabase", version="1"), f"{MAKER} {name}"
    common_fields = {"maker": MAKER, "model": name, "mount": mount, "cropfactor": profile.crop_factor}
    add_element(database, "mount", name=mount)
    add_element(database, "camera", **common_fields, variant=size)
    lens = add_element(database, "lens", **common_fields, type=profile.projection, aspect_ratio=profile.aspect)
    focal = str(profile.focal_mm)
    SubElement(lens, "focal", value=focal)
    SubElement(lens, "center", x=str(profile.centre[0]), y=str(profile.centre[1]))
    calibration = SubElement(lens, "calibration")
    terms = dict(zip(TERM_NAMES[profile.model], map(str, profile.terms), strict=True))
    SubElement(calibration, "distortion", {"model": profile.model, "focal": focal, **terms})
    if profile.projection != "rectilinear":
        # Without it, lensfun 0.3 takes the geometry from the photo's EXIF focal length. The element is deprecated, but
        # its successor, <real-focal-length>, makes lensfun's development branch reject the file.
        SubElement(calibration, "field_of_view", focal=focal, fov=str(profile.compute_fov_deg()))
    return database
