"""Run a command's jobs, with a progress bar, one line per input, and a summary of failures."""

import argparse
import signal
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from unbend.batch.inputs import Input, is_batch
from unbend.batch.job import Job
from unbend.batch.receipts import JobJournal
from unbend.batch.runner import BatchRunner, Outcome
from unbend.batch.workers import WorkerPool, open_thread_pool
from unbend.cli.console import print_error, print_lines
from unbend.cli.extras import require_extra
from unbend.cli.progress import open_progress_bar


def open_worker_pool(arguments: argparse.Namespace) -> AbstractContextManager[WorkerPool]:
    """Return the worker pool that `--jobs` or `--scheduler` selects."""
    if not arguments.scheduler:
        return open_thread_pool(arguments.jobs)
    require_extra("cluster", "distributed")
    from unbend.batch.cluster import open_cluster_pool

    return open_cluster_pool(arguments.scheduler, print_error)


def format_output_lines(outcome: Outcome) -> list[str]:
    """Return the line that reports a successful job's main output."""
    summary = "already done" if outcome.was_skipped else outcome.result
    return [f"{outcome.item.name} -> {outcome.outputs[0]}: {summary}"]


def run_batch(
    arguments: argparse.Namespace,
    inputs: Sequence[Input],
    plan_job: Callable[[Input], Job],
    pool: WorkerPool,
    format_outcome: Callable[[Outcome], Sequence[str]] = format_output_lines,
    *,
    dependencies: Iterable[Path | None] = (),
) -> int:
    """Run `plan_job(item)` for each input, print the lines from `format_outcome`, and return the exit status.

    `dependencies` are the files, other than its input, that a job reads.
    """
    failures = []

    def print_outcome(outcome: Outcome) -> None:
        if outcome.failure:
            failures.append(outcome.failure)
            print_error(outcome.failure)
        else:
            print_lines(*format_outcome(outcome))

    journal = (
        JobJournal(overwrite=arguments.overwrite, dependencies=dependencies) if is_batch(arguments.inputs) else None
    )
    with interrupt_on_sigterm(), open_progress_bar(inputs, print_outcome) as bar:
        BatchRunner(pool, bar, journal, arguments.overwrite).run_jobs(inputs, plan_job)
    if failures and len(inputs) > 1:
        print_error(f"{len(failures)} of {len(inputs)} inputs failed:", *failures)
    return 1 if failures else 0


@contextmanager
def interrupt_on_sigterm() -> Iterator[None]:
    """Raise KeyboardInterrupt on SIGTERM, so that `kill`, `timeout` and `docker stop` leave no partial outputs."""
    previous_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous_handler)
