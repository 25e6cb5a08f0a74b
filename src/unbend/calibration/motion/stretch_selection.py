"""Choose between no stretch, SuperView and HyperView by how well each explains the same feature tracks."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from unbend.calibration.estimate import Estimate
from unbend.calibration.lens_prior import LensPrior
from unbend.calibration.motion.fitting import fit_motion
from unbend.calibration.motion.tracks import Tracks, select_longest_segments
from unbend.calibration.observation import Observation
from unbend.calibration.optics import BARREL, CENTRE, CORRECTIONS, LOG_ASPECT, LOG_FOCAL
from unbend.calibration.stretch_selection import (
    MIN_SCREENING_GAIN,
    build_converter,
    compute_screening_gain,
    list_alternatives,
    list_eligible,
    select_stretch_by_lines,
)
from unbend.camera import Stretch

# A wrong stretch leaves errors of several pixels, so a few tracks suffice.
SEGMENT_COUNT, TRACK_COUNT = 4, 50
# In nats per frame. Lines that are this much less straight under every other stretch exclude them without a fit.
DECISIVE_LINE_GAIN = 2.0
# In nats per observation: the cost of a fit at the tracker's accuracy, that of a failed fit, and a decisive difference.
MAX_ACCURATE_COST, FAILED_COST, MIN_GAIN = 0.7, 1.3, 0.15
# The start of a fit under another stretch: a GoPro's sensor image, by its focal length in radii of its corner.
GOPRO_FOCAL, GOPRO_CUBIC_TERM = 0.78, 0.04


def select_stretch(estimates: Sequence[Estimate]) -> Stretch | None:
    """Return the stretch of a clip, given the `estimates` of its frames, whose observations have its tracks.

    It is the one that the estimates assumed, unless the tracks, or failing them the lines, clearly favour another.
    """
    current, eligible = estimates[0].observation.geometry.stretch, list_eligible(estimates)
    if not eligible or (screening_gain := compute_screening_gain(eligible)) < -DECISIVE_LINE_GAIN:
        return current
    by_lines = cache(lambda: select_stretch_by_lines(estimates))
    segments = select_longest_segments([tracks for frame in estimates for tracks in frame.observation.tracks or ()])
    if not segments:
        return by_lines()
    median = sorted(eligible, key=lambda estimate: estimate.unconstrained.lens[BARREL])[len(eligible) // 2]
    segments, alternatives = [_select_subset(tracks) for tracks in segments], list_alternatives(current)
    if screening_gain < MIN_SCREENING_GAIN and not current:  # The usual case, which one segment settles.
        cost = _compute_track_cost(median, segments[:1], current)
        if cost < MAX_ACCURATE_COST or all(
            _compute_track_cost(median, segments[:1], other) >= cost for other in alternatives
        ):
            return current
    costs = {
        stretch: _compute_track_cost(median, segments[:SEGMENT_COUNT], stretch) for stretch in (current, *alternatives)
    }
    best, second = sorted(costs, key=costs.__getitem__)[:2]
    if costs[second] - costs[best] > MIN_GAIN:
        return best
    return best if costs[by_lines()] - costs[best] > MIN_GAIN else by_lines()


def _select_subset(tracks: Tracks) -> Tracks:
    feature_count = tracks.points.shape[1]
    return tracks.select_features(np.linspace(0, feature_count - 1, min(feature_count, TRACK_COUNT)).astype(int))


def _compute_track_cost(estimate: Estimate, segments: Sequence[Tracks], stretch: Stretch | None) -> float:
    """Return the cost per observation of the best lens for `segments` under `stretch`, at most `FAILED_COST`."""
    observation = estimate.observation
    convert, window = build_converter(observation, stretch), observation.geometry.window
    converted = [tracks.transform_points(lambda pixels: window.to_units(convert(pixels))) for tracks in segments]
    lens = estimate.unconstrained.lens.copy()
    lens[CENTRE], lens[CORRECTIONS], lens[LOG_ASPECT] = 0, 0, observation.lens_prior.log_aspect
    if stretch and stretch != observation.geometry.stretch:
        focal = GOPRO_FOCAL * _compute_corner_radius(observation, stretch)
        lens[LOG_FOCAL], lens[BARREL] = np.log(focal), (1 / 3 - GOPRO_CUBIC_TERM) / focal**2
    fit = fit_motion(converted, lens, LensPrior(1.0, log_aspect=observation.lens_prior.log_aspect))
    cost = fit.cost / sum(tracks.is_visible.sum() for tracks in segments) if fit else np.inf
    return float(np.fmin(cost, FAILED_COST))


def _compute_corner_radius(observation: Observation, stretch: Stretch) -> float:
    """Return the distance in window units from the centre to a corner of the unstretched image."""
    frame, window = observation.candidate_frame, observation.geometry.window
    assert frame
    corner = build_converter(observation, stretch)(np.add(frame.centre, np.divide(frame.size, 2)))
    return float(np.linalg.norm(window.to_units(corner)))
