"""The inner loops for a fixed mapping of 8-bit planes: each pixel's taps and weights are tabulated once.

Drawing then needs only integer arithmetic, and takes a fifth less time than interpolating the mesh for each frame.
"""

from functools import cache
from typing import Any

import numpy as np
from llvmlite import ir

from unbend.remap.cubic import compute_ripple, compute_smoothed_weights
from unbend.remap.mesh_convolution import add_lanes, load_unaligned, shuffle_lanes, store_unaligned, unpack_arguments
from unbend.remap.mesh_kernel import DISTANCE, PADDING_PX, SMOOTHING_X, SMOOTHING_Y, X, Y
from unbend.runtime.kernels import compile_kernel, compile_subroutine, define_intrinsic, types

GROUP_PX = 8  # Adjacent pixels of a row that are drawn together.
# Groups are ordered by tiles of this size, so that a rotated view's source rows stay in cache.
TILE_WIDTH_PX, TILE_HEIGHT_PX = 128, 32
# Steps per pixel of a position's fraction, and from no smoothing to the B-spline's.
PHASE_STEPS, SMOOTHING_STEPS = 128, 48
WEIGHT_BITS = 11  # For each axis. A sample times both weights fits 32 bits.

_F = np.float32
_I8, _I16, _I32, _I64 = (ir.IntType(bits) for bits in (8, 16, 32, 64))
_compute_ripple = compile_subroutine(inline="always")(compute_ripple)


@compile_kernel()
def _tabulate_weights() -> Any:
    weights = np.zeros((1 + (SMOOTHING_STEPS + 1) * (PHASE_STEPS + 1), 4), _F)
    for index in range(len(weights) - 1):
        smoothing, phase = divmod(index, PHASE_STEPS + 1)
        taps = compute_smoothed_weights(_F(phase / PHASE_STEPS), _F(smoothing / SMOOTHING_STEPS))
        for tap in range(4):
            weights[index + 1, tap] = taps[tap]
    return weights


@cache
def get_weight_tables() -> tuple[np.ndarray, np.ndarray]:
    """Return the (n, 4) int16 weights along x and the (n, 8) int32 weights, each twice, along y. Row 0 is zero."""
    # Rounding the cumulative sums makes each row add up to exactly one, so that a flat area stays flat.
    weights = np.diff(np.rint(_tabulate_weights().cumsum(axis=1) * (1 << WEIGHT_BITS)), prepend=0)
    return weights.astype(np.int16), weights.repeat(2, axis=1).astype(np.int32)


@compile_subroutine(inline="always")
def _interpolate_node(nodes: Any, row: Any, column: Any, field: Any) -> Any:
    top, left = int(row), int(column)
    across, down = column - _F(left), row - _F(top)
    upper = nodes[top, left, field] + across * (nodes[top, left + 1, field] - nodes[top, left, field])
    lower = nodes[top + 1, left, field] + across * (nodes[top + 1, left + 1, field] - nodes[top + 1, left, field])
    return upper + down * (lower - upper)


@compile_subroutine(inline="always")
def _locate_tap(position: Any, side: Any, smoothing: Any, cancels_ripple: Any) -> Any:
    """Return the first tap of `position` along a padded `side`, and its row in the weight tables."""
    position = min(max(position, _F(PADDING_PX - 0.5)), _F(side - PADDING_PX - 0.5))
    fraction = position - _F(int(position))
    if cancels_ripple:
        fraction -= _compute_ripple(fraction)
    level = int(smoothing * _F(SMOOTHING_STEPS) + _F(0.5))
    return int(position) - 1, 1 + level * (PHASE_STEPS + 1) + int(fraction * _F(PHASE_STEPS) + _F(0.5))


@compile_kernel()
def tabulate_pixels(
    nodes: Any, columns: Any, rows: Any, source_shape: Any, cancels_ripple: Any, offsets: Any, entries: Any
) -> int:
    """Fill the tables for the arguments of `resample_planes`, and return the number of groups with a valid pixel.

    `offsets`, (groups,), get each group's index in the flat target. `entries`, (groups, 2, GROUP_PX), get each pixel's
    first tap in the flat source, and its rows in the two weight tables as 16 bits each. Both are 0 if it is invalid.
    """
    count, width = 0, len(columns)
    for top in range(0, len(rows), TILE_HEIGHT_PX):
        for left in range(0, width, TILE_WIDTH_PX):
            for y in range(top, min(top + TILE_HEIGHT_PX, len(rows))):
                for start in range(left, min(left + TILE_WIDTH_PX, width), GROUP_PX):
                    first, is_used = min(start, width - GROUP_PX), False
                    for pixel in range(GROUP_PX):
                        row, column = rows[y], columns[first + pixel]
                        entries[count, 0, pixel] = entries[count, 1, pixel] = 0
                        if first + pixel < start or not _interpolate_node(nodes, row, column, DISTANCE) >= 0:
                            continue
                        tap_x, weights_x = _locate_tap(
                            _interpolate_node(nodes, row, column, X),
                            source_shape[1],
                            _interpolate_node(nodes, _F(int(row)), column, SMOOTHING_X),
                            cancels_ripple,
                        )
                        tap_y, weights_y = _locate_tap(
                            _interpolate_node(nodes, row, column, Y),
                            source_shape[0],
                            _interpolate_node(nodes, _F(int(row)), column, SMOOTHING_Y),
                            cancels_ripple,
                        )
                        entries[count, 0, pixel] = tap_y * source_shape[1] + tap_x
                        entries[count, 1, pixel] = weights_x | weights_y << 16
                        is_used = True
                    offsets[count] = y * width + first
                    count += is_used
    return count


