"""Measure the differences in exposure, vignetting and flare between two lenses, in their overlap."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from unbend.camera.dual_fisheye import DualFisheye
from unbend.camera.seam import Seam, compute_seam_angles, compute_seam_rays
from unbend.remap.region import PixelIndices
from unbend.stitching.overlap import Strips, blur_strip
from unbend.stitching.tone import apply_gain

# The overlap shows only the slope of the falloff at 90°. A high power keeps the correction near the image circle.
VIGNETTING_POWER, MAX_VIGNETTING = 10, 0.2
# As fractions of white: darker samples are mostly noise, and brighter ones may be clipped.
MIN_LEVEL, MAX_LEVEL = 0.04, 0.96
MAX_LOG_RATIO = 1.0
AZIMUTH_COUNT = 720
PROBE_LATITUDES = np.radians([-1, -0.5, 0, 0.5, 1])
# Flare is corrected at this angular scale: along the seam, and fading away from it.
FLARE_SIGMA_DEG, FLARE_FALLOFF, MAX_FLARE_LOG_RATIO = 6, np.radians(12), 0.3


def compute_vignetting_profile(latitude: np.ndarray) -> np.ndarray:
    """Return each lens's (2, ...) log falloff at (...) `latitude` in radians, relative to that at 90° off axis."""
    return np.minimum(1 + np.multiply.outer([1, -1], latitude) / (np.pi / 2), 1.12) ** VIGNETTING_POWER


def fit_vignetting(greys: Sequence[np.ndarray], rig: DualFisheye) -> float:
    """Return `DualFisheye.vignetting` for the (H, W) float32 frames `greys`, whose white is 255."""
    strips = Strips.from_rig(rig, AZIMUTH_COUNT, 17)
    difference = -np.diff(compute_vignetting_profile(strips.latitudes), axis=0)[0]
    slopes = []
    for grey in greys:
        levels = strips.sample(grey) / 255
        is_usable = strips.is_shared & ((levels > MIN_LEVEL) & (levels < MAX_LEVEL)).all(axis=0)
        ratios = np.log((levels[1] + 1e-3) / (levels[0] + 1e-3))
        # Rows mirrored about 90° differ by the falloff alone: exposure and flare cancel.
        is_pair = (is_usable & is_usable[::-1]) & (difference > 0)[:, None]
        slopes.append(((ratios - ratios[::-1]) / (2 * difference[:, None] + 1e-9))[is_pair])
    pooled = np.concatenate(slopes)
    return float(np.clip(np.median(pooled), 0, MAX_VIGNETTING)) if len(pooled) else 0.0


@dataclass(frozen=True, eq=False)
class SeamProbes:
    """Points along the seam, as (rows, azimuths) grids: their (2, ..., 2) `pixels` and (2, ...) vignetting `gains`."""

    pixels: np.ndarray
    gains: np.ndarray
    is_shared: np.ndarray

    @classmethod
    def from_rig(cls, rig: DualFisheye) -> SeamProbes:
        azimuths = np.arange(AZIMUTH_COUNT) * 2 * np.pi / AZIMUTH_COUNT
        latitudes = PROBE_LATITUDES[:, None] - (rig.seam or Seam()).compute_offset(
            compute_seam_rays(azimuths, 0 * azimuths)
        )
        pixels, distances_px = zip(
            *(rig.trace(compute_seam_rays(azimuths, latitudes), index) for index in (0, 1)), strict=True
        )
        gains = np.exp(rig.vignetting * compute_vignetting_profile(latitudes))
        return cls(np.array(pixels), gains, (np.array(distances_px) > 1).all(axis=0))

    def compute_indices(self, shape: tuple[int, ...], step: tuple[int, int] = (1, 1)) -> PixelIndices:
        """Return the probes' rows and columns in a plane of `shape`, whose samples are `step` (x, y) pixels apart."""
        columns, rows = np.moveaxis(((self.pixels + 0.5) / step).astype(int), -1, 0)
        return rows.clip(0, shape[0] - 1), columns.clip(0, shape[1] - 1)

    def measure_gain(self, levels: np.ndarray) -> float:
        """Return the front lens's gain, which is the inverse of the back's, from sampled `levels` whose white is 1."""
        is_usable = self.is_shared & ((levels > MIN_LEVEL) & (levels < MAX_LEVEL)).all(axis=0)
        front, back = (values[is_usable] for values in levels * self.gains)
        ratios = np.sort(np.log(back / front))
        # The interquartile mean ignores a hand near one lens. Unlike a median, it does not step between frames.
        central = ratios[len(ratios) // 4 : len(ratios) - len(ratios) // 4]
        return float(np.exp(np.clip(central.sum() / (len(central) + 4), -MAX_LOG_RATIO, MAX_LOG_RATIO) / 2))

    def measure_flare(self, levels: np.ndarray, gain: float) -> np.ndarray:
        """Return the (azimuths,) log ratio of back to front that remains after `gain`, at a coarse scale."""
        clipped = levels.clip(0, 1)
        front, back = (
            np.minimum(apply_gain(clipped[index], factor, 1) * self.gains[index], 1) + MIN_LEVEL
            for index, factor in enumerate((gain, 1 / gain))
        )
        ratios, smooth = np.log(back / front), np.zeros(AZIMUTH_COUNT)
        for scale in (0.3, 0.1):  # Misaligned edges and near objects are outliers.
            weights = self.is_shared / (1 + ((ratios - smooth) / scale) ** 2) ** 2
            sums = np.dstack([(weights * ratios).mean(axis=0), weights.mean(axis=0)])
            total, weight = blur_strip(sums, FLARE_SIGMA_DEG * AZIMUTH_COUNT / 360)[0].T
            smooth = total / (weight + 0.02)
        return smooth.clip(-MAX_FLARE_LOG_RATIO, MAX_FLARE_LOG_RATIO)


def compute_flare_gains(log_ratios: np.ndarray, rays: np.ndarray) -> np.ndarray:
    """Return each lens's (2, ...) gains at (..., 3) `rays` that cancel the result of `measure_flare`."""
    azimuth, latitude = compute_seam_angles(rays)
    along = np.interp(
        azimuth * len(log_ratios) / (2 * np.pi), np.arange(len(log_ratios)), log_ratios, period=len(log_ratios)
    )
    return np.exp(np.multiply.outer([0.5, -0.5], along * np.exp(-0.5 * (latitude / FLARE_FALLOFF) ** 2)))
