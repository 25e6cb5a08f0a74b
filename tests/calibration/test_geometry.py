"""Seeded property tests of the solver's components."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from unbend.calibration import compute_bend_error_px, find_valid_region
from unbend.calibration.image_geometry import ImageGeometry
from unbend.calibration.lines import find_lines, lines_from_marks
from unbend.calibration.optics import compute_angles, fit_standard_lens, lens_from_targets, lens_to_targets
from unbend.calibration.planes import fit_planes
from unbend.calibration.regression_targets import compute_regression_targets
from unbend.calibration.window import Window
from unbend.camera import Brown, Camera, KannalaBrandt, ValidRegion

AREA = ValidRegion.from_size(640, 480)
GEOMETRY = ImageGeometry((640, 480), AREA, Window.from_area(AREA, 194, 14))
parametrize_seeds = pytest.mark.parametrize("seed", range(8))


def make_random_lens(rng):
    focal = rng.uniform(0.62, 1.4)
    barrel = (1 / 3 - rng.uniform(-0.03, 0.3)) / focal**2
    return np.array([barrel, *rng.normal(0, 0.02, 2), np.log(focal), 0, 0, 0])


def make_texture(seed, height=300, width=400):
    noise = np.random.default_rng(seed).uniform(60, 230, (height // 10, width // 10, 3))
    return cv2.resize(noise, (width, height)).astype(np.uint8)


@parametrize_seeds
def test_fit_standard_lens_matches_the_solver_lens(seed):
    lens, radii = make_random_lens(np.random.default_rng(seed)), np.linspace(0, 1, 50)
    reported = fit_standard_lens(lens, 1.0, 1.0).compute_radius(compute_angles(lens, radii, 1.0)) * np.exp(lens[3])
    assert np.abs(reported - radii).max() * 600 < 0.3


@parametrize_seeds
def test_lens_to_targets_matches_the_training_labels(seed):
    lens = make_random_lens(np.random.default_rng(seed))
    targets = compute_regression_targets(GEOMETRY.build_camera(lens, np.array([0.1, -0.2]), 1.0))
    assert targets == pytest.approx([*lens_to_targets(lens, 1.0), 0.1, -0.2], abs=5e-3)
    assert lens_from_targets(targets) == pytest.approx(lens, abs=5e-3)


@parametrize_seeds
def test_fit_planes_gives_zero_sag_and_angle_error_under_the_true_lens(seed):
    rng = np.random.default_rng(seed)
    lens, origin, direction = make_random_lens(rng), np.array([0.3, -0.4, 1]), np.array([1, *rng.normal(0, 0.3, 2)])
    pixels = GEOMETRY.build_camera(lens, np.zeros(2), 1.0).project(
        origin + np.linspace(-0.6, 0.3, 9)[:, None] * direction
    )[0]
    wrong_lens = lens + np.eye(7)[0] * 0.2
    planes = fit_planes(lines_from_marks([pixels], 1.0), GEOMETRY.window, np.stack([lens, wrong_lens]), 1.0)
    assert abs(planes.sag_px[0, 0]) < 0.02 < 0.3 < abs(planes.sag_px[1, 0])
    assert abs(planes[0].compute_angle_errors(direction[None] / np.linalg.norm(direction))[0, 0]) < 2e-3


@parametrize_seeds
def test_find_lines_joins_a_dashed_arc_with_subpixel_accuracy(seed):
    rng = np.random.default_rng(seed)
    y, x = np.indices((300, 400))
    cx, radius = rng.uniform(150, 250), rng.uniform(500, 900)
    step = np.clip(radius - np.hypot(x - cx, y - 100 - radius), -0.5, 0.5)
    grey = 128 + 150 * step * np.where(x // 50 % 2, 1, -1) + rng.normal(0, 2, x.shape)
    longest = find_lines(grey.astype(np.float32), (400, 300), ValidRegion.from_size(400, 300)).split_polylines()[0]
    assert np.ptp(longest[:, 0]) > 350
    assert np.abs(np.hypot(longest[:, 0] - cx, longest[:, 1] - 100 - radius) - radius).mean() < 0.1


def test_find_lines_ignores_a_drawn_frame():
    grey = np.pad(np.full((280, 380), 100, np.float32), 10, constant_values=230)
    assert len(find_lines(grey, (400, 300), ValidRegion.from_size(400, 300))) == 0


@parametrize_seeds
def test_find_valid_region_detects_a_complete_or_cropped_circle(seed):
    rng = np.random.default_rng(seed)
    (cx, cy), radius = rng.normal((200, 150), 4), rng.uniform(135, 215)
    y, x = np.indices((300, 400))
    image = np.where((np.hypot(x - cx, y - cy) < radius)[..., None], make_texture(seed), rng.integers(0, 30)).astype(
        np.uint8
    )
    circle = find_valid_region(image).circle
    assert np.hypot(circle.cx - cx, circle.cy - cy) < 1.5
    assert radius - 6 < circle.radius_px < radius


@pytest.mark.parametrize("colour", [0, 16, 255])
def test_find_valid_region_excludes_bars(colour):
    area = find_valid_region(np.pad(make_texture(0), ((40, 40), (0, 0), (0, 0)), constant_values=colour))
    assert (area.left, area.top, area.right, area.bottom, area.circle) == (-0.5, 40.5, 399.5, 338.5, None)


def test_find_valid_region_excludes_dimmed_outer_rows():
    image = make_texture(0)
    image[:2] = image[:2] * np.array([0.6, 0.85])[:, None, None]
    assert find_valid_region(image).top == 1.5


def test_find_valid_region_includes_a_black_or_white_sky():
    y, x = np.indices((300, 400))
    is_sky = (y < 90 + 25 * np.sin(x / 30))[..., None]
    for level in (0, 255):
        assert find_valid_region(np.where(is_sky, level, make_texture(1)).astype(np.uint8)) == ValidRegion.from_size(
            400, 300
        )


def test_compute_bend_error_px_counts_distortion_but_not_focal_length():
    straight = Camera(1000, 750, 700, 700, 499.5, 374.5, Brown())
    assert compute_bend_error_px(straight, replace(straight, fx=500, fy=500, cx=450)) < 1e-6
    slight, double = (
        compute_bend_error_px(straight, replace(straight, lens=Brown((k, 0, 0, 0)))) for k in (-0.01, -0.02)
    )
    assert double == pytest.approx(2 * slight, rel=0.05)
    assert compute_bend_error_px(replace(straight, lens=KannalaBrandt((0, 0, 0, 0))), straight) > 15


@pytest.mark.parametrize(("colour", "row_count"), [((10, 15, 90), 30), ((200, 0, 0), 30), ((0, 0, 0), 90)])
def test_find_valid_region_includes_a_single_coloured_or_thick_band(colour, row_count):
    image = make_texture(2)
    image[:row_count] = colour
    assert find_valid_region(image) == ValidRegion.from_size(400, 300)


def test_find_valid_region_has_no_circle_for_a_straight_camera():
    y, x = np.indices((300, 400))
    disc = make_texture(3) * (np.hypot(x - 200, y - 150) < 145)[..., None].astype(np.uint8)
    assert find_valid_region(disc).circle
    assert find_valid_region(disc, Camera(400, 300, 300, 300, 199.5, 149.5, Brown())).circle is None
