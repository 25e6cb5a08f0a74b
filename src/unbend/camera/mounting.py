"""How a fixed camera is mounted: on a ceiling facing down, on a table facing up, or on a wall."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from unbend.camera.camera import Camera
from unbend.camera.dual_fisheye import is_rig
from unbend.camera.gravity import LEVEL_UP, angles_from_up
from unbend.camera.sphere import is_spherical

NOMINAL_UP = {"ceiling": (0.0, 0.0, -1.0), "table": (0.0, 0.0, 1.0), "wall": LEVEL_UP}
MAX_WALL_PITCH_DEG, MIN_VERTICAL_PITCH_DEG = 50, 75


def classify_mounting(up: ArrayLike) -> str:
    """Return the key of `NOMINAL_UP` for the (3,) vector `up`, in camera axes."""
    pitch_deg = angles_from_up(up)[1]
    return "wall" if abs(pitch_deg) <= MAX_WALL_PITCH_DEG else "table" if pitch_deg > 0 else "ceiling"


def is_mounted_vertically(camera: Camera) -> bool:
    """Return whether `camera` is a single lens that faces almost straight down or up."""
    return abs(camera.pitch_deg or 0) > MIN_VERTICAL_PITCH_DEG and not (is_rig(camera) or is_spherical(camera))


def contradicts_mounting(camera: Camera, mounting: str) -> bool:
    """Return whether `camera.up` is of another mounting than `mounting`, which may be "auto".

    A camera that sees the whole sphere has no mounting.
    """
    if mounting == "auto" or camera.up is None or is_rig(camera) or is_spherical(camera):
        return False
    return classify_mounting(camera.up) != mounting


def apply_mounting(camera: Camera, mounting: str) -> Camera:
    """Return `camera` with an `up` of `mounting`: its own, else the opposite of that, else the nominal one."""
    if not contradicts_mounting(camera, mounting):
        return camera
    assert camera.up
    x, y, z = np.negative(camera.up).tolist()
    return replace(camera, up=(x, y, z) if classify_mounting((x, y, z)) == mounting else NOMINAL_UP[mounting])
