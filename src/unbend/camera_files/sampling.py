"""Sample rays over the valid region of an image, for comparing two lens models."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from unbend.camera import Camera, ValidRegion
from unbend.errors import UnbendError
from unbend.rectify.usable_angle import MIN_SLOPE, compute_usable_angle

Projector = Callable[[np.ndarray], np.ndarray]  # Unit rays to pixels.

# A polar grid dense enough that the error between samples exceeds the sampled maximum by under 2%.
AZIMUTH_COUNT, RADIUS_COUNT = 360, 48
_AXIS = np.array([0.0, 0, 1])


@dataclass(frozen=True, eq=False)
class Samples:
    """(N, 3) unit rays and their (N, 2) pixels, over an image's interior and along its boundary."""

    rays: np.ndarray
    pixels: np.ndarray
    width: int
    height: int

    @cached_property
    def max_angle(self) -> float:
        return float(compute_off_axis_angle(self.rays).max())

    def compute_error_px(self, project: Projector) -> float:
        """Return the maximum reprojection error of `project` in px, with a margin for the error between samples."""
        with np.errstate(all="ignore"):
            max_error_px = np.linalg.norm(project(self.rays) - self.pixels, axis=-1).max()
        return float(np.ceil(max_error_px * 102) / 100) if np.isfinite(max_error_px) else np.inf


def compute_off_axis_angle(rays: np.ndarray) -> np.ndarray:
    """Return the (...) angles in radians between (..., 3) `rays` and the optical axis."""
    return np.arctan2(np.hypot(rays[..., 0], rays[..., 1]), rays[..., 2])


def scale_to_radius(rays: np.ndarray, radius: np.ndarray) -> np.ndarray:
    """Return (..., 2) plane points with the azimuths of (..., 3) `rays` and the (...) `radius`."""
    return rays[..., :2] * (radius / np.maximum(np.hypot(rays[..., 0], rays[..., 1]), 1e-30))[..., None]


def sample_camera(camera: Camera) -> Samples:
    """Return samples of the region of the image that `fix` would use."""
    area = camera.area
    return sample_projection(
        lambda rays: camera.project(rays)[0], area, camera.width, camera.height, compute_usable_angle(camera.lens)
    )


def sample_projection(project: Projector, area: ValidRegion, width: int, height: int, max_angle: float) -> Samples:
    """Return samples on a polar grid over `area`, up to `max_angle` radians off axis.

    The last four azimuths point to the corners, where errors peak.
    """
    with np.errstate(all="ignore"):
        centre = project(_AXIS)
        if not area.compute_signed_distance(centre) > 0:
            raise UnbendError("the principal point lies outside the image")
        corners = np.array([[x, y] for x in (area.left, area.right) for y in (area.top, area.bottom)])
        corner_azimuths = target_azimuths = np.arctan2(*(corners - centre).T[::-1])
        for _ in range(3):  # Decentring and non-square pixels shift an azimuth slightly.
            corner_pixels = project(
                _build_rays(_find_boundary_angles(project, area, corner_azimuths, max_angle), corner_azimuths)
            )
            corner_azimuths = corner_azimuths + target_azimuths - np.arctan2(*(corner_pixels - centre).T[::-1])
        azimuths = np.concatenate([np.linspace(0, 2 * np.pi, AZIMUTH_COUNT - 4, endpoint=False), corner_azimuths])
        boundary_angles = _find_boundary_angles(project, area, azimuths, max_angle)
        rays = _build_rays(np.linspace(0, boundary_angles, RADIUS_COUNT + 1)[1:], azimuths).reshape(-1, 3)
        pixels = project(rays)
    if not (np.isfinite(pixels).all() and boundary_angles.min() > 1e-6):
        raise UnbendError("its parameters describe no usable lens")
    return Samples(rays, pixels, width, height)


def _find_boundary_angles(project: Projector, area: ValidRegion, azimuths: np.ndarray, max_angle: float) -> np.ndarray:
    """Return the off-axis angle in radians at which each azimuth leaves `area` or the model's slope is too small."""
    centre, azimuth_indices, high = project(_AXIS), np.arange(len(azimuths)), np.full(len(azimuths), max_angle)
    for _ in range(2):  # The second pass gives a narrow lens as many steps as a wide one.
        angles = np.linspace(0, high, 257)
        pixels = project(_build_rays(angles, azimuths))
        radius_steps = np.diff(np.linalg.norm(pixels - centre, axis=-1), axis=0)
        is_valid = (area.compute_signed_distance(pixels[1:]) >= 0) & (radius_steps >= 0.9 * MIN_SLOPE * radius_steps[0])
        valid_counts = np.logical_and.accumulate(is_valid).sum(axis=0)
        low, high = angles[valid_counts, azimuth_indices], angles[np.minimum(valid_counts + 1, 256), azimuth_indices]
    for _ in range(12):
        middle = (low + high) / 2
        is_inside = area.compute_signed_distance(project(_build_rays(middle, azimuths))) >= 0
        low, high = np.where(is_inside, middle, low), np.where(is_inside, high, middle)
    return low


def _build_rays(angles: np.ndarray, azimuths: np.ndarray) -> np.ndarray:
    return np.stack([np.sin(angles) * np.cos(azimuths), np.sin(angles) * np.sin(azimuths), np.cos(angles)], axis=-1)
