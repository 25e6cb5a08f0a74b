"""Link a kernel's object code into this process, against numba's C extensions but without its Python modules."""

import ctypes
import sys
from collections.abc import Callable
from functools import cache
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from pathlib import Path
from types import ModuleType
from typing import Any

from llvmlite import binding as llvm


def link_object(object_code: bytes, symbol: str, math_symbols: tuple[str, ...]) -> int:
    """Load `object_code` for the life of the process, and return the address of its function `symbol`.

    `math_symbols` are the C library functions that numba binds to those of its own C runtime.
    """
    _register_runtime_symbols(math_symbols)
    # With an engine each, two kernels that define the same subroutine do not resolve to one another's copy.
    target_machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(jit=True)
    engine = llvm.create_mcjit_compiler(empty_module := llvm.parse_assembly(""), target_machine)
    engine.remove_module(empty_module)  # An engine needs a module to be created, but compiling it takes a millisecond.
    engine.add_object_file(llvm.ObjectFileRef.from_data(object_code))
    engine.finalize_object()
    address = engine.get_function_address(symbol)
    engine.detach()  # A daemon thread may still be running the code at exit.
    return address


def find_numba_directory() -> Path:
    spec: Any = find_spec("numba")
    return Path(spec.origin).parent


@cache
def get_release_function() -> Callable[[int], None]:
    """Return the function that releases one reference to the meminfo of an array that a kernel allocated."""
    return ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(llvm.address_of_symbol("NRT_MemInfo_release"))


@cache
def _register_runtime_symbols(math_symbols: tuple[str, ...]) -> None:
    """Define the symbols that numba defines for compiled code, under the same names."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    for name, address in _load_extension("_helperlib").c_helpers.items():
        llvm.add_symbol(f"numba_{name}", address)
        if name in math_symbols:
            llvm.add_symbol(name, address)
    runtime = _load_extension("core.runtime._nrt_python")
    runtime.memsys_use_cpython_allocator()  # Importing numba does so too, and the allocator must not change later.
    for name, address in runtime.c_helpers.items():
        llvm.add_symbol(name if name.startswith("_") else f"NRT_{name}", address)


def _load_extension(relative_name: str) -> ModuleType:
    """Return a C extension of numba, without importing the packages that contain it."""
    name = f"numba.{relative_name}"
    if name in sys.modules:
        return sys.modules[name]
    spec: Any = PathFinder.find_spec(name, [str(find_numba_directory().joinpath(*relative_name.split(".")[:-1]))])
    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    sys.modules.pop(name, None)  # Otherwise a later `import numba` would not bind it to its package.
    return module
