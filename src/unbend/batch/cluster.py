"""A worker pool on a Dask distributed cluster. Every worker must see the same files at the same paths."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.metadata import PackageNotFoundError, version

from distributed import Client

from unbend.batch.workers import WorkerPool
from unbend.errors import UnbendError, describe_install

_CONNECT_TIMEOUT_S = 10
_JOBS_PER_THREAD = 2  # One running and one queued, so that no worker idles during a round trip.


@contextmanager
def open_cluster_pool(address: str, notify: Callable[[str], None]) -> Iterator[WorkerPool]:
    """Connect to the scheduler at `address` and yield its pool. `notify` receives status messages.

    The scheduler reassigns the jobs of a worker that terminates.
    """

    def has_capacity(job_count: int, pixel_count: int) -> bool:
        try:
            return job_count <= _JOBS_PER_THREAD * sum(client.nthreads().values())  # Workers may join or leave.
        except OSError as error:
            raise UnbendError(f"{address}: lost the connection to the scheduler") from error

    logging.getLogger("distributed.client").setLevel(logging.CRITICAL)  # It logs a disconnection as a traceback.
    try:
        client = Client(address, timeout=_CONNECT_TIMEOUT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise UnbendError(
            f"{address}: no Dask scheduler responds at this address ({' '.join(str(error).split())})"
        ) from error
    with client:
        if not client.nthreads():
            notify(f"{address}: waiting for a worker to join")
            client.wait_for_workers(1)
        _check_versions(client)
        yield WorkerPool(client.get_executor(pure=False), has_capacity, is_local=False)


def _check_versions(client: Client) -> None:
    """Raise UnbendError if a worker or the scheduler, which unpickles each job, lacks this version of unbend."""
    expected = version("unbend")
    versions = {
        f"the worker {address}": result for address, result in client.run(version, "unbend", on_error="return").items()
    }
    try:
        versions["the scheduler"] = client.run_on_scheduler(version, "unbend")
    except PackageNotFoundError as error:
        versions["the scheduler"] = error
    for node, actual in versions.items():
        if isinstance(actual, PackageNotFoundError):
            raise UnbendError(f"{node} does not have unbend; on that machine, {describe_install('cluster')}")
        if isinstance(actual, str) and actual != expected:  # A worker that has just disconnected returns an OSError.
            raise UnbendError(f"{node} has unbend {actual}, and this machine has {expected}")
