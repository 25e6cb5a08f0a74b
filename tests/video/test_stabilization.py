"""`stabilize` on rendered clips with known camera paths."""

import runpy
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from scipy.interpolate import CubicSpline
from video.helpers import CAMERA, PANORAMA, decode_clip, scene, write_clip

import unbend
from unbend.camera import Brown, ImageCircle
from unbend.errors import UnbendError

shake = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "stabilization_scene.py")))
FISHEYE = scene.make_fisheye_camera(256, 160)
PINHOLE = replace(FISHEYE, lens=Brown(), fx=200, fy=200)
FRAME_COUNT, FRAME_RATE = 30, 25
TIMES_S = np.arange(FRAME_COUNT) / FRAME_RATE


def make_path(seed=0, shake_deg=1.0, pan_deg_s=10):
    return shake.make_handheld_path(seed, 2 * FRAME_COUNT, shake_deg, pan_deg_s, FRAME_RATE)


def render_images(camera=FISHEYE, path=None, times_s=TIMES_S, readout_s=0.0, panorama=PANORAMA):
    frame_rays = shake.compute_frame_rays(camera, path or make_path(), times_s, readout_s)
    return [scene.sample_panorama(panorama, rays) for rays in frame_rays]


def convert_to_grey(images):
    return [cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) for image in images]


def stabilize_images(images, camera=FISHEYE, clip_settings=None, **options):
    """Return the result and the grey stored frames of the output."""
    write_clip("clip.mov", images, **{"options": {"crf": "5"}} | (clip_settings or {}))
    options = {"stabilize": True, "quality": 100, "overwrite": True} | options
    result = unbend.fix_clip("clip.mov", camera=camera, **options)
    return result, convert_to_grey(decode_clip(result.path).images)


