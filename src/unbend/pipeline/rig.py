"""The steps of `resolve_camera` for a dual fisheye. `unbend.stitching` is imported only when an input is one."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from unbend.calibration import Estimate
from unbend.calibration.composites import TWO_FISHEYES
from unbend.camera import Camera
from unbend.camera.dual_fisheye import get_rig
from unbend.media import Photo, samples
from unbend.pipeline.request import CameraRequest
from unbend.runtime.resize import downscale_image

if TYPE_CHECKING:
    from unbend.media.clips.clip import Clip

CLIP_SAMPLE_COUNT, SAMPLE_SIDE_PX = 4, 2048
MIN_SIDE_PX = 256
# Estimates of one rig agree within this median angle, even where its lens curve is poorly constrained.
MAX_DISAGREEMENT_DEG = 4


def estimate_rig_camera(media: Photo | Clip, estimate: Estimate, request: CameraRequest) -> Estimate:
    """Return `estimate` with a dual fisheye camera, if the frame's halves overlap as the images of a rig do.

    They are compared if each shows an image circle, or if each is square: a dark scene hides its circles.
    """
    frame = estimate.camera
    has_square_halves = max(frame.width, frame.height) == 2 * min(frame.width, frame.height) >= MIN_SIDE_PX
    if request.force or request.region or not (frame.reason == TWO_FISHEYES or has_square_halves):
        return estimate
    from unbend.stitching.estimate import estimate_rig

    if (rig_camera := estimate_rig(_sample_frames(media), request.weights)) is None:
        return estimate
    camera = replace(rig_camera.stretch(frame.width, frame.height), exif_orientation=frame.exif_orientation)
    return replace(estimate, camera=camera, area=camera.area, lines=[], notes=())


def add_scene_seam(media: Photo | Clip, camera: Camera, *, is_estimated: bool, is_nearest: bool) -> Camera:
    """Return the dual fisheye `camera` with a seam through the scene of `media`.

    A known camera's rays are not shifted to cancel parallax, so that all its images and masks align. Labels, which
    take nearest interpolation, have no scene to choose a seam by.
    """
    from unbend.stitching.seam_search import add_seam

    return add_seam(camera, [] if is_nearest else _sample_frames(media), cancels_parallax=is_estimated)


def estimate_rig_horizon(media: Photo | Clip, camera: Camera, weights: Path | None) -> Camera:
    """Return the dual fisheye `camera` with the up vector of `media`."""
    from unbend.stitching.estimate import estimate_up

    return replace(camera, up=estimate_up(_sample_frames(media, 1)[0], camera, weights))


def pool_rig_estimates(estimates: Sequence[Estimate]) -> list[Estimate | None]:
    """Return dual fisheye `estimates` with the medoid's rig and their own horizons, or None for another camera's."""
    cameras = [estimate.camera for estimate in estimates]
    rays = np.random.default_rng(0).normal(size=(200, 3))
    # In units of the frame's size, so that resized copies agree.
    points = np.array([(camera.project(rays)[0] + 0.5) / (camera.width, camera.height) for camera in cameras])
    medoid_index = int(np.linalg.norm(points - np.median(points, axis=0), axis=-1).mean(axis=1).argmin())
    medoid = cameras[medoid_index]
    scale = np.array([medoid.width / medoid.fx, medoid.height / medoid.fy])
    errors_deg = np.degrees(np.median(np.linalg.norm((points - points[medoid_index]) * scale, axis=-1), axis=1))

    def share_rig(estimate: Estimate) -> Estimate:
        own = estimate.camera
        shared = get_rig(medoid.stretch(own.width, own.height)).to_camera()
        return replace(
            estimate, camera=replace(own, **{name: getattr(shared, name) for name in ("fx", "fy", "cx", "cy", "lens")})
        )

    return [
        share_rig(estimate) if error_deg < MAX_DISAGREEMENT_DEG else None
        for estimate, error_deg in zip(estimates, errors_deg, strict=True)
    ]


def _sample_frames(media: Photo | Clip, count: int = CLIP_SAMPLE_COUNT) -> list[np.ndarray]:
    """Return the photo, or up to `count` evenly spaced frames of the clip, as downscaled upright 8-bit RGB."""
    if isinstance(media, Photo):
        return [downscale_image(samples.convert_to_rgb8(media), SAMPLE_SIDE_PX)]
    from unbend.video.calibration import SAMPLE_COUNT, sample_informative_frames

    frames = islice(sample_informative_frames(media), 0, None, SAMPLE_COUNT // count)
    return [downscale_image(frame, SAMPLE_SIDE_PX) for _, frame in islice(frames, count)]
