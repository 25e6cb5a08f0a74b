"""The prior on a lens, independent of the scene: statistics of real lenses, the image circle, metadata and motion."""

from dataclasses import dataclass

import numpy as np

from unbend.calibration.lens_hint import LensHint
from unbend.calibration.line_likelihood import compute_student_density
from unbend.calibration.motion.term import MotionTerm
from unbend.calibration.optics import (
    BARREL,
    CENTRE,
    CORRECTIONS,
    LOG_ASPECT,
    LOG_FOCAL,
    compute_angles,
    compute_cubic_term,
)
from unbend.calibration.scene import Quadratic, compute_student_cost, linearise_student_cost, perturb_parameters

# The distance of a complete image circle's centre from the principal point, in half diagonals. Corner arcs alone are
# less accurate.
CIRCLE_CENTRE_STD = 0.006
# Circular fisheyes are specified as 180° to 200°, and the detected boundary lies slightly inside that.
BOUNDARY_ANGLE, BOUNDARY_ANGLE_STD = np.radians(91), np.radians(6)
# Other circles are field stops, as in an endoscope, or round crops. This is their density relative to the peak.
FIELD_STOP_DENSITY = 0.03
# The same for a header that was copied to a cropped or corrected clip, which bounds its cost at 7 nats.
FALSE_HEADER_DENSITY = 0.001
# EXIF rounds the focal length, and crops and adapted lenses make it an outlier in about a quarter of images.
HINT_STD, HINT_OUTLIER_FRACTION = 0.03, 0.25
# Strongly distorting lenses are designed near the equidistant projection, whose cubic term is 0.
CUBIC_MEAN, CUBIC_STD = 0.02, 0.06
# Of the correction terms: for any lens, for a bent one, and for a 180° one, where high powers matter.
CORRECTION_STDS = (0.004, 0.02, 0.06)
# The pixel aspect ratio of analogue video is up to 10% from 1.
ASPECT_STD, SQUEEZE_STD = 0.06, 0.3
# Real pincushion is 1% to 2%. More indicates a curved object, such as a road or a cable, however many lines agree.
PINCUSHION_STD, FLAT_PORT_STD, GAUSSIAN_DOF = 0.01, 0.2, 1000


