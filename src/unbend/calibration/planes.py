"""Fit each line's interpretation plane, which the line and the camera centre span, with errors in pixels."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from unbend.calibration.lines import Lines
from unbend.calibration.optics import CENTRE, LOG_ASPECT, compute_angles
from unbend.calibration.simd import LANE_COUNT, compute_sqrt, create_zero_vector, load_vector, store_vector
from unbend.calibration.window import Window
from unbend.runtime.kernels import compile_kernel, compile_subroutine

# The ray of a point (x, y) is (x, y, depth). Depth is nearly linear in the squared radius, so a lookup table is
# accurate to 0.001 px. The table extends beyond the corners of any window.
TABLE_STEP = 1 / 160
TABLE_RADII = np.sqrt(np.arange(440) * TABLE_STEP + 1e-12)
# The six terms of a symmetric 3x3 matrix, and how often each occurs in it.
_TERM_ROWS, _TERM_COLUMNS = np.triu_indices(3)
_TERM_FACTORS = 1.0 + (_TERM_ROWS != _TERM_COLUMNS)


@dataclass(frozen=True)
class Planes:
    """Per lens and line: the plane's unit normal, the six terms of its scaled covariance, and the line's RMS sag."""

    normals: np.ndarray
    normal_covariance: np.ndarray
    sag_px: np.ndarray

    def __getitem__(self, index: int | slice | tuple[int, np.ndarray]) -> Planes:
        return Planes(self.normals[index], self.normal_covariance[index], self.sag_px[index])

    def compute_angle_errors(self, directions: np.ndarray) -> np.ndarray:
        """Return the (..., D, N) image-plane angles, in radians, from each line to (..., D, 3) `directions`."""
        products = directions.take(_TERM_ROWS, -1) * directions.take(_TERM_COLUMNS, -1) * _TERM_FACTORS
        variances = np.abs(products @ self.normal_covariance.mT)
        variances += 1e-12
        angles = directions @ self.normals.mT
        angles /= np.sqrt(variances, out=variances)
        return angles


def fit_planes(lines: Lines, window: Window, lenses: np.ndarray, boundary_radius: float) -> Planes:
    """Fit the planes of `lines` under each of (L, 7) `lenses`, which are in the units of `window`."""
    origins, y_scales = window.to_pixels(lenses[:, CENTRE]), np.exp(-lenses[:, LOG_ASPECT])
    # Only the part of the table that the knots reach is computed. With a NaN lens that is all of it.
    reach_x, reach_y = np.abs(lines.bounds[:, None] - origins).max(axis=(0, 1), initial=0) / window.unit_px
    last_position = (reach_x**2 + (reach_y * y_scales.max(initial=0)) ** 2) / TABLE_STEP
    radii = TABLE_RADII[: int(last_position) + 3] if last_position < len(TABLE_RADII) else TABLE_RADII
    depths = radii / np.tan(compute_angles(lenses, radii, boundary_radius).clip(1e-9, 3))
    # Lines are on the last axis, the layout that the matrix products need.
    fitted = np.empty((len(lenses), 10, len(lines)))
    for first in range(0, len(lenses), LANE_COUNT):
        batch = slice(first, first + LANE_COUNT)
        _fit_lens_batch(
            (depths[batch], origins[batch], y_scales[batch], 1 / window.unit_px),
            (lines.knots, lines.normals, lines.counts, lines.sag_basis, lines.knot_counts, lines.rms_extent_px),
            fitted[batch],
        )
    return Planes(fitted[:, :3].swapaxes(1, 2), fitted[:, 3:9].swapaxes(1, 2), fitted[:, 9])


@compile_subroutine(fastmath={"contract", "arcp"}, forceinline=True)
def _cast_ray(optics: tuple, lanes: np.ndarray, knot: tuple, rays: np.ndarray, index: int) -> None:
    """Store in `rays[index]`, per lens, a ray (x, y, z), the derivative (u, v) along the normal, and z's table step.

    `knot` is its position and its normal. `lanes[0]` holds each lens's origin and y scale, and a row of scratch.
    """
    depths, _, _, scale = optics
    y_scale, last_cell = load_vector(lanes, 0, 2), depths.shape[1] - 2
    x, y = (knot[0] - load_vector(lanes, 0, 0)) * scale, (knot[1] - load_vector(lanes, 0, 1)) * scale * y_scale
    u, v = create_zero_vector() + knot[2] * scale, knot[3] * scale * y_scale
    store_vector(lanes, 0, 3, (x * x + y * y) * (1 / TABLE_STEP))
    for lane in range(LANE_COUNT):
        lens, position = np.uint32(min(lane, len(depths) - 1)), lanes[0, 3, lane]
        cell = np.uint32(position if position < last_cell else last_cell)
        rays[index, 5, lane] = depth_step = depths[lens, cell + np.uint32(1)] - depths[lens, cell]
        rays[index, 2, lane] = depths[lens, cell] + depth_step * (position - cell)
    store_vector(rays, index, 0, x)
    store_vector(rays, index, 1, y)
    store_vector(rays, index, 3, u)
    store_vector(rays, index, 4, v)


@compile_kernel()
def _fit_lens_batch(optics: tuple, lines: tuple, fitted: np.ndarray) -> None:
    """Fill (lenses, 10, lines) `fitted` with the normal, six covariance terms and the sag. Each lens is a SIMD lane."""
    knots, normals, counts, sag_basis, knot_counts, rms_extent_px = lines
    _, origins, y_scales, _ = optics
    lanes, results, max_knot_count = np.empty((1, 4, LANE_COUNT)), np.empty((1, 10, LANE_COUNT)), 0
    for lane in range(LANE_COUNT):
        lens = min(lane, len(origins) - 1)
        lanes[0, 0, lane], lanes[0, 1, lane], lanes[0, 2, lane] = origins[lens, 0], origins[lens, 1], y_scales[lens]
    for knot_count in knot_counts:
        max_knot_count = max(max_knot_count, knot_count)
    rays = np.empty((max_knot_count, 6, LANE_COUNT))  # Of one line at a time, which stay in the L1 cache.
    stop = 0
    for line in range(len(knot_counts)):
        knot_count = knot_counts[line]
        first, stop = stop, stop + knot_count
        for k in range(first, stop):
            _cast_ray(optics, lanes, (knots[k, 0], knots[k, 1], normals[k, 0], normals[k, 1]), rays, k - first)
        # Knots a quarter in from each end are never opposite rays, even across a whole fisheye.
        p, q = _load_xyz(rays, knot_count // 4, 0), _load_xyz(rays, knot_count - 1 - knot_count // 4, 0)
        a, b, c = _normalise_vector(
            p[1] * q[2] - p[2] * q[1], p[2] * q[0] - p[0] * q[2], p[0] * q[1] - p[1] * q[0], 1e-15
        )
        xx = xy = xz = yy = yz = zz = sag_x = sag_y = sag_z = create_zero_vector()
        total = 0.0
        for k in range(first, stop):
            (x, y, z), (u, v, depth_step) = _load_xyz(rays, k - first, 0), _load_xyz(rays, k - first, 3)
            w = (2 / TABLE_STEP) * depth_step * (x * u + y * v)
            per_pixel = a * u + b * v + c * w
            to_pixels = per_pixel / (per_pixel * per_pixel + 1e-12)
            weight, sag_weight = counts[k] * to_pixels * to_pixels, counts[k] * sag_basis[k] * to_pixels
            xx, xy, xz = xx + weight * x * x, xy + weight * x * y, xz + weight * x * z
            yy, yz, zz = yy + weight * y * y, yz + weight * y * z, zz + weight * z * z
            sag_x, sag_y, sag_z = sag_x + sag_weight * x, sag_y + sag_weight * y, sag_z + sag_weight * z
            total += counts[k]
        # The adjugate is the inverse up to scale, so power iteration on it converges to the smallest eigenvector.
        m = _compute_adjugate(xx, xy, xz, yy, yz, zz)
        for _ in range(2):
            a, b, c = m[0] * a + m[1] * b + m[2] * c, m[1] * a + m[3] * b + m[4] * c, m[2] * a + m[4] * b + m[5] * c
        a, b, c = _normalise_vector(a, b, c, 1e-300)
        sag = (a * sag_x + b * sag_y + c * sag_z) / total
        # The inverse of the moments within the plane. Adding the trace along the normal suppresses that direction.
        t = xx + yy + zz
        xx, xy, xz = xx + t * a * a, xy + t * a * b, xz + t * a * c
        m = _compute_adjugate(xx, xy, xz, yy + t * b * b, yz + t * b * c, zz + t * c * c)
        s = total * rms_extent_px[line] * rms_extent_px[line] / (xx * m[0] + xy * m[1] + xz * m[2] + 1e-300)
        for component, value in enumerate((a, b, c, s * m[0], s * m[1], s * m[2], s * m[3], s * m[4], s * m[5], sag)):
            store_vector(results, 0, component, value)
            for lens in range(len(fitted)):
                fitted[lens, component, line] = results[0, component, lens]


@compile_subroutine()
def _load_xyz(rays: np.ndarray, knot: int, first: int) -> tuple[Any, Any, Any]:
    return load_vector(rays, knot, first), load_vector(rays, knot, first + 1), load_vector(rays, knot, first + 2)


@compile_subroutine()
def _normalise_vector(a: Any, b: Any, c: Any, epsilon: float) -> tuple[Any, Any, Any]:
    inverse_norm = 1.0 / (compute_sqrt(a * a + b * b + c * c) + epsilon)
    return a * inverse_norm, b * inverse_norm, c * inverse_norm


@compile_subroutine()
def _compute_adjugate(xx: Any, xy: Any, xz: Any, yy: Any, yz: Any, zz: Any) -> tuple[Any, ...]:
    return (
        yy * zz - yz * yz,
        xz * yz - xy * zz,
        xy * yz - xz * yy,
        xx * zz - xz * xz,
        xy * xz - xx * yz,
        xx * yy - xy * xy,
    )
