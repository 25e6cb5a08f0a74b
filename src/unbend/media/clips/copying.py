"""Copy a clip byte for byte when there is nothing to correct."""

import shutil
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import av

from unbend.media.clips import CLIP_SUFFIXES
from unbend.media.clips.clip import Clip, open_clip
from unbend.media.clips.encoding import CONTAINERS, Encoding
from unbend.media.clips.reading import decode_unconverted
from unbend.media.clips.streams import OutputStream
from unbend.media.files import stage_output_file


def can_copy_bitstream(clip: Clip, encoding: Encoding) -> bool:
    """Return whether `encoding` and the decoding options of `clip` allow its video to be copied without re-encoding."""
    is_same_codec = encoding.codec in ("auto", clip.codec) and encoding.quality is None
    return is_same_codec and clip.rate_origin != "option" and clip.intact_prefix is None


def is_source_format(clip: Clip, suffix: str) -> bool:
    """Return whether a copy of `clip` is a valid output with the file name `suffix`."""
    return suffix.lower() == clip.path.suffix.lower() or CONTAINERS.get(suffix.lower()) == clip.container


def get_copy_suffix(clip: Clip, encoding: Encoding, output_suffix: str) -> str | None:
    """Return the suffix for a copy of `clip`, or None if `encoding` forbids a copy or `output_suffix` is valid."""
    if not can_copy_bitstream(clip, encoding) or is_source_format(clip, output_suffix):
        return None
    if clip.path.suffix.lower() in CLIP_SUFFIXES:
        return clip.path.suffix
    return next((suffix for suffix, name in CONTAINERS.items() if name == clip.container), f".{clip.container}")


def copy_clip(
    clip: Clip,
    path: Path,
    *,
    overwrite: bool,
    on_frame: Callable[[av.VideoFrame], object],
    stream: OutputStream | None = None,
) -> int:
    """Decode `clip` to detect damage, copy it to `path` atomically or to `stream`, and return the frame count.

    `on_frame` is called with each frame. `overwrite` allows replacing an existing file.
    """
    frame_count = 0
    with ExitStack() as stack:
        if stream:
            file = stream.file
        else:
            file = stack.enter_context(stack.enter_context(stage_output_file(path, overwrite=overwrite)).open("wb"))
        with open_clip(clip, file.write) as container:
            for frame in decode_unconverted(container, clip, container.demux()):
                on_frame(frame)
                frame_count += 1
                file.flush()
        if clip.stream:
            clip.stream.copy_remainder(file)
        else:
            with clip.path.open("rb") as source:
                shutil.copyfileobj(source, file)
        file.flush()
    return frame_count
