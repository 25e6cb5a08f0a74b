"""Sample a photo's strongest edges along rays from the optical axis, where a radial shift is a shift in one dimension.

The number of samples is bounded, so the cost hardly depends on the photo's size.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from unbend.remap import SourceRegion

PROFILE_LENGTH = 41  # In samples.
_SEGMENT_COUNT, _SEGMENT_LENGTH = 8, 40  # Each segment of a ray contributes its strongest edge.
_MIN_RADIUS = 0.2
_MAX_RADIUS_SAMPLES = 1400  # In a larger photo the samples of a profile are more than a pixel apart.
_MIN_CONTRAST = 0.03  # As a fraction of the brightest level.
_MIN_OPACITY = 0.5
_PROFILES_PER_RAY = 3.3  # On average. The strongest edges of all rays are kept.


@dataclass(frozen=True)
class RadialProfiles:
    """`colours` is (3, N, PROFILE_LENGTH) float32, outwards in steps of `step`, with about 1 for the brightest level.

    `radii` (N,), of each profile's middle, and `step` are fractions of the outer radius. `angles` (N,) are in radians.
    """

    colours: np.ndarray
    radii: np.ndarray
    angles: np.ndarray
    step: float


def sample_radial_profiles(
    pixels: np.ndarray, centre: np.ndarray, radii_px: np.ndarray, region: SourceRegion, ray_count: int
) -> RadialProfiles:
    """Return profiles across the edges of (H, W, 3 or 4) RGB(A) `pixels` that are opaque and inside `region`.

    `centre` and `radii_px`, the outer radius, are (x, y) in pixels.
    """
    step = 1 / min(radii_px.max(), _MAX_RADIUS_SAMPLES)
    angles = (np.arange(ray_count) + 0.5) * (2 * np.pi / ray_count)
    directions = (np.stack([np.cos(angles), np.sin(angles)]) * radii_px[:, None]).astype(np.float32)[..., None]
    origin = centre.astype(np.float32)[:, None, None]

    radii = np.linspace(_MIN_RADIUS, 1, _SEGMENT_COUNT * _SEGMENT_LENGTH + 1, dtype=np.float32)
    green = _sample_pixels(pixels, origin + directions * radii, cv2.INTER_NEAREST)[..., 1]
    radii = (radii[1:] + radii[:-1]) / 2
    # The boundary of the region is no edge of the scene, and an image circle's has a colour of its own.
    is_inside = region.erode(*2 * [step * radii_px.max() * (PROFILE_LENGTH // 2 + 2)]).contains(
        *origin + directions * radii
    )
    white_level = max(float(np.quantile(green[::4, ::4], 0.99)), 1e-9)
    contrasts = (np.abs(np.diff(green)) * is_inside).reshape(-1, _SEGMENT_LENGTH) / white_level
    peaks, peak_contrasts = contrasts.argmax(axis=1), contrasts.max(axis=1)
    segments = np.argsort(-peak_contrasts, kind="stable")[: round(_PROFILES_PER_RAY * ray_count)]
    segments = segments[peak_contrasts[segments] > _MIN_CONTRAST]
    rays, radii = segments // _SEGMENT_COUNT, radii[segments % _SEGMENT_COUNT * _SEGMENT_LENGTH + peaks[segments]]
    if not len(rays):
        return RadialProfiles(np.empty((3, 0, PROFILE_LENGTH), np.float32), radii, angles[rays], step)

    offsets = np.float32(step) * (np.arange(PROFILE_LENGTH, dtype=np.float32) - PROFILE_LENGTH // 2)
    points = origin + directions[:, rays] * (radii[:, None] + offsets)
    sideways = np.float32(0.75 * step) * np.stack([-directions[1, rays], directions[0, rays]])
    left, right = (_sample_pixels(pixels, points + sign * sideways, cv2.INTER_LINEAR) for sign in (-1, 1))
    samples = np.moveaxis(left + right, 2, 0)
    opaque_alpha = 1 if pixels.dtype.kind == "f" else np.iinfo(pixels.dtype).max
    is_opaque = (samples[3:] >= 2 * _MIN_OPACITY * opaque_alpha).all(axis=(0, 2))
    return RadialProfiles(
        samples[:3, is_opaque] / np.float32(2 * white_level), radii[is_opaque], angles[rays[is_opaque]], step
    )


def _sample_pixels(pixels: np.ndarray, points: np.ndarray, interpolation: int) -> np.ndarray:
    return cv2.remap(pixels, points[0], points[1], interpolation).astype(np.float32)
