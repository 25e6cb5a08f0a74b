from dataclasses import replace

import numpy as np
import pytest
from rectify.cameras import (
    make_circular_fisheye,
    make_fisheye,
    make_pinhole,
    make_pixel_grid,
    make_random_view,
    make_view,
    tilt_camera,
)

from unbend.camera import Brown, ImageCircle, ValidRegion
from unbend.camera.gravity import world_axes
from unbend.errors import UnbendError
from unbend.rectify import FRAMES, PROJECTIONS, Framing, build_map


def measure_centre_scale(view):
    """Return the output pixels per source pixel on the optical axis, in x and y."""
    camera = view.reprojection.camera
    points = view.to_output(np.array([[0, 0], [0.01, 0], [0, 0.01]]) + np.array([camera.cx, camera.cy]))[0]
    return np.linalg.norm(points[1:] - points[0], axis=1) / 0.01


def project_world_rays(camera, view, rays):
    points, valid = view.to_output(camera.project(np.array(rays) @ world_axes(camera.up))[0])
    assert valid.all()
    return points


@pytest.mark.parametrize("seed", range(30))
def test_view_round_trips_points_and_reports_accurate_fractions(seed):
    view = make_random_view(seed)
    output = make_pixel_grid(view.width, view.height)[::2, ::2]
    source, valid = view.to_source(output)
    round_trip, still_valid = view.to_output(source[valid])
    assert still_valid.mean() > 0.995
    np.testing.assert_allclose(round_trip[still_valid], output[valid][still_valid], atol=0.02)
    assert view.blank_share == pytest.approx(1 - valid.mean(), abs=0.02)
    pixels = make_pixel_grid(view.reprojection.camera.width, view.reprojection.camera.height)[::2, ::2]
    kept = view.to_output(pixels[view.reprojection.area.compute_signed_distance(pixels) >= 0])[1]
    assert view.kept_share == pytest.approx(kept.mean(), abs=0.025)


