"""Initial structures for the bundle adjustment: a pure rotation, and a translation found by two-view search."""

import cv2
import numpy as np

from unbend.calibration.motion.reprojection import Structure, unproject_tracks
from unbend.calibration.motion.tracks import Tracks

DIRECTION_COUNT = 200
REWEIGHTING_COUNT = 5
# The two views are the anchor frame and the last keyframe that has this fraction of the features.
MIN_VISIBLE_FRACTION = 0.6
# The RMS inverse depth near which the adjustment's prior has its optimum.
RMS_INVERSE_DEPTH = 1.5


def initialise_rotation(tracks: Tracks, intrinsics: np.ndarray, boundary_radius: float) -> Structure:
    """Return the structure without translation that best aligns the rays of `tracks` under (8,) `intrinsics`."""
    rays = unproject_tracks(tracks, intrinsics, boundary_radius)
    rotations = _align_rays(rays[:1], rays[1:], tracks.is_visible)
    return Structure(tracks, rotations, np.zeros((len(rotations), 3)), np.ones(rays.shape[1]))


def initialise_translation(tracks: Tracks, intrinsics: np.ndarray, boundary_radius: float) -> Structure:
    """Return a structure with uniform translation, in the direction that best fits the epipolar constraint."""
    rays, is_visible = unproject_tracks(tracks, intrinsics, boundary_radius), tracks.is_visible
    index = np.flatnonzero(is_visible.sum(axis=1) >= MIN_VISIBLE_FRACTION * is_visible[0].sum())[-1]
    is_seen = is_visible[index]
    derotated = rays[index + 1] @ _align_rays(rays[:1], rays[None, index + 1], is_seen[None])[0]
    direction, parallaxes = _search_direction(rays[0, is_seen], derotated[is_seen])
    depths = np.full(len(is_seen), np.median(parallaxes))
    depths[is_seen] = parallaxes
    depths = depths.clip(0, 2 * np.quantile(np.abs(parallaxes), 0.9))
    scale = np.sqrt(np.mean(depths**2)) / RMS_INVERSE_DEPTH + 1e-12
    translations = np.arange(1, len(rays))[:, None] / (index + 1) * scale * direction
    positions = rays[0] + translations[:, None] * depths[:, None] / scale
    rotations = _align_rays(positions / np.linalg.norm(positions, axis=2, keepdims=True), rays[1:], is_visible)
    return Structure(tracks, rotations, np.matvec(rotations, translations), depths / scale)


def _align_rays(sources: np.ndarray, targets: np.ndarray, is_visible: np.ndarray) -> np.ndarray:
    """Return the (K, 3, 3) rotations of (K or 1, N, 3) `sources` onto `targets`, by the reweighted Kabsch algorithm."""
    weights = is_visible.astype(float)
    for _ in range(REWEIGHTING_COUNT):
        left, _, right = np.linalg.svd((weights[..., None] * targets).mT @ sources)
        left[..., 2] *= np.linalg.det(left @ right)[:, None]
        rotations = left @ right
        errors = np.linalg.norm(sources @ rotations.mT - targets, axis=2)
        weights = is_visible / (errors**2 + np.median(errors[is_visible]) ** 2 + 1e-12)
    return np.asarray(rotations)


def _search_direction(anchor_rays: np.ndarray, rays: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the unit translation from (N, 3) `anchor_rays` to roughly derotated `rays`, and the (N,) inverse depths.

    For a given direction, the epipolar constraint is linear in the small remaining rotation.
    """
    heights = 1 - np.linspace(0, 1, DIRECTION_COUNT) ** 1.5  # A spiral, densest around forward motion.
    azimuths, radii = np.arange(DIRECTION_COUNT) * np.pi * (3 - np.sqrt(5)), np.sqrt(1 - heights**2)
    directions = np.column_stack([radii * np.cos(azimuths), radii * np.sin(azimuths), heights])
    normals = np.cross(directions[:, None], anchor_rays)
    normals /= np.linalg.norm(normals, axis=2, keepdims=True) + 1e-9
    jacobians, offsets = np.cross(rays, normals), np.vecdot(normals, rays)
    weights = np.ones_like(offsets)
    for _ in range(REWEIGHTING_COUNT):
        weighted = (weights[..., None] * jacobians).mT
        increments = -np.linalg.solve(weighted @ jacobians + 1e-9 * np.eye(3), weighted @ offsets[..., None])
        squares = np.square(offsets + (jacobians @ increments)[..., 0])
        variances = np.median(squares, axis=1, keepdims=True) + 1e-12
        weights = variances / (squares + variances)
    best = np.log(squares + 4 * variances.min()).sum(axis=1).argmin()
    rays = rays @ cv2.Rodrigues(increments[best])[0].T
    levers = np.cross(rays, directions[best])
    depths = -np.vecdot(np.cross(rays, anchor_rays), levers) / (np.vecdot(levers, levers) + 1e-3)
    sign = np.copysign(1, np.sum(np.quantile(depths, (0.15, 0.85))))
    return sign * directions[best], sign * depths
