"""Gyroflow's compatible settings, stretches and negative focal lengths."""

import json

import cv2
import numpy as np
import pytest

from unbend import UnbendError
from unbend.camera_files import CaptureMetadata, Hints, parse_camera

PROFILE = {
    "identifier": "cam-wide-400x300@30000",
    "lens_model": "wide",
    "calib_dimension": {"w": 400, "h": 300},
    "asymmetrical": True,
    "fisheye_params": {"camera_matrix": [[200, 0, 204], [0, 200, 156], [0, 0, 1]], "distortion_coeffs": [0.1, 0, 0, 0]},
}
SETTINGS = [
    {"identifier": "cam-wide-400x300@60000", "fps": 60},
    {"identifier": "cam-wide-800x600@30000", "width": 800, "height": 600},
    {"identifier": "cam-wide-400x280@30000", "width": 400, "height": 280},
    {"identifier": "cam-tele-100x75@30000", "lens_model": "tele", "crop": 0.25},
    {"identifier": "cam-xv-400x225@30000", "lens_model": "xv", "input_vertical_stretch": 1.3333},
    {"identifier": "cam-normal-200x150@30000", "lens_model": "normal", "crop": 0.5},
    {"identifier": "cam-normal_ldc-200x150@30000", "lens_model": "normal_ldc", "distortion_coeffs": [0, 0, 0, 0]},
    {"identifier": "cam-super-640x360@30000", "digital_lens": "gopro_superview"},
]


def read_profile(overrides, capture=None, **hints):
    return parse_camera(json.dumps(PROFILE | overrides).encode(), "lens.json", Hints(**hints)).read(capture).camera


@pytest.mark.parametrize(
    ("size", "name", "expected"),
    [
        ((400, 300), None, (200, 200, 204, 0.1)),
        ((800, 600), None, (400, 400, 408, 0.1)),
        ((400, 280), None, (200, 200, 204, 0.1)),
        ((100, 75), None, (200, 200, 51, 0.1)),
        ((400, 225), None, (200, 150, 204, 0.1)),
        ((200, 150), "normal", (200, 200, 102, 0.1)),
        ((200, 150), "ldc", (100, 100, 102, 0)),
        ((200, 150), "profile", (100, 100, 101.75, 0.1)),
    ],
)
def test_read_selects_setting_by_image_size_and_name(size, name, expected):
    for selection in ({"capture": CaptureMetadata(*size)}, {"size": size}):
        camera = read_profile({"compatible_settings": SETTINGS}, name=name, **selection)
        assert (camera.width, camera.height) == size
        assert (camera.fx, camera.fy, camera.cx, camera.lens.dist[0]) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("size", "message"),
    [
        ((200, 150), "2 recording modes.*'cam-normal-200x150@30000', 'cam-normal_ldc-200x150@30000'.*--camera-name"),
        ((40, 30), "4 recording modes"),
    ],
)
def test_read_rejects_ambiguous_setting(size, message):
    with pytest.raises(UnbendError, match=message):
        read_profile({"compatible_settings": SETTINGS}, CaptureMetadata(*size))


@pytest.mark.parametrize(
    ("overrides", "size", "mode", "expected"),
    [
        ({"compatible_settings": SETTINGS}, (640, 360), "superview", (240, 240, 325)),
        ({"digital_lens": "gopro6_superview"}, (533, 300), "superview-hero6", (200, 200, 270.5)),
        ({"is_superview": True, "asymmetrical": False}, (533, 300), "superview", (200, 200, 266.5)),
        (
            {
                "calib_dimension": {"w": 400, "h": 350},
                "compatible_settings": [{"width": 1244, "height": 700, "crop": 0.8, "digital_lens": "gopro_hyperview"}],
            },
            (1244, 700),
            "hyperview",
            (500, 500, 630),
        ),
    ],
)
def test_read_widens_sensor_calibration_for_digital_lens(overrides, size, mode, expected):
    camera = read_profile(overrides, CaptureMetadata(*size))
    assert (camera.fx, camera.fy, camera.cx) == pytest.approx(expected, abs=0.25)
    assert camera.stretched_frame.stretch.mode == mode and camera.stretched_frame.size == pytest.approx(size)


@pytest.mark.parametrize(
    ("axis", "expected"), [("vertical", (400, 225, 200, 150)), ("horizontal", (300, 300, 150, 200))]
)
def test_read_applies_input_stretch(axis, expected):
    camera = read_profile({f"input_{axis}_stretch": 4 / 3})
    assert (camera.width, camera.height, camera.fx, camera.fy) == expected


@pytest.mark.parametrize("signs", [(-1, -1), (1, -1)])
def test_read_cancels_signs_of_negative_focal_lengths(signs):
    matrix = np.array([[200.0 * signs[0], 0, 204], [0, 200 * signs[1], 156], [0, 0, 1]])
    terms = [-0.1, 0.02, 0.003, -0.002, 0]
    parameters = {"camera_matrix": matrix.tolist(), "distortion_coeffs": terms}
    camera = read_profile({"distortion_model": "opencv_standard", "fisheye_params": parameters})
    rays = np.array([[0.5, -0.3, 1.0]])
    expected = cv2.projectPoints(rays * (*signs, 1), np.zeros(3), np.zeros(3), matrix, np.array(terms))[0]
    assert (camera.fx, camera.fy) == (200, 200)
    np.testing.assert_allclose(camera.project(rays)[0], expected.reshape(1, 2), atol=1e-3)


def test_read_counts_frame_rates_of_zoom_mode_as_one_mode():
    zooms = [{"identifier": f"zoom@{rate}", "interpolations": {"0": {"identifier": f"a@{rate}"}}} for rate in (25, 30)]
    with pytest.raises(UnbendError, match="2 recording modes"):
        read_profile({"compatible_settings": zooms})
