"""Data types and errors that the format modules exchange with their callers."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

from unbend.camera import Camera, ValidRegion
from unbend.errors import UnbendError
from unbend.options import CameraHintOptions, OpenCvModel, OptionValues, select_values
from unbend.rectify import Framing


class ImageRequiredError(UnbendError):
    """The file lacks a value that an image's size or EXIF could supply."""


class NoFitError(UnbendError):
    """No model of a format fits the lens within the error limit."""


@dataclass(frozen=True)
class CaptureMetadata:
    """An image's upright size in px and its EXIF values. `orientation` is None without EXIF."""

    width: int
    height: int
    orientation: int | None = None
    focal_mm: float | None = None
    crop_factor: float | None = None

    @property
    def stored_size(self) -> tuple[int, int]:
        return (self.height, self.width) if (self.orientation or 1) > 4 else (self.width, self.height)


@dataclass(frozen=True)
class Hints:
    """Values that a camera file may omit; docs/formats.md explains each."""

    name: str | None = None
    size: tuple[int, int] | None = None
    model: OpenCvModel | None = None
    rotation_deg: int = 0
    focal_mm: float | None = None
    crop_factor: float | None = None
    offset: tuple[int, ...] | None = None  # (x, y) or (x, y, width, height) of a crop, in upright pixels.
    capture: CaptureMetadata | None = None

    def __post_init__(self) -> None:
        if self.model not in (None, "standard", "fisheye"):
            raise UnbendError(f"the camera's model must be standard or fisheye, not {self.model!r}")
        if self.rotation_deg not in (0, 90, 180, 270):
            raise UnbendError(f"the camera's rotation must be 0, 90, 180 or 270 degrees, not {self.rotation_deg!r}")
        check_positive("the focal length", self.focal_mm)
        check_positive("the crop factor", self.crop_factor)
        if self.size is not None:
            is_pair = isinstance(self.size, tuple | list) and len(self.size) == 2
            if not (is_pair and all(isinstance(side, Integral) and 0 < int(side) < 2**31 for side in self.size)):
                raise UnbendError(f"the camera's size must be a width and a height above 0, not {self.size!r}")
            object.__setattr__(self, "size", tuple(map(int, self.size)))
        if self.offset is not None:
            object.__setattr__(self, "offset", _validate_offset(self.offset))

    @classmethod
    def from_options(cls, values: OptionValues) -> Hints:
        """Return the hints for the `CameraHintOptions` in `values`. The fields lack the "camera_" prefix."""
        fields = {
            keyword.removeprefix("camera_"): value
            for keyword, value in select_values(CameraHintOptions, values).items()
        }
        return cls(rotation_deg=fields.pop("turn"), **fields)


def _validate_offset(offset: Any) -> tuple[int, ...]:
    if isinstance(offset, tuple | list) and len(offset) in (2, 4) and all(isinstance(n, Integral) for n in offset):
        values = tuple(map(int, offset))
        if min(values) >= 0 and all(values[2:]):
            return values
    raise UnbendError(f"the camera's offset must be (x, y) or (x, y, width, height) in integer pixels, not {offset!r}")


def check_positive(description: str, value: Any) -> None:
    """Raise an error that starts with `description` unless `value` is None or a number in the accepted range."""
    if value is not None and not (isinstance(value, Real) and 0.001 <= float(value) <= 100_000):
        raise UnbendError(f"{description} must be a number from 0.001 to 100,000, not {value!r}")


@dataclass(frozen=True)
class ImportedCamera:
    """A camera, with `notes` on what was fitted or assumed. `error_px` bounds its deviation from the file's model."""

    camera: Camera
    notes: tuple[str, ...] = ()
    error_px: float = 0.0
    is_provisional: bool = False  # A photo's size may select another of the file's cameras.


# A file's cameras by name. Each is read only when selected, so that an invalid one does not block the others.
CameraReaders = dict[str, Callable[[Hints], ImportedCamera]]
# The name of a sole entry whose reader resolves `Hints.name` itself.
ANY_NAME = "*"
# The name of a camera whose JSON has no `file` key.
UNNAMED = "camera"


@dataclass(frozen=True)
class ExportRequest:
    """The arguments of a format's writer."""

    camera: Camera
    name: str
    file_name: str
    framing: Framing
    area: ValidRegion | None
    crop_factor: float


@dataclass(frozen=True)
class Export:
    """A camera in another tool's format: (file name, content) pairs, of which the first is the main file.

    `error_px` bounds the reprojection error relative to the camera; 0 means that the model is the same.
    """

    files: tuple[tuple[str, bytes], ...]
    model: str
    error_px: float = 0.0
    notes: tuple[str, ...] = ()

    def describe(self) -> str:
        """Return one line with the model, the fit error and the notes."""
        accuracy = f"fit error at most {self.error_px:.2f} px" if self.error_px else "exact"
        return "; ".join([f"{self.model}, {accuracy}", *self.notes])
