"""Fast start-up for the image commands: loading the libraries takes a third of a one-photo run."""

import argparse
import atexit
import gc
import os
import sys
from contextlib import suppress
from importlib import import_module
from pathlib import Path

# `main` runs inside another program, which keeps control of its memory and its child processes.
_IS_EMBEDDED = "numpy" in sys.modules
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # From malloc.h.
_PREFETCHED_SUFFIXES = (".jpg", ".jpeg")  # Other codecs import libraries, which would compete for the GIL.


def load_libraries(
    weights: Path | None = None, *, needs_calibration: bool, needs_fill: bool, job: argparse.Namespace | None = None
) -> None:
    """Import the libraries while the ONNX sessions open. Call this before NumPy is imported.

    Args:
        weights: The user's calibration network, or None for the bundled one.
        needs_calibration: Whether to open the calibration network.
        needs_fill: Whether to open the fill's networks.
        job: The command's arguments. If their only input is a JPEG, it is decoded meanwhile.
    """
    # The matrices are small, and OpenBLAS's threads would busy-wait on every other core.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    is_first_load = "numpy" not in sys.modules
    if is_first_load:
        _retain_freed_memory()
    gc.disable()  # Imports allocate many objects and no garbage.
    try:
        from unbend.runtime.networks import SHIPPED_CALIBRATOR, preload_sessions

        preload_sessions((weights or SHIPPED_CALIBRATOR) if needs_calibration else None, with_fill=needs_fill)
        if is_first_load and job and not job.scheduler and len(job.inputs) == 1:
            _prefetch_jpeg(Path(job.inputs[0]))
        import_module("unbend.batch.tasks")
    finally:
        if is_first_load:
            gc.freeze()
        gc.enable()


def _retain_freed_memory() -> None:
    """Make glibc reuse the memory of mid-sized arrays. Mapping them anew causes thousands of page faults per photo."""
    import ctypes

    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(_M_MMAP_THRESHOLD, 8 << 20)
        mallopt(_M_TRIM_THRESHOLD, 48 << 20)


def _prefetch_jpeg(path: Path) -> None:
    if path.suffix.lower() in _PREFETCHED_SUFFIXES:
        import_module("unbend.media.codecs.jpeg")  # Two threads must not import the same modules at once.
        import_module("unbend.media.reading").prefetch_photo(path)


def enable_parallel_compilation(*, with_fill: bool) -> None:
    """If a kernel has to be compiled, compile those of the later steps on another core, until this process exits."""
    import cv2

    from unbend.runtime.kernels import first_compilation_hooks

    def start_child() -> None:
        import subprocess

        command = [sys.executable, "-P", "-m", "unbend.cli.precompile", *["--fill"] * with_fill]
        with suppress(OSError):  # Whatever the child does not compile, this process does.
            null = subprocess.DEVNULL
            child = subprocess.Popen(command, stdin=null, stdout=null, stderr=null)
            atexit.register(child.wait)
            atexit.register(child.kill)  # Exit handlers run in reverse order.

    if not _IS_EMBEDDED and cv2.getNumberOfCPUs() > 1:
        first_compilation_hooks.append(start_child)
