"""Find the decodable prefix of a truncated or damaged clip."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import av

from unbend.media.clips.container import get_format_name, open_container, select_video_stream
from unbend.media.clips.damage import DamageError, find_structure_error, is_truncated, validate_packets


@dataclass(frozen=True)
class IntactPrefix:
    """The decodable start of a clip: `packet_count` video packets. `cause` is "truncated" or "damaged".

    Frames from `end_pts` on may follow a gap, and are dropped.
    """

    packet_count: int
    end_pts: int | None
    cause: str


def find_intact_prefix(path: Path) -> IntactPrefix | None:
    """Decode `path` and return the prefix before its first error, or None if it has no error."""
    with open_container(path) as container:
        stream = select_video_stream(container)
        stream.codec_context.thread_type = "SLICE"  # Frame threads report an error several packets late.
        truncated, error_offset = is_truncated(container, path), find_structure_error(container, path)
        cause = "truncated" if truncated else "damaged"
        packet_count, has_keyframe, pending_pts, last_pts = 0, False, None, None
        with suppress(av.FFmpegError, DamageError):
            for packet in validate_packets(container, container.demux()):
                if packet.stream is not stream or not packet.size:
                    continue
                pending_pts = packet.pts
                if error_offset is not None and (packet.pos or 0) + packet.size > error_offset:
                    break
                has_keyframe |= packet.is_keyframe
                if has_keyframe and (corrupt_frames := [frame for frame in packet.decode() if frame.is_corrupt]):
                    return IntactPrefix(packet_count, corrupt_frames[0].pts, cause)
                packet_count, pending_pts, last_pts = packet_count + 1, None, packet.pts
            else:
                if not truncated and error_offset is None:
                    return None
                if truncated and get_format_name(container) == "mpegts":
                    # MPEG-TS does not state a video packet's size, so a truncated one may decode without error.
                    return IntactPrefix(packet_count - 1, last_pts, cause)
        # AVI stores no presentation timestamps.
        return IntactPrefix(packet_count, None if get_format_name(container) == "avi" else pending_pts, cause)


def limit_packets(packets: Iterable[av.Packet], stream: av.VideoStream, packet_count: int) -> Iterator[av.Packet]:
    """Yield the first `packet_count` packets of `stream`, then an empty packet that flushes its decoder."""
    video_packets = (packet for packet in packets if packet.stream is stream and packet.size)
    yield from islice(video_packets, packet_count)
    flush_packet = av.Packet()
    flush_packet.stream = stream
    yield flush_packet
