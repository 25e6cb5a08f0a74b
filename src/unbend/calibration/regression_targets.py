"""The six regression targets by which a network describes a camera, independent of its lens model.

Lengths are in half diagonals of the network's input window, from that window's centre.
"""

from typing import Any

import numpy as np

from unbend.camera import Camera
from unbend.camera.gravity import LEVEL_UP, tilt_from_up
from unbend.runtime.networks import compute_strided_size

# Labels that a training image may lack come last: a photo has no focal length, an unlevelled panorama no tilt.
TARGET_NAMES = ("bend", "cx", "cy", "log_focal", "tilt_x", "tilt_z")
BEND, CX, CY, LOG_FOCAL, TILT_X, TILT_Z = range(len(TARGET_NAMES))
# Large enough for distortion to be measurable, yet inside the smallest image circle, whose radius is 0.71.
BEND_RADIUS = 0.6
# Bend is linear in the distortion below about this much of it, and logarithmic above.
BEND_KNEE = 0.1
# The largest ratio of the input's long side to its short side. Both are multiples of the backbone's stride.
MAX_ASPECT = 2.4


def bend_from_radius_ratio(radius_ratio: Any, xp: Any = np) -> Any:
    """Return the bend for `radius_ratio`: distorted over rectilinear radius, at BEND_RADIUS. `xp` is NumPy or torch."""
    return xp.asinh((1 - radius_ratio) / BEND_RADIUS**2 / BEND_KNEE)


def radius_ratio_from_bend(bend: Any) -> Any:
    """Return the ratio of distorted to rectilinear radius at BEND_RADIUS for `bend`."""
    return 1 - np.sinh(bend) * BEND_RADIUS**2 * BEND_KNEE


def compute_regression_targets(camera: Camera) -> np.ndarray:
    """Return the (6,) regression targets of `camera`, with its whole frame as the window."""
    unit_px = np.hypot(camera.width, camera.height) / 2
    focal = camera.fx / unit_px
    ray_x, _, ray_z = camera.lens.unproject(np.array([BEND_RADIUS / focal, 0]))[0]
    centre = (np.array([camera.cx, camera.cy]) + 0.5 - np.array([camera.width, camera.height]) / 2) / unit_px
    bend = bend_from_radius_ratio(BEND_RADIUS / focal * ray_z / ray_x)
    return np.array([bend, *centre, np.log(focal), *tilt_from_up(np.array(camera.up or LEVEL_UP))])


def compute_input_size(aspect: float, side_px: int, stride_px: int) -> tuple[int, int]:
    """Return the network's input (width, height) for `aspect`: about `side_px`² pixels, in multiples of `stride_px`."""
    return compute_strided_size(aspect, side_px, stride_px, max_aspect=MAX_ASPECT)
