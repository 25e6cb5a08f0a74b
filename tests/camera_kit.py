"""Test cameras for format conversions, and the reprojection error between two cameras."""

import numpy as np

from unbend.camera import Brown, Camera, KannalaBrandt, ValidRegion

TOLERANCE_PX = 0.05
_INTRINSICS = (640, 480, 420.0, 420.6, 323.4, 236.1)
CAMERAS = {
    "pinhole": Camera(*_INTRINSICS, Brown()),
    "four terms": Camera(*_INTRINSICS, Brown((-0.2, 0.05, 2e-4, -1e-5))),
    "five terms": Camera(*_INTRINSICS, Brown((-0.25, 0.09, 3e-4, -2e-4, -0.012))),
    "rational": Camera(*_INTRINSICS, Brown((0.3, -0.02, 1e-4, 2e-4, 0.001, 0.55, 0.01, 0.002))),
    "prism": Camera(*_INTRINSICS, Brown((-0.2, 0.05, 1e-4, 2e-4, 0, 0, 0, 0, 3e-4, -1e-4, 2e-4, 1e-4))),
    "fisheye": Camera(640, 480, 300.0, 300.2, 317.2, 243.9, KannalaBrandt((0.03, -0.01, 0.002, -0.0003))),
    "ideal fisheye": Camera(640, 480, 300.0, 300.0, 319.5, 239.5, KannalaBrandt((0, 0, 0, 0))),
}


def sample_rays_and_pixels(camera, count=41):
    pixels = ValidRegion.from_size(camera.width, camera.height, camera.image_circle).sample_grid(count)
    rays, valid = camera.unproject(pixels)
    assert valid.mean() > 0.9
    return rays[valid], pixels[valid]


def compute_max_error_px(camera, project):
    """Return the maximum error in px of `project`, a camera or a function of rays, on the rays of `camera`."""
    rays, pixels = sample_rays_and_pixels(camera)
    projected = project.project(rays)[0] if isinstance(project, Camera) else project(rays)
    return np.linalg.norm(np.reshape(projected, (-1, 2)) - pixels, axis=-1).max()


def sum_error_bounds_px(*steps):
    """Return the summed `error_px` of the exports and imports in `steps`, or the tolerance if all are exact."""
    return sum(step.error_px for step in steps) or TOLERANCE_PX
