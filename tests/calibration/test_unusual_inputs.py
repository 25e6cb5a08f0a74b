"""Unusual cameras and frames: each gives its true values or `unsure`."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from video.helpers import PANORAMA, write_clip

import unbend
from unbend.calibration import compute_bend_error_px, estimate_camera, find_valid_region, fit_shared_lens
from unbend.calibration.collinear import add_collinear_pairs
from unbend.calibration.composites import identify_composite
from unbend.calibration.lines import find_lines
from unbend.calibration.observation import build_observation
from unbend.calibration.round_objects import find_round_arcs
from unbend.calibration.verdict import BendEvidence, classify_distortion
from unbend.camera import Brown, Camera, ImageCircle, KannalaBrandt, ValidRegion, camera_from_json, camera_to_json
from unbend.camera.gravity import up_from_angles
from unbend.camera.orientation import apply_orientation

UP = tuple(up_from_angles(2, 10))
STRAIGHT = Camera(600, 400, 420, 420, 299.5, 199.5, Brown(), UP)
CIRCULAR = Camera(520, 520, 155, 155, 259.5, 259.5, KannalaBrandt((0, 0, 0, 0)), UP, ImageCircle(259.5, 259.5, 250))


def make_texture(seed, width=400, height=300):
    noise = np.random.default_rng(seed).integers(70, 200, (height // 10, width // 10, 3), np.uint8)
    return cv2.resize(noise, (width, height), interpolation=cv2.INTER_CUBIC)


def apply_surround(image, circle, color=0, fade_px=1):
    pixels = np.stack(np.indices(image.shape[:2])[::-1], axis=-1)
    opacity = np.clip(circle.compute_signed_distance(pixels) / fade_px, 0, 1)[..., None]
    return (image * opacity + np.multiply(color, 1 - opacity)).astype(np.uint8)


def draw_plate():
    image = cv2.resize(make_texture(0, 100, 80), (480, 360), interpolation=cv2.INTER_CUBIC)
    for scale, level in ((1, 235), (0.93, 190), (0.85, 240), (0.72, 200)):
        cv2.ellipse(image, ((240, 180), (440 * scale, 320 * scale), 8), (level,) * 3, -1, cv2.LINE_AA)
    return image


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("color", [0, 255, (240, 200, 160)])
@pytest.mark.parametrize("aspect", [1, 0.7])
def test_find_valid_region_returns_the_circle_or_ellipse_on_any_surround(seed, color, aspect):
    rng = np.random.default_rng(seed)
    expected = ImageCircle(*rng.normal((200, 150), 3), rng.uniform(130, 142) / aspect**0.8, aspect)
    circle = find_valid_region(apply_surround(make_texture(seed), expected, color)).circle
    assert (circle.cx, circle.cy) == pytest.approx((expected.cx, expected.cy), abs=1.5)
    assert circle.aspect == pytest.approx(aspect, abs=0.015)
    assert expected.radius_px - 8 < circle.radius_px < expected.radius_px


def test_find_valid_region_finds_a_soft_circle_around_a_dark_scene():
    image = 12 + make_texture(0) // 8
    image[70:230, 110:300] = 230  # A window, whose edges are far steeper than the circle's.
    circle = find_valid_region(apply_surround(image, ImageCircle(200, 150, 175), 12, fade_px=20)).circle
    assert (circle.cx, circle.cy) == pytest.approx((200, 150), abs=3)
    assert 150 < circle.radius_px < 170


def test_find_valid_region_has_no_circle_for_a_vignette():
    y, x = np.indices((300, 400))
    gain = 0.5 * (1 - 0.8 * (np.hypot(x - 200, y - 150) / 250) ** 2)
    assert find_valid_region((make_texture(1) * gain[..., None]).astype(np.uint8)).circle is None


def test_camera_keeps_an_elliptical_circle_through_json_and_rotation():
    camera = CIRCULAR.stretch(520, 390)
    assert camera.image_circle.radii_px == pytest.approx([250, 187.5])
    assert camera_from_json(camera_to_json(camera)).image_circle == camera.image_circle
    assert apply_orientation(camera, 6).image_circle.radii_px == pytest.approx([187.5, 250])


def test_estimate_camera_takes_the_squeeze_from_an_elliptical_circle(render):
    image = cv2.resize(apply_surround(render(CIRCULAR), CIRCULAR.image_circle), (520, 360), None, 0, 0, cv2.INTER_AREA)
    camera = estimate_camera(image).camera
    assert camera.fx / camera.fy == pytest.approx(520 / 360, rel=0.02)
    assert compute_bend_error_px(CIRCULAR.stretch(520, 360), camera) < 3


@pytest.mark.parametrize("squeeze", [None, 4 / 3])
def test_estimate_camera_recovers_an_anamorphic_squeeze(bent_square, squeeze):
    image = cv2.resize(bent_square.pixels, (540, 480), interpolation=cv2.INTER_AREA)
    camera = estimate_camera(image, squeeze=squeeze).camera
    assert (camera.fx, camera.fy) == pytest.approx((270, 360), rel=0.06)
    assert compute_bend_error_px(bent_square.camera.stretch(540, 480), camera) < 2


def test_estimate_camera_recovers_the_pincushion_of_a_flat_port(render):
    expected = replace(STRAIGHT, fx=450, fy=450, lens=Brown((0.35, 0, 0, 0)))
    camera = estimate_camera(render(expected)).camera
    assert compute_bend_error_px(expected, STRAIGHT) > 10
    assert compute_bend_error_px(expected, camera) < 2


def test_estimate_camera_recovers_the_centre_of_an_off_centre_crop(bent_square):
    camera = estimate_camera(np.ascontiguousarray(bent_square.pixels[:, :480])).camera
    assert (camera.cx, camera.cy) == pytest.approx((359.5, 239.5), abs=15)


@pytest.mark.parametrize("quarter_turns", [1, -1])
def test_estimate_camera_finds_the_horizon_of_a_camera_on_its_side(bent_square, quarter_turns):
    camera = estimate_camera(np.ascontiguousarray(np.rot90(bent_square.pixels, quarter_turns))).camera
    assert (camera.roll_deg, camera.pitch_deg) == pytest.approx((-90 * quarter_turns, 7), abs=1.5)


def test_calibrate_recovers_a_thermal_camera_despite_a_hot_object(bent_square):
    image = 7800 + (cv2.cvtColor(bent_square.pixels, cv2.COLOR_RGB2GRAY) * 2.3).astype(np.uint16)
    cv2.circle(image, (200, 380), 55, 30000, -1)
    assert compute_bend_error_px(bent_square.camera, unbend.calibrate(image)) < 2


def test_estimate_camera_widens_the_focal_interval_for_a_circle_without_lines():
    image = cv2.resize(make_texture(2, 60, 50), (500, 400), interpolation=cv2.INTER_CUBIC)
    camera = estimate_camera(apply_surround(image, ImageCircle(250, 200, 255))).camera
    assert camera.verdict == "unsure" or camera.uncertainty.focal_pct > 40


def test_add_collinear_pairs_joins_only_segments_of_one_line():
    image = np.full((400, 600, 3), 90, np.uint8)
    image[80:140, 40:160] = image[80:200, 400:520] = 220  # Only their top edges are collinear.
    scene = build_observation(image, use_network=False).scene
    joined = add_collinear_pairs(scene, np.zeros(7)).lines.split_polylines()[len(scene.lines) :]
    assert joined
    for points in joined:
        assert np.ptp(points[:, 0]) > 420
        assert points[:, 1] == pytest.approx(79.5, abs=0.2)


def test_find_round_arcs_selects_a_plate_and_no_bent_line(bent_square):
    def compute_round_fraction(image):
        size = image.shape[1::-1]
        lines = find_lines(image.mean(axis=2, dtype=np.float32), size, ValidRegion.from_size(*size))
        return np.average(find_round_arcs(lines, np.hypot(*size) / 2), weights=lines.point_counts)

    assert compute_round_fraction(draw_plate()) > 0.6
    assert compute_round_fraction(bent_square.pixels) < 0.02


def test_estimate_camera_is_unsure_of_a_plate():
    assert estimate_camera(draw_plate()).camera.verdict == "unsure"


@pytest.mark.parametrize(
    ("evidence", "expected"),
    [
        (BendEvidence(25, 4, -1, 20, 15, -3), "bent"),
        (BendEvidence(25, 4, -1, 20, 0, -3), "unsure"),  # One object supplies all of the gain.
        (BendEvidence(25, 4, -7, 1, 0, 0), "bent"),
        (BendEvidence(0.3, 0.5, 1, 0, 0, 6), "straight"),
        (BendEvidence(0.3, 0.5, 1, 0, 0, 0), "unsure"),  # No line distinguishes straight from barrel.
        (BendEvidence(0.3, 0.5, -4, 0, 0, 6), "unsure"),  # The network contradicts the lines.
    ],
)
def test_classify_distortion_needs_independent_evidence_for_either_verdict(evidence, expected):
    assert classify_distortion(STRAIGHT, evidence) == expected


def test_estimate_camera_is_unsure_with_only_radial_lines():
    image = np.full((400, 600, 3), 90, np.uint8)
    for end in ((0, 399), (200, 399), (599, 399), (599, 215)):
        cv2.line(image, (300, 200), end, (230, 230, 230), 3, cv2.LINE_AA)
    assert estimate_camera(image).camera.verdict == "unsure"


@pytest.mark.parametrize("axis", [0, 1])
def test_identify_composite_recognises_dual_fisheyes_and_stereo_pairs(render, bent_square, axis):
    disc = apply_surround(render(CIRCULAR), CIRCULAR.image_circle)
    assert identify_composite(np.concatenate([disc, disc[:, ::-1]], axis)) == "it holds two fisheye images"
    pair = np.concatenate([bent_square.pixels[:, :-12], bent_square.pixels[:, 12:]], axis)
    assert identify_composite(pair) == "it is a stereo pair"


def test_identify_composite_accepts_single_views(render, bent_square):
    tiles = np.tile(make_texture(0, 100, 100)[20:80, 20:80], (6, 12, 1))
    mirrored = np.hstack([bent_square.pixels, bent_square.pixels[:, ::-1]])
    letterboxed = np.pad(render(STRAIGHT), ((60, 60), (150, 150), (0, 0)), constant_values=255)
    assert [identify_composite(image) for image in (mirrored, letterboxed, tiles[:, 17:-25])] == [None] * 3


def test_fix_copies_an_untagged_sphere_unless_forced(command, work_directory):
    cv2.imwrite("sphere.jpg", np.roll(PANORAMA, 300, axis=1))
    result = command("fix", "sphere.jpg", "--level")
    assert "360° panorama" in result.out[0]
    assert (work_directory / "sphere.unbent.jpg").read_bytes() == (work_directory / "sphere.jpg").read_bytes()
    assert unbend.calibrate("sphere.jpg", force=True).reason is None


def test_calibrate_is_unsure_of_a_screenshot_and_names_its_region(bent_square):
    page = np.full((700, 1100, 3), 243, np.uint8)
    page[:40] = 45
    page[80:560, 30:750] = bent_square.pixels
    camera = unbend.calibrate(page)
    assert camera.verdict == "unsure"
    region = tuple(map(int, camera.reason.partition("--region ")[2].split()[0].split(",")))
    assert region == pytest.approx((30, 80, 720, 480), abs=6)
    camera = unbend.calibrate(page, region=region)
    assert (camera.fx, camera.cx, camera.cy) == pytest.approx((360, 389.5, 319.5), abs=12)


def test_estimate_camera_rejects_a_region_outside_the_image(bent_square):
    with pytest.raises(unbend.UnbendError, match="region 700,0,100,100 is not inside the 720x480 image"):
        estimate_camera(bent_square.pixels, region=(700, 0, 100, 100))


@pytest.mark.parametrize(("expected", "flags"), [("bent", []), ("straight", []), ("bent", ["--shared"])])
def test_calibrate_returns_the_majority_lens_of_a_clip_and_reports_outliers(
    command, render, bent_square, expected, flags
):
    frames = [cv2.resize(bent_square.pixels, (600, 400), interpolation=cv2.INTER_AREA), render(STRAIGHT)]
    majority, minority = frames if expected == "bent" else frames[::-1]
    write_clip("clip.mp4", [majority] * 21 + [minority] * 3, options={"crf": "14"})
    result = command("calibrate", "clip.mp4", "--json", *flags)
    assert f'"verdict": "{expected}"' in result.out[0]
    assert "7 of 8 sampled frames; it does not fit near 0:00.90" in result.err[0]


def test_fit_shared_lens_counts_unsure_images_in_the_majority(render, square_estimate):
    straight = estimate_camera(cv2.resize(render(STRAIGHT), (720, 480)))
    unsure = replace(straight, camera=replace(straight.camera, verdict="unsure"))
    outlier, *majority = fit_shared_lens([square_estimate, *[unsure] * 4])
    assert outlier is None
    assert all(estimate.camera.is_straight for estimate in majority)
