"""Lateral chromatic aberration: where a source's red and blue channels show what its green channel shows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

RED, GREEN, BLUE = range(3)


@dataclass(frozen=True)
class LateralAberration:
    """A channel's scale about `centre`, relative to green, is 1 + a + b r² for its coefficients (a, b).

    Attributes:
        centre: The optical axis (x, y), in source pixels.
        radii_px: The horizontal and vertical distance from `centre` at which r is 1: the edge of the valid region.
        red: The coefficients of the red channel. (0, 0) leaves it unchanged.
        blue: Those of the blue channel.
    """

    centre: tuple[float, float]
    radii_px: tuple[float, float]
    red: tuple[float, float]
    blue: tuple[float, float]

    @cached_property
    def coefficients(self) -> np.ndarray:
        """(3, 2) float32: a and b of red, green and blue."""
        return np.array([self.red, (0, 0), self.blue], np.float32)

    def compute_offsets(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Return the (3, 2, ...) offsets in pixels from green's points (`x`, `y`) to each channel's."""
        dx, dy = x - self.centre[0], y - self.centre[1]
        squared_radius = (dx / self.radii_px[0]) ** 2 + (dy / self.radii_px[1]) ** 2
        linear, cubic = self.coefficients.T.reshape(2, 3, 1, *[1] * x.ndim)
        return np.array([dx, dy]) * (linear + cubic * squared_radius)

    def compute_peak_shift_px(self, channel: int) -> float:
        """Return the radial shift of `channel` that is largest in magnitude. Positive is outwards."""
        (linear, cubic), radii = self.coefficients[channel], np.linspace(0, 1, 17)
        shifts_px = max(self.radii_px) * radii * (linear + cubic * radii**2)
        return float(shifts_px[np.abs(shifts_px).argmax()])

    @cached_property
    def max_shift_px(self) -> float:
        return max(abs(self.compute_peak_shift_px(channel)) for channel in (RED, BLUE))

    def describe(self) -> str:
        """Return the phrase for the result line."""
        shifts_px = {"red": self.compute_peak_shift_px(RED), "blue": self.compute_peak_shift_px(BLUE)}
        phrases = [f"{name} {shift_px:+.1f} px" for name, shift_px in shifts_px.items() if shift_px]
        return f"colour fringes removed ({', '.join(phrases)})"
