"""Select one of a file's cameras by name."""

import re
from collections.abc import Collection

from unbend.camera_files.fields import format_names
from unbend.errors import UnbendError

NAME_OPTION = "--camera-name (in Python, name=)"


def match_names(names: Collection[str], query: str) -> list[str]:
    """Return the `names` that equal `query` or else contain all of its words. Raises if there are none."""
    words = _split_words(query)
    matches = (
        [name for name in names if name == query]
        or [name for name in names if _split_words(name) == words]
        or [name for name in names if set(words) <= set(_split_words(name))]
    )
    if not matches:
        closest = sorted(names, key=lambda name: -len(set(words) & set(_split_words(name))))
        raise UnbendError(f"has no camera or lens named {query!r}; the closest are {format_names(closest)}")
    return matches


def _split_words(name: str) -> list[str]:
    return re.findall(r"\d+(?:\.\d+)?|[^\W\d_]+", name.casefold())
