"""The reprojection errors of feature tracks under a lens, keyframe poses and inverse depths, and their Jacobians.

Points and lenses are in the solver's units (`optics.py`). A feature lies on its ray in the anchor frame, so its inverse
depth is its only parameter. The intrinsics are the seven lens parameters, then the readout time in frame intervals.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from unbend.calibration.motion.tracks import Tracks
from unbend.calibration.optics import CENTRE, LENS_PARAMETERS, LOG_ASPECT, compute_angles
from unbend.calibration.scene import DIFFERENCE_STEP, perturb_parameters

READOUT = len(LENS_PARAMETERS)
INTRINSIC_COUNT = READOUT + 1
# A keyframe's parameters.
ROTATION, TRANSLATION = slice(0, 3), slice(3, 6)
# A step changes an inverse depth by at most this, and leaves it above this. Noise makes distant ones slightly negative.
MAX_DEPTH_STEP, MIN_INVERSE_DEPTH = 1.0, -1.0
# A feature's errors in consecutive keyframes share the anchor frame's noise and the codec's prediction error.
KEYFRAME_CORRELATION = 0.7
_RADIUS_STEP = 1e-4


@dataclass(frozen=True)
class Structure:
    """One segment's (K, 3, 3) rotations and (K, 3) translations from its anchor frame, and (N,) inverse depths."""

    tracks: Tracks
    rotations: np.ndarray
    translations: np.ndarray
    inverse_depths: np.ndarray

    def apply_step(self, pose_step: np.ndarray, depth_step: np.ndarray) -> Structure:
        """Return the structure after steps in the keyframes' concatenated parameters and in the inverse depths."""
        pose_step = pose_step.reshape(len(self.rotations), -1)
        increments = np.array([cv2.Rodrigues(vector)[0] for vector in pose_step[:, ROTATION]])
        return replace(
            self,
            rotations=increments @ self.rotations,
            translations=np.matvec(increments, self.translations + pose_step[:, TRANSLATION]),
            inverse_depths=np.maximum(
                self.inverse_depths + depth_step.clip(-MAX_DEPTH_STEP, MAX_DEPTH_STEP), MIN_INVERSE_DEPTH
            ),
        )


@dataclass(frozen=True)
class Reprojection:
    """Whitened (N, 2K) `residuals`, and their Jacobians.

    `by_parameters` is (N, 2K, P), by the intrinsics and then each keyframe's parameters. `by_depth` is (N, 2K), and
    `depth_by_translation`, its own Jacobian by the translations, is (N, 2K, 3K).
    """

    residuals: np.ndarray
    by_parameters: np.ndarray
    by_depth: np.ndarray
    depth_by_translation: np.ndarray


def unproject_tracks(tracks: Tracks, intrinsics: np.ndarray, boundary_radius: float) -> np.ndarray:
    """Return the (K + 1, N, 3) unit rays of the points of `tracks` under (8,) `intrinsics`."""
    return np.asarray(_compute_rays(_unproject_points(intrinsics[None], tracks, boundary_radius))[0])


def reproject_tracks(
    structure: Structure, intrinsics: np.ndarray, boundary_radius: float, warp_parameter_count: int
) -> Reprojection:
    """Return the errors of `structure` under (8,) `intrinsics`, to first order about each observed point.

    Each keyframe has `warp_parameter_count` more parameters, of its image's horizontal shift, vertical shift and scale.
    """
    tracks, depths, perturbed = structure.tracks, structure.inverse_depths, perturb_parameters(intrinsics)
    whitening = tracks.whitening
    terms = _unproject_points(perturbed, tracks, boundary_radius)
    positions = _compute_rays([term[:, :1] for term in terms]) @ structure.rotations.mT
    positions += depths[:, None] * structure.translations[:, None]
    inverse_distances = np.einsum("...i,...i", positions, positions)[..., None] ** -0.5
    rays, aspects = positions * inverse_distances, np.exp(perturbed[:, LOG_ASPECT, None, None])
    errors = _project_vectors(np.moveaxis(rays, -1, 0), [term[:, 1:] for term in terms], aspects)
    residuals, by_intrinsics = errors[..., :1], (errors[..., 1:] - errors[..., :1]) / DIFFERENCE_STEP
    by_ray = _project_vectors(np.eye(3)[..., None, None], [term[0, 1:] for term in terms], aspects[0])
    by_position = whitening @ (by_ray - residuals * rays[0, ..., None, :]) * inverse_distances[0, ..., None]
    by_pose = [np.cross(positions[0, ..., None, :], by_position), by_position * depths[:, None, None]]
    if warp_parameter_count:
        # Scale the predicted points: scaling the observed ones would gain by shrinking their noise.
        by_scale = whitening @ (tracks.points[1:, ..., None] + residuals)
        by_pose.append(np.concatenate([whitening, by_scale], axis=3)[..., :warp_parameter_count])
    columns = [
        whitening @ residuals,
        by_position @ structure.translations[:, None, :, None],
        whitening @ by_intrinsics,
        _expand_keyframes(np.concatenate(by_pose, axis=3)),
    ]
    rows = _decorrelate_keyframes(np.concatenate(columns, axis=3), tracks)
    depth_by_translation = _decorrelate_keyframes(_expand_keyframes(by_position), tracks)
    return Reprojection(rows[..., 0], rows[..., 2:], rows[..., 1], depth_by_translation)


