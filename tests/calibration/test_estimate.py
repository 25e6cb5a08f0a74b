from dataclasses import replace

import cv2
import numpy as np
import pytest

from unbend import UnbendError
from unbend.calibration import (
    compute_bend_error_px,
    compute_horizon_polylines,
    draw_overlay,
    estimate_camera,
    estimate_with_marks,
)
from unbend.calibration.prior import build_network_input, load_network
from unbend.calibration.verdict import BendEvidence, classify_distortion
from unbend.camera import Brown, Camera, ImageCircle, KannalaBrandt
from unbend.camera.gravity import up_from_angles
from unbend.runtime.networks import SHIPPED_CALIBRATOR

EQUIDISTANT = KannalaBrandt((0, 0, 0, 0))
STRAIGHT = Camera(600, 400, 420, 420, 299.5, 199.5, Brown(), tuple(up_from_angles(3, 9)))
CAMERAS = {
    "off-centre and rolled": Camera(600, 450, 330, 330, 311, 216, EQUIDISTANT, tuple(up_from_angles(-12, 10))),
    "mild barrel": replace(STRAIGHT, lens=Brown((-0.1, 0.02, 0, 0))),
    "portrait": Camera(400, 600, 300, 300, 199.5, 299.5, KannalaBrandt((0.08, 0, 0, 0)), tuple(up_from_angles(4, 15))),
}


def assert_close(estimate, truth, bend_px=1.5):
    assert compute_bend_error_px(truth, estimate) < bend_px
    assert estimate.fx == pytest.approx(truth.fx, rel=0.05)
    assert estimate.roll_deg == pytest.approx(truth.roll_deg, abs=0.6)
    assert estimate.pitch_deg == pytest.approx(truth.pitch_deg, abs=1.5)


@pytest.mark.parametrize("name", CAMERAS)
def test_estimate_camera_recovers_a_bent_lens_and_the_horizon(render, name):
    camera = estimate_camera(render(CAMERAS[name])).camera
    assert camera.verdict == "bent"
    assert_close(camera, CAMERAS[name])


def test_estimate_camera_recovers_the_camera_without_the_network(bent_square):
    assert_close(estimate_camera(bent_square.pixels, use_network=False).camera, bent_square.camera)


def test_estimate_camera_returns_zero_distortion_for_a_straight_lens(render):
    camera = estimate_camera(render(STRAIGHT)).camera
    assert camera.verdict == "straight"
    assert camera.is_straight
    assert_close(camera, STRAIGHT, bend_px=1e-6)


def test_estimate_camera_recovers_a_circular_fisheye_and_its_circle(render):
    truth = Camera(640, 520, 155, 155, 326, 256, EQUIDISTANT, tuple(up_from_angles(2, 12)), ImageCircle(326, 256, 250))
    y, x = np.indices((520, 640))
    camera = estimate_camera(render(truth) * (np.hypot(x - 326, y - 256) < 250)[..., None].astype(np.uint8)).camera
    assert camera.image_circle.radius_px == pytest.approx(248, abs=5)
    assert_close(camera, truth, bend_px=2)


def test_estimate_camera_only_shifts_the_centre_for_letterbox_bars(bent_square):
    camera = estimate_camera(np.pad(bent_square.pixels, ((70, 70), (0, 0), (0, 0)))).camera
    assert_close(replace(camera, height=480, cy=camera.cy - 70), bent_square.camera)


def test_estimate_camera_recovers_non_square_pixels(bent_square):
    camera = estimate_camera(cv2.resize(bent_square.pixels, (660, 480), interpolation=cv2.INTER_AREA)).camera
    assert camera.fy / camera.fx == pytest.approx(720 / 660, abs=0.02)


def test_estimate_camera_returns_the_same_camera_for_an_upscaled_image(bent_square):
    large = cv2.resize(bent_square.pixels, (2703, 1802), interpolation=cv2.INTER_CUBIC)
    assert_close(estimate_camera(large).camera.resize(720, 480), bent_square.camera)


def test_estimate_camera_overrides_a_wrong_focal_hint(bent_square):
    assert_close(estimate_camera(bent_square.pixels, focal_hint_px=1000).camera, bent_square.camera)


def test_estimate_camera_uses_the_focal_hint_on_a_blank_image():
    blank = np.full((300, 400, 3), 128, np.uint8)
    assert estimate_camera(blank, focal_hint_px=380, use_network=False).camera.fx == pytest.approx(380, rel=0.03)


