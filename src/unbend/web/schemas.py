"""Request and response models, from which the OpenAPI document is generated."""

from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from unbend.camera_files import TARGETS, Hints
from unbend.filling import Filling, select_filling
from unbend.limits import MAX_SIDE_PX
from unbend.rectify import Framing
from unbend.rectify.options import MAX_CIRCLE_COUNT
from unbend.web.limits import Limits
from unbend.web.queries import FixQuery, HintQuery
from unbend.web.selections import Origin

MIN_MARK_POINTS = 3  # Any two points are collinear.
MAX_MARKS = 50  # The maximum of lines, and of points per line. Three good lines already constrain a lens.


def _check_file_name(name: str) -> str:
    if "/" in name or "\0" in name or name in (".", ".."):
        raise ValueError("must be a file name without a directory")
    return name


def _check_export_format(name: str) -> str:
    if name not in TARGETS:
        raise ValueError(f"must be one of {', '.join(TARGETS)}; got {name!r}")
    return name


FileName = Annotated[
    str,
    Field(min_length=1, max_length=255, description="For messages, downloads and the command. It is never opened"),
    AfterValidator(_check_file_name),
]
Side = Annotated[int, Field(ge=1, le=MAX_SIDE_PX, description="The maximum length of the long side, in pixels")]
Time = Annotated[float, Field(ge=0, description="Of the frame of a clip to show, in seconds")]
Point = Annotated[list[float], Field(min_length=2, max_length=2)]
Polyline = list[Point]
LineKind = Literal["horizon", "vertical", "horizontal", "other"]
Confidence = Literal["high", "medium", "low", "given"]
BorderKind = Literal["generated", "transparent", "black", "set to 0"]
Overlay = dict[LineKind, list[Polyline]]


class Settings(FixQuery):
    """The options of `unbend fix`, with its defaults."""

    file_type: Literal["jpg", "png", "tif", "webp", "avif", "heic"] | None = Field(
        default=None, description="By default the source's"
    )
    time: Time = 0

    def to_framing(self) -> Framing:
        return Framing.from_options(self.to_options())

    def apply_marks(self, marks: list[np.ndarray]) -> Self:
        """Return these settings with the marked lines, each (n, 2) source pixels, kept straight in a natural view."""
        framing = self.to_framing()
        allows_natural = framing.projection in ("auto", "natural") and not framing.aim
        if not marks or not allows_natural or framing.interpolation == "nearest":
            return self
        coordinates = [int(value) for value in framing.straight_lines or ()]
        for points in (mark.round().clip(0).astype(int) for mark in marks):
            distances = np.linalg.norm(points[:, None] - points, axis=2)
            if distances.any():
                coordinates += points[list(divmod(distances.argmax(), len(points)))].ravel().tolist()
        return self.model_copy(update={"straight_lines": ",".join(map(str, coordinates)) or None})

    def to_filling(self) -> Filling | None:
        return select_filling(self.to_options())


class PreviewSettings(Settings):
    overlays: bool = Field(default=True, description="False omits `overlay` and `protection`, which is faster")


class DisplaySettings(Settings):
    side: Side = 2560


class ExportSettings(Settings):
    format: Annotated[str, AfterValidator(_check_export_format)] = Field(
        default="unbend", json_schema_extra={"enum": list(TARGETS)}
    )


class CameraOptions(HintQuery):
    """Values that a camera file may omit. They match the `unbend fix` options with the same names."""

    name: FileName = "camera"
    force: bool = Field(default=False, description="The setting for which the camera is reported")

    def to_hints(self) -> Hints:
        return Hints.from_options(self.to_options())


def _check_marks(lines: list[Polyline]) -> list[Polyline]:
    if len(lines) > MAX_MARKS:
        raise ValueError(f"must have at most {MAX_MARKS} lines, not {len(lines)}")
    for number, line in enumerate(lines, 1):
        if not MIN_MARK_POINTS <= len(line) <= MAX_MARKS:
            raise ValueError(
                f"must each have at least {MIN_MARK_POINTS} and at most {MAX_MARKS} points; "
                f"line {number} has {len(line)}"
            )
    return lines


class Marks(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    lines: Annotated[list[Polyline], AfterValidator(_check_marks)] = Field(
        description=f"Up to {MAX_MARKS} straight edges, each {MIN_MARK_POINTS} to {MAX_MARKS} source pixels. "
        "An empty list restores the estimate"
    )


class CameraReport(BaseModel):
    origin: Origin
    camera: dict[str, Any] = Field(description="As `unbend calibrate --json` prints it")
    has_single_lens: bool = Field(description="False for a dual fisheye, and for a 360° panorama that is aimed")
    headline: str
    confidence: Confidence
    advice: str
    warning: str | None = Field(description="How the marks contradict each other or the image")
    facts: dict[str, str]
    overlay: Overlay = Field(description="In the source's pixels")


class OpenPhoto(BaseModel):
    id: str
    name: str
    width: int
    height: int
    size_bytes: int = Field(description="What it counts towards the limit `stored_bytes`")
    duration_s: float | None = Field(description="Of a clip. Null for a photo")
    report: CameraReport


class ProtectedShapes(BaseModel):
    areas: list[Polyline] = Field(description="Outlines of people and of the circles in `protect`")
    lines: list[Polyline]


class Protection(BaseModel):
    source: ProtectedShapes = Field(description="In the source's pixels")
    output: ProtectedShapes = Field(description="In the full-size result's pixels")


class Preview(BaseModel):
    picture: str = Field(description="A small JPEG, as a data URL")
    width: int = Field(description="The width of the full-size result, in pixels")
    height: int
    fov_deg: float = Field(description="Before the frame is extended, as in the setting `fov`")
    projection: str = Field(description="The one in use, which `auto` has chosen")
    summary: str
    straightness: str = Field(description="Whether this view shows straight lines straight")
    is_exempt: bool = Field(description="Whether the photo is corrected only with the setting `force`")
    overlay: Overlay = Field(description="In the full-size result's pixels")
    protection: Protection | None = Field(description="What a natural view protects. Null for other views")
    border: list[Polyline] = Field(description="Outlines of the generated or transparent area, by the even-odd rule")
    border_kind: BorderKind = Field(description="What the download has there")
    command: str = Field(description="For a POSIX shell. Its output has the result's pixels")
    camera_file: str | None = Field(description="The file that the command needs beside the photo, if any")


class ConversionProgress(BaseModel):
    step: str | None = Field(description="Such as `correcting`. Null while no conversion of this clip is running")
    fraction: float


class Command(BaseModel):
    command: str


class About(BaseModel):
    limits: Limits
    camera_formats: list[str]
    suffixes: list[str] = Field(description="Of the photos and clips that can be opened")
    max_marks: int = MAX_MARKS
    max_circles: int = MAX_CIRCLE_COUNT


class Problem(BaseModel):
    error: str
