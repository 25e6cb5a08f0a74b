from dataclasses import replace

import cv2
import numpy as np
import pytest

from unbend.calibration import compute_bend_error_px, estimate_camera, fit_shared_lens
from unbend.camera import Camera, KannalaBrandt
from unbend.camera.gravity import up_from_angles
from unbend.video.estimate import fit_shared_lens_with_clips, pool_frames

LENS = Camera(480, 360, 260, 260, 247, 174, KannalaBrandt((0.02, 0, 0, 0)))
CAMERAS = [replace(LENS, up=tuple(up_from_angles(*angles))) for angles in [(0, 5), (14, 18), (-10, -8)]]


@pytest.fixture(scope="module")
def single_estimates(render):
    return [estimate_camera(render(camera)) for camera in CAMERAS]


def test_fit_shared_lens_gives_one_lens_and_individual_horizons(single_estimates):
    cameras = [estimate.camera for estimate in fit_shared_lens(single_estimates)]
    assert len({(camera.fx, camera.cx, camera.lens) for camera in cameras}) == 1
    assert compute_bend_error_px(LENS, cameras[0]) < 1
    for camera, truth in zip(cameras, CAMERAS, strict=True):
        assert (camera.roll_deg, camera.pitch_deg) == pytest.approx((truth.roll_deg, truth.pitch_deg), abs=1)


def test_fit_shared_lens_applies_the_lens_to_a_blank_image(single_estimates):
    blank = fit_shared_lens([*single_estimates, estimate_camera(np.full((360, 480, 3), 90, np.uint8))])[-1]
    assert compute_bend_error_px(LENS, blank.camera) < 1


def test_fit_shared_lens_accepts_resized_and_rotated_images(single_estimates, render):
    larger = cv2.resize(render(CAMERAS[0]), (720, 540), interpolation=cv2.INTER_CUBIC)
    upright = Camera(360, 480, 260, 260, 359 - LENS.cy, LENS.cx, LENS.lens, CAMERAS[0].up)
    first, *_, resized, rotated = (
        estimate.camera
        for estimate in fit_shared_lens(
            [*single_estimates, estimate_camera(larger), estimate_camera(render(upright), orientation=6)]
        )
    )
    expected = first.resize(720, 540)
    assert (resized.fx, resized.cx, resized.cy) == pytest.approx((expected.fx, expected.cx, expected.cy))
    assert (rotated.fx, rotated.cx, rotated.cy) == pytest.approx((first.fx, 359 - first.cy, first.cx))


def test_fit_shared_lens_rejects_another_lens(single_estimates, render):
    outlier = estimate_camera(render(replace(CAMERAS[0], fx=420, fy=420)))
    assert [estimate is None for estimate in fit_shared_lens([outlier, *single_estimates])] == [
        True,
        False,
        False,
        False,
    ]


def test_fit_shared_lens_rejects_another_exif_focal_length(render):
    estimates = [
        estimate_camera(render(camera), focal_hint_px=hint)
        for camera, hint in zip(CAMERAS, (260, 300, 260), strict=True)
    ]
    assert [estimate is None for estimate in fit_shared_lens(estimates)] == [False, True, False]


def test_fit_shared_lens_returns_zero_or_one_estimate_unchanged(single_estimates):
    assert fit_shared_lens([]) == []
    assert fit_shared_lens(single_estimates[:1])[0] is single_estimates[0]


def test_fit_shared_lens_does_not_narrow_the_intervals_for_duplicates(single_estimates):
    single, repeated = (
        single_estimates[0].camera.uncertainty,
        fit_shared_lens([single_estimates[0]] * 8)[0].camera.uncertainty,
    )
    assert repeated.focal_pct > 0.9 * single.focal_pct
    assert repeated.bend_px > 0.8 * single.bend_px


def test_fit_shared_lens_with_clips_counts_a_clip_as_one_input(single_estimates, render):
    clip = pool_frames([estimate_camera(render(replace(CAMERAS[0], fx=420, fy=420)))] * 8)
    assert [estimate is None for estimate in fit_shared_lens_with_clips([*single_estimates, clip])] == [
        False,
        False,
        False,
        True,
    ]