@dataclass(frozen=True)
class LensPrior:
    """Lengths are in window units. `barrel` is an initial estimate, which scales the correction terms' std."""

    boundary_radius: float
    circle_centre: np.ndarray | None = None
    log_focal_hint: float | None = None
    barrel: float = 0.0
    log_aspect: float = 0.0  # The expected log(fy / fx).
    is_aspect_known: bool = False
    is_squeezed: bool = False
    allows_pincushion: bool = False
    lens_hint: LensHint | None = None  # One that has angles.
    half_diagonal: float = 1.0  # Of the whole image, which is the unit of the hint's radii.
    motion: MotionTerm | None = None

    def linearise_cost(self, lens: np.ndarray) -> Quadratic:
        """Return the negative log prior of a (7,) `lens`, with its gradient and Hessian."""
        lenses = perturb_parameters(lens)
        boundary_distortion = abs(self.barrel) * self.boundary_radius**2
        distortion_factor = np.tanh(boundary_distortion / 0.3)
        total = linearise_student_cost(
            lenses[:, CORRECTIONS] / np.dot(CORRECTION_STDS, (1, distortion_factor, min(boundary_distortion, 1) ** 2)),
            4,
        )
        total += linearise_student_cost(
            (compute_cubic_term(lenses)[:, None] - CUBIC_MEAN) / CUBIC_STD, 6, distortion_factor**2
        )
        aspect_std = SQUEEZE_STD if self.is_squeezed else ASPECT_STD
        total += linearise_student_cost((lenses[:, LOG_ASPECT, None] - self.log_aspect) / aspect_std, 10)
        total += linearise_student_cost(self._compute_pincushion_errors(lenses), GAUSSIAN_DOF)
        if self.circle_centre is not None:
            centre_std = CIRCLE_CENTRE_STD * np.interp(self.boundary_radius, (0.7, 0.85), (1, 4))
            total += linearise_student_cost((lenses[:, CENTRE] - self.circle_centre) / centre_std, 2)
            errors = self._compute_boundary_errors(lenses)
            cost, weight = _compute_boundary_cost(errors[0])
            total += Quadratic.from_residuals(float(cost), errors, weight)
        if self.log_focal_hint is not None:
            cost, weight = self.compute_hint_cost(lens)
            total += Quadratic.from_residuals(float(cost), lenses[:, LOG_FOCAL, None] - self.log_focal_hint, weight)
        if self.lens_hint:
            errors = self._compute_header_errors(lenses)
            cost, weight = _compute_boundary_cost(errors[0], FALSE_HEADER_DENSITY)
            total += Quadratic.from_residuals(float(cost), errors, weight)
        return total + self.motion.linearise_cost(lens) if self.motion else total

    def compute_bend_cost(self, lenses: np.ndarray) -> np.ndarray:
        """Return the terms of the cost that discriminate between coarse (..., 7) `lenses`."""
        cost = compute_student_cost(self._compute_pincushion_errors(lenses), GAUSSIAN_DOF)[0]
        return (
            cost
            if self.circle_centre is None
            else cost + _compute_boundary_cost(self._compute_boundary_errors(lenses))[0]
        )

    def compute_hint_cost(self, lenses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the cost of (..., 7) `lenses` under the focal length hint, and its least-squares weight.

        The cost is bounded, so that lines can override the hint. A bent lens's stated focal length is less accurate.
        """
        if self.log_focal_hint is None:
            return np.zeros(lenses.shape[:-1]), np.zeros(lenses.shape[:-1])
        variance = (HINT_STD + 0.3 * abs(self.barrel)) ** 2
        inlier_density, weight = compute_student_density(
            lenses[..., LOG_FOCAL] - self.log_focal_hint, np.array(variance)
        )
        inlier_density, outlier_density = (1 - HINT_OUTLIER_FRACTION) * inlier_density, HINT_OUTLIER_FRACTION * 0.4
        return -np.log(inlier_density + outlier_density), weight * inlier_density / (inlier_density + outlier_density)

    def compute_header_gain(self, lens: np.ndarray, reference: np.ndarray) -> float:
        """Return the nats by which `lens_hint` favours the (7,) `lens` over `reference`, or 0 without a hint."""
        if not self.lens_hint:
            return 0.0
        errors = self._compute_header_errors(np.stack([lens, reference]))
        return float(np.diff(_compute_boundary_cost(errors, FALSE_HEADER_DENSITY)[0])[0])

    def _compute_header_errors(self, lenses: np.ndarray) -> np.ndarray:
        assert self.lens_hint
        radii = self.half_diagonal * np.array(self.lens_hint.radii)
        return self.lens_hint.whiten_errors(compute_angles(lenses, radii, self.boundary_radius))

    def _compute_boundary_errors(self, lenses: np.ndarray) -> np.ndarray:
        return (
            compute_angles(lenses, np.array([self.boundary_radius]), self.boundary_radius) - BOUNDARY_ANGLE
        ) / BOUNDARY_ANGLE_STD

    def _compute_pincushion_errors(self, lenses: np.ndarray) -> np.ndarray:
        return np.minimum(lenses[..., BARREL, None], 0) / (FLAT_PORT_STD if self.allows_pincushion else PINCUSHION_STD)


def _compute_boundary_cost(
    errors: np.ndarray, outlier_density: float = FIELD_STOP_DENSITY
) -> tuple[np.ndarray, np.ndarray]:
    """Return the cost of whitened angle `errors`, which `outlier_density` bounds, and their least-squares weight."""
    cost, weight = compute_student_cost(errors, 4)
    density = np.exp(-cost)
    return -np.log(density + outlier_density), weight * density / (density + outlier_density)