def _unproject_points(intrinsics: np.ndarray, tracks: Tracks, boundary_radius: float) -> list[np.ndarray]:
    """Return the cosine and sine of each point's azimuth and of its off-axis angle, and the lens's two magnifications.

    For (M, 8) `intrinsics` each is (M, K + 1, N). The magnifications are radial and tangential, in units per radian.
    """
    columns = intrinsics.T[..., None, None]
    x, y = (
        tracks.points[..., axis] - columns[READOUT] * tracks.readout_offsets[..., axis] - columns[CENTRE][axis]
        for axis in range(2)
    )
    y *= np.exp(-columns[LOG_ASPECT])
    radii, lenses = np.sqrt(x * x + y * y + 1e-12), intrinsics[:, None, :READOUT]
    angles = compute_angles(lenses, radii, boundary_radius)
    slopes = (compute_angles(lenses, radii + _RADIUS_STEP, boundary_radius) - angles) / _RADIUS_STEP
    sines = np.sin(angles)
    return [x / radii, y / radii, np.cos(angles), sines, 1 / slopes, radii / sines]


def _compute_rays(terms: Sequence[np.ndarray]) -> np.ndarray:
    cos_azimuth, sin_azimuth, cosines, sines, *_ = terms
    return np.stack([cos_azimuth * sines, sin_azimuth * sines, cosines], axis=-1)


def _project_vectors(vectors: np.ndarray, terms: Sequence[np.ndarray], aspects: np.ndarray) -> np.ndarray:
    """Return the (K, N, 2, M) image displacements for (3, M, K, N) changes of the rays that have `terms`."""
    (x, y, z), (cos_azimuth, sin_azimuth, cosines, sines, radial_scale, tangential_scale) = vectors, terms
    radial = radial_scale * ((x * cos_azimuth + y * sin_azimuth) * cosines - z * sines)
    tangential = tangential_scale * (y * cos_azimuth - x * sin_azimuth)
    horizontal = radial * cos_azimuth - tangential * sin_azimuth
    vertical = (radial * sin_azimuth + tangential * cos_azimuth) * aspects
    return np.stack([horizontal, vertical]).transpose(2, 3, 0, 1)


def _expand_keyframes(jacobians: np.ndarray) -> np.ndarray:
    """Return the block diagonal (K, N, 2, KP) form of (K, N, 2, P) `jacobians` by each keyframe's own parameters."""
    blocks = np.zeros((*jacobians.shape[:3], len(jacobians), jacobians.shape[3]))
    blocks[range(len(jacobians)), :, :, range(len(jacobians))] = jacobians
    return blocks.reshape(*jacobians.shape[:3], -1)


def _decorrelate_keyframes(columns: np.ndarray, tracks: Tracks) -> np.ndarray:
    """Return whitened (K, N, 2, P) `columns` as (N, 2K, P), without the correlation between consecutive keyframes."""
    rows = columns.swapaxes(0, 1).copy()
    rows[:, 1:] -= KEYFRAME_CORRELATION * rows[:, :-1]
    rows[:, 1:] *= tracks.is_visible.T[:, 1:, None, None] / np.sqrt(1 - KEYFRAME_CORRELATION**2)
    return rows.reshape(len(rows), -1, rows.shape[3])
