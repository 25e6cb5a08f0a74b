"""The in-memory store of uploaded photos, with least-recently-used eviction."""

import secrets
import threading
import time
from asyncio import TimerHandle
from collections.abc import Callable
from dataclasses import dataclass, field
from http import HTTPStatus

from unbend.pipeline.result import Result
from unbend.web.limits import MB, Limits, RequestRejectedError, build_busy_error, build_size_limit_error
from unbend.web.selections import CameraOverride
from unbend.web.uploads import Upload


@dataclass(eq=False)
class PhotoEntry:
    upload: Upload
    override: CameraOverride | None
    last_access_time: float
    id: str = field(default_factory=lambda: secrets.token_urlsafe(16))  # Unguessable: it is the access token.
    pending_removal: TimerHandle | None = None

    def cancel_removal(self) -> None:
        if self.pending_removal:
            self.pending_removal.cancel()


class PhotoStore:
    def __init__(self, limits: Limits, clock: Callable[[], float] = time.monotonic) -> None:
        self._limits, self._clock = limits, clock
        self._entries: dict[str, PhotoEntry] = {}
        self._last_result: tuple[str, object, Result] | None = None
        self._lock = threading.RLock()

    def add(self, upload: Upload) -> PhotoEntry:
        """Store `upload` and return its entry. Idle photos are evicted as needed, least recently used first."""
        limits = self._limits
        if upload.size_bytes > limits.stored_bytes:
            raise build_size_limit_error(str(upload.name), f"{limits.stored_bytes / MB:g} MB once decoded")
        with self._lock:
            while (
                len(self._entries) >= limits.photos
                or self._compute_size_bytes() + upload.size_bytes > limits.stored_bytes
            ):
                oldest = min(self._entries.values(), key=lambda entry: entry.last_access_time)
                if self._clock() - oldest.last_access_time < limits.idle_seconds:
                    raise build_busy_error(
                        f"the limit of {limits.photos} open photos or {limits.stored_bytes / MB:g} MB is reached, "
                        "and all of them are in use"
                    )
                self.remove(oldest.id)
            entry = PhotoEntry(upload, None, self._clock())
            self._entries[entry.id] = entry
            return entry

    def get(self, photo_id: str) -> PhotoEntry:
        """Return the entry for `photo_id` and update its access time, or raise a 404 error."""
        with self._lock:
            if photo_id not in self._entries:
                raise RequestRejectedError(HTTPStatus.NOT_FOUND, "this photo is not open any more; upload it again")
            self._entries[photo_id].last_access_time = self._clock()
            return self._entries[photo_id]

    def remove(self, photo_id: str) -> None:
        """Remove the entry for `photo_id`, if any, and its cached result."""
        with self._lock:
            self._entries.pop(photo_id, None)
            if self._last_result and self._last_result[0] == photo_id:
                self._last_result = None

    def clear(self) -> None:
        """Remove all entries."""
        with self._lock:
            self._entries, self._last_result = {}, None

    def get_or_render_result(self, photo_id: str, key: object, render_result: Callable[[], Result]) -> Result:
        """Return the cached result for `photo_id` and `key`, or call `render_result` and cache its result.

        One result is cached: the page displays a result, zooms into it and then downloads it.
        """
        with self._lock:
            if self._last_result and self._last_result[:2] == (photo_id, key):
                return self._last_result[2]
            self._last_result = None
        result = render_result()
        with self._lock:
            if photo_id in self._entries:
                self._last_result = photo_id, key, result
        return result

    def _compute_size_bytes(self) -> int:
        return sum(entry.upload.size_bytes for entry in self._entries.values())
