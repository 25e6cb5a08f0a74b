"""`unbend fix` with `--labels` or `--masks`."""

import argparse
from functools import partial

from unbend.batch.dataset.run import DatasetRun
from unbend.batch.runner import Outcome
from unbend.cli.batch import open_worker_pool, run_batch
from unbend.cli.console import print_error
from unbend.cli.reporting import FixReporter
from unbend.cli.shared import collect_results
from unbend.errors import UnbendError
from unbend.options import CodecOptions, StabilizationOptions, list_changed_options


def fix_labelled_images(arguments: argparse.Namespace) -> int:
    """Correct a dataset, print a line for each image and a summary, and return the exit status."""
    values = vars(arguments)
    if not arguments.output:
        raise UnbendError("--labels and --masks need an output directory; give -o DIRECTORY")
    for option, _ in (*list_changed_options(CodecOptions, values), *list_changed_options(StabilizationOptions, values)):
        raise UnbendError(f"{option.flag} is for clips, and --labels and --masks are for photos")
    run = DatasetRun(arguments.inputs, arguments.output, values, requests_fill=arguments.requests_fill)
    reporter = FixReporter(arguments.json)

    def format_outcome(outcome: Outcome) -> list[str]:
        run.record_outcome(outcome)
        return reporter.format_outcome(outcome)

    with open_worker_pool(arguments) as pool:
        run.prepare_jobs(partial(collect_results, pool=pool))
        status = run_batch(arguments, run.inputs, run.plan_job, pool, format_outcome, dependencies=run.dependencies)
    if (result := run.finish_run()).images:
        print_error(result.describe())
    return status
