"""Read the properties of a clip from a stream, and select the container for an output stream."""

import struct
from dataclasses import replace

from unbend.media.clips.boxes import read_boxes
from unbend.media.clips.clip import Clip, decode_first_frame, read_clip
from unbend.media.clips.codec_selection import select_codec
from unbend.media.clips.container import open_stream_container, select_video_stream
from unbend.media.clips.decoding import Decoding
from unbend.media.clips.encoding import CODECS, STREAM_CONTAINERS, Encoding
from unbend.media.clips.streams import InputStream

_SUFFIX_BY_CONTAINER = {"mpeg": ".mpg"} | {name: suffix for suffix, name in reversed(STREAM_CONTAINERS.items())}


def read_stream_clip(stream: InputStream, decoding: Decoding, *, is_single_pass: bool) -> Clip:
    """Return the clip in `stream`, whose spool file is renamed to have the container's suffix.

    If `is_single_pass` and the container needs no seeking, only the first frame is read and `Clip.stream` is set.
    Otherwise the whole stream is spooled, and the result is that for a file.
    """
    is_sequential = not _is_unfragmented_mp4(stream)
    if is_sequential:  # This also refuses an endless stream that is no clip.
        with open_stream_container(stream, is_probe=True) as container:
            decode_first_frame(container, select_video_stream(container))
    if is_streamed := is_sequential and is_single_pass:
        clip = replace(read_clip(stream.path, replace(decoding, salvage=True)), duration_s=0.0)
    else:
        stream.spool_remainder()
        clip = read_clip(stream.path, decoding)
    stream.rename_spool(_SUFFIX_BY_CONTAINER.get(clip.container, f".{clip.container}"))
    return replace(clip, path=stream.path, stream=stream if is_streamed else None)


def select_stream_suffix(clip: Clip, encoding: Encoding) -> str:
    """Return the suffix of the container for an output stream: the source's if it holds the codec, else Matroska's."""
    suffix = _SUFFIX_BY_CONTAINER.get(clip.container, ".mkv")
    if suffix == ".y4m" and encoding == Encoding():
        return suffix
    codec = CODECS[select_codec(clip, encoding)]
    return suffix if suffix in codec.suffixes + codec.stream_suffixes else ".mkv"


def _is_unfragmented_mp4(stream: InputStream) -> bool:
    """Return whether `stream` is MP4 or QuickTime whose samples are located by one index, which needs seeking."""
    if stream.read_range(4, 4) not in (b"ftyp", b"styp", b"moov", b"mdat", b"wide", b"free"):
        return False
    offset = 0
    while len(header := stream.read_range(offset, 8)) == 8:
        size_bytes, box_type = struct.unpack(">I4s", header)
        if box_type == b"mdat" or size_bytes < 8:
            break
        offset += size_bytes
        if box_type == b"moov":
            stream.read_range(offset - 1, 1)
            return not read_boxes(stream.path).find_all(b"moov", b"mvex")
    return True
