"""The page loses no work, applies a change only to the photo shown, and is usable on small screens."""

from pathlib import Path

import pytest
from page_kit import (
    assert_download_matches_copied_command,
    download_file,
    drag_mouse,
    load_camera_file,
    mark_points,
    open_photos,
    wait_for_final_render,
)
from photo_kit import make_texture, save_image
from playwright.sync_api import expect
from web_kit import decode_image

from unbend.media import Photo, write_photo

LINE = [(10, 12), (48, 6), (86, 12)]
LIST_CLIPPED_SCRIPT = """() => [...document.querySelectorAll("button, select, label, #panel p")]
    .filter((element) => element.checkVisibility() && !element.closest("#photo-list"))
    .filter((element) => {
        const { left, right } = element.getBoundingClientRect();
        return left < 0 || right > innerWidth || element.scrollWidth > element.clientWidth + 1;
    })
    .map((element) => element.id || element.textContent)"""


def mark_line(page):
    page.click("#mark")
    mark_points(page, LINE, 96)
    page.click("#finish-line")
    expect(page.locator("#mark")).to_have_text("Edit marks (1)")
    wait_for_final_render(page)


def test_page_disables_controls_while_another_photo_opens(page):
    open_photos(page, save_image("a.png"))
    held_routes = []
    page.route("**/api/photos?name=b.png", lambda route: held_routes.append(route))
    page.set_input_files("#photo-files", save_image("b.png"))
    expect(page.locator("#opening")).to_contain_text("b.png")
    box = page.get_by_label("Crop", exact=True).bounding_box()
    page.mouse.click(box["x"] + 5, box["y"] + 5)
    while not held_routes:
        page.wait_for_timeout(20)
    held_routes[0].continue_()
    expect(page.locator("#command")).to_have_text("unbend fix b.png")
    page.click("#photo-list > :first-child .select")
    expect(page.locator("#command")).to_have_text("unbend fix a.png")


def test_page_restores_photos_settings_and_cameras_after_reload(page, client, known_camera, run_copied_command):
    with page.expect_response("**/api/photos?*") as response_info:
        open_photos(page, save_image("a.png"))
    photo_id = response_info.value.json()["id"]
    load_camera_file(page)
    page.fill("#strength", "0.7")
    wait_for_final_render(page)
    first_command = page.text_content("#command")
    open_photos(page, save_image("b.png", make_texture(seed=1)))
    mark_line(page)
    second_command = page.text_content("#command")

    page.reload()
    expect(page.locator("#command")).to_have_text(second_command)
    expect(page.locator("#mark")).to_have_text("Edit marks (1)")
    page.click("#photo-list > :first-child .select")
    expect(page.locator("#command")).to_have_text(first_command)
    client.delete(f"/api/photos/{photo_id}").raise_for_status()  # The reloaded page can still upload it again.
    assert assert_download_matches_copied_command(page, run_copied_command) == first_command


@pytest.mark.parametrize("client", [{"idle_seconds": 0.2}], indirect=True)
def test_server_frees_photos_of_a_page_that_was_left_and_the_page_says_so(page, client):
    with page.expect_response("**/api/photos?*") as response_info:
        open_photos(page, save_image("a.png"))
    progress_url = f"/api/photos/{response_info.value.json()['id']}/progress"
    page.goto(f"{client.base_url}icon.svg")
    while client.get(progress_url).is_success:
        page.wait_for_timeout(50)
    page.goto(str(client.base_url))
    expect(page.get_by_role("alert")).to_have_text("a.png is no longer in memory; open it again")


def test_page_returns_to_the_earlier_camera_and_field_of_view(page, known_camera):
    open_photos(page, save_image("a.png"))
    load_camera_file(page)
    page.fill("#fov", "70")
    wait_for_final_render(page)
    file_command = page.text_content("#command")
    mark_line(page)
    page.click("#undo-mark")
    expect(page.locator("#command")).to_have_text(file_command)
    page.click("#done-marking")

    mark_line(page)
    page.click("#done-marking")
    marks_command = page.text_content("#command")
    load_camera_file(page)
    page.get_by_role("button", name="Back to your marks").click()
    expect(page.locator("#command")).to_have_text(marks_command)
    page.get_by_role("button", name="Back to camera.json").click()
    expect(page.locator("#command")).to_have_text(file_command)


