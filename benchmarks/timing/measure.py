"""Time and memory measurement.

A child's peak memory starts at its parent's size, so a caller of `run_process` must import nothing large.
"""

import os
import shlex
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

MAX_RUN_COUNT = 6
TIME_BUDGET_S = 2.5  # No further run starts after this long.
LONG_RUN_S = 4.0  # For a run this long a cold start is negligible, so one run suffices.
_RSS_PER_MB = 2**20 if sys.platform == "darwin" else 2**10


class Cost(NamedTuple):
    wall_s: float
    cpu_s: float
    peak_mb: float = 0.0


def run_process(*command: object, directory: Path = Path(__file__).parents[1], **variables: str) -> tuple[Cost, str]:
    """Run `command` in `directory` with the extra environment `variables`, and return its cost and its stdout."""
    arguments = [str(word) for word in command]
    environment = os.environ | variables
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # pip gives an installed package its bytecode.
    start = time.perf_counter()
    with subprocess.Popen(arguments, cwd=directory, env=environment, stdout=subprocess.PIPE, text=True) as process:
        stdout = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: {shlex.join(arguments)}")
    return Cost(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / _RSS_PER_MB), stdout


def time_call(function: Callable[[], object]) -> Cost:
    """Call `function` once, and return its wall and CPU time."""
    wall_start_s, cpu_start_s = time.perf_counter(), time.process_time()
    function()
    return Cost(time.perf_counter() - wall_start_s, time.process_time() - cpu_start_s)


def measure_median_cost(measure_run: Callable[[], Cost], min_run_count: int = 1) -> Cost:
    """Return the median cost of at least `min_run_count` runs after a warm-up, or the cost of a single long run."""
    first = measure_run()
    if first.cpu_s > LONG_RUN_S and min_run_count == 1:
        return first
    costs = [measure_run() for _ in range(min_run_count)]
    while len(costs) < MAX_RUN_COUNT and sum(cost.wall_s for cost in (first, *costs)) < TIME_BUDGET_S:
        costs.append(measure_run())
    return sorted(costs)[len(costs) // 2]
