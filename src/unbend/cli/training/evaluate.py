"""`unbend evaluate`."""

import argparse
import json
from collections.abc import Sequence
from typing import Any

from unbend.cli import options
from unbend.cli.console import print_lines
from unbend.cli.extras import require_extra
from unbend.cli.training import source_options
from unbend.errors import UnbendError

_METHODS = {"calibration": ("network", "geometry", "both"), "fill": ("telea", "patches", "generator", "both")}
_TASK_OPTIONS = {"calibration": ("panoramas", "weights"), "fill": ("fill_weights", "no_fid", "bf16")}


def register_command(commands: options.Commands) -> None:
    parser = source_options.add_command(
        commands, "evaluate", "score calibration or the fill against ground truth", run_command
    )
    parser.add_argument(
        "task",
        nargs="?",
        choices=tuple(_METHODS),
        default="calibration",
        help="calibration on rendered views (default), or the fill on photos with easy, moderate and hard borders",
    )
    parser.add_argument(
        "--method",
        action="append",
        metavar="NAME",
        help="; ".join(f"for {task}: {', '.join(names)}" for task, names in _METHODS.items())
        + ". May be repeated (default: all)",
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object for each class and method")
    source_options.add_sampling_options(
        parser, "default: 200 views, or 1000 photos for the fill", "default: 640, or 256 for the fill"
    )
    options.add_weights(parser.add_argument_group("calibration"))
    fill = parser.add_argument_group("fill")
    options.add_fill_weights(fill)
    fid = fill.add_mutually_exclusive_group()
    fid.add_argument("--no-fid", action="store_true", help="PSNR and SSIM alone, without downloading InceptionV3")
    fid.add_argument("--bf16", action="store_true", help="FID in bfloat16: faster on a processor that has it")


def run_command(arguments: argparse.Namespace) -> int:
    _validate_task_options(arguments)
    require_extra("train", "skimage")
    from unbend.training.report import format_calibration_report, format_fill_report

    score_methods, format_rows = (
        (_score_fill, format_fill_report)
        if arguments.task == "fill"
        else (_score_calibration, format_calibration_report)
    )
    rows = score_methods(arguments, arguments.method or _METHODS[arguments.task])
    print_lines(*(map(json.dumps, rows) if arguments.json else format_rows(rows)))
    return 0


def _validate_task_options(arguments: argparse.Namespace) -> None:
    for task, names in _TASK_OPTIONS.items():
        for name in names:
            if task != arguments.task and getattr(arguments, name):
                raise UnbendError(f"--{name.replace('_', '-')} goes with `unbend evaluate {task}`")
    methods = _METHODS[arguments.task]
    for method in arguments.method or ():
        if method not in methods:
            raise UnbendError(f"the methods of {arguments.task} are {', '.join(methods)}, not {method!r}")


def _score_calibration(arguments: argparse.Namespace, methods: Sequence[str]) -> list[dict[str, Any]]:
    from unbend.training.data.sources import SourceDirectories
    from unbend.training.data.views import ViewSampler
    from unbend.training.evaluation import evaluate

    view_generator = ViewSampler(
        *SourceDirectories(arguments.panoramas, arguments.photos).find_split_sources(arguments.split)
    )
    count, side_px = arguments.count or 200, arguments.side or 640
    return evaluate(view_generator, methods, arguments.weights, count=count, seed=arguments.seed, side_px=side_px)


def _score_fill(arguments: argparse.Namespace, methods: Sequence[str]) -> list[dict[str, Any]]:
    from unbend.training.data.graded import graded_cases
    from unbend.training.data.sources import SourceDirectories
    from unbend.training.fill_evaluation import build_fill_methods, score_fills

    if not arguments.photos:
        raise UnbendError("the fill is scored on photos; use --photos")
    photos = SourceDirectories(photos=arguments.photos).find_split_sources(arguments.split)[1]
    assert photos is not None
    features = None
    if not arguments.no_fid:
        require_extra("train", "torch", "timm")
        import torch

        from unbend.training.inception import Inception

        torch.set_num_threads(1)
        features = Inception(bf16=arguments.bf16)
    cases = graded_cases(photos, arguments.count or 1000, arguments.seed, arguments.side or 256)
    return score_fills(cases, {name: build_fill_methods(arguments.fill_weights)[name] for name in methods}, features)
