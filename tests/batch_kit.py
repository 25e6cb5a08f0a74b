"""Runs `unbend` in a subprocess and blocks one job, so that a test can act in the middle of a run.

As a script this is `unbend`; as a Dask preload it patches the worker. In both, the first write of a file named
`blocked.*` writes half of the data, stores the process ID in the file $PID_FILE, and blocks. Later writes succeed.
"""

import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

TIMEOUT_S = 300  # Only bounds a failing test.


def filter_stderr_lines(stderr):
    """Return the lines of `stderr` without compilation notices, which depend on the test order and the cache."""
    return [line for line in stderr.splitlines() if not line.startswith("unbend: compiling")]


def list_files(root):
    return sorted(path.relative_to(root).as_posix() for path in Path(root).rglob("*") if path.is_file())


def read_tree(root):
    """Return the bytes of each file under `root` by relative path, with None for each directory."""
    return {path.relative_to(root): path.read_bytes() if path.is_file() else None for path in Path(root).rglob("*")}


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_S
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError
        time.sleep(0.05)


@contextmanager
def start_process(*arguments, pid_file, **options):
    environment = {**os.environ, "PID_FILE": str(pid_file)}
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
    with subprocess.Popen([sys.executable, *map(str, arguments)], env=environment, text=True, **options) as child:
        try:
            yield child
        finally:
            child.kill()


def dask_setup(worker=None):
    """Patch `write_atomically` to block once. Dask requires this name for a preload's entry point."""
    from unbend.media import writing

    original_write, pid_file = writing.write_atomically, Path(os.environ["PID_FILE"])

    def write_or_block(path, data, **options):
        if path.stem == "blocked" and not pid_file.exists():
            path.write_bytes(data[: len(data) // 2])
            pid_file.with_suffix(".new").write_text(str(os.getpid()))
            pid_file.with_suffix(".new").rename(pid_file)
            time.sleep(2 * TIMEOUT_S)
        original_write(path, data, **options)

    writing.write_atomically = write_or_block


if __name__ == "__main__":
    from unbend.cli import main

    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background process inherits SIGINT as ignored.
    dask_setup()
    sys.exit(main())
