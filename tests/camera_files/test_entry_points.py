"""Camera offsets and exported horizons, through the command line and the Python functions."""

import json
from dataclasses import replace

import numpy as np
import pytest
from photo_kit import load_pixels, make_texture, save_image

import unbend
from unbend.camera import Uncertainty
from unbend.camera_files import open_camera
from unbend.media import Photo
from unbend.pipeline import CameraRequest, resolve_camera


def test_cli_and_api_apply_same_camera_offset(command, known_camera):
    save_image("crop.png", make_texture()[10:50, 20:90])
    result = unbend.fix("crop.png", camera=known_camera, camera_offset=(20, 10), frame="crop")
    assert (result.camera.cx, result.camera.cy) == pytest.approx((known_camera.cx - 20, known_camera.cy - 10))
    run = command("fix", "crop.png", "--camera", "camera.json", "--camera-offset", "20,10", "--frame", "crop")
    assert run.status == 0
    np.testing.assert_array_equal(load_pixels("crop.unbent.png"), result.photo.pixels)
    run = command("convert", "camera.json", "--camera-offset", "20,10,70,40", "--to", "unbend")
    assert json.loads("".join(run.out))["cx"] == pytest.approx(result.camera.cx)


def test_camera_offset_requires_camera(command):
    assert "needs --camera" in command("fix", save_image("a.png"), "--camera-offset", "1,1").err[0]
    with pytest.raises(unbend.UnbendError, match="in Python, camera="):
        unbend.fix("a.png", camera_offset=(1, 1))


@pytest.mark.parametrize(("name", "expected"), [("street", True), ("camera", False)])
def test_convert_preserves_photo_name_of_estimate(command, known_camera, name, expected):
    estimate = replace(known_camera, up=(0.0, -1.0, 0.0), uncertainty=Uncertainty(1, 1, 1, 1, 1))
    unbend.export(estimate, "unbend", "first.json", name=name)
    assert command("convert", "first.json", "--to", "unbend", "-o", "second.json").status == 0
    for path in ("first.json", "second.json"):
        assert resolve_camera(Photo(make_texture()), CameraRequest(open_camera(path))).has_borrowed_horizon == expected
