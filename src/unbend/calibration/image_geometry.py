"""Convert between the solver's parameters and one image's pixels."""

from dataclasses import dataclass

import numpy as np

from unbend.calibration.optics import BARREL, CENTRE, LENS_PARAMETERS, LOG_ASPECT, LOG_FOCAL, fit_standard_lens
from unbend.calibration.window import Window
from unbend.camera import Camera, Stretch, StretchedFrame, ValidRegion
from unbend.camera.gravity import up_from_tilt
from unbend.camera.orientation import ORIENTATION_MATRICES


@dataclass(frozen=True)
class ImageGeometry:
    """With a `stretched_frame`, the window and the solver's lines and lenses are those of the unstretched image."""

    size: tuple[int, int]
    area: ValidRegion
    window: Window
    orientation: int = 1
    stretched_frame: StretchedFrame | None = None

    @property
    def stretch(self) -> Stretch | None:
        return self.stretched_frame.stretch if self.stretched_frame else None

    @property
    def boundary_radius(self) -> float:
        """The radius of the valid region, in window units."""
        return min(1.0, self.area.circle.radius_px / self.window.unit_px) if self.area.circle else 1.0

    @property
    def aspect(self) -> float:
        """The sensor's width over its height, before the EXIF orientation."""
        return float(self.size[0] / self.size[1]) ** (-1 if self.orientation > 4 else 1)

    @property
    def scale_ratio(self) -> float:
        """The whole image's half diagonal, in window units."""
        return float(np.hypot(*self.size) / 2 / self.window.unit_px)

    def unstretch_pixels(self, pixels: np.ndarray) -> np.ndarray:
        """Return the (..., 2) positions of the image's `pixels` in the image that the solver sees."""
        return self.stretched_frame.to_sensor(pixels) if self.stretched_frame else pixels

    def stretch_pixels(self, pixels: np.ndarray) -> np.ndarray:
        """Invert `unstretch_pixels`."""
        return self.stretched_frame.from_sensor(pixels) if self.stretched_frame else pixels

    def compute_shared_to_window(self) -> np.ndarray:
        """Return the homogeneous (8, 8) affine map from a lens in shared coordinates to one in this window.

        Shared coordinates are common to a camera's images: half diagonals from the centre of the unrotated sensor.
        """
        matrix = np.eye(len(LENS_PARAMETERS) + 1)
        matrix[BARREL, BARREL] = self.scale_ratio**-2
        matrix[CENTRE, CENTRE] = self.scale_ratio * np.array(ORIENTATION_MATRICES[self.orientation])
        matrix[CENTRE, -1] = self.window.to_units((np.array(self.size) - 1) / 2)
        matrix[LOG_FOCAL, -1] = np.log(self.scale_ratio)
        if self.orientation > 4:
            matrix[LOG_FOCAL, LOG_ASPECT], matrix[LOG_ASPECT, LOG_ASPECT] = 1, -1
        return matrix

    def build_camera(self, lens: np.ndarray, tilt: np.ndarray, boundary_radius: float) -> Camera:
        """Return the camera for a (7,) `lens` in window units and a (2,) `tilt` in radians."""
        cx, cy = self.window.to_pixels(lens[CENTRE]).tolist()
        fx, fy = (np.exp([lens[LOG_FOCAL], lens[LOG_FOCAL] + lens[LOG_ASPECT]]) * self.window.unit_px).tolist()
        offsets = (self.window.to_units(self.unstretch_pixels(self.area.sample_grid(40))) - lens[CENTRE]) * (1, fx / fy)
        model = fit_standard_lens(lens, 1.02 * np.linalg.norm(offsets, axis=1).max(), boundary_radius)
        x, y, z = up_from_tilt(tilt).tolist()
        return Camera(*self.size, fx, fy, cx, cy, model, (x, y, z), self.area.circle).add_stretch(self.stretched_frame)
