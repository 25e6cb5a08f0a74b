"""The seam of a dual fisheye, in the rig's spherical coordinates.

The azimuth is the angle about the front lens's axis. The latitude is the angle past 90° from that axis, so it is
negative in front and positive behind.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

TABLE_SIZE = 8192
# The parallax correction has a Gaussian falloff with this standard deviation in latitude.
WARP_FALLOFF = np.radians(11)


def compute_seam_angles(rays: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the (...) azimuths and latitudes, in radians, of (..., 3) `rays` in the rig's axes."""
    x, y, z = np.moveaxis(rays, -1, 0)
    return np.arctan2(y, x), np.arctan2(-z, np.hypot(x, y))


def compute_seam_rays(azimuth: np.ndarray, latitude: np.ndarray) -> np.ndarray:
    """Return (..., 3) unit rays for broadcastable angles in radians. This inverts `compute_seam_angles`."""
    radius = np.cos(latitude)
    return np.stack(np.broadcast_arrays(radius * np.cos(azimuth), radius * np.sin(azimuth), -np.sin(latitude)), axis=-1)


@dataclass(frozen=True)
class Seam:
    """Where one scene is cut between the lenses. Both fields are in radians, at evenly spaced azimuths from 0.

    Attributes:
        latitudes: The cut.
        disparities: The latitude at which the front lens sees the surface on the cut, minus the back lens's.
    """

    latitudes: tuple[float, ...] = (0.0,)
    disparities: tuple[float, ...] = (0.0,)

    def compute_offset(self, rays: np.ndarray) -> np.ndarray:
        """Return the (...) latitudes of (..., 3) `rays` relative to the cut: positive on the back lens's side."""
        azimuth, latitude = compute_seam_angles(rays)
        return latitude - _interpolate_table(self._tables[0], azimuth)

    def warp_rays(self, rays: np.ndarray, lens_index: int, *, inverse: bool = False) -> np.ndarray:
        """Return the directions in which lens `lens_index` sees (..., 3) output `rays`, or the `inverse` mapping."""
        if not any(self.disparities):
            return rays
        azimuth, latitude = compute_seam_angles(rays)
        amplitude = (0.5 - lens_index) * _interpolate_table(self._tables[1], azimuth)
        warped = latitude
        for _ in range(8 if inverse else 1):  # The shift's slope is far below 1, so the fixed point attracts.
            warped = latitude + (-1 if inverse else 1) * amplitude * np.exp(-0.5 * (warped / WARP_FALLOFF) ** 2)
        return compute_seam_rays(azimuth, warped)

    @cached_property
    def _tables(self) -> list[np.ndarray]:
        """Fourier interpolation is smooth, so that the samplers' polynomials fit large tiles."""
        fields = self.latitudes, self.disparities
        return [np.fft.irfft(np.fft.rfft(values, norm="forward"), TABLE_SIZE, norm="forward") for values in fields]


def _interpolate_table(table: np.ndarray, azimuth: np.ndarray) -> np.ndarray:
    fraction, index = np.modf((azimuth / (2 * np.pi) + 1) * TABLE_SIZE)
    lower = table.take(index.astype(int), mode="wrap")
    return lower + fraction * (table.take(index.astype(int) + 1, mode="wrap") - lower)
