"""The solver's lens model: one smooth family from rectilinear to fisheye, which maps window points to rays.

Its radius is tan(aθ)/a or sin(aθ)/a, which real lenses follow closely, with two small correction terms. Distortion and
focal length are separate parameters, because straightness constrains only the first.
"""

import numpy as np

from unbend.calibration.regression_targets import BEND_RADIUS, bend_from_radius_ratio, radius_ratio_from_bend
from unbend.camera import Brown, KannalaBrandt, Lens

# Barrel is the division model's term, with the sign that makes barrel distortion positive.
LENS_PARAMETERS = ("barrel", "cx", "cy", "log_focal", "correction_2", "correction_3", "log_aspect")
BARREL, CENTRE, LOG_FOCAL, CORRECTIONS, LOG_ASPECT = 0, slice(1, 3), 3, slice(4, 6), 6
# The largest off-axis angle of any lens in the family.
MAX_ANGLE = np.radians(125)
# The simpler Brown model is reported when it is within this many half diagonals: 0.06 px at 1,000 px.
BROWN_TOLERANCE = 1e-4


def compute_cubic_term(lens: np.ndarray) -> np.ndarray:
    """Return Kannala-Brandt's k1: 1/3 is rectilinear, 1/12 stereographic, 0 equidistant and -1/24 equisolid."""
    return 1 / 3 - lens[..., BARREL] * np.exp(2 * lens[..., LOG_FOCAL])


def compute_angles(lens: np.ndarray, radii: np.ndarray, boundary_radius: float) -> np.ndarray:
    """Return off-axis angles in radians for a (..., 7) `lens` at (..., N) `radii`, in window units.

    The correction terms are normalised to `boundary_radius`.
    """
    squared_fraction = np.square(radii / boundary_radius)
    correction = (
        squared_fraction * (squared_fraction - 0.4) * (lens[..., 4:5] + lens[..., 5:6] * (squared_fraction - 0.8))
    )
    normalised_radii = radii * (1 + correction) * np.exp(-lens[..., LOG_FOCAL, None])
    k1 = compute_cubic_term(lens)[..., None]
    a = np.sqrt(np.maximum(3 * k1, -6 * k1) + 1e-12)
    scaled, is_tangent = a * normalised_radii, k1 > 0
    if is_tangent.all():
        return np.arctan(scaled) / a
    # Above 0.95 the arcsine is extrapolated linearly, so that every point has a ray with a finite derivative.
    angles = np.arcsin(scaled.clip(-1, 0.95)) + 3.2 * np.maximum(scaled - 0.95, 0)
    return (np.where(is_tangent, np.arctan(scaled), angles) if is_tangent.any() else angles) / a


def lens_to_targets(lens: np.ndarray, boundary_radius: float) -> np.ndarray:
    """Return the first four regression targets of a (..., 7) `lens`."""
    angle = compute_angles(lens, np.array([BEND_RADIUS]), boundary_radius)
    radius_ratio = BEND_RADIUS * np.exp(-lens[..., LOG_FOCAL, None]) / np.tan(angle)
    return np.concatenate([bend_from_radius_ratio(radius_ratio), lens[..., 1:4]], axis=-1)


def lens_from_targets(targets: np.ndarray) -> np.ndarray:
    """Return the (..., 7) lenses without correction terms that have these (..., 4 or more) regression targets."""
    lens = np.concatenate([targets[..., :4], np.zeros((*targets.shape[:-1], 3))], axis=-1)
    expected_ratio = radius_ratio_from_bend(targets[..., 0])
    lens[..., BARREL] = 0.8 * (1 - expected_ratio) / BEND_RADIUS**2
    for _ in range(8):
        lens[..., BARREL] += (
            0.6 * (radius_ratio_from_bend(lens_to_targets(lens, 1.0)[..., 0]) - expected_ratio) / BEND_RADIUS**2
        )
    return lens


def fit_standard_lens(lens: np.ndarray, max_radius: float, boundary_radius: float) -> Lens:
    """Fit a Brown or Kannala-Brandt model to the (7,) `lens`, out to `max_radius` in window units."""
    if not lens[BARREL] and not lens[CORRECTIONS].any():
        return Brown()
    focal = np.exp(lens[LOG_FOCAL])
    radii = np.linspace(0, max_radius, 129)[1:]
    angles = compute_angles(lens, radii, boundary_radius)
    is_valid = np.cumprod((np.diff(angles, prepend=0) > 0) & (angles < MAX_ANGLE)).astype(bool)
    angles, radii = angles[is_valid], radii[is_valid] / focal
    if angles[-1] < np.radians(60):
        k1, k2, k3 = np.linalg.lstsq(np.tan(angles)[:, None] ** [3, 5, 7], radii - np.tan(angles), rcond=None)[0]
        brown = Brown((k1, k2, 0, 0, k3))
        if np.abs(brown.compute_radius(angles) - radii).max() * focal < BROWN_TOLERANCE:
            return brown
    return KannalaBrandt.fit(angles, radii)
