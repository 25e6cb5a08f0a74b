"""The output's orientation: the camera's own, level, upright or aimed."""

from dataclasses import dataclass, replace

import numpy as np

from unbend.camera import Camera
from unbend.camera.gravity import LEVEL_UP, angles_from_up, up_from_angles, world_axes
from unbend.camera.mounting import classify_mounting
from unbend.camera.sphere import is_spherical
from unbend.errors import UnbendError
from unbend.rectify.options import Framing

# Above this pitch, 1° of error in `up` rotates the image by 4° or more, and no horizon is visible.
MAX_LEVEL_PITCH_DEG = 75
# Steeper than this, the verticals' vanishing point is in the image, so they cannot be made parallel.
MAX_UPRIGHT_PITCH_DEG = 60
# A wider 90% margin spans most plausible camera orientations, so the estimate of up is uninformative.
MAX_PITCH_MARGIN_DEG = 45
# Of a level view from a ceiling or table camera, whose horizon is at the edge of the lens.
DEFAULT_STEEP_PITCH_DEG = 45


@dataclass(frozen=True, eq=False)
class Orientation:
    """`rotation` maps rays from camera axes to output axes. `note` describes it to the user.

    `shift_deg` is the elevation of an upright aimed view, which its window reaches by a shift and not a rotation.
    """

    rotation: np.ndarray
    note: str = ""
    has_parallel_verticals: bool = False
    shift_deg: float = 0.0

    @property
    def is_rotated(self) -> bool:
        return not np.allclose(self.rotation, np.eye(3), rtol=0, atol=1e-9)

    @property
    def is_sideways(self) -> bool:
        """Whether the source's rows run nearer to the output's columns."""
        return bool(abs(self.rotation[0, 1]) > abs(self.rotation[0, 0]))


def choose_orientation(camera: Camera, framing: Framing) -> Orientation:
    """Return the rotation that `framing` requests by its angles, and from `camera.up`."""
    if is_spherical(camera):  # Viewers show a sphere level, whatever its pose.
        return _aim_orientation(Orientation(world_axes(camera.up or LEVEL_UP)), framing)
    if not framing.needs_up:
        return _aim_orientation(Orientation(np.eye(3)), framing)
    up = require_up(camera, framing)
    if framing.is_virtual:
        return _choose_world_orientation(camera, framing)
    if camera.uncertainty and camera.uncertainty.pitch_deg > MAX_PITCH_MARGIN_DEG:
        return Orientation(np.eye(3), "not levelled, as nothing in the image shows which way is up")
    roll_deg, pitch_deg = angles_from_up(up)
    vertical_direction = "up" if pitch_deg > 0 else "down"
    if not framing.upright:
        if abs(pitch_deg) > MAX_LEVEL_PITCH_DEG:
            return Orientation(np.eye(3), f"not levelled, as the camera looks almost straight {vertical_direction}")
        return Orientation(world_axes(up_from_angles(roll_deg, 0)), f"levelled by {abs(roll_deg):.1f}°")
    if abs(pitch_deg) > MAX_UPRIGHT_PITCH_DEG:
        return Orientation(
            compute_rotation_to_axis(np.sign(pitch_deg) * np.array(up)),
            f"turned to look straight {vertical_direction}",
        )
    note = f"levelled by {abs(roll_deg):.1f}° and tilted upright by {abs(pitch_deg):.1f}°"
    return Orientation(world_axes(up), note, has_parallel_verticals=True)


def require_up(camera: Camera, framing: Framing) -> tuple[float, float, float]:
    """Return `camera.up`, or raise UnbendError that names the option of `framing` that needs it."""
    if camera.up is None:
        option = "upright" if framing.upright else "level" if framing.level else "a panorama"
        raise UnbendError(f"{option} needs the up direction, but the camera has no 'up'")
    return camera.up


def compute_aim_rotation(yaw_deg: float, pitch_deg: float, roll_deg: float) -> np.ndarray:
    """Return the (3, 3) rotation into the axes of a camera that turns right, then up, then rolls clockwise."""
    (cos_yaw, cos_pitch, cos_roll), (sin_yaw, sin_pitch, sin_roll) = (
        function(np.radians([yaw_deg, pitch_deg, roll_deg])) for function in (np.cos, np.sin)
    )
    yaw = np.array([[cos_yaw, 0, -sin_yaw], [0, 1, 0], [sin_yaw, 0, cos_yaw]])
    pitch = np.array([[1, 0, 0], [0, cos_pitch, sin_pitch], [0, -sin_pitch, cos_pitch]])
    roll = np.array([[cos_roll, sin_roll, 0], [-sin_roll, cos_roll, 0], [0, 0, 1]])
    return roll @ pitch @ yaw


def _choose_world_orientation(camera: Camera, framing: Framing) -> Orientation:
    """Aim about the world's axes. Yaw 0° is the optical axis's heading, or a steep camera's if it were tilted level."""
    assert camera.up
    up = np.array(camera.up) / np.linalg.norm(camera.up)
    pitch_deg = angles_from_up(up)[1]
    is_uncertain = camera.uncertainty and camera.uncertainty.pitch_deg > MAX_PITCH_MARGIN_DEG
    note = f"{classify_mounting(up)} mounting" + " (a guess, which --mounting overrules)" * bool(is_uncertain)
    if abs(pitch_deg) <= MAX_LEVEL_PITCH_DEG:
        return _aim_orientation(Orientation(world_axes(up), note), framing)
    sign = float(np.sign(pitch_deg))
    rotation = compute_aim_rotation(0, -90 * sign, 0) @ compute_rotation_to_axis(sign * up)
    if framing.pitch_deg is None and not framing.is_panoramic:
        framing = replace(framing, pitch_deg=sign * DEFAULT_STEEP_PITCH_DEG)
    return _aim_orientation(Orientation(rotation, note), framing)


def _aim_orientation(base: Orientation, framing: Framing) -> Orientation:
    if not framing.aim:
        return base
    pitch_deg = framing.pitch_deg or 0
    is_shifted = framing.upright and not framing.is_panoramic and abs(pitch_deg) <= MAX_UPRIGHT_PITCH_DEG
    shift_deg = pitch_deg if is_shifted else 0
    rotation = compute_aim_rotation(framing.yaw_deg or 0, pitch_deg - shift_deg, framing.roll_deg or 0)
    note = ", ".join(filter(None, [framing.describe_aim(), base.note]))
    return Orientation(rotation @ base.rotation, note, is_shifted, shift_deg)


def compute_rotation_to_axis(direction: np.ndarray) -> np.ndarray:
    """Return the smallest (3, 3) rotation that maps `direction` onto the optical axis."""
    x, y, z = direction / np.linalg.norm(direction)
    cross = np.array([[0, 0, -x], [0, 0, -y], [x, y, 0]])
    return np.eye(3) + cross + cross @ cross / (1 + z)
