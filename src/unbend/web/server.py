"""The listening socket and the Uvicorn server."""

import gc
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from ipaddress import ip_address

import numpy as np
import uvicorn

from unbend import pipeline
from unbend.errors import UnbendError
from unbend.media import Photo
from unbend.web.app import create_app
from unbend.web.limits import Limits

_WARM_UP_SIDE_PX = 160  # Large enough to run both the network and the patch search.
_SHUTDOWN_TIMEOUT_S = 3  # Running requests, such as a conversion, are then cancelled.


def create_listener(host: str, port: int) -> socket.socket:
    """Return a TCP socket listening on `host` and `port` (0 selects a free port), or raise `UnbendError`."""
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        cause = (error.strerror or str(error)).partition(" (while")[0].lower()
        raise UnbendError(f"cannot listen on {host} port {port}: {cause}; see --port and --host") from error
    # Accepted sockets inherit this. Without it, a response body waits 40 ms for the delayed ACK of the headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def is_loopback(listener: socket.socket) -> bool:
    """Return whether `listener` is bound to a loopback address."""
    return ip_address(listener.getsockname()[0]).is_loopback


def format_url(listener: socket.socket) -> str:
    """Return the page's URL for `listener`. A wildcard address becomes localhost."""
    host, port = listener.getsockname()[:2]
    if ip_address(host).is_unspecified:
        host = "localhost"
    return f"http://[{host}]:{port}/" if ":" in host else f"http://{host}:{port}/"


@contextmanager
def warm_up() -> Iterator[None]:
    """Load the calibration network now, and the fill's kernels on a background thread.

    Exiting the context joins that thread, whose thread pools cannot start during interpreter shutdown.
    """
    photo = Photo(np.random.default_rng(0).integers(64, 192, (_WARM_UP_SIDE_PX, _WARM_UP_SIDE_PX, 3), np.uint8))
    pipeline.find_camera(photo)
    corner_mask = np.tri(_WARM_UP_SIDE_PX, k=-_WARM_UP_SIDE_PX * 3 // 4, dtype=bool)

    def load_kernels() -> None:
        pipeline.paint(photo, corner_mask)
        gc.freeze()  # Otherwise, scanning numba's objects for cycles occasionally doubles a preview's latency.

    thread = threading.Thread(target=load_kernels)
    thread.start()
    try:
        yield
    finally:
        thread.join()


def create_server(host: str, limits: Limits | None = None) -> uvicorn.Server:
    """Return a server for `create_app(host, limits)`. Its `run([listener])` serves until SIGINT or SIGTERM."""
    app = create_app(host, limits)
    config = uvicorn.Config(
        app,
        log_level="warning",
        access_log=False,
        proxy_headers=False,
        ws="none",
        timeout_graceful_shutdown=_SHUTDOWN_TIMEOUT_S,
    )
    return uvicorn.Server(config)
