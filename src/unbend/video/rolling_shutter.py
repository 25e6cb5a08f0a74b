"""Projection through a camera that rotates while its rows are exposed one after another."""

from dataclasses import dataclass

import numpy as np

from unbend.camera import Camera
from unbend.media.clips.display import Display

ITERATION_COUNT = 2  # Each divides the error by the frame's height over the image's motion during the readout.


@dataclass(frozen=True, eq=False)
class RollingShutter:
    """The camera's rotation during the readout of a frame.

    `readout_s` (2,) is the delay of exposure across the stored frame's width and height. The (..., 3) angular
    `velocity` and `acceleration` are in camera axes, radians and seconds, and broadcast against the rays.
    """

    readout_s: np.ndarray
    velocity: np.ndarray
    acceleration: np.ndarray

    def project_rays(self, rays: np.ndarray, camera: Camera, display: Display) -> np.ndarray:
        """Return the (..., 2) upright pixels of (..., 3) `rays`, which are in the frame's mean camera axes."""
        pixels = camera.project(rays)[0]
        if not self.readout_s.any():
            return pixels
        first_order = np.cross(rays, self.velocity)
        second_order, curvature = np.cross(first_order, self.velocity) / 2, np.cross(rays, self.acceleration) / 2
        mean_square_s2 = self.readout_s @ self.readout_s / 12
        for _ in range(ITERATION_COUNT):
            positions = ((display.to_stored(pixels) + 0.5) / display.stored_size - 0.5).clip(-0.6, 0.6)
            delay_s = (positions @ self.readout_s)[..., None]
            offsets = delay_s * (first_order + delay_s * second_order) + (delay_s**2 - mean_square_s2) * curvature
            pixels = camera.project(rays + offsets)[0]
        return pixels
