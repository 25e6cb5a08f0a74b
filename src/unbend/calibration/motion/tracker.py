"""Track features through consecutive greyscale frames, in segments that each start at an anchor frame."""

from collections.abc import Iterable, Iterator

import cv2
import numpy as np

from unbend.calibration.motion.patches import PATCH_RADIUS_PX, Templates
from unbend.calibration.motion.tracks import Tracks

MAX_FEATURES, MIN_FEATURES = 300, 20
FLOW_WINDOW_PX, PYRAMID_LEVELS = 13, 3
# A frame is a keyframe once the median feature has moved this far, or after this many frames.
KEYFRAME_DISTANCE_PX, MAX_KEYFRAME_INTERVAL = 25.0, 6
# A segment ends after this many keyframes, or when it has lost all but this fraction of its features.
MAX_KEYFRAMES, MIN_SURVIVING_FRACTION = 6, 0.35
# A feature that moves less is on an overlay or a bonnet, or is too near the epipole to be informative.
MIN_DISPLACEMENT_PX = 1.5
# Where fewer features move, the camera is fixed and they are on moving objects.
MIN_MOVING_FRACTION = 0.5
# The median whitened error up to which a similarity of the image explains a segment.
MAX_SIMILARITY_ERROR = 2.5


def track_segments(frames: Iterable[tuple[float, np.ndarray]], mask: np.ndarray) -> Iterator[Tracks]:
    """Yield the tracks, in pixels, of each segment of `frames` in which the camera moves. None spans a cut.

    Args:
        frames: The time in seconds and the (H, W) 8-bit image of consecutive frames, in either order of time.
            Their rows are in readout order.
        mask: (H, W) 8-bit, non-zero where the frames show the scene.
    """
    mask = cv2.erode(mask, np.ones((2 * PATCH_RADIUS_PX + 3,) * 2, np.uint8), borderValue=0)
    segment = None
    for time_s, image in frames:
        if segment and segment.add_frame(time_s, image):
            continue
        if segment and (tracks := segment.build_tracks()):
            yield tracks
        corners = _find_corners(image, mask)
        segment = _Segment(time_s, image, corners, mask) if len(corners) >= MIN_FEATURES else None
    if segment and (tracks := segment.build_tracks()):
        yield tracks


def _find_corners(image: np.ndarray, mask: np.ndarray) -> np.ndarray:
    spacing_px = 0.6 * np.sqrt(np.count_nonzero(mask) / MAX_FEATURES)
    corners = cv2.goodFeaturesToTrack(image, MAX_FEATURES, 1e-4, max(spacing_px, 4), mask=mask, blockSize=5)
    return np.empty((0, 2), np.float32) if corners is None else corners.reshape(-1, 2)


def _is_image_similarity(tracks: Tracks) -> bool:
    """Return whether the frames only shift, rotate and scale, as in a pure zoom, which says nothing of the lens."""
    is_visible = tracks.is_visible[-1]
    anchors, points = np.ascontiguousarray(tracks.points[[0, -1]][:, is_visible])
    matrix, _ = cv2.estimateAffinePartial2D(anchors, points, method=cv2.LMEDS)
    if matrix is None:
        return False
    errors = np.matvec(tracks.whitening[-1, is_visible], anchors @ matrix[:, :2].T + matrix[:, 2] - points)
    return bool(np.median(np.linalg.norm(errors, axis=1)) < MAX_SIMILARITY_ERROR)


class _Segment:
    """Follows the `corners` of an anchor frame by optical flow, and aligns their patches at each keyframe."""

    def __init__(self, time_s: float, image: np.ndarray, corners: np.ndarray, mask: np.ndarray) -> None:
        self._templates, self._mask, self._image, self._times_s = Templates(image, corners), mask, image, [time_s]
        self._points, self._indices = corners.copy(), np.arange(len(corners))
        self._flows: list[np.ndarray] = []  # Of each frame to the next.
        self._keyframe_indices, self._keyframe_points = [0], [corners]
        self._whitening: list[np.ndarray] = []

    def add_frame(self, time_s: float, image: np.ndarray) -> bool:
        """Track the features into `image`. Return whether the segment continues after it."""
        previous = self._points[self._indices]
        points, status, _ = cv2.calcOpticalFlowPyrLK(
            self._image,
            image,
            previous,
            None,
            winSize=(FLOW_WINDOW_PX, FLOW_WINDOW_PX),
            maxLevel=PYRAMID_LEVELS,
            criteria=(cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 10, 0.03),
        )
        flow = np.zeros_like(self._points)
        flow[self._indices] = points - previous
        self._flows.append(flow)
        self._times_s.append(time_s)
        self._image, self._points[self._indices] = image, points
        self._indices = self._indices[status.ravel() > 0]
        if len(self._indices) < MIN_FEATURES:
            return False
        distances_px = np.linalg.norm((self._points - self._keyframe_points[-1])[self._indices], axis=1)
        if len(self._flows) - self._keyframe_indices[-1] >= MAX_KEYFRAME_INTERVAL or (
            np.median(distances_px) > KEYFRAME_DISTANCE_PX
        ):
            self._add_keyframe()
        matched_count = self._whitening[0].any(axis=(1, 2)).sum() if self._whitening else 0
        min_count = max(MIN_FEATURES, MIN_SURVIVING_FRACTION * matched_count)
        return len(self._whitening) < MAX_KEYFRAMES and len(self._indices) >= min_count

    def _add_keyframe(self) -> None:
        points, whitening = self._templates.align_patches(self._image, self._indices, self._points[self._indices])
        is_matched = whitening.any(axis=(1, 2))
        x, y = points[is_matched].round().astype(int).T
        is_matched[is_matched] = self._mask[y, x] > 0
        self._indices = self._indices[is_matched]
        if len(self._indices) < MIN_FEATURES:
            return
        self._points = self._keyframe_points[-1].copy()
        self._points[self._indices] = points[is_matched]
        self._keyframe_points.append(self._points.copy())
        self._keyframe_indices.append(len(self._flows))
        self._whitening.append(np.zeros((len(self._points), 2, 2)))
        self._whitening[-1][self._indices] = whitening[is_matched]

    def build_tracks(self) -> Tracks | None:
        """Return the tracks of the moving features, or None if they were lost or say nothing of the lens."""
        if len(self._indices) >= MIN_FEATURES and len(self._flows) > self._keyframe_indices[-1] + 1:
            self._add_keyframe()
        if not self._whitening:
            return None
        points = np.array(self._keyframe_points, float)
        velocities = [np.mean(self._flows[max(index - 1, 0) : index + 1], axis=0) for index in self._keyframe_indices]
        row_fractions = (points[..., 1:] / len(self._image) - 0.5) * np.sign(self._times_s[1] - self._times_s[0])
        time_s = self._times_s[self._keyframe_indices[-1] // 2]
        tracks = Tracks(points, row_fractions * velocities, np.array(self._whitening), time_s)
        is_moving = np.linalg.norm(points - points[0], axis=2).max(axis=0) > MIN_DISPLACEMENT_PX
        min_count = max(MIN_FEATURES, MIN_MOVING_FRACTION * tracks.is_visible[0].sum())
        if is_moving.sum() < min_count:
            return None
        # The last keyframes may have only static features left.
        keyframe_count = int((tracks.is_visible[:, is_moving].sum(axis=1) >= MIN_FEATURES).sum())
        tracks = tracks.select_features(is_moving).truncate_keyframes(keyframe_count)
        return None if _is_image_similarity(tracks) else tracks
