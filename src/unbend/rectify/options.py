"""The framing options and their validation."""

from contextlib import suppress
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, Literal, get_args

import numpy as np

from unbend.errors import UnbendError
from unbend.limits import check_size
from unbend.options import DEFAULTS, Frame, FramingOptions, Interpolation, OptionValues, ProjectionName, select_values

FRAMES: tuple[str, ...] = get_args(Frame)
PROJECTIONS: tuple[str, ...] = get_args(ProjectionName)

# Allows overriding an underestimated bend. Much larger values make a wide lens's mapping non-monotonic.
MAX_STRENGTH = 1.5
# On each side. Three quarters of such a frame are generated, and the source gives little context for more.
MAX_EXTEND_PCT = 50
MAX_LINE_COUNT, MAX_CIRCLE_COUNT = 100, 200
# 1° below where each projection becomes infinitely wide. A cylinder wraps around instead.
MAX_FOV_DEG = {
    "auto": 359,
    "natural": 359,
    "rectilinear": 179,
    "pannini": 359,
    "stereographic": 359,
    "cylindrical": 360,
    "panorama": 360,
    "equirectangular": 360,
}
MAX_ANGLE_DEG = {"yaw": 360, "pitch": 180, "roll": 360}


@dataclass(frozen=True)
class Framing:
    """How to frame the corrected image; docs/framing.md explains each option. `fov_deg` is horizontal."""

    frame: Frame = DEFAULTS["frame"]
    projection: ProjectionName = DEFAULTS["projection"]
    fov_deg: float | None = None
    size: tuple[int, int] | Literal["native"] | None = None
    strength: float = DEFAULTS["strength"]
    level: bool = False
    upright: bool = False
    extend_pct: float = 0.0
    interpolation: Interpolation = DEFAULTS["interpolation"]
    fits_area: bool = False  # Take the valid area, with square pixels, for the source frame, even for a straight lens.
    straight_lines: tuple[float, ...] | None = None  # x1, y1, x2, y2 of each line, in source pixels.
    protect: tuple[float, ...] | None = None  # x, y, radius of each circle, in source pixels.
    yaw_deg: float | None = None
    pitch_deg: float | None = None
    roll_deg: float | None = None
    defringe: bool = DEFAULTS["defringe"]

    def __post_init__(self) -> None:
        _check_choice("frame", self.frame, FRAMES)
        _check_choice("projection", self.projection, PROJECTIONS)
        _check_choice("interpolation", self.interpolation, get_args(Interpolation))
        _check_range("strength", self.strength, 0, MAX_STRENGTH)
        _check_range("extend", self.extend_pct, 0, MAX_EXTEND_PCT)
        if self.fov_deg is not None:
            name = "fov" if self.projection == "auto" else f"the fov of a {self.projection} view"
            _check_range(name, self.fov_deg, 1, MAX_FOV_DEG[self.projection])
        if self.straight_lines is not None:
            object.__setattr__(self, "straight_lines", _flatten_lines(self.straight_lines) or None)
        if self.protect is not None:
            object.__setattr__(self, "protect", _flatten_circles(self.protect) or None)
        for name in ("straight_lines", "protect"):
            if getattr(self, name) and self.projection not in ("auto", "natural"):
                raise UnbendError(f"{name} needs the projection natural, not {self.projection}")
        for name, angle_deg in self.aim.items():
            if isinstance(angle_deg, list | tuple):
                raise UnbendError(
                    f"{name} has {len(angle_deg)} values, but only `unbend fix` on files, fix_views and fix_clip_views "
                    "write several views"
                )
            _check_range(name, angle_deg, -MAX_ANGLE_DEG[name], MAX_ANGLE_DEG[name])
        if self.aim and self.is_natural:
            raise UnbendError(f"a natural view cannot be aimed ({self.describe_aim()}); choose another projection")
        if self.projection == "equirectangular" and self.extend_pct:
            raise UnbendError(f"an equirectangular view cannot be extended (extend is {self.extend_pct:g})")
        if not (self.size is None or (isinstance(self.size, str) and self.size == "native")):
            object.__setattr__(self, "size", _validate_size(self.size))

    @classmethod
    def from_options(cls, values: OptionValues) -> Framing:
        """Return the framing for the `FramingOptions` in `values`."""
        fields = select_values(FramingOptions, values)
        return cls(extend_pct=fields.pop("extend"), **fields)

    @property
    def is_natural(self) -> bool:
        """Whether the natural projection is requested, by its name or by lines or circles to protect."""
        return self.projection == "natural" or self.straight_lines is not None or self.protect is not None

    @property
    def aim(self) -> dict[str, float]:
        """The angles in degrees that are given, by the names "yaw", "pitch" and "roll"."""
        angles = {"yaw": self.yaw_deg, "pitch": self.pitch_deg, "roll": self.roll_deg}
        return {name: angle_deg for name, angle_deg in angles.items() if angle_deg is not None}

    @property
    def is_panoramic(self) -> bool:
        return self.projection in ("panorama", "equirectangular")

    @property
    def is_virtual(self) -> bool:
        """Whether the view is aimed or panoramic. Its frame then follows neither the source's nor the content."""
        return self.is_panoramic or bool(self.aim)

    @property
    def needs_up(self) -> bool:
        return self.level or self.upright or self.projection == "panorama"

    def describe_aim(self) -> str:
        return ", ".join(f"{name} {angle_deg:g}°" for name, angle_deg in self.aim.items())

    @property
    def allows_border(self) -> bool:
        return self.frame != "crop" or self.extend_pct > 0

    @property
    def allows_fill(self) -> bool:
        """False for labels and measurements, and for the unseen part of a sphere, which must not be generated."""
        return self.interpolation != "nearest" and self.projection != "equirectangular"

    def compute_extended_size(self, width: int, height: int) -> tuple[int, int]:
        """Return (width, height) plus `extend_pct` on each side, in whole pixels."""
        if not self.extend_pct:
            return width, height
        margin_x, margin_y = (max(1, round(side * self.extend_pct / 100)) for side in (width, height))
        return width + 2 * margin_x, height + 2 * margin_y

    def estimate_max_pixel_count(self, width: int, height: int) -> int:
        """Return the approximate pixel count of the larger of a `width` x `height` source and its output."""
        size = self.size if isinstance(self.size, tuple) else self.compute_extended_size(width, height)
        return max(width * height, size[0] * size[1])


