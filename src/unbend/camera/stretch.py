"""GoPro's non-radial stretches of a 4:3 or 8:7 sensor image to a 16:9 frame, and the lens that includes one."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from unbend.camera.lenses import Lens, RadialLens
from unbend.camera.valid_region import ValidRegion
from unbend.errors import UnbendError

# GoPro's names for the monomials of x and of y, in the order of Gyroflow's `digital_lens_params`.
X_MONOMIALS = ("x1", "x3", "x5", "x7", "x9", "x11", "x13", "x1y2")
Y_MONOMIALS = ("y1", "y3", "y5", "y1x2", "y3x2", "y1x4")
TERM_COUNT = len(X_MONOMIALS) + len(Y_MONOMIALS) + 1  # The last term is the ratio of the two aspect ratios.
MODE_TERMS = {
    "superview": (
        *(1.2100393, -1.2758402, 1.7751845, 0, 0, 0, 0, 0),
        *(0.9364505, 0.4465308, -0.7683315, -0.3574087, 1.1584653, 0.3529348),
        4 / 3,
    ),
    "hyperview": (
        *(1.5805143, -8.1668825, 74.5198746, -451.5002441, 1551.2922363, -2735.5422363, 1923.1572266, -0.1086027),
        *(1.0238225, -0.1025671, 0, -0.2639930, 0, 0.2979266),
        14 / 9,
    ),
}
HERO6_MODE, POLYNOMIAL_MODE = "superview-hero6", "polynomial"
MODES = (*MODE_TERMS, HERO6_MODE, POLYNOMIAL_MODE)
MAX_NEWTON_STEPS, TOLERANCE, DIFFERENCE_STEP = 20, 1e-11, 1e-7  # In frame widths and heights.
# The range of a valid stretch's slope along each axis, and the limit on its slope across. HyperView's are 0.3 to 1.03.
MIN_SLOPE, MAX_SLOPE, MAX_SHEAR = 0.15, 2.0, 0.25


@dataclass(frozen=True)
class Stretch:
    """A mapping between the recorded frame and the sensor image, centred in it at about the same height.

    Coordinates run from -0.5 to 0.5 along the recorded frame's long side, then its short side. `mode` is one of
    `MODES`; only "polynomial" has `terms`, `TERM_COUNT` of them.
    """

    mode: str
    terms: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        if self.mode not in MODES:
            raise UnbendError(f"the stretch's mode must be one of {', '.join(MODES)}, not {self.mode[:40]!r}")
        expected_count = TERM_COUNT if self.mode == POLYNOMIAL_MODE else 0
        if len(self.terms) != expected_count:
            raise UnbendError(f"the stretch {self.mode!r} takes {expected_count} terms, not {len(self.terms)}")
        if self.terms and not self._is_invertible():
            raise UnbendError("the stretch's terms describe no invertible mapping of the frame")

    @classmethod
    def from_terms(cls, terms: tuple[float, ...]) -> Stretch:
        """Return the named mode whose terms equal `terms` to four digits, or else a polynomial one."""
        for mode, mode_terms in MODE_TERMS.items():
            if len(terms) == TERM_COUNT and np.allclose(terms, mode_terms, rtol=1e-4, atol=1e-4):
                return cls(mode)
        return cls(POLYNOMIAL_MODE, terms)

    def to_sensor(self, points: np.ndarray) -> np.ndarray:
        """Return the (..., 2) sensor coordinates of recorded `points`. It extrapolates linearly outside the frame."""
        clamped = points.clip(-0.5, 0.5)
        return self._evaluate(clamped) + (points - clamped) * self._edge_slopes

    def from_sensor(self, points: np.ndarray) -> np.ndarray:
        """Return the (..., 2) recorded coordinates of sensor `points`, by Newton's method."""
        recorded = np.array(points, float)
        for _ in range(MAX_NEWTON_STEPS):
            current = self.to_sensor(recorded)
            residuals = points - current
            if not (np.abs(residuals) > TOLERANCE).any():
                break
            (a, c), (b, d) = (np.moveaxis(column, -1, 0) for column in self._differentiate(recorded, current))
            dx, dy = residuals[..., 0], residuals[..., 1]
            recorded += np.stack([d * dx - b * dy, a * dy - c * dx], axis=-1) / (a * d - b * c)[..., None]
        return recorded

    def _differentiate(self, points: np.ndarray, values: np.ndarray) -> list[np.ndarray]:
        return [(self.to_sensor(points + step) - values) / DIFFERENCE_STEP for step in DIFFERENCE_STEP * np.eye(2)]

    def _evaluate(self, points: np.ndarray) -> np.ndarray:
        u, v = points[..., 0], points[..., 1]
        if self.mode == HERO6_MODE:
            u = u * (1 - 0.48 * abs(u))
            return 0.943396 * np.stack([u * (1 + 0.157895 * abs(u)), v * (1 + 0.12 * abs(v))], axis=-1)
        *x_terms, x_cross, y1, y3, y5, y1_u2, y3_u2, y1_u4, aspect_factor = self.terms or MODE_TERMS[self.mode]
        u2, v2 = u * u, v * v
        x_scale = np.polyval(np.trim_zeros(x_terms, "b")[::-1], u2) + x_cross * v2
        y_scale = y1 + v2 * (y3 + y5 * v2) + u2 * (y1_u2 + y3_u2 * v2 + y1_u4 * u2)
        return np.stack([u * x_scale / aspect_factor, v * y_scale], axis=-1)

    @cached_property
    def _edge_slopes(self) -> np.ndarray:
        edges, step = 0.5 * np.eye(2), DIFFERENCE_STEP * np.eye(2)
        return np.diag(self._evaluate(edges) - self._evaluate(edges - step)) / DIFFERENCE_STEP

    def _is_invertible(self) -> bool:
        points = np.mgrid[0:0.499:33j, 0:0.499:9j].T
        with np.errstate(all="ignore"):
            jacobians = np.stack(self._differentiate(points, self.to_sensor(points)), axis=-1)
        slopes, shears = jacobians[..., [0, 1], [0, 1]], jacobians[..., [0, 1], [1, 0]]
        is_bounded = (slopes > MIN_SLOPE) & (slopes < MAX_SLOPE) & (abs(shears) < MAX_SHEAR)
        return bool(is_bounded.all() and (slopes.prod(axis=-1) > 2 * abs(shears.prod(axis=-1))).all())


