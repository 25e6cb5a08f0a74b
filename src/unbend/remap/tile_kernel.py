"""The tile sampler's inner loop: cubic interpolation of interleaved channels, with each row of taps as one vector."""

from typing import Any

import cv2
import numpy as np

from unbend.remap.cubic import compute_cubic_weights
from unbend.runtime.kernels import compile_kernel, compile_subroutine, define_intrinsic, ir, types

_F = np.float32
# Taps extend two pixels before a patch and three past it. One more row covers the last vector load's overrun.
_PADDING_BEFORE, _PADDING_AFTER = 2, 4
_RUN_PX = 264  # Pixels whose weights are computed together. A power of two would cause cache conflict misses.


def interpolate_cubic(patch: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Return (..., C) samples of the (H, W, C) `patch` at (2, ...) float32 `positions`, with its edge replicated."""
    height, width, channels = patch.shape
    padded = cv2.copyMakeBorder(
        patch, _PADDING_BEFORE, _PADDING_AFTER, _PADDING_BEFORE, _PADDING_AFTER, cv2.BORDER_REPLICATE
    )
    samples = np.empty((*positions.shape[1:], channels), patch.dtype)
    if channels == 1 and patch.dtype == np.uint8:
        # Each element is a row of four taps. The elements overlap.
        tap_rows = np.ndarray(padded.size - 3, "<i4", padded, strides=1)
        _interpolate_byte_plane(tap_rows, height, width, positions.ravel().reshape(2, -1), samples.ravel())
        return samples
    # A tuple's length is part of its type, so each channel count is compiled separately.
    _interpolate_cubic(
        padded.ravel(), height, width, (0,) * channels, positions.ravel().reshape(2, -1), samples.ravel()
    )
    return samples


@compile_kernel(fastmath={"contract"})
def _interpolate_cubic(
    source: np.ndarray, height: int, width: int, channels: tuple[int, ...], positions: np.ndarray, target: np.ndarray
) -> None:
    weights, starts = np.empty(8 * _RUN_PX, _F), np.empty(_RUN_PX, np.int64)
    stride = (_PADDING_BEFORE + width + _PADDING_AFTER) * len(channels)
    for first in range(0, positions.shape[1], _RUN_PX):
        xs, ys = positions[0, first : first + _RUN_PX], positions[1, first : first + _RUN_PX]
        for pixel in range(len(xs)):
            column = _store_weights(xs[pixel], width, weights, pixel)
            row = _store_weights(ys[pixel], height, weights, 4 * _RUN_PX + pixel)
            starts[pixel] = row * stride + column * len(channels)
        for pixel in range(len(xs)):
            _convolve_pixel(
                source, starts[pixel], stride, channels, weights, pixel, target, (first + pixel) * len(channels)
            )


@compile_kernel(fastmath={"contract"})
def _interpolate_byte_plane(
    tap_rows: np.ndarray, height: int, width: int, positions: np.ndarray, target: np.ndarray
) -> None:
    """`_interpolate_cubic` for one uint8 channel, which is too narrow for its vectors. This one's span pixels."""
    weights, starts, taps = np.empty(8 * _RUN_PX, _F), np.empty(_RUN_PX, np.uint32), np.empty(4 * _RUN_PX, np.int32)
    stride = np.uint32(_PADDING_BEFORE + width + _PADDING_AFTER)
    for first in range(0, positions.shape[1], _RUN_PX):
        xs, ys = positions[0, first : first + _RUN_PX], positions[1, first : first + _RUN_PX]
        run = target[first : first + _RUN_PX]
        for pixel in range(len(xs)):
            column = _store_weights(xs[pixel], width, weights, pixel)
            starts[pixel] = _store_weights(ys[pixel], height, weights, 4 * _RUN_PX + pixel) * stride + column
        for pixel in range(len(xs)):
            for row in range(4):
                taps[row * _RUN_PX + pixel] = tap_rows[starts[pixel] + np.uint32(row) * stride]
        for pixel in range(len(xs)):
            value = _F(0.5)
            for row in range(4):
                packed, row_value = taps[row * _RUN_PX + pixel], _F(0)
                for column in range(4):
                    row_value += _F(np.int32(packed >> 8 * column & 255)) * weights[column * _RUN_PX + pixel]
                value += row_value * weights[(4 + row) * _RUN_PX + pixel]
            value = value if value > _F(0) else _F(0)
            run[pixel] = np.int32(value if value < _F(255) else _F(255))


@compile_subroutine(inline="always")
def _store_weights(position: Any, length: int, weights: np.ndarray, index: int) -> Any:
    """Store the four taps' weights `_RUN_PX` apart from `index` on, and return the first tap's padded index."""
    position = position if position > _F(-1) else _F(-1)  # NaN is clamped too.
    position = position if position < _F(length) else _F(length)
    integer_part = np.floor(position)
    first, second, third, last = compute_cubic_weights(position - integer_part)
    weights[index], weights[_RUN_PX + index] = first, second
    weights[2 * _RUN_PX + index], weights[3 * _RUN_PX + index] = third, last
    return np.int32(integer_part) + (_PADDING_BEFORE - 1)


@define_intrinsic
def _convolve_pixel(
    _: Any,
    source: Any,
    start: Any,
    stride: Any,
    channels: Any,
    weights: Any,
    pixel: Any,
    target: Any,
    target_index: Any,
) -> Any:
    """Convolve one pixel vertically, then horizontally. Numba does not vectorise loops this short."""
    signature = types.void(source, types.intp, types.intp, channels, weights, types.intp, target, types.intp)
    channel_count, is_float = len(channels), source.dtype == types.float32
    tap_lanes = 1 << (channel_count - 1).bit_length()  # The lanes past the channels are never stored.

    def generate_code(context: Any, builder: Any, _: Any, values: Any) -> Any:
        sample = context.get_value_type(source.dtype)

        def get_pointer(argument: int, index: Any, pointee: Any) -> Any:
            array = context.make_array(signature.args[argument])(context, builder, values[argument])
            return builder.bitcast(builder.gep(array.data, [index]), pointee.as_pointer())

        def select_lanes(vector: Any, lanes: Any) -> Any:
            return builder.shuffle_vector(vector, vector, ir.VectorType(ir.IntType(32), len(lanes))(list(lanes)))

        def load_row(tap: int) -> Any:
            index = builder.add(values[1], builder.mul(values[2], values[2].type(tap)))
            loaded = builder.load(get_pointer(0, index, ir.VectorType(sample, 4 * tap_lanes)), align=1)
            return loaded if is_float else builder.uitofp(loaded, ir.VectorType(ir.FloatType(), 4 * tap_lanes))

        def sum_weighted(taps: list[Any], first_weight: int) -> Any:
            total = None
            for weight_index, tap in enumerate(taps, first_weight):
                index = builder.add(values[5], values[5].type(weight_index * _RUN_PX))
                weight = builder.load(get_pointer(4, index, ir.VectorType(ir.FloatType(), 1)), align=4)
                term = builder.fmul(tap, select_lanes(weight, [0] * tap.type.count), flags=["contract"])
                total = builder.fadd(total, term, flags=["contract"]) if total else term
            return total

        columns = sum_weighted([load_row(tap) for tap in range(4)], 4)
        value = sum_weighted(
            [select_lanes(columns, range(tap * channel_count, tap * channel_count + tap_lanes)) for tap in range(4)], 0
        )
        if not is_float:
            value = _round_to_samples(builder, value, sample)
        builder.store(
            select_lanes(value, range(channel_count)),
            get_pointer(6, values[7], ir.VectorType(sample, channel_count)),
            align=1,
        )
        return context.get_dummy_value()

    return signature, generate_code


def _round_to_samples(builder: Any, value: Any, sample: Any) -> Any:
    """Round a vector of floats to the unsigned type `sample`, with saturation."""
    lanes = value.type.count
    integers = builder.fptosi(builder.fadd(value, value.type([0.5] * lanes)), ir.VectorType(ir.IntType(32), lanes))
    for comparison, limit in (("<", 0), (">", (1 << sample.width) - 1)):
        limits = integers.type([limit] * lanes)
        integers = builder.select(builder.icmp_signed(comparison, integers, limits), limits, integers)
    return builder.trunc(integers, ir.VectorType(sample, lanes))
