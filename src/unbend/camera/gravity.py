"""The world's up direction in camera axes (x right, y down, z forward), and its parameterisations."""

import numpy as np
from numpy.typing import ArrayLike

LEVEL_UP = (0.0, -1.0, 0.0)


def up_from_angles(roll_deg: float, pitch_deg: float) -> np.ndarray:
    """Return the (3,) unit up vector. Positive `pitch_deg` looks up; positive `roll_deg` tilts verticals rightwards."""
    roll, pitch = np.radians([roll_deg, pitch_deg])
    return np.array([np.sin(roll) * np.cos(pitch), -np.cos(roll) * np.cos(pitch), np.sin(pitch)])


def angles_from_up(up: ArrayLike) -> tuple[float, float]:
    """Return (roll, pitch) in degrees for the (3,) vector `up`, of any length."""
    x, y, z = np.asarray(up, float)
    return float(np.degrees(np.arctan2(x, -y))), float(np.degrees(np.arctan2(z, np.hypot(x, y))))


def up_from_tilt(tilt: np.ndarray) -> np.ndarray:
    """Return (..., 3) unit up vectors for (..., 2) `tilt`.

    Near level, tilt equals (roll, pitch) in radians. Unlike them, it has no singularity at a pitch of -90°.
    """
    angle = np.linalg.norm(tilt, axis=-1)
    scale = np.sinc(angle / np.pi)
    return np.stack([tilt[..., 0] * scale, -np.cos(angle), tilt[..., 1] * scale], axis=-1)


def tilt_from_up(up: np.ndarray) -> np.ndarray:
    """Return the (..., 2) tilt in radians of (..., 3) unit vectors `up`. This inverts `up_from_tilt`."""
    angle = np.arctan2(np.hypot(up[..., 0], up[..., 2]), -up[..., 1])
    return up[..., ::2] / np.sinc(angle / np.pi)[..., None]


def world_axes(up: ArrayLike, yaw: float = 0.0) -> np.ndarray:
    """Return the (3, 3) rotation from camera axes to level axes, for the (3,) vector `up` and `yaw` in radians.

    Its rows are the world's right, down and forward directions.
    """
    down = -np.asarray(up, float) / np.linalg.norm(np.asarray(up, float))
    # At a pitch of ±90° the optical axis has no heading, so the image's y axis is used.
    heading = np.array([0.0, 0.0, 1.0]) if abs(down[2]) < 1 - 1e-9 else np.array([0.0, -down[2], 0.0])
    right = np.cross(down, heading)
    right /= np.linalg.norm(right)
    forward = np.cross(right, down)
    cos, sin = np.cos(yaw), np.sin(yaw)
    return np.stack([cos * right + sin * forward, down, cos * forward - sin * right])
