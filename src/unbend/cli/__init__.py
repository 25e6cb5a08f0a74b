"""The command-line interface.

A command is a module with `register_command(commands)`, which adds a parser whose `run_command` default takes the
parsed arguments and returns the exit status. It imports the pipeline in that function, so that `--help` is fast.
"""

import argparse
import atexit
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from itertools import takewhile
from typing import NoReturn

from unbend.cli import calibrate, convert, fill, fix, serve, training
from unbend.cli.console import print_error, print_lines
from unbend.cli.log_handler import log_to_stderr
from unbend.cli.options import bind_implicit_values
from unbend.errors import ForcedInterrupt, UnbendError

COMMANDS = (fix, calibrate, fill, convert, serve, training)
_EXIT_USAGE = 2  # The same as argparse's.
_EXIT_INTERRUPTED, _EXIT_BROKEN_PIPE = 130, 141  # As a shell reports SIGINT and SIGPIPE.


class _VersionAction(argparse.Action):
    """Reads the version lazily. argparse's action needs it in advance, which would slow every start-up."""

    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print_lines(f"unbend {version('unbend')}")
        parser.exit()


def build_parser() -> argparse.ArgumentParser:
    """Return the argument parser, with a subparser for each command."""
    parser = argparse.ArgumentParser(
        prog="unbend",
        description="Straighten wide-angle and fisheye photos from an unknown camera, and paint the border in.",
        epilog="Start with: unbend fix photo.jpg",
    )
    parser.add_argument("--version", action=_VersionAction, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for command in COMMANDS:
        command.register_command(commands)
    return parser


def run_program() -> NoReturn:
    """Run `main` as the whole process. A success skips the interpreter's teardown, which only frees memory."""
    status = None

    def exit_early() -> None:
        with suppress(OSError, ValueError, AttributeError):  # The normal exit handles a closed or failing stream.
            if status == 0:
                sys.stdout.flush()
                sys.stderr.flush()
                os._exit(0)

    atexit.register(exit_early)  # It runs after the threads have ended, and after the libraries' own handlers.
    status = main()
    sys.exit(status)


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command in `argv` (default: `sys.argv[1:]`) and return its exit status."""
    tokens = sys.argv[1:] if argv is None else list(argv)
    # A shell glob may expand to -out.jpg, which would be parsed as `-o ut.jpg`.
    for token in takewhile("--".__ne__, tokens):
        if token != "-" and token.startswith("-") and os.path.lexists(token):
            print_error(f"{token}: its name looks like an option; give it as ./{token}")
            return _EXIT_USAGE
    arguments = build_parser().parse_args(bind_implicit_values(tokens))
    try:
        with log_to_stderr():
            if "-" in tokens or "-o-" in tokens or "--output=-" in tokens or getattr(arguments, "output_format", None):
                from unbend.cli.pipes import run_with_pipes

                return run_with_pipes(arguments, arguments.run_command)
            return arguments.run_command(arguments)
    except UnbendError as error:
        print_error(str(error))
        return 1
    except KeyboardInterrupt as interruption:
        print_error("interrupted")
        if isinstance(interruption, ForcedInterrupt):
            os._exit(_EXIT_INTERRUPTED)
        return _EXIT_INTERRUPTED
    except BrokenPipeError:
        # Python flushes standard output on exit, and would fail there again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _EXIT_BROKEN_PIPE
