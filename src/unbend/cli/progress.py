"""The progress bar. It counts input bytes, so that the remaining time accounts for file size."""

import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

from unbend.batch.inputs import Input
from unbend.batch.job import JobState
from unbend.batch.runner import Outcome
from unbend.cli.console import escape_unprintable

if TYPE_CHECKING:
    from tqdm import tqdm

_BAR_FORMAT = "{percentage:3.0f}%|{bar:20}| {remaining} left, {desc}"


@dataclass
class _HiddenBar:
    """Replaces tqdm when standard error is no terminal, which saves importing it."""

    total: float
    n: float = 0

    def set_description_str(self, description: str) -> None:
        pass

    def clear(self) -> None:
        pass


@dataclass
class ProgressBar:
    """A `RunListener` that updates `bar`, and clears it before `handle_outcome` prints."""

    bar: tqdm | _HiddenBar
    file_count: int
    handle_outcome: Callable[[Outcome], None]
    completed_file_count: int = 0
    completed_bytes: int = 0

    def show_status(self, status: str) -> None:
        self.bar.set_description_str(
            escape_unprintable(f"{self.completed_file_count}/{self.file_count} files, {status}", sys.stderr)
        )

    def update_progress(self, running: Sequence[tuple[Input, JobState]]) -> None:
        partial_bytes = sum(item.size_bytes * progress.fraction for item, progress in running)
        self.bar.n = min(self.completed_bytes + partial_bytes, self.bar.total)
        item, progress = running[0]
        self.show_status(f"{item.path.name}: {progress.step}")

    def record_completion(self, item: Input, *, was_executed: bool) -> None:
        self.completed_file_count += 1
        if was_executed:
            self.completed_bytes += item.size_bytes
        else:  # Rejected and skipped inputs must not affect the rate estimate.
            self.bar.total -= item.size_bytes

    def report_outcome(self, outcome: Outcome) -> None:
        self.bar.clear()
        self.handle_outcome(outcome)


@contextmanager
def open_progress_bar(inputs: Sequence[Input], handle_outcome: Callable[[Outcome], None]) -> Iterator[ProgressBar]:
    """Yield a progress bar for `inputs`, shown only on a terminal. `handle_outcome` receives each outcome."""
    total_bytes = sum(item.size_bytes for item in inputs)
    if not (sys.stderr and sys.stderr.isatty()):
        yield ProgressBar(_HiddenBar(total_bytes), len(inputs), handle_outcome)
        return
    from tqdm import tqdm

    # tqdm's default lock is a multiprocessing semaphore, which is reported as leaked after `os._exit`.
    tqdm.set_lock(threading.RLock())
    with tqdm(total=total_bytes, bar_format=_BAR_FORMAT, smoothing=0, leave=False, dynamic_ncols=True) as bar:
        yield ProgressBar(bar, len(inputs), handle_outcome)
