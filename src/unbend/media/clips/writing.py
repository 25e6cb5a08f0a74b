"""Write a clip with new video frames and the source's other streams and metadata."""

import functools
import itertools
import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import av
import numpy as np
from av.container import InputContainer, OutputContainer
from av.video.reformatter import ColorRange

from unbend.camera.sphere import SphereCrop
from unbend.errors import UnbendError
from unbend.media.clips import hdr
from unbend.media.clips.boxes import Box, read_boxes
from unbend.media.clips.clip import Clip, open_clip
from unbend.media.clips.codec_selection import EncoderSettings, select_encoder_settings
from unbend.media.clips.comparison import list_losses
from unbend.media.clips.container import get_format_name, get_timestamp_s, select_video_stream, to_file_url
from unbend.media.clips.copying import can_copy_bitstream
from unbend.media.clips.encoding import CODECS, CONTAINERS, STREAM_CONTAINERS, Encoding
from unbend.media.clips.exemptions import CORRECTED_TAG
from unbend.media.clips.frames import (
    MATRIX_BT709,
    MATRIX_UNSPECIFIED,
    build_frame,
    build_layout,
    convert_frame,
    get_planar_format_name,
    guess_matrix,
    parse_planar_format,
)
from unbend.media.clips.mp4_metadata import finalize_mp4, remove_keys_box
from unbend.media.clips.reading import decode_frames, decode_unconverted
from unbend.media.clips.remux import (
    add_secondary_streams,
    can_mux,
    filter_stale_tags,
    find_timecode,
    get_stream_tags,
    is_lens_tag,
)
from unbend.media.clips.spherical import build_sphere_box, declare_matroska_sphere
from unbend.media.clips.streams import OutputStream
from unbend.media.files import stage_output_file
from unbend.media.metadata import xmp
from unbend.media.planes import Planes

# Frames and packets queued for the encoder: enough to absorb variation in their cost, while bounding memory.
_QUEUE_LENGTH = 6
_MAX_REORDERED_FRAMES = 8  # Exceeds every encoder's reordering depth.
_MAX_INTERVAL_RATIO = 1.2  # Above phones' timestamp jitter; a dropped frame doubles an interval.
_GENERATED_COMMENT = "The border of this video is generated, not recorded (unbend)"
_BUFFER_BYTES = 1 << 20  # For a stream, each write of which is a Python call.
_STREAM_OPTIONS = {"flush_packets": "1"}
# Fragments of half a second, and no final index, which would grow with the stream.
_FRAGMENT_OPTIONS = {
    "movflags": "+delay_moov+default_base_moof+skip_trailer+use_metadata_tags",
    "frag_duration": "500000",
}
_STREAM_OPTIONS_BY_CONTAINER = {
    "mp4": _FRAGMENT_OPTIONS,
    "mov": _FRAGMENT_OPTIONS,
    "nut": {"write_index": "0"},
    "yuv4mpegpipe": {"strict": "unofficial"},  # For more than 8 bits.
}
os.environ.setdefault("SVT_LOG", "1")  # The only way to suppress the AV1 encoder's banner.


