"""Thread-level parallelism within one processing step."""

import os
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import cv2

_thread_counts: list[int] = []  # OpenCV's setting before each fork in progress.


def _stop_opencv_threads() -> None:
    """Stop OpenCV's pool: a child would inherit it without its threads, and hang on resizing or destroying it."""
    _thread_counts.append(cv2.getNumThreads())
    cv2.setNumThreads(1)


def _restore_opencv_threads() -> None:
    cv2.setNumThreads(_thread_counts.pop())


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_stop_opencv_threads, after_in_parent=_restore_opencv_threads, after_in_child=_restore_opencv_threads
    )


def run_parallel[Item](function: Callable[[Item], object], items: Sequence[Item]) -> None:
    """Call `function` on each of `items`, in parallel and in any order. `function` must release the GIL."""
    # OpenCV's thread count respects a container's CPU quota, and a caller's `cv2.setNumThreads`.
    thread_count = min(len(items), cv2.getNumThreads())
    pending = deque(items)

    def process_pending() -> None:
        while True:
            try:
                item = pending.popleft()
            except IndexError:
                return
            function(item)

    # The calling thread works too, which saves starting a thread and waking up for each result.
    with ThreadPoolExecutor(max(1, thread_count - 1)) as pool:
        futures = [pool.submit(process_pending) for _ in range(thread_count - 1)]
        try:
            process_pending()
        finally:
            pending.clear()
    for future in futures:
        future.result()
