"""`unbend dataset`."""

import argparse
from pathlib import Path

from unbend.cli import options
from unbend.cli.console import print_lines
from unbend.cli.training import source_options


def register_command(commands: options.Commands) -> None:
    parser = source_options.add_command(
        commands, "dataset", "write labelled samples from your panoramas or photos", run_command
    )
    parser.add_argument(
        "kind",
        nargs="?",
        choices=("views", "rop", "borders"),
        default="views",
        help="views with their cameras (default); ROP's distorted, rectified, mask, curvature and full image; "
        "or images with the borders that unbend has to fill",
    )
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="DIRECTORY", help="a new or empty directory"
    )
    source_options.add_sampling_options(parser, "default: 1000", "default: 640 for views, else 256")
    parser.set_defaults(count=1000)


def run_command(arguments: argparse.Namespace) -> int:
    from unbend.training.data.sources import SourceDirectories
    from unbend.training.dataset import write_dataset

    write_dataset(
        arguments.kind,
        SourceDirectories(arguments.panoramas, arguments.photos),
        arguments.output,
        count=arguments.count,
        seed=arguments.seed,
        side_px=arguments.side,
        split=arguments.split,
    )
    print_lines(f"{arguments.output}: {arguments.count} samples")
    return 0
