"""Aimed views and panorama strips: their directions, default frames and errors."""

from dataclasses import replace

import numpy as np
import pytest
from rectify.cameras import make_circular_fisheye, make_fisheye, make_view, tilt_camera
from sphere_kit import decode_angles_deg, get_centre_angles_deg, render_directions

from unbend import Corrector, UnbendError
from unbend.camera import ImageCircle
from unbend.camera.gravity import world_axes
from unbend.rectify import Framing, warp

ROUND = make_circular_fisheye(186, 300, 300)
CEILING, TABLE = tilt_camera(ROUND, 40, -87), tilt_camera(ROUND, -120, 86)


def render_view(camera, **options):
    """Return the view's colours, which encode directions in the level axes of `camera`, and the view."""
    view = make_view(camera, **options)
    pixels, known = warp(render_directions(camera, camera.up and world_axes(camera.up)), view)
    assert known.all() == (view.blank_share == 0)
    return pixels, view


@pytest.mark.parametrize(("yaw_deg", "pitch_deg"), [(30, 0), (0, 25), (-40, -20)])
def test_positive_angles_aim_right_and_up(yaw_deg, pitch_deg):
    pixels, view = render_view(ROUND, yaw_deg=yaw_deg, pitch_deg=pitch_deg)
    np.testing.assert_allclose(get_centre_angles_deg(pixels), (yaw_deg, pitch_deg), atol=0.5)
    assert view.projection == "rectilinear"


