import json
import socket
import sys
from contextlib import ExitStack
from importlib.metadata import PackageNotFoundError
from pathlib import Path
from subprocess import DEVNULL

import batch_kit
import pytest
from batch_kit import TIMEOUT_S, read_tree, start_process, wait_until
from photo_kit import make_texture, save_image

from unbend import UnbendError

FIX_ARGUMENTS = ("fix", "in", "--camera", "camera.json", "--save-mask")
LOOPBACK_ARGUMENTS = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
pytestmark = pytest.mark.usefixtures("known_camera")


def test_cluster_outputs_equal_local_outputs_when_a_worker_is_killed(command, work_directory, monkeypatch):
    for seed, name in enumerate(["a.jpg", "b.png", "blocked.jpg", "trip/c.tif", "trip/d.jpg", "trip/e.png"]):
        save_image(f"in/{name}", make_texture(seed=seed))
    Path("in/truncated.jpg").write_bytes(Path("in/a.jpg").read_bytes()[:900])
    local_result = command(*FIX_ARGUMENTS, "-o", "out")
    Path("out").rename("local")
    pid_file, scheduler_file, worker_directory = (
        work_directory / "blocked_pid",
        work_directory / "scheduler.json",
        work_directory / "worker_directory",
    )
    worker_directory.mkdir()
    monkeypatch.setenv("DASK_TEMPORARY_DIRECTORY", str(worker_directory))
    with ExitStack() as stack:

        def start_dask(*arguments):
            options = {"pid_file": pid_file, "cwd": worker_directory, "stdout": DEVNULL, "stderr": DEVNULL}
            return stack.enter_context(start_process("-m", "dask", *arguments, *LOOPBACK_ARGUMENTS, **options))

        start_dask("scheduler", "--port", 0, "--scheduler-file", scheduler_file)
        wait_until(lambda: scheduler_file.exists() and scheduler_file.read_text().endswith("}"))
        address = json.loads(scheduler_file.read_text())["address"]
        worker_arguments = ("worker", address, "--no-nanny", "--nthreads", 1, "--preload", batch_kit.__file__)
        workers = {process.pid: process for process in (start_dask(*worker_arguments), start_dask(*worker_arguments))}
        client = stack.enter_context(
            start_process("-m", "unbend", *FIX_ARGUMENTS, "-o", "out", "--scheduler", address, pid_file=pid_file)
        )
        wait_until(lambda: pid_file.exists() or client.poll() is not None)
        workers[int(pid_file.read_text())].kill()
        out, err = client.communicate(timeout=TIMEOUT_S)
    assert (client.returncode, out.splitlines()) == (1, local_result.out)
    assert [line for line in err.splitlines() if "waiting for a worker" not in line] == local_result.err
    assert read_tree("out") == read_tree("local")
    assert len(local_result.out) == 6


def test_open_cluster_pool_reports_an_unresponsive_scheduler_in_one_line(command, monkeypatch):
    monkeypatch.setattr("unbend.batch.cluster._CONNECT_TIMEOUT_S", 0.2)
    with socket.socket() as bound_socket:
        bound_socket.bind(("127.0.0.1", 0))
        result = command("fill", save_image("a.png"), "--scheduler", f"tcp://127.0.0.1:{bound_socket.getsockname()[1]}")
    assert (result.status, len(result.err)) == (1, 1)
    assert "no Dask scheduler" in result.err[0]


def test_require_extra_names_the_install_command(command, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert "pip install '.[cluster]'" in command("fill", save_image("a.png"), "--scheduler", "unused").err[0]


@pytest.mark.parametrize(
    ("versions", "message"),
    [
        ([None, "1.0"], "the worker .* does not have unbend"),
        (["0.0.1", "1.0"], r"the worker .* has unbend 0\.0\.1"),
        (["1.0", None], "the scheduler does not have unbend"),
    ],
)
def test_open_cluster_pool_rejects_a_node_without_this_version(monkeypatch, versions, message):
    from distributed import LocalCluster

    from unbend.batch import cluster

    def get_version(name):
        # Dask pickles this function, so the queue of results must be global to the process.
        if (result := sys.modules["unbend.batch.cluster"].stub_versions.pop(0)) is None:
            raise PackageNotFoundError(name)
        return result

    monkeypatch.setattr(cluster, "version", get_version)
    monkeypatch.setattr(cluster, "stub_versions", ["1.0", *versions], raising=False)  # Client, worker, scheduler.
    options = {
        "processes": False,
        "n_workers": 1,
        "dashboard_address": "127.0.0.1:0",
        "host": "127.0.0.1",
        "protocol": "tcp",
    }
    with (
        LocalCluster(**options) as local_cluster,
        pytest.raises(UnbendError, match=message),
        cluster.open_cluster_pool(local_cluster.scheduler_address, print),
    ):
        pass
