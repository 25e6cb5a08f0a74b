"""List what an output lacks by reading it back and comparing it with its source."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import av
from av.stream import Disposition, Stream

from unbend.media.clips.boxes import Box, get_sample_entries, parse_visual_entry, read_boxes
from unbend.media.clips.clip import Clip, read_clip
from unbend.media.clips.container import open_container, select_video_stream
from unbend.media.clips.decoding import Decoding
from unbend.media.clips.exemptions import CORRECTED_TAG
from unbend.media.clips.frames import parse_planar_format
from unbend.media.clips.mp4_metadata import MUXER_TEXT_TYPES, find_xmp, is_xmp_box
from unbend.media.clips.remux import find_timecode, is_chapter_track, is_encoding_tag

# Side data that describes the source's encoding, or that decoding has applied.
_ENCODING_SIDE_DATA = re.compile("SEI_UNREGISTERED|PANSCAN|GOP_TIMECODE|CPB_PROP|FRAME_CROP|FILM_GRAIN|PALETTE")
_SIDE_DATA_LABELS = {
    "MASTERING_DISPLAY_METADATA": "HDR10 mastering display",
    "CONTENT_LIGHT_LEVEL": "HDR10 light levels",
    "DOVI_CONF": "Dolby Vision data",
    "DOVI_METADATA": "Dolby Vision data",
    "DOVI_RPU_BUFFER": "Dolby Vision data",
    "DYNAMIC_HDR_PLUS": "HDR10+ data",
    "A53_CC": "closed captions",
    "ICC_PROFILE": "ICC profile",
    "DISPLAYMATRIX": "display matrix",
}
# Boxes that describe the file's structure or encoding, or whose content is compared as tags or side data.
_STRUCTURAL_BOXES = re.compile(
    rb"ftyp|styp|moov|free|skip|wide|sidx|mfra|mvhd|mvex|iods|trak|udta|tkhd|edts|tref|tapt|mdia|chpl|loci|name|hnti"
    rb"|...C|esds|glbl|btrt|pasp|clap|fiel|colr|amve|mdcv|clli|\xa9(nam|ART|alb|day|gen|xyz|des|mak|mod|cpy)",
    re.DOTALL,
)
_SPHERICAL_ITEMS = ("spherical", "sv3d box", "st3d box", "uuid box ffcc8263")
_CHROMA_LABELS = {"420": "4:2:0", "422": "4:2:2", "444": "4:4:4", "gbr": "RGB", "gray": "grey"}
_COLOUR_LABELS = {"colorspace": "matrix", "color_primaries": "primaries", "color_trc": "transfer"}


@dataclass(frozen=True)
class _StreamInfo:
    index: int
    type: str
    codec: str


@dataclass(frozen=True)
class _ClipContents:
    """A clip's contents. `streams` excludes the main video; `items` are labels of side data, boxes and chapters."""

    streams: list[_StreamInfo]
    items: list[str]
    tags: list[str]


def list_losses(source: Clip, output_path: Path, *, is_unchanged: bool = True) -> list[str]:
    """Return a note for each stream, video property, side data type, box or tag that `output_path` lacks.

    Spherical metadata is a loss only if the geometry `is_unchanged`.
    """
    output = read_clip(output_path, Decoding(salvage=True))  # Of a stream, it is only the prefix.
    source_contents, output_contents = _read_contents(source), _read_contents(output)
    missing = [item for item in source_contents.items if item not in output_contents.items]
    missing = [item for item in missing if is_unchanged or item not in _SPHERICAL_ITEMS]
    if tags := [tag for tag in source_contents.tags if tag not in output_contents.tags]:
        missing.append(f"tag{'s' * (len(tags) > 1)} {', '.join(tags)}")
    return [
        *_compare_video(source, output),
        *_compare_streams(source_contents.streams, output_contents.streams),
        *([f"{', '.join(missing)} not carried over"] if missing else []),
    ]


