"""The Python API for camera files: `read_camera` and `export`."""

import os
import warnings
from pathlib import Path

from unbend.camera import Camera
from unbend.camera_files import TARGETS, Export, Hints, export_camera, open_camera
from unbend.errors import UnbendError, prefix_errors
from unbend.media.files import check_target, write_atomically
from unbend.options import FilePath, OpenCvModel
from unbend.rectify import Framing


def read_camera(
    source: FilePath,
    *,
    name: str | None = None,
    size: tuple[int, int] | None = None,
    model: OpenCvModel | None = None,
    turn_deg: int = 0,
    focal_mm: float | None = None,
    crop_factor: float | None = None,
    offset: tuple[int, int, int, int] | None = None,
) -> Camera:
    """Read a camera file of any supported format. The keywords supply what the file does not specify.

    Args:
        source: The file's path, or "lensfun:NAME".
        name: Which of the file's cameras or lenses to read.
        size: The (width, height) of its images, in pixels.
        model: The lens model of four OpenCV coefficients.
        turn_deg: The clockwise rotation of the images: 0, 90, 180 or 270.
        focal_mm: The focal length of a lensfun zoom lens.
        crop_factor: The sensor's crop factor, for lensfun.
        offset: The (x, y, width, height) of a crop of the camera's frame, in pixels after `size` and `turn_deg`.

    Returns:
        The camera. Each note on the import is issued as a warning.
    """
    imported = open_camera(source, Hints(name, size, model, turn_deg, focal_mm, crop_factor, offset)).read()
    for note in imported.notes:
        warnings.warn(note, stacklevel=2)
    return imported.camera


def export(
    camera: Camera,
    to: str,
    path: FilePath | None = None,
    *,
    name: str = "camera",
    framing: Framing | None = None,
    crop_factor: float | None = None,
    overwrite: bool = False,
) -> Export:
    """Convert `camera` to another tool's format, and optionally write it.

    Args:
        camera: The camera to export.
        to: The format's name, such as "opencv".
        path: The output file or directory. None writes nothing.
        name: The camera's name, in formats that store one.
        framing: The output view, for "stmap" and "ffmpeg".
        crop_factor: The sensor's crop factor, for "lensfun".
        overwrite: Whether to replace existing files.

    Returns:
        An `Export`, whose `files` are (name, bytes) pairs.
    """
    if not isinstance(camera, Camera):
        raise UnbendError(
            "export needs a Camera, such as unbend.read_camera or unbend.calibrate returns; "
            f"camera has type {type(camera).__name__}"
        )
    target = None if path is None else Path(path)
    if target and to in TARGETS and _is_directory(path or target):
        target /= TARGETS[to].file_name
    file_name = target.name if target else None
    result = export_camera(camera, to, name=name, file_name=file_name, framing=framing, crop_factor=crop_factor)
    if target:
        write_export(result, target.parent, overwrite=overwrite)
    return result


def _is_directory(path: FilePath) -> bool:
    with prefix_errors(path):
        return os.fspath(path).endswith(("/", os.sep)) or Path(path).is_dir()


def write_export(result: Export, directory: Path, *, overwrite: bool) -> None:
    """Write the files of `result` to `directory`, after checking every path. The main file is written last."""
    for name, _ in result.files:
        check_target(directory / name, overwrite=overwrite)
    for name, content in reversed(result.files):
        write_atomically(directory / name, content, overwrite=overwrite)
