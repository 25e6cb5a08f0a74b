"""Options of the commands that sample from directories of panoramas and photos."""

import argparse
from collections.abc import Callable
from pathlib import Path

from unbend.cli import options

# Sources are read at 2,048 px, so a larger view adds no detail; a smaller one is too small for line detection.
_SIDE_RANGE_PX = (64, 2048)


def add_command(
    commands: options.Commands, name: str, summary: str, run_command: Callable[[argparse.Namespace], int]
) -> argparse.ArgumentParser:
    """Add a command with --panoramas and --photos, which `run_command` executes, and return its parser."""
    parser = commands.add_parser(name, help=summary, description=f"{summary.capitalize()}.", allow_abbrev=False)
    for flag, contents in (("--panoramas", "level equirectangular panoramas"), ("--photos", "undistorted photos")):
        parser.add_argument(
            flag, type=Path, action="append", default=[], metavar="DIRECTORY", help=f"{contents}; may be repeated"
        )
    parser.set_defaults(run_command=run_command)
    return parser


def add_sampling_options(parser: argparse.ArgumentParser, count_help: str, side_help: str) -> None:
    """Add --count, --seed, --side and --split. `count_help` and `side_help` state the command's defaults."""
    parser.add_argument("--count", type=make_integer_parser(1), metavar="N", help=count_help)
    parser.add_argument(
        "--seed", type=make_integer_parser(0), default=0, metavar="N", help="random seed of the samples"
    )
    parser.add_argument(
        "--side", type=make_integer_parser(*_SIDE_RANGE_PX), metavar="PX", help=f"long side; {side_help}"
    )
    parser.add_argument(
        "--split",
        choices=("all", "train", "validation"),
        default="all",
        help="use only the locations in `train`'s training split, or those in its validation split",
    )


def make_integer_parser(minimum: int, maximum: int = 2**31 - 1) -> Callable[[str], int]:
    """Return an argparse type that accepts the integers from `minimum` to `maximum`, inclusive."""

    def parse_integer(text: str) -> int:
        if not (text.isdecimal() and minimum <= int(text) <= maximum):
            raise argparse.ArgumentTypeError(f"must be an integer from {minimum} to {maximum}, not {text!r}")
        return int(text)

    return parse_integer
