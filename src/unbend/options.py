"""The single declaration of the user's options. It imports no NumPy, so that `unbend --help` can read it.

Each option is a key of a `TypedDict`, annotated with its type and an `Option`. The command-line flags, the Python
keywords, the HTTP schema, the page's copied command and the identity of a batch job all derive from it.
"""

import os
import re
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple, TypedDict, get_args, get_origin, get_type_hints

from unbend.errors import UnbendError

if TYPE_CHECKING:
    from fractions import Fraction

    from unbend.camera import Camera

Frame = Literal["auto", "whole", "crop"]
ProjectionName = Literal[
    "auto", "natural", "rectilinear", "pannini", "stereographic", "cylindrical", "panorama", "equirectangular"
]
Interpolation = Literal["cubic", "nearest"]
FillMethod = Literal["both", "generator", "patches"]
CodecName = Literal["auto", "h264", "hevc", "av1", "vp9", "prores", "ffv1"]
DigitalLens = Literal["auto", "none", "superview", "hyperview", "superview-hero6"]
Mounting = Literal["auto", "ceiling", "table", "wall"]
YoloTask = Literal["auto", "detect", "segment", "obb", "pose"]
OpenCvModel = Literal["standard", "fisheye"]
FilePath = str | os.PathLike[str]
# These aliases are lazy, so their imports never run.
type CameraOrPath = Camera | FilePath | None
type FrameRate = float | Fraction | None

type OptionValues = Mapping[str, Any]  # By Python keyword.

CAMERA_HELP = "a camera file of unbend, OpenCV, COLMAP, ROS, Kalibr, nerfstudio, Gyroflow or lensfun, or lensfun:NAME"
_INTEGER_PATTERN = r"[0-9]{1,18}"


class Option(NamedTuple):
    """The metadata of one option, for the command line, the Python API and the HTTP API.

    Attributes:
        default: Its value when it is not given.
        help: One clause, for `--help`, `help()` and OpenAPI.
        metavar: The placeholder of its value in `--help`.
        parse: Converts its text to its value, where calling its type does not. Raises `UnbendError`.
        name: Its HTTP field and, with hyphens, its flag. By default the keyword.
        is_in_http: False for an option that the server must not accept, such as a path.
        implicit: The value of its flag without an argument, for a number whose argument is optional.
        is_repeatable: Whether its flag takes a value for each view, repeated or separated by commas.
        keyword: Its Python keyword. `list_options` fills in this and `annotation`.
        annotation: Its Python type.
    """

    default: Any
    help: str
    metavar: str | None = None
    parse: Callable[[str], Any] | None = None
    name: str = ""
    is_in_http: bool = True
    implicit: float | None = None
    is_repeatable: bool = False
    keyword: str = ""
    annotation: Any = None

    @property
    def flag(self) -> str:
        """The command-line flag. A boolean that defaults to True has a `--no-` flag."""
        return f"--{'no-' * (self.default is True)}{self.name.replace('_', '-')}"

    @property
    def value_type(self) -> Any:
        """`annotation` without None, or its first alternative."""
        is_union = type(self.annotation) is type(int | None)
        return get_args(self.annotation)[0] if is_union else self.annotation

    @property
    def choices(self) -> tuple[Any, ...] | None:
        return get_args(self.value_type) if get_origin(self.value_type) is Literal else None


def _parse_size(text: str) -> tuple[int, int]:
    if match := re.fullmatch(f"({_INTEGER_PATTERN})[xX×]({_INTEGER_PATTERN})", text):
        return int(match[1]), int(match[2])
    raise UnbendError("must be WIDTHxHEIGHT, such as 1920x1080")


def _parse_output_size(text: str) -> tuple[int, int] | str:
    try:
        return text if text == "native" else _parse_size(text)
    except UnbendError as error:
        raise UnbendError(f"{error}, or native") from None


def _parse_offset(text: str) -> tuple[int, ...]:
    return _parse_integers(text, (2, 4), "must be X,Y or X,Y,W,H in whole pixels, such as 320,180")


def _parse_region(text: str) -> tuple[int, ...]:
    return _parse_integers(text, (4,), "must be X,Y,W,H in whole pixels, such as 240,0,1440,1080")


def _parse_lines(text: str) -> tuple[int, ...]:
    valid_lengths = tuple(range(4, len(text), 4))
    return _parse_integers(
        text, valid_lengths, "must be X1,Y1,X2,Y2 in whole pixels for each line, such as 10,20,600,40"
    )


def _parse_circles(text: str) -> tuple[int, ...]:
    valid_lengths = tuple(range(3, len(text), 3))
    return _parse_integers(text, valid_lengths, "must be X,Y,R in whole pixels for each circle, such as 320,180,60")


def _parse_seed(text: str) -> int:
    if not text.isdecimal():
        raise UnbendError(f"must be an integer of at least 0, not {text!r}")
    return int(text)