@dataclass(frozen=True)
class StretchedFrame:
    """A `stretch` of the rectangle with this `centre` and `size`, in any unit. Its long side is x unless transposed."""

    stretch: Stretch
    centre: tuple[float, float]
    size: tuple[float, float]
    is_transposed: bool = False

    @classmethod
    def from_area(cls, stretch: Stretch, area: ValidRegion) -> StretchedFrame:
        """Return the frame that covers the box of `area`, in pixels. A portrait box is transposed."""
        width, height = area.right - area.left, area.bottom - area.top
        return cls(stretch, (area.left + width / 2, area.top + height / 2), (width, height), height > width)

    def to_sensor(self, points: np.ndarray) -> np.ndarray:
        """Return the (..., 2) positions that recorded `points` have without the stretch."""
        return self._denormalise(self.stretch.to_sensor(self._normalise(points)))

    def from_sensor(self, points: np.ndarray) -> np.ndarray:
        """Return the (..., 2) recorded positions of unstretched `points`."""
        return self._denormalise(self.stretch.from_sensor(self._normalise(points)))

    def transform(self, scale: tuple[float, float], offset: tuple[float, float]) -> StretchedFrame:
        """Return this frame in the coordinates `scale` * (x, y) + `offset`."""
        centre, size = np.multiply(self.centre, scale) + offset, np.multiply(self.size, scale)
        return replace(self, centre=tuple(centre.tolist()), size=tuple(size.tolist()))

    def _normalise(self, points: np.ndarray) -> np.ndarray:
        return ((points - self.centre) / self.size)[..., :: -1 if self.is_transposed else 1]

    def _denormalise(self, points: np.ndarray) -> np.ndarray:
        return points[..., :: -1 if self.is_transposed else 1] * self.size + self.centre


@dataclass(frozen=True)
class StretchedLens(Lens):
    """`base`, followed by a stretch. `frame` is at unit focal length, so a resize or a crop leaves it unchanged."""

    base: RadialLens
    frame: StretchedFrame

    def project(self, rays: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        points, valid = self.base.project(rays)
        return self.frame.from_sensor(points), valid

    def unproject(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.base.unproject(self.frame.to_sensor(points))

    def reorient(self, matrix: np.ndarray) -> StretchedLens:
        # Every stretch is symmetric about both axes, so a reflection only moves the centre.
        centre, size = tuple((matrix @ self.frame.centre).tolist()), tuple((abs(matrix) @ self.frame.size).tolist())
        is_transposed = self.frame.is_transposed != bool(matrix[0, 1])
        return StretchedLens(
            self.base.reorient(matrix), StretchedFrame(self.frame.stretch, centre, size, is_transposed)
        )
