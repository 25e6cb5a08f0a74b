"""Input discovery: expand the command-line paths to a list of photos and clips."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from unbend.batch.names import is_own_output
from unbend.batch.receipts import JobJournal
from unbend.errors import UnbendError
from unbend.media import read_header
from unbend.media.clips import is_discoverable_clip
from unbend.media.formats import PHOTO_SUFFIXES, RAW_SUFFIXES


@dataclass(frozen=True, slots=True)
class Input:
    name: str  # As given on the command line.
    subdirectory: Path = Path()  # Relative to the given directory; the outputs preserve it.
    error_message: str | None = None  # Set for an empty or unreadable directory, and reported in input order.

    @property
    def path(self) -> Path:
        return Path(self.name)

    @property
    def size_bytes(self) -> int:
        try:
            return self.path.stat().st_size
        except OSError:
            return 0


def is_batch(names: Sequence[str]) -> bool:
    """Return whether `names` has several paths or a directory, regardless of the resulting file count."""
    return len(names) > 1 or any(map(os.path.isdir, names))


def find_inputs(names: Sequence[str], output: str | None = None, *, with_clips: bool = True) -> list[Input]:
    """Return an `Input` for each file in `names`, and for each photo or clip under each directory in `names`.

    The search skips unbend's own outputs, the directory `output` and, unless `with_clips`, clips.
    """
    inputs = []
    for name in names:
        if name and os.path.isdir(name):  # noqa: PTH112 - Path.is_dir raises without search permission.
            error_message = f"no photos{' or clips' * with_clips} in this directory"
            inputs += list(_walk_directory(name, output, with_clips)) or [Input(name, error_message=error_message)]
        else:
            inputs.append(Input(name))
    return inputs


def find_inputs_to_edit(names: Sequence[str], output: str | None, tag: str, *, with_clips: bool = True) -> list[Input]:
    """Return `find_inputs` without duplicates and previous outputs, for a command that writes NAME.TAG.EXT."""
    inputs = _remove_duplicates(find_inputs(names, output, with_clips=with_clips))
    return _remove_previous_outputs(inputs, names, output, tag)


def _remove_duplicates(inputs: Sequence[Input]) -> list[Input]:
    unique_inputs: dict[tuple[str, str], Input] = {}
    for item in inputs:
        unique_inputs.setdefault((os.path.realpath(item.path.parent), item.path.name), item)
    return list(unique_inputs.values())


def _remove_previous_outputs(inputs: list[Input], names: Sequence[str], output: str | None, tag: str) -> list[Input]:
    """Remove a previous run's outputs, which a shell glob matches (or whose directory it matches) in a rerun."""
    journal, input_names = JobJournal(), set(names)
    stems = {name.rpartition(".")[0] for name in names}
    output_directory = output and Path(os.path.realpath(output))

    def is_previous_output(item: Input) -> bool:
        if item.name in input_names:
            stem, is_tagged, _ = item.name.rpartition(f".{tag}.")
            is_at_output_path = bool(is_tagged) and stem in stems
        else:
            is_at_output_path = bool(
                output_directory and Path(os.path.realpath(item.name)).is_relative_to(output_directory)
            )
        return is_at_output_path and journal.find_job_digest(item.path) is not None

    return [item for item in inputs if not is_previous_output(item)] or inputs


def _is_photo(path: Path) -> bool:
    """Test the suffix, so that a corrupt photo is reported, and otherwise whether the header is readable."""
    if path.suffix.lower() in (*PHOTO_SUFFIXES, *RAW_SUFFIXES):
        return True
    try:
        read_header(path)
    except UnbendError:
        return False
    return True


def _walk_directory(root: str, output: str | None, with_clips: bool) -> Iterator[Input]:
    walk_errors: list[OSError] = []
    output_directory = output and os.path.realpath(output)
    for directory, subdirectories, file_names in os.walk(root, onerror=walk_errors.append):
        subdirectories[:] = sorted(
            name
            for name in subdirectories
            if not name.startswith(".") and os.path.realpath(Path(directory, name)) != output_directory
        )
        subdirectory = Path(directory).relative_to(root)
        for name in sorted(file_names):
            path = Path(directory, name)
            # Hidden files include the "._photo.jpg" AppleDouble files that macOS writes to memory cards.
            if (
                name[0] != "."
                and not is_own_output(name)
                and (_is_photo(path) or (with_clips and is_discoverable_clip(path)))
            ):
                yield Input(str(path), subdirectory)
    yield from (Input(error.filename, error_message=error.strerror) for error in walk_errors)
