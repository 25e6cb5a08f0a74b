"""Extrapolation of straight edges from the known region into the missing region."""

import cv2
import numpy as np

from unbend.outpaint.geometry import FLAT, ImageGeometry
from unbend.outpaint.simd import COLOUR_COUNT
from unbend.outpaint.weighted_image import WeightedImage, divide_by_weights, multiply_pixels
from unbend.runtime.kernels import compile_kernel, compile_subroutine

NOISE_GRADIENT = 0.006  # A gradient below two 8-bit steps per pixel has no reliable direction.
MIN_COHERENCE = 0.5  # No ray starts where the structure tensor's coherence is lower.
ANGLE_STEP_RAD = 0.015  # Trial directions are about a pixel apart at the end of a long edge.
ANGLE_STEP_COUNT = 12  # They span 10° on either side of the local direction.
MAX_LENGTH_PX = 96  # An edge of this length already extrapolates across any border.
MIN_ALIGNMENT = 0.82  # A pixel supports an edge if its own direction is within about 17°.
DRIFT_COST = 2.0  # Support lost per unit of colour drift along the edge.
MAX_GAP_PX = 8  # Support that may be lost, as at an occlusion, before the edge is terminated.
HALF_CONFIDENCE_PX = 3.0  # The edge length at which confidence is 0.5.
DECAY_LENGTH_RATIO = 1.6  # An edge decays over this multiple of its known length; more produces streaks.
BOUNDARY_WIDTH_PX = 2  # Rays start in a band this wide, so that oblique rays leave no gaps.
CONFIDENCE_GAIN = 1.3  # About two rays cross each pixel of a long edge, which gives a confidence near 1.


def extrapolate_edges(features: WeightedImage, geometry: ImageGeometry = FLAT) -> WeightedImage:
    """Return the extrapolated edges of `features`, with each pixel's confidence in 0..1 as its coverage."""
    missing = features.coverage == 0
    near_missing = cv2.dilate(missing.view(np.uint8), np.ones((2 * BOUNDARY_WIDTH_PX + 1,) * 2, np.uint8))
    starts = np.ascontiguousarray(np.argwhere(near_missing > missing))
    sums, weights = np.zeros_like(features.values), np.zeros_like(features.coverage)
    equator = geometry.compute_equator_px(missing.shape)
    _cast_rays(features.values, missing, _compute_edge_directions(features), equator, starts, sums, weights)
    return WeightedImage(divide_by_weights(sums, weights), 1 - np.exp(-CONFIDENCE_GAIN * weights))


def _compute_edge_directions(features: WeightedImage) -> np.ndarray:
    """Return (H, W, 2): the cosine and sine of twice the edge angle, scaled by the structure tensor's coherence."""
    interior = cv2.erode((features.coverage > 0.5).astype(np.float32), np.ones((3, 3), np.uint8))
    gx, gy = (cv2.Scharr(features.values, -1, dx, 1 - dx, scale=1 / 32)[..., :COLOUR_COUNT] for dx in (1, 0))
    xx, xy, yy = (np.einsum("yxc,yxc->yx", a, b) for a, b in ((gx, gx), (gx, gy), (gy, gy)))
    structure_tensor = cv2.merge([yy - xx, -2 * xy, xx + yy + NOISE_GRADIENT**2])
    structure_tensor = cv2.GaussianBlur(multiply_pixels(structure_tensor, interior), (0, 0), 1)
    return divide_by_weights(structure_tensor[..., :2], structure_tensor[..., 2])


