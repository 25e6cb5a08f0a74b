"""Random cameras within each paper's own lens model. Both papers put the principal point at the image's centre."""

from typing import Any

import numpy as np

from unbend.camera import Brown, Camera, KannalaBrandt, RadialLens
from unbend.camera.gravity import up_from_angles

# From 4% of barrel in the corners to an image that is about half blank once rectified.
ROP_CORNER_DEG = (20, 70)
# k2, k3 and k4 over k1: as far as an equisolid lens departs from an equidistant one, and small enough to stay
# monotonic.
ROP_TERM_LIMITS = (0.04, 0.01, 0.003)
# With a wider view, the corners of a wide frame would exceed the monotonic range of some of these lenses.
LOPEZ_VFOV_DEG = (35, 75)
LOPEZ_K1 = (-0.4, 0.0)
MAX_ROLL_DEG, MAX_PITCH_DEG = 20, 25


def draw_rop_camera(rng: np.random.Generator, width: int, height: int) -> Camera:
    """Draw a camera as in ROP 4.1: equation 1 with four terms."""
    corner_angle = np.radians(rng.uniform(*ROP_CORNER_DEG))
    lens = KannalaBrandt((*(rng.uniform(-1, 1, 3) * ROP_TERM_LIMITS), 0))
    return _draw_centred_camera(
        rng, width, height, np.hypot(width, height) / 2 / float(lens.compute_radius(corner_angle)), lens
    )


def compute_polynomial_terms(camera: Camera) -> np.ndarray:
    """Return k1..k4 of equation 1, with the radius in half diagonals."""
    return camera.fx / (np.hypot(camera.width, camera.height) / 2) * np.array([1, *camera.radial_lens.dist[:3]])


def draw_lopez_camera(rng: np.random.Generator, width: int, height: int) -> Camera:
    focal_px = height / 2 / np.tan(np.radians(rng.uniform(*LOPEZ_VFOV_DEG)) / 2)
    k1 = rng.uniform(*LOPEZ_K1)
    return _draw_centred_camera(rng, width, height, focal_px, Brown((k1, compute_k2(k1), 0, 0)))


def compute_k2(k1: Any) -> Any:
    """Evaluate the curve that López et al. fitted to real cameras, which leaves one distortion parameter to predict."""
    return 0.019 * k1 + 0.805 * k1**2


def _draw_centred_camera(
    rng: np.random.Generator, width: int, height: int, focal_px: float, lens: RadialLens
) -> Camera:
    x, y, z = up_from_angles(rng.uniform(-MAX_ROLL_DEG, MAX_ROLL_DEG), rng.uniform(-MAX_PITCH_DEG, MAX_PITCH_DEG))
    return Camera(width, height, focal_px, focal_px, (width - 1) / 2, (height - 1) / 2, lens, (x, y, z))
