"""Call a kernel's object code through ctypes, with numba's native calling convention.

That is `int32 f(result *, exception **, arguments...)`, with tuples and array structures flattened to their fields.
"""

import ctypes
import pickle
from collections.abc import Iterator
from ctypes import POINTER, Structure, byref, c_int32, c_ssize_t, c_void_p
from typing import Any, NamedTuple

import numpy as np

from unbend.runtime.kernel_linker import get_release_function, link_object

_SUCCESS_CODES = (0, -2)  # The latter is for `return None`.
_ARRAY_FIELDS = (
    ("meminfo", c_void_p),  # Null for an argument, which the caller keeps alive.
    ("parent", c_void_p),
    ("size", c_ssize_t),
    ("itemsize", c_ssize_t),
    ("data", c_void_p),
)  # The shape and the strides follow.


class CompiledKernel(NamedTuple):
    object_code: bytes
    symbol: str
    math_symbols: tuple[str, ...]
    # None, a scalar's dtype string, an array's (dtype string, ndim), or a list of these for a tuple.
    return_type: Any


class _ExceptionInfo(Structure):
    _fields_ = (("pickled", c_void_p), ("byte_count", c_int32))


def flatten_arguments(arguments: tuple) -> tuple[tuple, list]:
    """Return the signature of `arguments`, which determines their numba types, and their flattened fields."""
    values: list = []
    return tuple([_flatten_value(argument, values) for argument in arguments]), values


def _flatten_value(value: Any, values: list) -> Any:
    """Append the fields of `value` to `values`, and return its part of the signature."""
    if isinstance(value, np.ndarray):
        flags = value.flags
        values += (None, None, value.size, value.itemsize, value.ctypes.data, *value.shape, *value.strides)
        layout = "C" if flags.c_contiguous else "F" if flags.f_contiguous else "A"
        return np.ndarray, value.dtype, value.ndim, layout, flags.writeable
    if isinstance(value, tuple):
        return type(value), *[_flatten_value(item, values) for item in value]
    values.append(value)
    return type(value)


def _list_argument_types(signature: tuple) -> Iterator[Any]:
    for part in signature:
        if not isinstance(part, tuple):
            scalar_type = int if issubclass(part, int) and part is not bool else part  # An IntEnum is an int.
            yield c_void_p if part is type(None) else np.ctypeslib.as_ctypes_type(scalar_type)
        elif part[0] is np.ndarray:
            yield from [field_type for _, field_type in _ARRAY_FIELDS] + [c_ssize_t] * (2 * part[2])
        else:
            yield from _list_argument_types(part[1:])


class NativeFunction:
    """One linked overload of a kernel. Call it with the fields from `flatten_arguments`."""

    def __init__(self, compiled: CompiledKernel, signature: tuple) -> None:
        self._return_type = compiled.return_type
        self._result_structure = _build_ctypes_type([compiled.return_type])
        prototype = ctypes.CFUNCTYPE(c_int32, c_void_p, c_void_p, *_list_argument_types(signature))
        self._function = prototype(link_object(compiled.object_code, compiled.symbol, compiled.math_symbols))

    def __call__(self, values: list) -> Any:
        result, exception = self._result_structure(), POINTER(_ExceptionInfo)()
        if self._function(byref(result), byref(exception), *values) not in _SUCCESS_CODES:
            error_type, error_arguments, _ = pickle.loads(
                ctypes.string_at(exception.contents.pickled, exception.contents.byte_count)
            )
            raise error_type(*error_arguments or ())
        return _convert_result(result.item0, self._return_type)


def _build_ctypes_type(value_type: Any) -> Any:
    match value_type:
        case None:
            return c_void_p
        case str():
            return np.ctypeslib.as_ctypes_type(value_type)
        case list():
            fields = [(f"item{index}", _build_ctypes_type(item_type)) for index, item_type in enumerate(value_type)]
        case _, ndim:
            fields = [*_ARRAY_FIELDS, ("shape", c_ssize_t * ndim), ("strides", c_ssize_t * ndim)]
    return type("Result", (Structure,), {"_fields_": fields})


def _convert_result(result: Any, value_type: Any) -> Any:
    match value_type:
        case list():
            return tuple(
                _convert_result(getattr(result, f"item{index}"), item_type)
                for index, item_type in enumerate(value_type)
            )
        case dtype, _:
            # Without meminfo it is a view of an argument, which nothing else would keep alive.
            return np.array(_NativeArray(result, dtype), copy=not result.meminfo)
    return None if value_type is None else result


class _NativeArray:
    """Exposes a returned array structure to NumPy, and releases its reference to the memory when it is deleted."""

    def __init__(self, structure: Any, dtype: str) -> None:
        # At exit, this module's globals may be cleared before the array is deleted.
        self._meminfo, self._release_memory = structure.meminfo, get_release_function()
        self.__array_interface__ = {
            "version": 3,
            "typestr": dtype,
            "data": (structure.data, False),
            "shape": tuple(structure.shape),
            "strides": tuple(structure.strides),
        }

    def __del__(self) -> None:
        if self._meminfo:
            self._release_memory(self._meminfo)
