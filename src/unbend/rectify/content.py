"""What an image shows, as far as the choice of a view depends on it."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from unbend.remap.mapping import rescale_points

RISK_PADDING = 0.2
SKYLINE_DETAIL = 0.65  # Above that of most clouds.


@dataclass(frozen=True, eq=False)
class SceneContent:
    """Edges and weight maps of a source image of `size` (width, height).

    `edges` are (n, 2) polylines in source pixels that may be straight in the scene, or None if they are unknown.
    The maps are float32 from 0 to 1 and cover the whole image at any resolution. They give the confidence in `people`
    and in overlaid `captions`, and the amount of `detail`. `get_fill_risk` returns how likely a fill is to be
    conspicuous, for the image and a margin of RISK_PADDING on each side. Only a view with a border needs it.
    """

    size: tuple[int, int]
    edges: list[np.ndarray] | None
    people: np.ndarray
    captions: np.ndarray
    detail: np.ndarray
    get_fill_risk: Callable[[], np.ndarray] | None = None

    @classmethod
    def create_uniform(cls, size: tuple[int, int]) -> SceneContent:
        """Return the content to assume for an image that is not inspected: moderate detail everywhere."""
        zeros = np.zeros((1, 1), np.float32)
        return cls(size, None, zeros, zeros, zeros + 0.5)

    def sample_map(self, values: np.ndarray, pixels: np.ndarray) -> np.ndarray:
        """Return (n,) bilinear samples of the map `values` at (n, 2) source pixels, with n below 32,767."""
        if not len(pixels):
            return np.zeros(0)
        points = rescale_points(pixels, self.size, values.shape[::-1]).clip(-1, max(values.shape))
        return cv2.remap(values, points[None].astype(np.float32), None, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)[0]

    def sample_fill_risk(self, pixels: np.ndarray) -> np.ndarray:
        """Return the (n,) risk at (n, 2) source pixels, which may lie outside the image."""
        if not self.get_fill_risk:
            return np.zeros(len(pixels))
        return self.sample_map(
            self.get_fill_risk(), (pixels + np.multiply(RISK_PADDING, self.size)) / (1 + 2 * RISK_PADDING)
        )

    def find_people(self, min_fraction: float) -> list[np.ndarray]:
        """Return (n, 2) source pixels on each person or touching group that covers `min_fraction`, largest first."""
        _, labels = cv2.connectedComponents((self.people > 0.5).view(np.uint8))
        counts = np.bincount(labels.ravel().astype(int))
        selected = (label for label in np.argsort(-counts) if label and counts[label] >= min_fraction * labels.size)
        return [
            rescale_points(np.argwhere(labels == label)[:, ::-1], labels.shape[::-1], self.size) for label in selected
        ]

    def find_skyline_peaks(self) -> np.ndarray:
        """Return (n, 2) source pixels just above the highest parts of the central subject, where they stand free."""
        margin = self.detail.shape[1] // 5
        columns = np.arange(margin, self.detail.shape[1] - margin)
        rows = (self.detail[:, columns] > SKYLINE_DETAIL).argmax(axis=0)
        is_peak = (rows > 0) & (rows <= rows[rows > 0].min(initial=len(self.detail)) + 2)
        return rescale_points(np.column_stack([columns, rows - 2])[is_peak], self.detail.shape[::-1], self.size)
