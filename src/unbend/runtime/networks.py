"""ONNX Runtime sessions for the networks that `unbend train` exports."""

import math
import os
import sys
import threading
from contextlib import redirect_stdout, suppress
from functools import lru_cache
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from unbend.errors import UnbendError, is_out_of_memory, prefix_errors
from unbend.runtime.imports import LazyModule

if TYPE_CHECKING:
    import onnxruntime
else:
    onnxruntime = LazyModule("onnxruntime")

type Session = onnxruntime.InferenceSession

WEIGHTS_DIRECTORY = Path(__file__).parents[1] / "weights"
SHIPPED_CALIBRATOR = WEIGHTS_DIRECTORY / "calibration.onnx"
# The range of training input sides: from one stride of most backbones to half a source image's width.
MIN_SIDE_PX, MAX_SIDE_PX = 32, 1024

_CPU, _CUDA, _DIRECTML = "CPUExecutionProvider", "CUDAExecutionProvider", "DmlExecutionProvider"
# By default CUDA uses TF32's 10-bit mantissa, and benchmarks every convolution algorithm for each input shape.
_CUDA_OPTIONS = {"use_tf32": "0", "cudnn_conv_algo_search": "HEURISTIC"}
_locks_by_path: dict[Path, threading.Lock] = {}


def open_session(weights: Path, outputs: tuple[str, ...], description: str, *, is_small: bool) -> Session:
    """Return the cached session for the ONNX file `weights`, whose first output names must be `outputs`.

    `description` names the expected network in the error message. With `is_small` it runs on one CPU thread, so that
    its result does not depend on the core count or on a GPU.
    """
    with prefix_errors(weights):
        session = _open_once(weights, is_small)
        if session is None or tuple(output.name for output in session.get_outputs())[: len(outputs)] != outputs:
            raise UnbendError(f"not {description} exported by `unbend train`")
    return session


def compute_strided_size(
    aspect: float, side_px: int, stride_px: int, *, max_aspect: float, min_stride_count: int = 1
) -> tuple[int, int]:
    """Return the (width, height) in multiples of `stride_px` that is closest to `aspect` and to `side_px` squared.

    `aspect` or its inverse is clamped to `max_aspect`, and each side has at least `min_stride_count` strides.
    """
    stretch = math.sqrt(min(max(aspect, 1 / max_aspect), max_aspect))
    width, height = (
        stride_px * max(min_stride_count, round(side_px * factor / stride_px)) for factor in (stretch, 1 / stretch)
    )
    return width, height


def preload_sessions(calibrator: Path | None, *, with_fill: bool) -> None:
    """Start loading `calibrator`, and with `with_fill` the fill's networks, on a background thread.

    Errors are ignored here; `open_session` reports them later.
    """
    fill_networks = sorted(set(WEIGHTS_DIRECTORY.glob("*.onnx")) - {SHIPPED_CALIBRATOR}) if with_fill else []

    def open_sessions() -> None:
        with suppress(OSError, MemoryError):
            if calibrator:
                _open_once(calibrator, is_small=False)
            for weights in fill_networks:
                _open_once(weights, is_small=True)

    if calibrator or fill_networks:
        import_module("onnxruntime")  # Two threads must not import NumPy at once.
        threading.Thread(target=open_sessions).start()


def _open_once(weights: Path, is_small: bool) -> Session | None:
    with _locks_by_path.setdefault(weights, threading.Lock()):
        file_status = weights.stat()
        return _create_session(weights, is_small, (file_status.st_mtime_ns, file_status.st_size))


@lru_cache(6)
def _create_session(weights: Path, is_small: bool, version: tuple[int, int]) -> Session | None:
    """Return a session, or None for an invalid model. `version` is a cache key, as training may replace the file."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    # With 0, ONNX Runtime pins a thread to each physical core, even outside the process's affinity mask.
    allowed_cpu_count = os.process_cpu_count()
    options.intra_op_num_threads = 1 if is_small else 0 if allowed_cpu_count == os.cpu_count() else allowed_cpu_count
    # Between two images the cores have other work.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.enable_mem_pattern = False  # It doubles the working memory, and DirectML does not support it.
    # A path saves two copies of the file. But it must be valid Unicode, and lets a model refer to other files.
    model = str(weights) if weights.parent == WEIGHTS_DIRECTORY and str(weights).isprintable() else weights.read_bytes()
    try:
        return (
            onnxruntime.InferenceSession(model, options, [_CPU])
            if is_small
            else _create_accelerated_session(model, options)
        )
    except Exception as error:  # ONNX Runtime's errors have no narrower base class.
        if is_out_of_memory(error):
            raise MemoryError from error
        return None


# A child would inherit each session without its thread pool. Both processes open theirs again on the next use.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_create_session.cache_clear, after_in_child=_locks_by_path.clear)


def _create_accelerated_session(model: bytes | str, options: onnxruntime.SessionOptions) -> Session:
    available = onnxruntime.get_available_providers()
    if _CUDA not in available and _DIRECTML not in available:
        # Dequantising the 8-bit weights on each run costs a fifth of its time; doing so on load costs 150 MB.
        return onnxruntime.InferenceSession(model, options, [_CPU], disabled_optimizers=["ConstantFolding"])
    # If the GPU fails, ONNX Runtime falls back to the CPU and prints the cause, which must not go to stdout.
    with redirect_stdout(sys.stderr):
        if _CUDA in available:
            onnxruntime.preload_dlls()  # CUDA's libraries may have come from pip.
            return onnxruntime.InferenceSession(model, options, [(_CUDA, _CUDA_OPTIONS), _CPU])
        return _serialise_runs(onnxruntime.InferenceSession(model, options, [_DIRECTML, _CPU]))


def _serialise_runs(session: Session) -> Session:
    """Guard `session.run` with a lock, because DirectML does not support concurrent runs."""
    run, lock = session.run, threading.Lock()

    def run_locked(*arguments: Any) -> Any:
        with lock:
            return run(*arguments)

    session.run = run_locked
    return session
