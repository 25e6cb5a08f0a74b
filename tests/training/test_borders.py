"""The outpainter's masks, their arcs, and the images behind them."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from unbend.training.data.arcs import Arc, compute_boundary_distance
from unbend.training.data.borders import BLANK_FRACTIONS, BORDER_KINDS, draw_bands, draw_random_border
from unbend.training.data.paper_cameras import draw_rop_camera
from unbend.training.data.rectified import compute_enclosing_view, compute_max_curvature, reproject_image
from unbend.training.data.scenes import draw_scene
from unbend.training.data.views import ViewSampler

SIZES = [(96, 64), (48, 96), (64, 64)]


def draw_masks(kind, count=6, size=(96, 64)):
    return [BORDER_KINDS[kind][0](np.random.default_rng(seed), *size) for seed in range(count)]


def compute_distance_transform(blank):
    return cv2.distanceTransform(blank.view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)


@pytest.mark.parametrize("size", SIZES, ids=str)
@pytest.mark.parametrize("kind", BORDER_KINDS)
def test_border_kinds_are_seeded_and_have_finite_distances(kind, size):
    masks = draw_masks(kind, 3, size)
    np.testing.assert_array_equal(masks[0], draw_masks(kind, 1, size)[0])
    assert len({mask.tobytes() for mask in masks}) > 1
    for mask in masks:
        assert (mask.dtype, mask.shape) == (bool, size[::-1]) and not mask.all()
        distance_px, curvature = compute_boundary_distance(mask)
        assert 0 <= curvature < np.inf and 0 <= distance_px.min() <= distance_px.max() < np.hypot(*size)
        assert not distance_px[~mask].any()


def test_rop_border_is_symmetric_and_wide_border_is_not():
    assert all((mask != mask[::-1, ::-1]).mean() < 0.002 and mask[0, 48] for mask in draw_masks("rop"))
    assert any((mask != mask[::-1, ::-1]).mean() > 0.01 for mask in draw_masks("wide"))


def test_circular_border_has_convex_boundary():
    assert any(mask[[8, 8, -8, -8], [12, -12, 12, -12]].all() and not mask[32, 12] for mask in draw_masks("circular"))


def test_levelled_border_has_no_mirror_symmetry():
    assert any(
        min((mask != mask[::-1]).mean(), (mask != mask[:, ::-1]).mean()) > 0.1 for mask in draw_masks("levelled")
    )


def test_draw_bands_surrounds_rectangle_or_rectified_image():
    known = [~draw_bands(np.random.default_rng(seed), 96, 64) for seed in range(20)]
    is_rectangle = [part.sum() == np.prod(cv2.boundingRect(part.view(np.uint8))[2:]) for part in known]
    assert 10 <= sum(is_rectangle) < 20


def test_draw_holes_covers_image_interior():
    assert any(mask[16:48, 24:72].any() for mask in draw_masks("holes"))


def test_draw_random_border_covers_all_kinds_within_blank_fractions():
    borders = [draw_random_border(np.random.default_rng(seed), 48, 32) for seed in range(50)]
    assert {kind for kind, _ in borders} == set(BORDER_KINDS)
    assert all(BLANK_FRACTIONS[0] <= mask.mean() <= BLANK_FRACTIONS[1] for _, mask in borders)


@pytest.mark.parametrize("seed", range(20))
def test_arc_matches_equations_8_to_10(seed):
    rng = np.random.default_rng(seed)
    centre, radius, angles = rng.uniform(-300, 300, 2), rng.uniform(5, 500), rng.uniform(0, 2 * np.pi, 3)
    arc = Arc.from_three_points(*(centre + radius * np.column_stack([np.cos(angles), np.sin(angles)])))
    np.testing.assert_allclose(arc.point + arc.normal / arc.curvature, centre, atol=1e-6)
    points = rng.uniform(-500, 500, (50, 2))
    np.testing.assert_allclose(arc.compute_distance(points), np.abs(radius - np.hypot(*(points - centre).T)), atol=1e-6)


@pytest.mark.parametrize("bulge_px", [0, 1e-12, -1e-7])
def test_arc_of_collinear_points_has_zero_curvature(bulge_px):
    arc = Arc.from_three_points(np.array([0.0, 10]), np.array([40, 10 + bulge_px]), np.array([100.0, 10]))
    assert arc.curvature == pytest.approx(0, abs=1e-9)
    np.testing.assert_allclose(arc.compute_distance(np.array([[5, 3], [500, 10], [70, 35]])), [7, 0, 25], atol=1e-4)


def test_boundary_distance_in_straight_band_grows_by_one_per_row():
    distance_px, curvature = compute_boundary_distance(
        np.pad(np.zeros((48, 72), bool), ((8,), (12,)), constant_values=True)
    )
    assert curvature == 0
    np.testing.assert_allclose(distance_px[:9, 48], np.arange(8, -1, -1), atol=1e-5)
    np.testing.assert_allclose(distance_px[32, -12:], np.arange(1, 13))


@pytest.mark.parametrize("seed", range(8))
def test_boundary_distance_matches_distance_transform_and_lens_curvature(seed):
    camera = draw_rop_camera(np.random.default_rng(seed), 192, 128)
    blank = reproject_image(np.zeros((128, 192), np.uint8), camera, compute_enclosing_view(camera))[1]
    distance_px, curvature = compute_boundary_distance(blank)
    assert np.abs(distance_px - compute_distance_transform(blank))[blank].mean() < 1.5
    assert curvature == pytest.approx(compute_max_curvature(camera), rel=0.35, abs=0.05)


def test_boundary_distance_in_hole_equals_distance_transform():
    blank = np.zeros((96, 128), bool)
    blank[5:25, 50:80] = True
    np.testing.assert_array_equal(compute_boundary_distance(blank)[0], compute_distance_transform(blank))


@pytest.mark.parametrize("photo_share", [0, 1])
@pytest.mark.parametrize("size", [*SIZES, (400, 40)], ids=str)
def test_draw_scene_returns_seeded_rgb_of_requested_size(sources, photo_share, size):
    sampler = replace(ViewSampler(*sources.find_split_sources()), photo_share=photo_share)
    first, repeated, other = (draw_scene(sampler, np.random.default_rng(seed), *size) for seed in (0, 0, 1))
    assert (first.shape, first.dtype) == ((*size[::-1], 3), np.float32)
    assert 0 <= first.min() < first.max() <= 1
    assert np.array_equal(first, repeated) and not np.array_equal(first, other)
