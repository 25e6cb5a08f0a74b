"""Estimate camera motion between frames by tracking corners on downscaled greyscale images."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

import cv2
import numpy as np

from unbend.camera.camera import rescale_coordinate
from unbend.runtime.resize import downscale_image

MAX_TRACKING_SIDE_PX = 480  # Lengths below are in pixels of an image downscaled to at most this side.
MAX_CORNERS, MIN_CORNERS = 160, 12
WINDOW_PX, PYRAMID_LEVELS = 15, 3
RANSAC_THRESHOLD_PX = 1.0
# Noise and compression move corners by less than the first threshold. The second applies during motion (hysteresis).
MOTION_START_PX, MOTION_STOP_PX = 0.15, 0.03
# A fit with a lower fraction of inlier corners is spurious.
MIN_INLIER_FRACTION = 0.2
# Unrelated images correlate less than this; frames across a flash or motion blur correlate more.
CUT_CORRELATION = 0.7
PARALLAX_QUANTILE, TRACKING_NOISE_PX = 0.88, 0.35
LENS_ERROR = 0.05  # An estimated lens misplaces about this fraction of a rotation's motion.
MIN_RAY_Z = 0.25  # Beyond 75° off axis, a ray's perspective projection is too ill-conditioned to fit.


@dataclass(frozen=True, eq=False)
class Motion:
    """Camera motion. Both (3, 3) matrices map rays of the new frame to rays of the reference frame.

    `homography` also includes the scale change from forward translation. `parallax` is the motion of near corners
    that `rotation` does not explain, as a fraction of the frame's long side.
    """

    kind: Literal["still", "moved", "cut"]
    homography: np.ndarray = field(default_factory=lambda: np.eye(3))
    rotation: np.ndarray = field(default_factory=lambda: np.eye(3))
    parallax: float = 0.0


class Tracker:
    """Compares each frame with the last that moved, so that a slow pan accumulates and a static camera never drifts."""

    def __init__(self, to_rays: Callable[[np.ndarray], np.ndarray], bits: int) -> None:
        self._to_rays, self._bits = to_rays, bits
        self._reference: np.ndarray = np.empty(0)
        self._is_moving = False

    def track_frame(self, luma: np.ndarray, valid_mask: np.ndarray) -> Motion:
        """Return the motion of the (height, width) `luma` plane. The first frame is a cut.

        `valid_mask` is a boolean array of any size that marks the scene.
        """
        image = cv2.convertScaleAbs(downscale_image(luma, MAX_TRACKING_SIDE_PX), alpha=2.0 ** (8 - self._bits))
        self._scale = np.divide(luma.shape[::-1], image.shape[::-1])
        motion, inlier_fraction = self._estimate_motion(image) if self._reference.size else (Motion("cut"), 0.0)
        self._is_moving = motion.kind == "moved"
        if motion.kind != "still" or inlier_fraction < 2 * MIN_INLIER_FRACTION:
            mask = cv2.resize(valid_mask.view(np.uint8), image.shape[::-1], interpolation=cv2.INTER_NEAREST)
            self._mask = cv2.erode(mask, np.ones((WINDOW_PX, WINDOW_PX), np.uint8))
            self._reference, self._corners = image, _find_corners(image, self._mask)
        return motion

    def _estimate_motion(self, image: np.ndarray) -> tuple[Motion, float]:
        """Return the motion of `image` from the reference, and the fraction of inlier corners."""
        if len(self._corners) >= MIN_CORNERS:
            tracked_corners, status, _ = cv2.calcOpticalFlowPyrLK(
                self._reference, image, self._corners, None, winSize=(WINDOW_PX, WINDOW_PX), maxLevel=PYRAMID_LEVELS
            )
            is_found = status.ravel() > 0
            motion, inlier_count = self._fit_motion(self._corners[is_found], tracked_corners[is_found])
            if inlier_count >= max(MIN_CORNERS, MIN_INLIER_FRACTION * len(self._corners)):
                return motion, inlier_count / len(self._corners)
        return Motion("still" if _is_correlated(self._reference, image, self._mask) else "cut"), 0.0

    def _fit_motion(self, old_points: np.ndarray, new_points: np.ndarray) -> tuple[Motion, int]:
        old_rays, new_rays, offset_rays = (
            self._to_rays(rescale_coordinate(points, self._scale))
            for points in (old_points, new_points, new_points + 1)
        )
        is_in_front = np.minimum(old_rays[:, 2], new_rays[:, 2]) > MIN_RAY_Z
        if is_in_front.sum() < MIN_CORNERS:
            return Motion("still"), 0
        old_rays, new_rays, offset_rays = old_rays[is_in_front], new_rays[is_in_front], offset_rays[is_in_front]
        old_xy, new_xy, offset_xy = (rays[:, :2] / rays[:, 2:] for rays in (old_rays, new_rays, offset_rays))
        pixel_size = float(np.median(np.linalg.norm(offset_xy - new_xy, axis=1))) / np.sqrt(2)
        homography, is_inlier = cv2.findHomography(
            new_xy, old_xy, cv2.RANSAC, RANSAC_THRESHOLD_PX * pixel_size, maxIters=200
        )
        is_inlier = is_inlier.ravel() > 0
        # A moving object may cover half of a static camera's frame, so a near tie is resolved as static.
        threshold_px = MOTION_STOP_PX if self._is_moving else MOTION_START_PX
        static_count = int((np.linalg.norm(new_points - old_points, axis=1) < threshold_px).sum())
        if homography is None or np.linalg.det(homography) <= 0 or 2 * static_count >= is_inlier.sum():
            return Motion("still"), static_count
        u, _, vt = np.linalg.svd(old_rays[is_inlier].T @ new_rays[is_inlier])  # Kabsch algorithm.
        rotation = u @ np.diag([1, 1, np.linalg.det(u @ vt)]) @ vt
        residuals = np.linalg.norm(new_rays @ rotation.T - old_rays, axis=1) / new_rays[:, 2]
        excess_px = (
            np.quantile(residuals, PARALLAX_QUANTILE) - LENS_ERROR * np.linalg.norm(rotation - np.eye(3))
        ) / pixel_size
        parallax = max(0.0, excess_px - TRACKING_NOISE_PX) / max(self._reference.shape)
        homography /= np.cbrt(np.linalg.det(homography))
        return Motion("moved", homography, rotation, float(parallax)), int(is_inlier.sum())


def _find_corners(image: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Return (N, 2) corners, widely spaced so that no single object or caption contains most of them."""
    spacing_px = 0.5 * np.sqrt(np.count_nonzero(mask) / MAX_CORNERS)
    corners = cv2.goodFeaturesToTrack(image, MAX_CORNERS, 0.005, max(spacing_px, 2), mask=mask)
    return np.empty((0, 2), np.float32) if corners is None else corners.reshape(-1, 2)


def _is_correlated(first_image: np.ndarray, second_image: np.ndarray, mask: np.ndarray) -> bool:
    if not mask.any():
        return True
    covariance = np.cov([cv2.blur(image, (9, 9))[mask > 0] for image in (first_image, second_image)], bias=True)
    covariance += 4  # Shared noise with a std of 2 levels, so that two blank frames correlate.
    return bool(covariance[0, 1] > CUT_CORRELATION * np.sqrt(covariance[0, 0] * covariance[1, 1]))
