"""Typed access to a parsed file's values, with errors that name the field."""

import re
import reprlib
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from unbend.camera_files.syntax import split_numbers
from unbend.errors import UnbendError

_NUMBER = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?", re.ASCII)
# No camera parameter approaches this, and its powers stay finite.
_MAX_MAGNITUDE = 1e12
_MAX_LISTED_NAMES = 12


@dataclass(frozen=True)
class Field:
    """A value and its path in the file. Key lookup ignores case and separators. YAML and XML scalars are strings."""

    value: Any
    path: str = ""

    def __bool__(self) -> bool:
        return self.value is not None and self.value not in ("", "null", "~")

    def __getitem__(self, keys: str | tuple[str, ...]) -> Field:
        """Return the child under any of the synonymous `keys`, or a falsy field if there is none."""
        keys = (keys,) if isinstance(keys, str) else keys
        matches = [child for key in keys for child in self._children_by_normalized_key.get(normalize_key(key), [])]
        if any(child.value != matches[0].value for child in matches[1:]):
            raise UnbendError(f"{' and '.join(repr(child.path) for child in matches)} have different values; keep one")
        return matches[0] if matches else self._make_child(keys[0], None)

    @cached_property
    def children(self) -> dict[str, Field]:
        pairs = self.value.items() if isinstance(self.value, dict) else ()
        return {key: self._make_child(key, value) for key, value in pairs}

    def make_error(self, problem: str) -> UnbendError:
        """Return an error that prefixes `problem` with the path, or that reports the field as missing."""
        return UnbendError(f"{self.path!r} {problem}" if self else f"{self.path!r} is missing")

    def parse_number(self, default: float | None = None) -> float:
        if not self and default is not None:
            return default
        value = self.value
        if isinstance(value, str) and _NUMBER.fullmatch(value.strip()):
            value = float(value)
        if isinstance(value, bool) or not isinstance(value, int | float) or not abs(value) < _MAX_MAGNITUDE:
            raise UnbendError(
                f"{self.path!r} must be a finite number, such as 1.5, not {reprlib.repr(self.value)}"
                if self
                else f"{self.path!r} is missing"
            )
        return float(value)

    def parse_positive(self) -> float:
        if (number := self.parse_number()) < 1 / _MAX_MAGNITUDE:
            raise self.make_error(f"must be above 0, not {number:g}")
        return number

    def parse_dimension(self) -> int:
        if not (number := self.parse_positive()).is_integer():
            raise self.make_error(f"must be an integer number of pixels, not {number}")
        return int(number)

    def list_items(self, *counts: int) -> list[Field]:
        """Return the elements of a list, list of rows or {rows, cols, data} matrix, in row-major order.

        If `counts` are given, the number of elements must be one of them.
        """
        values = self["data"].value if isinstance(self.value, dict) else self.value
        if isinstance(values, str):
            values = split_numbers(values)
        if not isinstance(values, list):
            raise self.make_error("must be a list of numbers")
        flat = [value for row in values for value in (row if isinstance(row, list) else [row])]
        if self["rows"] and self["cols"] and self["rows"].parse_number() * self["cols"].parse_number() != len(flat):
            raise self.make_error(f"has {len(flat)} numbers, which does not match its rows and cols")
        if counts and len(flat) not in counts:
            raise self.make_error(f"has {len(flat)} numbers, not {' or '.join(map(str, counts))}")
        return [Field(value, f"{self.path}[{index}]") for index, value in enumerate(flat)]

    def parse_numbers(self, *counts: int) -> list[float]:
        return [item.parse_number() for item in self.list_items(*counts)]

    def parse_choice(self, choices: Collection[str]) -> str:
        """Return the member of `choices` that matches the value, ignoring case and separators."""
        for choice in choices:
            if isinstance(self.value, str) and normalize_key(self.value) == normalize_key(choice):
                return choice
        raise self.make_error(
            f"is {reprlib.repr(self.value)}, which is not supported; unbend reads {', '.join(choices)}"
        )

    def parse_bool(self) -> bool:
        text = str(self.value).strip().lower().removesuffix(".0") if self else "0"
        if text not in ("0", "false", "no", "1", "true", "yes"):
            raise self.make_error("must be true or false, 1 or 0")
        return text in ("1", "true", "yes")

    def _make_child(self, key: str, value: Any) -> Field:
        return Field(value, f"{self.path}.{key}" if self.path else key)

    @cached_property
    def _children_by_normalized_key(self) -> dict[str, list[Field]]:
        groups: dict[str, list[Field]] = {}
        for key, child in self.children.items():
            groups.setdefault(normalize_key(key), []).append(child)
        return groups


def normalize_key(key: str) -> str:
    """Return `key` in lower case without separators, so that camera_matrix and "Camera Matrix" compare equal."""
    return re.sub(r"[\s_-]", "", key.lower())


def format_names(names: Iterable[str]) -> str:
    """Return `names` quoted and comma-separated for an error message, truncated if there are many."""
    quoted = [repr(name) for name in names]
    omitted_count = len(quoted) - _MAX_LISTED_NAMES
    return ", ".join(quoted[:_MAX_LISTED_NAMES]) + (f" and {omitted_count} more" if omitted_count > 0 else "")
