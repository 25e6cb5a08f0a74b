"""The network's input window in an image. Its centre and half diagonal are the solver's origin and unit."""

from dataclasses import dataclass

import numpy as np

from unbend.calibration.regression_targets import compute_input_size
from unbend.camera import ValidRegion


@dataclass(frozen=True)
class Window:
    """`unit_px` is horizontal. The network's input is unsqueezed by `aspect`, which is the expected fy / fx."""

    centre: tuple[float, float]
    unit_px: float
    input_size: tuple[int, int]
    aspect: float = 1.0

    @classmethod
    def from_area(cls, area: ValidRegion, side_px: int, stride_px: int, aspect: float = 1.0) -> Window:
        """Return the largest centred box in `area` with an aspect ratio that the network accepts without stretching."""
        low, high = np.array([area.left, area.top]), np.array([area.right, area.bottom])
        if circle := area.circle:
            centre = np.array([circle.cx, circle.cy])
            radii_px = 1.04 * circle.radii_px  # Includes some surround, as in training.
            low = np.maximum(low, centre - radii_px)
            high = np.minimum(high, centre + radii_px)
        sides = (high - low) / (1, aspect)
        size = compute_input_size(sides[0] / sides[1], side_px, stride_px)
        x, y = (low + high) / 2
        return cls((float(x), float(y)), float((sides / size).min() * np.hypot(*size) / 2), size, aspect)

    def to_units(self, pixels: np.ndarray) -> np.ndarray:
        return (pixels - self.centre) / self.unit_px

    def to_pixels(self, points: np.ndarray) -> np.ndarray:
        return points * self.unit_px + self.centre