@pytest.mark.parametrize("size", [(1, 1), (1, 30000), (30000, 2), (40, 40), (300, 400)])
@pytest.mark.parametrize("content", ["black", "grey", "noise"])
def test_estimate_camera_is_not_bent_without_evidence(size, content):
    noise = np.random.default_rng(0).integers(0, 256, (*size, 3), np.uint8)
    camera = estimate_camera({"black": 0 * noise, "grey": 0 * noise + 120, "noise": noise}[content]).camera
    assert camera.verdict != "bent"
    assert camera.is_straight


def test_estimate_camera_is_not_bent_for_a_curved_road():
    y, x = np.indices((400, 600))
    radius = np.hypot(x - 300, y - 1500)
    road = np.where((radius > 1150) & (radius < 1220), 128 + 90 * np.sin(radius / 2), 60).astype(np.uint8)
    assert estimate_camera(np.dstack([road] * 3), use_network=False).camera.verdict != "bent"


def test_estimate_camera_is_deterministic(bent_square, square_estimate):
    assert estimate_camera(bent_square.pixels).camera == square_estimate.camera


def test_estimate_camera_widens_the_intervals_with_fewer_lines(bent_square, square_estimate):
    blurred = estimate_camera(cv2.GaussianBlur(bent_square.pixels, (0, 0), 12)).camera.uncertainty
    sharp = square_estimate.camera.uncertainty
    assert blurred.bend_px > sharp.bend_px
    assert blurred.focal_pct > sharp.focal_pct


def test_estimate_with_marks_recovers_the_lens_of_a_blank_image(bent_square):
    truth = bent_square.camera
    positions = np.linspace(-0.7, 0.7, 5)
    marks = [truth.project(np.column_stack([1.3 * positions, [y] * 5, np.ones(5)]))[0] for y in (-0.6, 0.55)]
    marks += [truth.project(np.column_stack([[x] * 5, positions, np.ones(5)]))[0][[3, 0, 4, 1, 2]] for x in (-1.0, 0.9)]
    blank = estimate_camera(np.full((480, 720, 3), 128, np.uint8))
    assert compute_bend_error_px(truth, blank.camera) > 20
    assert compute_bend_error_px(truth, estimate_with_marks(blank, marks).camera) < 3


def test_estimate_with_marks_rejects_a_mark_of_two_points(square_estimate):
    with pytest.raises(UnbendError, match="three different points"):
        estimate_with_marks(square_estimate, [np.array([[1, 1], [90, 5], [90, 5]])])


def test_estimate_camera_names_an_invalid_weights_file(bent_square, tmp_path):
    (tmp_path / "mine.onnx").write_text("hello")
    with pytest.raises(UnbendError, match=r"mine\.onnx: not a calibration network"):
        estimate_camera(bent_square.pixels, weights=tmp_path / "mine.onnx")


def test_draw_overlay_draws_the_horizon_at_zero_elevation(bent_square, square_estimate):
    (horizon,) = compute_horizon_polylines(square_estimate.camera, square_estimate.area)
    assert np.abs(bent_square.camera.unproject(horizon)[0] @ bent_square.camera.up).max() < np.radians(1.5)
    x, y = horizon[len(horizon) // 2].round().astype(int)
    red, green, blue = draw_overlay(bent_square.pixels, square_estimate)[y, x]
    assert min(red, green) > 200 and blue < 110


@pytest.mark.parametrize(
    ("focal", "std_px", "verdict"), [(300, 8, "bent"), (300, 25, "unsure"), (140, 8, "unsure"), (140, 1, "bent")]
)
def test_classify_distortion_is_unsure_of_an_uncertain_or_implausible_lens(focal, std_px, verdict):
    camera = Camera(600, 400, focal, focal, 299.5, 199.5, EQUIDISTANT)
    assert classify_distortion(camera, BendEvidence(40, std_px, -5, 4, 2, -1)) == verdict


def test_average_with_mirror_is_equivariant_to_a_horizontal_flip(bent_square, square_estimate):
    network, window = load_network(SHIPPED_CALIBRATOR), square_estimate.observation.geometry.window
    tensors = (
        build_network_input(pixels, np.ones(2), window)
        for pixels in (bent_square.pixels, cv2.flip(bent_square.pixels, 1))
    )
    original, mirrored = (network.average_with_mirror(tensor, network.predict(tensor)) for tensor in tensors)
    assert mirrored.targets == pytest.approx(original.targets * (1, -1, 1, 1, -1, 1), abs=0.02)
