"""Cameras and views for the tests of framing and warping."""

from dataclasses import replace

import numpy as np

from unbend.camera import Brown, Camera, ImageCircle, KannalaBrandt
from unbend.camera.gravity import up_from_angles
from unbend.rectify import FRAMES, PROJECTIONS, Framing, choose_view


def make_fisheye(hfov_deg, width=400, height=300, dist=(0, 0, 0, 0)):
    focal = width / np.radians(hfov_deg)
    return Camera(width, height, focal, focal, (width - 1) / 2, (height - 1) / 2, KannalaBrandt(dist))


def make_circular_fisheye(fov_deg, width=400, height=300):
    camera = make_fisheye(fov_deg * width / (height - 10), width, height)
    return replace(camera, image_circle=ImageCircle(camera.cx, camera.cy, height / 2 - 5))


def make_pinhole(width=400, height=300):
    return Camera(width, height, 0.8 * width, 0.8 * width, (width - 1) / 2, (height - 1) / 2, Brown())


def tilt_camera(camera, roll_deg, pitch_deg):
    return replace(camera, up=tuple(up_from_angles(roll_deg, pitch_deg)))


def make_view(camera, area=None, **options):
    return choose_view(camera, area, Framing(**options))


def make_random_view(seed, scale=1):
    """Return a view of a random off-centre, tilted camera with random options."""
    rng = np.random.default_rng(seed)
    width, height = scale * rng.integers(160, 320), scale * rng.integers(120, 260)
    camera = [
        make_fisheye(rng.uniform(60, 190), width, height, rng.normal(0, [0.04, 0.01, 0.002, 0.0002])),
        make_circular_fisheye(rng.uniform(160, 220), width + height, height),
        replace(make_pinhole(width, height), lens=Brown(rng.normal([-0.25, 0.05, 0, 0], [0.15, 0.05, 0.002, 0.002]))),
    ][seed % 3]
    camera = replace(camera, cx=camera.cx + scale * rng.normal(0, 4), fy=camera.fy * rng.uniform(0.97, 1.03))
    return make_view(
        tilt_camera(camera, rng.normal(0, 15), rng.uniform(-90, 60)),
        frame=FRAMES[seed // 3 % 3],
        projection=[name for name in PROJECTIONS if name not in ("natural", "panorama", "equirectangular")][seed % 5],
        size=[None, None, (scale * 90, scale * 110), (scale * 330, scale * 140)][rng.integers(4)],
        strength=rng.choice([1, rng.uniform(0, 1.5)]),
        level=rng.random() < 0.3,
        upright=rng.random() < 0.3,
    )


def make_pixel_grid(width, height):
    return np.mgrid[:width, :height].T.astype(float)
