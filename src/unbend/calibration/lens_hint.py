"""What a file's metadata, or an earlier estimate, states about a lens."""

from dataclasses import dataclass

import numpy as np

from unbend.camera import Camera, Stretch

# Of the log off-axis angles. Stabilisation varies the crop, which scales them all; units of one model differ far less.
CROP_STD, SHAPE_STD = 0.02, 0.003


@dataclass(frozen=True)
class LensHint:
    """A `stretch` to assume, and the off-axis `angles` in radians at `radii` in half diagonals, before the stretch.

    `shape_std` is that of the log angles, apart from their common scale.
    """

    stretch: Stretch | None = None
    radii: tuple[float, ...] = ()
    angles: tuple[float, ...] = ()
    shape_std: float = SHAPE_STD

    @classmethod
    def from_camera(cls, camera: Camera) -> LensHint:
        """Return the hint that states only the stretch of `camera`."""
        frame = camera.stretched_frame
        return cls(frame.stretch if frame else None)

    def whiten_errors(self, angles: np.ndarray) -> np.ndarray:
        """Return the errors of a lens's (..., N) `angles` at `radii`, as approximately standard normal values."""
        errors = np.log(np.maximum(angles, 1e-6) / self.angles)
        crop_errors = errors.mean(axis=-1, keepdims=True)
        return (errors - crop_errors) / self.shape_std + crop_errors / (CROP_STD * np.sqrt(len(self.angles)))