def test_page_announces_and_restores_settings_that_a_camera_file_resets(page, known_camera):
    open_photos(page, save_image("a.png"))
    page.click("#more summary")
    page.fill("#squeeze", "1.25")
    page.keyboard.press("Tab")
    load_camera_file(page)
    expect(page.get_by_role("alert")).to_contain_text("Reset for this camera: “Squeeze”")
    page.click("#restore")
    expect(page.locator("#command")).to_have_text("unbend fix a.png --squeeze 1.25")


def test_page_shows_thumbnails_scrolls_to_the_current_photo_and_closes_photos(page):
    write_photo(Photo(make_texture()), Path("0.heic"))
    paths = [*(save_image(f"{index}.png") for index in range(1, 11)), "0.heic"]
    open_photos(page, *paths)
    expect(page.locator("#photo-list .loaded")).to_have_count(11)
    assert page.locator("#photo-list canvas").evaluate_all(
        "(canvases) => canvases.every((canvas) => canvas.getContext('2d').getImageData(9, 9, 1, 1).data[3])"
    )
    open_photos(page, save_image("last.png"))
    expect(page.locator("#photo-list [aria-current=true]")).to_be_in_viewport(ratio=1)
    with page.expect_request(lambda request: request.method == "DELETE"):
        page.get_by_label("Close last.png").click()
    expect(page.locator("#title")).to_contain_text("0.heic")
    for count in range(11, 0, -1):
        expect(page.locator("#photo-list .close")).to_have_count(count)
        page.locator("#photo-list .close").first.click()
    expect(page.locator("#welcome")).to_be_visible()


def test_page_fits_small_screens(page, square_path):
    open_photos(page, square_path, save_image("b.png"))
    page.click("#more summary")
    for width, height, min_image_width in (667, 375, 320), (768, 1024, 550), (320, 568, 320):
        page.set_viewport_size({"width": width, "height": height})
        page.wait_for_function(
            "(px) => document.querySelector('#before .layer').clientWidth >= px", arg=min_image_width
        )
        expect(page.locator("#after .layer")).to_be_in_viewport(ratio=0.99)
        panel_box = page.locator("#panel").bounding_box()
        assert panel_box["width"] >= 280 and panel_box["height"] >= 130
        assert page.evaluate(LIST_CLIPPED_SCRIPT) == []
        for start, finish in ("#mark", "#done-marking"), ("#protect", "#done-brushing"):
            page.click(start)
            assert page.evaluate(LIST_CLIPPED_SCRIPT) == []
            page.click(finish)


def test_page_shows_focus_zooms_out_to_actual_pixels_and_resets_only_adjustments(page):
    open_photos(page, save_image("a.png"))
    page.focus("#download")
    unfocused = decode_image(page.locator("#viewport").screenshot())
    page.keyboard.press("Tab")
    expect(page.locator("#viewport")).to_be_focused()
    focused = decode_image(page.locator("#viewport").screenshot())
    assert (focused[1] != unfocused[1]).any(axis=1).mean() > 0.9

    page.keyboard.press("1")
    expect(page.locator("#zoom")).to_have_text("100%")
    assert page.locator("#after .layer").bounding_box()["width"] == pytest.approx(96, abs=0.1)
    drag_mouse(page, (380, 300), (190, 300))
    expect(page.locator("#divider")).to_have_attribute("aria-valuenow", "25")

    page.select_option("#file-type", "webp")
    page.fill("#strength", "0.5")
    page.click("#reset")
    expect(page.locator("#command")).to_have_text("unbend fix a.png -o a.unbent.webp")
    assert download_file(page, "#download").name == "a.unbent.webp"
