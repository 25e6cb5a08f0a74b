"""The mesh sampler's inner loop: resampling planes at positions interpolated from a mesh.

Each step is a separate loop over a short run of pixels, so that LLVM vectorises it. The planes share the weights.
"""

from typing import Any

import numpy as np

from unbend.remap.cubic import CUBIC_RADIUS_PX, compute_ripple, compute_smoothed_weights
from unbend.remap.mesh_convolution import GROUP_PX, RUN_PX, convolve_group, store_ramp
from unbend.runtime.kernels import compile_kernel, compile_subroutine

# The fields of a node. Smoothing is that of `compute_smoothed_weights`. A pixel with a negative distance is not drawn.
# One more field for each plane may follow: an offset that is added to its samples.
FIELD_COUNT = 5
X, Y, SMOOTHING_X, SMOOTHING_Y, DISTANCE = range(FIELD_COUNT)
MAX_PLANE_COUNT = 4
CUBIC, CUBIC_MAGNIFYING, NEAREST = range(3)  # Sampling modes.
PADDING_PX = CUBIC_RADIUS_PX + 1  # One more for the half pixel past the last centre.

_F, _U = np.float32, np.uint64  # Unsigned indices skip the wraparound check.
# A subroutine that is not inlined has one copy when it is compiled and another in the cache, which round differently.
_compile_fastmath = compile_subroutine(fastmath=True, forceinline=True)
_compile_inline = compile_subroutine(inline="always", fastmath=True)
_compute_ripple = _compile_inline(compute_ripple)


@_compile_fastmath
def _interpolate_band(nodes: Any, band: Any, columns: Any, fields: Any) -> None:
    """Set each field's values at `columns` of the row `band` of `nodes`, and then its changes to the next row."""
    first = 0
    while first < len(columns):  # One cell at a time, so that the inner loop needs no gather.
        node, stop = int(columns[first]), first + 1
        while stop < len(columns) and columns[_U(stop)] < _F(node + 1):
            stop += 1
        spacing = columns[min(first + 1, stop - 1)] - columns[first]
        for pixel in range(first, stop, GROUP_PX):  # The next cell overwrites the excess of the last group.
            weight = columns[_U(pixel)] - _F(node)
            for field in range(nodes.shape[2]):
                left, change = nodes[_U(band), _U(node), field], nodes[_U(band + 1), _U(node), field]
                slope = nodes[_U(band), _U(node + 1), field] - left
                change_slope = nodes[_U(band + 1), _U(node + 1), field] - change - slope
                store_ramp(fields, 2 * field * RUN_PX + pixel, left + weight * slope, spacing * slope)
                change += weight * change_slope - left
                store_ramp(fields, (2 * field + 1) * RUN_PX + pixel, change, spacing * change_slope)
        first = stop


@_compile_inline
def _interpolate_field(fields: Any, field: Any, pixel: Any, weight: Any) -> Any:
    return fields[_U(2 * field * RUN_PX + pixel)] + weight * fields[_U((2 * field + 1) * RUN_PX + pixel)]


@_compile_fastmath
def _locate_taps(fields: Any, weight: Any, shape: Any, count: Any, starts: Any, weights: Any) -> None:
    """Split each position into the index of its first tap, and its fractions in rows 0 and 4 of `weights`."""
    low, right, bottom = _F(PADDING_PX - 0.5), _F(shape[2] - PADDING_PX - 0.5), _F(shape[1] - PADDING_PX - 0.5)
    for pixel in range(count):
        x = min(max(_interpolate_field(fields, X, pixel, weight), low), right)
        y = min(max(_interpolate_field(fields, Y, pixel, weight), low), bottom)
        weights[pixel], weights[4 * RUN_PX + pixel] = x - np.floor(x), y - np.floor(y)
        starts[pixel] = (np.int32(y) - 1) * np.int32(shape[2]) + np.int32(x) - 1


