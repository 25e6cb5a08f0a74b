"""Serialise a camera to another tool's files, in memory."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from unbend.camera import Camera, ValidRegion, camera_to_json
from unbend.camera.dual_fisheye import is_rig
from unbend.camera.lenses import LENS_MODELS
from unbend.camera.orientation import undo_orientation
from unbend.camera_files import colmap, gyroflow, kalibr, maps, nerfstudio, opencv, ros
from unbend.camera_files.fitting import fit_within_terms
from unbend.camera_files.gyroflow_stretch import serialise_stretch
from unbend.camera_files.lensfun import writing as lensfun
from unbend.camera_files.records import UNNAMED, Export, ExportRequest, NoFitError, check_positive
from unbend.camera_files.syntax import dump_json
from unbend.errors import UnbendError
from unbend.rectify import Framing


@dataclass(frozen=True)
class Target:
    """An export format: its writer, default file name and conventions."""

    write: Callable[[ExportRequest], Export]
    file_name: str
    applies_exif: bool = False  # Whether the tool applies a photo's EXIF orientation before it uses the camera.
    is_limited_to_90_deg: bool = False
    is_map: bool = False
    list_sidecar_names: Callable[[str], tuple[str, ...]] = lambda file_name: ()  # Main file name to sidecar file names.


def _write_native(request: ExportRequest) -> Export:
    # `file` marks an estimated horizon as specific to one photo, so that other photos are levelled by their own.
    camera = request.camera
    source = {"file": request.name} if (camera.uncertainty or is_rig(camera)) and request.name != UNNAMED else {}
    camera, error_px = (camera, 0.0) if camera.stretched_frame or is_rig(camera) else fit_within_terms(camera, 12)
    document = source | camera_to_json(camera)
    return Export(((request.file_name, dump_json(document)),), document["model"], error_px)


TARGETS = {
    "opencv": Target(opencv.write_camera, "opencv.yaml", applies_exif=True, is_limited_to_90_deg=True),
    "colmap": Target(colmap.write_camera, "cameras.txt", is_limited_to_90_deg=True),
    "ros": Target(ros.write_camera, "camera_info.yaml", is_limited_to_90_deg=True),
    "kalibr": Target(kalibr.write_camera, "camchain.yaml", is_limited_to_90_deg=True),
    "nerfstudio": Target(nerfstudio.write_camera, "transforms.json"),
    "gyroflow": Target(gyroflow.write_camera, "gyroflow.json", is_limited_to_90_deg=True),
    "lensfun": Target(lensfun.write_camera, "lensfun.xml"),
    "stmap": Target(maps.write_stmap, "stmap.exr", applies_exif=True, is_map=True),
    "ffmpeg": Target(
        maps.write_ffmpeg, "remap.txt", applies_exif=True, is_map=True, list_sidecar_names=maps.list_map_names
    ),
    "unbend": Target(_write_native, "camera.json", applies_exif=True),
}


def validate_target(to: str, framing: Framing, crop_factor: float | None) -> Target:
    """Return the `Target` named `to`. Raises if it is unknown, or `framing` or `crop_factor` is invalid for it."""
    if to not in TARGETS:
        raise UnbendError(f"the format must be one of {', '.join(TARGETS)}, not {to!r}")
    if framing != Framing() and not TARGETS[to].is_map:
        raise UnbendError(f"framing applies to stmap and ffmpeg only: {to} stores a lens, not a view")
    check_positive("the crop factor", crop_factor)
    return TARGETS[to]


def export_camera(
    camera: Camera,
    to: str,
    *,
    name: str = "camera",
    file_name: str | None = None,
    framing: Framing | None = None,
    area: ValidRegion | None = None,
    crop_factor: float | None = None,
) -> Export:
    """Return `camera` serialised in another tool's format.

    Args:
        camera: The camera to export.
        to: A key of `TARGETS`.
        name: The camera's name within the file.
        file_name: The main file's name. Its suffix may select the syntax.
        framing: The output view, for map formats.
        area: The valid region of the source image, for map formats.
        crop_factor: The sensor's crop factor, for lensfun.

    Raises:
        UnbendError: An argument is invalid, or no model of the format fits the lens.
    """
    framing = framing or Framing()
    target = validate_target(to, framing, crop_factor)
    if is_rig(camera) and to != "unbend":
        raise UnbendError(f"{to} cannot represent the two lenses of a dual fisheye; the format unbend can")
    notes = []
    if not target.applies_exif and camera.exif_orientation not in (None, 1):
        camera = undo_orientation(camera)
        notes.append(f"for the {camera.width}x{camera.height} pixels as stored, before the photo's EXIF orientation")
    if target.is_limited_to_90_deg and _exceeds_90_deg(camera):
        notes.append("the lens sees past 90° off axis, where the tool's own functions stop")
    try:
        export = target.write(
            ExportRequest(camera, name, file_name or target.file_name, framing, area, crop_factor or 1.0)
        )
    except NoFitError as error:
        raise UnbendError(f"{to} cannot represent this lens: {error}; {_describe_exact_formats(camera)}") from error
    return replace(export, notes=(*notes, *export.notes))


def _describe_exact_formats(camera: Camera) -> str:
    if camera.stretched_frame:
        return f"{'gyroflow, ' if serialise_stretch(camera) else ''}unbend and stmap represent its stretch exactly"
    is_standard = type(camera.lens) in LENS_MODELS.values()
    return f"{'opencv, gyroflow and stmap represent' if is_standard else 'stmap represents'} it exactly"


def _exceeds_90_deg(camera: Camera) -> bool:
    points = camera.area.sample_grid()
    return bool(np.any(camera.unproject(points)[0][:, 2] < 0))