def _compare_video(source: Clip, output: Clip) -> Iterator[str]:
    chroma, bits = parse_planar_format(source.pixel_format)
    output_chroma, output_bits = parse_planar_format(output.pixel_format)
    if source.is_lossless and not output.is_lossless:
        yield f"lossless {source.codec} re-encoded as lossy {output.codec}"
    elif source.is_intra_only and not output.is_intra_only and not output.is_lossless:
        yield f"{source.codec} re-encoded as {output.codec}"
    if output_bits < bits:
        yield f"reduced from {bits} to {output_bits} bits"
    if chroma != "gray" and list(_CHROMA_LABELS).index(output_chroma) < list(_CHROMA_LABELS).index(chroma):
        yield f"{_CHROMA_LABELS[chroma]} converted to {_CHROMA_LABELS[output_chroma]}"
    for tag, label in _COLOUR_LABELS.items():
        if chroma != "gbr" and source.colour[tag] not in (2, output.colour[tag]):  # 2 is unspecified in H.273.
            yield f"colour {label} tag not carried over"


def _compare_streams(source: list[_StreamInfo], output: list[_StreamInfo]) -> Iterator[str]:
    """Yield a note for each dropped or re-encoded stream. The muxer preserves the stream order."""
    remaining = list(output)
    for stream in source:
        label = f"{'sound' if stream.type == 'audio' else stream.type} stream {stream.index} ({stream.codec})"
        match = next((other for other in remaining if other.type == stream.type), None)
        if match is None or (match.codec != stream.codec and stream.type != "audio"):
            yield f"{'cover image' if stream.type == 'cover' else label} not carried over"
            continue
        remaining.remove(match)
        if match.codec != stream.codec:
            yield f"{label} re-encoded as {match.codec}"


def _read_contents(clip: Clip) -> _ClipContents:
    root = read_boxes(clip.path) if clip.container in ("mp4", "mov") else Box(b"")
    entry_types = {index: _decode_type(entry) for index, entry in enumerate(get_sample_entries(root))}
    with open_container(clip.path) as container:
        video = select_video_stream(container)
        streams = [
            _describe_stream(stream, entry_types.get(stream.index))
            for stream in container.streams
            if stream is not video
            and entry_types.get(stream.index) != "tmcd"  # Compared as the timecode tag.
            and not is_chapter_track(stream, container)
        ]
        items = [
            *(
                _SIDE_DATA_LABELS.get(name, name.lower().replace("_", " "))
                for name in clip.side_data
                if not _ENCODING_SIDE_DATA.match(name)
            ),
            *["transparency"] * clip.has_alpha,
            *["video layers beyond the base layer"] * clip.is_multilayer,
            *["chapters"] * bool(container.chapters()),
            *_list_metadata_boxes(root, video.index),
        ]
        return _ClipContents(streams, list(dict.fromkeys(items)), _list_tags(container))


def _describe_stream(stream: Stream, entry_type: str | None) -> _StreamInfo:
    stream_type = "cover" if stream.disposition & Disposition.attached_pic else stream.type
    codec = stream.codec_context.codec.canonical_name if stream.codec_context else entry_type or stream.name
    return _StreamInfo(stream.index, stream_type, codec or "unknown codec")


def _list_tags(container: av.container.InputContainer) -> list[str]:
    """Return lower-case tag names at any level. FFmpeg repeats a localized tag with a language suffix."""
    tags = [container.metadata, {"timecode": find_timecode(container) or ""}]
    tags += [stream.metadata for stream in container.streams if stream.type not in ("attachment", "data")]
    names = (
        "title" if name == "name" else name.lower()
        for metadata in tags
        for name, value in metadata.items()
        if value.strip() not in ("", "und") and not (name[-4:-3] == "-" and name[:-4] in metadata)
    )
    return [
        name
        for name in dict.fromkeys(names)
        if name not in ("handler_name", CORRECTED_TAG.lower()) and not is_encoding_tag(name)
    ]


def _list_metadata_boxes(root: Box, video_index: int) -> Iterator[str]:
    if find_xmp(root):
        yield "XMP"
    entries = [parse_visual_entry(entry) for entry in get_sample_entries(root)[video_index : video_index + 1]]
    paths = [(), (b"moov",), (b"moov", b"udta"), (b"moov", b"trak"), (b"moov", b"trak", b"udta")]
    for parent in [*(box for path in paths for box in root.find_all(*path)), *entries]:
        for box in parent.children:
            has_tags = box.type in MUXER_TEXT_TYPES or (box.type == b"meta" and parent is not root)
            if not (has_tags or is_xmp_box(box) or _STRUCTURAL_BOXES.fullmatch(box.type)):
                yield f"{_decode_type(box)} box" + (f" {box.payload[:4].hex()}" if box.type == b"uuid" else "")


def _decode_type(box: Box) -> str:
    return "".join(character if character.isprintable() else "?" for character in box.type.decode("latin-1"))
