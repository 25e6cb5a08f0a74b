"""lensfun's model of a lens at one focal length: an ideal projection, followed by a radial polynomial."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from unbend.camera.camera import FULL_FRAME_DIAGONAL_MM
from unbend.camera.lenses import evaluate_even_polynomial
from unbend.camera_files.sampling import compute_off_axis_angle, scale_to_radius

# By <type>: the radius of a ray, in focal lengths.
PROJECTIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "rectilinear": lambda angle: np.where(angle < np.pi / 2, np.tan(angle), np.nan),
    "fisheye": lambda angle: angle,
    "equisolid": lambda angle: 2 * np.sin(angle / 2),
    "stereographic": lambda angle: 2 * np.tan(angle / 2),
    "orthographic": np.sin,
    "fisheye_thoby": lambda angle: 1.47 * np.sin(0.713 * angle),
}
# For the fisheye types that are exported: the angle of a radius in focal lengths, or NaN past its range.
INVERSE_PROJECTIONS: dict[str, Callable[[float], float]] = {
    "fisheye": lambda radius: radius,
    "equisolid": lambda radius: 2 * math.asin(radius / 2) if radius <= 2 else math.nan,
    "stereographic": lambda radius: 2 * math.atan(radius / 2),
}
TERM_NAMES = {"ptlens": ("a", "b", "c"), "poly5": ("k1", "k2"), "poly3": ("k1",), "none": ()}


@dataclass(frozen=True)
class Profile:
    """`crop_factor` and `aspect` describe the calibration's sensor; `centre` is in half short sides."""

    projection: str
    model: str
    terms: tuple[float, ...]
    focal_mm: float
    crop_factor: float
    aspect: float
    centre: tuple[float, float] = (0.0, 0.0)

    @property
    def unit_mm(self) -> float:
        """A radius of 1 in the polynomial: half the short side of the calibration's sensor."""
        return FULL_FRAME_DIAGONAL_MM / 2 / self.crop_factor / float(np.hypot(self.aspect, 1))

    @property
    def centre_scale(self) -> float:
        """The polynomial's slope at the centre, which converts `focal_mm` to lensfun's "real" focal length."""
        return 1.0 if self.model == "poly5" else 1 - sum(self.terms)

    def compute_fov_deg(self) -> float:
        """Return a fisheye's <field_of_view>: that of its ideal projection across the sensor's long side."""
        return 2 * math.degrees(INVERSE_PROJECTIONS[self.projection](self.unit_mm * self.aspect / self.focal_mm))

    def project(self, rays: np.ndarray, size: tuple[int, int], crop_factor: float) -> np.ndarray:
        """Return (..., 2) pixels for (..., 3) `rays`, in an image of `size` (width, height) at `crop_factor`."""
        radius = PROJECTIONS[self.projection](compute_off_axis_angle(rays)) * self.focal_mm / self.unit_mm
        if self.model == "ptlens":
            radius = radius * np.polyval([*self.terms, self.centre_scale], radius)
        else:
            radius = radius * (evaluate_even_polynomial(radius**2, self.terms) + self.centre_scale - 1)
        spans = np.array(size) - 1.0  # lensfun measures between the centres of the outermost pixels.
        unit_px = self.unit_mm * np.hypot(*spans) * crop_factor / FULL_FRAME_DIAGONAL_MM
        return scale_to_radius(rays, radius * unit_px) + (spans + np.multiply(self.centre, spans.min())) / 2
