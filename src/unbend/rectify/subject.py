"""Measures of how a window crops and stretches an image's subject, and the search for the best window."""

from dataclasses import replace
from functools import partial

import cv2
import numpy as np

from unbend.rectify.content import SceneContent
from unbend.rectify.reprojection import Reprojection
from unbend.rectify.source_samples import ProjectedSamples
from unbend.rectify.windows import Window, is_filled, measure_kept_fraction, measure_peak_stretch, shrink_window_until

MIN_RECTILINEAR_KEPT, MAX_RECTILINEAR_STRETCH = 0.88, 2.0
MAX_PEOPLE_STRETCH = 1.15
# The fractions of the source, and of one person, that are worth losing to have no border.
MAX_CROP_LOSS, MAX_PERSON_CROP_LOSS = 0.08, 0.025
# A source sample's importance: for featureless parts, and added for detail and for people.
IMPORTANCE_WEIGHTS = (0.1, 1.0, 3.0)
# Detail counts this many times more at the zenith than at the horizon, since a building's top is part of it.
ZENITH_FACTOR = 8.0
# Against the fraction of importance kept: the cost of a cut person, a cut skyline, the blank fraction and ln(size).
CUT_COST, PEAK_COST, BLANK_COST, SIZE_COST = 0.25, 0.12, 0.3, 0.15
MIN_GAIN = 0.015
# Avoiding a risky fill keeps this fraction of a window's scene, skyline peaks, and people above the floor.
MIN_KEPT_FOR_RISK, PEOPLE_FLOOR = 0.8, 0.005
# A person who covers less of the image than this is a bystander, and counts in proportion.
FULL_PERSON_FRACTION = 0.01
CLOSE_UP_FRACTION = 0.15
# Candidates lie on a raster of this many cells a side, of which the initial window spans WINDOW_CELLS.
RASTER_CELLS, WINDOW_CELLS = 144, 48


def is_rectilinear_acceptable(
    samples: ProjectedSamples, window: Window, content: SceneContent, *, is_trimmed_on_request: bool
) -> bool:
    """Return whether the rectilinear `window` costs so little of the source and in stretch that `auto` takes it."""
    return (
        (is_trimmed_on_request or measure_kept_fraction(samples, window) >= MIN_RECTILINEAR_KEPT)
        and measure_peak_stretch(samples, window) <= MAX_RECTILINEAR_STRETCH
        and measure_people_stretch(samples.reprojection, window, content) <= MAX_PEOPLE_STRETCH
    )


def is_crop_preferable(samples: ProjectedSamples, window: Window, filled: Window, content: SceneContent) -> bool:
    """Return whether to shrink `window` to `filled`, which has no border, instead of generating its border."""
    for pixels in content.find_people(min_fraction=FULL_PERSON_FRACTION / 4):
        if len(pixels) > CLOSE_UP_FRACTION * content.people.size:
            return True  # The frame cuts a close-up anyway, and a border would have to continue the body.
        points = samples.reprojection.to_plane(pixels)[0]
        if window.contains(points).mean() - filled.contains(points).mean() > MAX_PERSON_CROP_LOSS:
            return False
    return measure_kept_fraction(samples, window) - measure_kept_fraction(samples, filled) <= MAX_CROP_LOSS


def measure_people_stretch(reprojection: Reprojection, window: Window, content: SceneContent) -> float:
    """Return the largest mean ratio of long to short axis in which `window` draws a circle on a prominent person."""
    max_stretch = 1.0
    for pixels in content.find_people(min_fraction=FULL_PERSON_FRACTION / 4):
        rays, is_valid = reprojection.camera.unproject(pixels)
        right = np.cross([0, 1, 0], rays)
        steps = 1e-4 * np.stack([0 * rays, right, np.cross(rays, right)])
        (points, *neighbors), is_shown = reprojection.project_rays(rays + steps)
        is_kept = is_valid & is_shown.all(axis=0) & window.contains(points)
        if is_kept.any():
            axes = np.linalg.svdvals(np.stack(neighbors - points, axis=1)[is_kept])
            # The most stretched part of a group represents its outermost member.
            max_stretch = max(max_stretch, float(np.quantile(axes[:, 0] / axes[:, 1], 0.9)))
    return max_stretch


