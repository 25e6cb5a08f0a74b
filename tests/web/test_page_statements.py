"""What the page says about a result, a camera and an error is true, and in its own terms."""

import json
import re
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from page_kit import (
    assert_download_matches_copied_command,
    download_file,
    load_camera_file,
    mark_points,
    open_photos,
    wait_for_final_render,
)
from photo_kit import load_pixels, make_texture, save_image
from playwright.sync_api import expect

from unbend.camera import Uncertainty
from unbend.pipeline import ResolvedCamera
from unbend.web.descriptions import assess_confidence
from unbend.web.marks import find_mark_conflict
from unbend.web.selections import CameraSelection

READ_CORNER_SCRIPT = """(image) => {
    const context = new OffscreenCanvas(image.naturalWidth, image.naturalHeight).getContext("2d");
    context.drawImage(image, 0, 0);
    return [...context.getImageData(image.naturalWidth / 2, 1, 1, 1).data].slice(0, 3);
}"""


def test_page_reports_a_thin_border_as_under_one_percent(page, known_camera):
    open_photos(page, save_image("a.png", make_texture(size=(480, 320))))
    load_camera_file(page)
    page.get_by_label("Crop", exact=True).check()
    wait_for_final_render(page)
    expect(page.locator("#summary")).to_contain_text(" 0% of the frame generated")
    widest_deg = int(page.input_value("#fov"))
    page.get_by_label("Whole").check()
    page.fill("#fov", str(widest_deg + 1))
    wait_for_final_render(page)
    expect(page.locator("#summary")).to_contain_text("under 1% of the frame generated")
    assert 0 < load_pixels(download_file(page, "#download-mask")).mean() / 255 < 0.01


def test_page_describes_straightness_of_the_shown_view_and_intervals_of_exports(page, square_path):
    open_photos(page, square_path)
    expect(page.locator("#camera")).not_to_contain_text("straight to within")
    expect(page.locator("#straightness")).to_contain_text("curves some long lines")
    page.get_by_label("Crop", exact=True).check()
    page.select_option("#projection", "rectilinear")
    expect(page.locator("#straightness")).to_contain_text("keeps every line as straight")
    page.fill("#strength", "0.5")
    expect(page.locator("#straightness")).to_contain_text("lines stay curved")

    expect(page.locator("#facts")).to_contain_text(re.compile(r"mm equivalent ± \d+%"))
    page.select_option("#camera-format", "colmap")
    download_file(page, "#download-camera")
    expect(page.locator("#export-text")).to_contain_text(re.compile(r"conversion is exact; .* estimate, \d+ px ± \d+%"))

    page.clock.install()
    page.select_option("#camera-format", "ffmpeg")
    archive = zipfile.ZipFile(download_file(page, "#download-camera"))
    expect(page.locator("#export-command")).to_contain_text("ffmpeg -i INPUT")
    page.clock.fast_forward("01:00")
    expect(page.locator("#export-command")).to_be_visible()
    assert page.text_content("#export-command") in archive.read("README.txt").decode()


@pytest.mark.parametrize(("focal_pct", "expected_confidence"), [(6, "high"), (40, "medium")])
def test_assess_confidence_depends_on_the_focal_length_interval(known_camera, focal_pct, expected_confidence):
    camera = replace(known_camera, verdict="bent", uncertainty=Uncertainty(1, 1, 5, focal_pct, 1.7))
    assert assess_confidence(CameraSelection("estimate", ResolvedCamera(camera)))[0] == expected_confidence


def test_page_gives_reasons_for_unusable_marks_and_warns_of_contradicting_ones(page, square_path):
    open_photos(page, square_path)
    page.click("#mark")
    mark_points(page, [(60, 60), (660, 60)], 720)
    page.click("#done-marking")
    expect(page.get_by_role("alert")).to_contain_text("A line needs 3 points")

    page.click("#mark")
    mark_points(page, [(60 + 12 * index, 60) for index in range(51)], 720)  # Straight in the fisheye image.
    expect(page.get_by_role("alert")).to_contain_text("at most 50 points")
    page.click("#done-marking")
    expect(page.locator("#warning")).to_contain_text(re.compile("contradict the lines|from straight"))
    expect(page.locator("#headline")).to_have_text("The marks do not fit the photo")
    expect(page.locator("#confidence")).to_have_text("Unsure")