def _parse_integers(text: str, valid_lengths: tuple[int, ...], error_message: str) -> tuple[int, ...]:
    if (
        not re.fullmatch(f"{_INTEGER_PATTERN}(, *{_INTEGER_PATTERN})*", text)
        or text.count(",") + 1 not in valid_lengths
    ):
        raise UnbendError(error_message)
    return tuple(map(int, text.split(",")))


def _parse_percent(text: str) -> float:
    try:
        return float(text.removesuffix("%"))
    except ValueError:
        raise UnbendError(f"must be a number, such as 10, not {text!r}") from None


def parse_absolute_path(text: str) -> Path:
    """Return an absolute path, because a cluster's workers have another working directory."""
    return Path(text).absolute()


class ExtendOptions(TypedDict, total=False):
    extend: Annotated[
        float,
        Option(
            0.0,
            "grow the frame on each side by this percentage of its width and height, up to 50",
            "PERCENT",
            _parse_percent,
        ),
    ]


class ViewOptions(ExtendOptions, total=False):
    """The geometry of the output. Each sets the field of `rectify.Framing` that has its keyword."""

    strength: Annotated[float, Option(1.0, "0 leaves the lens as it is, 1 (default) corrects it", "X")]
    fov_deg: Annotated[
        float | None, Option(None, "the output's horizontal field of view, in degrees", "DEG", name="fov")
    ]
    frame: Annotated[
        Frame,
        Option(
            "auto",
            "whole keeps all of the scene, crop leaves no border, auto (default) trims only stretched corner tips",
        ),
    ]
    projection: Annotated[
        ProjectionName,
        Option(
            "auto",
            "natural keeps lines straight and people in shape; rectilinear is a pinhole's view; "
            "panorama is an upright strip, of 360° for a ceiling camera; equirectangular is for 360° viewers; "
            "auto (default) is natural for a wide photo with an estimated lens",
        ),
    ]
    straight_lines: Annotated[
        tuple[float, ...] | None,
        Option(
            None,
            "the ends of lines, in source pixels, that a natural view must keep straight",
            "X1,Y1,X2,Y2[,...]",
            _parse_lines,
        ),
    ]
    protect: Annotated[
        tuple[float, ...] | None,
        Option(
            None,
            "circles, in source pixels, whose content a natural view keeps in shape, as it does people",
            "X,Y,R[,...]",
            _parse_circles,
        ),
    ]
    size: Annotated[
        tuple[int, int] | Literal["native"] | None,
        Option(
            None,
            "native keeps the centre at 1:1 (default: the source's width)",
            "WxH|native",
            _parse_output_size,
            is_in_http=False,
        ),
    ]
    level: Annotated[bool, Option(False, "level the horizon")]
    upright: Annotated[bool, Option(False, "level the horizon and make verticals parallel")]
    yaw_deg: Annotated[
        float | None,
        Option(
            None, "aim the view this far right; with level, about the vertical", "DEG", name="yaw", is_repeatable=True
        ),
    ]
    pitch_deg: Annotated[
        float | None,
        Option(None, "aim the view this far up; with level, from the horizon", "DEG", name="pitch", is_repeatable=True),
    ]
    roll_deg: Annotated[
        float | None,
        Option(None, "roll the aimed camera this far clockwise", "DEG", name="roll", is_repeatable=True),
    ]


class FramingOptions(ViewOptions, total=False):
    """The remaining fields of `rectify.Framing`, which affect resampling and so not an exported map."""

    interpolation: Annotated[
        Interpolation,
        Option(
            "cubic",
            "nearest, for masks, labels and depth, only copies pixels and sets the border to 0 (default: cubic)",
        ),
    ]
    defringe: Annotated[bool, Option(True, "without it, a photo keeps its colour fringes, as a clip always does")]


class SynthesisOptions(TypedDict, total=False):
    fill_method: Annotated[
        FillMethod,
        Option("both", "both (default) synthesises the border from the photo's patches, guided by the generator"),
    ]
    fill_weights: Annotated[
        FilePath | None, Option(None, "your own generator, as ONNX", "FILE", parse_absolute_path, is_in_http=False)
    ]
    seed: Annotated[int, Option(0, "random seed of the patch synthesis", "N", _parse_seed)]


class BorderOptions(SynthesisOptions, total=False):
    fill: Annotated[
        bool, Option(True, "without the fill, the border is transparent (black in a clip) and a JPEG becomes a PNG")
    ]


class CalibrationOptions(TypedDict, total=False):
    """The options of `calibrate`. Each sets the field of `pipeline.CameraRequest` that has its keyword."""

    weights: Annotated[
        FilePath | None,
        Option(None, "your own calibration network, as ONNX", "FILE", parse_absolute_path, is_in_http=False),
    ]
    force: Annotated[bool, Option(False, "process an input even if it is already corrected, a panorama or stereo")]
    squeeze: Annotated[
        float | None,
        Option(None, "fy/fx of an anamorphic input, 0.25 to 4: 1.33 for a frame squeezed horizontally", "X"),
    ]
    region: Annotated[
        tuple[int, int, int, int] | None,
        Option(None, "the part of the upright frame that is the image, in pixels", "X,Y,W,H", _parse_region),
    ]
    digital_lens: Annotated[DigitalLens, Option("auto", "the GoPro mode that stretched the frame to 16:9, if any")]
    mounting: Annotated[
        Mounting, Option("auto", "a ceiling camera faces down, and a table camera up (default: detected)")
    ]


