"""The border of a straightened photo: its geometry, its sources, and the sides that an automatic frame crops."""

import cv2
import numpy as np
import pytest
from skimage import data
from video.helpers import scene

import unbend
from unbend.calibration.valid_region import find_valid_region
from unbend.outpaint import fill_missing
from unbend.outpaint.geometry import ImageGeometry
from unbend.pipeline.scene_analysis import analyze_scene
from unbend.rectify import Framing, choose_view

CAMERA = scene.make_fisheye_camera(480, 320)


def make_gravel(height=320, width=480):
    return np.repeat(data.gravel()[:height, :width, None] // 3 + 110, 3, axis=2)


def fix_whole(pixels, **options):
    return unbend.fix(pixels, camera=CAMERA, projection="rectilinear", frame="whole", **options)


@pytest.mark.parametrize(("dtype", "channel_count"), [(np.uint8, 3), (np.uint16, 1), (np.uint8, 4)])
def test_fix_fills_the_whole_border_and_keeps_known_pixels(dtype, channel_count):
    pixels = np.dstack([make_gravel(), np.full((320, 480), 255, np.uint8)])[..., :channel_count]
    pixels = pixels.astype(dtype) * (np.iinfo(dtype).max // 255)
    filled, blank = fix_whole(pixels), fix_whole(pixels, fill=False)
    filled_pixels = np.atleast_3d(filled.picture)
    assert np.array_equal(filled.mask, blank.mask) and filled.mask.mean() > 0.2
    assert np.array_equal(filled_pixels[~filled.mask], blank.picture[~blank.mask][:, :channel_count])
    assert filled_pixels.min() > 0.35 * np.iinfo(dtype).max


@pytest.mark.parametrize("normal", [(1, 0, -0.45), (1, 0.2, 0.4)])
def test_fix_continues_an_off_axis_edge_straight(normal):
    def compute_offsets(rays):
        return rays @ normal / np.linalg.norm(normal)

    rays = CAMERA.unproject(scene.make_pixel_grid(480, 320))[0]
    pixels = (make_gravel() // 4 + np.clip(70 + 2e4 * compute_offsets(rays), 0, 140)[..., None]).astype(np.uint8)
    result = fix_whole(pixels)
    offsets = compute_offsets(scene.compute_view_rays(result.view))
    is_near = result.mask & (np.abs(offsets) > 0.015) & (np.abs(offsets) < 0.06)
    assert is_near.sum() > 300
    assert ((result.picture[..., 0] > 110) == (offsets > 0))[is_near].mean() > 0.97


def test_fix_paints_over_a_thin_black_edge_that_a_known_camera_lacks():
    pixels = make_gravel()
    pixels[:2] = pixels[:, :2] = pixels[:, -2:] = 2
    assert fix_whole(pixels).picture.min() > 90


def add_status_bar(pixels):
    pixels[:20] = 0
    return cv2.putText(pixels, "CAM 01  2015-05-16 19:14:20  25 FPS", (4, 15), 0, 0.5, (255, 255, 255))


def test_find_valid_region_excludes_a_status_bar():
    assert find_valid_region(add_status_bar(make_gravel())).top == 20.5


def test_fix_keeps_but_does_not_continue_a_status_bar_that_a_known_camera_lacks():
    with pytest.warns(UserWarning, match="blank surround"):
        result = fix_whole(add_status_bar(make_gravel()))
    assert (result.picture[~result.mask] < 10).mean() > 0.03
    assert result.picture[result.mask].min() > 80


@pytest.mark.parametrize("rotation_count", [0, 1, 2])
def test_fill_missing_does_not_copy_the_face_of_a_person_whom_the_border_cuts(rotation_count):
    pixels = np.repeat(data.grass()[:400, :480, None] // 2 + 40, 3, axis=2)
    for x in (40, 190, 340):
        pixels[190:300, x : x + 100] = cv2.resize(data.astronaut()[20:240, 125:325], (100, 110), None, 0, 0, 3)
    missing = np.indices((400, 480))[0] >= 296
    rotated = (np.rot90(values, rotation_count) for values in (pixels, missing))
    filled = np.rot90(fill_missing(*rotated, geometry=ImageGeometry(is_steep=True)), -rotation_count)[320:]
    face = pixels[212:250, 76:108]
    assert cv2.matchTemplate(np.ascontiguousarray(filled), face, cv2.TM_CCOEFF_NORMED).max() < 0.62


def choose_display_view(pixels, frame="auto"):
    content = analyze_scene(pixels, CAMERA, with_edges=False)
    return choose_view(CAMERA, framing=Framing(projection="rectilinear", frame=frame), content=content)


def test_auto_frame_crops_only_the_side_on_which_the_fill_would_fail():
    pixels = np.full((320, 480, 3), (150, 180, 220), np.uint8)
    plain = choose_display_view(pixels)
    pixels[200:] = np.random.default_rng(0).integers(0, 256, (10, 24, 3)).repeat(12, axis=0).repeat(20, axis=1)
    cluttered = choose_display_view(pixels)
    assert "cropped" not in plain.note and "cropped at the bottom, where a fill would show" in cluttered.note
    plain_depth_px, cluttered_depth_px = (
        (~view.to_source(scene.make_pixel_grid(*view.size))[1][160:, 240]).sum() for view in (plain, cluttered)
    )
    assert cluttered_depth_px < plain_depth_px / 2
    assert cluttered.kept_share > 0.75 * plain.kept_share
    assert choose_display_view(pixels, "whole").kept_share > 0.99
