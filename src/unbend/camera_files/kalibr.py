"""Kalibr's camchain, and the sensor.yaml of the EuRoC data sets, which has one camera of the same shape."""

from functools import partial

from unbend.camera import Brown, KannalaBrandt
from unbend.camera_files import models
from unbend.camera_files.fields import Field
from unbend.camera_files.fitting import fit_within_terms, pad_terms
from unbend.camera_files.intrinsics import Pinhole, parse_size_pair
from unbend.camera_files.records import CameraReaders, Export, ExportRequest, Hints, ImportedCamera
from unbend.camera_files.syntax import dump_yaml

# The number of parameters before fu, fv, pu and pv.
_PROJECTION_TERM_COUNTS = {"pinhole": 0, "omni": 1, "eucm": 2, "ds": 2}
_DISTORTION_TERM_COUNTS = {"radtan": 4, "radial-tangential": 4, "equidistant": 4, "equi": 4, "fov": 1, "none": 0}


def list_cameras(document: Field) -> CameraReaders:
    cameras = {"cam0": document} if _is_camera(document) else document.children
    return {name: partial(_read_camera, camera) for name, camera in cameras.items() if _is_camera(camera)}


def _is_camera(field: Field) -> bool:
    """Return whether `field` has at least three of Kalibr's four keys, so that an error can name a missing one."""
    keys = ("camera_model", "intrinsics", "distortion_model", "resolution")
    return sum(bool(field[key]) for key in keys) >= 3 and not (field["camera_matrix"] or field["K"])


def _read_camera(camera: Field, hints: Hints) -> ImportedCamera:
    model = camera["camera_model"].parse_choice(_PROJECTION_TERM_COUNTS)
    intrinsics = camera["intrinsics"].list_items(_PROJECTION_TERM_COUNTS[model] + 4)
    pinhole, projection_terms = Pinhole.from_fields(*intrinsics[-4:]), [term.parse_number() for term in intrinsics[:-4]]
    size = parse_size_pair(camera["resolution"], pinhole)
    allowed = {"pinhole": list(_DISTORTION_TERM_COUNTS), "omni": ["radtan", "none"]}.get(model, ["none"])
    distortion = camera["distortion_model"].parse_choice(allowed)
    field = camera["distortion_coeffs", "distortion_coefficients"]
    terms = [0.0] * 4 if distortion == "none" else field.parse_numbers(_DISTORTION_TERM_COUNTS[distortion])
    if distortion == "fov":
        return pinhole.fit_camera(
            size, lambda rays: models.project_field_of_view(rays, *terms), "'distortion_model' fov"
        )
    if model == "pinhole":
        return pinhole.build_camera(size, KannalaBrandt if distortion.startswith("equi") else Brown, terms, field)
    to_plane = {
        "omni": lambda rays: models.distort_points(
            models.project_unified(rays, *projection_terms), terms[:2], terms[2], terms[3]
        ),
        "eucm": lambda rays: models.project_extended_unified(rays, *projection_terms),
        "ds": lambda rays: models.project_double_sphere(rays, *projection_terms),
    }[model]
    return pinhole.fit_camera(size, to_plane, f"'camera_model' {model}")


def write_camera(request: ExportRequest) -> Export:
    camera, error_px = fit_within_terms(request.camera, 4)
    distortion = "equidistant" if isinstance(camera.lens, KannalaBrandt) else "radtan"
    document = {
        "camera_model": "pinhole",
        "intrinsics": [float(value) for value in (camera.fx, camera.fy, camera.cx, camera.cy)],
        "distortion_model": distortion,
        "distortion_coeffs": pad_terms(camera.radial_lens, (4,)),
        "resolution": [int(camera.width), int(camera.height)],
        "cam_overlaps": [],
        "rostopic": "/cam0/image_raw",
    }
    return Export(((request.file_name, dump_yaml({"cam0": document})),), f"pinhole-{distortion}", error_px)
