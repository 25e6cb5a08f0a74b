"""OpenCV's FileStorage in YAML, XML and JSON, and the same keys as people save them from Python."""

import re
from dataclasses import replace
from functools import partial
from pathlib import PurePath

import numpy as np

from unbend.camera import Brown, KannalaBrandt, RadialLens
from unbend.camera.orientation import ORIENTATION_MATRICES
from unbend.camera_files.fields import Field, normalize_key
from unbend.camera_files.fitting import fit_within_terms, pad_terms
from unbend.camera_files.intrinsics import Pinhole, build_camera_matrix, build_with_inferred_size, parse_size_pair
from unbend.camera_files.records import CameraReaders, Export, ExportRequest, Hints, ImportedCamera
from unbend.errors import UnbendError

# OpenCV specifies no key names. These are its samples' and tutorials', ROS's, and those that scripts commonly use.
_MATRIX_KEYS = ("cameramatrix", "cameramat", "intrinsicmatrix", "intrinsics", "intrinsic", "mtx", "k", "m")
_TERM_KEYS = (
    *("distortion_coefficients", "distortion_coeffs", "distortion_coeff", "dist_coefficients", "dist_coeffs"),
    *("dist_coeff", "dist_coefs", "distortion", "dist", "d"),
)
_SIZE_KEYS = ("image_size", "img_size", "resolution", "camera_resolution", "frame_size", "dim", "size")
# A stereo pair's keys have a side or a number: M1 and D1, left_mtx and left_dist.
_MATRIX_KEY = re.compile(rf"(left|right)?(?:{'|'.join(_MATRIX_KEYS)})(\d{{1,2}}|left|right|l|r)?")
_MODELS: dict[str, type[RadialLens]] = {
    **dict.fromkeys(("plumb_bob", "rational_polynomial", "radtan", "opencv", "standard"), Brown),
    **dict.fromkeys(("equidistant", "fisheye", "opencv_fisheye", "kannala_brandt"), KannalaBrandt),
}


def list_cameras(document: Field) -> CameraReaders:
    readers: CameraReaders = {}
    for key, matrix in document.children.items():
        is_scalar = not isinstance(matrix.value, list | dict) and " " not in str(matrix.value)  # Such as a term, k1.
        if (match := _MATRIX_KEY.fullmatch(normalize_key(key))) and (not is_scalar or "matrix" in match[0]):
            prefix, suffix = match[1] or "", match[2] or ""
            terms = document[tuple(f"{prefix}{name}{suffix}" for name in _TERM_KEYS)]
            name = prefix + suffix
            readers[key if not name or name in readers else name] = partial(_read_camera, document, matrix, terms)
    return readers


def _read_camera(document: Field, matrix: Field, terms: Field, hints: Hints) -> ImportedCamera:
    pinhole, dist = Pinhole.from_matrix(matrix), terms.parse_numbers()
    if document["xi"]:
        raise document["xi"].make_error("belongs to the omnidir model, which unbend reads from Kalibr's files only")
    model = _select_model(document, terms, hints)
    if model is KannalaBrandt and not any(dist[4:]):
        dist = dist[:4]

    def build_camera(size: tuple[int, int]) -> ImportedCamera:
        imported = pinhole.build_camera(size, model, dist or [0] * 4, terms)
        if (orientation := document["exif_orientation"].parse_number(1)) not in ORIENTATION_MATRICES:
            raise document["exif_orientation"].make_error(f"must be an integer from 1 to 8, not {orientation:g}")
        return replace(imported, camera=replace(imported.camera, exif_orientation=int(orientation)))

    width, height = (document[f"image_{side}", f"img_{side}", f"frame_{side}", side] for side in ("width", "height"))
    if width or height:
        size = width.parse_dimension(), height.parse_dimension()
        _check_full_frame(document["roi"], size)
        return build_camera(size)
    if (pair := document[_SIZE_KEYS])["width"]:
        return build_camera((pair["width"].parse_dimension(), pair["height"].parse_dimension()))
    return (
        build_camera(parse_size_pair(pair, pinhole)) if pair else build_with_inferred_size(pinhole, hints, build_camera)
    )


def _select_model(document: Field, terms: Field, hints: Hints) -> type[RadialLens]:
    if flag := document["fisheye_model", "fisheye", "is_fisheye"]:
        return KannalaBrandt if flag.parse_bool() else Brown
    if name := document["distortion_model"]:
        return _MODELS[name.parse_choice(_MODELS)]
    for name in (document["model"], document["camera_model"]):  # These keys may contain a product name instead.
        if str(name.value).lower() in _MODELS:
            return _MODELS[str(name.value).lower()]
    if hints.model:
        return _MODELS[hints.model]
    if len(terms.list_items()) == 4:
        raise UnbendError(
            f"{terms.path!r} has four terms, which may be a fisheye's k1..k4 or the standard k1, k2, p1, p2; add "
            "'fisheye_model: 1' or 0 to the file, or give --camera-model fisheye or standard (in Python, model=)"
        )
    return Brown


def _check_full_frame(roi: Field, size: tuple[int, int]) -> None:
    """Raise if ROS's region of interest `roi` crops the image of `size` after calibration."""
    if roi["x_offset"] and (roi["width"].parse_number(0), roi["height"].parse_number(0)) not in ((0, 0), size):
        raise roi.make_error("crops the image, which is not supported")


def write_camera(request: ExportRequest) -> Export:
    import cv2

    camera, error_px = fit_within_terms(request.camera, 12)
    suffix = PurePath(request.file_name).suffix.lower()
    if suffix in (".npz", ".npy", ".gz"):
        raise UnbendError(f"{request.file_name}: an OpenCV camera is written as .yaml, .xml or .json")
    is_fisheye = isinstance(camera.lens, KannalaBrandt)
    syntax_suffix = suffix if suffix in (".xml", ".json") else ".yaml"
    storage = cv2.FileStorage(syntax_suffix, cv2.FILE_STORAGE_WRITE | cv2.FILE_STORAGE_MEMORY)
    storage.write("image_width", int(camera.width))
    storage.write("image_height", int(camera.height))
    storage.write("fisheye_model", int(is_fisheye))
    storage.write("camera_matrix", build_camera_matrix(camera))
    storage.write(
        "distortion_coefficients", np.array([pad_terms(camera.radial_lens, (4,) if is_fisheye else (5, 8, 12))]).T
    )
    if (orientation := camera.exif_orientation or 1) != 1:
        storage.write("exif_orientation", orientation)
    content = storage.releaseAndGetString().encode()
    return Export(((request.file_name, content),), "cv2.fisheye model" if is_fisheye else "standard model", error_px)
