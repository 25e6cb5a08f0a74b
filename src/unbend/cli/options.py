"""Flags that several commands share. Those that the Python and HTTP APIs also have derive from `unbend.options`."""

import argparse
import re
from collections.abc import Callable, Container
from itertools import pairwise, takewhile
from typing import Any

from unbend.errors import UnbendError
from unbend.options import CalibrationOptions, CameraHintOptions, FixClipOptions, SynthesisOptions, list_options

EXPORT_FORMATS = ("opencv", "colmap", "ros", "kalibr", "nerfstudio", "gyroflow", "lensfun", "stmap", "ffmpeg", "unbend")

type Commands = argparse._SubParsersAction[argparse.ArgumentParser]


class _ExtendValues(argparse.Action):
    """Collects the values of a repeated flag: one as itself, and several as a tuple."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: str | None = None) -> None:
        previous = getattr(namespace, self.dest)
        if previous is not None:
            values = (*previous, *values) if isinstance(previous, tuple) else (previous, *values)
        setattr(namespace, self.dest, values if len(values) > 1 else values[0])


def add_options(parser: argparse._ActionsContainer, group: type, only: Container[str] | None = None) -> None:
    """Add a flag for each option of `group`, or for those whose keyword is in `only`. Its `dest` is the keyword."""
    for option in list_options(group):
        if only is not None and option.keyword not in only:
            continue
        arguments: dict[str, Any] = {"dest": option.keyword, "default": option.default, "help": option.help}
        if option.value_type is bool:
            arguments["action"] = "store_false" if option.default else "store_true"
        elif option.choices:
            arguments |= {"type": type(option.choices[0]), "choices": option.choices}
        else:
            arguments |= {
                "type": _adapt_parser(option.parse) if option.parse else option.value_type,
                "metavar": option.metavar,
            }
        if option.is_repeatable:
            arguments |= {"action": _ExtendValues, "type": _parse_numbers, "metavar": f"{option.metavar}[,...]"}
        if option.implicit is not None:
            arguments |= {"nargs": "?", "const": option.implicit}
        parser.add_argument(option.flag, **arguments)


def bind_implicit_values(tokens: list[str]) -> list[str]:
    """Return `tokens` with `=VALUE` on each flag that omits its optional number, so that it does not take an input."""
    values = {option.flag: option.implicit for option in list_options(FixClipOptions) if option.implicit is not None}
    bound = list(tokens)
    for index, (token, next_token) in enumerate(takewhile(lambda pair: pair[0] != "--", pairwise(tokens))):
        if token in values and not re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)", next_token):
            bound[index] = f"{token}={values[token]}"
    return bound


def add_command(commands: Commands, name: str, summary: str) -> argparse.ArgumentParser:
    """Add a command that processes files and directories."""
    parser = commands.add_parser(name, help=summary, description=f"{summary.capitalize()}.", allow_abbrev=False)
    parser.add_argument(
        "inputs", nargs="+", metavar="INPUT", help="files, directories to search for them, or - for standard input"
    )
    worker_options = parser.add_argument_group("batches").add_mutually_exclusive_group()
    worker_options.add_argument(
        "--jobs", type=_parse_count, metavar="N", help="number of concurrent jobs (default: one per core)"
    )
    worker_options.add_argument("--scheduler", metavar="ADDRESS", help="run on a Dask cluster that sees the same files")
    return parser


def add_output_options(parser: argparse.ArgumentParser, tag: str) -> None:
    """Add -o, --output-format, --save-mask and --overwrite. `tag` is the TAG of the default name NAME.TAG.EXT."""
    parser.add_argument(
        "-o",
        "--output",
        metavar="PATH",
        help=f"a file, a directory in which files keep their names, or - for standard output "
        f"(default: NAME.{tag}.EXT beside the input)",
    )
    parser.add_argument(
        "--output-format",
        type=_parse_suffix,
        metavar="EXT",
        help="the format of -o -, such as png, jpg, mkv, mp4, ts, nut or y4m (default: the input's)",
    )
    parser.add_argument(
        "--save-mask", action="store_true", help="also write OUTPUT.mask.png, white where pixels are not from the photo"
    )
    add_overwrite_flag(parser)


def add_fill_options(parser: argparse.ArgumentParser, group: type) -> None:
    """Add the options of `group` under the heading "fill"."""
    description = "Generated pixels are invented, and no evidence of what was there."
    add_options(parser.add_argument_group("fill", description), group)


def add_fill_weights(parser: argparse._ActionsContainer) -> None:
    add_options(parser, SynthesisOptions, only=["fill_weights"])


def add_weights(parser: argparse._ActionsContainer) -> None:
    add_options(parser, CalibrationOptions, only=["weights"])


def add_camera_hints(parser: argparse.ArgumentParser) -> None:
    add_options(parser.add_argument_group("what a camera file may not specify"), CameraHintOptions)


def add_overwrite_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--overwrite", action="store_true", help="replace existing outputs; an input is never replaced")


def add_shared_flag(parser: argparse._ActionsContainer) -> None:
    parser.add_argument(
        "--shared",
        action="store_true",
        help="all inputs come from one camera: find one lens, image circle and set of bars for them",
    )


def add_export_format(parser: argparse._ActionsContainer, flag: str, *, required: bool = False) -> None:
    parser.add_argument(
        flag, choices=EXPORT_FORMATS, metavar="FORMAT", required=required, help=", ".join(EXPORT_FORMATS)
    )


def _adapt_parser(parse: Callable[[str], Any]) -> Callable[[str], Any]:
    """Return `parse` with the exception type whose message argparse prints."""

    def parse_argument(text: str) -> Any:
        try:
            return parse(text)
        except UnbendError as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    return parse_argument


def _parse_suffix(text: str) -> str:
    if not (suffix := text.removeprefix(".").lower()).isalnum():
        raise argparse.ArgumentTypeError(f"must be a file suffix, such as png or mkv, not {text!r}")
    return suffix


def _parse_numbers(text: str) -> tuple[float, ...]:
    try:
        return tuple(map(float, text.split(",")))
    except ValueError:
        raise argparse.ArgumentTypeError(f"must be a number, or one per view such as 0,90, not {text!r}") from None


def _parse_count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be an integer of at least 1, not {text!r}")
    return int(text)
