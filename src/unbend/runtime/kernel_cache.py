"""The disk cache of kernels' object code, with one file for each overload."""

import hashlib
import inspect
import marshal
import os
import re
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

import llvmlite
import numpy as np
from llvmlite import binding as llvm

from unbend.runtime.kernel_abi import CompiledKernel
from unbend.runtime.kernel_linker import find_numba_directory

_PACKAGE_ROOT = Path(__file__).parents[1]
_CHECKSUM_BYTES = hashlib.sha256().digest_size
_MODULE_REFERENCE = re.compile(r'(?:^from |^import |LazyModule\(")unbend([\w.]*)(?: import (\([^)]*\)|.*))?', re.M)


def read_kernel(function: Callable, signature: tuple) -> CompiledKernel | None:
    """Return the cached overload of `function` for `signature`, or None."""
    for path in _list_cache_paths(function, signature):
        with suppress(OSError):
            content = path.read_bytes()
            checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
            if checksum == hashlib.sha256(payload).digest():  # A power failure leaves files truncated.
                return CompiledKernel(*marshal.loads(payload))
    return None


def write_kernel(function: Callable, signature: tuple, compiled: CompiledKernel) -> None:
    """Store `compiled` in the first writable cache directory, if there is one."""
    payload = marshal.dumps(tuple(compiled))
    for path in _list_cache_paths(function, signature):
        with suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=path.parent) as directory:
                (temporary_path := Path(directory, path.name)).write_bytes(hashlib.sha256(payload).digest() + payload)
                temporary_path.replace(path)
            return


def _list_cache_paths(function: Callable, signature: tuple) -> Iterator[Path]:
    source_path = Path(inspect.getfile(function))
    key = _describe_toolchain() + _compute_source_digest(source_path) + repr(signature)
    name = f"{source_path.stem}.{function.__name__}-{hashlib.sha256(key.encode()).hexdigest()[:24]}.kernel"
    yield Path(os.environ.get("NUMBA_CACHE_DIR") or source_path.parent / "__pycache__", name)
    import platformdirs

    yield platformdirs.user_cache_path("unbend", appauthor=False) / "kernels" / name


@cache
def _describe_toolchain() -> str:
    """Return everything besides the source and the signature that the object code depends on."""
    variables = {name: value for name, value in os.environ.items() if name.startswith("NUMBA_")}
    variables.pop("NUMBA_CACHE_DIR", None)
    features = ""
    with suppress(RuntimeError):  # LLVM cannot detect them on some platforms.
        features = llvm.get_host_cpu_features().flatten()
    versions = sys.version, np.__version__, llvmlite.__version__, (find_numba_directory() / "_version.py").read_bytes()
    return repr((versions, llvm.get_process_triple(), llvm.get_host_cpu_name(), features, sorted(variables.items())))


@cache
def _compute_source_digest(module: Path) -> str:
    """Hash `module` and the unbend modules that it imports transitively, whose constants numba inlines."""
    files = [module]
    for file in files:
        files += [imported for imported in _read_module(file)[1] if imported not in files]
    return hashlib.sha256("".join(_read_module(file)[0] for file in files).encode()).hexdigest()


@cache
def _read_module(module: Path) -> tuple[str, list[Path]]:
    """Return the source of `module`, and the files of the unbend modules and packages that it imports."""
    text, files = module.read_text("utf-8"), []
    for dotted_name, imported_names in _MODULE_REFERENCE.findall(text):
        path = _PACKAGE_ROOT.joinpath(*dotted_name.split("."))
        if path.is_dir():  # `from package import name` may name a submodule.
            files += [path / f"{name}.py" for name in ["__init__", *re.findall(r"\w+", imported_names)]]
        else:
            files.append(path.with_suffix(".py"))
    return text, [file for file in dict.fromkeys(files) if file.is_file()]
