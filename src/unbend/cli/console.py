"""Standard streams: results go to standard output; progress, warnings and errors to standard error."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO, TextIO

from unbend.errors import UnbendError

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")
_aliases: dict[str, str] = {}


def get_stdin() -> BinaryIO:
    """Return standard input as bytes. Raises `UnbendError` for a terminal, where reading would only block."""
    if sys.stdin is None or sys.stdin.isatty():
        raise UnbendError("-: standard input is a terminal or closed; pipe or redirect a file into it")
    return sys.stdin.buffer


def print_lines(*lines: str) -> None:
    """Print `lines` to standard output."""
    try:
        _write_lines(sys.stdout, lines)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise UnbendError(f"standard output: {error.strerror}") from error


def print_error(message: str, *details: str) -> None:
    """Print `message`, prefixed with the program name, and the indented `details` to standard error."""
    _write_lines(sys.stderr, (f"unbend: {message}", *(f"  {detail}" for detail in details)))


def escape_unprintable(text: str, stream: TextIO) -> str:
    """Escape control characters and what `stream` cannot encode. A file name may contain both."""
    encoding = stream.encoding or "utf-8"
    text = _CONTROL_CHARACTERS.sub(lambda match: ascii(match[0])[1:-1], text)
    return text.encode(encoding, "backslashreplace").decode(encoding)


@contextmanager
def alias_names(pattern: str, alias: str) -> Iterator[None]:
    """Print `alias` for each match of the regular expression `pattern`, in lines and in a raised `UnbendError`."""
    _aliases[pattern] = alias
    try:
        yield
    except UnbendError as error:
        raise UnbendError(re.sub(pattern, alias, str(error))) from error
    finally:
        del _aliases[pattern]


def _write_lines(stream: TextIO, lines: tuple[str, ...]) -> None:
    for pattern, alias in _aliases.items():
        lines = tuple(re.sub(pattern, alias, line) for line in lines)
    print("\n".join(escape_unprintable(line, stream) for line in lines), file=stream, flush=True)
