"""The server's resource limits, and the errors that reject a request."""

from dataclasses import dataclass
from http import HTTPStatus

from unbend.errors import UnbendError

MB = 10**6


@dataclass(frozen=True)
class Limits:
    upload_bytes: int = 300 * MB  # A 16-bit TIFF of 50 MP.
    camera_bytes: int = 20 * MB  # A reconstruction's file lists every frame.
    other_bytes: int = MB
    photo_pixels: int = 120_000_000  # Medium format, and phones' 108 MP.
    clip_seconds: float = 60  # The longest that is converted. A longer clip is only previewed.
    jobs: int = 6  # Per work queue, including uploads in progress.
    photos: int = 24
    stored_bytes: int = 2000 * MB
    # The idle time after which a photo may be evicted, and the read timeout of an upload.
    idle_seconds: float = 60


class RequestRejectedError(UnbendError):
    """An error with its own HTTP `status`, for a cause other than invalid content. `command` does the job."""

    def __init__(self, status: HTTPStatus, message: str, command: str | None = None) -> None:
        super().__init__(message)
        self.status, self.command = status, command


def build_busy_error(reason: str) -> RequestRejectedError:
    """Return a 503 error that states `reason`."""
    return RequestRejectedError(HTTPStatus.SERVICE_UNAVAILABLE, f"busy: {reason}; try again in a moment")


def check_image_size(name: object, width: int, height: int, limits: Limits) -> None:
    """Raise a 413 error if an image of `width` x `height` pixels in the file `name` exceeds `limits`."""
    if width * height > limits.photo_pixels:
        raise build_size_limit_error(f"{name}, at {width}x{height},", f"{limits.photo_pixels / 10**6:g} megapixels")


def build_size_limit_error(subject: str, limit: str) -> RequestRejectedError:
    """Return a 413 error stating that `subject` exceeds `limit`, which includes its unit."""
    return RequestRejectedError(
        HTTPStatus.REQUEST_ENTITY_TOO_LARGE, f"{subject} is too large for the page, whose limit is {limit}"
    )