class KnownCameraOptions(TypedDict, total=False):
    camera: Annotated[CameraOrPath, Option(None, CAMERA_HELP, "FILE", str, is_in_http=False)]


class CameraHintOptions(TypedDict, total=False):
    """Values that a camera file may not specify. Over HTTP they are sent with the file."""

    camera_name: Annotated[str | None, Option(None, "which of several cameras or lenses, such as cam1", "NAME")]
    camera_size: Annotated[
        tuple[int, int] | None,
        Option(None, "the size of its images; a file with another is scaled or squeezed to it", "WxH", _parse_size),
    ]
    camera_offset: Annotated[
        tuple[int, ...] | None,
        Option(
            None,
            "the input is a crop of the camera's frame with this top-left corner (default W,H: the input's size)",
            "X,Y[,W,H]",
            _parse_offset,
        ),
    ]
    camera_model: Annotated[OpenCvModel | None, Option(None, "the lens model of four OpenCV coefficients")]
    camera_turn: Annotated[
        Literal[0, 90, 180, 270],
        Option(0, "degrees clockwise that the images were rotated, where no EXIF orientation says so"),
    ]
    focal_mm: Annotated[float | None, Option(None, "a lensfun zoom's setting (default: from EXIF)", "MM")]
    crop_factor: Annotated[float | None, Option(None, "the sensor's crop factor, for lensfun", "X")]


class CodecOptions(TypedDict, total=False):
    codec: Annotated[
        CodecName,
        Option(
            "auto", "auto (default) keeps lossless and editing codecs, and is otherwise H.264, or HEVC above 8 bits"
        ),
    ]
    quality: Annotated[int | None, Option(None, "of the encoding (default: 80)", "0..100")]
    frame_rate: Annotated[
        FrameRate, Option(None, "frames/s of a raw stream without timestamps, such as 30 or 30000/1001", "N", str)
    ]
    salvage: Annotated[bool, Option(False, "write the frames of a damaged clip up to its first error")]


class StabilizationOptions(TypedDict, total=False):
    stabilize: Annotated[
        float,
        Option(
            0.0,
            "remove shake and rolling shutter; a STRENGTH above 1 (the flag alone, or True), up to 4, "
            "smooths slower motion and may crop more",
            "STRENGTH",
            implicit=1.0,
        ),
    ]


class LabelOptions(TypedDict, total=False):
    labels: Annotated[
        FilePath | None,
        Option(
            None,
            "a COCO file, or a directory of YOLO files, to remap into OUT/labels.json or OUT/labels/",
            "PATH",
            str,
            is_in_http=False,
        ),
    ]
    masks: Annotated[
        FilePath | None,
        Option(None, "class, palette or depth images, to remap into OUT/masks/", "DIRECTORY", str, is_in_http=False),
    ]
    yolo_task: Annotated[YoloTask, Option("auto", "what YOLO rows describe (default: inferred from all rows)")]


class FillOptions(SynthesisOptions, ExtendOptions, total=False):
    """The options of `fill`."""


class RenderOptions(FramingOptions, BorderOptions, total=False):
    """The options that apply after the camera is resolved, which `Corrector` takes."""


class FixOptions(RenderOptions, CalibrationOptions, KnownCameraOptions, CameraHintOptions, total=False):
    """The options of `fix` for a photo."""


class FixDatasetOptions(FixOptions, LabelOptions, total=False):
    """The options of `fix` for labelled photos."""


class FixClipOptions(FixOptions, CodecOptions, StabilizationOptions, total=False):
    """The options of `fix` for a clip."""


@cache
def list_options(group: type) -> tuple[Option, ...]:
    """Return the options of `group`, one of this module's `TypedDict`s, with those of its bases first."""
    options = []
    for keyword, hint in get_type_hints(group, include_extras=True).items():
        annotation, option = get_args(hint)
        options.append(option._replace(keyword=keyword, name=option.name or keyword, annotation=annotation))
    return tuple(options)


def select_values(group: type, values: OptionValues) -> dict[str, Any]:
    """Return the value of each option of `group` by keyword: that in `values`, or else its default."""
    return {option.keyword: values.get(option.keyword, option.default) for option in list_options(group)}


def list_changed_options(group: type, values: OptionValues) -> list[tuple[Option, Any]]:
    """Return the (option, value) pairs of `group` whose value in `values` is not the default."""
    pairs = ((option, values.get(option.keyword, option.default)) for option in list_options(group))
    return [
        (option, value)
        for option, value in pairs
        if (value is not None if option.default is None else value != option.default)
    ]


DEFAULTS = select_values(FixClipOptions, {})
