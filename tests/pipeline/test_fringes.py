"""Lateral chromatic aberration: its estimate, and its removal in the warp."""

import json
from dataclasses import replace

import cv2
import numpy as np
import pytest
from photo_kit import load_pixels, save_image

import unbend
from unbend import pipeline
from unbend.camera import Camera, ImageCircle, KannalaBrandt, camera_to_json
from unbend.media import Photo
from unbend.rectify import Framing, choose_view
from unbend.remap import warp
from unbend.remap.aberration import BLUE, RED, LateralAberration

CAMERA = Camera(640, 480, 420, 420, 330, 232, KannalaBrandt((0, 0, 0, 0)))
RED_SCALE, BLUE_SCALE = 0.003, -0.004
OPTIONS = {"camera": CAMERA, "frame": "crop"}


def render_scene(scales=(0, 0, 0), camera=CAMERA, cubic=0, offset_px=0, sharpness=4):
    """Return float32 RGB of blobs with smooth edges. Each channel is evaluated exactly at its own scale."""
    y, x = np.mgrid[: camera.height, : camera.width].astype(np.float32)
    x, y = x - camera.cx, y - camera.cy
    squared_radius = (x**2 + y**2) / (camera.width**2 + camera.height**2) * 4

    def render_channel(scale):
        factor = 1 + scale * (1 + cubic * squared_radius)
        u, v = (x - offset_px * bool(scale)) / factor, y / factor
        return 0.5 + 0.4 * np.tanh(sharpness * (np.sin(u / 9 + np.sin(v / 23)) + np.sin(v / 11 + np.sin(u / 31))))

    return np.dstack([render_channel(scale) for scale in scales])


@pytest.fixture(scope="module")
def fringed():
    return np.rint(255 * render_scene((RED_SCALE, 0, BLUE_SCALE))).astype(np.uint8)


def measure_fringes(rgb):
    """Return the mean difference of red and blue from green, in a scene that is grey."""
    return np.abs(rgb[4:-4, 4:-4, [RED, BLUE]].astype(float) - rgb[4:-4, 4:-4, 1:2]).mean()


def find_aberration(pixels, camera=CAMERA, **fields):
    return pipeline.find_aberration(Photo(pixels, **fields), choose_view(camera))


@pytest.mark.parametrize("scale", [1, 257, 1 / 255])
def test_fix_removes_fringes_and_keeps_green(fringed, scale):
    pixels = (fringed * float(scale)).astype({1: np.uint8, 257: np.uint16}.get(scale, np.float32))
    corrected, plain = (unbend.fix(pixels, defringe=defringe, **OPTIONS) for defringe in (True, False))
    assert measure_fringes(corrected.picture) < measure_fringes(plain.picture) / 5
    assert np.abs(corrected.picture[..., 1].astype(float) - plain.picture[..., 1]).max() <= scale
    assert plain.aberration is None
    radius_px = np.hypot(330.5, 247.5)
    shifts_px = [corrected.aberration.compute_peak_shift_px(channel) for channel in (RED, BLUE)]
    assert shifts_px == pytest.approx([RED_SCALE * radius_px, BLUE_SCALE * radius_px], rel=0.06)


def test_a_faint_fringe_is_measured_through_subsampled_chroma(work_directory):
    pixels = np.rint(38 * render_scene((RED_SCALE, 0, BLUE_SCALE), sharpness=12)).astype(np.uint8)
    cv2.imwrite("a.jpg", pixels[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 75])
    aberration = unbend.fix("a.jpg", **OPTIONS).aberration
    shift_px = aberration.compute_peak_shift_px(RED) - aberration.compute_peak_shift_px(BLUE)
    assert shift_px == pytest.approx((RED_SCALE - BLUE_SCALE) * np.hypot(330.5, 247.5), rel=0.2)


def test_a_large_aberration_with_a_cubic_term_is_measured():
    camera = replace(CAMERA, width=3200, height=600, fx=2000, fy=2000, cx=1599.5, cy=299.5)
    aberration = find_aberration(render_scene((0.002, 0, 0), camera, cubic=1), camera)
    assert aberration.red == pytest.approx((0.002, 0.002), abs=2e-4)
    assert aberration.blue == (0, 0)


