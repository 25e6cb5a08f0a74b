"""Find the image that a COCO `file_name`, a YOLO file or a mask refers to."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path, PurePath, PureWindowsPath

from unbend.errors import UnbendError

_NAME_TAG = re.compile(r"[._-][^\W\d_][^\W_]*$")  # As in NAME_depth, NAME_gtFine_labelIds or NAME.jpg.

type Parts = tuple[str, ...]


class ImageIndex:
    """Images by the last components of their paths. `relative_paths` has each one's path below its input directory."""

    def __init__(self, relative_paths: Mapping[Path, PurePath], *, ignores_suffix: bool) -> None:
        self._ignores_suffix = ignores_suffix
        self._by_tail: defaultdict[Parts, list[Path]] = defaultdict(list)
        self._by_relative_path: defaultdict[Parts, list[Path]] = defaultdict(list)
        for path, relative_path in relative_paths.items():
            parts = self._split_path(path.absolute())
            for start in range(len(parts)):
                self._by_tail[parts[start:]].append(path)
            self._by_relative_path[self._split_path(relative_path)].append(path)

    def match_names(self, names: Iterable[str], *, allows_tags: bool = False) -> dict[str, Path | None]:
        """Return the image for each of `names`, or None. Raises `UnbendError` for a name that fits several.

        A name is the end of its image's path. If no name is, the names have a foreign prefix, such as another machine's
        directory, and only their ends must agree. `allows_tags` also accepts NAME_TAG and any prefix.
        """
        names = list(names)
        matches = {name: self._match_name(name, self._find_by_tail, allows_tags) for name in names}
        if allows_tags or not any(matches.values()):
            matches = {
                name: matches[name] or self._match_name(name, self._find_by_prefix, allows_tags) for name in names
            }
        return matches

    def _match_name(self, name: str, find_images: Callable[[Parts], list[Path]], allows_tags: bool) -> Path | None:
        parts = self._split_path(PureWindowsPath(name))  # It accepts both separators.
        while parts and not (paths := find_images(parts)):
            if not (allows_tags and _NAME_TAG.search(parts[-1])):
                return None
            parts = (*parts[:-1], _NAME_TAG.sub("", parts[-1]))
        if parts and len(paths) > 1:
            raise UnbendError(f"{name} could refer to {paths[0]} or {paths[1]}; process them separately")
        return paths[0] if parts else None

    def _find_by_tail(self, parts: Parts) -> list[Path]:
        return self._by_relative_path.get(parts) or self._by_tail.get(parts, [])

    def _find_by_prefix(self, parts: Parts) -> list[Path]:
        tails = [parts[start:] for start in range(1, len(parts))]
        return next(filter(None, map(self._find_by_tail, tails)), [])

    def _split_path(self, path: PurePath) -> Parts:
        """Return the components in NFC, since macOS decomposes accented names."""
        parts = (*path.parts[:-1], path.stem) if self._ignores_suffix else path.parts
        return tuple(unicodedata.normalize("NFC", part) for part in parts if part != "..")