def _check_choice(name: str, value: Any, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise UnbendError(f"{name} must be one of {', '.join(choices)}, not {value!r}")


def _check_range(name: str, value: Any, low: float, high: float) -> None:
    if isinstance(value, bool) or not isinstance(value, Real) or not low <= float(value) <= high:
        raise UnbendError(f"{name} must be a number from {low} to {high}, not {value!r}")


def _flatten_lines(lines: Any) -> tuple[float, ...]:
    with suppress(TypeError, ValueError):
        endpoints = np.array(lines, float).reshape(-1, 2, 2)
        if (
            len(endpoints) <= MAX_LINE_COUNT
            and np.isfinite(endpoints).all()
            and (endpoints[:, 0] != endpoints[:, 1]).any(axis=1).all()
        ):
            return tuple(endpoints.ravel().tolist())
    raise UnbendError(
        f"straight_lines must be x1, y1, x2, y2 of two different points, for up to {MAX_LINE_COUNT} lines"
    )


def _flatten_circles(circles: Any) -> tuple[float, ...]:
    with suppress(TypeError, ValueError):
        rows = np.array(circles, float).reshape(-1, 3)
        if len(rows) <= MAX_CIRCLE_COUNT and np.isfinite(rows).all() and (rows[:, 2] > 0).all():
            return tuple(rows.ravel().tolist())
    raise UnbendError(f"protect must be x, y and a radius above 0, for up to {MAX_CIRCLE_COUNT} circles")


def _validate_size(size: Any) -> tuple[int, int]:
    is_pair = isinstance(size, tuple | list) and len(size) == 2
    if not (is_pair and all(isinstance(side, Integral) and int(side) > 0 for side in size)):
        raise UnbendError(f"size must be 'native' or a width and a height in whole pixels above 0, not {size!r}")
    width, height = map(int, size)
    check_size(width, height, "the output")
    return width, height
