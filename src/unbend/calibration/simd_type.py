"""The numba type behind `simd.py`, and its arithmetic operators. It is imported only to compile a kernel."""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, models, register_model, type_callable

from unbend.calibration.simd import LANE_COUNT
from unbend.runtime.kernel_compiler import refresh_contexts

LLVM_VECTOR = ir.VectorType(ir.DoubleType(), LANE_COUNT)
_INSTRUCTIONS = {operator.add: "fadd", operator.sub: "fsub", operator.mul: "fmul", operator.truediv: "fdiv"}


class _VectorType(types.Type):
    pass


NUMBA_VECTOR = _VectorType("lanes")
register_model(_VectorType)(lambda manager, value_type: models.PrimitiveModel(manager, value_type, LLVM_VECTOR))


def _register_operator(operation: Any, instruction: str) -> None:
    """Register `operation` for two vectors, and for a vector and a scalar."""
    pairs = ((NUMBA_VECTOR, NUMBA_VECTOR), (NUMBA_VECTOR, types.float64), (types.float64, NUMBA_VECTOR))

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return getattr(builder, instruction)(
            *(_broadcast_scalar(builder, value) for value in values), flags=["contract"]
        )

    type_callable(operation)(lambda _: lambda left, right: NUMBA_VECTOR if (left, right) in pairs else None)
    for pair in pairs:
        lower_builtin(operation, *pair)(generate_code)


for _operation, _instruction in _INSTRUCTIONS.items():
    _register_operator(_operation, _instruction)
refresh_contexts()


def _broadcast_scalar(builder: Any, value: Any) -> Any:
    if value.type == LLVM_VECTOR:
        return value
    first = builder.insert_element(LLVM_VECTOR(None), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANE_COUNT)(None))
