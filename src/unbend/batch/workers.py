"""The worker pool and its concurrency limits."""

from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass

import cv2

# Two 50 megapixel photos, which use a few gigabytes. A larger photo runs alone.
MAX_CONCURRENT_PIXELS = 102_000_000


@dataclass(frozen=True)
class WorkerPool:
    """An executor and its limit. `has_capacity` takes the job count and pixel count, including the next job."""

    executor: Executor
    has_capacity: Callable[[int, int], bool]
    is_local: bool = True


@contextmanager
def open_thread_pool(thread_count: int | None = None) -> Iterator[WorkerPool]:
    """Yield a pool of `thread_count` threads (default: one per CPU). They share the models and release the GIL."""
    max_jobs = thread_count or cv2.getNumberOfCPUs()  # Unlike `os.cpu_count`, it respects a CPU quota.
    executor = ThreadPoolExecutor(max_jobs)
    try:
        yield WorkerPool(
            executor, lambda job_count, pixel_count: job_count <= max_jobs and pixel_count <= MAX_CONCURRENT_PIXELS
        )
    finally:
        executor.shutdown(wait=False, cancel_futures=True)
