"""The FastAPI application: API routes, static files and one-line JSON errors."""

import gc
import mimetypes
import traceback
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from http import HTTPStatus
from importlib.metadata import version
from pathlib import Path

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from unbend.errors import UnbendError
from unbend.web import camera_routes, file_routes, image_routes
from unbend.web.error_messages import format_validation_error
from unbend.web.limits import Limits, RequestRejectedError
from unbend.web.middleware import SecurityMiddleware, build_error_response
from unbend.web.state import AppState

# The Windows registry may map .js to text/plain, which browsers refuse to execute.
mimetypes.add_type("text/javascript", ".js")


def create_app(host: str = "localhost", limits: Limits | None = None) -> FastAPI:
    """Return the application.

    Args:
        host: A Host header name to accept, besides the loopback names and the connection's local address.
        limits: The resource limits, by default `Limits()`.
    """
    limits = limits or Limits()
    # FastAPI's own documentation pages load their scripts from another site.
    app = FastAPI(
        title="unbend",
        version=version("unbend"),
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        lifespan=_close_files_on_exit,
    )
    app.state.shared = AppState.from_limits(limits)
    for routes in (file_routes, camera_routes, image_routes):
        app.include_router(routes.router)
    app.mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True))
    app.add_middleware(SecurityMiddleware, host=host, limits=limits)
    for error_type in (UnbendError, RequestValidationError, HTTPException, ClientDisconnect, Exception):
        app.add_exception_handler(error_type, _handle_error)
    return app


@asynccontextmanager
async def _close_files_on_exit(app: FastAPI) -> AsyncIterator[None]:
    """Delete the clips' temporary files. After SIGTERM, the process exits without running `atexit` handlers."""
    yield
    app.state.shared.store.clear()
    gc.collect()


async def _handle_error(request: Request, error: Exception) -> Response:
    _clear_traceback_frames(error)
    match error:
        case UnbendError():
            return build_error_response(error)
        case RequestValidationError():
            return build_error_response(UnbendError(format_validation_error(error.errors()[0])))
        case HTTPException():
            return build_error_response(RequestRejectedError(HTTPStatus(error.status_code), error.detail))
        case ClientDisconnect():
            return Response(status_code=HTTPStatus.REQUEST_TIMEOUT)
    return build_error_response(
        RequestRejectedError(HTTPStatus.INTERNAL_SERVER_ERROR, f"failed unexpectedly ({error!r})")
    )


def _clear_traceback_frames(error: BaseException | None) -> None:
    """Clear the frames' locals, which hold the rejected photo in reference cycles until garbage collection."""
    while error:
        traceback.clear_frames(error.__traceback__)
        error = error.__context__
