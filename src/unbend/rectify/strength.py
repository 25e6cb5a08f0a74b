"""Partial correction of a lens."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from unbend.camera import Brown, Camera, Lens, RadialLens
from unbend.camera.lenses import TABLE_SIZE
from unbend.rectify.blended_lens import BlendedLens
from unbend.rectify.usable_angle import compute_usable_angle

# Each step shrinks the error by the slope of a lens's decentring, which is below a tenth.
DECENTRING_STEPS = 8


def scale_correction(camera: Camera, strength: float) -> Camera:
    """Return the camera whose full correction is `strength` times `camera`'s. At 0 it is a square-pixel pinhole."""
    if strength == 1:
        return camera
    focal = np.sqrt(camera.fx * camera.fy)
    squeeze = (camera.fx / focal) ** strength
    lens: Lens = Brown()
    if strength and isinstance(camera.lens, RadialLens):
        lens = PartialLens(base_lens=camera.lens, strength=strength)
    elif strength:
        lens = BlendedLens(camera.lens, strength)
    return replace(camera, fx=focal * squeeze, fy=focal / squeeze, lens=lens)


@dataclass(frozen=True)
class PartialLens(RadialLens):
    """Gives each pixel an angle between a pinhole's and `base_lens`'s.

    Blending angles keeps every pixel and stays finite past 180°, which blending positions does not.
    """

    dist: tuple[float, ...] = ()
    base_lens: RadialLens = field(default_factory=Brown)
    strength: float = 1.0

    term_counts = (0,)
    angle_limit = np.pi

    def compute_radius(self, angle: np.ndarray) -> np.ndarray:
        return self.base_lens.compute_radius(np.interp(angle, *self._angles))

    def unproject(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rays, valid = super().unproject(points)
        centred = points
        for _ in range(DECENTRING_STEPS):
            residual = np.where(valid[..., None], points - self.project(rays)[0], 0)
            if not (np.abs(residual) > 1e-8).any():
                break
            centred = centred + residual
            rays, valid = super().unproject(centred)
        return rays, valid

    def reorient(self, matrix: np.ndarray) -> PartialLens:
        return replace(self, base_lens=self.base_lens.reorient(matrix))

    def project_polar(self, direction: np.ndarray, angle: np.ndarray) -> np.ndarray:
        base_angle = np.interp(angle, *self._angles)
        centred = direction * self.base_lens.compute_radius(base_angle)[..., None]
        return centred + self.strength * (self.base_lens.project_polar(direction, base_angle) - centred)

    @cached_property
    def _angles(self) -> tuple[np.ndarray, np.ndarray]:
        """The angles of this lens and of `base_lens` for the same pixels, over the range where both increase."""
        base_angles = np.linspace(0, compute_usable_angle(self.base_lens), TABLE_SIZE)
        blended_angles = self.strength * base_angles + (1 - self.strength) * np.arctan(
            self.base_lens.compute_radius(base_angles)
        )
        is_increasing = np.logical_and.accumulate(np.diff(blended_angles, prepend=-1) > 0)
        return blended_angles[is_increasing], base_angles[is_increasing]
