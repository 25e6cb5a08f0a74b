"""A bounded single-worker queue that cancels a job when its client disconnects."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from http import HTTPStatus
from io import BytesIO

from starlette.requests import ClientDisconnect, Request

from unbend.web.limits import Limits, RequestRejectedError, build_busy_error

# A task calls this between its steps. It raises ClientDisconnect once the client has disconnected.
CancellationCheck = Callable[..., None]


class WorkQueue:
    """Runs one task at a time: pipeline steps use all cores already, and this limits memory to one task's arrays."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._slots = threading.BoundedSemaphore(limits.jobs)
        self._executor = ThreadPoolExecutor(1)

    async def run[Output](self, request: Request, task: Callable[[CancellationCheck], Output]) -> Output:
        """Return the result of `task`, run on the worker. The body of `request`, if any, must be read already."""
        if not self._slots.acquire(blocking=False):
            raise self._build_queue_full_error()
        return await self._run_in_slot(request, task)

    async def run_with_body[Output](
        self, request: Request, task: Callable[[bytes, CancellationCheck], Output]
    ) -> Output:
        """Read the body of `request` and return the result of `task` for it, run on the worker.

        The body is buffered only after a slot is acquired, so the queue also bounds the uploads in memory.
        """
        if not self._slots.acquire(blocking=False):
            # Drain the body: a client that is still sending would get a connection reset instead of the response.
            await self._read_body(request, lambda chunk: None)
            raise self._build_queue_full_error()
        with BytesIO() as body:
            try:
                await self._read_body(request, body.write)
            except BaseException:
                self._slots.release()
                raise
            return await self._run_in_slot(request, lambda check_cancelled: task(body.getvalue(), check_cancelled))

    async def _run_in_slot[Output](self, request: Request, task: Callable[[CancellationCheck], Output]) -> Output:
        cancelled = threading.Event()

        def check_cancelled(*_: object) -> None:
            if cancelled.is_set():
                raise ClientDisconnect

        future = self._executor.submit(task, check_cancelled)
        future.add_done_callback(lambda _: self._slots.release())

        async def cancel_on_disconnect() -> None:
            while (await request.receive())["type"] != "http.disconnect":
                pass
            cancelled.set()
            future.cancel()

        disconnect_watcher = asyncio.create_task(cancel_on_disconnect())
        try:
            return await asyncio.wrap_future(future)
        except asyncio.CancelledError:
            check_cancelled()
            raise
        finally:
            cancelled.set()
            disconnect_watcher.cancel()

    async def _read_body(self, request: Request, consume_chunk: Callable[[bytes], object]) -> None:
        chunks = request.stream()
        try:
            while chunk := await asyncio.wait_for(anext(chunks), self._limits.idle_seconds):
                consume_chunk(chunk)
        except TimeoutError:
            raise RequestRejectedError(
                HTTPStatus.REQUEST_TIMEOUT, f"the upload stalled for {self._limits.idle_seconds:g} s"
            ) from None

    def _build_queue_full_error(self) -> RequestRejectedError:
        return build_busy_error(f"the queue is full at {self._limits.jobs} jobs")
