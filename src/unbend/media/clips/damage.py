"""Detect a truncated or damaged clip, and the time of the error."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import av
from av.container import InputContainer

from unbend.errors import UnbendError
from unbend.media.clips import structure
from unbend.media.clips.container import get_format_name, get_time_base_s

# These formats store only a duration, which may be rounded and may or may not include the last frame.
_DURATION_ONLY_FORMATS, _DURATION_TOLERANCE_S = ("flv", "asf", "mxf"), 0.5
_STRUCTURE_VALIDATORS = {
    "avi": structure.find_riff_error,
    "matroska": structure.find_matroska_error,
    "mpegts": structure.find_transport_error,
}


class DamageError(UnbendError):
    """The clip is truncated or damaged."""


def format_time(time_s: float) -> str:
    """Format `time_s`, in seconds, as minutes:seconds.hundredths, such as "1:07.40"."""
    minutes, hundredths = divmod(round(max(0.0, time_s) * 100), 6000)
    return f"{minutes}:{hundredths / 100:05.2f}"


def make_damage_error(cause: str, time_s: float) -> DamageError:
    hint = "; `unbend fix --salvage` (in Python, salvage=True) writes the frames before that"
    return DamageError(f"is {cause} at {format_time(time_s)}{hint if time_s > 0 else ''}")


def check_truncation(container: InputContainer, stream: av.VideoStream, path: Path) -> None:
    """Raise DamageError if `path` is truncated."""
    if is_truncated(container, path):
        raise make_damage_error("truncated", _measure_intact_duration_s(container, stream, path.stat().st_size))


def is_truncated(container: InputContainer, path: Path, size_bytes: int | None = None) -> bool:
    """Return whether `path`, or the stream of `size_bytes` that starts with it, is smaller than its headers declare."""
    size_bytes, format_name = size_bytes or path.stat().st_size, get_format_name(container)
    if format_name == "mov":
        indexes = [stream.index_entries for stream in container.streams]
        last_entries = [index[len(index) - 1] for index in indexes if len(index)]
        is_incomplete = any(entry.pos + entry.size > size_bytes for entry in last_entries)
    elif format_name == "mpegts":
        is_incomplete = all(size_bytes % packet_bytes for packet_bytes in structure.TRANSPORT_SYNC_OFFSETS)
    else:
        with path.open("rb") as file:
            end = (
                structure.find_riff_end(file)
                if format_name == "avi"
                else structure.find_matroska_end(file)
                if format_name == "matroska"
                else 0
            )
        is_incomplete = end > size_bytes
    return is_incomplete


def check_structure(container: InputContainer, stream: av.VideoStream, path: Path) -> None:
    """Raise DamageError if a marker, size or checksum in `path` is invalid. Reads the entire file."""
    if (error_offset := find_structure_error(container, path)) is not None:
        raise make_damage_error("damaged", _measure_intact_duration_s(container, stream, error_offset))


def find_structure_error(container: InputContainer, path: Path) -> int | None:
    """Return the byte offset of the first invalid marker, size or checksum, or None."""
    if (find_error := _STRUCTURE_VALIDATORS.get(get_format_name(container))) is None:
        return None
    with path.open("rb") as file:
        return find_error(file, path.stat().st_size)


def validate_packets(container: InputContainer, packets: Iterable[av.Packet]) -> Iterator[av.Packet]:
    """Yield `packets`. A corrupt one raises av.InvalidDataError, since only the decoding loop has the error's time."""
    end_s = 0.0
    for packet in packets:
        if packet.is_corrupt:
            raise av.InvalidDataError(0, "corrupt packet")
        if packet.pts is not None:
            end_s = max(end_s, float((packet.pts + (packet.duration or 0)) * packet.time_base))
        yield packet
    if (
        get_format_name(container) in _DURATION_ONLY_FORMATS
        and end_s < (container.duration or 0) / 1e6 - _DURATION_TOLERANCE_S
    ):
        raise make_damage_error("truncated", end_s)


def _measure_intact_duration_s(container: InputContainer, stream: av.VideoStream, end_byte: int) -> float:
    """Return the duration in seconds of the video packets that end before `end_byte`."""
    first_dts, end_dts = None, 0
    with suppress(av.FFmpegError):
        for packet in container.demux(stream):
            if packet.is_corrupt or (packet.pos or 0) + packet.size > end_byte:
                break
            if packet.dts is not None:
                first_dts, end_dts = packet.dts if first_dts is None else first_dts, packet.dts + (packet.duration or 0)
    return float((end_dts - (first_dts or 0)) * get_time_base_s(stream))
