"""ROS's camera_info. Its YAML and its printed messages have OpenCV's keys, so only the INI form is read here."""

import re

import numpy as np

from unbend.camera import KannalaBrandt
from unbend.camera_files.fitting import fit_within_terms, pad_terms
from unbend.camera_files.intrinsics import build_camera_matrix
from unbend.camera_files.records import Export, ExportRequest
from unbend.camera_files.syntax import dump_yaml

INI_SECTION = re.compile(r"(?m)^[ \t]*\[image\][ \t]*$")
_INI_ENTRY = re.compile(r"(?m)^[ \t]*(width|height|camera matrix|distortion)\b((?:\s+[-+.\d]\S*)*)")


def parse_ini(text: str) -> list[dict[str, str]]:
    """Return the keys and values of each camera in the `text` of an ost.txt. A stereo pair repeats every section."""
    sections = INI_SECTION.split(re.sub(r"#.*", "", text))[1:]
    return [{key: values.strip() for key, values in _INI_ENTRY.findall(section)} for section in sections]


def write_camera(request: ExportRequest) -> Export:
    camera, error_px = fit_within_terms(request.camera, 8)
    terms = pad_terms(camera.radial_lens, (4,) if isinstance(camera.lens, KannalaBrandt) else (5, 8))
    model = {4: "equidistant", 5: "plumb_bob", 8: "rational_polynomial"}[len(terms)]

    def encode_matrix(matrix: np.ndarray) -> dict[str, object]:
        return {"rows": matrix.shape[0], "cols": matrix.shape[1], "data": matrix.ravel().tolist()}

    document = {
        "image_width": int(camera.width),
        "image_height": int(camera.height),
        # camera_info_manager accepts no other characters.
        "camera_name": re.sub(r"\W", "_", request.name, flags=re.ASCII),
        "camera_matrix": encode_matrix(build_camera_matrix(camera)),
        "distortion_model": model,
        "distortion_coefficients": encode_matrix(np.array([terms])),
        "rectification_matrix": encode_matrix(np.eye(3)),
        "projection_matrix": encode_matrix(build_camera_matrix(camera) @ np.eye(3, 4)),
    }
    return Export(((request.file_name, dump_yaml(document)),), model, error_px)
