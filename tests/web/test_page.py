"""End-to-end tests of the page in headless Chromium."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from page_kit import (
    assert_download_matches_copied_command,
    download_file,
    mark_points,
    open_photos,
    to_screen_position,
    wait_for_final_render,
)
from photo_kit import build_xmp_packet, load_pixels, make_texture, save_image
from playwright.sync_api import expect
from web_kit import project_straight_lines

from unbend.media import Photo, write_photo


def test_page_download_matches_command_after_adjusting_settings(page, square_path, run_copied_command):
    open_photos(page, square_path)
    expect(page.locator("#headline")).to_contain_text("bends lines")
    for toggle, selector in {"horizon": ".horizon", "lines": ".vertical", "border": ".border"}.items():
        overlay_path = page.locator(f"#after path{selector}")
        expect(overlay_path).to_be_hidden()
        page.check(f"#show-{toggle}")
        expect(overlay_path).to_have_css("display", "inline")
    assert assert_download_matches_copied_command(page, run_copied_command) == "unbend fix square.jpg"

    page.get_by_label("Whole").check()
    page.select_option("#projection", "pannini")
    page.get_by_label("Upright").check()
    page.fill("#strength", "0.8")
    page.fill("#fov", "124")
    page.fill("#extend", "5")
    page.click("#more summary")
    page.select_option("#fill-method", "patches")
    page.uncheck("#fill")
    command_line = assert_download_matches_copied_command(page, run_copied_command)
    assert command_line.endswith(
        "--extend 5 --strength 0.8 --fov 124 --frame whole --projection pannini --upright "
        "--fill-method patches --no-fill"
    )
    assert np.array_equal(
        load_pixels(download_file(page, "#download-mask")), 255 - load_pixels("downloads/square.unbent.png")[..., 3]
    )


def test_page_downloads_corrected_photo_as_copy_unless_forced(page, bent_square, run_copied_command):
    source = save_image("done.jpg", bent_square.pixels, xmp=build_xmp_packet('dji:DewarpFlag="1"'))
    open_photos(page, source)
    expect(page.locator("#summary")).to_contain_text("already corrected")
    assert download_file(page, "#download").read_bytes() == source.read_bytes()
    expect(page.locator("#headline")).to_contain_text("already corrected")
    page.get_by_label("Correct anyway").check()
    expect(page.locator("#headline")).to_contain_text("bends lines")
    expect(page.locator("#summary")).to_contain_text("generated")
    assert assert_download_matches_copied_command(page, run_copied_command) == "unbend fix done.jpg --force"


def test_page_applies_squeeze_and_region_to_download_and_command(page, square_path, run_copied_command):
    open_photos(page, square_path)
    page.uncheck("#fill")
    page.click("#more summary")
    for selector, text in ("#squeeze", "1,25"), ("#region", "40,20,640,440"):
        page.fill(selector, text)
        page.press(selector, "Tab")
    command_line = assert_download_matches_copied_command(page, run_copied_command)
    assert command_line.endswith("--squeeze 1.25 --region 40,20,640,440")
    assert load_pixels("downloads/square.unbent.png").shape[:2] == (440, 800)


def test_page_applies_marked_lines_to_solver_download_and_command(
    page, work_directory, bent_square, run_copied_command
):
    open_photos(page, save_image("blur.png", make_texture(size=(720, 480))))
    page.click("#mark")
    lines = project_straight_lines(bent_square.camera)[:2]
    for line in lines:
        mark_points(page, line, 720)
        with page.expect_request("**/marks*") as request_info:
            page.click("#finish-line")
    assert np.allclose(request_info.value.post_data_json["lines"], lines, atol=1.5)

    page.mouse.move(*to_screen_position(page, lines[0][0], 720))
    page.mouse.down()
    page.mouse.move(*to_screen_position(page, moved_point := (lines[0][0] + lines[0][1]) / 2, 720))
    with page.expect_request("**/marks*") as request_info:
        page.mouse.up()
    assert np.allclose(request_info.value.post_data_json["lines"][0][0], moved_point, atol=1.5)

    page.click("#done-marking")
    assert "--camera camera-" in assert_download_matches_copied_command(page, run_copied_command)
    expect(page.locator("#mark")).to_have_text("Edit marks (2)")
    assert not np.array_equal(load_pixels("downloads/blur.unbent.png"), load_pixels("blur.png"))
    page.click("#restore")
    expect(page.locator("#command")).to_have_text("unbend fix blur.png")


def test_page_applies_loaded_camera_after_server_evicts_photo(page, client, known_camera, run_copied_command):
    with page.expect_response("**/api/photos?*") as response_info:
        open_photos(page, save_image("a.png"))
    camera_json = json.loads(Path("camera.json").read_text())
    Path("rig.json").write_text(
        "\n".join(json.dumps(camera_json | {"file": name, "fx": fx}) for name, fx in [("left", 60), ("right", 62)])
    )
    page.set_input_files("#camera-file", "rig.json")
    expect(page.get_by_role("alert")).to_contain_text("rig.json: holds 2 cameras")
    page.get_by_label("Camera name").fill("right")
    page.get_by_role("button", name="Try again").click()
    expect(page.locator("#confidence")).to_have_text("From a file")
    page.get_by_label("Upright").check()  # The file has no horizon, so the photo's is used.
    wait_for_final_render(page)

    client.delete(f"/api/photos/{response_info.value.json()['id']}").raise_for_status()
    assert_download_matches_copied_command(page, run_copied_command)
    assert json.loads(download_file(page, "#download-camera").read_text())["fx"] == 62
    page.select_option("#camera-format", "opencv")
    assert "camera_matrix" in download_file(page, "#download-camera").read_text()

    page.get_by_label("Crop", exact=True).check()
    wait_for_final_render(page)
    page.fill("#fov", "120")
    expect(page.get_by_role("alert")).to_contain_text("allows a field of view of at most")
    page.wait_for_selector("[data-state=final]")  # The page reverts to the last valid settings.
    assert assert_download_matches_copied_command(page, run_copied_command).endswith("--frame crop --upright")


def test_page_reports_invalid_file_and_escapes_file_names(page):
    Path(invalid_name := "<img src=x>.jpg").write_text("plain text")
    page.set_input_files("#photo-files", invalid_name)
    expect(page.get_by_role("alert")).to_contain_text(f"{invalid_name}: not an image")
    write_photo(Photo(make_texture()), Path(heic_name := "<i>phone.heic"))
    open_photos(page, invalid_name, heic_name, save_image("next.png"), expected_name=heic_name)
    expect(page.locator("#photo-list .select")).to_have_text([heic_name, "next.png"])
    assert page.locator("i, img[src=x]").count() == 0

    page.fill("#strength", "0.5")
    page.click("#photo-list > :last-child .select")
    expect(page.locator("#command")).to_have_text("unbend fix next.png")
    page.click("#photo-list > :first-child .select")
    expect(page.locator("#command")).to_have_text(f"unbend fix '{heic_name}' --strength 0.5")


def test_page_opens_dropped_and_pasted_photos(page):
    dispatch_script = """([kind, name, bytes]) => {
        const data = new DataTransfer();
        data.items.add(new File([new Uint8Array(bytes)], name));
        const EventClass = kind === "drop" ? DragEvent : ClipboardEvent;
        document.body.dispatchEvent(new EventClass(kind, { bubbles: true, dataTransfer: data, clipboardData: data }));
    }"""
    content = save_image("a.png").read_bytes()
    for kind in ("drop", "paste"):
        page.evaluate(dispatch_script, [kind, f"{kind}.png", list(content)])
        expect(page.locator("#title")).to_contain_text(f"{kind}.png")
    assert download_file(page, "#command-source").read_bytes() == content  # The command needs it as a file.


def test_page_coalesces_slider_events_into_last_value(page):
    open_photos(page, save_image("a.png"))
    requests = []
    page.on("request", lambda request: requests.extend(re.findall(r"/(preview|after)\?strength=([\d.]+)", request.url)))
    page.locator("#strength").evaluate("""(slider) => {
        for (let value = 90; value >= 50; value--) {
            slider.value = value / 100;
            slider.dispatchEvent(new Event("input"));
        }
    }""")
    wait_for_final_render(page)
    assert len(requests) <= 3 and requests[-2:] == [("preview", "0.5"), ("after", "0.5")]


def test_page_supports_keyboard_at_phone_width_in_dark_mode(page):
    light_background = page.evaluate("getComputedStyle(document.body).backgroundColor")
    page.emulate_media(color_scheme="dark")
    page.set_viewport_size({"width": 340, "height": 640})
    expect(page.locator("body")).not_to_have_css("background-color", light_background)

    def focus_with_tab(element_id):
        for _ in range(40):
            page.keyboard.press("Tab")
            if page.evaluate("document.activeElement.id") == element_id:
                return
        pytest.fail(f"Tab did not focus #{element_id} within 40 presses")

    with page.expect_file_chooser() as chooser:
        focus_with_tab("pick")
        page.keyboard.press("Enter")
    chooser.value.set_files(save_image("a.png"))
    wait_for_final_render(page)
    assert page.evaluate("[document.body, panel].every((element) => element.scrollWidth <= innerWidth)")

    focus_with_tab("divider")
    page.keyboard.press("ArrowLeft")
    expect(page.locator("#divider")).to_have_attribute("aria-valuenow", "45")
    page.keyboard.press("+")
    assert page.locator("#after .layer").bounding_box()["width"] > 340
    page.keyboard.press("0")

    focus_with_tab("mark")
    with page.expect_request("**/marks*") as request_info:
        for key in ("Enter", *["Space", "ArrowRight", "ArrowRight"] * 4, "Backspace", "Escape"):
            page.keyboard.press(key)
    assert np.shape(request_info.value.post_data_json["lines"]) == (1, 3, 2)
    focus_with_tab("strength")
    page.keyboard.press("ArrowLeft")
    expect(page.locator("#command")).to_contain_text("--strength 0.99")
