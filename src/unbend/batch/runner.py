"""The batch scheduler: submit jobs to a worker pool, publish their outputs, and report outcomes in input order."""

from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Protocol

from unbend.batch.inputs import Input
from unbend.batch.job import Job, JobState, execute_task, format_error
from unbend.batch.receipts import JobJournal
from unbend.batch.staging import StagedOutput, remove_stale_staging
from unbend.batch.workers import WorkerPool
from unbend.errors import ForcedInterrupt, UnbendError, prefix_errors
from unbend.media.files import check_target, get_file_identity

_POLL_INTERVAL_S = 0.2  # Between two progress updates.
_CANCEL_TIMEOUT_S = 0.5  # How long cancelled jobs have to reach their next progress callback.


@dataclass(frozen=True)
class Outcome:
    """The outcome for one input.

    `failure` is a one-line error that names the input. `result` is the task's return value. If the job `was_skipped`
    because a previous run wrote its `outputs`, it is None unless the job `reruns_when_complete`.
    """

    item: Input
    outputs: tuple[Path, ...] = ()
    result: Any = None
    failure: str | None = None
    was_skipped: bool = False


class RunListener(Protocol):
    def update_progress(self, running: Sequence[tuple[Input, JobState]]) -> None:
        """Receive the state of each running job, once per poll."""

    def record_completion(self, item: Input, *, was_executed: bool) -> None:
        """Receive an input as soon as it completes or fails. `was_executed` is whether its task ran."""

    def report_outcome(self, outcome: Outcome) -> None:
        """Receive each outcome, in input order."""


@dataclass
class _JobExecution:
    index: int
    item: Input
    job: Job
    digests: tuple[str, ...] = ()
    completed_outputs: tuple[Path, ...] = ()  # Of a previous run, if the job runs only for its result.
    staged_outputs: list[StagedOutput] = field(default_factory=list)
    progress: JobState = field(default_factory=JobState)

    def adopt_copy_outputs(self) -> None:
        """Redirect the staged outputs to `job.copy_outputs` if the completed task wrote those."""
        if self.job.copy_outputs and not self.staged_outputs[0].path.exists():
            self.job = replace(self.job, outputs=self.job.copy_outputs)
            pairs = zip(self.job.outputs, self.staged_outputs, strict=True)
            self.staged_outputs = [
                StagedOutput(output, staged_output.path.with_name(output.name)) for output, staged_output in pairs
            ]

    def discard_staged_outputs(self) -> None:
        for staged_output in self.staged_outputs:
            staged_output.discard_files()


