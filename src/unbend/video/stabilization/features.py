"""Persistent KLT feature tracks on downscaled, contrast-normalised frames."""

import cv2
import numpy as np

from unbend.runtime.resize import downscale_image

MAX_SIDE_PX = 640  # Lengths below are in pixels of an image downscaled to at most this side.
FEATURE_COUNT = 240
WINDOW_PX, PYRAMID_LEVELS = 16, 3
# The window is a ninth of the long side. A smaller one would leave the coarse pyramid levels blank.
NORMALIZATION_GRID_SIZE, NORMALIZATION_WINDOW_CELLS = 80, 9
NOISE_LEVELS = 8.0  # In 8-bit levels. Local contrast below this is not amplified.
# A corner's RMS gradient along its weakest direction, in levels per pixel. A codec moves fainter texture in blocks.
MIN_GRADIENT, HALF_QUALITY_GRADIENT = 1.0, 4.0
MAX_PATCH_ERROR = 22.0  # Mean absolute difference of normalised levels. Unrelated patches differ by more.
DETECTION_INTERVAL = 6  # Frames. Detection also runs once a fraction of the tracks is lost.
MIN_SURVIVING_FRACTION = 0.85


def prepare_image(luma: np.ndarray, bits: int) -> np.ndarray:
    """Return the (height, width) `luma` plane of `bits` bits, downscaled, as float32 in 8-bit levels."""
    return np.multiply(downscale_image(luma, MAX_SIDE_PX), 2.0 ** (8 - bits), dtype=np.float32)


class FeatureTracker:
    """Tracks about one corner per grid cell, so that an object's share of the features is its share of the frame.

    `points` are the (N, 2) features of the latest image, and (N,) `qualities` from 0 to 1 rate their contrast.
    """

    def __init__(self, image: np.ndarray, valid_mask: np.ndarray) -> None:
        """Start at `image`, from `prepare_image`. The boolean `valid_mask` of the same shape marks the scene."""
        kernel = np.ones((WINDOW_PX, WINDOW_PX), np.uint8)
        self._mask = cv2.erode(valid_mask.view(np.uint8), kernel, borderValue=0)
        self._cell_px = max(6, round(np.sqrt(np.count_nonzero(self._mask) / FEATURE_COUNT)))
        self._image, self._normalized_image, self._age, self._detected_count = image, _normalize_contrast(image), 0, 0
        self.points: np.ndarray = np.empty((0, 2), np.float32)
        self.qualities: np.ndarray = np.empty(0)

    def track_points(self, image: np.ndarray) -> np.ndarray:
        """Move `points` to `image`, drop those that are lost, and return the previous indices of the rest."""
        previous_image, self._image, self._normalized_image = self._normalized_image, image, _normalize_contrast(image)
        self._age += 1
        if not len(self.points):
            return np.empty(0, int)
        points, status, errors = cv2.calcOpticalFlowPyrLK(
            previous_image,
            self._normalized_image,
            self.points,
            None,
            winSize=(WINDOW_PX, WINDOW_PX),
            maxLevel=PYRAMID_LEVELS,
            criteria=(cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 15, 0.01),
        )
        columns, rows = np.rint(points).clip(0, np.subtract(image.shape[::-1], 1)).astype(int).T
        is_found = (status.ravel() > 0) & (errors.ravel() < MAX_PATCH_ERROR) & (self._mask[rows, columns] > 0)
        self.points, self.qualities = points[is_found], self.qualities[is_found]
        return np.flatnonzero(is_found)

    def replenish_points(self) -> np.ndarray:
        """If detection is due, keep each cell's oldest point and append a corner for each empty cell.

        Returns the previous indices of the points that are kept.
        """
        if self._age < DETECTION_INTERVAL and len(self.points) > MIN_SURVIVING_FRACTION * self._detected_count:
            return np.arange(len(self.points))
        cell_px = self._cell_px
        response = cv2.cornerMinEigenVal(self._image, 5) * self._mask
        response = np.pad(response, [(0, -side % cell_px) for side in response.shape])
        row_count, column_count = (side // cell_px for side in response.shape)
        cells = response.reshape(row_count, cell_px, column_count, cell_px).swapaxes(1, 2).reshape(-1, cell_px**2)
        columns, rows = (self.points // cell_px).astype(int).T
        occupied_cells, kept_indices = np.unique(rows * column_count + columns, return_index=True)
        kept_indices.sort()
        gradients = np.sqrt(cells.max(axis=1).clip(0)) / 2
        new_cells = np.setdiff1d(np.flatnonzero(gradients > MIN_GRADIENT), occupied_cells)
        corners = np.multiply(np.divmod(new_cells, column_count), cell_px)
        corners += np.divmod(cells[new_cells].argmax(axis=1), cell_px)
        self.points = np.concatenate([self.points[kept_indices], corners[::-1].T], dtype=np.float32)
        new_qualities = 1 / (1 + (HALF_QUALITY_GRADIENT / gradients[new_cells]) ** 4)
        self.qualities = np.concatenate([self.qualities[kept_indices], new_qualities])
        self._age, self._detected_count = 0, len(self.points)
        return kept_indices


def _normalize_contrast(image: np.ndarray) -> np.ndarray:
    """Return `image` as uint8 of uniform local contrast. KLT assumes a brightness that auto-exposure does not keep."""

    def compute_local_mean(values: np.ndarray) -> np.ndarray:
        reduced = downscale_image(values, NORMALIZATION_GRID_SIZE)
        return cv2.resize(cv2.blur(reduced, (NORMALIZATION_WINDOW_CELLS,) * 2), image.shape[::-1])

    detail = image - compute_local_mean(image)
    contrast = compute_local_mean(np.abs(detail)) + NOISE_LEVELS
    return cv2.add(cv2.divide(detail, contrast, scale=40), 128.0, dtype=cv2.CV_8U)
