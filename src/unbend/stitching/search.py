"""The coarse alignment of two fisheye images, from no initial guess.

Lenses that face opposite ways see the ring about 90° mirrored in both azimuth and radius, so the two rings' convolution
peaks at the sum of the matching azimuths and radii. A tilt between the lenses moves each sector's peak radially.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import cv2
import numpy as np

from unbend.camera import ValidRegion
from unbend.stitching.circles import sample_polar

AZIMUTH_COUNT, SECTOR_COUNT = 384, 16
# Fractions of the circle's radius, about 0.85° apart.
RADII = np.linspace(0.55, 1, 55)
# The radius of the 90° ring, as a fraction of the circle's: an equidistant lens of 235° has the least.
MIN_RING_RADIUS = 0.765
MAX_TILT_STEPS = 4
# Sensors are mounted in quarter turns, to within this many azimuth steps (7.5°).
MAX_ROLL_STEPS = 8
NOISE_LEVEL = 0.012  # Of the log intensity.


@dataclass(frozen=True)
class CoarseAlignment:
    """A peak of the convolution.

    Attributes:
        ring_radius_px: The radius at 90° off axis.
        roll: The back image's rotation in radians; 0 if both images are upright.
        tilt: (2,) amplitudes of the cosine and sine of the front azimuth in the sum of radii, in ring radii.
        score: The peak's height in standard deviations of the scores of impossible rolls.
    """

    ring_radius_px: float
    roll: float
    tilt: np.ndarray
    score: float


def search_alignment(greys: Sequence[np.ndarray], areas: Sequence[ValidRegion]) -> CoarseAlignment:
    """Return the best alignment of the two `areas` over the (H, W) float32 frames `greys`."""
    radius_px = max(area.circle.radius_px for area in areas if area.circle)
    shape = (AZIMUTH_COUNT, 2 * len(RADII) + 2 * MAX_TILT_STEPS)
    sector_indices = np.arange(AZIMUTH_COUNT) * SECTOR_COUNT // AZIMUTH_COUNT
    windows = (sector_indices == np.arange(SECTOR_COUNT)[:, None])[..., None]
    spectra = np.zeros((SECTOR_COUNT, shape[0], shape[1] // 2 + 1), np.complex64)
    for grey in greys:
        blurred = cv2.GaussianBlur(grey, (0, 0), radius_px / 200)
        front, back = (_compute_ring_features(blurred, area, radius_px) for area in areas)
        spectra += np.fft.rfft2(windows * front, shape) * np.fft.rfft2(back, shape)
    products = np.fft.irfft2(spectra, shape)
    step = RADII[1] - RADII[0]
    sums = np.arange(round(2 * (MIN_RING_RADIUS - RADII[0]) / step), 2 * len(RADII) - 2)
    azimuths = (np.arange(SECTOR_COUNT) + 0.5) * 2 * np.pi / SECTOR_COUNT
    tilts = np.array(list(product(range(-MAX_TILT_STEPS, MAX_TILT_STEPS + 1), repeat=2)))
    shifts = np.rint(tilts @ [np.cos(azimuths), np.sin(azimuths)]).astype(int)
    scores = np.array(
        [
            sum(products[sector, :, sums[0] + shift : sums[-1] + 1 + shift] for sector, shift in enumerate(row))
            for row in shifts
        ]
    )
    quarter = AZIMUTH_COUNT // 4
    is_possible = np.abs((np.arange(AZIMUTH_COUNT) + quarter // 2) % quarter - quarter // 2) <= MAX_ROLL_STEPS
    scores /= scores[:, ~is_possible].std(axis=(0, 1)) + 1e-6
    scores[:, ~is_possible] = 0
    tilt_index, azimuth_index, sum_index = np.unravel_index(scores.argmax(), scores.shape)
    ring_radius = RADII[0] + sums[sum_index] * step / 2
    return CoarseAlignment(
        float(ring_radius * radius_px),
        float(2 * np.pi * azimuth_index / AZIMUTH_COUNT - np.pi),
        tilts[tilt_index] * step / ring_radius,
        float(scores.max()),
    )


def _compute_ring_features(grey: np.ndarray, area: ValidRegion, radius_px: float) -> np.ndarray:
    """Return (azimuths, radii) detail of unit contrast. Filtering along the azimuth removes vignetting and rings."""
    points, levels = sample_polar(grey, area, RADII * radius_px, AZIMUTH_COUNT)
    mask = (area.compute_signed_distance(points) > 0).astype(np.float32)

    def blur_masked(values: np.ndarray, sigma: float) -> np.ndarray:
        padded = np.pad(np.dstack([values * mask, mask]), [(32, 32), (0, 0), (0, 0)], "wrap")
        blurred = cv2.GaussianBlur(padded, (1, 0), sigmaX=0, sigmaY=sigma)[32:-32]
        return blurred[..., 0] / (blurred[..., 1] + 1e-6)

    logs = np.log(levels + 16)
    detail = blur_masked(logs, 0.7) - blur_masked(logs, 3)
    return mask * detail / np.sqrt(blur_masked(detail**2, 6) + NOISE_LEVEL**2)
