"""Open a camera file and select the requested camera."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from unbend.camera import Camera, ValidRegion
from unbend.camera.orientation import apply_orientation
from unbend.camera_files.adaptation import ORIENTATION_BY_ROTATION, adapt_camera, crop_camera, scale_camera
from unbend.camera_files.records import (
    ANY_NAME,
    UNNAMED,
    CameraReaders,
    CaptureMetadata,
    Hints,
    ImageRequiredError,
    ImportedCamera,
)
from unbend.errors import UnbendError, prefix_errors
from unbend.options import CameraHintOptions, OptionValues, list_changed_options

LENSFUN_PREFIX = "lensfun:"
# Anamorphic lenses and single video fields reach 2.
MAX_PIXEL_ASPECT = 10
# The lens model must be valid on this fraction of the frame. Even a small image circle covers many times this.
MIN_VALID_FRACTION = 0.01
_DEFAULT_FILE_NAMES = ("cameras.bin", "cameras.txt", "transforms.json")
_NO_CAMERA_MESSAGE = (
    "holds no camera: there is no 'camera_matrix' (OpenCV, ROS), 'intrinsics' (Kalibr), 'fl_x' (nerfstudio), "
    "'fisheye_params' (Gyroflow) or 'fx' (unbend), nor a COLMAP camera or a calibrated lensfun lens"
)


@dataclass(frozen=True)
class CameraFile:
    """One camera of a file. In some formats its size or focal length depends on the image that it is used with."""

    label: str
    path: Path | None
    name: str
    hints: Hints
    imported: ImportedCamera | None  # None if the camera depends on the image.
    reader: Callable[[Hints], ImportedCamera] = field(repr=False, compare=False)

    def read(self, capture: CaptureMetadata | None = None) -> ImportedCamera:
        """Return the camera with `hints` applied and, given `capture`, oriented and scaled to that image."""
        with _prefix_read_errors(self.label):
            # The calibration's size cannot be inferred from a crop's.
            hints = self.hints if self.hints.offset else replace(self.hints, capture=capture)
            imported = self.imported or _read_cached(self.reader, hints)
            camera = scale_camera(imported.camera, hints.size) if hints.size else imported.camera
            camera = apply_orientation(camera, ORIENTATION_BY_ROTATION[hints.rotation_deg])
            if hints.offset:
                camera = crop_camera(camera, hints.offset, capture)
            if capture:
                camera = adapt_camera(camera, capture)
        return replace(imported, camera=camera)


def open_camera(source: str | os.PathLike[str], hints: Hints | None = None) -> CameraFile:
    """Return the camera that `hints` select from `source`: a file, a COLMAP or nerfstudio directory or "lensfun:NAME".

    Raises `UnbendError` for every error that can be detected without an image.
    """
    from unbend.camera_files import detection

    label, hints = os.fspath(source), hints or Hints()
    with _prefix_read_errors(label):
        if label.startswith(LENSFUN_PREFIX):
            path, query = None, label.removeprefix(LENSFUN_PREFIX) or hints.name
            readers = detection.list_database_cameras()
        else:
            path, query = _find_camera_file(Path(source)), hints.name
            with path.open("rb") as file:
                readers = detection.list_cameras(file.read(detection.MAX_FILE_BYTES + 1), path.suffix.lower())
        return _select_camera(label, path, readers, query, hints)


def parse_camera(data: bytes, file_name: str, hints: Hints) -> CameraFile:
    """Return the camera that `hints` select from a file's `data`. `file_name` labels errors and is never opened."""
    from unbend.camera_files import detection

    with _prefix_read_errors(file_name):
        return _select_camera(
            file_name, None, detection.list_cameras(data, Path(file_name).suffix.lower()), hints.name, hints
        )


def wrap_camera(camera: Camera, hints: Hints) -> CameraFile:
    """Return `camera` as a `CameraFile`, so that `hints` apply to it."""
    imported = ImportedCamera(camera)
    return CameraFile(UNNAMED, None, UNNAMED, hints, imported, lambda _: imported)


def open_known_camera(values: OptionValues) -> Camera | CameraFile | None:
    """Return the camera that the option `camera` and the `CameraHintOptions` in `values` give, or None."""
    camera, hints = values.get("camera"), Hints.from_options(values)
    if camera is None:
        for option, _ in list_changed_options(CameraHintOptions, values):
            raise UnbendError(f"{option.flag} describes a known camera, so it needs --camera (in Python, camera=)")
        return None
    if isinstance(camera, Camera):
        return camera if hints == Hints() else wrap_camera(camera, hints)
    return open_camera(camera, hints)


def _select_camera(
    label: str, path: Path | None, readers: CameraReaders, query: str | None, hints: Hints
) -> CameraFile:
    name = _select_name(readers, query)
    imported = None
    with suppress(ImageRequiredError):
        imported = _validate_camera(readers[name](hints))
    return CameraFile(
        label, path, name, hints, None if imported and imported.is_provisional else imported, readers[name]
    )


@lru_cache(maxsize=16)
def _read_cached(reader: Callable[[Hints], ImportedCamera], hints: Hints) -> ImportedCamera:
    """Call `reader` and validate the result. Cached, so that a batch of photos runs a fit once."""
    return _validate_camera(reader(hints))


def _validate_camera(imported: ImportedCamera) -> ImportedCamera:
    """Return `imported`, or raise if its individually valid parameters would together give a blank image."""
    camera = imported.camera
    if max(camera.fx, camera.fy) > MAX_PIXEL_ASPECT * min(camera.fx, camera.fy):
        raise UnbendError(
            f"its focal lengths, {camera.fx:g} and {camera.fy:g} px, differ by over {MAX_PIXEL_ASPECT} times"
        )
    with np.errstate(all="ignore"):
        is_valid = camera.unproject(ValidRegion.from_size(camera.width, camera.height).sample_grid())[1]
    if is_valid.mean() < MIN_VALID_FRACTION:
        raise UnbendError(
            f"its lens model is valid on {is_valid.mean():.1%} of the image; expected at least "
            f"{MIN_VALID_FRACTION:.0%}; are its terms in the right order?"
        )
    return imported


@contextmanager
def _prefix_read_errors(label: str) -> Iterator[None]:
    with prefix_errors(label):
        try:
            yield
        except RecursionError as error:
            raise UnbendError("nested too deeply for a camera file") from error


def _find_camera_file(path: Path) -> Path:
    if not path.is_dir():
        return path
    if file_path := next((path / name for name in _DEFAULT_FILE_NAMES if (path / name).is_file()), None):
        return file_path
    raise UnbendError(f"the directory contains none of {', '.join(_DEFAULT_FILE_NAMES)}")


def _select_name(readers: CameraReaders, query: str | None) -> str:
    """Return the one name in `readers` that matches `query`, exactly or else by its words."""
    from unbend.camera_files.fields import format_names
    from unbend.camera_files.selection import NAME_OPTION, match_names

    if not readers:
        raise UnbendError(_NO_CAMERA_MESSAGE)
    names = list(readers) if query is None or ANY_NAME in readers else match_names(readers, str(query))
    distinct = {readers[name]: name for name in reversed(names)}
    if len(distinct) > 1:
        choices = format_names(name for name in names if distinct[readers[name]] == name)
        if query is not None:
            raise UnbendError(f"{query!r} could be any of {choices}; give more of the name")
        raise UnbendError(f"holds {len(distinct)} cameras: {choices}; choose with {NAME_OPTION}")
    return names[0]
