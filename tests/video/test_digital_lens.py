"""The stretch of a clip, from its tracks, its lines and its header."""

import runpy
from dataclasses import replace

import cv2
import numpy as np
import pytest
from video.helpers import scene
from video.test_clip_metadata import write_mp4
from video.test_lens_header import encode_header

import unbend
from unbend.calibration import compute_bend_error_px
from unbend.camera import Brown, Camera, KannalaBrandt, Stretch, StretchedFrame
from unbend.camera.gravity import up_from_angles
from unbend.media.clips.boxes import Box

WIDE = Camera(480, 270, 215, 215, 240.5, 133.5, KannalaBrandt((0.04, 0, 0, 0)), tuple(up_from_angles(3, 9)))
SUPERVIEW, HYPERVIEW = (
    replace(WIDE, fx=focal, fy=focal).add_stretch(StretchedFrame.from_area(Stretch(mode), WIDE.area))
    for mode, focal in (("superview", 175), ("hyperview", 150))
)
SUPERVIEW_HEADER = {"VFOV": "S", "ZFOV": (SUPERVIEW.dfov_deg,)}


@pytest.fixture(scope="module")
def render_square(repository):
    return runpy.run_path(str(repository / "examples" / "square.py"))["render"]


def render_texture_pan(camera, frame_count=16):
    """Render a pan over blobs, which have no straight edge."""
    noise = np.random.default_rng(0).normal(0, 1, (768, 1536, 3)).astype(np.float32)
    panorama = (128 + 400 * cv2.GaussianBlur(noise, (0, 0), 2.5)).clip(0, 255).astype(np.uint8)
    poses = [scene.make_pose(1.2 * index, 0.1 * index, 0.4 * index) for index in range(frame_count)]
    return list(scene.render_frames(panorama, camera, poses))


def write_clip_with_header(images, header=None):
    return write_mp4(images, user_data=[Box(b"GPMF", encode_header(header))] if header else [], options={"crf": "16"})


def get_stretch(camera):
    return camera.stretched_frame and camera.stretched_frame.stretch


@pytest.mark.parametrize("truth", [SUPERVIEW, HYPERVIEW, WIDE], ids=["superview", "hyperview", "wide"])
def test_tracks_select_stretch_without_lines_or_header(work_directory, truth):
    camera = unbend.calibrate(write_clip_with_header(render_texture_pan(truth)))
    assert get_stretch(camera) == get_stretch(truth)
    assert compute_bend_error_px(truth, camera) < 1


def test_lines_select_stretch_of_fixed_camera(work_directory, render_square):
    camera = unbend.calibrate(write_clip_with_header([render_square(SUPERVIEW)] * 2))
    assert get_stretch(camera) == Stretch("superview")


def test_header_gives_stretch_and_field_of_view_without_lines_or_motion(work_directory):
    camera = unbend.calibrate(write_clip_with_header(render_texture_pan(SUPERVIEW, 1) * 2, SUPERVIEW_HEADER))
    assert get_stretch(camera) == Stretch("superview")
    assert camera.verdict == "bent" and camera.dfov_deg == pytest.approx(SUPERVIEW.dfov_deg, rel=0.04)


@pytest.mark.filterwarnings("ignore:the header's lens data")
@pytest.mark.parametrize("header", [SUPERVIEW_HEADER, {"VFOV": "W", "ZFOV": (150,)}], ids=["superview", "wide"])
def test_header_copied_to_corrected_clip_leaves_it_straight(work_directory, render_square, header):
    truth = replace(WIDE, fx=300, fy=300, lens=Brown())
    camera = unbend.calibrate(write_clip_with_header([render_square(truth)] * 2, header))
    assert camera.is_straight and camera.fx == pytest.approx(truth.fx, rel=0.05)


def test_tracks_override_false_header(work_directory):
    with pytest.warns(UserWarning, match="the header's lens data does not fit"):
        camera = unbend.calibrate(write_clip_with_header(render_texture_pan(WIDE), SUPERVIEW_HEADER))
    assert get_stretch(camera) is None and compute_bend_error_px(WIDE, camera) < 1
