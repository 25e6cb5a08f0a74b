"""Estimate lateral chromatic aberration from the shifts of red and blue against green across a photo's edges."""

from typing import NamedTuple

import cv2
import numpy as np

from unbend.calibration.radial_profiles import PROFILE_LENGTH, RadialProfiles, sample_radial_profiles
from unbend.camera import Camera
from unbend.remap import SourceRegion
from unbend.remap.aberration import LateralAberration

# In samples. Smoothing suppresses noise and makes small shifts linear.
SMOOTHING = 2.0
WINDOW_RADIUS = 9
MAX_OFFSET = PROFILE_LENGTH // 2 - WINDOW_RADIUS - 2
_WINDOW = np.arange(-WINDOW_RADIUS, WINDOW_RADIUS + 1) + PROFILE_LENGTH // 2
MAX_PASS_COUNT = 5
# Most photos are clean, and a few rays suffice to show that no shift reaches this size.
RAY_COUNT, SCREENING_RAY_COUNT, SCREENING_SHIFT_PX = 360, 72, 0.2
# An edge's standard error, in samples: at least this, and more where its contrast differs between the channels.
MIN_STD, COLOUR_STD = 0.05, 0.5
RESIDUAL_FACTOR = 6.0  # Smoothing correlates the residuals of this many samples.
MIN_EDGE_COUNT = 40
SECTOR_COUNT = 24  # The edges of a sector share objects, so only sectors count as independent.
# The edges' mean resultant length. In a narrower fan, one facade's repeated colours would pass for a radial shift.
MAX_ANGULAR_CONCENTRATION = 0.78
# Prior standard deviations, in pixels per 1,000 px of radius, of the terms of `_build_design`.
PRIOR_STDS = np.array([10.0, 0.4, 0.3, 0.3, 1.0])
# One channel must pass the first test. The lens is then known to have an aberration, and the second suffices.
DETECTION_THRESHOLDS, CORRECTION_THRESHOLDS = (5.0, 0.4), (2.5, 0.1)  # Standard errors, and pixels.


class _Fit(NamedTuple):
    """`coefficients` are those of r and r³, and `peak_shift` the largest shift at any edge, in samples.

    `significance` is the mean shift over its standard error.
    """

    coefficients: np.ndarray
    significance: float
    peak_shift: float

    def exceeds_thresholds(self, thresholds: tuple[float, float], step_px: float) -> bool:
        return self.significance > thresholds[0] and self.peak_shift * step_px > thresholds[1]


def estimate_aberration(
    pixels: np.ndarray, camera: Camera, region: SourceRegion, *, has_full_chroma: bool = True
) -> LateralAberration | None:
    """Return the aberration of (H, W, 3 or 4) RGB(A) `pixels`, or None if neither channel has a significant one.

    `camera` gives the optical axis and the pixel aspect ratio. Only edges inside `region` are measured.
    `has_full_chroma` is false for pixels that were decoded from subsampled chroma.
    """
    centre, axis_scales = np.array([camera.cx, camera.cy]), np.array([1, camera.fy / camera.fx])
    corner = np.maximum(centre - (region.left, region.top), (region.right, region.bottom) - centre)
    radius_px = np.hypot(*corner / axis_scales)
    radii_px = axis_scales * min(radius_px, region.ellipse.radius_x if region.ellipse else np.inf)
    sparse = sample_radial_profiles(pixels, centre, radii_px, region, SCREENING_RAY_COUNT)
    step_px = sparse.step * radii_px.max()
    if (fits := _fit_channels(sparse)) and max(fit.peak_shift for fit in fits) * step_px < SCREENING_SHIFT_PX:
        return None
    profiles = sample_radial_profiles(pixels, centre, radii_px, region, RAY_COUNT)
    if len(profiles.angles) and abs(np.exp(1j * profiles.angles).mean()) > MAX_ANGULAR_CONCENTRATION:
        return None
    fits = _fit_channels(profiles)
    if not any(fit.exceeds_thresholds(DETECTION_THRESHOLDS, step_px) for fit in fits):
        return None
    if not has_full_chroma:
        fits = _fit_channels(profiles, allows_chroma_blur=True)
    red, blue = (
        tuple((fit.coefficients * sparse.step * fit.exceeds_thresholds(CORRECTION_THRESHOLDS, step_px)).tolist())
        for fit in fits
    )
    return LateralAberration(tuple(centre.tolist()), tuple(radii_px.tolist()), red, blue)


