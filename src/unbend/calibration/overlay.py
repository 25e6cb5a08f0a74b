"""Draw an estimate on its image: the horizon, the inlier lines and the image circle."""

import cv2
import numpy as np

from unbend.calibration.estimate import Estimate
from unbend.camera import Camera, ValidRegion
from unbend.camera.dual_fisheye import is_rig
from unbend.camera.gravity import world_axes

# The Okabe-Ito palette, which is distinguishable with colour blindness.
LINE_COLOURS = {0: (0, 158, 115), 1: (213, 94, 0), 2: (86, 180, 233), None: (204, 121, 167)}
HORIZON_COLOUR, CIRCLE_COLOUR = (240, 228, 66), (255, 255, 255)
FRACTION_BITS = 4


def compute_horizon_polylines(camera: Camera, area: ValidRegion) -> list[np.ndarray]:
    """Return the segments of `camera`'s horizon inside `area`, each as (N, 2) pixels."""
    if camera.up is None:
        return []
    right, _, forward = world_axes(camera.up)
    headings = np.linspace(-np.pi, np.pi, 1441)[:, None]
    pixels, is_valid = camera.project(np.sin(headings) * right + np.cos(headings) * forward)
    visible_indices = np.flatnonzero(is_valid & (area.compute_signed_distance(pixels) >= 0))
    # A dual fisheye's horizon also jumps from one image circle to the other.
    is_jump = np.linalg.norm(np.diff(pixels[visible_indices], axis=0), axis=1) > max(camera.width, camera.height) / 16
    is_gap = (np.diff(visible_indices) > 1) | (is_jump & is_rig(camera))
    return [pixels[run] for run in np.split(visible_indices, np.flatnonzero(is_gap) + 1) if len(run) > 1]


def draw_overlay(rgb: np.ndarray, estimate: Estimate) -> np.ndarray:
    """Return a dimmed copy of the (H, W, 3) 8-bit image `rgb` with `estimate` drawn on it."""
    canvas = cv2.convertScaleAbs(rgb, alpha=0.7)
    thickness = max(1, round(max(rgb.shape) / 900))

    def draw_polyline(points: np.ndarray, colour: tuple[int, int, int], width: int) -> None:
        fixed_point = np.round(points * 2**FRACTION_BITS).astype(np.int32)
        cv2.polylines(canvas, [fixed_point], False, colour, width, cv2.LINE_AA, FRACTION_BITS)

    for line in estimate.lines:
        draw_polyline(line.points, LINE_COLOURS[line.direction], thickness)
    for polyline in compute_horizon_polylines(estimate.camera, estimate.area):
        draw_polyline(polyline, HORIZON_COLOUR, 2 * thickness)
    if circle := estimate.area.circle:
        draw_polyline(circle.sample_outline(361), CIRCLE_COLOUR, thickness)
    return canvas
