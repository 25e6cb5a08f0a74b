"""The mesh sampler's convolution, in LLVM vector instructions: numba has no unaligned load or 16-bit multiply-add."""

from typing import Any

from unbend.runtime.kernels import cgutils, define_intrinsic, ir, types

GROUP_PX = 8  # Adjacent pixels of a row that are convolved together.
# The row length of the working arrays, which stay in the L1 cache. A power of two would cause conflict misses.
RUN_PX = 336
WEIGHT_SCALE = 1 << 14  # Of the int16 weights along x, for 8-bit samples.
_ROUNDING_BIAS = 3 << 22  # Adding it to a float32 leaves the nearest integer in the low bits.
_FAST = ("fast",)


def shuffle_lanes(builder: Any, first: Any, second: Any, lanes: Any) -> Any:
    """Return the vector of `lanes` from the concatenation of `first` and `second`."""
    lanes = list(lanes)
    return builder.shuffle_vector(first, second, ir.VectorType(ir.IntType(32), len(lanes))(lanes))


def add_lanes(builder: Any, first: Any, second: Any, lanes: Any, other_lanes: Any) -> Any:
    """Return the sum of two results of `shuffle_lanes`."""
    return builder.add(shuffle_lanes(builder, first, second, lanes), shuffle_lanes(builder, first, second, other_lanes))


def load_unaligned(builder: Any, pointer: Any, index: Any, value_type: Any) -> Any:
    """Return the `value_type` that starts at element `index` of `pointer`."""
    return builder.load(builder.bitcast(builder.gep(pointer, [index]), value_type.as_pointer()), align=1)


def store_unaligned(builder: Any, pointer: Any, index: Any, value: Any) -> None:
    """Store `value` from element `index` of `pointer`."""
    builder.store(value, builder.bitcast(builder.gep(pointer, [index]), value.type.as_pointer()), align=1)


def unpack_arguments(context: Any, builder: Any, signature: Any, arguments: Any) -> list:
    """Return an intrinsic's `arguments`, with each array as a structure that has `data` and `shape`."""
    return [
        context.make_array(value_type)(context, builder, value) if isinstance(value_type, types.Array) else value
        for value_type, value in zip(signature.args, arguments, strict=True)
    ]


def _sum_products(builder: Any, values: list, weights: list) -> Any:
    total, *products = (builder.fmul(*pair, flags=_FAST) for pair in zip(values, weights, strict=True))
    for product in products:
        total = builder.fadd(total, product, flags=_FAST)
    return total


def _convolve_8_bit_rows(builder: Any, rows: list, weights: list) -> list:
    """Return WEIGHT_SCALE times each row's weighted sums. A lane of `rows` has four taps, and `weights` are by tap."""
    floats, words, lanes = weights[0].type, rows[0].type, range(2 * GROUP_PX)
    pairs, products = (ir.VectorType(ir.IntType(bits), len(lanes)) for bits in (16, 32))
    scale, bias = floats(float(WEIGHT_SCALE)), floats(float(_ROUNDING_BIAS))
    fixed = [
        builder.bitcast(builder.fadd(builder.fmul(weight, scale, flags=["contract"]), bias, flags=["contract"]), words)
        for weight in weights
    ]
    # Taps 0 and 2 are the low bytes of a lane's 16-bit halves, and taps 1 and 3 the high bytes.
    packed = [
        builder.or_(builder.and_(fixed[tap], words(0xFFFF)), builder.shl(fixed[tap + 2], words(16))) for tap in (0, 1)
    ]
    sums = []
    for row in rows:
        halves, partial_sums = builder.bitcast(row, pairs), []
        for taps, pair in zip((builder.and_(halves, pairs(0xFF)), builder.lshr(halves, pairs(8))), packed, strict=True):
            # LLVM selects a multiply-add of 16-bit pairs for this pattern.
            product = builder.mul(builder.sext(taps, products), builder.sext(builder.bitcast(pair, pairs), products))
            partial_sums.append(add_lanes(builder, product, product, lanes[::2], lanes[1::2]))
        sums.append(builder.sitofp(builder.add(*partial_sums), floats))
    return sums


def _convolve_16_bit_rows(builder: Any, rows: list, weights: list) -> list:
    """Return each row's weighted sums, for the parameters of `_convolve_8_bit_rows`."""
    words, sums = ir.VectorType(ir.IntType(32), GROUP_PX), []
    for row in rows:
        halves = builder.bitcast(row, ir.VectorType(words.element, 2 * GROUP_PX))
        taps: list[Any] = []
        for first in 0, 1:
            pair = shuffle_lanes(builder, halves, halves, range(first, 2 * GROUP_PX, 2))
            taps += builder.and_(pair, words(0xFFFF)), builder.lshr(pair, words(16))
        sums.append(_sum_products(builder, [builder.sitofp(tap, weights[0].type) for tap in taps], weights))
    return sums


@define_intrinsic
def convolve_group(_: Any, sources: Any, plane: Any, starts: Any, weights: Any, pixel: Any, values: Any) -> Any:
    """Set GROUP_PX float32 `values` from index `pixel` to the weighted sums of 4 x 4 taps of `sources[plane]`.

    `starts` are the flat indices of the first taps. `weights` has eight rows of RUN_PX: four for x, then y.
    """
    bits = sources.dtype.bitwidth

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        sources, plane, starts, weights, pixel, values = unpack_arguments(context, builder, signature, arguments)
        _, height, width = cgutils.unpack_tuple(builder, sources.shape)
        index, word, floats = pixel.type, ir.IntType(4 * bits), ir.VectorType(ir.FloatType(), GROUP_PX)
        lane_starts = [
            builder.load(builder.gep(starts.data, [builder.add(pixel, index(lane))])) for lane in range(GROUP_PX)
        ]
        rows = []
        for row in range(4):
            origin = builder.gep(
                sources.data, [builder.mul(builder.add(builder.mul(plane, height), index(row)), width)]
            )
            taps = ir.VectorType(word, GROUP_PX)(None)
            for lane, start in enumerate(lane_starts):
                loaded = load_unaligned(builder, origin, builder.zext(start, index), word)
                taps = builder.insert_element(taps, loaded, index(lane))
            rows.append(taps)
        tap_weights = [
            load_unaligned(builder, weights.data, builder.add(pixel, index(row * RUN_PX)), floats) for row in range(8)
        ]
        sums = (_convolve_8_bit_rows if bits == 8 else _convolve_16_bit_rows)(builder, rows, tap_weights[:4])
        total = _sum_products(builder, sums, tap_weights[4:])
        if bits == 8:
            total = builder.fmul(total, floats(1 / WEIGHT_SCALE))
        store_unaligned(builder, values.data, pixel, total)
        return context.get_dummy_value()

    return types.void(sources, types.intp, starts, weights, types.intp, values), generate_code


@define_intrinsic
def store_ramp(_: Any, values: Any, index: Any, first: Any, step: Any) -> Any:
    """Set GROUP_PX float32 `values` from `index` to `first`, `first + step` and so on."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values, index, *scalars = unpack_arguments(context, builder, signature, arguments)
        floats = ir.VectorType(ir.FloatType(), GROUP_PX)
        vectors = [builder.insert_element(floats(None), scalar, index.type(0)) for scalar in scalars]
        first, step = (shuffle_lanes(builder, vector, vector, [0] * GROUP_PX) for vector in vectors)
        ramp = builder.fadd(first, builder.fmul(step, floats([float(lane) for lane in range(GROUP_PX)])))
        store_unaligned(builder, values.data, index, ramp)
        return context.get_dummy_value()

    return types.void(values, types.intp, types.float32, types.float32), generate_code
