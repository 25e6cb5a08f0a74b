"""COLMAP's cameras.txt and cameras.bin. The centre of the first pixel is (0.5, 0.5)."""

import re
import struct
from functools import partial

import numpy as np

from unbend.camera import Brown, KannalaBrandt
from unbend.camera_files import models
from unbend.camera_files.fields import Field
from unbend.camera_files.fitting import fit_within_terms, pad_terms
from unbend.camera_files.intrinsics import Pinhole
from unbend.camera_files.records import CameraReaders, Export, ExportRequest, Hints, ImportedCamera
from unbend.errors import UnbendError

# Each model's parameters, in the order of the model IDs in cameras.bin.
_PARAMETER_NAMES = {
    "SIMPLE_PINHOLE": "f cx cy",
    "PINHOLE": "fx fy cx cy",
    "SIMPLE_RADIAL": "f cx cy k1",
    "RADIAL": "f cx cy k1 k2",
    "OPENCV": "fx fy cx cy k1 k2 p1 p2",
    "OPENCV_FISHEYE": "fx fy cx cy k1 k2 k3 k4",
    "FULL_OPENCV": "fx fy cx cy k1 k2 p1 p2 k3 k4 k5 k6",
    "FOV": "fx fy cx cy omega",
    "SIMPLE_RADIAL_FISHEYE": "f cx cy k1",
    "RADIAL_FISHEYE": "f cx cy k1 k2",
    "THIN_PRISM_FISHEYE": "fx fy cx cy k1 k2 p1 p2 k3 k4 sx1 sy1",
    "RAD_TAN_THIN_PRISM_FISHEYE": "fx fy cx cy k0 k1 k2 k3 k4 k5 p0 p1 s0 s1 s2 s3",
    "SIMPLE_DIVISION": "f cx cy k",
    "DIVISION": "fx fy cx cy k",
    "SIMPLE_FISHEYE": "f cx cy",
    "FISHEYE": "fx fy cx cy",
    "EUCM": "fx fy cx cy alpha beta",
    "EQUIRECTANGULAR": "w h",
}
# A panorama is listed only so that the other cameras of its cameras.bin can be read.
_SUPPORTED_MODELS = [model for model in _PARAMETER_NAMES if model != "EQUIRECTANGULAR"]
_FITTED_MODELS = {
    "FOV": lambda rays, terms: models.project_field_of_view(rays, *terms),
    "EUCM": lambda rays, terms: models.project_extended_unified(rays, *terms),
    "DIVISION": lambda rays, terms: models.project_division(rays, *terms),
    "SIMPLE_DIVISION": lambda rays, terms: models.project_division(rays, *terms),
    "THIN_PRISM_FISHEYE": lambda rays, terms: models.distort_points(
        models.project_equidistant(rays), terms[:2] + terms[4:6], terms[2], terms[3], (terms[6], 0, terms[7], 0)
    ),
    "RAD_TAN_THIN_PRISM_FISHEYE": lambda rays, terms: models.distort_points(
        models.distort_points(models.project_equidistant(rays), terms[:6], 0, 0), (), terms[7], terms[6], terms[8:]
    ),
}
_FIRST_CENTRE = 0.5
_COUNT, _HEADER = struct.Struct("<Q"), struct.Struct("<IiQQ")
CAMERA_LINE = re.compile(r"(?m)^[^\S\n]*\d+[^\S\n]+[A-Za-z_]{3,}[^\S\n]+[-\d]|^# Camera list")


def list_text_cameras(text: str) -> CameraReaders:
    """Return a reader for each camera ID in the `text` of a cameras.txt."""
    return _index_by_id([tokens for line in text.splitlines() if (tokens := line.partition("#")[0].split())])


def list_binary_cameras(data: bytes) -> CameraReaders:
    """Return a reader for each camera ID in the `data` of a cameras.bin."""
    rows, offset, names = [], _COUNT.size, list(_PARAMETER_NAMES)
    try:
        for _ in range(_COUNT.unpack_from(data)[0]):
            camera_id, model_id, width, height = _HEADER.unpack_from(data, offset)
            if not 0 <= model_id < len(names):
                raise UnbendError(f"'camera {camera_id}.MODEL' has ID {model_id}, which is not supported")
            layout = struct.Struct(f"<{len(_PARAMETER_NAMES[names[model_id]].split())}d")
            rows.append(
                [str(camera_id), names[model_id], width, height, *layout.unpack_from(data, offset + _HEADER.size)]
            )
            offset += _HEADER.size + layout.size
    except struct.error as error:
        raise UnbendError("not a valid COLMAP cameras.bin: the data is truncated") from error
    return _index_by_id(rows)


def _index_by_id(rows: list[list]) -> CameraReaders:
    readers: CameraReaders = {}
    for row in rows:
        if not row[0].isdecimal() or row[0] in readers:
            raise UnbendError(f"'CAMERA_ID' must be a unique integer, not {row[0][:40]!r}")
        readers[row[0]] = partial(_read_camera, row)
    return readers


def _read_camera(row: list, hints: Hints) -> ImportedCamera:
    path = f"camera {row[0]}"
    header = Field(dict(zip(("MODEL", "WIDTH", "HEIGHT"), row[1:], strict=False)) | {"PARAMS": row[4:]}, path)
    model, size = (
        header["MODEL"].parse_choice(_SUPPORTED_MODELS),
        (header["WIDTH"].parse_dimension(), header["HEIGHT"].parse_dimension()),
    )
    names = _PARAMETER_NAMES[model].split()
    header["PARAMS"].list_items(len(names))
    values = Field(dict(zip(names, row[4:], strict=True)), path)
    pinhole = Pinhole.from_fields(
        values["fx", "f"], values["fy", "f"], values["cx"], values["cy"], first_centre=_FIRST_CENTRE
    )
    terms = [values[name].parse_number() for name in names[names.index("cy") + 1 :]]
    if model in _FITTED_MODELS:
        return pinhole.fit_camera(size, lambda rays: _FITTED_MODELS[model](rays, terms), f"'MODEL' {model}")
    terms += [0.0] * (4 - len(terms))
    return pinhole.build_camera(size, KannalaBrandt if "FISHEYE" in model else Brown, terms, header["PARAMS"])


def write_camera(request: ExportRequest) -> Export:
    camera, error_px = fit_within_terms(request.camera, 8)
    if isinstance(camera.lens, KannalaBrandt):
        model, terms = "OPENCV_FISHEYE", list(camera.lens.dist)
    else:
        terms = pad_terms(camera.radial_lens, (0, 4, 8))
        model = {0: "PINHOLE", 4: "OPENCV", 8: "FULL_OPENCV"}[len(terms)]
    values = np.array([camera.fx, camera.fy, camera.cx + _FIRST_CENTRE, camera.cy + _FIRST_CENTRE, *terms]).tolist()
    width, height = int(camera.width), int(camera.height)
    if request.file_name.lower().endswith(".bin"):
        header = _HEADER.pack(1, list(_PARAMETER_NAMES).index(model), width, height)
        content = _COUNT.pack(1) + header + struct.pack(f"<{len(values)}d", *values)
    else:
        line = " ".join(map(str, [1, model, width, height, *values]))
        content = f"# CAMERA_ID MODEL WIDTH HEIGHT {_PARAMETER_NAMES[model]}\n{line}\n".encode()
    return Export(((request.file_name, content),), model, error_px)
