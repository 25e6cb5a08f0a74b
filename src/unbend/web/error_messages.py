"""Error messages in the terms of the HTTP API, which names a field in backticks where the command line names a flag."""

import re
from collections.abc import Mapping
from typing import Any

from unbend.options import FixClipOptions, list_options

_FIELD_BY_FLAG = {option.flag: option.name for option in list_options(FixClipOptions) if option.is_in_http}
_FLAG_PATTERN = re.compile(r"(?<= )--[a-z-]+")
_PYTHON_HINT_PATTERN = re.compile(r" \(in Python, (?:[^()]|\([^()]*\))*\)")
# By Pydantic's error type.
_REQUIREMENTS = {
    "float_parsing": "must be a number, such as 12.5",
    "finite_number": "must be a finite number",
    "int_parsing": "must be a whole number",
    "bool_parsing": "must be true or false",
    "extra_forbidden": "is not a setting",
}


def replace_flags(message: str) -> str:
    """Return `message` with HTTP field names in place of command-line flags, and without Python keywords."""
    return _FLAG_PATTERN.sub(
        lambda match: f"`{_FIELD_BY_FLAG[match[0]]}`" if match[0] in _FIELD_BY_FLAG else match[0],
        _PYTHON_HINT_PATTERN.sub("", message),
    )


def format_validation_error(error: Mapping[str, Any]) -> str:
    """Return one sentence for `error`, an item of Pydantic's `errors()`."""
    field_name = next(part for part in reversed(error["loc"]) if isinstance(part, str))
    requirement = _REQUIREMENTS.get(error["type"]) or re.sub(
        r"^\w+ should ", "must ", error["msg"].removeprefix("Value error, ")
    )
    return f"`{field_name}` {requirement}"
