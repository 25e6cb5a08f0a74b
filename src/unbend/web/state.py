"""The state that all requests share, and the routes' common dependencies."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Request, Response

from unbend.web import schemas
from unbend.web.downloads import BINARY_TYPE
from unbend.web.limits import Limits, build_size_limit_error
from unbend.web.selections import CameraSelection
from unbend.web.store import PhotoEntry, PhotoStore
from unbend.web.work_queue import WorkQueue

BINARY_BODY_SPEC: dict[str, Any] = {"requestBody": {"required": True, "content": {BINARY_TYPE: {}}}}
_ERROR_RESPONSE_SPEC: dict[str, Any] = {"model": schemas.Problem, "description": "The cause, in one line"}


class BinaryResponse(Response):
    media_type = BINARY_TYPE


@dataclass(frozen=True)
class AppState:
    """Each kind of job has its own queue, so that a long one never delays a preview."""

    limits: Limits
    store: PhotoStore
    preview_queue: WorkQueue
    full_size_queue: WorkQueue
    conversion_queue: WorkQueue

    @classmethod
    def from_limits(cls, limits: Limits) -> AppState:
        return cls(limits, PhotoStore(limits), WorkQueue(limits), WorkQueue(limits), WorkQueue(limits))

    def check_output_size(self, entry: PhotoEntry, settings: schemas.Settings) -> None:
        """Raise a 413 error if `settings` enlarge the image of `entry` past the pixel limit."""
        upload, max_pixels = entry.upload, self.limits.photo_pixels
        stretch_factor = settings.to_camera_request().stretch_factor
        if settings.to_framing().estimate_max_pixel_count(upload.width, upload.height) * stretch_factor > max_pixels:
            raise build_size_limit_error(
                "the extended photo" if stretch_factor == 1 else "the desqueezed photo",
                f"{max_pixels / 10**6:g} megapixels",
            )


def create_router() -> APIRouter:
    """Return a router under /api. A route's name is its OpenAPI operation ID, which generated clients depend on."""
    return APIRouter(
        prefix="/api",
        responses={"4XX": _ERROR_RESPONSE_SPEC, "5XX": _ERROR_RESPONSE_SPEC},
        generate_unique_id_function=lambda route: route.name,
    )


def bind_camera_selector(entry: PhotoEntry, settings: schemas.Settings) -> Callable[[], CameraSelection]:
    """Return a function for a worker thread that selects the camera as of this request. It may recalibrate."""
    return partial(entry.upload.select_camera, entry.override, settings.to_camera_request(), settings.to_framing())


async def _get_app_state(request: Request) -> AppState:
    return request.app.state.shared


StateDependency = Annotated[AppState, Depends(_get_app_state)]


async def _get_entry(photo_id: str, state: StateDependency) -> PhotoEntry:
    return state.store.get(photo_id)


EntryDependency = Annotated[PhotoEntry, Depends(_get_entry)]
