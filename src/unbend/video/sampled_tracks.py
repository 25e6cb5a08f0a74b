"""Track features in a few short runs of a clip's frames, at a cost that does not grow with its length."""

from contextlib import suppress
from itertools import islice

import av
import cv2
import numpy as np

from unbend.calibration.motion.tracker import track_segments
from unbend.calibration.motion.tracks import Tracks, select_longest_segments
from unbend.camera import ValidRegion
from unbend.camera.camera import rescale_coordinate
from unbend.media.clips.clip import Clip
from unbend.media.clips.container import get_timestamp_s
from unbend.media.clips.frames import get_planes
from unbend.media.clips.reading import sample_frame_runs
from unbend.runtime.progress import Progress, ignore_progress
from unbend.runtime.resize import resize_image

TRACKING_SIDE_PX = 640
# The budgets: frames to track, and pixels to decode for them, which are 120 frames of 1080p or 30 of 4K.
MAX_FRAME_COUNT, MAX_DECODED_PIXELS = 108, 250e6
MIN_DECODED_COUNT = 12  # Fewer frames have no usable baseline.
MIN_RUN_LENGTH = 27  # In tracked frames.
MAX_TRACKING_RATE = 40  # In frames/s. Frames of a faster clip are skipped.


def sample_tracks(clip: Clip, area: ValidRegion, progress: Progress = ignore_progress) -> list[Tracks]:
    """Return the tracks, in upright pixels, of the sampled segments of `clip` in which the camera moves.

    Features lie inside `area`, which is in upright pixels too. Damage ends the sampling and raises no error.
    """
    stored_size = np.array(clip.layout.size)
    size = np.ceil(stored_size * min(1, TRACKING_SIDE_PX / stored_size.max())).astype(int)

    def to_upright(points: np.ndarray) -> np.ndarray:
        return clip.display.to_upright(rescale_coordinate(points, stored_size / size))

    def extract_luma(frame: av.VideoFrame) -> tuple[float, np.ndarray]:
        luma = cv2.convertScaleAbs(resize_image(get_planes(frame)[0], *size), alpha=2.0 ** (8 - clip.layout.bits))
        return get_timestamp_s(frame) - clip.start_s, luma

    mask = (area.compute_signed_distance(to_upright(np.indices(size).T)) > 0).astype(np.uint8, order="C")
    stride = int(np.ceil(float(clip.frame_rate) / MAX_TRACKING_RATE))
    frame_count = int(min(MAX_FRAME_COUNT * stride, max(MAX_DECODED_PIXELS / stored_size.prod(), MIN_DECODED_COUNT)))
    is_long = clip.duration_s * clip.frame_rate > 1.5 * frame_count
    run_count = max(1, is_long * frame_count // (MIN_RUN_LENGTH * stride))
    segments: list[Tracks] = []
    with suppress(av.FFmpegError):
        for frames in sample_frame_runs(clip, run_count, frame_count // run_count):
            progress("calibrating", 0.0)
            images = [extract_luma(frame) for frame in islice(frames, 0, None, stride)]
            # Cameras mostly move forward, so in reverse the features at the edge of the frame stay in view.
            segments += track_segments(reversed(images), mask)
            if 2 * run_count * len(images) <= MAX_FRAME_COUNT:
                segments += track_segments(images, mask)
    return [tracks.transform_points(to_upright) for tracks in select_longest_segments(segments)]
