"""A camera: image size, intrinsics, lens model and up direction."""

from dataclasses import astuple, dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from unbend.camera.gravity import angles_from_up
from unbend.camera.lenses import Brown, Lens, RadialLens
from unbend.camera.stretch import StretchedFrame, StretchedLens
from unbend.camera.valid_region import Bars, ImageCircle, ValidRegion
from unbend.errors import UnbendError

Verdict = Literal["bent", "straight", "unsure"]
FULL_FRAME_DIAGONAL_MM = float(np.hypot(36, 24))  # What crop factors and equivalent focal lengths refer to.


def rescale_coordinate(coordinate: Any, scale: Any) -> Any:
    """Return pixel `coordinate` in the image resized by `scale`. Pixel centres are integers; edges map to edges."""
    return (coordinate + 0.5) * scale - 0.5


@dataclass(frozen=True)
class Uncertainty:
    """Half-widths of 90% intervals. `bend_px` bounds the residual distortion, at 1,000 px on the long side."""

    roll_deg: float
    pitch_deg: float
    vfov_deg: float
    focal_pct: float
    bend_px: float


@dataclass(frozen=True)
class Camera:
    """Maps the pixels of an upright image to rays (x right, y down, z forward) and back.

    The centre of the top-left pixel is (0, 0). An estimated camera has a `verdict` and an `uncertainty`.
    """

    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float
    lens: Lens
    up: tuple[float, float, float] | None = None
    image_circle: ImageCircle | None = None
    verdict: Verdict | None = None
    uncertainty: Uncertainty | None = None
    exif_orientation: int | None = None  # The transform from the sensor to this image, where it is known.
    reason: str | None = None  # Why an `unsure` image is not one lens's view, such as that it is a panorama.
    bars: Bars | None = None
    rotation: tuple[tuple[float, ...], ...] | None = None  # Of an output: (3, 3), from its source's axes to its own.

    def __post_init__(self) -> None:
        for name in ("width", "height", "fx", "fy"):
            if not 0 < getattr(self, name) < np.inf:
                raise UnbendError(f"'{name}' must be a positive, finite number, not {getattr(self, name)}")
        for name in ("cx", "cy"):
            if not np.isfinite(getattr(self, name)):
                raise UnbendError(f"'{name}' must be a finite number, not {getattr(self, name)}")
        if self.exif_orientation not in (None, *range(1, 9)):
            raise UnbendError(f"'exif_orientation' must be an integer from 1 to 8, not {self.exif_orientation}")
        if self.up is not None and not (len(self.up) == 3 and 0 < np.linalg.norm(self.up) < np.inf):
            raise UnbendError("'up' must be three finite numbers, not all zero")
        if self.bars and not (min(astuple(self.bars)) >= 0 and self._has_area()):
            raise UnbendError(f"'bars' must be 0 px or more, and leave part of the {self.width}x{self.height} frame")

    def unproject(self, pixels: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """Return (..., 3) unit rays for (..., 2) `pixels`, and a (...) mask, false beyond the lens's turning point."""
        return self.lens.unproject((np.asarray(pixels, float) - (self.cx, self.cy)) / (self.fx, self.fy))

    def project(self, rays: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """Return (..., 2) pixels for (..., 3) `rays`, and a (...) validity mask. Valid pixels may be off the frame."""
        points, valid = self.lens.project(np.asarray(rays, float))
        return points * (self.fx, self.fy) + (self.cx, self.cy), valid

    def resize(self, width: int, height: int) -> Camera:
        """Return the camera of the image resized to `width` x `height` px. Raises if the aspect ratio changes."""
        sx, sy = width / self.width, height / self.height
        # Resizing rounds each dimension to an integer, and video encoders to an even one.
        if abs(sx - sy) * min(self.width, self.height) > 2:
            raise UnbendError(
                f"the camera is for {self.width}x{self.height} images, whose aspect ratio differs from {width}x{height}"
            )
        return self.stretch(width, height)

    def stretch(self, width: int, height: int) -> Camera:
        """Return the camera of the full frame resampled to `width` x `height` px, of any aspect ratio."""
        sx, sy = width / self.width, height / self.height
        if (width, height) == (self.width, self.height):
            return self
        if circle := self.image_circle:
            is_rounding = abs(sx - sy) * min(self.width, self.height) <= 2
            radius_scale, aspect_scale = (min(sx, sy), 1) if is_rounding else (sx, sy / sx)
            centre_x, centre_y = rescale_coordinate(circle.cx, sx), rescale_coordinate(circle.cy, sy)
            circle = ImageCircle(centre_x, centre_y, circle.radius_px * radius_scale, circle.aspect * aspect_scale)
        cx, cy = rescale_coordinate(self.cx, sx), rescale_coordinate(self.cy, sy)
        return replace(
            self,
            width=width,
            height=height,
            fx=self.fx * sx,
            fy=self.fy * sy,
            cx=cx,
            cy=cy,
            image_circle=circle,
            bars=self.bars and self.bars.scale(sx, sy),
        )

    def replace_area(self, area: ValidRegion) -> Camera:
        """Return this camera with the `bars` and `image_circle` that bound `area`."""
        bars = Bars(area.left + 0.5, area.top + 0.5, self.width - 0.5 - area.right, self.height - 0.5 - area.bottom)
        return replace(self, bars=None if bars == Bars() else bars, image_circle=area.circle)

    def add_stretch(self, frame: StretchedFrame | None) -> Camera:
        """Return this camera, whose lens is radial, followed by the stretch of `frame`, which is in pixels."""
        if frame is None:
            return self
        plane_frame = frame.transform((1 / self.fx, 1 / self.fy), (-self.cx / self.fx, -self.cy / self.fy))
        return replace(self, lens=StretchedLens(self.radial_lens, plane_frame))

    def remove_stretch(self) -> Camera:
        """Return the camera of the image before its SuperView or HyperView stretch, if it has one."""
        return replace(self, lens=self.lens.base) if isinstance(self.lens, StretchedLens) else self

    @property
    def stretched_frame(self) -> StretchedFrame | None:
        """The stretch and the rectangle that it applies to, in pixels, or None for a lens without one."""
        if not isinstance(self.lens, StretchedLens):
            return None
        return self.lens.frame.transform((self.fx, self.fy), (self.cx, self.cy))

    @property
    def area(self) -> ValidRegion:
        """The part of the frame inside the bars and the image circle."""
        left, top, right, bottom = astuple(self.bars or Bars())
        return ValidRegion(
            left - 0.5, top - 0.5, self.width - 0.5 - right, self.height - 0.5 - bottom, self.image_circle
        )

    @property
    def radial_lens(self) -> RadialLens:
        """`lens`, for code that needs its model name or coefficients."""
        if not isinstance(self.lens, RadialLens):
            raise UnbendError(f"a {type(self.lens).__name__} has no coefficients; unbend.export fits a model to it")
        return self.lens

    @property
    def is_straight(self) -> bool:
        return isinstance(self.lens, Brown) and not any(self.lens.dist)

    @property
    def roll_deg(self) -> float | None:
        return None if self.up is None else angles_from_up(self.up)[0]

    @property
    def pitch_deg(self) -> float | None:
        return None if self.up is None else angles_from_up(self.up)[1]

    @property
    def hfov_deg(self) -> float:
        return self._compute_fov_deg((-0.5, self.cy), (self.width - 0.5, self.cy))

    @property
    def vfov_deg(self) -> float:
        return self._compute_fov_deg((self.cx, -0.5), (self.cx, self.height - 0.5))

    @property
    def dfov_deg(self) -> float:
        return self._compute_fov_deg((-0.5, -0.5), (self.width - 0.5, self.height - 0.5))

    def _has_area(self) -> bool:
        return self.area.left < self.area.right and self.area.top < self.area.bottom

    def _compute_fov_deg(self, *endpoints: tuple[float, float]) -> float:
        """Return the sum of the off-axis angles of two opposite pixels, each clamped to the image circle."""
        centre = np.array([self.cx, self.cy])
        offsets = np.array(endpoints) - centre
        if self.image_circle:
            offsets /= np.maximum(np.linalg.norm(offsets / self.image_circle.radii_px, axis=1, keepdims=True), 1)
        return float(np.degrees(np.arccos(self.unproject(centre + offsets)[0][:, 2]).sum()))
