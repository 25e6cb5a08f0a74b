"""Whether a steep fisheye faces up or down."""

import json
import runpy
from dataclasses import replace

import numpy as np
import pytest

import unbend
from unbend.calibration import estimate_camera
from unbend.calibration.estimate import estimate_with_prior
from unbend.calibration.mounting import impose_mounting, is_steep_fisheye, refine_mounting, share_fixed_up
from unbend.calibration.prior import load_network
from unbend.calibration.regression_targets import TILT_X
from unbend.camera import Camera, ImageCircle, KannalaBrandt, camera_to_json
from unbend.camera.gravity import tilt_from_up, up_from_angles
from unbend.runtime.networks import SHIPPED_CALIBRATOR

CAMERA = Camera(
    400, 400, 118, 118, 199.5, 199.5, KannalaBrandt((0, 0, 0, 0)), image_circle=ImageCircle(199.5, 199.5, 195)
)


@pytest.fixture(scope="module")
def table_view(repository):
    """The demo's town square from a camera that faces up: its pixels, true up vector and estimate."""
    up = up_from_angles(30, 86)
    pixels = runpy.run_path(str(repository / "examples" / "square.py"))["render"](replace(CAMERA, up=tuple(up)))
    pixels[CAMERA.area.compute_signed_distance(np.mgrid[:400, :400].T) < 0] = 0
    return pixels, up, estimate_camera(pixels)


@pytest.mark.parametrize("sign", [1, -1])
def test_views_of_the_walls_decide_the_sign_of_up(table_view, sign):
    pixels, up, estimate = table_view
    estimate = refit(estimate, sign * up)
    assert np.sign(estimate.camera.pitch_deg) == sign
    camera = refine_mounting(pixels, estimate, load_network(SHIPPED_CALIBRATOR)).camera
    assert np.degrees(np.arccos(up @ camera.up)) < 3
    assert camera.uncertainty.pitch_deg < 10


def test_only_a_steep_and_wide_camera_is_checked():
    steep = replace(CAMERA, up=tuple(up_from_angles(0, -80)))
    assert is_steep_fisheye(steep)
    assert not is_steep_fisheye(replace(steep, up=tuple(up_from_angles(0, -20))))
    assert not is_steep_fisheye(replace(steep, fx=300, fy=300))
    assert not is_steep_fisheye(CAMERA)


def refit(estimate, up):
    prior = estimate.observation.scene.prior
    targets = np.concatenate([prior.targets[:TILT_X], tilt_from_up(np.array(up))])
    return estimate_with_prior(estimate, replace(prior, targets=targets, attitude_probabilities=None))


@pytest.mark.parametrize("wrong_up", [up_from_angles(210, -86), up_from_angles(0, 0)])
def test_a_stated_mounting_overrules_the_estimate_and_measures_the_tilt(table_view, wrong_up):
    pixels, up, estimate = table_view
    estimate = refit(estimate, wrong_up)
    assert up @ estimate.camera.up < 0.5
    camera = impose_mounting(pixels, estimate, load_network(SHIPPED_CALIBRATOR), "table").camera
    assert np.degrees(np.arccos(up @ camera.up)) < 3


@pytest.mark.parametrize(
    ("pitch_deg", "mounting", "expected_pitch_deg"),
    [(86, "auto", 86), (86, "table", 86), (86, "ceiling", -86), (86, "wall", 0), (-10, "wall", -10), (0, "table", 90)],
)
def test_a_stated_mounting_overrules_a_known_camera_and_is_reported(pitch_deg, mounting, expected_pitch_deg):
    camera = replace(CAMERA, up=tuple(up_from_angles(0, pitch_deg)))
    pixels = np.full((400, 400), 99, np.uint8)
    result = unbend.fix(pixels, camera=camera, mounting=mounting, projection="panorama", interpolation="nearest")
    assert result.camera.pitch_deg == pytest.approx(expected_pitch_deg)
    assert f"{mounting.replace('auto', 'table')} mounting" in result.describe()


def test_a_saved_vertical_mounting_is_not_estimated_again(table_view, tmp_path):
    pixels, up, estimate = table_view
    (path := tmp_path / "camera.json").write_text(
        json.dumps({"file": "other.jpg"} | camera_to_json(replace(estimate.camera, up=tuple(-up))))
    )
    assert unbend.fix(pixels, camera=path, projection="panorama").camera.up == pytest.approx(-up, abs=1e-4)


def test_calibrate_takes_a_mounting(table_view):
    assert unbend.calibrate(table_view[0], mounting="ceiling").pitch_deg < -80
    with pytest.raises(unbend.UnbendError, match="mounting must be one of auto, ceiling, table, wall, not 'floor'"):
        unbend.calibrate(table_view[0], mounting="floor")


@pytest.mark.parametrize(
    ("pitches_deg", "expected_deg"),
    [
        ([-87, -88, -87.5, -87.5, 92.5, -40], [-87.5] * 5 + [-40]),
        ([-87, 93], [-87, 93]),
        ([-10, -11, -12], [-10, -11, -12]),
    ],
)
def test_photos_of_a_fixed_ceiling_camera_share_one_up(table_view, pitches_deg, expected_deg):
    estimates = [
        replace(table_view[2], camera=replace(CAMERA, up=tuple(up_from_angles(0, pitch_deg))))
        for pitch_deg in pitches_deg
    ]
    *shared, outlier = share_fixed_up([*estimates, None])
    assert outlier is None
    expected = [up_from_angles(0, pitch_deg) for pitch_deg in expected_deg]
    np.testing.assert_allclose([estimate.camera.up for estimate in shared], expected)
