"""`unbend convert`."""

import argparse
from dataclasses import replace

from unbend.cli import options
from unbend.cli.console import get_stdin, print_error, print_lines
from unbend.options import CAMERA_HELP, ViewOptions


def register_command(commands: options.Commands) -> None:
    summary = "write a camera in another tool's format"
    parser = commands.add_parser("convert", help=summary, description=f"{summary.capitalize()}.", allow_abbrev=False)
    parser.add_argument("camera", metavar="CAMERA", help=CAMERA_HELP)
    options.add_export_format(parser, "--to", required=True)
    parser.add_argument(
        "-o",
        "--output",
        metavar="PATH",
        help="a file or a directory (default: standard output; the current directory for stmap and ffmpeg)",
    )
    options.add_overwrite_flag(parser)
    options.add_camera_hints(parser)
    options.add_options(parser.add_argument_group("framing, for stmap and ffmpeg"), ViewOptions)
    parser.set_defaults(run_command=run_command)


def run_command(arguments: argparse.Namespace) -> int:
    from unbend.api.camera_files import write_export
    from unbend.batch.exporting import ExportPaths
    from unbend.batch.inputs import Input
    from unbend.camera_files import TARGETS, Export, Hints, export_camera, open_camera
    from unbend.camera_files.detection import MAX_FILE_BYTES
    from unbend.camera_files.reading import parse_camera
    from unbend.errors import UnbendError, prefix_errors
    from unbend.rectify import Framing

    framing, hints = Framing.from_options(vars(arguments)), Hints.from_options(vars(arguments))
    if arguments.camera == "-":
        known = parse_camera(get_stdin().read(MAX_FILE_BYTES + 1), "-", hints)
    else:
        known = open_camera(arguments.camera, hints)
    imported, item = known.read(), Input(arguments.camera)

    def build_export(file_name: str | None = None) -> Export:
        with prefix_errors(item.name):
            export = export_camera(
                imported.camera,
                arguments.to,
                name=known.path.stem if known.path and arguments.to != "unbend" else known.name,
                file_name=file_name,
                framing=framing,
                crop_factor=arguments.crop_factor,
            )
        return replace(export, error_px=export.error_px + imported.error_px, notes=imported.notes + export.notes)

    if arguments.output == "-" and TARGETS[arguments.to].is_map:
        raise UnbendError(f"--to {arguments.to} needs a file or a directory as -o, not `-`")
    if arguments.output == "-" or not (arguments.output or TARGETS[arguments.to].is_map):
        export = build_export()
        print_lines(*export.files[0][1].decode().rstrip("\n").split("\n"))
        print_error(f"{item.name}: {export.describe()}")
        return 0
    outputs = ExportPaths(arguments.output or "./", [], [], [known.path])
    path = outputs.reserve_export_paths(item, arguments.to, is_single_camera=True)[0]
    export = build_export(path.name)
    write_export(export, path.parent, overwrite=arguments.overwrite)
    print_lines(f"{item.name} -> {path}: {export.describe()}")
    return 0
