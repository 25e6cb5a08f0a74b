"""What the calibration tells the fill about the image's geometry."""

from dataclasses import dataclass

import numpy as np

from unbend.camera import Camera

# The segmenter detects only upright people. Where the camera looks down or up more steeply, they lie at any angle.
STEEP_PITCH_DEG = 55


@dataclass(frozen=True)
class ImageGeometry:
    """A stereographic image, in which straight lines of the scene are circles. By default the image is flat.

    Attributes:
        center: The optical axis, as (x, y) fractions of the width and height.
        radius: The distance from there to 90° off axis, as a fraction of the width.
        up: The world's up direction in the image's axes (x right, y down, z forward), if it is known.
        is_steep: Whether people may appear at any angle.
    """

    center: tuple[float, float] = (0.5, 0.5)
    radius: float = np.inf
    up: tuple[float, float, float] | None = None
    is_steep: bool = False

    def compute_equator_px(self, shape: tuple[int, ...]) -> np.ndarray:
        """Return the (x, y, radius) of the circle at 90° off axis, in pixels of an image of `shape`."""
        height, width = shape[:2]
        return np.array([self.center[0] * width - 0.5, self.center[1] * height - 0.5, self.radius * width])

    def compute_elevation_sines(self, shape: tuple[int, ...]) -> np.ndarray:
        """Return the (H, W) sine of each pixel's angle above the horizon, or zeros if that is unknown."""
        if self.up is None:
            return np.zeros(shape[:2])
        center_x, center_y, radius_px = self.compute_equator_px(shape)
        rows, columns = np.indices(shape[:2])
        x, y = (columns - center_x) / radius_px, (rows - center_y) / radius_px
        squared = x * x + y * y
        return np.stack([2 * x, 2 * y, 1 - squared], axis=-1) @ self.up / (1 + squared)


FLAT = ImageGeometry()


def is_steep(camera: Camera) -> bool:
    """Return whether people may appear at any angle in the images of `camera`."""
    return abs(camera.pitch_deg or 0) > STEEP_PITCH_DEG
