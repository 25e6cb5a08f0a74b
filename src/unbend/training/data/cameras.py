"""Random cameras that cover the range of real ones."""

from collections.abc import Callable

import numpy as np

from unbend.camera import Brown, Camera, ImageCircle, KannalaBrandt, RadialLens
from unbend.camera.gravity import up_from_angles

# A lens, the off-axis angle at its boundary, and that boundary's radius in half diagonals.
Optics = tuple[RadialLens, float, float]
ASPECTS = (4 / 3, 4 / 3, 4 / 3, 3 / 2, 3 / 2, 16 / 9, 16 / 9, 16 / 9, 2.1, 1.2, 1.0, 1.0, 3 / 4, 3 / 4, 2 / 3, 9 / 16)


def draw_straight_lens(rng: np.random.Generator) -> Optics:
    return Brown(), np.radians(rng.triangular(15, 42, 62)), 1.0


def draw_mild_lens(rng: np.random.Generator) -> Optics:
    """Draw a phone, zoom or drone lens: a few percent of barrel, often less in the corners, or rarely pincushion."""
    angle = np.radians(rng.uniform(22, 52))
    barrel = rng.uniform(-0.03, -0.005) if rng.random() < 0.1 else np.exp(rng.uniform(np.log(0.01), np.log(0.12)))
    falloff = rng.uniform(0, 0.45)
    corner = np.tan(angle) ** 2
    return Brown((-barrel / corner, barrel * falloff / corner**2, 0, 0)), angle, 1.0


def draw_board_lens(rng: np.random.Generator) -> Optics:
    """Draw a webcam, dashcam or robot lens: fisheye distortion with a much narrower field of view."""
    angle = np.radians(rng.uniform(27, 60))
    return _draw_fisheye_lens(rng, rng.uniform(-0.11, 0.15), angle), angle, 1.0


def draw_wide_lens(rng: np.random.Generator) -> Optics:
    """Draw an action camera or full-frame fisheye lens, from almost rectilinear to equisolid."""
    shape = rng.uniform(-0.55, 0.9)
    angle = np.radians(rng.uniform(45, 92 - 32 * max(shape, 0)))
    return _draw_fisheye_lens(rng, shape**2 / 3 if shape > 0 else -(shape**2) / 6, angle), angle, 1.0


def draw_circular_lens(rng: np.random.Generator) -> Optics:
    """Draw a fisheye of up to 205° whose image circle is whole, cropped by the frame, or just outside it."""
    angle = np.radians(rng.uniform(80, 103))
    boundary_radius = rng.uniform(0.66, 0.74) if rng.random() < 0.35 else rng.uniform(0.74, 1.05)
    return _draw_fisheye_lens(rng, np.clip(rng.normal(-0.01, 0.035), -0.06, 0.08), angle), angle, boundary_radius


LENS_KINDS: dict[str, Callable[[np.random.Generator], Optics]] = {
    "straight": draw_straight_lens,
    "mild": draw_mild_lens,
    "board": draw_board_lens,
    "wide": draw_wide_lens,
    "circular": draw_circular_lens,
}
PANORAMA_LENSES = {"straight": 0.22, "mild": 0.10, "board": 0.15, "wide": 0.35, "circular": 0.18}


def draw_random_camera(rng: np.random.Generator, width: int, height: int, lens_weights: dict[str, float]) -> Camera:
    """Return a `width` x `height` px camera. `lens_weights` maps keys of LENS_KINDS to sampling weights."""
    weights = np.array(list(lens_weights.values()))
    kind = list(lens_weights)[rng.choice(len(weights), p=weights / weights.sum())]
    lens, boundary_angle, boundary_radius = LENS_KINDS[kind](rng)
    unit_px = float(np.hypot(width, height) / 2)
    focal = float(boundary_radius * unit_px / lens.compute_radius(np.array(min(boundary_angle, 0.97 * lens.max_angle))))
    std = 0 if kind == "straight" else 0.04 if rng.random() < 0.15 else 0.013
    cx, cy = (np.array([width, height]) - 1) / 2 + rng.normal(0, std * unit_px, 2)
    circle = ImageCircle(cx, cy, boundary_radius * unit_px) if kind == "circular" else None
    x, y, z = up_from_angles(*_draw_attitude(rng, is_mounted=kind == "circular"))
    return Camera(width, height, focal, focal, cx, cy, lens, (x, y, z), circle)


def _draw_attitude(rng: np.random.Generator, is_mounted: bool) -> tuple[float, float]:
    """Draw roll and pitch in degrees: level, casually handheld, or steeply down from a ceiling, car or drone."""
    variate = rng.random()
    if variate < (0.3 if is_mounted else 0.08):
        pitch = rng.uniform(-90, -25)
        return rng.normal(0, 40 if pitch < -75 else 6), pitch
    if variate < 0.38:
        return rng.normal(0, 2.5), rng.normal(-1, 9)
    if variate < 0.93:
        return rng.uniform(-22, 22), rng.uniform(-28, 28)
    return rng.uniform(-45, 45), rng.uniform(-45, 55)


def _draw_fisheye_lens(rng: np.random.Generator, k1: float, boundary_angle: float) -> KannalaBrandt:
    """Fit tan(aθ)/a or sin(aθ)/a, whichever starts as θ + k1·θ³, with a small deviation at the boundary."""
    angles = np.linspace(0, 1.05 * boundary_angle, 64)
    a = np.sqrt(3 * k1 if k1 > 0 else -6 * k1) + 1e-6
    radii = (np.tan if k1 > 0 else np.sin)(a * angles) / a
    deviation = np.clip(rng.normal(0, 0.012), -0.025, 0.025) * boundary_angle**2 * (rng.random() < 0.6)
    return KannalaBrandt.fit(angles, radii * (1 + deviation * (angles / boundary_angle) ** 4))
