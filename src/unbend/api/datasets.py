"""The Python API for labelled datasets: `fix_dataset`."""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Unpack

from unbend.api.keywords import check_keywords, document_keywords
from unbend.batch.dataset.result import DatasetResult
from unbend.batch.dataset.run import DatasetRun
from unbend.batch.inputs import Input
from unbend.batch.job import Job, JobState
from unbend.batch.receipts import JobJournal
from unbend.batch.runner import BatchRunner, Outcome
from unbend.batch.workers import open_thread_pool
from unbend.errors import UnbendError
from unbend.options import FilePath, FixDatasetOptions


@dataclass(frozen=True)
class _OutcomeListener:
    """A `RunListener` that ignores progress."""

    handle_outcome: Callable[[Outcome], object]

    def update_progress(self, running: Sequence[tuple[Input, JobState]]) -> None:
        pass

    def record_completion(self, item: Input, *, was_executed: bool) -> None:
        pass

    def report_outcome(self, outcome: Outcome) -> None:
        self.handle_outcome(outcome)


@document_keywords(FixDatasetOptions)
def fix_dataset(
    images: FilePath | Iterable[FilePath],
    output_directory: FilePath,
    *,
    overwrite: bool = False,
    **options: Unpack[FixDatasetOptions],
) -> DatasetResult:
    """Straighten images through one lens, and remap their `labels` and `masks`. A border is filled only if `fill=True`.

    Args:
        images: An image or a directory of them, or several.
        output_directory: Receives the images, labels.json or labels/, and masks/.
        overwrite: Whether to replace existing outputs. Without it, the same call resumes an interrupted one.

    Returns:
        A `DatasetResult`, with the label `counts`.

    Raises:
        UnbendError: A label or mask is invalid, and nothing is written; or an image failed, and is left out.
    """
    check_keywords("fix_dataset", FixDatasetOptions, options)
    names = [os.fspath(path) for path in ([images] if isinstance(images, str | os.PathLike) else images)]
    if not (names and os.fspath(output_directory)):
        raise UnbendError("fix_dataset needs at least one path in `images`, and an `output_directory`")
    values = {**options, "overwrite": overwrite}
    run = DatasetRun(names, os.fspath(output_directory), values, requests_fill=bool(options.get("fill")))
    with open_thread_pool() as pool:

        def collect_results(inputs: Sequence[Input], plan_job: Callable[[Input], Job]) -> dict[Input, Any]:
            outcomes: list[Outcome] = []
            BatchRunner(pool, _OutcomeListener(outcomes.append)).run_jobs(inputs, plan_job)
            return {outcome.item: outcome.result for outcome in outcomes if not outcome.failure}

        run.prepare_jobs(collect_results)
        journal = JobJournal(overwrite=overwrite, dependencies=run.dependencies)
        BatchRunner(pool, _OutcomeListener(run.record_outcome), journal, overwrite).run_jobs(run.inputs, run.plan_job)
    result = run.finish_run()
    if result.failures:
        raise UnbendError(f"{result.failures[0]} ({len(result.failures)} of {len(run.inputs)} images failed)")
    return result