class Rewriter:
    """Decodes a clip's frames and encodes their replacements. Encoding and muxing run on a separate thread.

    `layout` describes the planes that `write` expects. After the file is closed, `notes` list what was not preserved.
    """

    def __init__(
        self,
        clip: Clip,
        source: InputContainer,
        target: OutputContainer,
        pool: ThreadPoolExecutor,
        stream: OutputStream | None = None,
    ) -> None:
        self._stream = stream
        self._clip, self._source, self._target, self._pool = clip, source, target, pool
        self._pending: deque[Future[None]] = deque()
        self._durations: dict[int | None, int] = {}
        self.notes: list[str] = []
        self._undecoded_packets, self._remuxed_s = self._demux_packets(), -np.inf
        # YUV4MPEG2 has no timestamps, and takes its frame rate from the time base.
        self._numbers_frames, self._frame_numbers = target.format.name == "yuv4mpegpipe", itertools.count()
        # MPEG-TS timestamps have an arbitrary origin, and players measure time from the first packet.
        has_arbitrary_origin = source.format.flags & cast(int, av.format.Flags.ts_discont.value)
        self._origin_s = (source.start_time or 0) / 1e6 if has_arbitrary_origin else 0.0

    def write_header(self, size: tuple[int, int], settings: EncoderSettings, allow_remux: bool) -> None:
        """Create the streams and write the header. With `allow_remux`, video that the container supports is remuxed."""
        clip, source_video = self._clip, select_video_stream(self._source)
        self._encoder_format, self._colour = settings.pixel_format, _get_output_colour(clip, settings, size)
        # The warp resamples YUV chroma itself. Any other conversion follows it.
        chroma, bits = parse_planar_format(clip.pixel_format)
        if chroma.isdecimal():
            chroma = parse_planar_format(settings.pixel_format)[0]
        self._pixel_format = get_planar_format_name(chroma, bits)
        self.layout = build_layout(self._pixel_format, size, clip.colour["color_range"])
        self.is_copying = allow_remux and can_mux(source_video, self._target.format.name)
        if self.is_copying:
            self._video = self._target.add_stream_from_template(source_video, opaque=True)
        else:
            self._video = self._add_encoder(source_video, settings)
        codec_name = clip.codec if self.is_copying else settings.codec_name
        if codec_name == "hevc" and self._target.format.name in ("mp4", "mov"):
            self._video.codec_context.codec_tag = "hvc1"  # Apple's players reject FFmpeg's default tag.
        self._video.metadata.update(get_stream_tags(source_video))
        if timecode := find_timecode(self._source):
            self._video.metadata["timecode"] = timecode
        self._video.disposition = source_video.disposition
        self._video.set_display_matrix(clip.display_matrix)
        self._stream_map = add_secondary_streams(self._source, self._target)
        if self.is_copying:
            self._stream_map.copies[source_video.index] = self._video
        self._target.set_chapters(self._source.chapters())
        self._target.start_encoding()

    def decode_video(self) -> Iterator[av.VideoFrame]:
        """Yield the source's frames, in the clip's format unless `is_copying`, and remux its other streams."""
        packets = self._demux_packets()
        if self.is_copying:
            yield from decode_unconverted(self._source, self._clip, packets)
        else:
            yield from decode_frames(self._source, self._clip, packets, lambda: self.notes.append("deinterlaced"))
        if self._clip.intact_prefix:  # Audio for the last intact frames may be interleaved after them.
            with suppress(av.FFmpegError):
                deque(packets, maxlen=0)

    def remux_until(self, end_s: float) -> None:
        """Remux the other streams up to the source's time `end_s`, in place of `decode_video`."""
        with suppress(av.FFmpegError) if self._clip.intact_prefix else nullcontext():
            while self._remuxed_s <= end_s and (packet := next(self._undecoded_packets, None)) is not None:
                if packet.dts is not None and packet.stream and packet.stream.type == "video":
                    self._remuxed_s = float(packet.dts * packet.time_base)

    def write(self, planes: Planes, source_frame: av.VideoFrame) -> None:
        """Queue `planes`, in `layout`, for encoding with the timestamp and duration of `source_frame`."""
        self._submit_task(
            self._encode_planes,
            planes,
            self._rebase_timestamp(source_frame.pts, source_frame.time_base),
            source_frame.duration,
        )

    def flush_encoders(self) -> None:
        """Flush the encoders and wait for all queued tasks."""
        if not self.is_copying:
            self._submit_task(self._encode_and_mux_video, None)
        for encoder in self._stream_map.encoders.values():
            self._submit_task(self._encode_and_mux_audio, encoder, None)
        while self._pending:
            self._wait_for_oldest_task()

    def _add_encoder(self, source_video: av.VideoStream, settings: EncoderSettings) -> av.VideoStream:
        options = {**settings.options, "chroma_sample_location": "left"}
        if not _has_constant_frame_rate(source_video):
            options["bf"] = "0"  # With reordered frames, MP4 would state the wrong duration for it.
        if settings.codec_name == "hevc":
            options["x265-params"] = ":".join(
                [options["x265-params"], *hdr.build_x265_parameters(self._clip.side_data)]
            )
        colour: dict[str, Any] = self._colour
        stream = self._target.add_stream(
            CODECS[settings.codec_name].encoder,
            self._clip.frame_rate,
            options,
            width=self.layout.width,
            height=self.layout.height,
            pix_fmt=settings.pixel_format,
            time_base=1 / self._clip.frame_rate if self._numbers_frames else source_video.time_base,
            thread_type="AUTO",
            **colour,
        )
        return cast(av.VideoStream, stream)

    def _demux_packets(self) -> Iterator[av.Packet]:
        """Yield the source's packets, and queue each for the output after the decoder has consumed it."""
        for packet in self._source.demux():
            index = packet.stream.index if packet.stream else -1
            yield packet
            if self._is_past_intact_prefix(packet):
                continue
            if packet.size and index in self._stream_map.copies:
                packet.pts, packet.dts = (
                    self._rebase_timestamp(timestamp, packet.time_base) for timestamp in (packet.pts, packet.dts)
                )
                packet.stream = self._stream_map.copies[index]
                self._submit_task(self._target.mux, packet)
            elif index in self._stream_map.encoders:
                for audio_frame in cast(list[av.AudioFrame], packet.decode()):
                    audio_frame.pts = self._rebase_timestamp(audio_frame.pts, packet.time_base)
                    self._submit_task(self._encode_and_mux_audio, self._stream_map.encoders[index], audio_frame)

    def _is_past_intact_prefix(self, packet: av.Packet) -> bool:
        clip = self._clip
        if not clip.intact_prefix or packet.pts is None:
            return False
        return packet.is_corrupt or float(packet.pts * packet.time_base) >= clip.start_s + clip.duration_s

    def _rebase_timestamp(self, timestamp: int | None, time_base: av.AVRational) -> int | None:
        return None if timestamp is None or not time_base else timestamp - round(self._origin_s / time_base)

    def _encode_planes(self, planes: Planes, pts: int, duration: int) -> None:
        frame = build_frame(planes, self._pixel_format)
        if frame.format.is_rgb and self._encoder_format.startswith("yuv"):
            frame = frame.reformat(format=self._encoder_format, dst_colorspace="ITU709", dst_color_range="MPEG")
        for tag, value in self._colour.items():
            setattr(frame, tag, value)
        frame = convert_frame(frame, self._encoder_format)
        if self._numbers_frames:
            pts, duration = next(self._frame_numbers), 1
        frame.pts, frame.time_base = pts, self._video.codec_context.time_base
        self._durations[pts] = duration
        self._encode_and_mux_video(frame)

    def _encode_and_mux_video(self, frame: av.VideoFrame | None) -> None:
        for packet in self._video.encode(frame):
            packet.duration = self._durations.pop(packet.pts, 0)
            self._target.mux(packet)

    def _encode_and_mux_audio(self, encoder: av.AudioStream, frame: av.AudioFrame | None) -> None:
        self._target.mux(encoder.encode(frame))

    def _submit_task(self, task: Callable[..., None], *arguments: object) -> None:
        self._pending.append(self._pool.submit(task, *arguments))
        if len(self._pending) > _QUEUE_LENGTH:
            self._wait_for_oldest_task()

    def _wait_for_oldest_task(self) -> None:
        with _translate_write_errors():
            self._pending.popleft().result()
            if self._stream:
                self._stream.raise_error()


