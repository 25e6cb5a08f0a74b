"""`unbend train`."""

import argparse
import math
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from unbend.cli import options
from unbend.cli.console import print_error, print_lines
from unbend.cli.extras import require_extra
from unbend.cli.training import source_options

_SHIPPED = "shipped"


def register_command(commands: options.Commands) -> None:
    parser = source_options.add_command(
        commands, "train", "train one of the three networks, or resume training one", run_command
    )
    parser.add_argument("config", metavar="CONFIG", help="a TOML file, or shipped, fine-tune, outpainter, spotter, ...")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="RUN", help="the run's directory")
    parser.add_argument(
        "--start", metavar="FILE", help=f"begin from an exported ONNX file, or from the task's '{_SHIPPED}' one"
    )
    duration = parser.add_mutually_exclusive_group()
    duration.add_argument("--minutes", type=_parse_minutes, help="total duration, overriding the config's")
    duration.add_argument(
        "--steps", type=source_options.make_integer_parser(1), help="total step count, for a reproducible run"
    )
    parser.add_argument(
        "--stop-after", type=_parse_minutes, default=math.inf, metavar="MINUTES", help="pause after this long"
    )
    parser.add_argument(
        "--seed", type=source_options.make_integer_parser(0), metavar="N", help="overrides the config's"
    )
    parser.add_argument(
        "--workers", type=source_options.make_integer_parser(0), default=0, metavar="N", help="data loader processes"
    )


def run_command(arguments: argparse.Namespace) -> int:
    from unbend.training.config import read_config

    config, run_directory = read_config(arguments.config), arguments.output
    overrides = {
        name: value for name in ("minutes", "steps", "seed") if (value := getattr(arguments, name)) is not None
    }
    config = replace(replace(config, steps=0) if arguments.minutes else config, **overrides)
    require_extra("train", "torch", "timm", "accelerate", "tensorboard", "onnx", "onnxscript", "transformers")
    from unbend.errors import prefix_errors
    from unbend.training.checkpoints import EXPORTED, LAST_CHECKPOINT_NAME
    from unbend.training.data.sources import SourceDirectories
    from unbend.training.loop import is_main_process, train
    from unbend.training.tasks import build_task, get_shipped_weights, read_settings

    with prefix_errors(arguments.config):
        read_settings(config)
    source_directories = SourceDirectories(arguments.panoramas, arguments.photos)
    start = get_shipped_weights(config) if arguments.start == _SHIPPED else arguments.start and Path(arguments.start)
    with _defer_interrupt() as interrupt:
        progress = train(
            lambda: build_task(
                config, source_directories, start=start, is_resumed=(run_directory / LAST_CHECKPOINT_NAME).exists()
            ),
            config,
            run_directory,
            stop_after_minutes=arguments.stop_after,
            workers=arguments.workers,
            interrupt=interrupt,
        )
    if is_main_process():
        state = "finished" if progress.compute_completed_fraction(config) >= 1 else "paused; the same command resumes"
        print_lines(
            f"{run_directory / EXPORTED}: the best of {progress.step} steps in {progress.minutes:.1f} minutes ({state})"
        )
    return 0


@contextmanager
def _defer_interrupt() -> Iterator[threading.Event]:
    """Yield an event that the first SIGINT or SIGTERM sets, so that the step can be saved. The next is not deferred."""
    event = threading.Event()

    def restore_handlers() -> None:
        for signal_number, handler in previous_handlers.items():
            signal.signal(signal_number, handler)

    def handle_signal(*_: object) -> None:
        event.set()
        restore_handlers()
        print_error("stopping once this step is saved")

    previous_handlers = {
        signal_number: signal.signal(signal_number, handle_signal) for signal_number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield event
    finally:
        restore_handlers()


def _parse_minutes(text: str) -> float:
    try:
        if 0 < float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"must be a finite number above 0, not {text!r}")
