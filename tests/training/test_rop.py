import cv2
import numpy as np
import pytest
import torch

from unbend.calibration.regression_targets import BEND, LOG_FOCAL
from unbend.camera import Brown, Camera, ImageCircle, KannalaBrandt
from unbend.camera.distortion_map import compute_distortion_level, distortion_map
from unbend.training.data.paper_cameras import compute_polynomial_terms, draw_rop_camera
from unbend.training.data.rectified import (
    compute_curvature,
    compute_enclosing_view,
    compute_max_curvature,
    reproject_image,
)
from unbend.training.data.rop_samples import build_photo_sample
from unbend.training.tasks import build_task


def make_equidistant_camera(corner_deg, side=200):
    focal = side / np.sqrt(2) / np.radians(corner_deg)
    return Camera(side, side, focal, focal, (side - 1) / 2, (side - 1) / 2, KannalaBrandt((0, 0, 0, 0)))


@pytest.mark.parametrize("seed", range(10))
def test_polynomial_terms_satisfy_equation_1(seed):
    camera = draw_rop_camera(np.random.default_rng(seed), 160, 120)
    pixels = np.array([[159.5, 119.5], [100, 30]])
    rays, valid = camera.unproject(pixels)
    radii = np.arccos(rays[:, 2:]) ** [1, 3, 5, 7] @ compute_polynomial_terms(camera)
    assert valid.all()
    assert 100 * radii == pytest.approx(np.hypot(*(pixels - (79.5, 59.5)).T))


def test_curvature_of_circle_is_inverse_radius():
    t = np.linspace(-2, 2, 401)
    assert compute_curvature(t, np.sqrt(25 - t**2)) == pytest.approx(1 / 5, rel=0.01)


def test_max_curvature_increases_with_distortion():
    curvatures = [compute_max_curvature(make_equidistant_camera(corner_deg)) for corner_deg in (20, 40, 60)]
    assert 0 < curvatures[0] < curvatures[1] < curvatures[2]
    assert compute_max_curvature(Camera(200, 100, 90, 90, 99.5, 49.5, Brown())) == pytest.approx(0, abs=1e-6)


def test_max_curvature_matches_mask_boundary():
    camera = make_equidistant_camera(50, side=800)
    mask = reproject_image(np.ones((800, 800), np.uint8), camera, compute_enclosing_view(camera))[1]
    columns = np.arange(150, 650)
    edge = np.polynomial.polynomial.polyfit(columns - 399.5, mask[:400, columns].sum(axis=0), 4)
    assert abs(2 * edge[2]) * 800 / np.sqrt(2) == pytest.approx(compute_max_curvature(camera), rel=0.03)


def test_build_photo_sample_rectified_equals_full_outside_mask():
    photo = cv2.resize(np.random.default_rng(0).integers(0, 256, (9, 12, 3), np.uint8), (400, 300))
    sample = build_photo_sample(photo, make_equidistant_camera(60))
    assert np.abs(sample.rectified.astype(int) - sample.full)[~sample.mask].mean() < 1
    assert not sample.rectified[sample.mask].any()
    assert sample.mask[0, 100] and sample.mask[100, 0] and not sample.mask[[0, 100, -1], [0, 100, -1]].any()
    assert sample.distorted.any(axis=2).all()


def test_distortion_level_is_ratio_of_rectified_to_distorted_radius():
    camera = make_equidistant_camera(60)
    offset = np.array([60.0, -80.0])
    angle = 100 / camera.fx
    assert compute_distortion_level(camera, 99.5 + offset) == pytest.approx(np.tan(angle) / angle)
    assert compute_distortion_level(camera, [99.5, 99.5]) == 1


def test_distortion_map_is_one_for_straight_lens_and_nan_past_90_degrees():
    assert distortion_map(Camera(200, 100, 90, 90, 99.5, 49.5, Brown()))[2] == pytest.approx(1)
    fisheye = Camera(
        200, 200, 55, 55, 99.5, 99.5, KannalaBrandt((0, 0, 0, 0)), image_circle=ImageCircle(99.5, 99.5, 99)
    )
    x, y, level = distortion_map(fisheye)
    assert (np.isnan(level) == (np.hypot(x - 99.5, y - 99.5) >= 55 * np.pi / 2)).all()


def test_to_traits_of_true_terms_equals_labels(make_config, sources):
    task = build_task(make_config("rop"), sources)
    batch = task.make_batch(np.random.default_rng(0), 16)
    traits = task.to_traits(batch["targets"], torch.tensor(1.0))
    assert traits[:, [BEND, LOG_FOCAL]] == pytest.approx(batch["traits"][:, [BEND, LOG_FOCAL]], abs=1e-3)


def test_curvature_supervision_adds_term_and_keeps_parameter_loss(make_config, sources):
    losses = {}
    for curvature_setting in ("true", "false"):
        torch.manual_seed(0)
        task = build_task(make_config("rop", curvature=curvature_setting), sources)
        losses[curvature_setting] = task(task.make_batch(np.random.default_rng(0), 4))
    assert losses["true"].pop("curvature") > 0
    assert losses["true"] == losses["false"]
