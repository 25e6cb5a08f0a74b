"""Straighten wide-angle and fisheye photos from an unknown camera, and paint the border in."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from unbend.errors import UnbendError

if TYPE_CHECKING:
    from unbend.api.camera_files import export, read_camera
    from unbend.api.clips import fix_clip, fix_clip_views
    from unbend.api.corrector import Corrector
    from unbend.api.datasets import fix_dataset
    from unbend.api.photos import calibrate, calibrate_shared, fill, fix, fix_views
    from unbend.camera import Camera
    from unbend.pipeline.result import Result

# ONNX Runtime otherwise sends telemetry to Microsoft and stores an identifier. It reads this variable on import.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

__all__ = [
    "Camera",
    "Corrector",
    "Result",
    "UnbendError",
    "calibrate",
    "calibrate_shared",
    "export",
    "fill",
    "fix",
    "fix_clip",
    "fix_clip_views",
    "fix_dataset",
    "fix_views",
    "read_camera",
]

# Imported on first use, so that `unbend --help` does not load NumPy and OpenCV.
_MODULE_BY_NAME = {
    "calibrate": "api.photos",
    "calibrate_shared": "api.photos",
    "fill": "api.photos",
    "fix": "api.photos",
    "export": "api.camera_files",
    "read_camera": "api.camera_files",
    "Camera": "camera",
    "Result": "pipeline.result",
    "fix_clip": "api.clips",
    "fix_views": "api.photos",
    "fix_clip_views": "api.clips",
    "fix_dataset": "api.datasets",
    "Corrector": "api.corrector",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module 'unbend' has no attribute {name!r}")
    return getattr(import_module(f"unbend.{_MODULE_BY_NAME[name]}"), name)


def __dir__() -> list[str]:
    return __all__
