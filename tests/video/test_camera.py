"""Lens calibration and horizon levelling of clips."""

import json
import re
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from video.helpers import PANORAMA, compute_mean_error, decode_clip, scene, write_clip

import unbend
from unbend.calibration import compute_bend_error_px
from unbend.camera import camera_from_json
from unbend.camera.gravity import LEVEL_UP, up_from_angles
from unbend.media.clips.clip import read_clip
from unbend.media.clips.reading import sample_frame_images
from unbend.pipeline import request
from unbend.video import horizon

CAMERA = scene.make_fisheye_camera(256, 144)


def make_indexed_frames(count):
    return [np.full((32, 48, 3), 20 + index, np.uint8) for index in range(count)]


@pytest.mark.parametrize(("name", "gop"), [("a.mp4", 10), ("a.mp4", 250), ("a.mkv", 10), ("a.avi", 10), ("a.ts", 10)])
def test_sampled_frames_are_evenly_spaced(work_directory, name, gop):
    clip = read_clip(
        write_clip(name, make_indexed_frames(220), gop_size=gop, options={"sc_threshold": "0", "crf": "5"})
    )
    indices = [image.mean() - 20 for image in sample_frame_images(clip, 4)]
    assert indices == pytest.approx([27, 82, 137, 192], abs=28)


def test_calibrate_applies_rotation_and_skips_black_frames(command, bent_square):
    stored = [np.rot90(image) for image in (0 * bent_square.pixels, bent_square.pixels, bent_square.pixels)]
    write_clip(
        "clip.mp4", stored, configure_streams=lambda _, video: video.set_display_rotation(-90), options={"crf": "12"}
    )
    outcome = command("calibrate", "clip.mp4", "--json", "--overlay", "lines.png")
    assert outcome.status == 0
    assert compute_bend_error_px(bent_square.camera, camera_from_json(json.loads(outcome.out[0]))) < 4
    assert Path("lines.png").exists()


def test_calibrate_shared_gives_clip_and_photo_the_same_focal_length(work_directory, bent_square):
    write_clip("clip.mp4", [bent_square.pixels] * 2, options={"crf": "12"})
    clip_camera, photo_camera = unbend.calibrate_shared(["clip.mp4", bent_square.pixels])
    assert clip_camera.fx == pytest.approx(photo_camera.fx)


def test_fix_clip_uses_identity_view_for_blank_clip(work_directory):
    write_clip("clip.mp4", make_indexed_frames(3))
    assert unbend.fix_clip("clip.mp4").view.is_identity


def test_smooth_up_vectors_removes_drift_noise_and_outliers():
    rng, times_s = np.random.default_rng(0), np.arange(900) / 30
    poses = np.array([scene.make_pose(0, 8 * np.sin(3 * time_s), 0) for time_s in times_s])
    drifting_poses = np.array([scene.make_pose(0, 0.1 * time_s) for time_s in times_s]) @ poses
    errors_deg = np.where(np.arange(15) == 7, 40, rng.normal(0, 1, 15))
    observations = [
        horizon.GravityObservation(
            times_s[index], drifting_poses[index] @ up_from_angles(8 * np.sin(3 * times_s[index]) + error, 0), 1
        )
        for index, error in zip(range(0, 900, 60), errors_deg, strict=True)
    ]
    roll_error_deg = np.degrees(
        np.einsum("fij,fj->fi", poses, horizon.smooth_up_vectors(drifting_poses, times_s, observations))[:, 0]
    )
    assert np.abs(roll_error_deg).max() < 1
    assert np.abs(np.diff(roll_error_deg)).max() < 0.02


@pytest.mark.parametrize("frame", ["crop", "whole"])
def test_fix_clip_levels_oscillating_roll_across_a_cut(work_directory, monkeypatch, frame):
    rolls_deg = [*(5 * np.sin(np.arange(12) / 2)), *(-6 + 2 * np.sin(np.arange(12) / 2))]
    images = list(
        scene.render_frames(
            PANORAMA, CAMERA, [scene.make_pose(170 * (index > 11), roll) for index, roll in enumerate(rolls_deg)]
        )
    )
    write_clip("clip.mkv", images, codec="ffv1", pix_fmt="yuv444p")
    noise = iter(np.resize([1.0, -1.0], 99))

    def estimate_noisy_camera(image, **_):
        roll_deg = rolls_deg[np.argmin([compute_mean_error(image, other) for other in images])] + next(noise)
        return SimpleNamespace(camera=replace(CAMERA, up=tuple(up_from_angles(roll_deg, 0))))

    monkeypatch.setattr(request, "estimate_camera", estimate_noisy_camera)
    result = unbend.fix_clip("clip.mkv", camera=CAMERA, level=True, frame=frame, codec="ffv1")
    output = np.array(decode_clip(result.path).images)
    assert "kept level" in result.describe()
    assert output.max(axis=-1).min() > 10
    centre_region = np.s_[..., 50:-50, 70:-70, :]
    for shot, yaw_deg in ((output[:12], 0), (output[12:], 170)):
        expected = scene.sample_panorama(PANORAMA, scene.compute_view_rays(result.view) @ scene.make_pose(yaw_deg).T)
        assert compute_mean_error(shot[1:][centre_region], shot[:-1][centre_region]) < 2.5
        assert compute_mean_error(shot[centre_region], expected[centre_region]) < 7


def test_fix_clip_levels_static_camera_with_known_up_vector(work_directory):
    camera = replace(CAMERA, up=tuple(up_from_angles(7, 0)))
    write_clip(
        "clip.mp4", list(scene.render_frames(PANORAMA, camera, [scene.make_pose(0, 7)] * 4)), options={"crf": "8"}
    )
    result = unbend.fix_clip("clip.mp4", camera=camera, level=True, quality=100)
    assert result.view.reprojection.rotation @ camera.up == pytest.approx(LEVEL_UP)
    assert (
        compute_mean_error(
            decode_clip(result.path).images[3], scene.sample_panorama(PANORAMA, scene.compute_view_rays(result.view))
        )
        < 6
    )


def test_video_documentation_examples_run(repository, work_directory, bent_square):
    write_clip("clip.mp4", [bent_square.pixels])
    namespace = {}
    exec(
        "\n".join(re.findall(r"```python\n(.*?)```", (repository / "docs/video.md").read_text(), re.DOTALL)), namespace
    )
    assert namespace["straight"].shape == decode_clip("straight.mp4").images[0].shape
