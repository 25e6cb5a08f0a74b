"""The valid region of a frame: the part inside its bars and image circle."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class ImageCircle:
    """The illuminated disc of a circular fisheye, in pixels. It may extend beyond the frame.

    `radius_px` is horizontal. In a squeezed image the disc is an ellipse, and `aspect` is its height over its width.
    """

    cx: float
    cy: float
    radius_px: float
    aspect: float = 1.0

    @property
    def radii_px(self) -> np.ndarray:
        return np.array([self.radius_px, self.radius_px * self.aspect])

    def compute_signed_distance(self, pixels: np.ndarray) -> np.ndarray:
        """Return the (...) distances in px of (..., 2) `pixels`, positive inside; for an ellipse, a lower bound."""
        radius_px = np.hypot(pixels[..., 0] - self.cx, (pixels[..., 1] - self.cy) / self.aspect)
        return np.asarray((self.radius_px - radius_px) * min(self.aspect, 1))

    def sample_outline(self, count: int, inset_px: float = 0.0) -> np.ndarray:
        """Return (count, 2) points of a closed polyline `inset_px` inside the boundary."""
        angles = np.linspace(0, 2 * np.pi, count)
        radii_px = self.radii_px * (1 - inset_px / self.radii_px.min())
        return np.asarray(np.column_stack([np.cos(angles), np.sin(angles)]) * radii_px + (self.cx, self.cy))


@dataclass(frozen=True)
class Bars:
    """The width of the blank band along each side of a frame."""

    left_px: float = 0.0
    top_px: float = 0.0
    right_px: float = 0.0
    bottom_px: float = 0.0

    def scale(self, scale_x: float, scale_y: float) -> Bars:
        return Bars(self.left_px * scale_x, self.top_px * scale_y, self.right_px * scale_x, self.bottom_px * scale_y)


@dataclass(frozen=True)
class ValidRegion:
    """The intersection of a box inside any letterbox bars and the image circle, if there is one.

    The bounds are the outer edges of pixels, so a full frame starts at -0.5.
    """

    left: float
    top: float
    right: float
    bottom: float
    circle: ImageCircle | None = None

    @classmethod
    def from_size(cls, width: int, height: int, circle: ImageCircle | None = None) -> ValidRegion:
        """Return the region of a `width` x `height` px frame without bars, limited to `circle` if given."""
        return cls(-0.5, -0.5, width - 0.5, height - 0.5, circle)

    def compute_signed_distance(self, pixels: np.ndarray) -> np.ndarray:
        """Return the (...) distances in px from (..., 2) `pixels` to the boundary; negative outside."""
        x, y = pixels[..., 0], pixels[..., 1]
        distance_px = np.minimum(np.minimum(x - self.left, self.right - x), np.minimum(y - self.top, self.bottom - y))
        if self.circle is None:
            return distance_px
        return np.minimum(distance_px, self.circle.compute_signed_distance(pixels))

    def sample_grid(self, count: int = 24) -> np.ndarray:
        """Return the (N, 2) pixels of a `count` x `count` grid over the box that lie inside the region."""
        points = np.stack(
            np.meshgrid(np.linspace(self.left, self.right, count), np.linspace(self.top, self.bottom, count)), axis=-1
        ).reshape(-1, 2)
        return points[self.compute_signed_distance(points) >= 0]
