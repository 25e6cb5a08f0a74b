"""The Python API for clips: `fix_clip` and `fix_clip_views`."""

import os
import warnings
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO, Unpack

from unbend.api.keywords import check_keywords, document_keywords
from unbend.batch.names import UNBENT, build_tagged_path
from unbend.errors import UnbendError, prefix_errors
from unbend.filling import select_filling
from unbend.media.clips.clip import Clip, read_clip
from unbend.media.clips.copying import get_copy_suffix
from unbend.media.clips.decoding import Decoding, parse_frame_rate
from unbend.media.clips.encoding import Encoding
from unbend.media.clips.probing import read_stream_clip, select_stream_suffix
from unbend.media.clips.remux import select_output_suffix
from unbend.media.clips.streams import InputStream, OutputStream
from unbend.options import (
    FilePath,
    FixClipOptions,
    select_values,
)
from unbend.pipeline import clip as pipeline
from unbend.pipeline.request import CameraRequest
from unbend.rectify import Framing
from unbend.rectify.view_list import build_view_path, list_framings
from unbend.runtime.progress import Progress, ignore_progress
from unbend.video.stabilization.strength import validate_strength

_STREAM_NAME = "-"


@document_keywords(FixClipOptions)
def fix_clip(
    source: FilePath | BinaryIO,
    output: FilePath | BinaryIO | None = None,
    *,
    output_format: str | None = None,
    overwrite: bool = False,
    progress: Progress = ignore_progress,
    **options: Unpack[FixClipOptions],
) -> pipeline.ClipResult:
    """Straighten a clip. The options are those of `unbend fix`.

    Args:
        source: The clip's path, or a binary stream, which need not seek.
        output: The output path, by default NAME.unbent.EXT beside `source`, or a binary stream.
        output_format: The container of an output stream, such as "mkv" or "ts". By default the source's.
        overwrite: Whether to replace an existing output.
        progress: Called at every frame with the step and the completed fraction. If it raises, no file is left.

    Returns:
        A `ClipResult`, with the output's `path`, `frame_count` and `notes`.
    """
    check_keywords("fix_clip", FixClipOptions, options)
    values = select_values(FixClipOptions, options)
    framing, filling = Framing.from_options(values), select_filling(values)
    encoding = Encoding(values["codec"], values["quality"])
    decoding = Decoding(parse_frame_rate(values["frame_rate"]), values["salvage"])
    stabilize = validate_strength(values["stabilize"])
    request = CameraRequest.from_options(values)
    is_path, writes_stream = isinstance(source, str | os.PathLike), hasattr(output, "write")
    with ExitStack() as stack, prefix_errors(Path(source) if isinstance(source, str | os.PathLike) else _STREAM_NAME):
        if not (is_path or output):
            raise UnbendError("a stream has no name, so `output` is required")
        if output_format and not writes_stream:
            raise UnbendError("output_format is for an output stream; a file's suffix selects its format")
        needs_directory = writes_stream or not is_path
        directory = Path(stack.enter_context(TemporaryDirectory(prefix="unbend-")) if needs_directory else "")
        if isinstance(source, str | os.PathLike):
            clip = read_clip(Path(source), decoding)
        else:
            input_stream = source if isinstance(source, InputStream) else InputStream(source, directory / "stdin")
            is_single_pass = pipeline.is_single_pass(request, framing, decoding, stabilize)
            clip = read_stream_clip(input_stream, decoding, is_single_pass=is_single_pass)
        stream, copy_suffix = None, None
        if output is None or isinstance(output, str | os.PathLike):
            target, copy_suffix = _select_output_path(clip, encoding, output, is_path)
        else:
            suffix = f".{output_format}" if output_format else select_stream_suffix(clip, encoding)
            stream = OutputStream(output, target := directory / f"stdout{suffix}")
        result = pipeline.fix_clip(
            clip,
            target,
            request,
            framing,
            filling,
            encoding,
            decoding=decoding,
            stabilize=stabilize,
            copy_suffix=copy_suffix,
            overwrite=overwrite,
            stream=stream,
            progress=progress,
        )
    for note in result.camera_notes:
        warnings.warn(note, stacklevel=2)
    return replace(result, path=Path(_STREAM_NAME)) if stream else result


@document_keywords(FixClipOptions)
def fix_clip_views(
    source: FilePath,
    output: FilePath | None = None,
    *,
    overwrite: bool = False,
    progress: Progress = ignore_progress,
    **options: Any,
) -> list[pipeline.ClipResult]:
    """Return the result of `fix_clip` for each view. `yaw_deg`, `pitch_deg` and `roll_deg` may have a value per view.

    With several views, each one's angles precede the suffix of `output`, as in NAME.unbent.yaw90.mp4.
    """

    check_keywords("fix_clip_views", FixClipOptions, options)
    values = select_values(FixClipOptions, options)
    framings, request = list_framings(values), CameraRequest.from_options(values)
    filling, stabilize = select_filling(values), validate_strength(values["stabilize"])
    encoding = Encoding(values["codec"], values["quality"])
    decoding = Decoding(parse_frame_rate(values["frame_rate"]), values["salvage"])
    with prefix_errors(Path(source)):
        clip = read_clip(Path(source), decoding)
        path = Path(output or build_tagged_path(clip.path, UNBENT, select_output_suffix(clip, encoding)))
        paths = [build_view_path(path, framing) for framing in framings] if len(framings) > 1 else [path]
        results = pipeline.fix_clip_views(
            clip,
            paths,
            request,
            framings,
            filling,
            encoding,
            decoding=decoding,
            stabilize=stabilize,
            overwrite=overwrite,
            progress=progress,
        )
    for note in results[0].camera_notes:
        warnings.warn(note, stacklevel=2)
    return results


def _select_output_path(
    clip: Clip, encoding: Encoding, output: FilePath | None, has_source_path: bool
) -> tuple[Path, str | None]:
    """Return the output path, and the suffix of a copy if that may differ. A stream's output may be a directory."""
    is_directory = output and not has_source_path and (os.fspath(output).endswith(os.sep) or Path(output).is_dir())
    if output and not is_directory:
        return Path(output), None
    suffix = select_output_suffix(clip, encoding)
    path = Path(output, clip.path.stem + suffix) if output else build_tagged_path(clip.path, UNBENT, suffix)
    return path, get_copy_suffix(clip, encoding, suffix)
