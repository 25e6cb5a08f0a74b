"""Previewing, converting and cancelling clips."""

import json
import tempfile
import threading
from base64 import b64decode
from pathlib import Path

import numpy as np
import pytest
from page_kit import TIMEOUT_MS, download_file, load_camera_file, open_photos, wait_for_final_render
from photo_kit import compute_rmse, save_image
from playwright.sync_api import expect
from video.helpers import CAMERA, PANORAMA, decode_clip, render_pan, scene, write_clip
from web_kit import decode_image, decode_pixels, upload_and_get_url

from unbend.camera import camera_to_json
from unbend.web import clip_uploads


@pytest.fixture
def clip_path(work_directory):
    Path("camera.json").write_text(json.dumps(camera_to_json(CAMERA)))
    return write_clip("pan.mp4", render_pan(12, step_deg=3), audio_codec="aac")


@pytest.fixture
def temporary_directory(tmp_path_factory, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(directory := tmp_path_factory.mktemp("server")))
    return directory


def test_page_converts_a_clip_as_the_copied_command_does(page, clip_path, run_copied_command):
    open_photos(page, clip_path)
    expect(page.locator("#title")).to_have_text("pan.mp4 · 160 × 96 · 0.5 s")
    expect(page.locator("#download-mask")).to_be_hidden()
    load_camera_file(page)
    with page.expect_request("**/before?time=0.3*"):
        page.fill("#time", "0.3")
    page.fill("#strength", "0.9")
    page.select_option("#stabilize", "1")
    page.select_option("#codec", "ffv1")
    wait_for_final_render(page)
    downloaded_path = download_file(page, "#download")
    download_file(page, "#command-camera", ".")
    command_line = page.text_content("#command")
    assert command_line.endswith("--strength 0.9 --codec ffv1 --stabilize 1")
    output_path = run_copied_command(command_line)
    actual, expected = decode_clip(downloaded_path), decode_clip(output_path)
    assert downloaded_path.name == output_path.name == "pan.unbent.mkv" and len(actual.images) == 12
    assert np.array_equal(actual.images, expected.images) and actual.audio_packets == expected.audio_packets


def test_page_shows_progress_and_cancels_a_conversion(page, clip_path, temporary_directory, monkeypatch):
    is_released, is_finished, fix_clip, fractions = threading.Event(), threading.Event(), clip_uploads.fix_clip, []

    def fix_clip_with_pause(*arguments, progress, **options):
        def pause_halfway(step, fraction):
            fractions.append(fraction)
            progress(step, fraction)
            while fraction >= 0.5 and not is_released.wait(0.02):
                progress(step, fraction)

        try:
            return fix_clip(*arguments, progress=pause_halfway, **options)
        finally:
            is_finished.set()

    monkeypatch.setattr(clip_uploads, "fix_clip", fix_clip_with_pause)
    open_photos(page, clip_path)
    load_camera_file(page)
    page.click("#download")
    expect(page.locator("#conversion-status")).to_have_text("pan.mp4: correcting, 50%")
    page.fill("#strength", "0.5")  # Previews continue meanwhile.
    wait_for_final_render(page)
    page.click("#cancel-conversion")
    expect(page.locator("#conversion")).to_be_hidden()
    assert is_finished.wait(TIMEOUT_MS / 1000) and max(fractions) == pytest.approx(0.5)
    expect(page.locator("#message")).to_be_hidden()

    is_released.set()
    assert len(decode_clip(download_file(page, "#download")).images) == 12
    page.get_by_label("Close pan.mp4").click()
    for _ in range(600):  # The server deletes the files after it has responded.
        if not (remaining_paths := list(temporary_directory.glob("unbend-*"))):
            break
        page.wait_for_timeout(50)
    assert remaining_paths == []


@pytest.mark.parametrize("client", [{"clip_seconds": 0.2, "upload_bytes": 200_000}], indirect=True)
def test_page_gives_the_command_for_a_clip_past_a_limit(page, client, clip_path):
    Path("long ride.mp4").write_bytes(bytes(200_001))
    page.set_input_files("#photo-files", "long ride.mp4")
    expect(page.get_by_role("alert")).to_contain_text("limit is 0.2 MB; run: unbend fix 'long ride.mp4'")
    open_photos(page, clip_path)
    page.fill("#strength", "0.5")
    expect(page.locator("#command")).to_have_text("unbend fix pan.mp4 --strength 0.5")
    expect(page.locator("#too-long")).to_contain_text("run the command")
    expect(page.locator("#download")).to_be_disabled()
    response = client.get(f"{upload_and_get_url(client, clip_path)}/result", params={"strength": 0.5})
    assert response.status_code == 413 and response.json()["error"].endswith("run: unbend fix pan.mp4 --strength 0.5")


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts", "a.avi", "a.h264"])
def test_show_source_returns_the_frame_at_a_time(client, work_directory, name):
    images = [np.full((48, 64, 3), 10 * index, np.uint8) for index in range(20)]
    clip_url = upload_and_get_url(client, write_clip(name, images, options={"g": "6", "sc_threshold": "0"}))
    for time_s, index in (0.3, 7), (0, 0), (0.75, 18), (0.5, 12), (9, 19):
        assert decode_pixels(client.get(f"{clip_url}/before", params={"time": time_s})).mean() == pytest.approx(
            10 * index, abs=3
        )


def test_preview_of_a_stabilised_clip_matches_the_converted_frame(client, clip_path):
    poses = [scene.make_pose(3 * (-1) ** index) for index in range(16)]
    clip_url = upload_and_get_url(client, write_clip("shaky.mp4", list(scene.render_frames(PANORAMA, CAMERA, poses))))
    client.put(f"{clip_url}/camera", content=Path("camera.json").read_bytes()).raise_for_status()
    settings = {"stabilize": 1, "time": 0.21, "codec": "ffv1"}
    Path("out.mkv").write_bytes(client.get(f"{clip_url}/result", params=settings).raise_for_status().content)
    expected = decode_clip("out.mkv").images[5]
    stabilised, plain = (
        decode_image(b64decode(client.get(f"{clip_url}/preview", params=query).json()["picture"].partition(",")[2]))
        for query in (settings, settings | {"stabilize": 0})
    )
    assert compute_rmse(stabilised, expected) < compute_rmse(plain, expected) / 3


def test_routes_refuse_settings_for_the_other_kind_of_file(client, clip_path):
    for path, settings in (clip_path, {"file_type": "png"}), (save_image("a.png"), {"stabilize": 1}):
        response = client.get(f"{upload_and_get_url(client, path)}/preview", params=settings)
        assert response.status_code == 422 and response.json()["error"].startswith(f"`{next(iter(settings))}` is for")