@dataclass
class BatchRunner:
    """Runs one job per input. A failed job does not stop the others."""

    pool: WorkerPool
    listener: RunListener
    journal: JobJournal | None = None
    overwrite: bool = False
    _running: dict[Future, _JobExecution] = field(default_factory=dict, init=False)
    _pending_outcomes: dict[int, Outcome] = field(default_factory=dict, init=False)
    _published_file_ids: set[tuple[int, int] | None] = field(default_factory=set, init=False)
    _reported_count: int = field(default=0, init=False)

    def run_jobs(self, inputs: Sequence[Input], plan_job: Callable[[Input], Job]) -> None:
        """Process `inputs`. `plan_job` is called in this thread, in order, shortly before each job is submitted."""
        try:
            for index, item in enumerate(inputs):
                try:
                    with prefix_errors(item.path):
                        execution = self._prepare_job(index, item, plan_job)
                except Exception as error:
                    self._record_outcome(index, _build_failure(item, error), was_executed=False)
                    continue
                if isinstance(execution, Outcome):
                    self._record_outcome(index, execution, was_executed=False)
                    continue
                while self._running and not self._has_capacity(execution.job):
                    self._poll_jobs()
                self._submit_job(execution)
            while self._running:
                self._poll_jobs()
        except BaseException as error:
            if not self._cancel_jobs() and isinstance(error, KeyboardInterrupt):
                raise ForcedInterrupt from error
            raise
        if self.journal:
            self.journal.end_run()

    def _prepare_job(self, index: int, item: Input, plan_job: Callable[[Input], Job]) -> _JobExecution | Outcome:
        if item.error_message:
            raise UnbendError(item.error_message)
        job = plan_job(item)
        digests = self.journal.compute_job_digests(job.identity, item.path) if self.journal else ()
        if (
            job.copy_outputs
            and self.journal
            and all(self.journal.has_receipt(digests, path) for path in job.copy_outputs)
        ):
            return _skip_job(index, item, job, job.copy_outputs)
        missing_paths = [path for path in job.outputs if not (self.journal and self.journal.has_receipt(digests, path))]
        for path in job.outputs:
            remove_stale_staging(path)
        for path in missing_paths:
            check_target(path, overwrite=self.overwrite)
        if job.outputs and not missing_paths:
            return _skip_job(index, item, job, job.outputs)
        return _JobExecution(index, item, job, digests)

    def _has_capacity(self, job: Job) -> bool:
        pixel_count = job.pixel_count + sum(execution.job.pixel_count for execution in self._running.values())
        return self.pool.has_capacity(len(self._running) + 1, pixel_count)

    def _submit_job(self, execution: _JobExecution) -> None:
        try:
            execution.staged_outputs.extend(map(StagedOutput.create_for_output, execution.job.outputs))
            execution.progress.staged_outputs = execution.staged_outputs
            # One callable, because Dask traverses the arguments in search of its own objects.
            call = partial(execute_task, execution.job.task, execution.item.path.absolute(), execution.progress)
            self._running[self.pool.executor.submit(call)] = execution
        except BaseException as error:
            execution.discard_staged_outputs()
            if not isinstance(error, UnbendError):
                raise
            self._record_outcome(execution.index, _build_failure(execution.item, error), was_executed=False)

    def _poll_jobs(self) -> None:
        self.listener.update_progress([(execution.item, execution.progress) for execution in self._running.values()])
        for future in wait(self._running, _POLL_INTERVAL_S, FIRST_COMPLETED).done:
            if future.cancelled():
                raise UnbendError("lost the connection to the scheduler; rerun the command to resume")
            execution = self._running[future]
            try:
                result = future.result()
                execution.adopt_copy_outputs()
                outputs = execution.completed_outputs or execution.job.outputs
                outcome = Outcome(execution.item, outputs, result, was_skipped=bool(execution.completed_outputs))
                self._publish_outputs(execution)
            except Exception as error:
                outcome = _build_failure(execution.item, error, execution.staged_outputs)
            execution.discard_staged_outputs()
            del self._running[future]
            self._record_outcome(execution.index, outcome, was_executed=True)

    def _publish_outputs(self, execution: _JobExecution) -> None:
        for staged_output in execution.staged_outputs:
            if self.journal and self.journal.has_receipt(execution.digests, staged_output.output):
                continue  # A previous run already published this output.
            # On a case-insensitive file system, two different output names can be one file.
            if (file_id := get_file_identity(staged_output.output)) and file_id in self._published_file_ids:
                raise UnbendError(f"{staged_output.output} is already the output of another input; rename one")
            if self.journal:
                self.journal.add_receipt(execution.digests[0], staged_output.path, staged_output.output)
            staged_output.publish_file(overwrite=self.overwrite)
            self._published_file_ids.add(get_file_identity(staged_output.output))

    def _record_outcome(self, index: int, outcome: Outcome, *, was_executed: bool) -> None:
        self.listener.record_completion(outcome.item, was_executed=was_executed)
        self._pending_outcomes[index] = outcome
        while self._reported_count in self._pending_outcomes:
            self.listener.report_outcome(self._pending_outcomes.pop(self._reported_count))
            self._reported_count += 1

    def _cancel_jobs(self) -> bool:
        """Cancel the jobs and remove their staged outputs. Return False if one is still running in this process."""
        for execution in self._running.values():
            execution.progress.is_cancelled = True
        is_idle = not (self.pool.is_local and wait(self._running, _CANCEL_TIMEOUT_S).not_done)
        for execution in self._running.values():
            execution.discard_staged_outputs()
        return is_idle


def _skip_job(index: int, item: Input, job: Job, outputs: tuple[Path, ...]) -> _JobExecution | Outcome:
    """Return the outcome of a job whose `outputs` are complete, or its execution without outputs if it reruns."""
    if not job.reruns_when_complete:
        return Outcome(item, outputs, was_skipped=True)
    return _JobExecution(index, item, Job(job.task, pixel_count=job.pixel_count), completed_outputs=outputs)


def _build_failure(item: Input, error: Exception, staged_outputs: Sequence[StagedOutput] = ()) -> Outcome:
    """Return the outcome for `error`, with each staged path in its message replaced by the final path."""
    message = format_error(error, item.path)
    for staged_output in staged_outputs:
        message = message.replace(str(staged_output.path), str(staged_output.output))
    return Outcome(item, failure=f"{item.path}: {message}")
