"""Atomic file writes, and checks that protect existing files."""

import mmap
import os
import shutil
from collections.abc import Container, Iterator
from contextlib import contextmanager, suppress
from io import BytesIO
from pathlib import Path
from typing import BinaryIO

from unbend.errors import UnbendError, prefix_errors


def map_file(file: BinaryIO) -> bytes | mmap.mmap:
    """Return the whole content of the non-empty `file` without reading it or moving its position."""
    return file.getvalue() if isinstance(file, BytesIO) else mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


def get_file_identity(path: Path) -> tuple[int, int] | None:
    """Return the (device, inode) of `path`, or None if it does not exist.

    All paths to a file have the same identity, including links and case variants on case-insensitive file systems.
    """
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino


def check_not_input(path: Path, input_identities: Container[tuple[int, int] | None]) -> None:
    """Raise `UnbendError` if `path` refers to an input file. `input_identities` has the `get_file_identity` of each."""
    if (identity := get_file_identity(path)) and identity in input_identities:
        raise UnbendError(f"{path}: is an input, and an input is never overwritten")


def check_target(path: Path, *, overwrite: bool) -> None:
    """Raise `UnbendError` if `path` is not writable, or exists and `overwrite` is false.

    It is cheap, so callers also run it before processing starts.
    """
    with prefix_errors(path):
        if path.exists() and not path.is_file():
            raise UnbendError("exists and is not a regular file")
        if os.path.lexists(path) and not overwrite:
            raise UnbendError("already exists; use --overwrite (in Python, overwrite=True) to replace it")
        directory = next(parent for parent in path.absolute().parents if parent.exists())
        if not directory.is_dir():
            raise UnbendError(f"{directory} is not a directory")
        if not os.access(directory, os.W_OK | os.X_OK):
            raise UnbendError("its directory is not writable")


def commit_file(temporary_path: Path, path: Path, *, overwrite: bool) -> None:
    """Rename the complete file `temporary_path` to `path`, with the permissions of any file that it replaces."""
    check_target(path, overwrite=overwrite)
    with suppress(OSError):  # `path` does not exist, or the file system has no permissions.
        shutil.copymode(path, temporary_path)
    with prefix_errors(path):
        temporary_path.replace(path)


@contextmanager
def stage_output_file(path: Path, *, overwrite: bool) -> Iterator[Path]:
    """Yield a hidden temporary path to write to. It is renamed to `path` on success, and deleted on an exception."""
    temporary_path = path.with_name(f".unbend-{os.urandom(8).hex()}.partial")
    with prefix_errors(path):
        path.parent.mkdir(parents=True, exist_ok=True)
    try:
        yield temporary_path
        with prefix_errors(path), temporary_path.open("r+b") as file:
            os.fsync(file.fileno())  # A full disk may not be reported before fsync.
        commit_file(temporary_path, path, overwrite=overwrite)
    finally:
        if temporary_path.exists():
            temporary_path.unlink()


def write_atomically(path: Path, data: bytes, *, overwrite: bool = False) -> None:
    """Write `data` to `path`. On any failure, `path` is unchanged."""
    with prefix_errors(path), stage_output_file(path, overwrite=overwrite) as temporary_path:
        temporary_path.write_bytes(data)
