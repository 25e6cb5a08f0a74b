"""Temporal stability of the border fill."""

from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from scipy.ndimage import binary_erosion
from video.helpers import PANORAMA, compute_mean_error, scene

import unbend
from unbend.outpaint import fill_missing

CAMERA = scene.make_fisheye_camera(256, 144)


def correct_frames(frames, **options):
    corrector = unbend.Corrector(CAMERA, frame="whole", **options)
    view = corrector.view
    border = ~view.to_source(scene.make_pixel_grid(view.width, view.height))[1]
    return SimpleNamespace(frames=[corrector(frame) for frame in frames], view=view, border=border)


def render_poses(poses, panorama=PANORAMA):
    return list(scene.render_frames(panorama, CAMERA, poses))


# A stereographic border is thin, so independently filled frames flicker only half as much there.
@pytest.mark.parametrize(("projection", "max_ratio"), [("rectilinear", 1 / 3), ("stereographic", 0.4)])
def test_corrector_border_flickers_less_than_independent_fills(projection, max_ratio):
    poses = [scene.make_pose(index, index / 5, index / 4) for index in range(12)]
    result = correct_frames(render_poses(poses), projection=projection)
    independent = [fill_missing(frame, result.border) for frame in result.frames]
    flicker, independent_flicker = (
        scene.measure_border_flicker(frames, poses, result.view, result.border)
        for frames in (result.frames, independent)
    )
    assert flicker < max_ratio * independent_flicker


def test_corrector_fills_border_with_previously_observed_pixels():
    poses = [scene.make_pose(0, 0, -index) for index in range(14)]
    result = correct_frames(render_poses(poses))
    rays = scene.compute_view_rays(result.view) @ poses[-1].T
    was_observed = result.border & (result.view.reprojection.area.compute_signed_distance(CAMERA.project(rays)[0]) > 3)
    assert was_observed.sum() > 1000
    assert compute_mean_error(result.frames[-1][was_observed], scene.sample_panorama(PANORAMA, rays)[was_observed]) < 8


def test_corrector_extend_adds_filled_margin_around_crop():
    (frame,) = render_poses([scene.make_pose(0)])
    baseline, extended = (unbend.Corrector(CAMERA, extend=extend)(frame) for extend in (0, 25))
    assert extended.shape == (216, 384, 3) and extended.max(axis=2).min() > 10
    assert compute_mean_error(extended[36:-36, 64:-64], baseline) < 1


def test_corrector_extends_straight_frame_without_resampling():
    (frame,) = render_poses([scene.make_pose(0)])
    extended = unbend.Corrector(CAMERA, strength=0, extend=25, fill=False)(frame)
    differs = (extended != np.pad(frame, ((36,), (64,), (0,)))).any(axis=2)
    assert differs.sum() <= 4  # The mesh rounds the image's corners by a pixel.


def test_corrector_fill_preserves_real_pixels():
    frames = render_poses([scene.make_pose(2 * index) for index in range(6)])
    result, baseline = correct_frames(frames), correct_frames(frames, fill=False)
    is_real = baseline.frames[-1].any(axis=-1)
    assert np.array_equal(result.frames[-1][is_real], baseline.frames[-1][is_real])


def test_static_camera_border_is_constant_despite_noise_and_moving_objects():
    rng, (static_frame,) = np.random.default_rng(0), render_poses([scene.make_pose(0)])
    frames = [static_frame + rng.integers(0, 6, static_frame.shape, np.uint8) for _ in range(10)]
    for index, frame in enumerate(frames):
        frame[:90, 10 * index : 10 * index + 70] = PANORAMA[:90, :70]
    result = correct_frames(frames)
    border = binary_erosion(result.border, np.ones((3, 3)), border_value=1)
    assert all(np.array_equal(frame[border], result.frames[0][border]) for frame in result.frames)


def test_border_tracks_exposure_change():
    (static_frame,) = render_poses([scene.make_pose(0)])
    result = correct_frames([(static_frame * gain).astype(np.uint8) for gain in np.linspace(1, 0.3, 30)])
    assert result.frames[-1][result.border].mean() == pytest.approx(result.frames[-1][~result.border].mean(), abs=10)


def test_scene_cut_resets_border():
    first_shot, second_shot = (
        render_poses([scene.make_pose(0), scene.make_pose(1)]),
        render_poses([scene.make_pose(0)], scene.make_random_panorama(1)),
    )
    assert np.array_equal(correct_frames(first_shot + second_shot).frames[-1], correct_frames(second_shot).frames[0])


def test_long_pan_and_blank_frames_produce_no_black_pixels():
    frames = (
        render_poses([scene.make_pose(3 * index) for index in range(30)]) + [np.full((144, 256, 3), 90, np.uint8)] * 2
    )
    result = correct_frames(frames)
    assert max((frame.max(axis=2) < 10).mean() for frame in result.frames) < 0.001
    assert compute_mean_error(result.frames[-1], 90) < 1


def test_corrector_border_follows_a_near_object_that_slides_along_it():
    rng = np.random.default_rng(0)
    far, near = (cv2.resize(rng.integers(0, 70, (24, 60, 3), np.uint8), (360, 144)) for _ in range(2))
    frames = []
    for index in range(60):
        frame = far[:, index // 2 : index // 2 + 256].copy()
        width = max(30, 110 - 2 * index)
        frame[:, :width] = near[:, 2 * index : 2 * index + width] + 170
        frames.append(frame)
    result = correct_frames(frames, projection="rectilinear")
    columns = result.view.to_source(scene.make_pixel_grid(*result.view.size))[0][..., 0]
    was_near = result.border & (columns > 70) & (columns < 90)
    assert result.frames[0][was_near].mean() > 150 and result.frames[-1][was_near].mean() < 90
