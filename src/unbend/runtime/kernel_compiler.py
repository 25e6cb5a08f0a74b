"""Compile a kernel to object code. This is the only module that a cache miss needs numba for."""

from collections.abc import Callable
from typing import Any

from numba import njit, typeof, types
from numba.core.intrinsics import INTR_MATH
from numba.core.registry import cpu_target
from numba.extending import intrinsic
from numba.np.numpy_support import as_dtype

from unbend.runtime.kernel_abi import CompiledKernel

# Kernels are called through ctypes, so numba's wrappers would only add compile time.
_DEFAULT_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True, "no_cpython_wrapper": True}


def create_dispatcher(function: Callable, options: dict[str, Any]) -> Any:
    return njit(**_DEFAULT_OPTIONS | options)(function)


def register_intrinsic(function: Callable) -> types.Type:
    """Register `function` as an intrinsic, and return its numba type."""
    registered = intrinsic(function)
    refresh_contexts()
    return cpu_target.typing_context.resolve_value_type(registered)


def refresh_contexts() -> None:
    """Make the types and operators that were registered during a compilation visible to it."""
    cpu_target.typing_context.refresh()
    cpu_target.target_context.refresh()


def compile_overload(dispatcher: Any, arguments: tuple) -> CompiledKernel:
    """Compile `dispatcher` for the types of `arguments`."""
    argument_types = tuple(typeof(argument) for argument in arguments)
    dispatcher.compile(argument_types)
    result = dispatcher.overloads[argument_types]
    if result.library.has_dynamic_globals:
        raise TypeError(f"{dispatcher.__name__} embeds the address of a global; pass that value as an argument")
    return CompiledKernel(
        result.library._get_compiled_object(),
        result.fndesc.llvm_func_name,
        tuple(sorted(INTR_MATH)),
        _describe_type(result.signature.return_type),
    )


def _describe_type(value_type: Any) -> Any:
    """Return `value_type` in the form of `CompiledKernel.return_type`."""
    if value_type == types.none:
        return None
    if isinstance(value_type, types.BaseTuple):
        return [_describe_type(item_type) for item_type in value_type]  # type: ignore[attr-defined]
    if isinstance(value_type, types.Array):
        return as_dtype(value_type.dtype).str, value_type.ndim
    return as_dtype(value_type).str