def _fit_channels(profiles: RadialProfiles, *, allows_chroma_blur: bool = False) -> list[_Fit]:
    """Return the fits of red and blue, or [] if there are too few edges.

    Subsampled or quantised chroma spreads a fringe, which then resembles a smaller shift. `allows_chroma_blur` removes
    that bias but adds variance, so it suits the measurement of an aberration and not its detection.
    """
    if len(profiles.radii) < MIN_EDGE_COUNT:
        return []
    colours = cv2.GaussianBlur(profiles.colours.reshape(-1, PROFILE_LENGTH), (0, 1), SMOOTHING)
    red, green, blue = colours.reshape(profiles.colours.shape)
    before, middle, after = (green[:, _WINDOW + offset] for offset in (-1, 0, 1))
    far_difference = green[:, _WINDOW + 2] - green[:, _WINDOW - 2]
    slope, curvature = (8 * (after - before) - far_difference) / 12, after + before - 2 * middle
    # The curvature absorbs a difference in sharpness between the channels.
    terms = [middle, slope, curvature]
    if allows_chroma_blur:  # A blur adds the fringe's second derivative, which is the third of green.
        terms.append(far_difference - 2 * (after - before))
    basis = np.stack(terms, axis=1)
    basis -= basis.mean(axis=2, keepdims=True)
    inverse = np.linalg.inv(basis @ basis.transpose(0, 2, 1) + 1e-6 * np.eye(len(terms)))
    design = _build_design(profiles, (slope * np.abs(slope)).sum(axis=1) / ((slope**2).sum(axis=1) + 1e-12))
    return [_fit_channel(values, basis, inverse, design, profiles) for values in (red, blue)]


def _fit_channel(
    values: np.ndarray, basis: np.ndarray, inverse: np.ndarray, design: np.ndarray, profiles: RadialProfiles
) -> _Fit:
    """Fit the shift of the (N, PROFILE_LENGTH) `values`. Each pass first removes the last one's in whole samples."""
    offsets = np.zeros(len(values), int)
    for _ in range(MAX_PASS_COUNT):
        aligned = np.take_along_axis(values, _WINDOW + offsets[:, None], axis=1)
        shifts, variances = _measure_shifts(aligned, basis, inverse)
        fit = _regress_shifts(design, offsets + shifts, variances, profiles)
        predicted = (design[:, :2] @ fit.coefficients).clip(-MAX_OFFSET, MAX_OFFSET)
        if np.abs(predicted - offsets).max() < 0.75:
            break
        offsets = np.rint(predicted).astype(int)
    return fit


def _measure_shifts(values: np.ndarray, basis: np.ndarray, inverse: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each profile's shift and variance, in samples, from values ≈ gain × (green − shift × slope) + level."""
    values = values - values.mean(axis=1, keepdims=True)
    projections = np.einsum("nks,ns->nk", basis, values)
    terms = np.einsum("nkj,nj->nk", inverse, projections)
    noise = np.maximum((values**2).sum(axis=1) - (terms * projections).sum(axis=1), 0) / values.shape[1] + 1e-6
    gains = np.maximum(terms[:, 0], 0.01)
    variances = RESIDUAL_FACTOR * noise * inverse[:, 1, 1] / gains**2 + (COLOUR_STD * np.log(gains)) ** 2
    return -terms[:, 1] / gains, variances + MIN_STD**2


def _build_design(profiles: RadialProfiles, polarities: np.ndarray) -> np.ndarray:
    """Return (N, 5) terms: r and r³, then what must not be mistaken for them.

    Those are a translation, as from misplaced chroma samples, and a shift towards the dark side, as from a halo.
    """
    radii, angles = profiles.radii, profiles.angles
    return np.column_stack([radii, radii**3, np.cos(angles), np.sin(angles), polarities])


def _regress_shifts(design: np.ndarray, shifts: np.ndarray, variances: np.ndarray, profiles: RadialProfiles) -> _Fit:
    """Fit `shifts` with Cauchy weights. The standard error is a jackknife's, which omits one sector at a time."""
    prior = np.diag((1000 * profiles.step / PRIOR_STDS) ** 2)
    weights = 1 / (variances + 1)
    for _ in range(6):
        weighted = design.T * weights
        solution = np.linalg.solve(weighted @ design + prior, weighted @ shifts)
        squared_errors = (shifts - design @ solution) ** 2 / variances
        scale = max(2 * np.median(squared_errors), 1)
        weights = 1 / (variances * (scale + squared_errors / 3))
    sectors = np.floor(profiles.angles * (SECTOR_COUNT / (2 * np.pi)))
    weighted = design.T * (weights * (sectors != np.unique(sectors)[:, None]))[:, None]
    solutions = np.linalg.solve(weighted @ design + prior, weighted @ shifts[:, None])[:, :2, 0]
    mean_terms = weights @ design[:, :2] / weights.sum()
    variance = (len(solutions) - 1) * np.var(solutions @ mean_terms) + 1 / weights.sum()
    return _Fit(
        solution[:2], abs(solution[:2] @ mean_terms) / np.sqrt(variance), np.abs(design[:, :2] @ solution[:2]).max()
    )
