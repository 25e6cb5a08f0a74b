"""A clip's properties, read from its headers and its first frame."""

import re
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from fractions import Fraction
from itertools import dropwhile
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from av.stream import Disposition

from unbend.errors import UnbendError
from unbend.limits import check_size
from unbend.media.clips.container import (
    get_time_base_s,
    identify_container,
    is_elementary,
    open_container,
    open_stream_container,
    select_video_stream,
)
from unbend.media.clips.damage import DamageError, check_truncation, is_truncated, make_damage_error
from unbend.media.clips.decoding import Decoding
from unbend.media.clips.display import Display, find_orientation
from unbend.media.clips.frames import build_layout, crop_frame, find_planar_format
from unbend.media.clips.lossless import has_lossless_frames
from unbend.media.clips.salvage import IntactPrefix
from unbend.media.clips.streams import InputStream
from unbend.media.planes import Layout

COLOUR_TAGS = ("color_range", "colorspace", "color_primaries", "color_trc")
_DEFAULT_FRAME_RATE = Fraction(25)  # FFmpeg's default for a stream without a frame rate.
_STRICT_DECODING = Decoding()
# x264 and x265 record their options in an SEI message.
_LOSSLESS_OPTIONS = re.compile(rb"x264 - core.* rc=cqp .*\bqp=0\b|x265 .* lossless\b", re.DOTALL)


@dataclass(frozen=True)
class Clip:
    """`pixel_format`, `layout` and `colour` describe the frames as they are read: planar YUV, RGB or grey, cropped.

    `duration_s` is 0 if unknown. `crop` is the container's (top, bottom, left, right) in pixels.
    `side_data` has the side data of the stream and its first frame, by FFmpeg's type name.
    `rate_origin` is "timestamps", or for an elementary stream "header", "assumed" or "option".
    Decoding stops at the end of `intact_prefix`, which is set only for a damaged clip that is being salvaged.
    If `stream` is set, the clip can be decoded only once, and `path` holds only its headers and first frame.
    """

    path: Path
    container: str
    codec: str
    profile: str | None
    is_lossless: bool
    is_intra_only: bool
    has_alpha: bool
    is_multilayer: bool
    display: Display
    display_matrix: tuple[int, ...] | None
    crop: tuple[int, ...]
    pixel_format: str
    layout: Layout
    colour: dict[str, int]
    side_data: dict[str, bytes]
    frame_rate: Fraction
    rate_origin: str
    start_s: float
    duration_s: float
    intact_prefix: IntactPrefix | None = None
    stream: InputStream | None = None


@contextmanager
def open_clip(clip: Clip, on_data: Callable[[bytes], object] = lambda data: None) -> Iterator[InputContainer]:
    """Yield the container of `clip`, to demux it whole. This consumes a stream, and passes its bytes to `on_data`."""
    if not clip.stream:
        with open_container(clip.path) as container:
            yield container
        return
    with open_stream_container(clip.stream, on_data=on_data) as container:
        yield container
        if is_truncated(container, clip.path, clip.stream.size_bytes):
            raise DamageError(f"is truncated after {clip.stream.size_bytes} bytes")


