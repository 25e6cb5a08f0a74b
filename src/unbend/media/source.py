"""`Source`: an encoded file as a path, as bytes or as a binary stream."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, TypeIs

from unbend.errors import UnbendError
from unbend.limits import MAX_STREAM_BYTES, check_size
from unbend.media.clips import has_clip_signature, is_clip
from unbend.media.formats import RAW, detect_format
from unbend.media.photo import Photo
from unbend.media.reading import decode_photo, read_photo, read_stream_header

if TYPE_CHECKING:
    from unbend.media.clips.clip import Clip

Source = str | os.PathLike[str] | bytes | bytearray | memoryview | BinaryIO

_CHUNK_BYTES = 1 << 20  # The first chunk contains the header of nearly every image.


def is_source(value: object) -> TypeIs[Source]:
    """Return whether `value` is a path, a bytes-like object or a readable stream."""
    return isinstance(value, str | os.PathLike | bytes | bytearray | memoryview) or hasattr(value, "read")


def get_source_path(source: object) -> Path | None:
    """Return the path that `source` is or, for a file object, was opened from. None for anything else."""
    if isinstance(source, str | os.PathLike):
        return Path(source)
    name = getattr(source, "name", None)
    with suppress(AttributeError, OSError, ValueError):
        if isinstance(name, str | os.PathLike) and os.path.samestat(os.fstat(source.fileno()), Path(name).stat()):  # type: ignore[attr-defined]
            return Path(name)
    return None


def read_source(source: Source) -> Photo:
    """Decode the photo in `source`. A stream is read from its current position to its end, and left open."""
    with open_source(source, allows_clip=False) as photo:
        assert isinstance(photo, Photo)
        return photo


@contextmanager
def open_source(source: Source, *, allows_clip: bool = True) -> Iterator[Photo | Clip]:
    """Yield the photo or clip in `source`. A clip that is not a path is spooled to a temporary file for the block."""
    if isinstance(source, str | os.PathLike):
        yield _read_clip(Path(source)) if allows_clip and is_clip(Path(source)) else read_photo(Path(source))
        return
    stream = BytesIO(source) if isinstance(source, bytes | bytearray | memoryview) else source
    prefix = _read_chunk(stream)
    if not has_clip_signature(prefix):
        yield _read_photo_stream(stream, prefix, get_source_path(source))
        return
    if not allows_clip:
        raise UnbendError("a clip, not an image; `fix_clip` takes a clip's path")
    with tempfile.TemporaryDirectory(prefix="unbend-") as directory:
        path = Path(directory, "clip")
        with path.open("wb") as file:
            _copy_stream(stream, prefix, file)
        yield _read_clip(path)


def _read_clip(path: Path) -> Clip:
    from unbend.media.clips.clip import read_clip  # Only clips load FFmpeg.

    return read_clip(path)


def _read_photo_stream(stream: BinaryIO, prefix: bytes, path: Path | None) -> Photo:
    suffix = path.suffix if path else ""
    file_format = detect_format(prefix, suffix)
    try:
        # LibRaw identifies some files by their size, so it is not given a prefix.
        header = None if file_format is RAW else file_format.codec.read_header(BytesIO(prefix))
    except Exception:  # The header extends beyond `prefix`, or is damaged, which `read_stream_header` reports below.
        header = None
    if header:
        check_size(header.width, header.height)
    buffer = BytesIO()
    _copy_stream(stream, prefix, buffer)
    data = buffer.getvalue()
    photo = decode_photo(data, read_stream_header(BytesIO(data), suffix).format)
    return replace(photo, source_path=path and path.absolute())


def _read_chunk(stream: BinaryIO) -> bytes:
    """Return `_CHUNK_BYTES` bytes, or fewer at the end of `stream`. One read of a raw pipe may return less."""
    if not isinstance(stream.read(0), bytes):
        raise TypeError('expected a binary file object; open the file with mode "rb"')
    chunk = bytearray()
    while len(chunk) < _CHUNK_BYTES and (data := stream.read(_CHUNK_BYTES - len(chunk))):
        chunk += data
    return bytes(chunk)


def _copy_stream(stream: BinaryIO, prefix: bytes, target: BinaryIO) -> None:
    """Write `prefix` and the rest of `stream` to `target`."""
    chunk = prefix
    while chunk:
        if target.tell() + len(chunk) > MAX_STREAM_BYTES:
            raise UnbendError(
                f"the input exceeds {MAX_STREAM_BYTES / 10**9:g} GB, the limit for bytes and streams; pass its path"
            )
        target.write(chunk)
        chunk = _read_chunk(stream)
