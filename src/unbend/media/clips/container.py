"""Open a clip's container. FFmpeg is restricted to that one local file or stream."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer
from av.stream import Disposition

from unbend.errors import UnbendError
from unbend.media.clips.streams import InputStream

# FFmpeg selects a demuxer by content, and playlist demuxers open any listed URL. These read only the input file.
_DEMUXERS = "mov,matroska,avi,mpegts,mpeg,asf,flv,mxf,ogg,dv,yuv4mpegpipe,nut,h264,hevc,mjpeg"
_HEADER_BYTES = 256
_ELEMENTARY_FORMATS = ("h264", "hevc", "mjpeg")
# Concatenated JPEG images, or a saved HTTP multipart response of them.
_JPEG_STREAM = re.compile(rb"\xff\xd8\xff|\s*--.*content-type: *image/jpeg", re.DOTALL | re.IGNORECASE)
_PLAYLIST = re.compile(rb"\s*(\xef\xbb\xbf)?(#EXTM3U|ffconcat|v=0|\[playlist]|(<\?xml[^>]*>\s*)?<MPD)")


def to_file_url(path: Path) -> str:
    """Return `path` with the file protocol, since FFmpeg parses a name with a colon as a URL."""
    return f"file:{path}"


def open_container(path: Path) -> InputContainer:
    path.stat()
    if not path.is_file():
        raise UnbendError("is not a regular file")
    with path.open("rb") as file:
        return _open_input(to_file_url(path), file.read(_HEADER_BYTES), "a clip")


@contextmanager
def open_stream_container(stream: InputStream, **reader_options: Any) -> Iterator[InputContainer]:
    """Yield the container in `stream`, read from its start. `reader_options` are those of `InputStream.open_reader`."""
    header = stream.read_range(0, _HEADER_BYTES)
    with stream.open_reader(**reader_options) as reader, _open_input(reader, header, "an image or a clip") as container:
        yield container


def _open_input(source: Any, header: bytes, expected: str) -> InputContainer:
    options = {"format_whitelist": _DEMUXERS, "protocol_whitelist": "file"}
    try:
        # FFmpeg's probe detects a JPEG stream as an image sequence, whose demuxer is not allowed.
        demuxer = "mjpeg" if _JPEG_STREAM.match(header) else None
        return av.open(source, "r", demuxer, container_options=options)
    except av.FFmpegError as error:
        raise UnbendError(_describe_open_error(header, expected)) from error


def get_format_name(container: InputContainer) -> str:
    """Return FFmpeg's first name for the format: "mov" for MP4 too, and "matroska" for WebM."""
    return container.format.name.partition(",")[0]


def is_elementary(container: InputContainer) -> bool:
    """Return whether `container` is an elementary video stream, which has no timestamps."""
    return get_format_name(container) in _ELEMENTARY_FORMATS


def identify_container(container: InputContainer, path: Path) -> str:
    """Return the format name, with "mp4" distinguished from "mov" and "webm" from "matroska"."""
    format_name = get_format_name(container)
    with path.open("rb") as file:
        header = file.read(64)
    if format_name == "mov" and header[4:8] == b"ftyp" and header[8:12] != b"qt  ":
        return "mp4"
    return "webm" if format_name == "matroska" and b"webm" in header else format_name


def select_video_stream(container: InputContainer) -> av.VideoStream:
    """Return the video stream with the most pixels. Cameras also store previews and cover images."""
    video_streams = [stream for stream in container.streams.video if not stream.disposition & Disposition.attached_pic]
    if not video_streams:
        raise UnbendError("contains no video stream")
    decodable_streams = [stream for stream in video_streams if stream.codec_context]
    if not decodable_streams:
        raise UnbendError("FFmpeg has no decoder for its video codec")
    stream = max(decodable_streams, key=lambda stream: stream.codec_context.width * stream.codec_context.height)
    # By default, decoders conceal errors without reporting them.
    stream.codec_context.options = {"err_detect": "crccheck+explode"}
    return stream


def get_time_base_s(stream: av.VideoStream) -> Fraction:
    """Return the timestamp unit of `stream` in seconds."""
    if not stream.time_base:
        raise UnbendError("its video stream has no time base")
    return Fraction(stream.time_base.num, stream.time_base.den)


def get_timestamp_s(frame: av.VideoFrame) -> float:
    """Return the presentation time of `frame` in seconds. Every frame from `read_frames` has one."""
    return frame.time or 0.0


def _describe_open_error(header: bytes, expected: str) -> str:
    if not header:
        return "the file is empty"
    if _PLAYLIST.match(header):
        return "is a playlist, which references other files or URLs; pass the clip itself"
    if header[4:8] in (b"ftyp", b"mdat", b"wide"):
        return "is unreadable from 0:00.00: its index is missing or damaged, as after an interrupted recording or copy"
    return f"is not {expected} in a supported format"
