"""Squeeze, region and exemptions, through each interface."""

from dataclasses import replace
from pathlib import Path

import av
import numpy as np
import pytest
from fastapi.testclient import TestClient
from photo_kit import load_pixels, make_texture, save_image

import unbend
from unbend import UnbendError
from unbend.media.clips import exemptions
from unbend.pipeline import request
from unbend.web.app import create_app

REASON = "it is a 360° panorama"
FLAT = np.full((64, 96, 3), 128, np.uint8)  # Its lens is taken to be straight.


@pytest.fixture
def rejecting_estimator(monkeypatch):
    """Make the estimator refuse every image by its content, unless it is forced."""
    estimate_camera = request.estimate_camera

    def reject_image(rgb, **options):
        estimate = estimate_camera(rgb, **options)
        if options["force"]:
            return estimate
        return replace(estimate, camera=replace(estimate.camera, verdict="unsure", reason=REASON))

    monkeypatch.setattr(request, "estimate_camera", reject_image)


def write_clip(path, pixels):
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", 25, width=pixels.shape[1], height=pixels.shape[0])
        for _ in range(2):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
        container.mux(stream.encode())
    return path


@pytest.mark.parametrize(("squeeze", "size"), [(1.5, (144, 64)), (0.5, (96, 128)), (1.05, (101, 64))])
def test_squeeze_gives_a_straight_photo_square_pixels(squeeze, size):
    result = unbend.fix(FLAT, squeeze=squeeze)
    assert result.camera.is_straight and result.camera.fy / result.camera.fx == pytest.approx(squeeze)
    assert result.view.size == size and not result.mask.any()
    np.testing.assert_allclose(result.to_source([[0, 0], [size[0] - 1, size[1] - 1]]), [[0, 0], [95, 63]], atol=0.5)


def test_region_crops_a_straight_photo():
    pixels = make_texture().copy()
    pixels[8:48, 20:80] = 128
    pixels[20, 30] = 140
    result = unbend.fix(pixels, region=(20, 8, 60, 40))
    assert result.camera.is_straight
    np.testing.assert_array_equal(result.picture, pixels[8:48, 20:80])


def test_fix_clip_applies_squeeze_and_region(work_directory):
    result = unbend.fix_clip(write_clip("a.mp4", FLAT), squeeze=1.5, region=(20, 8, 60, 40))
    with av.open(result.path) as container:
        assert next(container.decode(video=0)).to_image().size == (90, 40)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--squeeze", "1.33", "--camera", "camera.json"], "use --camera-size"),
        (["--region", "0,0,50,50", "--camera", "camera.json"], "use --camera-offset"),
        (["--squeeze", "5"], "from 0.25 to 4"),
        (["--squeeze", "nan"], "from 0.25 to 4"),
    ],
)
def test_invalid_geometry_option_gives_one_error_line(command, known_camera, arguments, message):
    result = command("fix", save_image("a.png"), *arguments)
    assert result.status == 1 and len(result.err) == 1 and message in result.err[0]


def test_region_must_be_four_integers():
    with pytest.raises(UnbendError, match="region must be"):
        unbend.calibrate(FLAT, region=(1.5, 2, 3))


@pytest.mark.parametrize("shared", [[], ["--shared"]])
def test_fix_copies_a_rejected_input_for_any_framing(command, rejecting_estimator, shared):
    result = command(
        "fix", save_image("a.png"), write_clip("b.mp4", FLAT), "--level", "--fov", 60, "--squeeze", 2, *shared
    )
    assert result.status == 0 and all(REASON in line for line in result.out) and "copied" in result.out[1]
    assert Path("a.unbent.png").read_bytes() == Path("a.png").read_bytes()


def test_force_is_passed_to_the_estimator(command, rejecting_estimator):
    assert REASON not in command("fix", save_image("a.png", FLAT), "--squeeze", 2, "--force").out[0]
    assert load_pixels("a.unbent.png").shape[:2] == (64, 192)
    assert REASON in command("calibrate", "a.png").out[0]
    assert REASON not in command("calibrate", "a.png", "--force").out[0]


def test_calibrate_respects_a_clip_exemption(work_directory, monkeypatch):
    monkeypatch.setattr(exemptions, "find_clip_exemption", lambda clip: exemptions.SPHERICAL)
    camera = unbend.calibrate(write_clip("a.mp4", make_texture()))
    assert (camera.verdict, camera.reason, camera.up) == ("unsure", exemptions.SPHERICAL.reason, None)
    assert unbend.calibrate("a.mp4", force=True).reason is None


def test_http_api_respects_the_exemption_and_the_geometry(work_directory, rejecting_estimator):
    with TestClient(create_app("127.0.0.1"), base_url="http://127.0.0.1") as client:
        opened = client.post(
            "/api/photos", params={"name": "a.png"}, content=save_image("a.png", FLAT).read_bytes()
        ).json()
        url, forced = f"/api/photos/{opened['id']}", {"force": True, "squeeze": 2, "region": "0,0,60,40"}
        assert REASON in opened["report"]["headline"]
        assert client.get(f"{url}/camera").json()["reason"] == REASON
        assert REASON not in client.get(f"{url}/report", params=forced).json()["headline"]
        assert client.get(f"{url}/camera", params=forced).json().get("reason") is None
        preview = client.get(f"{url}/preview", params=forced).json()
        assert (preview["width"], preview["height"], preview["is_exempt"]) == (120, 40, True)
        assert preview["command"] == "unbend fix a.png --force --squeeze 2 --region 0,0,60,40"
