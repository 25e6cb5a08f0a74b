"""Helpers that drive the page in a Playwright browser."""

from pathlib import Path

import numpy as np
from photo_kit import load_pixels
from playwright.sync_api import expect

TIMEOUT_MS = 300_000
expect.set_options(timeout=TIMEOUT_MS)


def wait_for_final_render(page):
    state = page.wait_for_function("() => ['final', 'failed'].find((state) => state === document.body.dataset.state)")
    assert state.json_value() == "final", page.text_content("#message")


def open_photos(page, *paths, expected_name=None):
    page.set_input_files("#photo-files", paths)
    expect(page.locator("#title")).to_contain_text(expected_name or Path(paths[0]).name)
    wait_for_final_render(page)


def download_file(page, button, directory="downloads"):
    with page.expect_download() as download_info:
        page.click(button)
    download_info.value.save_as(path := Path(directory, download_info.value.suggested_filename))
    return path


def assert_download_matches_copied_command(page, run_copied_command):
    """Assert that the download and the copied command give the same file name and pixels, and return the command."""
    wait_for_final_render(page)
    downloaded_path = download_file(page, "#download")
    if page.is_visible("#command-camera"):
        download_file(page, "#command-camera", ".")
    page.click("#copy")
    expect(page.locator("#copy")).to_have_text("Copied")
    command_line = page.evaluate("navigator.clipboard.readText()")
    output_path = run_copied_command(command_line)
    assert output_path.name == downloaded_path.name and np.array_equal(
        load_pixels(output_path), load_pixels(downloaded_path)
    )
    output_path.unlink()
    return command_line


def to_screen_position(page, pixel, width):
    box = page.locator("#before .layer").bounding_box()
    return (np.add(pixel, 0.5) * box["width"] / width + (box["x"], box["y"])).tolist()


def mark_points(page, pixels, width):
    for pixel in pixels:
        page.mouse.click(*to_screen_position(page, pixel, width))


def drag_mouse(page, start, end):
    page.mouse.move(*start)
    page.mouse.down()
    page.mouse.move(*end, steps=4)
    page.mouse.up()


def load_camera_file(page, path="camera.json"):
    page.set_input_files("#camera-file", path)
    expect(page.locator("#confidence")).to_have_text("From a file")
    wait_for_final_render(page)
