import threading
import tracemalloc
from dataclasses import dataclass, field
from pathlib import Path

import pytest
from batch_kit import TIMEOUT_S, read_tree

from unbend.batch.inputs import Input
from unbend.batch.job import Job
from unbend.batch.runner import BatchRunner
from unbend.batch.workers import MAX_CONCURRENT_PIXELS, open_thread_pool
from unbend.errors import UnbendError

pytestmark = pytest.mark.usefixtures("work_directory")


@dataclass
class RecordingListener:
    """A `RunListener` that records its calls. `progress_callback` receives the running jobs."""

    progress_callback: object = lambda running: None
    completed_names: list = field(default_factory=list)
    outcomes: list = field(default_factory=list)

    def update_progress(self, running):
        self.progress_callback(running)

    def record_completion(self, item, was_executed):
        self.completed_names.append(item.name)

    def report_outcome(self, outcome):
        self.outcomes.append(outcome)


def run_batch(names, plan_job, listener=None, thread_count=2):
    listener = listener or RecordingListener()
    for name in names:
        Path(name).touch()
    with open_thread_pool(thread_count) as pool:
        BatchRunner(pool, listener).run_jobs([Input(name) for name in names], plan_job)
    return listener


def test_run_jobs_continues_past_a_slow_job_and_reports_in_input_order():
    last_has_run = threading.Event()

    def run_task(source, outputs, progress):
        if source.name == "e":
            last_has_run.set()
        return source.name != "a" or last_has_run.wait(TIMEOUT_S)

    listener = run_batch("abcde", lambda item: Job(run_task))
    assert listener.completed_names[:3] == ["b", "c", "d"]
    assert [(outcome.item.name, outcome.result) for outcome in listener.outcomes] == [(name, True) for name in "abcde"]


def test_run_jobs_runs_small_jobs_concurrently_and_large_jobs_alone():
    pixel_counts = {
        "a": 1,
        "b": 1,
        "c": 2 * MAX_CONCURRENT_PIXELS,
        "d": 0.6 * MAX_CONCURRENT_PIXELS,
        "e": 0.6 * MAX_CONCURRENT_PIXELS,
        "f": 1,
    }
    concurrent_names = set()
    listener = RecordingListener(lambda running: concurrent_names.add("".join(item.name for item, _ in running)))
    run_batch(
        "abcdef", lambda item: Job(lambda *_: None, pixel_count=pixel_counts[item.name]), listener, thread_count=8
    )
    assert {names for names in concurrent_names if len(names) > 1} == {"ab", "ef"}
    assert len(listener.outcomes) == 6


def test_run_jobs_publishes_nothing_of_a_failed_job_and_reports_the_final_path():
    def run_task(source, outputs, progress):
        outputs[0].write_text("first")
        raise UnbendError(f"{outputs[1]}: no space left")

    listener = run_batch("a", lambda item: Job(run_task, (Path("out/one"), Path("out/two"))))
    assert listener.outcomes[0].failure == "a: out/two: no space left"
    assert read_tree("out") == {}


def test_run_jobs_does_not_replace_a_file_created_during_the_job():
    def run_task(source, outputs, progress):
        outputs[0].write_text("new")
        Path("out").write_text("existing")

    assert "already exists" in run_batch("a", lambda item: Job(run_task, (Path("out"),))).outcomes[0].failure
    assert Path("out").read_text() == "existing"


def test_run_jobs_cancels_a_job_at_its_next_progress_call_on_interrupt():
    has_ended = threading.Event()

    def run_forever(source, outputs, progress):
        try:
            outputs[0].write_text("the first frames")
            while True:
                progress("warping", 0.5)
        finally:
            has_ended.set()

    def raise_interrupt(running):
        if running[0][1].fraction:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_batch("a", lambda item: Job(run_forever, (Path("out/clip"),)), RecordingListener(raise_interrupt))
    assert has_ended.wait(TIMEOUT_S)
    assert read_tree("out") == {}


def test_run_jobs_frees_the_images_of_completed_and_failed_jobs():
    image_bytes = 10_000_000

    def run_task(source, outputs, progress):
        image = bytes(image_bytes)
        return len(image) / (int(source.name) % 2)

    tracemalloc.start()
    try:
        listener = run_batch([str(number) for number in range(60)], lambda item: Job(run_task))
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert sum(outcome.failure is None for outcome in listener.outcomes) == 30
    assert peak_bytes < 2.5 * image_bytes
