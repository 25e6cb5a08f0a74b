"""Parse YAML, including OpenCV's dialect, to dicts, lists and strings. Nothing in a file is executed."""

import re
from typing import Any

import yaml

from unbend.camera_files.syntax import build_encoding_error, build_unique_dict
from unbend.errors import UnbendError

# PyYAML takes seconds a megabyte. OpenCV's sample, with all its chessboard corners, writes a tenth of this.
# An alias counts as its expanded text, since aliases of aliases grow exponentially.
MAX_YAML_CHARACTERS = 2_000_000
# PyYAML's time grows with the square of the nesting. A camera file has four levels.
MAX_YAML_DEPTH = 32


def parse_yaml(data: bytes) -> list[Any]:
    """Return the non-empty documents of `data`. All scalars are strings."""
    _check_yaml_length(len(data) // 2)  # Before decoding; UTF-16 has two bytes a character.
    try:
        text = yaml.reader.Reader(data).prefix(len(data)).strip("\ufeff\0")
    except yaml.reader.ReaderError as error:
        raise build_encoding_error(error.position) from error
    _check_yaml_length(len(text))
    text = "\n".join(text.splitlines())
    has_tabs = bool(re.search(r"(?m)^ *\t", text))
    # OpenCV's dialect: a "%YAML:1.0" line that may lack its "---", and no need of a space after a key.
    text = re.sub(r"(?m)^%YAML.*$", "", text.expandtabs(4).replace("\xa0", " "))
    text = re.sub(r"(?m)^( *[A-Za-z_][\w.]*):(?=\S)", r"\1: ", text)
    try:
        return [document for document in yaml.load_all(text, _TaglessLoader) if document]
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        remedy = "; indent it with spaces, not tabs" if has_tabs else ""
        raise UnbendError(f"not valid YAML ({line}{error.problem}){remedy}") from error
    except (yaml.YAMLError, ValueError, OverflowError) as error:
        raise UnbendError("not a camera file: it is not readable as text") from error


def _check_yaml_length(character_count: int) -> None:
    if character_count > MAX_YAML_CHARACTERS:
        limit = f"{MAX_YAML_CHARACTERS // 10**6} MB"
        raise UnbendError(f"too large for a camera file: the limit for YAML is {limit}, with its aliases expanded")


class _TaglessLoader(yaml.BaseLoader):
    """Ignores every tag, so `!!opencv-matrix` loads and `!!python/object` builds nothing. Scalars stay strings."""

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self.depth, self.character_count = 0, len(text)
        self.lengths: dict[yaml.Node, int] = {}

    def compose_node(self, parent: Any, index: Any) -> Any:
        is_alias, initial_count = self.check_event(yaml.AliasEvent), self.character_count
        self.depth += 1
        if self.depth > MAX_YAML_DEPTH:
            raise UnbendError(f"its YAML has more than {MAX_YAML_DEPTH} levels")
        node: Any = super().compose_node(parent, index)
        self.depth -= 1
        if is_alias:
            self.character_count += self.lengths.get(node, MAX_YAML_CHARACTERS)  # A recursive alias expands infinitely.
            _check_yaml_length(self.character_count)
        else:
            self.lengths[node] = node.end_mark.index - node.start_mark.index + self.character_count - initial_count
        return node

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        mapping = build_unique_dict((str(key), value) for key, value in self.construct_pairs(node, deep=True))
        inherited = mapping.pop("<<", None)
        return inherited | mapping if isinstance(inherited, dict) else mapping
