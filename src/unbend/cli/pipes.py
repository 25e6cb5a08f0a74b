"""`-` as the input and as the output: standard input and standard output.

A photo passes through temporary files, so that each command runs unchanged. So does a clip, unless `fix` writes one
view of it.
"""

import argparse
import json
import os
import re
import shutil
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout, suppress
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from unbend.cli.console import alias_names, get_stdin, print_lines
from unbend.cli.startup import load_libraries
from unbend.errors import UnbendError, prefix_errors
from unbend.options import FixClipOptions, select_values

if TYPE_CHECKING:
    from unbend.media.clips.streams import InputStream

PIPE = "-"
_STDIN_STEM = "stdin"


def run_with_pipes(arguments: argparse.Namespace, run_command: Callable[[argparse.Namespace], int]) -> int:
    """Run `run_command`, with standard input and output in place of each `-` in `arguments`."""
    reads_stdin = PIPE in getattr(arguments, "inputs", ())
    if reads_stdin and not arguments.output and getattr(arguments, "export", True):
        arguments.output = PIPE
    writes_stdout = hasattr(arguments, "inputs") and arguments.output == PIPE
    if getattr(arguments, "output_format", None) and not writes_stdout:
        raise UnbendError("--output-format is for `-o -`; a file's suffix selects its format")
    if not (reads_stdin or writes_stdout):
        return run_command(arguments)
    load_libraries(needs_calibration=False, needs_fill=False)
    _check_arguments(arguments, reads_stdin, writes_stdout)
    from unbend.cli.batch import interrupt_on_sigterm

    with ExitStack() as stack:
        stack.enter_context(interrupt_on_sigterm())
        stack.enter_context(_unwrap_broken_pipe())
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="unbend-")))
        stdout = sys.stdout.buffer if writes_stdout else None
        if stdout:
            stack.enter_context(redirect_stdout(sys.stderr))
        stem = _STDIN_STEM if reads_stdin else Path(arguments.inputs[0]).stem
        stems = "|".join(map(re.escape, (stem, json.dumps(stem)[1:-1], "stdout")))
        stack.enter_context(alias_names(rf"{re.escape(str(directory))}/(out/)?({stems})(\.\w+)*", PIPE))
        return _run_in_directory(arguments, run_command, directory, stdout)


def _check_arguments(arguments: argparse.Namespace, reads_stdin: bool, writes_stdout: bool) -> None:
    from unbend.media.files import check_not_input

    is_one_camera = hasattr(arguments, "export") and arguments.shared and not reads_stdin
    if not is_one_camera and (len(arguments.inputs) > 1 or (not reads_stdin and Path(arguments.inputs[0]).is_dir())):
        raise UnbendError("a pipe carries one file, so `-` and `-o -` need exactly one input, and no directory")
    for name in "scheduler", "labels", "masks", *["save_mask"] * writes_stdout:
        if getattr(arguments, name, None):
            raise UnbendError(f"--{name.replace('_', '-')} needs files, not `-`")
    if reads_stdin and arguments.output and not writes_stdout:
        with suppress(OSError):  # A replaced `sys.stdin` may have no descriptor.
            status = os.fstat(get_stdin().fileno())
            check_not_input(Path(arguments.output), [(status.st_dev, status.st_ino)])
    is_binary = getattr(arguments, "export", "stmap") == "stmap"
    if writes_stdout and (sys.stdout is None or (is_binary and sys.stdout.isatty())):
        raise UnbendError("standard output is a terminal or closed; redirect it, or give -o FILE")
    if writes_stdout and getattr(arguments, "export", None) == "ffmpeg":
        raise UnbendError("--export ffmpeg writes several files, so it needs -o DIRECTORY, not `-`")


def _run_in_directory(
    arguments: argparse.Namespace,
    run_command: Callable[[argparse.Namespace], int],
    directory: Path,
    stdout: BinaryIO | None,
) -> int:
    from unbend.media.clips import is_clip
    from unbend.media.clips.streams import InputStream
    from unbend.media.spooling import spool_photo
    from unbend.rectify.view_list import list_framings

    view_count = len(list_framings(vars(arguments)))
    if stdout and view_count > 1:
        raise UnbendError(f"standard output carries one file, not {view_count} views; give -o DIRECTORY")
    fixes_clips = hasattr(arguments, "codec") and view_count == 1
    if arguments.inputs == [PIPE]:
        with prefix_errors(PIPE):
            stream = InputStream(get_stdin(), directory / _STDIN_STEM)
            is_photo = spool_photo(stream)
        if not is_photo and fixes_clips:
            return _fix_clip(arguments, stream, stdout)
        if not is_photo:
            _spool_clip(stream)
        arguments.inputs = [str(stream.path)]
    elif fixes_clips and is_clip(Path(arguments.inputs[0])):
        return _fix_clip(arguments, arguments.inputs[0], stdout)
    if not stdout:
        return run_command(arguments)
    suffix = getattr(arguments, "output_format", None)
    arguments.output = f"{directory}/out/{f'stdout.{suffix}' if suffix else ''}"
    status = run_command(arguments)
    for path in directory.glob("out/*"):
        with prefix_errors("standard output"), path.open("rb") as file:
            shutil.copyfileobj(file, stdout)
            stdout.flush()
    return status


def _spool_clip(stream: InputStream) -> None:
    from unbend.media.clips.decoding import Decoding
    from unbend.media.clips.probing import read_stream_clip

    with prefix_errors(PIPE):
        read_stream_clip(stream, Decoding(), is_single_pass=False)


def _fix_clip(arguments: argparse.Namespace, source: InputStream | str, stdout: BinaryIO | None) -> int:
    from unbend.api.clips import fix_clip
    from unbend.batch.reports import FixReport

    if arguments.save_mask:
        raise UnbendError("--save-mask is for photos; --no-fill shows a clip's border in black")
    if arguments.shared and arguments.camera:
        raise UnbendError("--shared with --camera needs a clip's path, not `-`")
    name = arguments.inputs[0]
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # The summary has the same notes.
        result = fix_clip(
            source,  # type: ignore[arg-type]
            stdout or arguments.output,
            overwrite=arguments.overwrite,
            output_format=arguments.output_format,
            **select_values(FixClipOptions, vars(arguments)),
        )
    report = FixReport("; ".join([result.describe(), *result.camera_notes]), result.camera, result.output_camera)
    print_lines(
        json.dumps(report.to_json(name, result.path)) if arguments.json else f"{name} -> {result.path}: {report}"
    )
    return 0


@contextmanager
def _unwrap_broken_pipe() -> Iterator[None]:
    """Re-raise the BrokenPipeError behind an `UnbendError`, so that the command ends silently."""
    try:
        yield
    except UnbendError as error:
        cause: BaseException | None = error
        while cause := cause and cause.__cause__:
            if isinstance(cause, BrokenPipeError):
                raise cause from None
        raise