def frame_subject(
    samples: ProjectedSamples, window: Window, content: SceneContent, max_blank: float, risk_cost: float = 0.0
) -> Window:
    """Return `window`, moved and resized where that keeps more of what matters or avoids cutting through people.

    At most the fraction `max_blank` of the result is blank. `risk_cost` weighs the fraction with a risky fill.
    """
    reprojection = samples.reprojection
    cell = 2 * window.half_width / WINDOW_CELLS / np.array([1, window.aspect])
    origin = (window.x, window.y) - cell * RASTER_CELLS / 2
    steps = np.arange(-WINDOW_CELLS // 2, WINDOW_CELLS // 2 + 1) + RASTER_CELLS // 2
    halves = np.arange(WINDOW_CELLS // 4, WINDOW_CELLS + 1)
    x, y, half = np.meshgrid(steps[::2], steps, halves, sparse=True, indexing="ij")

    def sum_windows(raster: np.ndarray) -> np.ndarray:
        sums = cv2.integral(raster.astype(float))
        return sums[x + half, y + half] - sums[x - half, y + half] - sums[x + half, y - half] + sums[x - half, y - half]

    def measure_kept(points: np.ndarray, weights: np.ndarray) -> np.ndarray:
        columns, rows = ((points - origin) / cell).T
        raster = np.histogram2d(columns, rows, RASTER_CELLS, [(0, RASTER_CELLS)] * 2, weights=weights)[0]
        return sum_windows(raster) / weights.sum()

    cell_centers = origin + cell * (np.indices((RASTER_CELLS, RASTER_CELLS)).transpose(1, 2, 0) + 0.5)
    cell_pixels, is_scene = reprojection.to_source(cell_centers)
    blank = sum_windows(~is_scene) / (2 * half) ** 2
    score = measure_kept(samples.points, _measure_importance(samples, content))
    score -= BLANK_COST * blank + SIZE_COST * np.log(half)
    if risk_cost:
        risk = content.sample_fill_risk(cell_pixels.reshape(-1, 2)).reshape(is_scene.shape)
        score -= risk_cost * sum_windows(risk * ~is_scene) / (2 * half) ** 2
    for pixels in content.find_people(min_fraction=FULL_PERSON_FRACTION / 10)[:12]:
        points, is_valid = reprojection.to_plane(pixels)
        if is_valid.any():
            kept = measure_kept(points[is_valid], np.ones(is_valid.sum()))
            prominence = min(1, len(pixels) / content.people.size / FULL_PERSON_FRACTION)
            score -= CUT_COST * prominence * np.sqrt(np.minimum(np.minimum(kept, 1 - kept).clip(0) / 0.1, 1))
    peaks, is_valid = reprojection.to_plane(content.find_skyline_peaks())
    kept_peaks = measure_kept(peaks[is_valid], np.ones(is_valid.sum())) if is_valid.any() else np.zeros_like(score)
    score += PEAK_COST * kept_peaks
    initial_index = WINDOW_CELLS // 4, WINDOW_CELLS // 2, WINDOW_CELLS // 4
    is_allowed = (blank <= max_blank) & (
        np.abs(origin[0] + x * cell[0]) + half * cell[0] <= reprojection.projection.max_half_width
    )
    if risk_cost:
        people = content.sample_map(content.people, samples.pixels)
        kept_scene, kept_people = (
            measure_kept(samples.points, weights) for weights in (np.ones_like(people), people + PEOPLE_FLOOR)
        )
        for kept in kept_scene, kept_people, kept_peaks:
            is_allowed &= kept >= MIN_KEPT_FOR_RISK * kept[initial_index]
    best = np.unravel_index(np.argmax(np.where(is_allowed, score, -np.inf)), score.shape)
    if not is_allowed[best] or score[best] < score[initial_index] + MIN_GAIN:
        return window
    center = origin + cell * (x.flat[best[0]], y.flat[best[1]])
    window = replace(window, x=float(center[0]), y=float(center[1]), half_width=float(halves[best[2]] * cell[0]))
    return window if max_blank else shrink_window_until(window, partial(is_filled, reprojection), bisection_count=12)


def _measure_importance(samples: ProjectedSamples, content: SceneContent) -> np.ndarray:
    detail, people = (content.sample_map(values, samples.pixels) for values in (content.detail, content.people))
    camera = samples.reprojection.camera
    if camera.up:
        elevation_sines = camera.unproject(samples.pixels)[0] @ camera.up / np.linalg.norm(camera.up)
        detail = detail**2 * ZENITH_FACTOR ** elevation_sines.clip(0)
    return np.column_stack([np.ones(len(detail)), detail, people]) @ IMPORTANCE_WEIGHTS
