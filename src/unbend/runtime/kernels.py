"""Numba kernels, compiled on first use and cached on disk as object code.

A cached kernel is linked by llvmlite and called through ctypes, because importing and initialising numba takes longer
than processing a photo. So no module may import numba until a kernel has to be compiled.
"""

import logging
import os
import threading
from collections.abc import Callable
from functools import cache, cached_property, update_wrapper
from typing import Any

from unbend.runtime.imports import LazyModule
from unbend.runtime.kernel_abi import NativeFunction, flatten_arguments
from unbend.runtime.kernel_cache import read_kernel, write_kernel

_LABEL_BY_PACKAGE = {"rectify": "the mesh", "remap": "the warp", "outpaint": "the fill"}
_load_lock = threading.Lock()
# Each is called once, before this process first compiles a kernel.
first_compilation_hooks: list[Callable[[], None]] = []


def compile_kernel(**options: Any) -> Callable[[Callable], Any]:
    """Return a decorator for a function called from Python, with `options` for `njit`.

    The function takes positional arrays, real scalars, None and tuples of them, and returns the same kinds.
    It is cached on disk, releases the GIL, and divides by zero as NumPy does.
    """
    return lambda function: _Kernel(function, options)


def compile_subroutine(**options: Any) -> Callable[[Callable], Any]:
    """Return a decorator for a function that only kernels call, with `options` for `njit`. It is cached inside them."""
    return lambda function: _Subroutine(function, options)


def define_intrinsic(function: Callable) -> Any:
    """Decorate `function` as numba's `intrinsic` does, but without importing numba until a kernel uses it."""
    return _Intrinsic(function)


# For the bodies of intrinsics.
ir, types, cgutils = (LazyModule(name) for name in ("llvmlite.ir", "numba.core.types", "numba.core.cgutils"))
_compiler = LazyModule("unbend.runtime.kernel_compiler")


class _Intrinsic:
    def __init__(self, function: Callable) -> None:
        self._function = function

    @cached_property
    def _numba_type_(self) -> Any:
        return _compiler.register_intrinsic(self._function)


class _Subroutine:
    """A stand-in for a numba dispatcher, with the attributes that type inference and inlining read."""

    def __init__(self, function: Callable, options: dict[str, Any]) -> None:
        self.py_func, self.targetoptions = function, options

    @cached_property
    def dispatcher(self) -> Any:
        return _compiler.create_dispatcher(self.py_func, self.targetoptions)

    @property
    def _numba_type_(self) -> Any:
        return self.dispatcher._numba_type_


class _Kernel(_Subroutine):
    def __init__(self, function: Callable, options: dict[str, Any]) -> None:
        super().__init__(function, options)
        update_wrapper(self, function)
        self._overloads: dict[tuple, NativeFunction] = {}

    def __call__(self, *arguments: Any) -> Any:
        signature, values = flatten_arguments(arguments)
        return (self._overloads.get(signature) or self._load_overload(signature, arguments))(values)

    def _load_overload(self, signature: tuple, arguments: tuple) -> NativeFunction:
        with _load_lock:
            if signature not in self._overloads:
                if (compiled := read_kernel(self.py_func, signature)) is None:
                    while first_compilation_hooks:
                        first_compilation_hooks.pop()()
                    package = self.py_func.__module__.removeprefix("unbend.").partition(".")[0]
                    _log_compilation(_LABEL_BY_PACKAGE.get(package, package))
                    compiled = _compiler.compile_overload(self.dispatcher, arguments)
                    write_kernel(self.py_func, signature, compiled)
                # A first run links the same object code as a later one, so their results are identical.
                self._overloads[signature] = NativeFunction(compiled, signature)
            return self._overloads[signature]


@cache
def _log_compilation(label: str) -> None:
    logging.getLogger("unbend.kernels").info(
        "compiling the inner loops of %s for this machine, which takes seconds", label
    )


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_load_lock.acquire, after_in_parent=_load_lock.release, after_in_child=_load_lock.release
    )