def measure_centre_shifts_px(frames):
    """Return the (N - 1, 2) median shifts of the corners in the middle third of `frames`."""
    mask = np.zeros_like(frames[0])
    mask[:, mask.shape[1] // 3 : -mask.shape[1] // 3] = 1
    shifts_px = []
    for old, new in pairwise(frames):
        points = cv2.goodFeaturesToTrack(old, 50, 0.01, 5, mask=mask)
        shifts_px.append(np.median((cv2.calcOpticalFlowPyrLK(old, new, points, None)[0] - points)[:, 0], axis=0))
    return np.array(shifts_px)


def paste_object(images, width_px, compute_x_px):
    """Draw a textured object of almost the frame's height on each of `images`, at the x for its index."""
    texture = scene.make_random_panorama(5)[100:240, :width_px]
    for index, image in enumerate(images):
        matrix = np.array([[1.0, 0, compute_x_px(index)], [0, 1, 10]])
        cv2.warpAffine(texture, matrix, image.shape[1::-1], image, borderMode=cv2.BORDER_TRANSPARENT)
    return images


@pytest.fixture(scope="module")
def shaky_images():
    images = render_images()
    assert shake.measure_local_shake_px(convert_to_grey(images)) > 1
    return images


pytestmark = pytest.mark.usefixtures("work_directory")


def test_stabilize_removes_shake_keeps_the_pan_and_reports_its_crop(shaky_images):
    result, frames = stabilize_images(shaky_images)
    assert shake.measure_local_shake_px(frames) < 0.1
    focal_px = result.output_camera.fx
    assert measure_centre_shifts_px(frames)[:, 0].mean() == pytest.approx(-np.radians(10 / 25) * focal_px, rel=0.25)
    crop_pct = 100 * (1 - result.view.window.half_width / unbend.Corrector(FISHEYE).view.window.half_width)
    assert 1 < crop_pct < 10
    assert f"; stabilised, {crop_pct:.1f}% crop; 30 frames" in result.describe()
    assert result.stabilization.readout_ms == 0
    assert result.output_camera.rotation is None


@pytest.mark.parametrize(
    "options",
    [
        {"strength": 0},
        {"yaw_deg": 15},
        {"fov_deg": 70},
        {"projection": "natural"},
        {"stabilize": 4},
        {"size": (128, 128)},
    ],
    ids=str,
)
def test_stabilize_combines_with_framing_options(shaky_images, options):
    result, frames = stabilize_images(shaky_images, **options)
    assert shake.measure_local_shake_px(frames) < 0.1
    if "fov_deg" in options:
        assert result.view.hfov_deg == pytest.approx(70)


def test_stabilize_keeps_the_whole_frame_and_moves_its_border(shaky_images):
    result, frames = stabilize_images(shaky_images, frame="whole", fill=False)
    assert result.view.window == unbend.Corrector(FISHEYE, frame="whole", fill=False).view.window
    assert result.stabilization.crop_pct == 0
    assert np.diff(measure_centre_shifts_px([frame[45:-45] for frame in frames]), axis=0).std() < 0.1
    assert all(frame[0, 128] < 10 for frame in frames)


def test_stabilize_reports_the_border_that_it_adds():
    images = render_images(PINHOLE)
    result, frames = stabilize_images(images, PINHOLE, frame="whole", fill=False)
    assert result.stabilization.border_pct == pytest.approx(100 * np.mean(np.less(frames, 20)), abs=0.7)
    assert f"no crop, a moving border on {result.stabilization.border_pct:.1f}% of the frame" in result.describe()


@pytest.mark.parametrize("is_circular", [False, True])
def test_stabilize_crops_a_strip_and_keeps_a_span_of_360_degrees(is_circular):
    camera = replace(FISHEYE, up=(0.0, -1.0, 0.0))
    if is_circular:
        circle = ImageCircle(95.5, 95.5, 95)
        camera = replace(scene.make_fisheye_camera(192, 192, 190), up=(0.0, 0.0, -1.0), image_circle=circle)
    result, frames = stabilize_images(render_images(camera), camera, projection="panorama", fill=False)
    assert result.stabilization.border_pct is None
    assert 1 < result.stabilization.crop_pct < 20
    assert (result.view.hfov_deg == pytest.approx(360)) == is_circular
    assert result.view.window.aspect == pytest.approx(frames[0].shape[1] / frames[0].shape[0])
    assert np.min(frames) > 20
    assert shake.measure_local_shake_px(frames) < 0.2


@pytest.mark.parametrize("camera", [PINHOLE, replace(FISHEYE, image_circle=ImageCircle(127.5, 79.5, 110))])
def test_stabilize_samples_only_valid_source_pixels(camera, monkeypatch):
    from unbend.video.renderer import Mesh

    distances_px, build_mesh = [], Mesh.from_mapping

    def record_distance(mapping):
        distances_px.append(mapping.trace(scene.make_pixel_grid(*mapping.size))[1].min())
        return build_mesh(mapping)

    monkeypatch.setattr(Mesh, "from_mapping", record_distance)
    images = render_images(camera, make_path(1, 2.0), readout_s=0.03)
    result, frames = stabilize_images(images, camera)
    assert result.stabilization.readout_ms > 0
    assert 0 <= min(distances_px) < 1.5
    assert shake.measure_local_shake_px(frames) < 0.1 * shake.measure_local_shake_px(convert_to_grey(images))


@pytest.mark.parametrize("rotation", ["none", "display matrix", "pixels"])
def test_stabilize_estimates_and_corrects_rolling_shutter(rotation):
    images, camera, settings = render_images(path=make_path(2, 1.5), readout_s=0.03), FISHEYE, {}
    if rotation != "none":
        camera = replace(FISHEYE, width=160, height=256, cx=FISHEYE.cy, cy=FISHEYE.cx)
    if rotation == "pixels":
        images = [np.rot90(image, -1) for image in images]
    elif rotation == "display matrix":
        settings["configure_streams"] = lambda _, video: video.set_display_rotation(90)
    result, frames = stabilize_images(images, camera, settings)
    assert result.stabilization.readout_ms == pytest.approx(30, abs=3)
    assert f"rolling shutter of {result.stabilization.readout_ms:.0f} ms corrected" in result.describe()
    assert shake.measure_local_shake_px(frames) < 0.15


def test_stabilize_cancels_the_bobbing_of_ground_that_fills_most_of_the_frame():
    pitch = scene.make_pose(0, pitch_deg=-22)
    frame_rays = shake.compute_frame_rays(FISHEYE, make_path(0, 0.3, 0), TIMES_S)
    images = [
        scene.sample_panorama(PANORAMA, shake.add_walking_parallax(rays @ pitch.T, time_s))
        for rays, time_s in zip(frame_rays, TIMES_S, strict=True)
    ]
    _, frames = stabilize_images(images)
    assert shake.measure_local_shake_px([frame[60:] for frame in frames]) < 0.24  # 0.27 if the distance is held still.


def test_stabilize_keeps_a_pan_steady_in_time_at_a_variable_frame_rate():
    times_ms = np.cumsum(np.random.default_rng(0).choice([40, 40, 80], FRAME_COUNT)) - 40
    images = render_images(path=make_path(pan_deg_s=25), times_s=times_ms / 1000)
    _, frames = stabilize_images(images, clip_settings={"times_ms": times_ms.tolist()})
    speeds_px = measure_centre_shifts_px(frames)[:, 0] / np.diff(times_ms) * 40
    assert speeds_px.mean() < -2
    assert np.diff(speeds_px).std() < 0.1


def test_stabilize_restarts_at_a_cut(shaky_images):
    second_shot = render_images(path=make_path(3, pan_deg_s=-30), panorama=scene.make_random_panorama(1))
    result, frames = stabilize_images(shaky_images + second_shot)
    assert result.stabilization.gaps == ()
    for shot in frames[:FRAME_COUNT], frames[FRAME_COUNT:]:
        assert shake.measure_local_shake_px(shot) < 0.15  # The fast pan measures 0.09 without any shake.
        assert np.ptp(measure_centre_shifts_px(shot)[:, 0]) < 0.6  # Neither pan eases into the other.


def test_stabilize_reports_an_untrackable_part_and_stabilizes_the_rest(shaky_images):
    result, frames = stabilize_images(shaky_images + [np.full_like(shaky_images[0], 90)] * 10 + shaky_images)
    assert "not stabilised from 0:01.20 to 0:01.60 (too little texture)" in result.describe()
    assert max(map(shake.measure_local_shake_px, (frames[:FRAME_COUNT], frames[-FRAME_COUNT:]))) < 0.15


@pytest.mark.parametrize(("noise_levels", "cause"), [(0, "too little texture"), (60, "frames do not match")])
def test_stabilize_only_straightens_an_untrackable_clip(noise_levels, cause):
    images = np.random.default_rng(0).normal(128, noise_levels, (6, 160, 256, 3)).clip(0, 255).astype(np.uint8)
    result, frames = stabilize_images(images)
    assert f"not stabilised: it cannot be tracked, from 0:00.00 to 0:00.20 ({cause})" in result.describe()
    assert np.array_equal(frames, stabilize_images(images, stabilize=False)[1])


@pytest.mark.parametrize(
    ("width_px", "compute_x_px"),
    [(190, lambda index: 9.3 * index - 200), (150, lambda index: 50 + 8 * np.sin(index))],
    ids=["enters", "present from the start"],
)
def test_stabilize_does_not_move_a_static_camera_with_a_large_moving_object(width_px, compute_x_px):
    images = paste_object(render_images(path=make_path(0, 0, 0)), width_px, compute_x_px)
    result, frames = stabilize_images(images)
    assert result.stabilization.skip_reason == "the camera does not move"
    assert np.array_equal(frames, stabilize_images(images, stabilize=False)[1])


def test_stabilize_ignores_a_moving_object_and_a_caption(shaky_images):
    images = paste_object([image.copy() for image in shaky_images], 60, lambda index: 10 + 8 * np.sin(index))
    for image in images:
        image[-24:] = shaky_images[0][:24]
    _, frames = stabilize_images(images)
    assert shake.measure_local_shake_px([frame[:110, 110:].copy() for frame in frames]) < 0.15


def test_stabilize_releases_a_bonnet_after_the_scene_starts_to_move_gradually():
    static_image = render_images(path=make_path(0, 0, 0), times_s=[0])[0]
    images = render_images(path=make_path(pan_deg_s=0), times_s=np.arange(60) / FRAME_RATE)
    for index, image in enumerate(images):
        first_static_row = min(8 * index, 120)
        image[first_static_row:] = static_image[first_static_row:]
    _, frames = stabilize_images(images)
    assert shake.measure_local_shake_px([frame[:100] for frame in frames[45:]]) < 0.15


def test_stabilize_ignores_exposure_changes(shaky_images):
    _, frames = stabilize_images(
        [np.uint8(image * (1 - 0.4 * (index % 2))) for index, image in enumerate(shaky_images)]
    )
    assert shake.measure_local_shake_px([cv2.equalizeHist(frame) for frame in frames]) < 0.15


@pytest.mark.parametrize("options", [{"level": True}, {"upright": True}, {"level": True, "yaw_deg": 10}], ids=str)
def test_stabilize_keeps_the_horizon_level(monkeypatch, options):
    from unbend.pipeline import clip_motion
    from unbend.video.renderer import Renderer

    path = CubicSpline(TIMES_S, np.add(make_path()(TIMES_S), (0, 8, 5)))
    up_vectors = -shake.compute_poses(path, TIMES_S)[:, 1]
    track_up_vectors, render, rotations = clip_motion.track_up_vectors, Renderer.render, []
    estimate = SimpleNamespace(camera=replace(FISHEYE, up=(0, -1, 0)))

    def return_true_up_vectors(clip, camera, area, _, on_frame):
        track_up_vectors(clip, camera, area, lambda *_, **__: estimate, on_frame)
        return up_vectors

    def record_rotation(renderer, planes, rotation, shutter):
        rotations.append(rotation)
        return render(renderer, planes, rotation, shutter)

    monkeypatch.setattr(clip_motion, "track_up_vectors", return_true_up_vectors)
    monkeypatch.setattr(Renderer, "render", record_rotation)
    result, frames = stabilize_images(render_images(path=path), **options)
    assert "kept level" in result.describe()
    assert shake.measure_local_shake_px(frames) < 0.1
    tilts_deg = np.degrees(np.einsum("nij,nj->ni", rotations, up_vectors))
    assert np.abs(tilts_deg[:, 0]).max() < 0.15
    assert np.abs(tilts_deg[:, 2]).mean() == pytest.approx(8 if options == {"level": True} else 0, abs=1)


def test_stabilize_estimates_the_focal_length_of_a_clip_that_is_already_corrected(shaky_images):
    straightened, _ = stabilize_images(shaky_images, stabilize=False)
    result = unbend.fix_clip(straightened.path, "stabilized.mov", stabilize=True, quality=100)
    assert result.exemption
    assert result.camera.fx == pytest.approx(straightened.output_camera.fx, rel=0.1)
    assert shake.measure_local_shake_px(convert_to_grey(decode_clip(result.path).images)) < 0.15


def test_stabilize_copies_a_static_clip_from_a_straight_lens():
    source = write_clip("clip.mp4", render_images(PINHOLE, make_path(0, 0, 0), TIMES_S[:5]))
    result = unbend.fix_clip(source, camera=PINHOLE, stabilize=True)
    assert result.path.read_bytes() == source.read_bytes()
    assert "not stabilised: the camera does not move" in result.describe()


@pytest.mark.parametrize("frame_count", [1, 2, 3])
def test_stabilize_accepts_a_very_short_clip(shaky_images, frame_count):
    result, frames = stabilize_images(shaky_images[:frame_count])
    assert len(frames) == frame_count
    assert result.stabilization.skip_reason == (None if frame_count == 3 else "it has fewer than 3 frames")


@pytest.mark.parametrize("strength", [-1, 4.5, float("nan"), "1"])
def test_stabilize_refuses_an_invalid_strength(strength):
    with pytest.raises(UnbendError, match="stabilize must be a number from 0 to 4"):
        unbend.fix_clip("missing.mp4", stabilize=strength)


@pytest.mark.parametrize(
    "arguments", [["--stabilize", "clip.mp4"], ["clip.mp4", "--stabilize"], ["--stabilize", "1.0", "clip.mp4"]], ids=str
)
def test_fix_command_accepts_the_flag_before_or_after_the_input(fix_command, arguments):
    write_clip("clip.mp4", render_images(CAMERA, times_s=TIMES_S[:8]))
    fix_command(*arguments)
    expected = unbend.fix_clip("clip.mp4", "expected.mp4", camera=CAMERA, stabilize=1)
    assert expected.stabilization.crop_pct > 0
    assert Path("clip.unbent.mp4").read_bytes() == expected.path.read_bytes()


def test_fix_command_stabilizes_only_clips(fix_command):
    images = render_images(CAMERA, times_s=TIMES_S[:8])
    cv2.imwrite("photo.png", images[0])
    write_clip("clip.mp4", images)
    assert fix_command("--stabilize", "photo.png").err == ["unbend: --stabilize is for clips, and no input is a clip"]
    output = fix_command("--stabilize", "photo.png", "clip.mp4").out
    assert sorted("stabilised" in line for line in output[:2]) == [False, True]
    assert Path("photo.unbent.png").exists()
