"""Input generation. Each function writes the files for one size to a directory."""

import json
from pathlib import Path

import cv2
import numpy as np
from stabilization_scene import compute_frame_rays, make_handheld_path
from video_scene import (
    build_v360_filter,
    make_fisheye_camera,
    make_pose,
    make_random_panorama,
    render_frames,
    sample_panorama,
    save_clip,
)

from timing.measure import run_process
from unbend import Corrector, read_camera
from unbend.camera import Camera, camera_to_json
from unbend.media.clips.encoding import CODECS, Encoding
from unbend.rectify import Framing, choose_view
from unbend.training.data.render import render_photo

PHOTO_FOV_DEG = 95.5
RENDERED_WIDTH_PX = 4000  # Larger photos are upscaled from this, as the source has no more detail.
BORDER_DEPTH = 0.094  # As a fraction of each side, at its midpoint: a quarter of the frame in total.
PAN_AMPLITUDE_DEG, PAN_PERIOD_FRAMES = 3, 30  # One period of a sinusoidal pan, which longer clips repeat.
MIN_CROP_FRACTION = 0.7
READOUT_S = 0.02


def write_photo_inputs(directory: Path, source: str, megapixels: str) -> None:
    """Write bent.jpg, its camera.json, OpenCV's matrices for that camera and for unbend's crop, and a border mask."""
    width = 4 * round(np.sqrt(float(megapixels) * 1e6 / 12))
    camera, rendered = (
        make_fisheye_camera(side, side * 3 // 4, PHOTO_FOV_DEG) for side in (width, min(width, RENDERED_WIDTH_PX))
    )
    pixels = render_photo(cv2.imread(source), rendered)
    cv2.imwrite(str(directory / "bent.jpg"), cv2.resize(pixels, (width, camera.height), interpolation=cv2.INTER_CUBIC))
    _save_camera(directory, camera)

    view = choose_view(camera, framing=Framing(frame="crop"))
    focal, (cx, cy) = view.width / (2 * view.window.half_width), view.to_output([camera.cx, camera.cy])[0]
    intrinsics = [[camera.fx, 0, camera.cx], [0, camera.fy, camera.cy], [0, 0, 1]]
    np.save(directory / "matrices.npy", [intrinsics, [[focal, 0, cx], [0, focal, cy], [0, 0, 1]]])

    y, x = np.linspace(-1, 1, camera.height)[:, None], np.linspace(-1, 1, width)
    border = (abs(y) > 1 - 2 * BORDER_DEPTH * (1 - x**2)) | (abs(x) > 1 - 2 * BORDER_DEPTH * (1 - y**2))
    cv2.imwrite(str(directory / "mask.png"), border.view(np.uint8) * 255)


def write_photo_series(directory: Path, source: str, photo_count: str) -> None:
    """Write series/, with random crops of `source` through the camera of `write_photo_inputs`."""
    camera, photo, rng = read_camera(directory / "camera.json"), cv2.imread(source), np.random.default_rng(0)
    (directory / "series").mkdir()
    for index in range(int(photo_count)):
        crop_shape = np.multiply(photo.shape[:2], rng.uniform(MIN_CROP_FRACTION, 1)).astype(int)
        top, left = rng.integers(photo.shape[:2] - crop_shape + 1)
        crop = photo[top : top + crop_shape[0], left : left + crop_shape[1]]
        cv2.imwrite(str(directory / "series" / f"{index:03}.jpg"), render_photo(crop, camera))


def write_clip_inputs(directory: Path, width: str, frame_count: str) -> None:
    """Write bent.mp4, its camera.json, and the ffmpeg options that match unbend's crop and encoder settings."""
    camera = make_fisheye_camera(int(width), int(width) * 9 // 16)
    poses = [
        make_pose(PAN_AMPLITUDE_DEG * np.sin(2 * np.pi * index / PAN_PERIOD_FRAMES))
        for index in range(PAN_PERIOD_FRAMES)
    ]
    save_clip(
        pan_path := directory / "pan.mp4",
        render_frames(make_random_panorama(0, 4096), camera, poses),
        (camera.width, camera.height),
    )
    loop_options = ("-stream_loop", -1, "-i", pan_path, "-c", "copy", "-frames:v", frame_count)
    run_process("ffmpeg", "-v", "error", *loop_options, directory / "bent.mp4")
    _save_camera(directory, camera)

    view = Corrector(camera).view
    (directory / "warp.txt").write_text(f"-vf {build_v360_filter(camera, view)}")
    settings = " ".join(f"-{key} {value}" for key, value in Encoding().build_options(CODECS["h264"]).items())
    (directory / "encode.txt").write_text(f"-c:v libx264 {settings}")


def write_handheld_clip(directory: Path, frame_count: str) -> None:
    """Write handheld.mp4, with shake and a rolling shutter, through the camera of `write_clip_inputs`."""
    camera, panorama = read_camera(directory / "camera.json"), make_random_panorama(0, 4096)
    times_s = np.arange(int(frame_count)) / 30
    frame_rays = compute_frame_rays(camera, make_handheld_path(0, len(times_s)), times_s, READOUT_S)
    frames = (sample_panorama(panorama, rays) for rays in frame_rays)
    save_clip(directory / "handheld.mp4", frames, (camera.width, camera.height))


def _save_camera(directory: Path, camera: Camera) -> None:
    (directory / "camera.json").write_text(json.dumps(camera_to_json(camera)))
