import io
import json
import zipfile
from base64 import b64decode
from pathlib import Path

import cv2
import numpy as np
import pytest
from photo_kit import build_exif_block, build_icc_profile, compute_rmse, load_pixels, make_texture, save_image
from PIL import Image
from web_kit import decode_pixels, get_attachment_name, project_straight_lines, upload_and_get_url, upload_photo

from unbend import pipeline
from unbend.calibration import compute_bend_error_px
from unbend.camera import Brown, Camera, camera_from_json
from unbend.camera_files import TARGETS
from unbend.media import Photo, read_photo, write_photo


def upload_with_known_camera(client, path):
    """Upload a photo and camera.json, save the camera file that the command reads, and return the photo's URL."""
    photo_url = upload_and_get_url(client, path)
    client.put(f"{photo_url}/camera", content=Path("camera.json").read_bytes()).raise_for_status()
    camera_response = client.get(f"{photo_url}/camera")
    Path(get_attachment_name(camera_response)).write_bytes(camera_response.content)
    return photo_url


def assert_download_matches_command(client, photo_url, run_copied_command, **settings):
    download = client.get(f"{photo_url}/result", params=settings)
    output = run_copied_command(client.get(f"{photo_url}/preview", params=settings).json()["command"])
    assert get_attachment_name(download) == output.name
    assert download.content == output.read_bytes()


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"interpolation": "nearest", "frame": "whole"},
        {"strength": 0.37, "seed": 3, "frame": "whole"},
        {"fov": 101.5, "projection": "pannini", "fill": False},
        {"frame": "crop", "fill": False},
        {"frame": "crop", "fill": False, "extend": 12.5},
        {"extend": 10, "strength": 0, "fill_method": "generator"},
        {"file_type": "tif", "strength": 0},
    ],
    ids=str,
)
def test_download_result_matches_command_output(client, known_camera, run_copied_command, settings):
    assert_download_matches_command(
        client, upload_with_known_camera(client, save_image("a.jpg")), run_copied_command, **settings
    )


