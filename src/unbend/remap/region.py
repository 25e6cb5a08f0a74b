"""The part of a source image that may be sampled, and the edge handling at its boundary."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

type PixelIndices = tuple[np.ndarray, np.ndarray]  # Rows and columns.


@dataclass(frozen=True)
class Ellipse:
    """An axis-aligned ellipse, in pixels."""

    cx: float
    cy: float
    radius_x: float
    radius_y: float

    def compute_squared_radius(self, dx: np.ndarray, dy: np.ndarray) -> np.ndarray:
        """Return the squared length of offsets from the centre, in a metric where the ellipse is its inner circle."""
        return (dx * (self.min_radius / self.radius_x)) ** 2 + (dy * (self.min_radius / self.radius_y)) ** 2

    @property
    def min_radius(self) -> float:
        return min(self.radius_x, self.radius_y)


@dataclass(frozen=True)
class SourceRegion:
    """A rectangle, intersected with an `ellipse` if there is one. A whole image starts at (-0.5, -0.5)."""

    left: float
    top: float
    right: float
    bottom: float
    ellipse: Ellipse | None = None

    def compute_signed_distance(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Return the distance in pixels from points to the boundary, positive inside. It never overestimates inside."""
        distance = np.minimum(np.minimum(x - self.left, self.right - x), np.minimum(y - self.top, self.bottom - y))
        if (ellipse := self.ellipse) is None:
            return distance
        radius = np.sqrt(ellipse.compute_squared_radius(x - ellipse.cx, y - ellipse.cy))
        return np.minimum(distance, ellipse.min_radius - radius)

    def contains(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Return `compute_signed_distance(x, y) >= 0`, several times faster."""
        is_inside = (x >= self.left) & (x <= self.right) & (y >= self.top) & (y <= self.bottom)
        if ellipse := self.ellipse:
            is_inside &= ellipse.compute_squared_radius(x - ellipse.cx, y - ellipse.cy) <= ellipse.min_radius**2
        return is_inside

    def transform(self, transform_points: Callable[[np.ndarray], np.ndarray]) -> SourceRegion:
        """Return the region under an affine function of (N, 2) points that maps axes to axes."""
        corners = transform_points(np.array([[self.left, self.top], [self.right, self.bottom]]))
        left, top, right, bottom = np.sort(corners.round(6), axis=0).ravel().tolist()
        if ellipse := self.ellipse:
            offsets = np.array([[0, 0], [ellipse.radius_x, ellipse.radius_y]])
            centre, corner = transform_points(offsets + np.array([ellipse.cx, ellipse.cy]))
            ellipse = Ellipse(*centre.tolist(), *np.abs(corner - centre).tolist())
        return SourceRegion(left, top, right, bottom, ellipse)

    def translate(self, dx: float, dy: float) -> SourceRegion:
        """Return the region shifted by `dx` and `dy` pixels."""
        ellipse = self.ellipse and Ellipse(
            self.ellipse.cx + dx, self.ellipse.cy + dy, self.ellipse.radius_x, self.ellipse.radius_y
        )
        return SourceRegion(self.left + dx, self.top + dy, self.right + dx, self.bottom + dy, ellipse)

    def erode(self, dx: float, dy: float) -> SourceRegion:
        """Return the points that stay inside when moved by up to `dx` and `dy` pixels."""
        if ellipse := self.ellipse:
            radii = np.maximum(np.array([ellipse.radius_x, ellipse.radius_y]) - np.hypot(dx, dy), 1)
            ellipse = Ellipse(ellipse.cx, ellipse.cy, *radii.tolist())
        return SourceRegion(self.left + dx, self.top + dy, self.right - dx, self.bottom - dy, ellipse)

    def compute_pixel_bounds(self, size: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
        """Return (x, y) of the rectangle's first and last pixel in an image of `size`. Samplers clamp to them."""
        limit = np.array(size) - 1
        first = np.ceil([self.left, self.top]).clip(0, limit)
        return first.astype(int), np.floor([self.right, self.bottom]).clip(first, limit).astype(int)

    def find_replicated_pixels(
        self, rows: slice, columns: slice, margin_px: float, size: tuple[int, int]
    ) -> tuple[PixelIndices, PixelIndices] | None:
        """Pair each pixel up to `margin_px` outside the ellipse with the valid pixel that a filter reads instead.

        Returns the indices of the former within the block of `rows` and `columns`, and of the latter within the image
        of `size` (width, height). Returns None if the whole block is inside the ellipse.
        """
        if (ellipse := self.ellipse) is None:
            return None
        x = np.arange(columns.start, columns.stop, dtype=np.float32) - np.float32(ellipse.cx)
        y = np.arange(rows.start, rows.stop, dtype=np.float32) - np.float32(ellipse.cy)
        radius = ellipse.min_radius
        if ellipse.compute_squared_radius(np.abs(x).max(), np.abs(y).max()) <= radius**2:
            return None
        squared = ellipse.compute_squared_radius(x, y[:, None])
        row, column = np.nonzero((squared > radius**2) & (squared <= (radius + margin_px) ** 2))
        # One pixel inside the boundary, so that rounding cannot select an invalid pixel.
        scale = (radius - 1) / np.sqrt(squared[row, column])
        source_column = np.rint(ellipse.cx + x[column] * scale).astype(int).clip(0, size[0] - 1)
        source_row = np.rint(ellipse.cy + y[row] * scale).astype(int).clip(0, size[1] - 1)
        return (row, column), (source_row, source_column)
