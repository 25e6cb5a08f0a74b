"""Input and output streams that cannot seek, such as pipes. Each keeps a copy of its first bytes in a file.

PyAV prints and discards most exceptions from a file object's methods, so these classes store them and raise them later.
"""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any, BinaryIO

from unbend.errors import UnbendError
from unbend.limits import MAX_STREAM_BYTES

_CHUNK_BYTES = 1 << 20
_OUTPUT_PREFIX_BYTES = 64 << 20  # Holds the headers and the first frame, even of lossless 4K video.


class InputStream:
    """A binary `file` whose first bytes are spooled to `path`, where its headers can be read any number of times."""

    def __init__(self, file: BinaryIO, path: Path) -> None:
        if not isinstance(file.read(0), bytes):
            raise TypeError('expected a binary file object; open the file with mode "rb"')
        self.path, self.size_bytes = path, 0  # The size counts all bytes read from `file`.
        self._read_available = getattr(file, "read1", file.read)  # A live source must not wait for a full buffer.
        path.write_bytes(b"")

    def read_range(self, offset: int, size_bytes: int) -> bytes:
        """Spool as far as needed, and return `size_bytes` from `offset`, or fewer at the end of the stream."""
        while self.size_bytes < offset + size_bytes and self._spool_chunk():
            pass
        with self.path.open("rb") as spool:
            spool.seek(offset)
            return spool.read(size_bytes)

    def spool_remainder(self) -> None:
        """Read the stream to its end, so that `path` is a complete file."""
        while self._spool_chunk():
            pass

    def copy_remainder(self, target: BinaryIO) -> None:
        """Write to `target` what the last reader left unread, such as an index."""
        while data := self._read_available(_CHUNK_BYTES):
            target.write(data)

    def rename_spool(self, suffix: str) -> None:
        self.path = self.path.rename(self.path.with_suffix(suffix))

    @contextmanager
    def open_reader(
        self, *, is_probe: bool = False, on_data: Callable[[bytes], object] = lambda data: None
    ) -> Iterator[Any]:
        """Yield an object whose `read` returns the stream from its start, and passes each chunk to `on_data`.

        What a probe reads is spooled. Any other reader consumes the stream, so it must be the last.
        """
        errors: list[BaseException] = []

        def read_chunk(size_bytes: int) -> bytes:
            if errors:
                return b""
            try:
                data = spool.read(size_bytes)
                if not data and is_probe:
                    data = self._spool_chunk() and spool.read(size_bytes)
                elif not data:
                    data = self._read_available(size_bytes)
                    self.size_bytes += len(data)
                on_data(data)
            except BaseException as error:
                errors.append(error)
                return b""
            return data

        with self.path.open("rb", buffering=0) as spool:
            try:
                yield SimpleNamespace(read=read_chunk)
            finally:
                if errors:  # It replaces the damage that FFmpeg reports for the early end.
                    raise errors[0]

    def _spool_chunk(self) -> bytes:
        data = self._read_available(_CHUNK_BYTES)
        self.size_bytes += len(data)
        if self.size_bytes > MAX_STREAM_BYTES:
            raise UnbendError(
                f"exceeds {MAX_STREAM_BYTES / 10**9:g} GB, the limit for a stream that must be read whole; "
                "pass its path, or pipe Matroska or MPEG-TS with --camera and no option that needs two passes"
            )
        with self.path.open("ab") as spool:
            spool.write(data)
        return data


@dataclass
class OutputStream:
    """A binary `file` whose first bytes are also written to `prefix_path`, whose suffix selects the container."""

    file: BinaryIO
    prefix_path: Path
    size_bytes: int = 0
    error: Exception | None = None

    def write(self, data: bytes) -> int:
        """Write and flush `data`. After an error it discards the data, and `raise_error` reports the cause."""
        try:
            if not self.error:
                self.file.write(data)
                self.file.flush()
            if self.size_bytes < _OUTPUT_PREFIX_BYTES:
                with self.prefix_path.open("ab") as prefix:
                    prefix.write(data)
        except Exception as error:
            self.error = self.error or error
        self.size_bytes += len(data)
        return len(data)

    def raise_error(self) -> None:
        if self.error:
            raise self.error

    def send_file(self, path: Path) -> None:
        """Write the content of the file `path`."""
        with path.open("rb") as source:
            shutil.copyfileobj(source, self.file)
        self.file.flush()