def test_find_mark_conflict_names_only_a_bent_line(bent_square):
    camera = replace(bent_square.camera, verdict="bent", uncertainty=Uncertainty(1, 1, 5, 6, 1.7))
    straight = camera.project(np.linspace((-1, 0.5, 1), (1, 0.5, 1), 5))[0]
    assert find_mark_conflict([straight], camera, camera) is None
    bent = straight + [(0, 0), (0, 0), (0, 20), (0, 0), (0, 0)]  # noqa: RUF005
    assert find_mark_conflict([straight, bent], camera, camera).startswith("Marked line 2 is still 20 px")


def test_page_reports_each_invalid_file(page):
    Path("empty.png").touch()
    Path("notes.jpg").write_text("plain text")
    Path("broken.mp4").write_bytes(b"\0\0\0\x18ftypisom")
    open_photos(page, "empty.png", save_image("a.png"), "notes.jpg", "broken.mp4", expected_name="a.png")
    expect(page.get_by_role("alert")).to_contain_text(
        re.compile("empty.png: the file is empty.*notes.jpg: not an image.*broken.mp4: is unreadable", re.DOTALL)
    )
    expect(page.locator("#photo-list .select")).to_have_text(["a.png"])


def test_page_names_its_own_fields_in_errors_and_accepts_a_decimal_comma(page, known_camera):
    open_photos(page, save_image("a.png"))
    camera_json = json.loads(Path("camera.json").read_text())
    Path("rig.json").write_text("\n".join(json.dumps(camera_json | {"file": str(fx), "fx": fx}) for fx in (60, 62)))
    page.set_input_files("#camera-file", "rig.json")
    expect(page.get_by_role("alert")).to_have_text(re.compile("holds 2 cameras.*choose with “Camera name”$"))
    expect(page.get_by_label("Camera name")).to_be_focused()
    page.get_by_label("Camera name").fill("62")
    page.get_by_label("Focal length").fill("twelve")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_have_text("“Focal length” must be a number, such as 12.5")
    page.get_by_label("Focal length").fill("12,5")
    with page.expect_request("**/camera?*focal_mm=12.5*"):
        page.keyboard.press("Enter")
    expect(page.locator("#confidence")).to_have_text("From a file")


def test_page_keeps_the_image_circle_through_a_format_that_has_none(page, bent_square, run_copied_command):
    is_inside = np.hypot(*(np.mgrid[:480, :720].T - (239.5, 359.5)).T) < 230
    open_photos(page, save_image("circle.png", bent_square.pixels * is_inside[..., None]))
    expect(page.locator("#headline")).to_have_text("A circular fisheye lens")
    estimated_fov = page.text_content("#facts dd").partition(" ±")[0]
    page.select_option("#camera-format", "opencv")
    load_camera_file(page, download_file(page, "#download-camera"))
    expect(page.locator("#facts dd").first).to_have_text(estimated_fov)
    page.get_by_label("Crop", exact=True).check()
    assert_download_matches_copied_command(page, run_copied_command)


def test_page_shows_and_announces_the_black_border_of_a_jpeg(page, known_camera):
    open_photos(page, save_image("a.png", make_texture(size=(288, 192))))
    load_camera_file(page)
    page.get_by_label("Whole").check()
    page.uncheck("#fill")
    wait_for_final_render(page)
    expect(page.locator("#summary")).to_contain_text("of the frame transparent")
    assert min(page.locator("#after img").evaluate(READ_CORNER_SCRIPT)) > 190
    page.select_option("#file-type", "jpg")
    wait_for_final_render(page)
    expect(page.locator("#summary")).to_contain_text("of the frame black")
    assert max(page.locator("#after img").evaluate(READ_CORNER_SCRIPT)) < 20
    assert load_pixels(download_file(page, "#download"))[1, 144].max() < 20