def _convolve_pixel(builder: Any, source: Any, stride: Any, entry: Any, table_x: Any, table_y: Any) -> Any:
    """Return eight partial sums of the 4 x 4 taps of the pixel at the pointer `entry`."""
    start = builder.zext(builder.load(entry), _I64)
    indices = builder.zext(load_unaligned(builder, entry, _I64(GROUP_PX), _I32), _I64)
    words, wide = ir.Constant(ir.VectorType(_I32, 4), None), ir.VectorType(_I32, 16)
    for row in range(4):
        words = builder.insert_element(words, load_unaligned(builder, source, start, _I32), _I32(row))
        start = builder.add(start, stride)
    taps = builder.zext(builder.bitcast(words, ir.VectorType(_I8, 16)), wide)
    weights_x = load_unaligned(
        builder, table_x, builder.mul(builder.and_(indices, _I64(0xFFFF)), _I64(4)), ir.VectorType(_I16, 4)
    )
    weights_y = load_unaligned(
        builder, table_y, builder.mul(builder.lshr(indices, _I64(16)), _I64(8)), ir.VectorType(_I32, 8)
    )
    # LLVM selects a multiply-add of 16-bit pairs for this pattern.
    products = builder.mul(taps, builder.sext(shuffle_lanes(builder, weights_x, weights_x, [0, 1, 2, 3] * 4), wide))
    return builder.mul(add_lanes(builder, products, products, range(0, 16, 2), range(1, 16, 2)), weights_y)


@define_intrinsic
def _draw_group(
    _: Any, source: Any, stride: Any, entries: Any, group: Any, table_x: Any, table_y: Any, target: Any, offset: Any
) -> Any:
    """Draw the valid pixels of `entries[group]` from `offset` of the flat `target`."""
    signature = types.void(source, types.intp, entries, types.intp, table_x, table_y, target, types.intp)

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        source, stride, entries, group, table_x, table_y, target, offset = (
            getattr(value, "data", value) for value in unpack_arguments(context, builder, signature, values)
        )
        entries = builder.gep(entries, [builder.mul(group, _I64(2 * GROUP_PX))])
        sums = [
            _convolve_pixel(builder, source, stride, builder.gep(entries, [_I64(pixel)]), table_x, table_y)
            for pixel in range(GROUP_PX)
        ]
        # A tree of horizontal additions leaves each pixel's total in its own lane.
        pair_lanes = [0, 2, 8, 10, 4, 6, 12, 14], [1, 3, 9, 11, 5, 7, 13, 15]
        for lanes in pair_lanes, pair_lanes, ([0, 1, 2, 3, 8, 9, 10, 11], [4, 5, 6, 7, 12, 13, 14, 15]):
            sums = [add_lanes(builder, sums[index], sums[index + 1], *lanes) for index in range(0, len(sums), 2)]
        vector, samples_type = sums[0].type, ir.VectorType(_I8, GROUP_PX)
        samples = builder.ashr(builder.add(sums[0], vector(1 << 2 * WEIGHT_BITS - 1)), vector(2 * WEIGHT_BITS))
        for comparison, limit in ("<", vector(0)), (">", vector(255)):
            samples = builder.select(builder.icmp_signed(comparison, samples, limit), limit, samples)
        is_valid = builder.icmp_signed("!=", load_unaligned(builder, entries, _I64(GROUP_PX), vector), vector(0))
        previous = load_unaligned(builder, target, offset, samples_type)
        store_unaligned(
            builder, target, offset, builder.select(is_valid, builder.trunc(samples, samples_type), previous)
        )
        return context.get_dummy_value()

    return signature, generate_code


@compile_kernel()
def draw_groups(source: Any, offsets: Any, entries: Any, table_x: Any, table_y: Any, target: Any) -> None:
    """Draw the groups that `tabulate_pixels` listed, from the padded `source` on `target`. Both are contiguous."""
    for group in range(len(offsets)):
        _draw_group(source, source.shape[1], entries, group, table_x, table_y, target, offsets[group])
