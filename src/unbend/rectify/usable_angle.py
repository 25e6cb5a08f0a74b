"""The cone of rays within which a lens model may be sampled."""

import numpy as np

from unbend.camera import Lens, RadialLens
from unbend.camera.lenses import TABLE_SIZE

# Near its turning point a model maps a few pixels to many degrees. It is used while its slope, in radius per
# angle, is at least this fraction of the slope on the axis; real fisheyes stay above 0.4.
MIN_SLOPE = 0.2
AZIMUTH_COUNT, ANGLE_COUNT = 24, 720  # The samples of a lens that is not radial.


def compute_usable_angle(lens: Lens) -> float:
    """Return the angle off axis, in radians, up to which `lens` is valid and steep enough at every azimuth."""
    if isinstance(lens, RadialLens):
        angles = np.linspace(0, lens.max_angle, TABLE_SIZE)
        is_usable = np.diff(lens.compute_radius(angles)) >= MIN_SLOPE * angles[1]
    else:
        angles, azimuths = np.linspace(0, np.pi, ANGLE_COUNT), np.linspace(0, 2 * np.pi, AZIMUTH_COUNT, endpoint=False)
        angle, azimuth = np.meshgrid(angles, azimuths, indexing="ij")
        rays = np.stack([np.sin(angle) * np.cos(azimuth), np.sin(angle) * np.sin(azimuth), np.cos(angle)], axis=-1)
        points, valid = lens.project(rays)
        slopes = np.diff(np.linalg.norm(points - points[0], axis=-1), axis=0)
        is_usable = (valid[1:] & (slopes >= MIN_SLOPE * slopes[0])).all(axis=1)
    return float(angles[-2 if is_usable.all() else max(int(is_usable.argmin()), 1)])
