"""Decode a clip's frames, sequentially or at evenly spaced times."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from fractions import Fraction
from itertools import chain, islice, takewhile

import av
import numpy as np
from av.container import InputContainer
from av.filter import Graph

from unbend.errors import UnbendError
from unbend.media.clips.clip import Clip, decode_first_frame, open_clip
from unbend.media.clips.container import (
    get_format_name,
    get_time_base_s,
    get_timestamp_s,
    is_elementary,
    open_container,
    select_video_stream,
)
from unbend.media.clips.damage import check_structure, format_time, make_damage_error, validate_packets
from unbend.media.clips.frames import convert_frame, convert_to_rgb, crop_frame
from unbend.media.clips.salvage import find_intact_prefix, limit_packets

KEYFRAME_INTERVAL_S = 2.0  # The longest that cameras commonly use.
_SECOND_FIELD_FRACTION = 0.75  # A packet up to this fraction into a frame's duration may be that frame's second field.
# A stream that changes resolution may round its dimensions; a larger relative change is a different aspect ratio.
_ASPECT_TOLERANCE = 0.02


def read_frames(clip: Clip) -> Iterator[av.VideoFrame]:
    """Yield every frame of `clip`, progressive and in its `pixel_format` and size. Raises DamageError on damage."""
    with open_clip(clip) as container:
        yield from decode_frames(container, clip, container.demux())


def decode_frames(
    container: InputContainer,
    clip: Clip,
    packets: Iterable[av.Packet],
    on_deinterlace: Callable[[], object] = lambda: None,
) -> Iterator[av.VideoFrame]:
    """Yield progressive frames in the format of `clip`. `on_deinterlace` is called at the first interlaced frame."""
    frames = decode_unconverted(container, clip, packets)
    for frame in frames:
        if frame.interlaced_frame:
            on_deinterlace()
            for progressive in _deinterlace_frames(chain([frame], frames), select_video_stream(container)):
                yield _normalize_frame(progressive, clip)
        else:
            yield _normalize_frame(frame, clip)


def decode_unconverted(container: InputContainer, clip: Clip, packets: Iterable[av.Packet]) -> Iterator[av.VideoFrame]:
    """Yield frames as decoded, with increasing timestamps. Raises DamageError with the time of any damage."""
    stream, prefix = select_video_stream(container), clip.intact_prefix
    if prefix:
        packets = limit_packets(packets, stream, prefix.packet_count)
    elif not clip.stream:
        check_structure(container, stream, clip.path)
    stream.codec_context.thread_type = "AUTO"
    decoded_s = 0.0
    try:
        frames = _decode_with_timestamps(
            container, stream, packets if prefix else validate_packets(container, packets), clip.frame_rate
        )
        if prefix and (end_pts := prefix.end_pts) is not None and not is_elementary(container):
            frames = takewhile(lambda frame: (frame.pts or 0) < end_pts, frames)
        for frame in frames:
            if frame.is_corrupt:
                raise make_damage_error("damaged", decoded_s)
            decoded_s = get_end_s(frame) - clip.start_s
            yield frame
    except av.FFmpegError as error:
        raise make_damage_error("damaged", decoded_s) from error


def salvage_clip(clip: Clip) -> Clip:
    """Decode `clip` and return it limited to the frames before its first error, or unchanged if it has none."""
    if (prefix := find_intact_prefix(clip.path)) is None:
        return clip
    clip = replace(clip, intact_prefix=prefix)
    with open_container(clip.path) as container:
        end_s = max(map(get_end_s, decode_unconverted(container, clip, container.demux())), default=None)
    if end_s is None:
        raise make_damage_error(prefix.cause, 0)
    return replace(clip, duration_s=end_s - clip.start_s)


def get_end_s(frame: av.VideoFrame) -> float:
    """Return the presentation time in seconds at which `frame` ends."""
    return get_timestamp_s(frame) + float(frame.duration * frame.time_base)


def sample_frame_images(clip: Clip, count: int, *, keyframes_only: bool = False) -> Iterator[np.ndarray]:
    """Yield up to `count` evenly spaced frames of `clip` as upright (height, width, 3) uint8 RGB images.

    The spacing is one second if the duration is unknown. `keyframes_only` decodes only the frames reached by seeking.
    A stream gives only its first frame.
    """
    if clip.stream:
        with open_container(clip.path) as container:
            frame = decode_first_frame(container, select_video_stream(container))
            yield to_upright_image(_normalize_frame(frame, clip), clip)
        return
    spacing_s = clip.duration_s / count
    times_s = deque(clip.start_s + ((index + 0.5) * spacing_s or index) for index in range(count))
    try:
        with open_container(clip.path) as container:
            for frame in _seek_frames(container, list(times_s), clip, keyframes_only):
                times_s.popleft()
                yield to_upright_image(
                    convert_frame(crop_frame(frame, clip.crop), clip.pixel_format, clip.layout.size), clip
                )
    except av.FFmpegError:
        # The clip is either not seekable or damaged, in which case sequential decoding reports the time.
        for frame in read_frames(clip):
            if times_s and get_timestamp_s(frame) + 1 / clip.frame_rate > times_s[0]:
                times_s.popleft()
                yield to_upright_image(frame, clip)


def sample_frame_runs(clip: Clip, run_count: int, run_length: int) -> Iterator[Iterator[av.VideoFrame]]:
    """Yield `run_count` disjoint runs of up to `run_length` consecutive frames, in the format of `clip`.

    Each starts at the keyframe before an evenly spaced time, or else where the previous run ends, so that no other
    frame is decoded. Exhaust a run before taking the next. Damage raises av.FFmpegError.
    """
    run_duration_s, position_s = run_length / clip.frame_rate, clip.start_s
    with open_container(clip.path) as container:
        stream = select_video_stream(container)
        frames = _decode_with_timestamps(container, stream, container.demux(stream), clip.frame_rate)
        for index in range(run_count):
            time_s = clip.start_s + (index + 0.5) * clip.duration_s / run_count - run_duration_s / 2
            if not is_elementary(container) and (
                (keyframe_time_s := _find_keyframe_time_s(container, stream, max(time_s, 0))) > position_s
            ):
                container.seek(int(time_s / get_time_base_s(stream)), stream=stream)
                frames = _decode_with_timestamps(container, stream, container.demux(stream), clip.frame_rate)
                position_s = keyframe_time_s
            position_s += run_duration_s
            yield (
                convert_frame(crop_frame(frame, clip.crop), clip.pixel_format, clip.layout.size)
                for frame in islice(frames, run_length)
            )


def to_upright_image(frame: av.VideoFrame, clip: Clip) -> np.ndarray:
    """Return `frame` of `clip` as an upright (height, width, 3) uint8 RGB image."""
    return clip.display.orient_image(convert_to_rgb(frame))


def _seek_frames(
    container: InputContainer, times_s: list[float], clip: Clip, keyframes_only: bool
) -> Iterator[av.VideoFrame]:
    """Yield a frame for each of `times_s`: a keyframe within tolerance, or else the frame at that time."""
    stream = select_video_stream(container)
    frames = _decode_with_timestamps(container, stream, container.demux(stream), clip.frame_rate)
    keyframe_tolerance_s, position_s = clip.duration_s / len(times_s) / 2, -np.inf
    is_seekable = clip.duration_s and not is_elementary(container)
    for time_s in times_s:
        if is_seekable and _find_keyframe_time_s(container, stream, time_s) > max(position_s, clip.start_s):
            container.seek(int(time_s / get_time_base_s(stream)), stream=stream)
            frames = _decode_with_timestamps(container, stream, container.demux(stream), clip.frame_rate)
        elif keyframes_only and position_s > -np.inf:
            continue
        for frame in frames:
            tolerance_s = np.inf if keyframes_only else keyframe_tolerance_s if frame.key_frame else 1 / clip.frame_rate
            if get_timestamp_s(frame) > position_s and get_timestamp_s(frame) + tolerance_s > time_s:
                position_s = get_timestamp_s(frame)
                yield frame
                break


def _find_keyframe_time_s(container: InputContainer, stream: av.VideoStream, time_s: float) -> float:
    """Return the keyframe time that seeking to `time_s` selects. Without an index, assume one interval earlier."""
    entry_index = stream.index_entries.search_timestamp(int(time_s / get_time_base_s(stream)))
    if entry_index < 0 or get_format_name(container) not in ("mov", "avi"):  # Other demuxers index incrementally.
        return time_s - KEYFRAME_INTERVAL_S
    return float(stream.index_entries[entry_index].timestamp * get_time_base_s(stream))


def _decode_with_timestamps(
    container: InputContainer, stream: av.VideoStream, packets: Iterable[av.Packet], frame_rate: Fraction
) -> Iterator[av.VideoFrame]:
    """Decode `packets` and assign increasing timestamps.

    AVI has no presentation timestamps for reordered frames, so its decoding timestamps are used in order. An elementary
    stream has no timestamps.
    """
    frame_duration = max(1, round(1 / (frame_rate * get_time_base_s(stream))))
    uses_dts = get_format_name(container) == "avi" and stream.name in ("h264", "hevc")
    pending_dts: deque[int | None] = deque()
    last_pts, has_keyframe, max_packet_pts, max_decoded_pts = None, False, -np.inf, -np.inf
    for packet in packets:
        if packet.stream is not stream or not (has_keyframe := has_keyframe or packet.is_keyframe):
            continue
        if (packet_pts := packet.dts if uses_dts else packet.pts) is not None and not packet.is_discard:
            max_packet_pts = max(max_packet_pts, packet_pts)
            pending_dts.extend([packet_pts] * uses_dts)
        for frame in packet.decode():
            if is_elementary(container):  # The demuxer's timestamps assume 25 frames/s.
                frame.pts, frame.duration = None, frame_duration
            pts = pending_dts.popleft() if pending_dts else frame.pts
            if last_pts is not None and (pts is None or pts <= last_pts):
                pts = last_pts + frame_duration
            frame.pts = last_pts = pts or 0
            frame.time_base, frame.duration = stream.time_base, frame.duration or frame_duration
            max_decoded_pts = last_pts + _SECOND_FIELD_FRACTION * frame.duration
            yield frame
    # PyAV ignores an error in the last few frames and drops the remainder.
    if max_packet_pts > max_decoded_pts and not is_elementary(container):
        raise av.InvalidDataError(0, "frames are missing")


def _deinterlace_frames(frames: Iterator[av.VideoFrame], stream: av.VideoStream) -> Iterator[av.VideoFrame]:
    """Yield one progressive frame for each of `frames`. A warp would mix the two fields irreversibly."""
    graph = Graph()
    graph.link_nodes(
        graph.add_buffer(template=stream),
        graph.add("bwdif", "mode=send_frame:deint=interlaced"),
        graph.add("buffersink"),
    )
    timings: deque[tuple[int | None, int]] = deque()

    def pull_frames() -> Iterator[av.VideoFrame]:
        while timings:
            try:
                frame = graph.vpull()
            except av.BlockingIOError, av.EOFError:
                return
            (frame.pts, frame.duration), frame.time_base = timings.popleft(), stream.time_base
            yield frame

    for frame in frames:
        timings.append((frame.pts, frame.duration))
        graph.vpush(frame)
        yield from pull_frames()
    graph.vpush(None)
    yield from pull_frames()


def _normalize_frame(frame: av.VideoFrame, clip: Clip) -> av.VideoFrame:
    width, height = clip.layout.size
    crop_frame(frame, clip.crop)
    if abs(frame.width * height / (frame.height * width) - 1) > _ASPECT_TOLERANCE:
        time = format_time(get_timestamp_s(frame) - clip.start_s)
        raise UnbendError(f"changes aspect ratio from {width}x{height} to {frame.width}x{frame.height} at {time}")
    converted = convert_frame(frame, clip.pixel_format, clip.layout.size)
    converted.duration = frame.duration
    return converted
