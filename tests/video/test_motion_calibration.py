"""Calibration of clips from the camera's motion."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from video.helpers import scene, write_clip

import unbend
from unbend.calibration import compute_bend_error_px
from unbend.camera import Brown
from unbend.media.clips.clip import read_clip
from unbend.media.clips.reading import sample_frame_runs
from unbend.video import calibration
from unbend.video.sampled_tracks import MAX_FRAME_COUNT, sample_tracks

CAMERA = scene.make_fisheye_camera(256, 192, 100)
# Blurred noise has no lines, so only motion can measure the lens.
NOISE = cv2.GaussianBlur(np.random.default_rng(0).normal(128, 220, (512, 1024, 3)), (0, 0), 1.5).clip(0, 255)
PANORAMA = NOISE.astype(np.uint8)


def render_pan(camera, frame_count=16, start_deg=0):
    poses = [scene.make_pose(start_deg + 1.5 * index, 0, 0.5 * index) for index in range(frame_count)]
    return list(scene.render_frames(PANORAMA, camera, poses))


def sample_clip_tracks(images):
    return sample_tracks(read_clip(write_clip("clip.mp4", images, options={"preset": "ultrafast"})), CAMERA.area)


@pytest.mark.parametrize(
    ("camera", "verdict", "rotation_deg"), [(CAMERA, "bent", -90), (replace(CAMERA, lens=Brown()), "straight", 0)]
)
def test_calibrate_measures_the_lens_of_a_pan_without_lines(work_directory, monkeypatch, camera, verdict, rotation_deg):
    monkeypatch.setattr(calibration, "SAMPLE_COUNT", 2)
    images = [cv2.putText(image, "12:00:01", (10, 30), 0, 0.8, (255, 255, 255), 2) for image in render_pan(camera)]
    write_clip(
        "clip.mp4",
        [np.rot90(image, -rotation_deg // 90) for image in images],
        configure_streams=lambda _, video: video.set_display_rotation(rotation_deg),
        options={"crf": "16", "preset": "ultrafast"},
    )
    estimated = unbend.calibrate("clip.mp4")
    assert estimated.verdict == verdict
    assert compute_bend_error_px(camera, estimated) < 0.5
    assert estimated.fx == pytest.approx(camera.fx, rel=0.01)


def test_sample_tracks_ignores_a_fixed_camera_with_a_moving_object(work_directory):
    pan = render_pan(CAMERA, 8)
    assert sample_clip_tracks([np.hstack([image[:, :90], pan[0][:, 90:]]) for image in pan]) == []


def test_sample_tracks_ignores_a_pure_zoom(work_directory):
    (image,) = render_pan(CAMERA, 1)
    zooms = [cv2.getRotationMatrix2D((128, 96), 0, 1 + 0.02 * index) for index in range(8)]
    assert sample_clip_tracks([cv2.warpAffine(image, zoom, (256, 192)) for zoom in zooms]) == []


def test_sample_tracks_spans_no_cut(work_directory):
    segments = sample_clip_tracks(render_pan(CAMERA, 10) + render_pan(CAMERA, 10, 170))
    assert {tracks.time_s < 0.39 for tracks in segments} == {True, False}
    for tracks in segments:
        rays = CAMERA.unproject(tracks.points[[0, -1]][:, tracks.is_visible[-1]])[0]
        angles = np.arccos(np.vecdot(rays[:, 1:], rays[:, :-1]))  # A rotation preserves them.
        assert np.median(np.abs(angles[0] - angles[1])) * CAMERA.fx < 0.2


@pytest.mark.parametrize(("gop", "expected_starts"), [(20, [20, 60, 120, 160]), (999, [0, 5, 10, 15])])
def test_sample_frame_runs_starts_at_keyframes_and_repeats_no_frame(work_directory, gop, expected_starts):
    images = [np.zeros((16, 16, 3), np.uint8)] * 200
    clip = read_clip(write_clip("clip.mp4", images, gop_size=gop, options={"sc_threshold": "0"}))
    runs = [[round(frame.time * 25) for frame in run] for run in sample_frame_runs(clip, 4, 5)]
    assert runs == [list(range(start, start + 5)) for start in expected_starts]


def test_sample_tracks_tracks_a_bounded_number_of_frames(work_directory, monkeypatch):
    counts = []
    monkeypatch.setattr(
        "unbend.video.sampled_tracks.track_segments", lambda frames, _: counts.append(len(list(frames))) or []
    )
    sample_clip_tracks([np.zeros((16, 16, 3), np.uint8)] * 600)
    assert sum(counts) == MAX_FRAME_COUNT
