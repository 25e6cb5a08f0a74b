"""Import and export other tools' camera files. Nothing here writes to disk."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from unbend.camera_files.adaptation import adapt_camera
from unbend.camera_files.reading import CameraFile, open_camera, open_known_camera, parse_camera
from unbend.camera_files.records import CaptureMetadata, Export, Hints, ImportedCamera

if TYPE_CHECKING:
    from unbend.camera_files.exporting import TARGETS, export_camera

__all__ = [
    "TARGETS",
    "CameraFile",
    "CaptureMetadata",
    "Export",
    "Hints",
    "ImportedCamera",
    "adapt_camera",
    "export_camera",
    "open_camera",
    "open_known_camera",
    "parse_camera",
]


def __getattr__(name: str) -> Any:
    """Import the exporters lazily, because most jobs use no format's module."""
    if name not in ("TARGETS", "export_camera"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module("unbend.camera_files.exporting"), name)
