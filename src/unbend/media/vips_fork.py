"""Keeps libvips usable in a forked child.

libvips counts its idle threads, and starts no thread for a task while that count is positive. A child inherits the
count without the threads, and deadlocks. So every thread is given a blocking task for the duration of the fork:
the child then inherits a count of zero, and starts threads of its own.
"""

import ctypes
import os
import threading
import time
from contextlib import suppress
from pathlib import Path

_TASK_DIRECTORY = Path("/proc/self/task")
_THREAD_NAME = b"libvips worker\n"
_START_TIMEOUT_S = 5
_EXTRA_ATTEMPT_COUNT = 16  # For threads that have finished a task and do not yet wait for the next.

_task_started = threading.Semaphore(0)
_fork_lock = threading.Lock()
_blocked_thread_ids: set[int] = set()
_fork_finished = threading.Event()


def register_fork_handlers() -> None:
    """Register the handlers, on Linux only.

    On other platforms Python does not fork by default, and the system libraries are not fork-safe.
    """
    if _TASK_DIRECTORY.is_dir():
        os.register_at_fork(before=_block_threads, after_in_parent=_release_threads, after_in_child=_reset_state)


@ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p)
def _wait_for_fork(data: int | None, user_data: int | None) -> None:
    fork_finished = _fork_finished
    _blocked_thread_ids.add(threading.get_native_id())
    _task_started.release()
    fork_finished.wait()


def _block_threads() -> None:
    global _fork_finished
    _fork_lock.acquire()
    _fork_finished = threading.Event()
    _blocked_thread_ids.clear()
    if not (thread_ids := _list_thread_ids()):
        return
    import _libvips  # pyvips-binary's extension. A lookup in it also searches libvips, which it links to.

    execute_task = ctypes.CDLL(_libvips.__file__).vips_thread_execute
    for attempt in range(len(thread_ids) + _EXTRA_ATTEMPT_COUNT):
        if attempt >= len(thread_ids):
            time.sleep(0.005)
            if _list_thread_ids() <= _blocked_thread_ids:
                return
        if execute_task(b"fork", _wait_for_fork, None) or not _task_started.acquire(timeout=_START_TIMEOUT_S):
            return


def _release_threads() -> None:
    _fork_finished.set()
    _fork_lock.release()


def _reset_state() -> None:
    global _fork_lock, _task_started
    _fork_lock, _task_started = threading.Lock(), threading.Semaphore(0)


def _list_thread_ids() -> set[int]:
    thread_ids = set()
    for task in _TASK_DIRECTORY.iterdir():
        with suppress(OSError):  # The thread has exited.
            if (task / "comm").read_bytes() == _THREAD_NAME:
                thread_ids.add(int(task.name))
    return thread_ids
