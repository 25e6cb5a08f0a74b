"""Sub-pixel edges, linked into chains."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from unbend.runtime.kernels import compile_kernel

SMOOTHING_PX = 1.0
# In grey levels per pixel, after normalising to 0..255. Faint edges are kept: their residuals set their weight.
MIN_GRADIENT = 1.5
MIN_CHAIN_POINTS = 10
# The normals of adjacent chain points differ by at most 30°.
MIN_NORMAL_COSINE = 0.866


@dataclass(frozen=True)
class Chains:
    """Chain i is `points[starts[i]:starts[i + 1]]`. A point is (x, y, gradient magnitude)."""

    points: np.ndarray
    starts: np.ndarray


def find_chains(grey: np.ndarray, is_usable: Callable[[np.ndarray], np.ndarray]) -> Chains:
    """Return the edges of an (H, W) float image. `is_usable` maps (N, 2) pixels to a mask of those to keep."""
    low, high = np.percentile(grey[::4, ::4], [1, 99])
    gain = 255 / max(high - low, 64)
    smoothed = cv2.GaussianBlur(grey, (0, 0), SMOOTHING_PX)
    gx, gy = (cv2.Scharr(smoothed, cv2.CV_32F, dx, 1 - dx, scale=gain / 32) for dx in (1, 0))
    # Not cv2.magnitude: with Intel IPP, its rounding depends on the memory alignment of the arrays.
    edge_points, index_map = _find_edge_points(gx, gy, np.sqrt(gx * gx + gy * gy))
    edge_points[~is_usable(edge_points[:, :2]), 3:] = 0  # A point with a zero normal is never linked.
    return Chains(*_link_edge_points(edge_points, index_map))


@compile_kernel()
def _find_edge_points(gx: np.ndarray, gy: np.ndarray, magnitude: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Find the gradient's maxima along its dominant axis, with parabolic interpolation (Devernay).

    Returns (N, 5) rows of x, y, magnitude and unit normal, and an (H, W) map of row indices, -1 where there is none.
    """
    height, width = magnitude.shape
    index_map = np.full((height, width), -1, np.int32)
    edge_points = np.empty((height * width, 5), np.float32)
    point_count = 0
    for y in range(2, height - 2):
        for x in range(2, width - 2):
            peak = magnitude[y, x]
            if peak < MIN_GRADIENT:
                continue
            dx = 1 if abs(gx[y, x]) > abs(gy[y, x]) else 0
            dy = 1 - dx
            before, after = magnitude[y - dy, x - dx], magnitude[y + dy, x + dx]
            if before < peak >= after:
                shift = 0.5 * (before - after) / (before - 2 * peak + after)
                edge_points[point_count, 0], edge_points[point_count, 1], edge_points[point_count, 2] = (
                    x + dx * shift,
                    y + dy * shift,
                    peak,
                )
                edge_points[point_count, 3], edge_points[point_count, 4] = gx[y, x] / peak, gy[y, x] / peak
                index_map[y, x] = point_count
                point_count += 1
    return edge_points[:point_count], index_map


@compile_kernel()
def _link_edge_points(edge_points: np.ndarray, index_map: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Trace chains in both directions from each unvisited point, by nearest neighbour. Overwrites `index_map`."""
    points = np.empty((len(edge_points), 3))
    starts = np.zeros(len(edge_points) // MIN_CHAIN_POINTS + 2, np.int64)
    chain_buffer = np.empty(2 * len(edge_points) + 1, np.int32)
    chain_count, middle = 0, len(edge_points)
    for seed_y in range(index_map.shape[0]):
        for seed_x in range(index_map.shape[1]):
            if index_map[seed_y, seed_x] < 0:
                continue
            chain_buffer[middle] = index_map[seed_y, seed_x]
            index_map[seed_y, seed_x] = -1
            first = last = middle
            for sign in (1, -1):
                x, y, position = seed_x, seed_y, middle
                while True:
                    current, min_distance, next_x, next_y = chain_buffer[position], np.inf, -1, -1
                    nx, ny = edge_points[current, 3], edge_points[current, 4]
                    for other_y in range(y - 1, y + 2):
                        for other_x in range(x - 1, x + 2):
                            other = index_map[other_y, other_x]
                            if other < 0 or nx * edge_points[other, 3] + ny * edge_points[other, 4] < MIN_NORMAL_COSINE:
                                continue
                            dx, dy = (
                                edge_points[other, 0] - edge_points[current, 0],
                                edge_points[other, 1] - edge_points[current, 1],
                            )
                            tangential, lateral = sign * (dy * nx - dx * ny), abs(dx * nx + dy * ny)
                            if tangential > lateral and tangential + lateral < min_distance:
                                min_distance, next_x, next_y = tangential + lateral, other_x, other_y
                    if next_x < 0:
                        break
                    x, y, position = next_x, next_y, position + sign
                    chain_buffer[position] = index_map[y, x]
                    index_map[y, x] = -1
                first, last = min(first, position), max(last, position)
            if last - first + 1 >= MIN_CHAIN_POINTS:
                for position in range(first, last + 1):
                    for component in range(3):
                        points[starts[chain_count] + position - first, component] = edge_points[
                            chain_buffer[position], component
                        ]
                starts[chain_count + 1] = starts[chain_count] + last - first + 1
                chain_count += 1
    return points[: starts[chain_count]], starts[: chain_count + 1]
