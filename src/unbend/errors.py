"""The user-facing exception, the exception for a forced exit, and helpers for error messages."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

# OpenCV, libvips and its codecs, ONNX Runtime and the OS report allocation failures only in the message text.
_OUT_OF_MEMORY_PATTERN = re.compile(
    "insufficient memory|out of memory|(cannot|failed to) allocate|bad_alloc", re.IGNORECASE
)


class UnbendError(Exception):
    """An error in the input or the environment. Its message is one line that names the cause."""


class ForcedInterrupt(KeyboardInterrupt):
    """Ctrl-C arrived during a long step. The worker threads' files are deleted, so the process need not join them."""


def describe_install(extra: str) -> str:
    """Return the instruction that installs `extra`. It names a directory, because unbend is not published on PyPI."""
    return f"run pip install '.[{extra}]' in your clone of unbend"


def is_out_of_memory(error: Exception) -> bool:
    """Return whether `error` reports a failed allocation, in Python or in a native library."""
    return isinstance(error, MemoryError) or bool(_OUT_OF_MEMORY_PATTERN.search(str(error)))


@contextmanager
def prefix_errors(path: object) -> Iterator[None]:
    """Re-raise an `UnbendError`, `OSError` or allocation failure as a one-line `UnbendError` prefixed with `path`."""
    try:
        yield
    except UnbendError as error:
        if str(error).startswith(f"{path}: "):
            raise
        raise UnbendError(f"{path}: {error}") from error
    except OSError as error:
        raise UnbendError(f"{path}: {(error.strerror or str(error)).lower()}") from error
    except Exception as error:
        if not is_out_of_memory(error):
            raise
        raise UnbendError(f"{path}: not enough memory") from error