def decode_once(rewriters: Sequence[Rewriter]) -> Iterator[av.VideoFrame]:
    """Yield the frames that the first of `rewriters` decodes. The others, of the same clip, only demux it."""
    first, *others = rewriters
    for frame in first.decode_video():
        for rewriter in others:
            rewriter.remux_until(get_timestamp_s(frame))
        yield frame
    for rewriter in others:
        rewriter.remux_until(np.inf)
        rewriter.notes += first.notes


@contextmanager
def open_rewriter(
    clip: Clip,
    path: Path,
    size: tuple[int, int],
    encoding: Encoding,
    *,
    overwrite: bool,
    is_unchanged: bool = False,
    is_generated: bool = False,
    is_corrected: bool = False,
    sphere_crop: SphereCrop | None = None,
    stream: OutputStream | None = None,
) -> Iterator[Rewriter]:
    """Yield a `Rewriter` that writes `clip` to `path` atomically, with `encoding` and stored `size` (width, height).

    `overwrite` allows replacing an existing file. With `is_unchanged`, the video is remuxed if the container supports
    it. `is_generated` declares a generated border in the metadata, and `is_corrected` a corrected lens. `sphere_crop`
    declares equirectangular frames, which are stored upright. With `stream`, the output is written there instead, and
    `path` is its `prefix_path`.
    """
    suffix = path.suffix.lower()
    settings = select_encoder_settings(clip, encoding, suffix, size, is_stream=bool(stream))
    container_name = STREAM_CONTAINERS[suffix]
    is_mp4 = container_name in ("mp4", "mov")
    # Spherical metadata is added to a finished file, which is then sent whole, unless the source may never end.
    deferred_stream = stream if sphere_crop and not clip.stream and suffix in CONTAINERS else None
    stream = None if deferred_stream else stream
    with (
        nullcontext(path) if stream else stage_output_file(path, overwrite=overwrite) as temporary_path,
        open_clip(clip) as source,
        ExitStack() as stack,
    ):
        tags = filter_stale_tags(source.metadata)
        if is_generated:
            tags["comment"] = "\n".join(
                filter(None, [tags.pop("COMMENT", None) or tags.get("comment"), _GENERATED_COMMENT])
            )
        if is_corrected and (stream or not is_mp4):
            tags[CORRECTED_TAG] = "True"
        source_root = read_boxes(clip.path) if get_format_name(source) == "mov" else Box(b"")
        if any(map(is_lens_tag, source.metadata)):
            remove_keys_box(source_root)
        # Phones' reverse-DNS tags need a keys box. The muxer's own is in a location that Apple's software ignores.
        needs_keys_box = any(name.startswith("com.") for name in tags) and not source_root.find_all(b"moov", b"meta")
        options = {"fflags": "+bitexact"}  # Otherwise Matroska's random UIDs differ between runs.
        if is_mp4 and needs_keys_box:
            options["movflags"] = "+use_metadata_tags"
        if stream:
            options |= _STREAM_OPTIONS | _STREAM_OPTIONS_BY_CONTAINER.get(container_name, {})
        destination: Any = stream or to_file_url(temporary_path)
        target = av.open(destination, "w", container_name, container_options=options, buffer_size=_BUFFER_BYTES)
        stack.callback(_close_ignoring_errors, target)
        pool = ThreadPoolExecutor(1, "encoder")
        stack.callback(pool.shutdown, cancel_futures=True)
        target.metadata.update(tags)
        rewriter = Rewriter(replace(clip, display_matrix=None) if sphere_crop else clip, source, target, pool, stream)
        with _translate_write_errors():
            # Other containers lack the timestamps or the global codec header that the muxers need.
            is_remuxable = clip.container in ("mp4", "mov") or (clip.container in CONTAINERS.values() and not is_mp4)
            rewriter.write_header(size, settings, is_unchanged and is_remuxable and can_copy_bitstream(clip, encoding))
        yield rewriter
        rewriter.flush_encoders()
        with _translate_write_errors():
            target.close()
            if stream:
                stream.raise_error()
                rewriter.notes += ["no spherical metadata in this stream"] * bool(sphere_crop)
            elif is_mp4:
                refresh_xmp = functools.partial(
                    xmp.update_packet,
                    width=size[0],
                    height=size[1],
                    geometry_changed=not is_unchanged,
                    generated=is_generated,
                    unbent=is_corrected,
                )
                finalize_mp4(
                    temporary_path,
                    source_root,
                    select_video_stream(source).index,
                    refresh_xmp,
                    is_quicktime=suffix == ".mov",
                    entry_boxes=[build_sphere_box(sphere_crop)] if sphere_crop else [],
                )
            elif sphere_crop:
                declare_matroska_sphere(temporary_path, sphere_crop)
            if deferred_stream:
                deferred_stream.send_file(temporary_path)
        rewriter.notes += list_losses(clip, temporary_path, is_unchanged=is_unchanged)