def test_the_command_reports_the_shift_and_no_defringe_keeps_it(command, fringed, work_directory):
    (work_directory / "camera.json").write_text(json.dumps(camera_to_json(CAMERA)))
    arguments = "fix", save_image("a.png", fringed), "--camera", "camera.json", "--frame", "crop", "-o"
    assert "colour fringes removed (red +1.2 px, blue -1." in command(*arguments, "on.png").out[0]
    assert "fringes" not in command(*arguments, "off.png", "--no-defringe").out[0]
    assert measure_fringes(load_pixels("on.png")) < measure_fringes(load_pixels("off.png")) / 5


def test_nearest_interpolation_only_copies_pixels(fringed):
    result = unbend.fix(fringed, interpolation="nearest", **OPTIONS)
    assert result.aberration is None
    assert np.isin(result.picture @ [1, 256, 65536], fringed @ [1, 256, 65536]).all()


def test_grey_and_cmyk_photos_are_not_corrected(fringed):
    assert find_aberration(fringed[..., :1]) is None
    assert find_aberration(fringed[..., [0, 1, 2, 1]].copy(), is_cmyk=True) is None


def build_label_image():
    rng = np.random.default_rng(0)
    return cv2.resize(rng.integers(0, 256, (12, 16, 3), np.uint8), (640, 480), interpolation=cv2.INTER_NEAREST)


def build_halo_image():
    pixels = render_scene()
    pixels[..., BLUE] = cv2.dilate(pixels[..., BLUE], np.ones((3, 3)))
    return pixels


@pytest.mark.parametrize(
    "build_image",
    [
        lambda: render_scene() * np.float32([1, 0.8, 0.5]),
        lambda: render_scene((1e-9, 0, 1e-9), offset_px=0.7),
        lambda: np.random.default_rng(0).integers(0, 256, (480, 640, 3), np.uint8),
        lambda: np.zeros((480, 640, 3), np.uint8),
        build_label_image,
        build_halo_image,
    ],
    ids=["clean", "translated", "noise", "black", "labels", "halo"],
)
def test_other_colour_differences_are_no_aberration(build_image):
    assert find_aberration(build_image()) is None


def test_hidden_colours_are_not_measured_and_alpha_is_unchanged(fringed):
    assert find_aberration(np.dstack([fringed, np.zeros_like(fringed[..., 0])])) is None
    pixels = np.dstack([fringed, np.full_like(fringed[..., 0], 255)])
    pixels[100:200, 100:200] = 255, 0, 255, 0
    corrected, plain = (unbend.fix(pixels, defringe=defringe, **OPTIONS).picture for defringe in (True, False))
    assert np.abs(corrected[..., 3].astype(int) - plain[..., 3]).max() <= 1
    assert measure_fringes(corrected[:, 320:]) < measure_fringes(plain[:, 320:]) / 5


@pytest.mark.parametrize("size", [(640, 480), (80, 60)])
def test_each_channel_of_a_ramp_is_displaced_exactly_in_every_tile(size):
    camera = replace(CAMERA, fx=200, fy=200, image_circle=ImageCircle(330, 232, 300))
    view = choose_view(camera, framing=Framing(frame="whole", size=size))
    ramp = np.broadcast_to(np.arange(640, dtype=np.float32)[:, None], (480, 640, 3)).copy()
    aberration = LateralAberration((330, 232), (300, 300), (0.02, 0), (0, -0.02))
    (plain, known), (corrected, _) = warp(ramp, view), warp(ramp, view, aberration=aberration)
    points, _ = view.to_source(np.mgrid[: size[0], : size[1]].T)
    x, y = np.moveaxis(points - (330, 232), 2, 0)
    is_inner = known & (np.hypot(x, y) < 200)
    expected = np.dstack([0.02 * x, 0 * x, -0.02 * x * (x**2 + y**2) / 300**2])
    assert np.abs(corrected - plain - expected)[is_inner].max() < 0.1 * 640 / size[0]


def test_a_colour_offset_in_one_quadrant_is_not_an_aberration(fringed):
    pixels = np.full_like(fringed, 128)
    pixels[240:, 340:] = fringed[240:, 340:]
    assert find_aberration(pixels) is None
    pixels[240:] = fringed[240:]
    assert find_aberration(pixels).red[0] == pytest.approx(RED_SCALE, rel=0.2)
