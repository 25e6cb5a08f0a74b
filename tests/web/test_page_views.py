"""The brush, aimed views, panoramas and special inputs, whose downloads equal the copied command's output."""

import json
import re
import runpy
from pathlib import Path

import numpy as np
import pytest
from page_kit import (
    assert_download_matches_copied_command,
    drag_mouse,
    load_camera_file,
    open_photos,
    to_screen_position,
    wait_for_final_render,
)
from photo_kit import build_xmp_packet, load_pixels, make_texture, save_image
from playwright.sync_api import expect
from raw_kit import save_raw
from sphere_kit import get_centre_angles_deg, render_sphere

from unbend.camera import camera_to_json


def test_page_crop_accepts_a_narrower_field_of_view(page, known_camera, run_copied_command):
    Path("offset.json").write_text(json.dumps(json.loads(Path("camera.json").read_text()) | {"cx": 53, "cy": 38}))
    open_photos(page, save_image("a.png"))
    load_camera_file(page, "offset.json")
    page.get_by_label("Crop", exact=True).check()
    wait_for_final_render(page)
    expected_fov = int(page.input_value("#fov")) - 1
    page.press("#fov", "ArrowLeft")
    assert f"--fov {expected_fov} --frame crop" in assert_download_matches_copied_command(page, run_copied_command)


def test_page_brush_extends_the_overlay_and_the_command(page, square_path, run_copied_command):
    open_photos(page, square_path)
    page.uncheck("#fill")
    page.check("#show-protected")
    expect(page.locator("#after .protected-lines")).to_be_visible()
    assert_download_matches_copied_command(page, run_copied_command)
    (unprotected_path,) = Path("downloads").iterdir()
    unprotected = load_pixels(unprotected_path)
    is_protected_script = "(path) => path.isPointInFill(new DOMPoint(620, 120))"
    assert not page.locator("#before .protected-areas").evaluate(is_protected_script)

    page.click("#protect")
    drag_mouse(page, *(to_screen_position(page, pixel, 720) for pixel in [(620, 80), (620, 160)]))
    wait_for_final_render(page)
    stroke_command = page.text_content("#command")
    assert page.locator("#before .protected-areas").evaluate(is_protected_script)
    page.keyboard.press("Space")
    expect(page.locator("#command")).not_to_have_text(stroke_command)
    page.click("#undo-stroke")
    page.click("#done-brushing")
    assert assert_download_matches_copied_command(page, run_copied_command) == stroke_command
    circles = np.reshape(re.search(r"--protect (\S+)", stroke_command)[1].split(","), (-1, 3)).astype(int)
    assert circles == pytest.approx(np.array([(620, y, 29) for y in (80, 103, 126, 149)]), abs=1.5)
    assert not np.array_equal(load_pixels(unprotected_path), unprotected)

    page.select_option("#projection", "pannini")  # The strokes are kept for a return to the natural view.
    expect(page.locator("#command")).to_have_text("unbend fix square.jpg --projection pannini --no-fill")
    expect(page.locator("#protected-chip")).to_be_hidden()
    page.select_option("#projection", "auto")
    expect(page.locator("#command")).to_have_text(stroke_command)


def test_page_drag_aims_a_view_of_a_sphere(page, run_copied_command):
    xmp = build_xmp_packet(
        'xmlns:GPano="http://ns.google.com/photos/1.0/panorama/" GPano:ProjectionType="equirectangular"'
    )
    open_photos(page, save_image("sphere.jpg", render_sphere(), xmp=xmp, quality=98))
    expect(page.locator("#headline")).to_contain_text("Left unbent")
    page.click("#aim")
    expect(page.locator("#headline")).to_have_text("A 360° panorama")
    wait_for_final_render(page)
    box = page.locator("#after .layer").bounding_box()
    start = np.array([box["x"] + box["width"] / 2, box["y"] + box["height"] / 3])
    drag_mouse(page, start, start + box["width"] * np.array([-1 / 3, 1 / 9]))  # Of a 90° view.
    page.keyboard.press("ArrowRight")
    page.fill("#roll", "-20")
    assert "--roll=-20" in assert_download_matches_copied_command(page, run_copied_command)
    assert get_centre_angles_deg(load_pixels("downloads/sphere.unbent.jpg")) == pytest.approx((35, 10), abs=1.5)
    page.click("#reset-aim")
    expect(page.locator("#command")).to_have_text("unbend fix sphere.jpg")


def test_page_renders_panoramic_projections_and_nearest_interpolation(page, known_camera, run_copied_command):
    open_photos(page, save_image("a.png"))
    load_camera_file(page)
    for projection, expected_border in ("panorama", "generated"), ("equirectangular", "black"):
        page.select_option("#projection", projection)
        assert assert_download_matches_copied_command(page, run_copied_command).endswith(projection)
        expect(page.locator("#summary")).to_have_text(re.compile(f"^{projection.title()}.* {expected_border}$"))
    page.click("#more summary")
    page.select_option("#interpolation", "nearest")
    page.uncheck("#defringe")
    command_line = assert_download_matches_copied_command(page, run_copied_command)
    assert command_line.endswith("--interpolation nearest --no-defringe")


def test_page_overrules_the_mounting_of_a_strip(page, known_camera, run_copied_command):
    open_photos(page, save_image("a.png"))
    load_camera_file(page)
    page.select_option("#projection", "panorama")
    page.click("#more summary")
    page.select_option("#mounting", "table")
    assert "--mounting table" in assert_download_matches_copied_command(page, run_copied_command)


def test_page_stitches_a_dual_fisheye(page, repository, run_copied_command):
    renders, scene = (
        runpy.run_path(repository / "benchmarks" / f"{name}.py") for name in ("dual_renders", "video_scene")
    )
    rig = renders["build_rig"](384, 384, fov_deg=200)
    open_photos(page, save_image("dual.png", renders["render_frame"](scene["make_random_panorama"](0, 768), rig)))
    expect(page.locator("#headline")).to_have_text("A dual fisheye")
    expect(page.locator("#summary")).to_contain_text("Equirectangular, 360° wide")
    expect(page.locator("#mark")).to_be_disabled()
    assert assert_download_matches_copied_command(page, run_copied_command) == "unbend fix dual.png"
    Path("rig.json").write_text(json.dumps(camera_to_json(rig.to_camera())))
    load_camera_file(page, "rig.json")
    page.click("#more summary")
    page.select_option("#interpolation", "nearest")
    assert_download_matches_copied_command(page, run_copied_command)


def test_page_develops_a_raw_file(page, run_copied_command):
    pytest.importorskip("rawpy")
    save_raw(Path("a.dng"), make_texture(size=(192, 128)) / 255)
    assert ".dng" in page.get_attribute("#photo-files", "accept").split(",")
    open_photos(page, "a.dng")
    assert assert_download_matches_copied_command(page, run_copied_command) == "unbend fix a.dng"
    assert Path("downloads/a.unbent.tif").exists()