def _get_output_colour(clip: Clip, settings: EncoderSettings, size: tuple[int, int]) -> dict[str, int]:
    """Return the source's colour tags, changed where a player would otherwise interpret the output differently."""
    colour, chroma = dict(clip.colour), parse_planar_format(clip.pixel_format)[0]
    if not settings.pixel_format.startswith("yuv"):
        return colour
    if chroma == "gbr":
        return colour | {"colorspace": MATRIX_BT709, "color_range": int(ColorRange.MPEG)}
    if chroma == "gray":  # swscale treats grey as full range.
        return colour | {"colorspace": MATRIX_UNSPECIFIED, "color_range": int(ColorRange.JPEG)}
    matrix = guess_matrix(clip.layout.size)
    if colour["colorspace"] == MATRIX_UNSPECIFIED and matrix != guess_matrix(size):
        # H.273 gives BT.709 and BT.601 the same number as matrix, primaries and transfer.
        colour |= {
            tag: matrix for tag in ("colorspace", "color_primaries", "color_trc") if colour[tag] == MATRIX_UNSPECIFIED
        }
    return colour


def _has_constant_frame_rate(stream: av.VideoStream) -> bool:
    """Return whether a complete index has constant frame intervals. False for very short clips, which x265 mistimes."""
    intervals = np.diff(np.fromiter((entry.timestamp for entry in stream.index_entries), np.int64))
    return len(intervals) + 1 >= stream.frames > _MAX_REORDERED_FRAMES and bool(
        intervals.max() < _MAX_INTERVAL_RATIO * intervals.min()
    )


def _close_ignoring_errors(target: OutputContainer) -> None:
    with suppress(av.FFmpegError):  # Do not mask the original exception.
        target.close()


@contextmanager
def _translate_write_errors() -> Iterator[None]:
    """Convert output errors to UnbendError, so that they are not reported as damage to the source."""
    try:
        yield
    except (av.FFmpegError, OSError) as error:
        raise UnbendError(f"its output cannot be written: {(error.strerror or str(error)).lower()}") from error
