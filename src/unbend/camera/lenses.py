"""Lens models: mappings between rays and the image plane at unit focal length."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from unbend.errors import UnbendError

# Steps of under 0.05°: the interpolated inverse then converges in one Newton step.
TABLE_SIZE = 4096
# Unprojection has converged at this reprojection error: 0.01 px at a focal length of 10,000.
PLANE_TOLERANCE = 1e-6


def evaluate_even_polynomial(squared: Any, terms: Sequence[Any]) -> Any:
    """Return 1 + k1·x² + k2·x⁴ + … for `squared` = x² and `terms` = (k1, k2, …), as NumPy arrays or torch tensors."""
    total = 0 * squared
    for term in reversed(terms):
        total = (total + term) * squared
    return 1 + total


def compute_kannala_brandt_radius(angle: Any, dist: Sequence[Any]) -> Any:
    """Return ROP's equation 1 divided by the focal length, for the off-axis `angle` in radians and `dist` = k1..k4."""
    return angle * evaluate_even_polynomial(angle * angle, dist)


class Lens(ABC):
    """An invertible function from rays (x right, y down, z forward) to the image plane at unit focal length.

    Where they are invalid, results must still be finite and continuous: samplers interpolate them.
    """

    @abstractmethod
    def project(self, rays: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return (..., 2) plane points for (..., 3) rays of any length, and a (...) mask of the valid ones."""

    @abstractmethod
    def unproject(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return (..., 3) unit rays for (..., 2) plane points, and a (...) mask of the valid ones."""

    @abstractmethod
    def reorient(self, matrix: np.ndarray) -> Lens:
        """Return the lens of the image once `matrix`, a (2, 2) quarter rotation or reflection, is applied to it."""


@dataclass(frozen=True)
class RadialLens(Lens):
    """A lens whose radius increases with the off-axis angle up to a turning point, with optional small decentring."""

    dist: tuple[float, ...]

    model: ClassVar[str]
    term_counts: ClassVar[tuple[int, ...]]
    angle_limit: ClassVar[float]

    def __post_init__(self) -> None:
        object.__setattr__(self, "dist", tuple(float(term) for term in self.dist))
        if len(self.dist) not in self.term_counts:
            counts = " or ".join(map(str, self.term_counts))
            raise UnbendError(f"'dist' has {len(self.dist)} terms, but model '{self.model}' takes {counts}")
        if not np.isfinite(self.dist).all():
            raise UnbendError(f"'dist' must contain only finite numbers, not {self.dist}")

    @abstractmethod
    def compute_radius(self, angle: np.ndarray) -> np.ndarray:
        """Return the (...) radii in focal lengths of rays at the (...) off-axis `angle` in radians."""

    @property
    def max_angle(self) -> float:
        """The turning point in radians. Beyond it the model is not invertible."""
        return float(self._table[0][-1])

    @property
    def max_radius(self) -> float:
        return float(self._table[1][-1])

    def project(self, rays: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Implement `Lens.project`. Invalid rays are clamped to the turning point."""
        axis_distance = np.hypot(rays[..., 0], rays[..., 1])
        angle = np.arctan2(axis_distance, rays[..., 2])
        clamped_angle = np.minimum(angle, self.max_angle)
        direction = rays[..., :2] / np.maximum(axis_distance, 1e-30)[..., None]
        return self.project_polar(direction, clamped_angle), angle < self.max_angle

    def unproject(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Implement `Lens.unproject`. Invalid points are clamped to the turning point."""
        angles, radii = self._table
        radius = np.hypot(points[..., 0], points[..., 1])
        angle = np.interp(radius, radii, angles)
        slope = np.interp(angle, (angles[1:] + angles[:-1]) / 2, np.diff(radii) / np.diff(angles))
        step = np.clip((radius - self.compute_radius(angle)) / slope, -angles[1], angles[1])
        angle = np.clip(angle + step, 0, self.max_angle)
        lateral = points * (np.sin(angle) / np.maximum(radius, 1e-30))[..., None]
        return np.concatenate([lateral, np.cos(angle)[..., None]], axis=-1), radius < self.max_radius

    def reorient(self, matrix: np.ndarray) -> RadialLens:
        return self

    def project_polar(self, direction: np.ndarray, angle: np.ndarray) -> np.ndarray:
        """Return (..., 2) plane points for (..., 2) unit `direction` and (...) unclamped `angle` in radians."""
        return direction * self.compute_radius(angle)[..., None]

    @cached_property
    def _table(self) -> tuple[np.ndarray, np.ndarray]:
        angles = np.linspace(0, self.angle_limit, TABLE_SIZE)
        with np.errstate(all="ignore"):
            radii = self.compute_radius(angles)
            non_increasing = np.flatnonzero(~(np.diff(radii) > 0) | ~np.isfinite(radii[1:]))
        end = non_increasing[0] + 1 if len(non_increasing) else TABLE_SIZE
        if end < 3:
            raise UnbendError("'dist' describes a lens whose radius does not increase from its centre")
        return angles[:end], radii[:end]


@dataclass(frozen=True)
class KannalaBrandt(RadialLens):
    """OpenCV's fisheye model with terms k1..k4, here valid past 90°."""

    model = "opencv_fisheye"
    term_counts = (4,)
    angle_limit = np.pi

    def compute_radius(self, angle: np.ndarray) -> np.ndarray:
        return compute_kannala_brandt_radius(angle, self.dist)

    @classmethod
    def fit(cls, angles: np.ndarray, radii: np.ndarray) -> KannalaBrandt:
        """Return the least-squares lens for (N,) off-axis `angles` in radians and (N,) `radii` in focal lengths."""
        return cls(tuple(np.linalg.lstsq(angles[:, None] ** [3, 5, 7, 9], radii - angles, rcond=None)[0]))


@dataclass(frozen=True)
class Brown(RadialLens):
    """OpenCV's standard model: k1, k2, p1, p2[, k3[, k4, k5, k6[, s1..s4[, τx, τy]]]]."""

    dist: tuple[float, ...] = (0.0, 0.0, 0.0, 0.0)

    model = "opencv"
    term_counts = (4, 5, 8, 12, 14)
    angle_limit = np.radians(89)

    def __post_init__(self) -> None:
        super().__post_init__()
        if any(self.dist[12:]):
            raise UnbendError("'dist' describes a tilted sensor (terms 13 and 14), which unbend does not support")

    def compute_radius(self, angle: np.ndarray) -> np.ndarray:
        k1, k2, _, _, k3, k4, k5, k6 = self._terms[:8]
        tangent = np.tan(angle)
        return (
            tangent
            * evaluate_even_polynomial(tangent**2, (k1, k2, k3))
            / evaluate_even_polynomial(tangent**2, (k4, k5, k6))
        )

    def unproject(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rays, valid = super().unproject(points)
        if not self._is_decentred:
            return rays, valid
        for _ in range(30):  # The shift is small and smooth, so this converges except near the turning point.
            rays, valid = super().unproject(points - self._compute_decentring(rays[..., :2] / rays[..., 2:]))
            has_converged = np.abs(self.project(rays)[0] - points).max(axis=-1) < PLANE_TOLERANCE
            if (has_converged | ~valid).all():
                break
        return rays, valid & has_converged

    def project_polar(self, direction: np.ndarray, angle: np.ndarray) -> np.ndarray:
        points = super().project_polar(direction, angle)
        return points + self._compute_decentring(direction * np.tan(angle)[..., None]) if self._is_decentred else points

    def reorient(self, matrix: np.ndarray) -> Brown:
        terms = np.array(self._terms)
        for indices in ([3, 2], [8, 10], [9, 11]):  # (p2, p1), (s1, s3) and (s2, s4) each transform as a vector.
            terms[indices] = matrix @ terms[indices]
        return Brown(tuple(terms[: len(self.dist)]))

    def _compute_decentring(self, undistorted: np.ndarray) -> np.ndarray:
        """Return the (..., 2) tangential and thin-prism shift of the plane points `undistorted`."""
        (p1, p2), (s1, s2, s3, s4) = self._terms[2:4], self._terms[8:12]
        x, y = undistorted[..., 0], undistorted[..., 1]
        r2 = x * x + y * y
        dx = 2 * p1 * x * y + p2 * (r2 + 2 * x * x) + r2 * (s1 + s2 * r2)
        dy = 2 * p2 * x * y + p1 * (r2 + 2 * y * y) + r2 * (s3 + s4 * r2)
        return np.stack([dx, dy], axis=-1)

    @property
    def _terms(self) -> tuple[float, ...]:
        return self.dist + (0.0,) * (14 - len(self.dist))

    @property
    def _is_decentred(self) -> bool:
        return any(self._terms[2:4] + self._terms[8:])


LENS_MODELS: dict[str, type[RadialLens]] = {lens.model: lens for lens in (KannalaBrandt, Brown)}
