"""A job: the processing of one input, in a form that any thread or cluster worker can execute."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from unbend.batch.identity import JobIdentity
from unbend.batch.staging import StagedOutput
from unbend.errors import UnbendError, prefix_errors
from unbend.runtime.progress import Progress


@dataclass
class JobState:
    """A job's `Progress` callback. It records the step and the completed fraction, and raises to cancel the job."""

    staged_outputs: Sequence[StagedOutput] = ()
    step: str = "reading"
    fraction: float = 0.0
    is_cancelled: bool = False

    @property
    def is_active(self) -> bool:
        """Whether to continue. A remote worker has a copy of this object, and detects cancellation from the files."""
        return not self.is_cancelled and all(staged_output.is_active for staged_output in self.staged_outputs)

    def __call__(self, step: str, fraction: float = 0.0) -> None:
        if not self.is_active:
            raise UnbendError("its staged output is missing: another run removed it, or the directory is not shared")
        self.step, self.fraction = step, fraction


class Task(Protocol):
    """A callable frozen dataclass. It is pickled for cluster workers."""

    def __call__(self, source: Path, outputs: Sequence[Path], progress: Progress) -> Any:
        """Write each path of `outputs`, replacing a previous attempt's file, and return a small result to report."""


@dataclass(frozen=True)
class Job:
    """A task with its output paths and scheduling data.

    Attributes:
        task: The callable that processes the input.
        outputs: The final output paths.
        pixel_count: The peak number of pixels in memory, an estimate of memory use.
        reruns_when_complete: Whether the task runs again for its result, without outputs, if they are complete.
        copy_outputs: The paths that replace `outputs` if the task copies its input; it then stages these names.
        identity: What the receipt records.
    """

    task: Task
    outputs: tuple[Path, ...] = ()
    pixel_count: int = 0
    reruns_when_complete: bool = False
    copy_outputs: tuple[Path, ...] = ()
    identity: JobIdentity = field(default_factory=JobIdentity)


def execute_task(task: Task, source: Path, progress: JobState) -> Any:
    """Run `task` on a thread or cluster worker. It writes only staged outputs, so it is safe to retry or cancel."""
    try:
        with prefix_errors(source):
            source.stat()  # On a worker without the shared file system, this is the error to report.
            progress("reading")
            return task(source, [staged_output.path for staged_output in progress.staged_outputs], progress)
    except Exception as error:
        message = format_error(error, source)
    finally:
        if not progress.is_active:
            for staged_output in progress.staged_outputs:
                staged_output.discard_files()
    raise UnbendError(message)  # Raised outside `except`, so that no traceback keeps the images in memory.


def format_error(error: Exception, source: Path) -> str:
    """Return `error` as one line, without the `source` prefix."""
    if isinstance(error, UnbendError):
        return str(error).removeprefix(f"{source}: ")
    return f"failed unexpectedly ({type(error).__name__}: {' '.join(str(error).split())})"
