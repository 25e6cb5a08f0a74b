"""A SIMD vector type of LANE_COUNT doubles for Numba kernels.

Numba only vectorises long loops. This type vectorises any arithmetic, and LLVM lowers it for the target processor.
"""

from typing import Any

from unbend.runtime.imports import LazyModule
from unbend.runtime.kernels import cgutils, define_intrinsic, ir, types

LANE_COUNT = 8

_simd_type = LazyModule("unbend.calibration.simd_type")


def _get_vector_pointer(context: Any, builder: Any, value_type: Any, values: Any) -> Any:
    array = context.make_array(value_type)(context, builder, values[0])
    first = cgutils.get_item_pointer(context, builder, value_type, array, [values[1], values[2], values[2].type(0)])
    return builder.bitcast(first, _simd_type.LLVM_VECTOR.as_pointer())


@define_intrinsic
def create_zero_vector(_: Any) -> Any:
    return _simd_type.NUMBA_VECTOR(), lambda *_: _simd_type.LLVM_VECTOR(None)


@define_intrinsic
def load_vector(_: Any, array: Any, row: Any, column: Any) -> Any:
    """Load `array[row, column]` from a C-contiguous array whose third axis has LANE_COUNT items. No bounds check."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_get_vector_pointer(context, builder, array, values), align=8)

    return _simd_type.NUMBA_VECTOR(array, types.intp, types.intp), generate_code


@define_intrinsic
def store_vector(_: Any, array: Any, row: Any, column: Any, vector: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(values[3], _get_vector_pointer(context, builder, array, values), align=8)
        return context.get_dummy_value()

    return types.void(array, types.intp, types.intp, _simd_type.NUMBA_VECTOR), generate_code


@define_intrinsic
def compute_sqrt(_: Any, vector: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        value_type = ir.FunctionType(_simd_type.LLVM_VECTOR, [_simd_type.LLVM_VECTOR])
        return builder.call(
            cgutils.get_or_insert_function(builder.module, value_type, f"llvm.sqrt.v{LANE_COUNT}f64"), values
        )

    return _simd_type.NUMBA_VECTOR(_simd_type.NUMBA_VECTOR), generate_code
