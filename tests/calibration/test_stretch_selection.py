"""Calibration of single SuperView and HyperView frames."""

from dataclasses import replace

import numpy as np
import pytest

import unbend
from unbend.calibration import compute_bend_error_px, estimate_camera, estimate_with_marks, fit_shared_lens
from unbend.calibration.unstretching import unstretch_image
from unbend.camera import Camera, KannalaBrandt, Stretch, StretchedFrame, ValidRegion
from unbend.camera.gravity import up_from_angles

RADIAL = Camera(640, 360, 240, 240, 321, 178, KannalaBrandt((0.04, 0, 0, 0)), tuple(up_from_angles(3, 9)))


def make_camera(mode, camera=RADIAL):
    return camera.add_stretch(StretchedFrame.from_area(Stretch(mode), camera.area))


@pytest.mark.parametrize("mode", ["superview", "hyperview"])
def test_calibrate_selects_stretch_by_lines(render, mode):
    camera = unbend.calibrate(render(make_camera(mode)))
    assert camera.stretched_frame.stretch == Stretch(mode)
    assert compute_bend_error_px(make_camera(mode), camera) < 1.5
    assert camera.fx == pytest.approx(RADIAL.fx, rel=0.05)


@pytest.mark.parametrize("camera", [replace(RADIAL, fx=300, fy=300), replace(RADIAL, fx=320)], ids=["wide", "squeezed"])
def test_calibrate_finds_no_stretch_in_radial_image(render, camera):
    estimated = unbend.calibrate(render(camera))
    assert estimated.verdict == "bent" and estimated.stretched_frame is None


def test_digital_lens_overrides_selection(render):
    pixels = render(make_camera("superview"))
    assert unbend.calibrate(pixels, digital_lens="none").stretched_frame is None
    assert unbend.calibrate(pixels, digital_lens="hyperview").stretched_frame.stretch == Stretch("hyperview")


def test_digital_lens_applies_inside_bars(render):
    pixels = np.pad(render(make_camera("superview")), ((60, 60), (0, 0), (0, 0)))
    camera = unbend.calibrate(pixels, digital_lens="superview")
    assert camera.stretched_frame.size == pytest.approx((640, 360), abs=2.1)
    assert compute_bend_error_px(make_camera("superview"), replace(camera, cy=camera.cy - 60)) < 1.5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"digital_lens": "superview"}, "needs a whole 16:9 frame, not 160x120"),
        ({"digital_lens": "wide"}, "digital_lens must be one of auto, none"),
        ({"digital_lens": "none", "camera": RADIAL}, "--digital-lens is for an estimated camera"),
    ],
)
def test_invalid_digital_lens_is_refused(options, message):
    with pytest.raises(unbend.UnbendError, match=message):
        unbend.fix(np.zeros((120, 160, 3), np.uint8), **options)


def test_marks_and_inlier_lines_are_in_recorded_pixels(render):
    truth = make_camera("superview")
    steps = np.linspace(-1.3, 1.3, 7)
    marks = [truth.project(np.column_stack([steps, np.full(7, y), np.ones(7)]))[0] for y in (-0.6, 0.7)]
    estimate = estimate_with_marks(estimate_camera(render(truth), digital_lens="superview"), marks)
    assert compute_bend_error_px(truth, estimate.camera) < 1.5
    assert any(line.points.shape == (7, 2) and np.allclose(line.points, marks[0], atol=0.1) for line in estimate.lines)


def test_shared_lens_keeps_stretch_and_excludes_other_modes(render):
    tilted = replace(RADIAL, up=tuple(up_from_angles(-5, 14)))
    estimates = [
        estimate_camera(render(make_camera("superview", c)), digital_lens="superview") for c in (RADIAL, tilted)
    ]
    *pooled, other = fit_shared_lens([*estimates, estimate_camera(render(RADIAL))])
    assert other is None
    assert compute_bend_error_px(make_camera("superview"), pooled[1].camera) < 1.5


@pytest.mark.parametrize("size", [(1280, 720), (720, 1280)])
def test_unstretch_image_samples_downscaled_frame(size):
    frame = StretchedFrame.from_area(Stretch("hyperview"), ValidRegion.from_size(*size))
    pixels = np.mgrid[: size[0] // 2, : size[1] // 2].T * 2 + 0.5
    unstretched = unstretch_image(frame.to_sensor(pixels).astype(np.float32), size, frame)
    is_inside = ValidRegion.from_size(*size).compute_signed_distance(frame.from_sensor(pixels)) > 24
    assert np.abs(unstretched - pixels)[is_inside].max() < 0.3
