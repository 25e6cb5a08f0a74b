"""The one camera of a dataset, estimated from some of its images."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from unbend.calibration import Estimate
from unbend.camera import Camera
from unbend.errors import UnbendError
from unbend.pipeline.camera import pool_estimates
from unbend.pipeline.sphere import infer_sphere_camera

MAX_SAMPLE_COUNT = 48  # More add little accuracy, and each costs as much as correcting several images.
_MAX_HORIZON_SCATTER_DEG = 3  # The median distance to the medoid, for estimates from a camera that does not move.


def select_samples[T](items: Sequence[T]) -> list[T]:
    """Return up to `MAX_SAMPLE_COUNT` evenly spaced `items`."""
    count = min(len(items), MAX_SAMPLE_COUNT)
    return [items[index * len(items) // count] for index in range(count)]


def pool_camera(estimates: Sequence[Estimate], *, accepts_sphere: bool) -> Camera:
    """Return the shared lens of `estimates`, with their medoid horizon, or with none if the camera moves.

    If it `accepts_sphere`, and most of the images are equirectangular, return their camera.
    """
    frames = [estimate.camera for estimate in estimates]
    spheres = [sphere for frame in frames if (sphere := infer_sphere_camera(frame.width, frame.height, frame.reason))]
    if len(spheres) > len(frames) / 2:
        if not accepts_sphere:
            raise UnbendError("the images are 360° panoramas; give --yaw, --pitch or --projection panorama")
        return spheres[0]
    cameras = [estimate.camera for estimate in pool_estimates(estimates) if estimate]
    if not cameras:
        reason = next(filter(None, (estimate.camera.reason for estimate in estimates)), "none of them is readable")
        raise UnbendError(f"no one lens fits the images: {reason}; give --camera")
    up_vectors = np.array([camera.up for camera in cameras])
    angles_deg = np.degrees(np.arccos((up_vectors @ up_vectors.T).clip(-1, 1)))
    index = angles_deg.sum(axis=1).argmin()
    is_fixed = np.median(angles_deg[index]) <= _MAX_HORIZON_SCATTER_DEG
    return cameras[index] if is_fixed else replace(cameras[index], up=None)