@_compile_inline
def _compute_weights(fields: Any, field: Any, mode: Any, count: Any, weights: Any, first: Any) -> None:
    """Replace the fractions in the row `first` of `weights` by four rows of weights, smoothed by `field`."""
    if mode == CUBIC_MAGNIFYING:
        for pixel in range(count):
            weights[first * RUN_PX + pixel] -= _compute_ripple(weights[first * RUN_PX + pixel])
    for pixel in range(count):
        # Smoothing varies too slowly to need interpolation between the rows of nodes.
        taps = compute_smoothed_weights(weights[first * RUN_PX + pixel], fields[2 * field * RUN_PX + pixel])
        weights[first * RUN_PX + pixel], weights[(first + 1) * RUN_PX + pixel] = taps[0], taps[1]
        weights[(first + 2) * RUN_PX + pixel], weights[(first + 3) * RUN_PX + pixel] = taps[2], taps[3]


@_compile_fastmath
def _copy_nearest(sources: Any, plane: Any, starts: Any, weights: Any, count: Any, values: Any) -> None:
    for pixel in range(count):
        row, column = divmod(np.intp(starts[pixel]), sources.shape[2])
        values[pixel] = sources[
            plane, row + 1 + (weights[4 * RUN_PX + pixel] >= 0.5), column + 1 + (weights[pixel] >= 0.5)
        ]


@_compile_fastmath
def _store_samples(values: Any, fields: Any, weight: Any, max_value: Any, target_row: Any) -> None:
    for pixel in range(len(target_row)):
        sample, previous = np.int32(min(max(values[pixel] + _F(0.5), _F(0)), max_value)), np.int32(target_row[pixel])
        target_row[pixel] = sample if _interpolate_field(fields, DISTANCE, pixel, weight) >= 0 else previous


@_compile_fastmath
def _find_valid_span(nodes: Any, band: Any, columns: Any, first: Any, stop: Any) -> Any:
    """Return `first` and `stop`, moved inwards past the groups of pixels that have no valid node around them."""

    def has_valid_node(first_pixel: Any, stop_pixel: Any) -> Any:
        distance = _F(-1)
        for node in range(int(columns[first_pixel]), int(columns[stop_pixel - 1]) + 2):
            distance = max(distance, nodes[band, node, DISTANCE], nodes[band + 1, node, DISTANCE])
        return distance >= 0

    while first < stop and not has_valid_node(first, min(first + GROUP_PX, stop)):
        first = min(first + GROUP_PX, stop)
    while first + GROUP_PX < stop and not has_valid_node(stop - GROUP_PX, stop):
        stop -= GROUP_PX
    return first, stop


@compile_kernel(fastmath=True)
def resample_planes(
    sources: Any, nodes: Any, columns: Any, rows: Any, mode: Any, max_value: Any, targets: Any, top: Any, bottom: Any
) -> None:
    """Draw `sources`, (planes, height, width) and padded by PADDING_PX, on the rows `top` to `bottom` of `targets`.

    Their pixels lie at the evenly spaced `columns` and `rows` of `nodes`. `targets` is a tuple of MAX_PLANE_COUNT
    planes, of which those without a source are ignored.
    """
    fields, weights = np.zeros(2 * nodes.shape[2] * RUN_PX, _F), np.empty(8 * RUN_PX, _F)
    starts, values, max_run_px = np.empty(RUN_PX, np.uint32), np.empty(RUN_PX, _F), RUN_PX - 2 * GROUP_PX
    for left in range(0, len(columns), max_run_px):
        band = first = stop = -1
        for row in range(top, bottom):
            if band != int(rows[row]):
                band = int(rows[row])
                first, stop = _find_valid_span(nodes, band, columns, left, min(left + max_run_px, len(columns)))
                _interpolate_band(nodes, band, columns[first:stop], fields)
            if first == stop:
                continue
            weight, count = rows[row] - _F(band), -((first - stop) // GROUP_PX) * GROUP_PX
            _locate_taps(fields, weight, sources.shape, count, starts, weights)
            if mode != NEAREST:
                _compute_weights(fields, SMOOTHING_X, mode, count, weights, 0)
                _compute_weights(fields, SMOOTHING_Y, mode, count, weights, 4)
            for plane in range(len(sources)):
                if mode == NEAREST:
                    _copy_nearest(sources, plane, starts, weights, count, values)
                else:
                    for pixel in range(0, count, GROUP_PX):
                        convolve_group(sources, plane, starts, weights, pixel, values)
                    if nodes.shape[2] > FIELD_COUNT:
                        for pixel in range(count):
                            values[pixel] += _interpolate_field(fields, FIELD_COUNT + plane, pixel, weight)
                _store_samples(values, fields, weight, max_value, targets[plane][row, first:stop])
