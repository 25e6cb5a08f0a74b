"""The fit of a lens to synthetic feature tracks, whose true lens is known."""

import cv2
import numpy as np
import pytest

from unbend.calibration.lens_prior import LensPrior
from unbend.calibration.motion.fitting import fit_motion
from unbend.calibration.motion.tracks import Tracks
from unbend.calibration.optics import BARREL, LOG_FOCAL
from unbend.calibration.verdict import MIN_MOTION_GAIN

FOCAL = 0.8
EQUIDISTANT = np.array([1 / 3 / FOCAL**2, 0, 0, np.log(FOCAL), 0, 0, 0])
STRAIGHT = np.array([0, 0, 0, np.log(FOCAL), 0, 0, 0])
ROUGH_LENS = np.array([0.3, 0, 0, 0, 0, 0, 0])
NOISE_STD = 3e-4  # In half diagonals: 0.1 px at a side of 640 px.
PAN = (0.1, 0.35, 0.03)


def make_tracks(rotation=(0, 0, 0), translation=(0, 0, 0), *, is_straight=False, readout=0.0, warp=None):
    """Return 150 tracks over 5 keyframes, of which a fifth are on an object that moves on its own."""
    rng = np.random.default_rng(0)
    anchors = rng.uniform((-0.7, -0.5), (0.7, 0.5), (150, 2))
    radii = np.linalg.norm(anchors, axis=1, keepdims=True)
    angles = np.arctan(radii / FOCAL) if is_straight else radii / FOCAL
    positions = np.hstack([anchors / radii * np.sin(angles), np.cos(angles)]) * rng.uniform(2, 10, (150, 1))
    velocities = np.where(np.arange(150)[:, None] < 30, (0.3, -0.2, 0), 0) - translation

    def project_points(time):
        moved = (positions + time * velocities) @ cv2.Rodrigues((time + 0.1 * np.sin(9 * time)) * np.array(rotation))[0]
        radii = np.linalg.norm(moved[:, :2], axis=1, keepdims=True)
        return FOCAL * moved[:, :2] * (1 / moved[:, 2:] if is_straight else np.arctan2(radii, moved[:, 2:]) / radii)

    times, frame_interval = np.linspace(0, 1, 6), 1 / 30
    points = np.array([project_points(time) for time in times])
    flows = np.array([project_points(t + frame_interval / 2) - project_points(t - frame_interval / 2) for t in times])
    offsets = flows * points[..., 1:]
    points += readout * offsets
    if warp:
        points = warp(points, times[:, None, None])
    whitening = np.tile(np.eye(2) / NOISE_STD, (5, 150, 1, 1))
    order = rng.permutation(150)
    return Tracks(points + rng.normal(0, NOISE_STD, points.shape), offsets, whitening).select_features(order)


def fit_tracks(tracks):
    return fit_motion([tracks], ROUGH_LENS, LensPrior(1.0))


@pytest.mark.parametrize("translation", [(0, 0, 0), (0.6, 0.1, 0), (0.1, 0, 0.8)])
def test_fit_motion_recovers_lens_and_readout_despite_a_moving_object(translation):
    fit = fit_tracks(make_tracks(PAN, translation, readout=0.7))
    assert fit.term.lens[[BARREL, LOG_FOCAL]] == pytest.approx(EQUIDISTANT[[BARREL, LOG_FOCAL]], abs=0.02)
    assert fit.readout == pytest.approx(0.7, abs=0.15)
    assert fit.term.compute_gain(fit.term.lens, STRAIGHT) > MIN_MOTION_GAIN
    assert fit.term.compute_focal_precision() ** -0.5 < 0.02


@pytest.mark.parametrize(("rotation", "translation"), [(PAN, (0, 0, 0)), ((0, 0, 0), (0, 0, 0.8))])
def test_fit_motion_gives_no_evidence_of_bend_for_a_straight_lens(rotation, translation):
    term = fit_tracks(make_tracks(rotation, translation, is_straight=True)).term
    assert term.compute_gain(term.lens, STRAIGHT) < MIN_MOTION_GAIN


def test_fit_motion_leaves_the_focal_length_of_a_straight_lens_unknown_in_forward_motion():
    term = fit_tracks(make_tracks(translation=(0, 0, 0.8), is_straight=True)).term
    assert term.compute_focal_precision() ** -0.5 > 0.1


@pytest.mark.parametrize(
    ("rotation", "warp"),
    [
        (PAN, lambda points, times: points * (1 + 0.25 * times)),
        (PAN, lambda points, times: points + 0.04 * np.sin(times * (7, 11))),
    ],
    ids=["zoom and pan", "stabiliser"],
)
def test_fit_motion_rejects_warped_frames(rotation, warp):
    assert fit_tracks(make_tracks(rotation, warp=warp)) is None


def test_fit_motion_has_a_lower_cost_in_the_true_coordinates():
    tracks = make_tracks(PAN)
    stretched = tracks.transform_points(lambda points: points + 0.01 * points[..., ::-1] ** 2 * points)
    scaled = tracks.transform_points(lambda points: 0.9 * points)
    assert fit_tracks(scaled).cost == pytest.approx(fit_tracks(tracks).cost, abs=3)
    assert fit_tracks(stretched).cost > fit_tracks(tracks).cost
