"""ROP's five-part samples (section 4.1)."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from unbend.camera import Camera
from unbend.training.data.paper_cameras import draw_rop_camera
from unbend.training.data.rectified import compute_enclosing_view, compute_max_curvature, reproject_image
from unbend.training.data.render import render_panorama
from unbend.training.data.views import View, ViewSampler

# Distorting shrinks the corners about threefold, so it is done at a larger size and averaged down.
SUPERSAMPLING = 2


@dataclass(frozen=True)
class RopSample:
    """`rectified` is `distorted` straightened; `mask` is true where it is blank, and `full` shows what is there."""

    distorted: np.ndarray
    rectified: np.ndarray
    mask: np.ndarray
    max_curvature: float
    full: np.ndarray


def draw_rop_sample(sampler: ViewSampler, rng: np.random.Generator, width: int, height: int) -> tuple[RopSample, View]:
    """Return a sample through one of the paper's lenses, and its distorted image as a labelled view."""
    source, camera, is_panorama = replace(sampler, draw_camera=draw_rop_camera).draw_source_and_camera(
        rng, width, height
    )
    if is_panorama:
        sample = build_panorama_sample(source.load(), camera, rng.uniform(0, 2 * np.pi))
    else:
        sample = build_photo_sample(source.load(), camera)
    return sample, View.from_render(sample.distorted, camera, source, is_panorama)


def build_photo_sample(photo: np.ndarray, camera: Camera) -> RopSample:
    """Build a sample whose full image is the largest central crop of `photo` with `camera`'s aspect."""
    height, width = photo.shape[:2]
    scale = min(width / camera.width, height / camera.height)
    left, top = int(width - scale * camera.width) // 2, int(height - scale * camera.height) // 2
    large_camera = _supersample_camera(camera)
    interpolation = cv2.INTER_AREA if scale > SUPERSAMPLING else cv2.INTER_CUBIC
    crop = photo[top : height - top, left : width - left]
    return _build_sample(
        cv2.resize(crop, (large_camera.width, large_camera.height), interpolation=interpolation), camera
    )


def build_panorama_sample(panorama: np.ndarray, camera: Camera, yaw: float) -> RopSample:
    return _build_sample(render_panorama(panorama, compute_enclosing_view(_supersample_camera(camera)), yaw), camera)


def _build_sample(large_full: np.ndarray, camera: Camera) -> RopSample:
    large_camera = _supersample_camera(camera)
    distorted, full = (
        cv2.resize(image, (camera.width, camera.height), interpolation=cv2.INTER_AREA)
        for image in (reproject_image(large_full, compute_enclosing_view(large_camera), large_camera)[0], large_full)
    )
    rectified, mask = reproject_image(distorted, camera, compute_enclosing_view(camera))
    return RopSample(distorted, rectified, mask, compute_max_curvature(camera), full)


def _supersample_camera(camera: Camera) -> Camera:
    return camera.resize(SUPERSAMPLING * camera.width, SUPERSAMPLING * camera.height)
