"""A radial distortion that a file's metadata declares, without a focal length."""

from dataclasses import dataclass, replace

import numpy as np


@dataclass(frozen=True, eq=False)
class DistortionHint:
    """A point at `radii_px` from `centre` (x, y) lies at `rectilinear_radii_px` once the distortion is removed.

    Both arrays are (N,), increase from 0, and have the same scale at the centre.
    """

    centre: tuple[float, float]
    radii_px: np.ndarray
    rectilinear_radii_px: np.ndarray

    def crop(self, left: int, top: int) -> DistortionHint:
        """Return the hint for the part of the image that starts at the pixel (`left`, `top`)."""
        return replace(self, centre=(self.centre[0] - left, self.centre[1] - top))

    def orient(self, orientation: int, width: int, height: int) -> DistortionHint:
        """Return the hint for the `width` x `height` image after the EXIF `orientation` (1 to 8) is applied to it."""
        x = width - 1 - self.centre[0] if orientation in (2, 3, 7, 8) else self.centre[0]
        y = height - 1 - self.centre[1] if orientation in (3, 4, 6, 7) else self.centre[1]
        return replace(self, centre=(y, x) if orientation > 4 else (x, y))
