"""Output path allocation, such that no output overwrites an input or another output."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from unbend.batch.inputs import Input, is_batch
from unbend.batch.names import build_mask_path, build_tagged_path
from unbend.errors import UnbendError
from unbend.media.clips import is_clip
from unbend.media.files import check_not_input, get_file_identity
from unbend.media.formats import PHOTO_SUFFIXES, Format, select_output_format
from unbend.rectify import Framing
from unbend.rectify.view_list import build_view_path


class OutputPaths:
    """The output paths of one run. Paths are reserved before processing, so that a conflict fails early."""

    def __init__(
        self,
        target: str | None,
        input_names: Sequence[str],
        inputs: Sequence[Input],
        dependencies: Iterable[Path | None] = (),
    ) -> None:
        """Record the files that must not be overwritten.

        Args:
            target: The output file or directory. None writes beside each input.
            input_names: The input paths as given on the command line.
            inputs: The files that they expand to.
            dependencies: Other files that the run reads.
        """
        self._target = Path(target) if target else None
        self._is_directory = target is not None and (
            target.endswith(("/", os.sep)) or is_batch(input_names) or is_batch([target])
        )
        self._input_file_ids = {get_file_identity(item.path) for item in inputs} | {
            get_file_identity(path) for path in dependencies if path
        }
        self._inputs_by_stem: defaultdict[Path, list[Path]] = defaultdict(list)
        for item in inputs:
            self._inputs_by_stem[item.path.parent / item.path.stem].append(item.path)
        self._owners: dict[str, Input] = {}

    def reserve_path(
        self, item: Input, tag: str, suffix: str, *, always_tag: bool = False, view: Framing | None = None
    ) -> Path:
        """Reserve and return NAME.TAG.EXT beside `item`, NAME.EXT in the target directory, or the target file.

        With `always_tag`, a name in the target directory keeps the tag. The angles of `view`, which is one of several,
        precede the suffix. A conflict raises `UnbendError`.
        """
        path = self._select_path(item, tag, suffix, always_tag)
        return self.register_path(item, build_view_path(path, view) if view else path)

    def _select_path(self, item: Input, tag: str, suffix: str, always_tag: bool) -> Path:
        source = item.path
        if self._needs_source_suffix(source, suffix):
            source = source.with_name(source.name + suffix)
        default_path = build_tagged_path(source, tag, suffix)
        if self._target is None:
            return default_path
        if self._is_directory:
            return self._target / item.subdirectory / (default_path.name if always_tag else source.stem + suffix)
        if not self._target.suffix:
            raise UnbendError(f"{self._target}: add a suffix, such as {suffix}, for a file, or a / for a directory")
        return self._target

    def reserve_photo_paths(
        self,
        item: Input,
        tag: str,
        suffix: str,
        *,
        always_tag: bool = False,
        with_mask: bool = False,
        source_format: Format | None = None,
        view: Framing | None = None,
    ) -> tuple[Path, ...]:
        """Reserve and return a photo's path and, if `with_mask`, its mask's. `source_format` is the input's format."""
        path = self.reserve_path(item, tag, suffix, always_tag=always_tag, view=view)
        select_output_format(path, source_format)
        return (path, self.register_path(item, build_mask_path(path))) if with_mask else (path,)

    def reserve_copy_paths(self, item: Input, tag: str, suffix: str, outputs: Sequence[Path]) -> tuple[Path, ...]:
        """Reserve the paths that replace `outputs` (a photo and its mask, if any) if `item` is copied with `suffix`.

        Return () if they equal `outputs`, if the target is a file, or if one is an input or another output.
        """
        if outputs[0].suffix == suffix or (self._target and not self._is_directory):
            return ()
        try:
            path = self.reserve_path(item, tag, suffix)
            return (path, *(self.register_path(item, build_mask_path(path)) for _ in outputs[1:]))
        except UnbendError:
            return ()

    def _needs_source_suffix(self, source: Path, suffix: str) -> bool:
        """Return whether a converted file, such as the proxy NAME.LRF beside NAME.MP4, collides with a sibling."""
        if source.suffix.lower() in (suffix.lower(), *PHOTO_SUFFIXES):
            return False
        siblings = self._inputs_by_stem[source.parent / source.stem]
        return any(sibling != source and is_clip(sibling) == is_clip(source) for sibling in siblings)

    def register_path(self, item: Input, path: Path) -> Path:
        """Reserve and return `path` for `item`. Raises `UnbendError` if it is an input or another output."""
        check_not_input(path, self._input_file_ids)
        real_path = os.path.realpath(path)
        if owner := self._owners.get(real_path):
            raise UnbendError(f"{path} is already the output of {owner.name}; rename one, or process them separately")
        self._owners[real_path] = item
        return path
