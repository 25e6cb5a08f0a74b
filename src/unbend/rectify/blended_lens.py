"""A partial correction of a lens that is not radially symmetric."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from unbend.camera import Lens
from unbend.rectify.usable_angle import compute_usable_angle

MAX_NEWTON_STEPS = 20
TOLERANCE_RAD = 1e-9
DIFFERENCE_STEP_RAD = 1e-6


@dataclass(frozen=True)
class BlendedLens(Lens):
    """Gives each point the ray that is interpolated by `strength` between a pinhole's and `lens`'s.

    Rays are blended as angle vectors, whose direction is the azimuth and whose length is the angle off axis.
    """

    lens: Lens
    strength: float

    def unproject(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rays, valid = self.lens.unproject(points)
        return _to_rays(self._blend_angles(_to_angle_vectors(rays), points)), valid

    def project(self, rays: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Inverts `unproject` by Newton's method, over the angle vectors of `lens`."""
        targets = _to_angle_vectors(rays)
        vectors = self._clamp_angles(targets)
        offsets = DIFFERENCE_STEP_RAD * np.array([[0, 0], [1, 0], [0, 1]])
        for _ in range(MAX_NEWTON_STEPS):
            trials = vectors[..., None, :] + offsets
            points = self.lens.project(_to_rays(trials))[0]
            blended = self._blend_angles(trials, points)
            residuals = targets - blended[..., 0, :]
            jacobians = (blended[..., 1:, :] - blended[..., :1, :]).mT / DIFFERENCE_STEP_RAD
            updated = self._clamp_angles(vectors + np.linalg.solve(jacobians, residuals[..., None])[..., 0])
            if not (np.abs(updated - vectors) > TOLERANCE_RAD).any():
                break
            vectors = updated
        return points[..., 0, :], np.abs(residuals).max(axis=-1) < DIFFERENCE_STEP_RAD

    def reorient(self, matrix: np.ndarray) -> BlendedLens:
        return replace(self, lens=self.lens.reorient(matrix))

    def _blend_angles(self, vectors: np.ndarray, points: np.ndarray) -> np.ndarray:
        pinhole_rays = np.concatenate([points, np.ones_like(points[..., :1])], axis=-1)
        return self.strength * vectors + (1 - self.strength) * _to_angle_vectors(pinhole_rays)

    def _clamp_angles(self, vectors: np.ndarray) -> np.ndarray:
        return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True) / self._usable_angle, 1)

    @cached_property
    def _usable_angle(self) -> float:
        return compute_usable_angle(self.lens)


def _to_angle_vectors(rays: np.ndarray) -> np.ndarray:
    radius = np.linalg.norm(rays[..., :2], axis=-1, keepdims=True)
    return rays[..., :2] * np.arctan2(radius, rays[..., 2:]) / np.maximum(radius, 1e-30)


def _to_rays(vectors: np.ndarray) -> np.ndarray:
    angle = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return np.concatenate([vectors * np.sinc(angle / np.pi), np.cos(angle)], axis=-1)