@pytest.mark.parametrize("seed", [seed for seed in range(60) if FRAMES[seed // 3 % 3] == "crop"])
def test_crop_has_no_blank_pixel(seed):
    assert build_map(make_random_view(seed)).known.all()


@pytest.mark.parametrize("size", [None, (90, 110)])
@pytest.mark.parametrize("fov_deg", [165, 175, 200])
def test_rectilinear_crop_of_a_circular_fisheye_is_centred(fov_deg, size):
    view = make_view(replace(make_circular_fisheye(fov_deg), cx=205), frame="crop", projection="rectilinear", size=size)
    assert 130 < view.hfov_deg < 160
    np.testing.assert_allclose(view.to_output([205, 149.5])[0] / (view.width, view.height), 0.5, atol=0.1)


def test_crop_is_maximal():
    view = make_view(make_fisheye(100), frame="crop")
    larger = replace(view, window=replace(view.window, half_width=view.window.half_width * 1.01))
    assert not build_map(larger).known.all()


@pytest.mark.parametrize("projection", [name for name in PROJECTIONS if not Framing(projection=name).is_panoramic])
@pytest.mark.parametrize("size", [None, (300, 300), "native"])
def test_whole_keeps_every_source_pixel(projection, size):
    camera = replace(make_fisheye(115), cx=190, cy=160)
    view = make_view(camera, frame="whole", projection=projection, size=size)
    points, valid = view.to_output(make_pixel_grid(400, 300))
    assert valid.all()
    assert (np.ptp(points, axis=(0, 1)) / (view.width, view.height)).max() > 0.97


@pytest.mark.parametrize("projection", ["auto", "rectilinear"])
@pytest.mark.parametrize(
    "camera", [make_fisheye(143), make_fisheye(180), make_circular_fisheye(179), make_circular_fisheye(220)]
)
def test_whole_limits_scale_and_border_near_180_degrees(camera, projection):
    view = make_view(camera, frame="whole", projection=projection)
    assert measure_centre_scale(view).min() > 0.199
    assert view.blank_share < 0.65
    assert view.kept_share > (0.99 if projection == "auto" else 0.5)


@pytest.mark.parametrize("frame", FRAMES)
def test_build_map_samples_nothing_past_a_turning_point(frame):
    camera = replace(make_pinhole(), lens=Brown((-0.6, 0, 0, 0)))
    view = make_view(camera, frame=frame)
    row = build_map(view).source_pixels()[150, :, 0]
    assert np.isfinite(row).mean() > 0.7
    assert (np.diff(row[np.isfinite(row)]) > 0).all()
    assert np.nanmax(np.abs(row - camera.cx)) < camera.fx * camera.lens.max_radius
    assert not view.to_output([0, 0])[1]


@pytest.mark.parametrize("size", [(800, 200), (100, 400), "native"])
def test_choose_view_keeps_pixels_square(size):
    scale_x, scale_y = measure_centre_scale(make_view(make_fisheye(100), size=size))
    assert scale_x == pytest.approx(scale_y)


def test_native_size_has_unit_scale_at_the_centre():
    view = make_view(make_fisheye(110), size="native")
    assert measure_centre_scale(view) == pytest.approx(1, abs=1e-5)
    assert view.width > 400


def test_auto_keeps_the_whole_of_a_moderate_lens():
    view = make_view(make_fisheye(70))
    assert (view.projection, view.kept_share, view.width, view.height) == ("rectilinear", 1, 400, 300)


def test_auto_trims_the_corners_of_an_action_camera():
    view = make_view(make_fisheye(120))
    assert view.projection == "rectilinear"
    assert not view.to_output([0, 0])[1]


@pytest.mark.parametrize(
    "camera", [*map(make_fisheye, range(40, 200, 15)), make_fisheye(150, 640, 360), make_circular_fisheye(190)]
)
def test_auto_bounds_kept_fraction_border_and_centre_scale(camera):
    view = make_view(camera)
    assert view.kept_share >= 0.9
    assert view.blank_share <= 0.35
    assert measure_centre_scale(view).min() > 0.35
    assert view.width == camera.width


def test_auto_selects_and_reports_a_wider_projection_for_a_circular_fisheye():
    view = make_view(make_circular_fisheye(190))
    assert view.projection != "rectilinear"
    assert (view.width, view.height) == (400, 400)
    assert view.describe().startswith(view.projection)
    assert f"{view.kept_share:.0%} of the source kept" in view.describe()


def test_choose_view_excludes_letterbox_bars():
    assert make_view(make_fisheye(100), ValidRegion(-0.5, 49.5, 399.5, 249.5)).height == 200
    pillarboxed = make_view(make_fisheye(100), ValidRegion(124.5, -0.5, 274.5, 299.5))
    assert (pillarboxed.width, pillarboxed.height) == (200, 400)


@pytest.mark.parametrize(
    ("projection", "project_angle"),
    [
        ("rectilinear", np.tan),
        ("pannini", lambda angle: np.tan(angle / 2)),
        ("stereographic", lambda angle: np.tan(angle / 2)),
        ("cylindrical", lambda angle: angle),
    ],
)
def test_fov_is_horizontal_and_follows_the_projection_formula(projection, project_angle):
    camera = make_fisheye(140)
    view = make_view(camera, projection=projection, fov_deg=100)
    angles = np.radians([-50, -20, 35, 50])
    points = view.to_output(np.stack([camera.cx + camera.fx * angles, [camera.cy] * 4], axis=-1))[0]
    np.testing.assert_allclose(points[:, 0], 199.5 + 200 * project_angle(angles) / project_angle(angles[-1]), atol=1e-5)
    assert view.hfov_deg == pytest.approx(100)


@pytest.mark.parametrize("fov_deg", [1, 130, 150, 180, 250, 359])
def test_auto_selects_a_projection_for_any_fov(fov_deg):
    view = make_view(make_circular_fisheye(200), fov_deg=fov_deg)
    assert view.hfov_deg == pytest.approx(fov_deg)
    assert (view.projection == "rectilinear") == (fov_deg <= 130)
    assert build_map(view).known.any()


def test_crop_with_excessive_fov_reports_the_maximum():
    with pytest.raises(UnbendError, match="at most 91°"):
        make_view(make_fisheye(100), frame="crop", fov_deg=120)
    assert make_view(make_fisheye(100), frame="crop", fov_deg=91).blank_share == 0


def test_rectilinear_view_keeps_lines_straight():
    camera = make_fisheye(120, dist=(0.05, -0.01, 0, 0))
    points = make_view(camera).to_output(camera.project(np.linspace([-1, 0.2, 1], [0.9, 0.8, 1.2], 20))[0])[0]
    assert np.linalg.svd(points - points.mean(axis=0))[1][1] < 1e-4


@pytest.mark.parametrize("frame", FRAMES)
def test_straight_lens_or_zero_strength_gives_the_identity(frame):
    for view in (
        make_view(make_pinhole(), frame=frame),
        make_view(make_circular_fisheye(180), frame=frame, strength=0),
    ):
        assert view.is_identity
        assert (view.width, view.height, view.kept_share, view.blank_share) == (400, 300, 1, 0)
        assert view.to_source([[3, 4]])[0].tolist() == [[3, 4]]


def test_strength_is_continuous_and_monotonic():
    camera = replace(make_pinhole(), fy=330, lens=Brown((-0.25, 0.08, 0.004, -0.003)))
    pixels = make_pixel_grid(400, 300)[::37, ::37]

    def map_pixels(strength):
        return make_view(camera, frame="whole", strength=strength).to_output(pixels)[0]

    np.testing.assert_allclose(map_pixels(0.001), pixels, atol=0.1)
    np.testing.assert_allclose(map_pixels(0.999), map_pixels(1), atol=0.1)
    assert (np.diff([np.abs(map_pixels(strength) - pixels).mean() for strength in (0, 0.3, 0.7, 1, 1.3)]) > 0).all()


@pytest.mark.parametrize("roll_deg", [-20, 5, 93, 180])
def test_level_removes_roll_and_keeps_pitch(roll_deg):
    camera = tilt_camera(make_fisheye(110), roll_deg, 15)
    view = make_view(camera, level=True)
    left, right, above = project_world_rays(camera, view, [[-0.4, 0, 1], [0.4, 0, 1], [0.4, -0.4, 1]])
    assert left[1] == pytest.approx(right[1])
    assert left[0] < above[0] < right[0] - 1
    assert above[1] < right[1]
    assert (view.width, view.height) == ((300, 400) if roll_deg == 93 else (400, 300))


@pytest.mark.parametrize("camera", [make_pinhole(), make_fisheye(110), make_circular_fisheye(190)])
@pytest.mark.parametrize("pitch_deg", [-45, 10, 30])
def test_upright_makes_verticals_parallel(camera, pitch_deg):
    camera = tilt_camera(camera, 8, pitch_deg)
    view = make_view(camera, upright=True)
    height = -np.tan(np.radians(pitch_deg))
    bottom, top = project_world_rays(camera, view, [[0.3, height + 0.2, 1], [0.3, height - 0.2, 1]])
    assert bottom[0] == pytest.approx(top[0])
    assert view.blank_share <= 0.35
    assert view.kept_share > 0.6


def test_level_and_upright_apply_no_roll_near_the_nadir():
    camera = tilt_camera(make_pinhole(), 130, -85)
    level = make_view(camera, level=True)
    assert level.is_identity
    assert "almost straight down" in level.describe()
    view = make_view(camera, upright=True)
    square = project_world_rays(camera, view, [[0.2, 1, 0.2], [-0.2, 1, 0.2], [-0.2, 1, -0.2], [0.2, 1, -0.2]])
    assert np.ptp(np.linalg.norm(square - np.roll(square, 1, axis=0), axis=1)) < 1e-4
    assert view.reprojection.rotation[0, 0] > 0.99


@pytest.mark.parametrize("option", ["level", "upright"])
def test_level_and_upright_require_an_up_vector(option):
    with pytest.raises(UnbendError, match=f"{option} needs .* 'up'"):
        make_view(make_fisheye(100), **{option: True})


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"frame": "all"}, "frame must be one of auto, whole, crop"),
        ({"projection": "mercator"}, "projection must be"),
        ({"fov_deg": 0}, "fov must be"),
        ({"fov_deg": 180, "projection": "rectilinear"}, "rectilinear view"),
        ({"strength": float("nan")}, "strength"),
        ({"strength": "1"}, "strength"),
        ({"strength": -0.1}, "strength"),
        ({"size": (0, 10)}, "size must be"),
        ({"size": (10.5, 10)}, "size must be"),
        ({"size": "4k"}, "size must be"),
        ({"size": (32_001, 10)}, "too large"),
        ({"size": (16_000, 16_000)}, "too large"),
    ],
)
def test_framing_rejects_invalid_options(options, cause):
    with pytest.raises(UnbendError, match=cause):
        Framing(**options)


def test_choose_view_rejects_a_native_size_past_the_limit():
    with pytest.raises(UnbendError, match="output is too large"):
        make_view(make_fisheye(120, 12_000, 9_000), frame="whole", projection="rectilinear", size="native")


@pytest.mark.parametrize("change", [{"cx": 1e5}, {"image_circle": ImageCircle(900, 900, 50)}])
def test_choose_view_rejects_a_camera_that_does_not_cover_the_image(change):
    with pytest.raises(UnbendError, match=r"is valid on 0\.0% of the image"):
        make_view(replace(make_fisheye(100), **change))
