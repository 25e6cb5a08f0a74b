"""A view: the output's pixel grid and its mapping to the source."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from unbend.camera.sphere import SphereCrop, is_spherical
from unbend.errors import UnbendError
from unbend.rectify.reprojection import Reprojection
from unbend.rectify.windows import Window, is_filled, measure_blank_fraction, measure_hfov_deg
from unbend.remap import Ellipse, Interpolation, PixelMapping, SourceRegion

MIN_BLANK_FRACTION = 1e-4


@dataclass(frozen=True, eq=False)
class View(PixelMapping):
    """A window on a projection's plane, in square pixels. The centre of the top-left pixel is (0, 0).

    `kept_share` is a fraction of the source's valid region and `blank_share` of the output, both to about 0.01.
    A view that `is_copy` has the source's own pixels in its centre, with a blank band around them if it is extended.
    """

    reprojection: Reprojection
    window: Window
    width: int
    height: int
    kept_share: float
    note: str = ""
    is_copy: bool = False
    extend_pct: float = 0.0
    interpolation: Interpolation = "cubic"
    is_virtual: bool = False  # Whether it is aimed or panoramic.

    @property
    def size(self) -> tuple[int, int]:
        return self.width, self.height

    @property
    def source_size(self) -> tuple[int, int]:
        return self.reprojection.camera.width, self.reprojection.camera.height

    @cached_property
    def source_region(self) -> SourceRegion:
        area = self.reprojection.area
        # Python floats, which unlike NumPy's do not promote the samplers' float32 arrays.
        circle = area.circle
        ellipse = Ellipse(float(circle.cx), float(circle.cy), *circle.radii_px.tolist()) if circle else None
        return SourceRegion(float(area.left), float(area.top), float(area.right), float(area.bottom), ellipse)

    @property
    def source_wrapping(self) -> tuple[bool, bool] | None:
        camera = self.reprojection.camera
        if not is_spherical(camera):
            return None
        wraps_sides = abs(camera.width - 2 * np.pi * camera.fx) < 0.5
        return wraps_sides, wraps_sides and abs(camera.height - np.pi * camera.fy) < 0.5

    def map_to_source(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if self.is_identity:
            return points, np.full(points.shape[:-1], float(max(self.size)))
        pixels, margin = self.reprojection.trace(self.to_plane(points))
        return pixels, margin * self.reprojection.camera.fx  # The focal length scales a cosine to roughly pixels.

    @property
    def is_identity(self) -> bool:
        return self.is_copy and not self.extend_pct

    @property
    def projection(self) -> str:
        return self.reprojection.projection.name

    @property
    def sphere_crop(self) -> SphereCrop | None:
        """The part of the sphere that an equirectangular view shows, for its metadata. None for other projections."""
        if self.projection != "equirectangular":
            return None
        (left, top), (right, bottom) = self.window.from_unit_square(np.array([[-1, -1], [1, 1]])) / (2 * np.pi, np.pi)
        return SphereCrop(*np.maximum([0.5 + left, 0.5 + top, 0.5 - right, 0.5 - bottom], 0).round(9).tolist())

    @cached_property
    def blank_share(self) -> float:
        if self.is_identity:
            return 0.0
        # The samples can miss a thin border along the edge. The outermost pixels' centres lie half a pixel inside it.
        centers = replace(self.window, half_width=self.window.half_width * (1 - 1 / max(self.size)))
        fraction = measure_blank_fraction(self.reprojection, self.window)
        return fraction or (0.0 if is_filled(self.reprojection, centers) else MIN_BLANK_FRACTION)

    @property
    def hfov_deg(self) -> float:
        return measure_hfov_deg(self.reprojection, self.window)

    def describe(self, blank: str = "blank") -> str:
        """Return a one-line summary. `blank` is the word for the border, such as "generated"."""
        if self.is_identity:
            return ", ".join(filter(None, ["left as it is", self.note]))
        percentage = "under 1%" if 0 < self.blank_share <= 0.005 else f"{self.blank_share:.0%}"
        parts, fractions = [self.describe_size(), self.note], [f"{percentage} of the frame {blank}"]
        if not self.is_copy:
            parts = [self.reprojection.projection.label, f"{self.hfov_deg:.0f}° wide", *parts]
            fractions = [f"{self.kept_share:.0%} of the source kept", *fractions]
        return f"{', '.join(filter(None, parts))}; {', '.join(fractions)}"

    def describe_size(self) -> str:
        size = f"{self.width}x{self.height}"
        return f"extended by {self.extend_pct:g}% to {size}" if self.extend_pct else size

    def to_source(self, points: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """Return source pixels for (..., 2) output `points`, and a mask of those that are valid in both images."""
        points = as_rows(points, 2, "points")
        if self.is_identity:
            return points, self._contains(points)
        pixels, valid = self.reprojection.to_source(self.to_plane(points))
        return pixels, valid & self._contains(points)

    def to_output(self, points: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """Return output points for (..., 2) source `points`, and a mask of those that the output shows."""
        points = as_rows(points, 2, "points")
        if self.is_identity:
            return points, self._contains(points)
        plane, valid = self.reprojection.to_plane(points)
        output = self.from_plane(plane)
        return output, valid & self._contains(output)

    def to_plane(self, points: np.ndarray) -> np.ndarray:
        """Return the coordinates on the projection's plane of (..., 2) output `points`."""
        return (points - self._centre) * self._pixel_size + (self.window.x, self.window.y)

    def from_plane(self, points: np.ndarray) -> np.ndarray:
        return (points - (self.window.x, self.window.y)) / self._pixel_size + self._centre

    def _contains(self, points: np.ndarray) -> np.ndarray:
        # The tolerance keeps the outline of a whole frame, which touches the edge, from being lost to rounding.
        return (np.abs(points - self._centre) <= self._centre + 0.5 + 1e-6).all(axis=-1)

    @property
    def _centre(self) -> np.ndarray:
        return (np.array([self.width, self.height]) - 1) / 2

    @property
    def _pixel_size(self) -> float:
        return 2 * self.window.half_width / self.width


def as_rows(values: ArrayLike, length: int, name: str) -> np.ndarray:
    """Return a float copy of `values`, checked to have the shape (..., length). `name` is for error messages."""
    try:
        rows = np.array(values, float)
    except (TypeError, ValueError) as error:
        raise UnbendError(f"{name} must be numbers in the shape (..., {length})") from error
    if rows.shape == (0,):
        return rows.reshape(0, length)
    if rows.shape[-1:] != (length,):
        raise UnbendError(f"{name} must have the shape (..., {length}), not {rows.shape}")
    return rows