@pytest.mark.parametrize(
    ("name", "pixels"),
    [
        ("a.heic", make_texture()),
        ("16bit.png", make_texture(4, np.uint16)),
        ("grey.png", make_texture(1)),
        ("linear.tif", make_texture(3, np.float32)),
        ("a.webp", make_texture()),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_routes_display_and_preserve_each_image_format(client, known_camera, run_copied_command, name, pixels):
    write_photo(Photo(pixels), Path(name))
    photo_url = upload_with_known_camera(client, name)
    assert decode_pixels(client.get(f"{photo_url}/before")).shape[:2] == (64, 96)
    assert decode_pixels(client.get(f"{photo_url}/after", params={"fill": False, "side": 48})).shape[:2] == (32, 48)
    assert_download_matches_command(client, photo_url, run_copied_command, fill=False)


def test_show_source_applies_exif_orientation_and_keeps_icc_profile(client, known_camera, run_copied_command):
    save_image("a.jpg", exif=build_exif_block(6), icc_profile=(profile := build_icc_profile()))
    photo_url = upload_with_known_camera(client, "a.jpg")
    display_image = Image.open(io.BytesIO(client.get(f"{photo_url}/before").content))
    assert display_image.size == (64, 96) and display_image.info["icc_profile"] == profile
    assert_download_matches_command(client, photo_url, run_copied_command)


def test_routes_calibrate_and_render_only_once(client, square_path, monkeypatch):
    calls = []
    for name in ("resolve_camera", "render_photo"):
        step = getattr(pipeline, name)
        monkeypatch.setattr(
            pipeline, name, lambda *args, step=step, **kwargs: calls.append(step.__name__) or step(*args, **kwargs)
        )
    photo_url = upload_and_get_url(client, square_path)
    for route in ("preview", "after", "result", "mask", "camera"):
        client.get(f"{photo_url}/{route}", params={"fill": False}).raise_for_status()
    assert calls == ["resolve_camera", "render_photo"]


def test_get_preview_of_large_photo_matches_result_and_mask(client, known_camera):
    photo_url = upload_with_known_camera(client, save_image("a.jpg", cv2.resize(make_texture(), (1500, 1000))))
    settings = {"frame": "whole", "fill": False, "strength": 0.9}
    preview = client.get(f"{photo_url}/preview", params=settings).json()
    result, mask = (decode_pixels(client.get(f"{photo_url}/{route}", params=settings)) for route in ("result", "mask"))
    assert (preview["height"], preview["width"]) == mask.shape and np.array_equal(mask, 255 - result[..., 3])

    outline_mask = cv2.fillPoly(np.zeros_like(mask), [np.int32(polygon) for polygon in preview["border"]], 255)
    assert mask.mean() > 25 and (outline_mask != mask).mean() < 0.01
    preview_pixels = np.asarray(Image.open(io.BytesIO(b64decode(preview["picture"].partition(",")[2]))))
    interior_mask = cv2.dilate(mask, np.ones((15, 15))) == 0
    assert (
        len(preview_pixels) < len(mask)
        and compute_rmse(cv2.resize(preview_pixels, mask.shape[::-1])[interior_mask], result[interior_mask][:, :3]) < 3
    )


def test_get_preview_reports_field_of_view_before_extension(client, known_camera):
    photo_url = upload_with_known_camera(client, save_image("a.png"))
    preview = client.get(f"{photo_url}/preview", params={"fov": 80, "extend": 25}).json()
    assert (preview["width"], preview["height"], preview["fov_deg"]) == (144, 96, pytest.approx(80))
    assert preview["border"] and "extended by 25%" in preview["summary"]


def test_overlay_horizon_is_curved_in_source_and_straight_in_output(client, square_path):
    upload_json = upload_photo(client, square_path).json()
    output_overlay = client.get(f"/api/photos/{upload_json['id']}/preview", params={"level": True}).json()["overlay"]
    source_overlay = upload_json["report"]["overlay"]
    assert (
        np.ptp(np.concatenate(source_overlay["horizon"])[:, 1])
        > 5
        > 0.3
        > np.ptp(np.concatenate(output_overlay["horizon"])[:, 1])
    )
    assert len(source_overlay["vertical"]) > 5 and len(output_overlay["vertical"]) > 5


def test_set_marks_recovers_distortion_of_featureless_image(client, work_directory, bent_square):
    true_camera = bent_square.camera
    upload_json = upload_photo(client, save_image("uniform.png", np.full_like(bent_square.pixels, 128))).json()
    assert (upload_json["report"]["confidence"], upload_json["report"]["camera"]["verdict"]) == ("low", "unsure")

    marks_url = f"/api/photos/{upload_json['id']}/marks"
    report = client.put(
        marks_url, json={"lines": [line.tolist() for line in project_straight_lines(true_camera)]}
    ).json()
    pinhole_camera = Camera(
        true_camera.width, true_camera.height, true_camera.fx, true_camera.fy, true_camera.cx, true_camera.cy, Brown()
    )
    assert report["origin"] == "marks"
    assert (
        compute_bend_error_px(true_camera, camera_from_json(report["camera"]))
        < compute_bend_error_px(true_camera, pinhole_camera) / 4
    )
    assert client.put(marks_url, json={"lines": []}).json() == upload_json["report"]


@pytest.mark.parametrize(("projection", "is_marked"), [("natural", False), ("auto", True), ("pannini", True)])
def test_download_result_with_content_or_marks_matches_command_output(
    client, square_path, bent_square, run_copied_command, projection, is_marked
):
    photo_url, settings = (
        upload_and_get_url(client, square_path),
        {"projection": projection, "fill": False, "file_type": "png"},
    )
    if is_marked:
        client.put(
            f"{photo_url}/marks", json={"lines": [line.tolist() for line in project_straight_lines(bent_square.camera)]}
        )
    preview = client.get(f"{photo_url}/preview", params=settings).json()
    assert preview["summary"].startswith("Pannini" if projection == "pannini" else "Natural")
    assert ("--straight-lines" in preview["command"]) == (projection == "auto")
    if is_marked:
        Path(preview["camera_file"]).write_bytes(client.get(f"{photo_url}/camera").content)
    assert_download_matches_command(client, photo_url, run_copied_command, **settings)


@pytest.mark.parametrize(
    ("lines", "expected_message"),
    [
        ("[[[1, 1], [5, 5]]]", "at least 3"),
        ("[[[1, 1], [1, 1], [5, 5]]]", "three different points"),
        ("[[[1, 1], [5, 5], [500, 5]]]", "outside the photo"),
        ("[[[1, 1], [5, 5], [NaN, 5]]]", "finite"),
        (json.dumps([[[1, 1], [5, 5], [9, 8]]] * 51), "at most 50"),
    ],
    ids=lambda value: value[:24],
)
def test_set_marks_rejects_invalid_lines_with_cause(client, work_directory, lines, expected_message):
    marks_url = f"{upload_and_get_url(client, save_image('a.png'))}/marks"
    response = client.put(marks_url, content=f'{{"lines": {lines}}}', headers={"content-type": "application/json"})
    assert response.status_code == 422 and expected_message in response.json()["error"]


def test_download_camera_exports_every_format_and_round_trips(client, known_camera):
    photo_url = upload_with_known_camera(client, save_image("a.png"))
    assert client.get("/api/about").json()["camera_formats"] == list(TARGETS)
    responses = {name: client.get(f"{photo_url}/camera", params={"format": name, "strength": 0.5}) for name in TARGETS}
    assert all(
        get_attachment_name(response) and response.content and response.headers["unbend-note"]
        for response in responses.values()
    )
    assert len(zipfile.ZipFile(io.BytesIO(responses["ffmpeg"].content)).namelist()) > 1
    for name in ("opencv", "colmap", "ros", "kalibr", "nerfstudio", "gyroflow"):
        report = client.put(
            f"{photo_url}/camera",
            params={"name": get_attachment_name(responses[name])},
            content=responses[name].content,
        )
        assert compute_bend_error_px(known_camera, camera_from_json(report.json()["camera"])) < 0.05


def test_load_camera_replaces_horizon_estimated_from_another_photo(client, square_path):
    upload_json = upload_photo(client, square_path).json()
    estimated_camera = upload_json["report"]["camera"]
    content = json.dumps(estimated_camera | {"up": [0.3, -0.95, 0.0]})
    report = client.put(f"/api/photos/{upload_json['id']}/camera", content=content).json()
    assert report["camera"]["roll_deg"] == pytest.approx(estimated_camera["roll_deg"], abs=0.5)


def test_load_camera_with_offset_shifts_principal_point(client, known_camera):
    photo_url = upload_and_get_url(client, save_image("a.png", make_texture()[10:50, 20:90]))
    report = client.put(
        f"{photo_url}/camera", params={"camera_offset": "20,10"}, content=Path("camera.json").read_bytes()
    )
    assert report.json()["camera"]["cx"] == pytest.approx(known_camera.cx - 20)


def test_load_camera_names_invalid_file_and_keeps_previous_camera(client, known_camera):
    photo_url = upload_with_known_camera(client, save_image("a.png"))
    initial_preview = client.get(f"{photo_url}/preview").json()
    wrong_aspect_camera = json.loads(Path("camera.json").read_text()) | {"width": 200}
    for content, expected_message in (b"{", "JSON"), (json.dumps(wrong_aspect_camera), "aspect ratio"):
        response = client.put(f"{photo_url}/camera", params={"name": "mine.json"}, content=content)
        assert response.status_code == 422 and response.json()["error"].startswith("mine.json: ")
        assert expected_message in response.json()["error"]
    assert client.get(f"{photo_url}/preview").json() == initial_preview


def test_add_photo_rejects_invalid_file_with_same_error_as_read_photo(client, work_directory):
    Path("truncated.jpg").write_bytes(save_image("complete.jpg").read_bytes()[:900])
    Path("empty.png").touch()
    Path("notes.jpg").write_text("plain text")
    for name in ("truncated.jpg", "empty.png", "notes.jpg"):
        with pytest.raises(Exception, match=name) as error_info:
            read_photo(Path(name))
        response = upload_photo(client, name)
        assert (response.status_code, response.json()) == (422, {"error": str(error_info.value)})
    assert (
        compute_rmse(
            decode_pixels(client.get(f"{upload_and_get_url(client, 'complete.jpg')}/before")),
            load_pixels("complete.jpg"),
        )
        < 2
    )


@pytest.mark.parametrize(
    ("settings", "expected_message"),
    [({"strength": 9}, "strength"), ({"fov": "nan"}, "fov"), ({"frame": "x"}, "frame"), ({"strenght": 1}, "strenght")],
    ids=str,
)
def test_get_preview_names_invalid_setting(client, work_directory, settings, expected_message):
    response = client.get(f"{upload_and_get_url(client, save_image('a.png'))}/preview", params=settings)
    assert response.status_code == 422 and expected_message in response.json()["error"]


def test_manual_lists_every_openapi_route(client, repository):
    manual = (repository / "docs" / "web.md").read_text()
    paths = client.get("/openapi.json").json()["paths"]
    routes = [f"`{method.upper()} {path.replace('{photo_id}', 'ID')}" for path in paths for method in paths[path]]
    assert len(routes) > 10 and [route for route in routes if route not in manual] == []
