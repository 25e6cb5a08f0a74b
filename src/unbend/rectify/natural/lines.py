"""The scene's straight lines, as arcs of great circles: edges that are straight for the camera, joined across gaps."""

import numpy as np

from unbend.camera import Camera
from unbend.runtime.kernels import compile_kernel

# An edge is straight within this angle plus this fraction of its length, which allows for an imperfect calibration.
TOLERANCE_RAD, TOLERANCE_FRACTION = np.radians(0.08), 0.008
SPLIT_COUNT = 3  # How often an edge that is not straight is halved.
MAX_OFFSET_RAD, MAX_GAP_RAD, MAX_ANGLE_RAD = np.radians(0.3), np.radians(6), np.radians(4)


def normalize_vectors(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)


def find_segments(edges: list[np.ndarray], camera: Camera) -> np.ndarray:
    """Return the (n, 2, 3) end rays of the parts of the polylines `edges` that are straight in the scene."""
    if not edges:
        return np.zeros((0, 2, 3))
    rays, is_valid = camera.unproject(np.concatenate(edges))
    counts = np.array([len(edge) for edge in edges])
    last = np.cumsum(counts) - 1
    first, segments = last - counts + 1, []
    for _ in range(SPLIT_COUNT + 1):
        counts = last - first + 1
        starts, owners = np.cumsum(counts) - counts, np.repeat(np.arange(len(first)), counts)
        members = np.arange(counts.sum()) + (first - starts)[owners]
        normals = normalize_vectors(np.cross(rays[first], rays[last]))
        offsets = np.where(is_valid[members], np.abs((rays[members] * normals[owners]).sum(axis=1)), np.inf)
        lengths = np.linalg.norm(rays[first] - rays[last], axis=1)
        is_straight = np.maximum.reduceat(offsets, starts) < TOLERANCE_RAD + TOLERANCE_FRACTION * lengths
        segments.append(np.stack([rays[first], rays[last]], axis=1)[is_straight & (lengths > 0)])
        first, last = (ends[~is_straight & (counts >= 7)] for ends in (first, last))
        middle = (first + last) // 2
        first, last = np.concatenate([first, middle]), np.concatenate([middle, last])
    return np.concatenate(segments)


def join_segments(segments: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the (m, 2, 3) end rays of lines through collinear `segments`, and the (m,) angle of edge on each."""
    lengths = np.linalg.norm(segments[:, 0] - segments[:, 1], axis=1)
    order = np.argsort(-lengths, kind="stable")
    lines, support = segments[order], lengths[order]
    _merge_collinear(lines, support)
    return lines[support > 0], support[support > 0]


@compile_kernel()
def _merge_collinear(lines: np.ndarray, support: np.ndarray) -> None:
    """Extend each line in place by the later ones that continue it, and move their `support` to it."""
    for seed in range(len(lines)):
        has_grown = support[seed] > 0
        while has_grown:
            has_grown = False
            ax, ay, az = lines[seed, 0, 0], lines[seed, 0, 1], lines[seed, 0, 2]
            bx, by, bz = lines[seed, 1, 0], lines[seed, 1, 1], lines[seed, 1, 2]
            # An orthonormal frame: the line's middle m, its direction t and its normal n.
            sine = np.sqrt((ax - bx) ** 2 + (ay - by) ** 2 + (az - bz) ** 2) / 2
            cosine = np.sqrt(1 - sine * sine)
            mx, my, mz = (ax + bx) / (2 * cosine), (ay + by) / (2 * cosine), (az + bz) / (2 * cosine)
            tx, ty, tz = (bx - ax) / (2 * sine), (by - ay) / (2 * sine), (bz - az) / (2 * sine)
            nx, ny, nz = my * tz - mz * ty, mz * tx - mx * tz, mx * ty - my * tx
            half = np.arcsin(sine)
            for other in range(seed + 1, len(lines)):
                ends = lines[other]
                first = ends[0, 0] * nx + ends[0, 1] * ny + ends[0, 2] * nz
                second = ends[1, 0] * nx + ends[1, 1] * ny + ends[1, 2] * nz
                if (
                    max(abs(first), abs(second)) > MAX_OFFSET_RAD
                    or abs(first - second) >= MAX_ANGLE_RAD * support[other]
                ):
                    continue
                angles = [
                    np.arctan2(end[0] * tx + end[1] * ty + end[2] * tz, end[0] * mx + end[1] * my + end[2] * mz)
                    for end in (ends[0], ends[1])
                ]
                low_end = int(angles[1] < angles[0])
                low, high = angles[low_end], angles[1 - low_end]
                # Short edges align by chance, so they bridge only short gaps.
                max_gap = min(MAX_GAP_RAD, support[seed] + support[other])
                if max(low, -high) > half + max_gap or max(high, half) - min(low, -half) > 3:
                    continue
                support[seed] += support[other]
                support[other] = 0
                for axis in range(3):
                    if low < -half:
                        lines[seed, 0, axis] = ends[low_end, axis]
                    if high > half:
                        lines[seed, 1, axis] = ends[1 - low_end, axis]
                if low < -half or high > half:
                    has_grown = True
                    break


def sample_lines(lines: np.ndarray, spacing_rad: float) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return (n, 3) rays along the (m, 2, 3) `lines`, their (n, 3) tangents, (n,) line indices and (m,) lengths."""
    lengths = np.arccos((lines[:, 0] * lines[:, 1]).sum(axis=1).clip(-1, 1))
    counts = np.ceil(lengths / spacing_rad).astype(int)
    owners = np.repeat(np.arange(len(lines)), counts)
    positions = (np.arange(counts.sum()) - (np.cumsum(counts) - counts)[owners] + 0.5) / counts[owners] - 0.5
    angles = (positions * lengths[owners])[:, None]
    middle, direction = (normalize_vectors(lines[:, 1] + sign * lines[:, 0])[owners] for sign in (1, -1))
    rays = middle * np.cos(angles) + direction * np.sin(angles)
    return rays, direction * np.cos(angles) - middle * np.sin(angles), owners, lengths
