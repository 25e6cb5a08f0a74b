"""Undistorted, unmasked ground truth images for the outpainter."""

import cv2
import numpy as np

from unbend.training.data.cameras import draw_random_camera
from unbend.training.data.render import render_panorama
from unbend.training.data.sources import Source
from unbend.training.data.views import ViewSampler, flip_randomly

MIN_CROP_SCALE = 0.8  # Of the largest crop that fits: small photos have little spare resolution.
GREY_FRACTION = 0.04


def draw_scene(sampler: ViewSampler, rng: np.random.Generator, width: int, height: int) -> np.ndarray:
    return render_scene(*sampler.draw_source(rng), rng, width, height)


def render_scene(source: Source, is_panorama: bool, rng: np.random.Generator, width: int, height: int) -> np.ndarray:
    """Return (height, width, 3) RGB in 0..1: a crop of a photo or a view of a panorama, with colour jitter."""
    if is_panorama:
        camera = draw_random_camera(rng, width, height, {"straight": 1})
        image = render_panorama(source.load(), camera, rng.uniform(0, 2 * np.pi))
    else:
        image = _crop_randomly(source.load(), rng, width, height)
    levels = np.linspace(0, 1, 256)[:, None, None] ** np.exp(rng.normal(0, 0.15)) * rng.uniform(0.85, 1.1, 3)
    scene = cv2.LUT(flip_randomly(image, rng), levels.clip(0, 1).astype(np.float32))
    return scene.mean(axis=2, keepdims=True).repeat(3, axis=2) if rng.random() < GREY_FRACTION else scene


def _crop_randomly(photo: np.ndarray, rng: np.random.Generator, width: int, height: int) -> np.ndarray:
    photo_size = np.array(photo.shape[1::-1])
    scale = (photo_size / (width, height)).min() * rng.uniform(MIN_CROP_SCALE, 1)
    size = np.ceil(scale * np.array([width, height]) * rng.uniform(0.9, 1, 2)).astype(int)
    left, top = rng.integers(0, photo_size - size, endpoint=True)
    return cv2.resize(photo[top : top + size[1], left : left + size[0]], (width, height), interpolation=cv2.INTER_AREA)
