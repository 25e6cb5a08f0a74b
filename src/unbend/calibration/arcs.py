"""Segment edge chains into circular arcs, and join arcs across gaps.

A bent lens projects a straight line to very nearly a circle, so this needs no camera and is biased toward none.
"""

import numpy as np

from unbend.calibration.edges import Chains
from unbend.runtime.kernels import compile_kernel, compile_subroutine

# In squared pixels. An arc is kept if ARC_COST plus its error is below the cost of its points as outliers.
ARC_COST = 1.0
OUTLIER_COST = 0.14
SEGMENTATION_STEP = 2
MAX_ARC_POINTS = 500
# A join may add this much squared error, and a little more for each point, since long lines are not quite circles.
JOIN_COST = 0.8
JOIN_COST_PER_POINT = 0.015
MAX_GAP_PX = 10.0
MAX_GAP_RATIO = 1.2
MOMENT_COUNT = 10
CANDIDATE_COUNT = 3  # Of joins, for each endpoint.


def find_arcs(chains: Chains, min_radius_px: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Segment `chains` into arcs with a radius of at least `min_radius_px`, and group the arcs into lines.

    Returns the (N, 2) half-open index ranges of the arcs in `chains.points`, the (N,) index of each arc's line, and the
    (N,) RMS residual of that line in pixels.
    """
    spans = _segment_chains(chains.points, chains.starts, 0.5 / min_radius_px)
    if not len(spans):
        return spans, np.zeros(0, np.int64), np.zeros(0)
    points = chains.points[:, :2] - chains.points[:, :2].mean(axis=0)
    ends = np.stack([points[spans[:, 0]], points[spans[:, 1] - 1]], axis=1)
    pairs, gaps = _find_join_candidates(ends)
    candidate_indices = np.flatnonzero(gaps < np.inf)
    sorted_pairs = pairs[candidate_indices[np.argsort(gaps[candidate_indices], kind="stable")]]
    line_indices, errors, moments = _join_arcs(points, spans, sorted_pairs, 0.5 / min_radius_px)
    return spans, line_indices, np.sqrt(np.maximum(errors[line_indices], 0) / moments[line_indices, 0])


@compile_subroutine()
def _add_point(moments: np.ndarray, x: float, y: float) -> None:
    """Add a point to the ten `moments` that a circle fit needs."""
    z = x * x + y * y
    for index, term in enumerate((1.0, x, y, z, x * x, x * y, y * y, x * z, y * z, z * z)):
        moments[index] += term


@compile_subroutine()
def _compute_circle_error(moments: np.ndarray, max_half_curvature: float) -> float:
    """Return the squared error of v = b·u + c·(u² + v²), with u along the principal axis and |c| clamped."""
    n, mx, my, mz = moments[0], moments[1] / moments[0], moments[2] / moments[0], moments[3] / moments[0]
    xx, xy, yy = moments[4] - n * mx * mx, moments[5] - n * mx * my, moments[6] - n * my * my
    xz, yz, zz = moments[7] - n * mx * mz, moments[8] - n * my * mz, moments[9] - n * mz * mz
    # From here on z is the squared distance from the points' mean.
    zz += 4 * (mx * mx * xx + 2 * mx * my * xy + my * my * yy - mx * xz - my * yz)
    xz, yz = xz - 2 * (mx * xx + my * xy), yz - 2 * (mx * xy + my * yy)
    uu = (xx + yy) / 2 + np.sqrt((xx - yy) ** 2 / 4 + xy * xy)
    ux, uy = (uu - yy, xy) if xx > yy else (xy, uu - xx)
    norm = np.sqrt(ux * ux + uy * uy) + 1e-12
    uz, vz = (ux * xz + uy * yz) / norm, (ux * yz - uy * xz) / norm
    residual_zz = max(zz - uz * uz / (uu + 1e-12), 1e-6)
    half_curvature = min(max(vz / residual_zz, -max_half_curvature), max_half_curvature)
    return xx + yy - uu - 2 * half_curvature * vz + half_curvature * half_curvature * residual_zz


@compile_kernel()
def _segment_chains(points: np.ndarray, starts: np.ndarray, max_half_curvature: float) -> np.ndarray:
    """Return the minimum-cost partition of each chain into arcs and outliers, by dynamic programming."""
    spans = np.empty((len(points) // SEGMENTATION_STEP + 1, 2), np.int64)
    arc_count = 0
    moments = np.empty(MOMENT_COUNT)
    for chain in range(len(starts) - 1):
        start, step_count = starts[chain], (starts[chain + 1] - starts[chain]) // SEGMENTATION_STEP
        cost, arc_start = np.zeros(step_count + 1), np.full(step_count + 1, -1, np.int64)
        for end in range(1, step_count + 1):
            cost[end] = cost[end - 1] + SEGMENTATION_STEP * OUTLIER_COST
            moments[:] = 0
            last = start + end * SEGMENTATION_STEP - 1
            for begin in range(end - 1, max(end - MAX_ARC_POINTS // SEGMENTATION_STEP, 0) - 1, -1):
                for index in range(start + begin * SEGMENTATION_STEP, start + (begin + 1) * SEGMENTATION_STEP):
                    _add_point(moments, points[index, 0] - points[last, 0], points[index, 1] - points[last, 1])
                if moments[0] * OUTLIER_COST < ARC_COST:
                    continue
                total = cost[begin] + ARC_COST + _compute_circle_error(moments, max_half_curvature)
                if total < cost[end]:
                    cost[end], arc_start[end] = total, begin
                elif total > cost[end] + 3 * ARC_COST:  # A longer arc cannot be optimal.
                    break
        end = step_count
        while end > 0:
            if arc_start[end] < 0:
                end -= 1
                continue
            spans[arc_count, 0], spans[arc_count, 1] = (
                start + arc_start[end] * SEGMENTATION_STEP,
                start + end * SEGMENTATION_STEP,
            )
            arc_count += 1
            end = arc_start[end]
    return spans[:arc_count]


def _find_join_candidates(ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return, for each endpoint (2·arc + side), the nearest ones that continue it, and the gaps (inf if none).

    `ends` is (arcs, 2 sides, 2). The results are (N, 2) pairs of endpoints and (N,) gaps.
    """
    endpoints, outward = ends.reshape(-1, 2), (ends - ends[:, ::-1]).reshape(-1, 2)
    lengths = np.sqrt(np.square(outward).sum(axis=1)) + 1e-9
    radii, x_order = MAX_GAP_PX + 2 * MAX_GAP_RATIO * lengths, np.argsort(endpoints[:, 0])
    fields = np.vstack([endpoints.T, outward.T / lengths, lengths, radii]).take(x_order, axis=1)
    x, radii = fields[0], fields[5]
    ranges = np.searchsorted(x, x - radii, "right"), np.searchsorted(x, x + radii)
    gaps = np.full((len(endpoints), CANDIDATE_COUNT), np.inf)
    others = np.zeros(gaps.shape, np.int64)
    _search_endpoints(tuple(fields), *ranges, x_order, np.empty(len(x)), others, gaps)
    return np.column_stack([np.arange(gaps.size) // CANDIDATE_COUNT, others.ravel()]), gaps.ravel()


@compile_kernel()
def _search_endpoints(
    fields: tuple[np.ndarray, ...],
    firsts: np.ndarray,
    stops: np.ndarray,
    x_order: np.ndarray,
    costs: np.ndarray,
    others: np.ndarray,
    gaps: np.ndarray,
) -> None:
    """Fill each endpoint's row of `others` and `gaps`. `fields` and the ranges to search are sorted by `x_order`."""
    xs, ys, outward_xs, outward_ys, lengths, radii = fields
    for rank in range(len(xs)):
        x, y, outward_x, outward_y = xs[rank], ys[rank], outward_xs[rank], outward_ys[rank]
        length, radius, endpoint = lengths[rank], radii[rank], x_order[rank]
        first, stop, match_count = np.uint64(firsts[rank]), np.uint64(stops[rank]), 0
        for index in range(first, stop):  # With no branch and an unsigned index, this loop is vectorised.
            dx, dy = xs[index] - x, ys[index] - y
            gap, lateral_offset = dx * outward_x + dy * outward_y, abs(dx * outward_y - dy * outward_x)
            # The largest change of direction, in radians, of a low-curvature line between the arcs' midpoints.
            max_angle = 0.06 + (length + lengths[index] + 2 * gap) * (1 / 1200)
            cosine = -outward_x * outward_xs[index] - outward_y * outward_ys[index]
            is_aligned = (lateral_offset <= 1.5 + max_angle * gap) & (cosine >= 1 - max_angle * max_angle / 2)
            is_match = (gap > -1) & (gap < radius) & is_aligned
            costs[index] = gap + 4 * lateral_offset if is_match else np.inf
            match_count += is_match
        for index in range(first, stop if match_count else first):
            if costs[index] == np.inf or x_order[index] // 2 == endpoint // 2:
                continue
            worst_slot = 0
            for slot in range(1, CANDIDATE_COUNT):
                worst_slot = slot if gaps[endpoint, slot] > gaps[endpoint, worst_slot] else worst_slot
            if costs[index] < gaps[endpoint, worst_slot]:
                others[endpoint, worst_slot], gaps[endpoint, worst_slot] = x_order[index], costs[index]


@compile_kernel()
def _join_arcs(
    points: np.ndarray, spans: np.ndarray, pairs: np.ndarray, max_half_curvature: float
) -> tuple[np.ndarray, ...]:
    """Merge lines that one circle fits about as well as two. Return each arc's line, and lines' errors and moments."""
    moments, merged = np.zeros((len(spans), MOMENT_COUNT)), np.empty(MOMENT_COUNT)
    errors = np.empty(len(spans))
    for arc in range(len(spans)):
        for index in range(spans[arc, 0], spans[arc, 1]):
            _add_point(moments[arc], points[index, 0], points[index, 1])
        errors[arc] = _compute_circle_error(moments[arc], max_half_curvature)
    line_indices = np.arange(len(spans))
    is_joined = np.zeros(2 * len(spans), np.bool_)
    for _ in range(2):  # Merged lines may span gaps that their first arcs could not.
        for endpoint, other in pairs:
            a, b = _find_root(line_indices, endpoint // 2), _find_root(line_indices, other // 2)
            if a == b or is_joined[endpoint] or is_joined[other]:
                continue
            p, q = spans[endpoint // 2, endpoint % 2] - endpoint % 2, spans[other // 2, other % 2] - other % 2
            gap = np.hypot(points[p, 0] - points[q, 0], points[p, 1] - points[q, 1])
            min_point_count = min(moments[a, 0], moments[b, 0])
            if gap > MAX_GAP_PX + MAX_GAP_RATIO * min_point_count:
                continue
            for index in range(MOMENT_COUNT):  # Arithmetic on whole arrays would take seconds to compile.
                merged[index] = moments[a, index] + moments[b, index]
            error = _compute_circle_error(merged, max_half_curvature)
            if error - errors[a] - errors[b] < JOIN_COST + JOIN_COST_PER_POINT * min_point_count:
                line_indices[b], errors[a] = a, error
                for index in range(MOMENT_COUNT):
                    moments[a, index] = merged[index]
                is_joined[endpoint] = is_joined[other] = True
    for arc in range(len(spans)):
        line_indices[arc] = _find_root(line_indices, arc)
    return line_indices, errors, moments


@compile_subroutine()
def _find_root(parents: np.ndarray, node: int) -> int:
    while parents[node] != node:
        node = parents[node]
    return node
