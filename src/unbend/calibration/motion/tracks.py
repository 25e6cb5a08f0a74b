"""Feature tracks over a short segment of a clip."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from heapq import nlargest

import numpy as np

MAX_SEGMENT_COUNT = 6  # The time of a fit is linear in them.


@dataclass(frozen=True)
class Tracks:
    """N features in an anchor frame and in the K keyframes after it.

    Attributes:
        points: (K + 1, N, 2) positions, the anchor frame's first. A lost feature repeats its last position.
        readout_offsets: (K + 1, N, 2) displacements that a rolling shutter adds, per frame interval of readout time.
        whitening: (K, N, 2, 2) matrices that map position errors to standard normal. Zero where a feature is lost.
        time_s: The time of the middle keyframe from the start of the clip.
    """

    points: np.ndarray
    readout_offsets: np.ndarray
    whitening: np.ndarray
    time_s: float = 0.0

    @property
    def is_visible(self) -> np.ndarray:
        """The (K, N) mask of the features that each keyframe observes."""
        return np.asarray(self.whitening.any(axis=(2, 3)))

    def select_features(self, selection: np.ndarray) -> Tracks:
        """Return the tracks of the features in `selection`, a mask or indices."""
        return Tracks(
            self.points[:, selection], self.readout_offsets[:, selection], self.whitening[:, selection], self.time_s
        )

    def truncate_keyframes(self, count: int) -> Tracks:
        """Return the tracks over the anchor frame and the first `count` keyframes."""
        return Tracks(self.points[: count + 1], self.readout_offsets[: count + 1], self.whitening[:count], self.time_s)

    def transform_points(self, transform: Callable[[np.ndarray], np.ndarray]) -> Tracks:
        """Return the tracks in other coordinates, given a smooth map of (..., 2) points.

        Whitened errors are unchanged, so the costs of fits in different coordinates are comparable.
        """
        step = 1e-4 * np.ptp(self.points)
        points = transform(self.points)
        jacobians = np.stack([transform(self.points + offset) - points for offset in step * np.eye(2)], axis=-1) / step
        return replace(
            self,
            points=points,
            readout_offsets=np.matvec(jacobians, self.readout_offsets),
            whitening=self.whitening @ np.linalg.inv(jacobians[1:]),
        )


def select_longest_segments(segments: Sequence[Tracks]) -> list[Tracks]:
    """Return the MAX_SEGMENT_COUNT `segments` whose features move furthest in total."""
    return nlargest(
        MAX_SEGMENT_COUNT, segments, lambda tracks: np.linalg.norm(tracks.points[-1] - tracks.points[0], axis=1).sum()
    )