def test_positive_roll_lowers_the_right_side_of_the_camera():
    pixels, view = render_view(ROUND, roll_deg=90)
    np.testing.assert_allclose(decode_angles_deg(pixels[view.height // 2, -1]), (0, -45), atol=1)


def test_level_aims_about_the_world_axes():
    pixels, view = render_view(tilt_camera(ROUND, 15, -30), yaw_deg=20, pitch_deg=-10, fov_deg=60, level=True)
    np.testing.assert_allclose(get_centre_angles_deg(pixels), (20, -10), atol=0.5)
    left, right = decode_angles_deg(pixels[view.height // 2, [0, -1]])
    assert left[1] == pytest.approx(right[1], abs=0.6)


def test_upright_shifts_the_window_and_keeps_verticals_parallel():
    pixels, _ = render_view(tilt_camera(ROUND, 5, 10), pitch_deg=30, fov_deg=60, upright=True)
    np.testing.assert_allclose(get_centre_angles_deg(pixels), (0, 30), atol=0.5)
    assert np.ptp(decode_angles_deg(pixels[:, 5])[:, 0]) < 1.5


@pytest.mark.parametrize(("camera", "expected_pitch_deg"), [(CEILING, -45), (TABLE, 45)])
def test_level_view_of_a_steep_camera_defaults_to_the_visible_half(camera, expected_pitch_deg):
    pixels, view = render_view(camera, yaw_deg=120, level=True)
    assert get_centre_angles_deg(pixels)[1] == pytest.approx(expected_pitch_deg, abs=0.5)
    assert view.blank_share == 0


def test_yaw_origin_of_a_ceiling_camera_is_its_top_whatever_its_small_tilt():
    for roll_deg in 0, 90, 170:
        view = make_view(tilt_camera(ROUND, roll_deg, -88), yaw_deg=0, level=True)
        x, y = view.to_source([(view.width - 1) / 2, (view.height - 1) / 2])[0] - (ROUND.cx, ROUND.cy)
        assert abs(x) < 0.06 * -y


def test_default_field_of_view_narrows_until_the_source_fills_it():
    centred, turned, at_edge = (make_view(ROUND, yaw_deg=yaw_deg) for yaw_deg in (0, 58, 90))
    assert centred.hfov_deg == pytest.approx(90)
    assert 65 < turned.hfov_deg < 71 and turned.blank_share == 0
    assert at_edge.hfov_deg == pytest.approx(50) and at_edge.blank_share > 0.4


def test_default_size_keeps_the_source_resolution():
    view = make_view(ROUND.resize(3000, 3000), yaw_deg=10)
    assert view.width == pytest.approx(20 * ROUND.fx, abs=2)
    assert view.height == pytest.approx(0.75 * view.width, abs=2)


@pytest.mark.parametrize("frame", ["auto", "whole", "crop"])
def test_view_outside_the_lens_is_refused_with_its_angles(frame):
    with pytest.raises(UnbendError, match=r"yaw 170°, pitch 5° is outside the lens: it is 169° off .* 120° x 90°"):
        make_view(make_fisheye(120), yaw_deg=170, pitch_deg=5, frame=frame)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"yaw_deg": float("nan")}, "yaw must be a number from -360 to 360"),
        ({"pitch_deg": 200}, "pitch must be a number from -180 to 180"),
        ({"roll_deg": 3, "projection": "natural"}, "natural view cannot be aimed"),
        ({"projection": "equirectangular", "extend_pct": 5}, "cannot be extended"),
    ],
)
def test_invalid_options_are_refused(options, message):
    with pytest.raises(UnbendError, match=message):
        Framing(**options)


@pytest.mark.parametrize(("camera", "pitch_range_deg"), [(CEILING, (0, -75)), (TABLE, (75, 0))])
def test_strip_of_a_steep_camera_is_upright_unmirrored_and_360_degrees_wide(camera, pitch_range_deg):
    pixels, view = render_view(camera, projection="panorama")
    pitch_deg = decode_angles_deg(pixels)[..., 1]
    assert view.blank_share == 0 and view.hfov_deg == pytest.approx(360)
    np.testing.assert_allclose(pitch_deg[[0, -1]].mean(axis=1), pitch_range_deg, atol=2)
    assert np.ptp(pitch_deg, axis=1).max() < 1.5
    unwrapped_deg = np.unwrap(decode_angles_deg(pixels.mean(axis=0))[:, 0], period=360)
    assert np.ptp(unwrapped_deg - np.arange(view.width) * 360 / view.width) < 1.5


def test_strip_of_a_wall_camera_has_its_visible_span():
    pixels, view = render_view(tilt_camera(ROUND, 8, -10), projection="panorama")
    assert view.blank_share == 0 and 160 < view.hfov_deg < 200
    yaw_deg = decode_angles_deg(pixels)[..., 0]
    np.testing.assert_allclose(yaw_deg[:, [0, -1]].mean(axis=0), np.array([-0.5, 0.5]) * view.hfov_deg, atol=2)


def test_whole_strip_keeps_what_a_cut_image_circle_shows():
    camera = replace(CEILING, height=200, cy=99.5, image_circle=ImageCircle(149.5, 99.5, 145))
    cropped, whole = (make_view(camera, projection="panorama", frame=frame) for frame in ("auto", "whole"))
    assert cropped.blank_share == 0 < whole.blank_share
    assert cropped.kept_share < 0.7 < 0.94 < whole.kept_share


def test_strip_takes_yaw_field_of_view_and_size():
    full = make_view(CEILING, projection="panorama")
    view = make_view(CEILING, projection="panorama", yaw_deg=90, fov_deg=120, size=(200, 60))
    assert view.blank_share == 0 and view.hfov_deg == pytest.approx(120)
    centre_x = full.to_output(view.to_source([99.5, 30])[0])[0][0]
    assert centre_x == pytest.approx(0.75 * full.width - 0.5, abs=0.1)


def test_strip_needs_the_up_direction():
    with pytest.raises(UnbendError, match="a panorama needs the up direction"):
        Corrector(ROUND, projection="panorama")


@pytest.mark.parametrize("options", [{"projection": "panorama"}, {"yaw_deg": 70, "level": True, "fill": False}])
def test_corrector_draws_the_same_view_as_a_photo(options):
    source, corrector = render_directions(CEILING), Corrector(CEILING, **options)
    expected = warp(source, make_view(CEILING, **{name: options[name] for name in options.keys() - {"fill"}}))[0]
    np.testing.assert_allclose(corrector(source), expected, atol=4)
