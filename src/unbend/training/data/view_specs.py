"""Random view specifications: the few numbers from which `tensor_render` draws a view on the training device."""

from dataclasses import replace

import numpy as np

from unbend.calibration.regression_targets import LOG_FOCAL, TARGET_NAMES, TILT_X, compute_regression_targets
from unbend.camera import Brown, Camera
from unbend.camera.gravity import LEVEL_UP, up_from_angles, world_axes
from unbend.training.data.sources import Source, Sources
from unbend.training.data.views import ViewSampler

# A lens is tabulated as its angle off axis against the radius, in half diagonals.
TABLE_SIZE, TABLE_MAX_RADIUS = 192, 1.6
NO_CIRCLE = 9.0  # An image circle radius, in half diagonals, beyond any view.
# Only a camera's half diagonal matters to a specification, so cameras are drawn for a square frame.
_SIDE_PX = 1000
_UNIT_PX = _SIDE_PX / np.sqrt(2)
MAX_LOG_SQUEEZE = 0.42  # Of log(fy / fx): a little over a 1.5x anamorphic lens.

type ViewSpec = dict[str, np.ndarray]


def draw_view_spec(sampler: ViewSampler, rng: np.random.Generator, width: int, height: int) -> tuple[Source, ViewSpec]:
    """Return a source and the specification of a `width` x `height` view of it.

    A view's point p, in half diagonals from its centre, lies at `p / scale` in the camera's own frame.
    `traits` describe that frame, and `known` says which of them the view reveals.
    """
    source, camera, is_panorama = sampler.draw_source_and_camera(rng, _SIDE_PX, _SIDE_PX)
    camera = vary_attitude(vary_lens(camera, rng), rng)
    if is_panorama and sampler.panoramas:
        focal_px = camera.fx / _UNIT_PX * np.hypot(width, height) / 2
        source = _draw_sharp_panorama(sampler.panoramas, rng, focal_px)
    radii = np.linspace(0, TABLE_MAX_RADIUS, TABLE_SIZE)
    rays, is_valid = camera.lens.unproject(np.column_stack([radii, 0 * radii]) * _UNIT_PX / camera.fx)
    known_count = LOG_FOCAL if not is_panorama else len(TARGET_NAMES) if source.is_level else TILT_X
    circle_radius = camera.image_circle.radius_px / _UNIT_PX if camera.image_circle else NO_CIRCLE
    if not camera.image_circle and rng.random() < 0.05:  # An endoscope's field stop, or a round crop.
        circle_radius = rng.uniform(0.66, 1)
    return source, {
        "scale": _draw_scale(rng, width, height),
        "traits": compute_regression_targets(camera),
        "known": np.arange(len(TARGET_NAMES)) < known_count,
        "straight": np.array(camera.is_straight),
        "angles": np.arctan2(rays[:, 0], rays[:, 2]),
        "max_radius": radii[is_valid].max(),
        "circle_radius": np.array(circle_radius),
        "to_world": world_axes(camera.up or LEVEL_UP, rng.uniform(0, 2 * np.pi)),
        "is_panorama": np.array(is_panorama),
    }


def vary_lens(camera: Camera, rng: np.random.Generator) -> Camera:
    """Return `camera` or a variant: longer, behind an underwater flat port, or cropped far from its axis."""
    unit_px, variate = float(np.hypot(camera.width, camera.height)) / 2, rng.random()
    if camera.is_straight and variate < 0.06:
        tangent, pincushion = np.tan(np.radians(rng.uniform(25, 44))), rng.uniform(0.04, 0.28)
        focal = unit_px / (tangent * (1 + pincushion))
        return replace(camera, fx=focal, fy=focal, lens=Brown((pincushion / tangent**2, 0, 0, 0)))
    if camera.is_straight and variate < 0.28:
        focal = unit_px / np.tan(np.radians(rng.uniform(17, 37)))
        return replace(camera, fx=focal, fy=focal)
    if not (camera.is_straight or camera.image_circle) and variate < 0.06:
        shift = rng.uniform(-0.42, 0.42, 2) * rng.permutation([1, rng.random() ** 2])
        focal = camera.fx * (1 + np.hypot(*shift))
        cx, cy = (camera.cx, camera.cy) + shift * unit_px
        return replace(camera, fx=focal, fy=focal, cx=cx, cy=cy)
    return camera


def vary_attitude(camera: Camera, rng: np.random.Generator) -> Camera:
    """Return `camera` or, rarely, a variant that looks up, looks straight down or lies on its side."""
    variate = rng.random() / (1 if camera.image_circle else 0.15)
    if variate < 0.1:
        roll_deg, pitch_deg = rng.normal(0, 40), 90 - abs(rng.normal(0, 14))
    elif variate < 0.17:
        roll_deg, pitch_deg = rng.choice([-90, 90]) + rng.normal(0, 6), rng.normal(0, 10)
    elif variate < 0.3:
        roll_deg, pitch_deg = rng.normal(0, 40), abs(rng.normal(0, 5)) - 90
    else:
        return camera
    x, y, z = up_from_angles(roll_deg, pitch_deg)
    return replace(camera, up=(x, y, z))


def _draw_sharp_panorama(panoramas: Sources, rng: np.random.Generator, focal_px: float) -> Source:
    """Prefer a source that the view does not enlarge, or the network would infer a wide view from sharpness."""
    required_width_px = 2 * np.pi * focal_px * rng.uniform(0.7, 1.4)
    candidates = [panoramas.draw(rng) for _ in range(6)]
    return max(candidates, key=lambda source: min(source.width_px, required_width_px))


def _draw_scale(rng: np.random.Generator, width: int, height: int) -> np.ndarray:
    """Return the (x, y) scale of the camera's frame in the view: mostly 1, and otherwise an anamorphic squeeze."""
    log_aspect = rng.uniform(-MAX_LOG_SQUEEZE, MAX_LOG_SQUEEZE) if rng.random() < 0.08 else 0.0
    scale = np.exp([-log_aspect / 2, log_aspect / 2])
    return scale * np.linalg.norm((width, height) / scale) / np.hypot(width, height)
