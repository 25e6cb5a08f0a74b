"""SIMD intrinsics for the two innermost loops, with each patch row as one vector.

Numba leaves loops this short scalar. LLVM lowers these portable vectors to whatever the CPU supports.
Images are C-contiguous float32 (H, W, LANE_COUNT) and weights (H, W). Nothing here checks bounds.
"""

from typing import Any

from unbend.runtime.kernels import cgutils, define_intrinsic, ir, types

PATCH_PX = 8  # Side of a patch; a row of it fills whole vector registers.
COLOUR_COUNT = 3
LANE_COUNT = COLOUR_COUNT + 1  # The last is the roughness.

_ROW_LENGTH = PATCH_PX * LANE_COUNT


def _get_lane_tuple_type() -> Any:
    return types.UniTuple(types.float32, LANE_COUNT)


def _make_index_vector(values: list[int]) -> Any:
    return ir.Constant(ir.VectorType(ir.IntType(32), len(values)), values)


def _select_lanes(builder: Any, vector: Any, indices: Any) -> Any:
    return builder.shuffle_vector(vector, vector, _make_index_vector(list(indices)))


def _get_row_pointers(context: Any, builder: Any, array_type: Any, value: Any, y: Any, x: Any) -> list[Any]:
    """Return a vector pointer to each row of the patch whose top-left pixel is (y, x)."""
    array = context.make_array(array_type)(context, builder, value)
    row_type = ir.VectorType(ir.FloatType(), _ROW_LENGTH if array_type.ndim == 3 else PATCH_PX)
    corners = ([builder.add(y, y.type(row)), x, x.type(0)][: array_type.ndim] for row in range(PATCH_PX))
    pointers = (cgutils.get_item_pointer(context, builder, array_type, array, corner) for corner in corners)
    return [builder.bitcast(pointer, row_type.as_pointer()) for pointer in pointers]


def _load_broadcast(builder: Any, pointer: Any) -> Any:
    return _select_lanes(builder, builder.load(pointer, align=4), (index // LANE_COUNT for index in range(_ROW_LENGTH)))


def _sum_by_lane(context: Any, builder: Any, vector: Any) -> Any:
    while (half := vector.type.count // 2) >= LANE_COUNT:
        vector = builder.fadd(
            _select_lanes(builder, vector, range(half)), _select_lanes(builder, vector, range(half, 2 * half))
        )
    lanes = [builder.extract_element(vector, ir.IntType(32)(lane)) for lane in range(LANE_COUNT)]
    return context.make_tuple(builder, _get_lane_tuple_type(), lanes)


@define_intrinsic
def sum_patch_differences(_: Any, image: Any, weights: Any, y: Any, x: Any, source_y: Any, source_x: Any) -> Any:
    """Return, per lane, the weighted sums of (patch - source patch) and of its square."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        targets = _get_row_pointers(context, builder, image, values[0], *values[2:4])
        sources = _get_row_pointers(context, builder, image, values[0], *values[4:6])
        row_weights = _get_row_pointers(context, builder, weights, values[1], *values[2:4])
        sums = squares = ir.Constant(ir.VectorType(ir.FloatType(), _ROW_LENGTH), None)
        for target, source, weight in zip(targets, sources, row_weights, strict=True):
            difference = builder.fsub(builder.load(target, align=4), builder.load(source, align=4))
            weighted = builder.fmul(difference, _load_broadcast(builder, weight))
            sums = builder.fadd(sums, weighted)
            squares = builder.fadd(squares, builder.fmul(weighted, difference))
        totals = [_sum_by_lane(context, builder, vector) for vector in (sums, squares)]
        return context.make_tuple(builder, signature.return_type, totals)

    return types.UniTuple(_get_lane_tuple_type(), 2)(image, weights, *[types.intp] * 4), generate_code


@define_intrinsic
def add_patch(
    _: Any, total: Any, image: Any, window: Any, y: Any, x: Any, source_y: Any, source_x: Any, shift: Any
) -> Any:
    """Add `window` * (source patch of `image` + per-lane `shift`) to the patch of `total` at (y, x)."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        zero = values[3].type(0)
        totals = _get_row_pointers(context, builder, total, values[0], *values[3:5])
        sources = _get_row_pointers(context, builder, image, values[1], *values[5:7])
        row_weights = _get_row_pointers(context, builder, window, values[2], zero, zero)
        lanes = ir.Constant(ir.VectorType(ir.FloatType(), LANE_COUNT), None)
        for lane, value in enumerate(cgutils.unpack_tuple(builder, values[7])):
            lanes = builder.insert_element(lanes, value, ir.IntType(32)(lane))
        shifts = _select_lanes(builder, lanes, (index % LANE_COUNT for index in range(_ROW_LENGTH)))
        for target, source, weight in zip(totals, sources, row_weights, strict=True):
            shifted = builder.fadd(builder.load(source, align=4), shifts)
            weighted = builder.fmul(shifted, _load_broadcast(builder, weight))
            builder.store(builder.fadd(builder.load(target, align=4), weighted), target, align=4)
        return context.get_dummy_value()

    return types.void(total, image, window, *[types.intp] * 4, _get_lane_tuple_type()), generate_code
