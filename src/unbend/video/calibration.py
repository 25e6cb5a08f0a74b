"""Calibrate a clip from evenly spaced frames and the feature tracks near them."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from unbend.calibration import find_valid_region
from unbend.camera import Camera, ValidRegion
from unbend.media.clips.clip import Clip
from unbend.media.clips.damage import format_time
from unbend.media.clips.reading import sample_frame_images
from unbend.runtime.progress import Progress
from unbend.video.estimate import ClipEstimate, Estimator, attach_tracks, compute_median_region, pool_frames
from unbend.video.sampled_tracks import sample_tracks

SAMPLE_COUNT = 8  # More add little accuracy, and each costs as much as a photo.
REGION_SAMPLE_COUNT = 3  # The fewest whose median ignores one dark frame.
MIN_CONTRAST = 3  # In 8-bit levels. A fade or a covered lens has less, and is uninformative.


def calibrate_clip(clip: Clip, estimator: Estimator, progress: Progress) -> ClipEstimate:
    """Pool the estimates of frames sampled from `clip`. If `estimator` rejects most, return a rejected estimate."""
    estimates, times_s = [], []
    for time_s, image in sample_informative_frames(clip):
        progress("calibrating", 0.0)
        estimates.append(estimator(image, orientation=clip.display.orientation))
        times_s.append(time_s)
    indices = [index for index, estimate in enumerate(estimates) if not estimate.camera.reason]
    if 2 * len(indices) < len(estimates):
        index = next(index for index, estimate in enumerate(estimates) if estimate.camera.reason)
        return ClipEstimate(**vars(estimates[index]), frame_estimates=tuple(estimates), index=index)
    area = compute_median_region([estimates[index].area for index in indices])
    estimates = attach_tracks(estimates, times_s, sample_tracks(clip, area, progress))
    pooled = pool_frames([estimates[index] for index in indices])
    inliers = {index for position, index in enumerate(indices) if position not in pooled.outlier_indices}
    outlier_times = ", ".join(format_time(time_s) for index, time_s in enumerate(times_s) if index not in inliers)
    note = f"the lens is that of {len(inliers)} of {len(times_s)} sampled frames; it does not fit near {outlier_times}"
    return replace(pooled, index=indices[pooled.index], notes=(note,) if outlier_times else ())


def detect_area(clip: Clip, camera: Camera) -> ValidRegion:
    """Return the area inside the bars and image circle that the clip shows. `camera` has its upright size."""
    images = sample_frame_images(clip, REGION_SAMPLE_COUNT, keyframes_only=True)
    return compute_median_region([find_valid_region(image, camera) for image in images] or [camera.area])


def sample_informative_frames(clip: Clip) -> Iterator[tuple[float, np.ndarray]]:
    """Yield the approximate time in seconds and the image of each sample with contrast, or else of the last one."""
    has_yielded, image = False, None
    for index, image in enumerate(sample_frame_images(clip, SAMPLE_COUNT)):
        if has_contrast(image):
            has_yielded = True
            yield (index + 0.5) * clip.duration_s / SAMPLE_COUNT or index, image
    if not has_yielded:
        images = [image] if image is not None else sample_frame_images(clip, 1, keyframes_only=True)
        yield from ((0.0, image) for image in images)


def has_contrast(image: np.ndarray) -> bool:
    """Return whether an (H, W, 3) 8-bit image has enough contrast to calibrate from."""
    return bool(image[::8, ::8, 1].std() >= MIN_CONTRAST)