@compile_kernel()
def _cast_rays(
    values: np.ndarray,
    missing: np.ndarray,
    directions: np.ndarray,
    equator: np.ndarray,
    starts: np.ndarray,
    sums: np.ndarray,
    weights: np.ndarray,
) -> None:
    """Find the longest straight edge that ends at each of `starts`, and accumulate its colour along its extension."""
    height, width = missing.shape
    for index in range(len(starts)):
        y, x = starts[index, 0], starts[index, 1]
        if np.hypot(directions[y, x, 0], directions[y, x, 1]) < MIN_COHERENCE:
            continue
        local_angle = np.arctan2(directions[y, x, 1], directions[y, x, 0]) / 2
        length = angle = 0.0
        for side in range(2):
            for angle_index in range(-ANGLE_STEP_COUNT, ANGLE_STEP_COUNT + 1, 3):  # Coarse search; refined below.
                trial_angle = local_angle + side * np.pi + angle_index * ANGLE_STEP_RAD
                trial_length = _measure_edge_length(values, missing, directions, equator, y, x, trial_angle)
                if trial_length > length:
                    length, angle = trial_length, trial_angle
        if length < 1:
            continue
        for trial_angle in (angle - ANGLE_STEP_RAD, angle + ANGLE_STEP_RAD):
            trial_length = _measure_edge_length(values, missing, directions, equator, y, x, trial_angle)
            if trial_length > length:
                length, angle = trial_length, trial_angle
        confidence = length**2 / (length**2 + HALF_CONFIDENCE_PX**2)
        dy, dx = -np.sin(angle), -np.cos(angle)
        v, u, curvature = float(y), float(x), _compute_curvature(equator, y, x, dy, dx)
        for step in range(1, int(3 * DECAY_LENGTH_RATIO * length)):
            v, u, dy, dx = _advance_ray(v, u, dy, dx, curvature)
            if not (-0.5 < v < height - 0.5 and -0.5 < u < width - 0.5):
                break
            if step > 2 * BOUNDARY_WIDTH_PX and not missing[round(v), round(u)]:
                break
            ray_weight = confidence * np.exp(-((step / (DECAY_LENGTH_RATIO * length)) ** 2))
            for row in range(int(v), min(int(v + 2), height)):
                for column in range(int(u), min(int(u + 2), width)):
                    lateral_px = abs((v - row) * dx - (u - column) * dy)  # Narrows the ray, which keeps edges sharp.
                    weight = ray_weight * max(0.0, 1 - lateral_px) * (1 - abs(v - row)) * (1 - abs(u - column))
                    weights[row, column] += weight
                    for lane in range(values.shape[2]):
                        sums[row, column, lane] += weight * values[y, x, lane]


@compile_subroutine()
def _measure_edge_length(
    values: np.ndarray, missing: np.ndarray, directions: np.ndarray, equator: np.ndarray, y: int, x: int, angle: float
) -> float:
    """Return the length of the straight edge from (y, x) along `angle`, in pixels weighted by their support."""
    height, width = missing.shape
    dy, dx = np.sin(angle), np.cos(angle)
    support = max_support = 0.0
    v, u, curvature = float(y), float(x), _compute_curvature(equator, y, x, dy, dx)
    for _ in range(MAX_LENGTH_PX):
        row, column = round(v), round(u)
        if (
            not (0 <= row < height and 0 <= column < width)
            or missing[row, column]
            or support < max_support - MAX_GAP_PX
        ):
            break
        alignment = directions[row, column, 0] * (dx * dx - dy * dy) + directions[row, column, 1] * 2 * dx * dy
        drift = 0.0
        for lane in range(COLOUR_COUNT):
            drift += (values[row, column, lane] - values[y, x, lane]) ** 2
        support += (alignment - MIN_ALIGNMENT) / (1 - MIN_ALIGNMENT) - min(1.0, DRIFT_COST * np.sqrt(drift))
        max_support = max(max_support, support)
        v, u, dy, dx = _advance_ray(v, u, dy, dx, curvature)
    return max_support


@compile_subroutine()
def _compute_curvature(equator: np.ndarray, y: int, x: int, dy: float, dx: float) -> float:
    """Return the curvature, in radians per pixel, of the great circle through (y, x) in the direction (dy, dx)."""
    v, u = y - equator[1], x - equator[0]
    return 2 * (u * dy - v * dx) / (u * u + v * v + equator[2] ** 2)


@compile_subroutine()
def _advance_ray(y: float, x: float, dy: float, dx: float, curvature: float) -> tuple[float, float, float, float]:
    """Return the position and direction one pixel further along an arc."""
    cosine = 1 - curvature**2 / 2
    next_dy, next_dx = cosine * dy + curvature * dx, cosine * dx - curvature * dy
    return y + (dy + next_dy) / 2, x + (dx + next_dx) / 2, next_dy, next_dx
