"""Combine the estimates of a clip's frames into one camera."""

from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass, field, replace

import numpy as np

from unbend.calibration import Estimate, fit_shared_lens
from unbend.calibration.motion.tracks import Tracks
from unbend.camera import ValidRegion
from unbend.camera.surround import pool_bars

# `estimate_camera` with the user's options bound.
Estimator = Callable[..., Estimate]


@dataclass(frozen=True)
class ClipEstimate(Estimate):
    """The estimate of the sample at `index`, whose horizon is the medoid. `frame_estimates` are before pooling."""

    frame_estimates: tuple[Estimate, ...] = field(default=(), repr=False)
    index: int = 0
    outlier_indices: tuple[int, ...] = ()  # Of the samples that the lens does not fit.


def attach_tracks(
    estimates: Sequence[Estimate], times_s: Sequence[float], segments: Sequence[Tracks]
) -> list[Estimate]:
    """Return the `estimates` of the frames at `times_s`, each with the `segments` that are nearest to it in time.

    A frame that pooling excludes, as from another lens, thus takes its segments with it.
    """
    groups: list[list[Tracks]] = [[] for _ in estimates]
    for tracks in segments:
        groups[np.abs(np.subtract(times_s, tracks.time_s)).argmin()].append(tracks)
    return [
        replace(estimate, observation=replace(estimate.observation, tracks=tuple(group)))
        for estimate, group in zip(estimates, groups, strict=True)
    ]


def pool_frames(frame_estimates: Sequence[Estimate]) -> ClipEstimate:
    """Fit one lens to `frame_estimates`, excluding outliers. If none agree, return the first one."""
    pooled = fit_shared_lens(frame_estimates)
    estimate = _build_clip_estimate(frame_estimates, pooled if any(pooled) else frame_estimates[:1])
    assert estimate
    return estimate


def fit_shared_lens_with_clips(estimates: Sequence[Estimate]) -> list[Estimate | None]:
    """Return the estimates with one lens, image circle and set of bars, or None for another camera's input."""
    pooled = _pool_inputs(estimates)
    members = [estimate.camera.replace_area(estimate.area) for estimate in pooled if estimate]
    cameras = iter(pool_bars(members) if members else ())
    return [estimate and _replace_area(estimate, next(cameras).area) for estimate in pooled]


def _replace_area(estimate: Estimate, area: ValidRegion) -> Estimate:
    return replace(estimate, camera=estimate.camera.replace_area(area), area=area)


def _pool_inputs(estimates: Sequence[Estimate]) -> list[Estimate | None]:
    """Pool the lens. A clip counts as one input for outlier rejection, then contributes all its samples to the fit."""
    members = fit_shared_lens(estimates)
    if not any(isinstance(estimate, ClipEstimate) for estimate in estimates):
        return members
    groups = [
        () if member is None else estimate.frame_estimates if isinstance(estimate, ClipEstimate) else (estimate,)
        for estimate, member in zip(estimates, members, strict=True)
    ]
    pooled = iter(fit_shared_lens([frame for group in groups for frame in group]))
    shared = [[next(pooled) for _ in group] for group in groups]
    return [
        _build_clip_estimate(estimate.frame_estimates, frames)
        if isinstance(estimate, ClipEstimate)
        else next(iter(frames), None)
        for estimate, frames in zip(estimates, shared, strict=True)
    ]


def compute_median_region(areas: Sequence[ValidRegion]) -> ValidRegion:
    """Return the median bounds of `areas`, with the first one's circle.

    A dark frame hides its bars, and a dark ceiling may be mistaken for one.
    """
    left, top, right, bottom = np.sort([astuple(area)[:4] for area in areas], axis=0).T
    low, high = (len(areas) - 1) // 2, len(areas) // 2
    return ValidRegion(float(left[low]), float(top[low]), float(right[high]), float(bottom[high]), areas[0].circle)


def _build_clip_estimate(frame_estimates: Sequence[Estimate], pooled: Sequence[Estimate | None]) -> ClipEstimate | None:
    inliers = {index: estimate for index, estimate in enumerate(pooled) if estimate}
    if not inliers:
        return None
    up_vectors = np.array([estimate.camera.up for estimate in inliers.values()])
    index = list(inliers)[np.linalg.norm(up_vectors[:, None] - up_vectors, axis=-1).sum(axis=1).argmin()]
    area = replace(
        compute_median_region([estimate.area for estimate in inliers.values()]), circle=inliers[index].area.circle
    )
    outlier_indices = tuple(other for other in range(len(frame_estimates)) if other not in inliers)
    estimate = _replace_area(inliers[index], area)
    return ClipEstimate(
        **vars(estimate), frame_estimates=tuple(frame_estimates), index=index, outlier_indices=outlier_indices
    )