def read_clip(path: Path, decoding: Decoding = _STRICT_DECODING) -> Clip:
    """Return the properties of the clip at `path`. Raises UnbendError if it is unreadable, truncated or too large.

    With `decoding.salvage`, truncation is accepted; pass the result to `salvage_clip`.
    """
    with open_container(path) as container:
        stream = select_video_stream(container)
        context = stream.codec_context
        if not decoding.salvage:
            check_truncation(container, stream, path)
        if context.width:  # An elementary stream has no size until its first frame is decoded.
            check_size(context.width, context.height, "the video")
        first_frame = decode_first_frame(container, stream)
        side_data = {name.upper(): data for name, data in context.coded_side_data.items()}
        side_data |= {data_type.name: bytes(data) for data_type, data in first_frame.side_data.items()}
        crop = struct.unpack("<4I", side_data.get("FRAME_CROPPING", bytes(16)))
        if sum(crop[:2]) >= first_frame.height or sum(crop[2:]) >= first_frame.width:
            raise UnbendError(
                f"container crop {crop} removes the entire {first_frame.width}x{first_frame.height} frame"
            )
        crop_frame(first_frame, crop)
        size, pixel_format = (first_frame.width, first_frame.height), find_planar_format(first_frame.format)
        matrix = tuple(np.frombuffer(side_data.get("DISPLAYMATRIX", b""), np.int32).tolist()) or None
        rate, rate_origin = _find_frame_rate(container, stream, decoding.frame_rate)
        duration_s = float(
            stream.duration * get_time_base_s(stream) if stream.duration else (container.duration or 0) / 1e6
        )
        return Clip(
            path=path,
            container=identify_container(container, path),
            codec=context.codec.canonical_name,
            profile=context.profile,
            is_lossless=_is_lossless(context, first_frame, path),
            is_intra_only=context.codec.intra_only,
            has_alpha=any(component.is_alpha for component in first_frame.format.components)
            or any(name.lower() == "alpha_mode" for name in stream.metadata),
            is_multilayer=bool(stream.disposition & Disposition.multilayer),
            display=Display(size, find_orientation(matrix), float(stream.sample_aspect_ratio or 1)),
            display_matrix=matrix,
            crop=crop,
            pixel_format=pixel_format,
            layout=build_layout(pixel_format, size, first_frame.color_range, is_centred=stream.name == "mjpeg"),
            colour={tag: getattr(first_frame, tag) for tag in COLOUR_TAGS},
            side_data=side_data,
            frame_rate=rate,
            rate_origin=rate_origin,
            start_s=0.0 if is_elementary(container) else first_frame.time or 0.0,
            duration_s=0.0 if is_elementary(container) else duration_s,
        )


def _find_frame_rate(
    container: InputContainer, stream: av.VideoStream, requested_rate: Fraction | None
) -> tuple[Fraction, str]:
    if not is_elementary(container):
        return Fraction(rate.num, rate.den) if (rate := stream.guessed_rate) else _DEFAULT_FRAME_RATE, "timestamps"
    if requested_rate:
        return requested_rate, "option"
    if rate := stream.codec_context.framerate:
        return Fraction(rate.num, rate.den), "header"
    return _DEFAULT_FRAME_RATE, "assumed"


def _is_lossless(context: av.VideoCodecContext, frame: av.VideoFrame, path: Path) -> bool:
    """Detect lossless coding. JPEG 2000 counts: it is an archival codec, and FFmpeg does not expose its mode."""
    if context.codec.canonical_name in ("vp9", "av1"):
        with open_container(path) as container, suppress(av.FFmpegError):
            packets = dropwhile(lambda packet: not packet.is_keyframe, container.demux(select_video_stream(container)))
            return has_lossless_frames(context.codec.canonical_name, filter(None, map(bytes, packets)))
        return False
    if context.codec.canonical_name in ("h264", "hevc"):
        messages = [context.extradata or b"", *(bytes(frame.side_data[index]) for index in range(len(frame.side_data)))]
        return any(_LOSSLESS_OPTIONS.search(message) for message in messages)
    return context.codec.lossless and (context.codec.intra_only or not context.codec.lossy)


def decode_first_frame(container: InputContainer, stream: av.VideoStream) -> av.VideoFrame:
    """Decode from the first keyframe, as players do: a live stream's capture may start without reference frames."""
    has_keyframe = False
    try:
        for packet in container.demux(stream):
            has_keyframe |= packet.is_keyframe
            if has_keyframe and (frames := packet.decode()):
                return frames[0]
    except av.FFmpegError as error:
        raise make_damage_error("damaged", 0) from error
    raise UnbendError("contains no decodable frame")
