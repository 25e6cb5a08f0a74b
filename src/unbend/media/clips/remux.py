"""Remux a clip's audio and other streams, chapters and tags into its output."""

import io
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

import av
from av.container import InputContainer, OutputContainer
from av.stream import Stream

from unbend.media.clips.audio import add_audio_encoder, can_reencode
from unbend.media.clips.clip import Clip
from unbend.media.clips.codec_selection import select_codec
from unbend.media.clips.container import open_container, select_video_stream
from unbend.media.clips.encoding import CODECS, CONTAINERS, Encoding

# Tags that describe the source's file or encoding. Matroska's statistics tags may have a language suffix.
_ENCODING_TAGS = (
    "major_brand",
    "minor_version",
    "compatible_brands",
    "encoder",
    "vendor_id",
    "rotate",
    "software",
    "alpha_mode",
    "stereo_mode",
    "modification_date",
    "company_name",
    "application_platform",
)
_ENCODING_TAG_PREFIXES = ("duration", "bps", "number_of_", "_statistics_", "encoder-", "product_", "toolkit_")
# Tags that describe the source's lens geometry, which a warp invalidates.
_LENS_TAGS = re.compile(r"focal.?length.*35|35.*focal|fov\b|field.?of.?view|distortion|dewarp|intrinsic", re.IGNORECASE)
_MP4_AUDIO_CODECS = (
    "aac",
    "mp3",
    "ac3",
    "eac3",
    "alac",
    "flac",
    "opus",
)  # FFmpeg also muxes codecs that players reject.
_TRANSPORT_AUDIO_CODECS = ("aac", "mp2", "mp3", "ac3", "eac3", "opus")


@dataclass(frozen=True)
class StreamMap:
    """Output streams by source stream index: `copies` are remuxed, `encoders` are re-encoded."""

    copies: dict[int, Stream] = field(default_factory=dict)
    encoders: dict[int, av.AudioStream] = field(default_factory=dict)


def select_output_suffix(clip: Clip, encoding: Encoding) -> str:
    """Return the suffix, such as ".mp4", of the container that supports the output codec and most streams of `clip`.

    `encoding` selects the codec. The source's container is preferred in a tie.
    """
    suffixes = CODECS[select_codec(clip, encoding)].suffixes
    source_suffixes = [suffix for suffix in suffixes if CONTAINERS[suffix] == clip.container]
    if clip.path.suffix.lower() in suffixes and clip.container in CONTAINERS.values():
        source_suffixes.insert(0, clip.path.suffix)
    with open_container(clip.path) as container:
        streams = [stream for stream in container.streams if not _is_excluded(stream)]
        return max(
            [*source_suffixes, *suffixes],
            key=lambda suffix: sum(_is_playable(stream, suffix, clip) for stream in streams),
        )


def add_secondary_streams(source: InputContainer, target: OutputContainer) -> StreamMap:
    """Add to `target` each secondary stream of `source` that can be remuxed or re-encoded."""
    stream_map, video = StreamMap(), select_video_stream(source)
    for stream in source.streams:
        if stream is video or _is_excluded(stream) or target.format.name == "yuv4mpegpipe":
            continue
        if can_mux(stream, target.format.name):
            output_stream = stream_map.copies[stream.index] = target.add_stream_from_template(stream)
        elif isinstance(stream, av.AudioStream) and can_reencode(stream):
            output_stream = stream_map.encoders[stream.index] = add_audio_encoder(target, stream)
        else:
            continue
        output_stream.metadata.update(get_stream_tags(stream))
        output_stream.disposition = stream.disposition
    return stream_map


def filter_stale_tags(tags: Mapping[str, str]) -> dict[str, str]:
    """Return `tags` without those that describe the source's encoding or lens geometry."""
    return {name: value for name, value in tags.items() if not is_encoding_tag(name) and not is_lens_tag(name)}


def get_stream_tags(stream: Stream) -> dict[str, str]:
    """Return the valid tags of `stream`. FFmpeg reads an MP4 track's title as "name", but writes it from "title"."""
    return {"title" if name == "name" else name: value for name, value in filter_stale_tags(stream.metadata).items()}


def is_lens_tag(name: str) -> bool:
    return bool(_LENS_TAGS.search(name))


def is_encoding_tag(name: str) -> bool:
    return name.lower() in _ENCODING_TAGS or name.lower().startswith(_ENCODING_TAG_PREFIXES)


def find_timecode(source: InputContainer) -> str | None:
    """Return the start timecode from any stream. Sony stores it only in its rtmd track."""
    values = (
        value for stream in source.streams for name, value in stream.metadata.items() if name.lower() == "timecode"
    )
    return next(values, None)


def is_chapter_track(stream: Stream, source: InputContainer) -> bool:
    """Return whether `stream` is QuickTime's chapter track, which the muxer rebuilds from the chapter list."""
    return stream.type == "data" and stream.name == "bin_data" and _is_excluded(stream) and bool(source.chapters())


def _is_playable(stream: Stream, suffix: str, clip: Clip) -> bool:
    container = CONTAINERS[suffix.lower()]
    if stream.type == "audio" and stream.codec_context and container == "mp4" and clip.container != "mp4":
        return stream.codec_context.codec.canonical_name in _MP4_AUDIO_CODECS and can_mux(stream, container)
    return can_mux(stream, container)


def can_mux(stream: Stream, container: str) -> bool:
    """Test `stream` by writing a header, since FFmpeg's codec support table has false positives and negatives."""
    if container == "mpegts" and stream.container.format.name != container and stream.type != "video":
        # This muxer stores any other codec as private data, which no player reads.
        context = stream.codec_context
        return context is not None and context.codec.canonical_name in _TRANSPORT_AUDIO_CODECS
    try:
        with av.open(io.BytesIO(), "w", container) as test_container:
            test_container.add_stream_from_template(stream)
            test_container.start_encoding()
    except ValueError, av.FFmpegError:
        return False
    return True


def _is_excluded(stream: Stream) -> bool:
    """Exclude other video streams, which stay distorted, and data tracks except GoPro's, which FFmpeg cannot mux."""
    is_gopro = "GoPro MET" in stream.metadata.get("handler_name", "")
    return stream.type == "video" or (stream.type == "data" and not is_gopro)
