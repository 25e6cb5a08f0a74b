"""Middleware that validates each request's Host, Origin and Content-Length, and sets security headers."""

import re
from http import HTTPStatus

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from unbend.errors import UnbendError
from unbend.web.error_messages import replace_flags
from unbend.web.limits import MB, Limits, RequestRejectedError, build_size_limit_error

_LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1")
_HOST_PATTERN = re.compile(r"(?:\[([0-9a-f:.]+)\]|([\w.-]+))(?::\d+)?")
_SECURITY_HEADERS = {
    "Cache-Control": "no-store",  # Otherwise the browser caches photos on disk.
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob: data:; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def build_error_response(error: UnbendError) -> Response:
    """Return `error` as JSON, with its own HTTP status if it has one and otherwise 422."""
    status, message = HTTPStatus.UNPROCESSABLE_ENTITY, replace_flags(str(error))
    if isinstance(error, RequestRejectedError):
        status, message = error.status, "; run: ".join(filter(None, [message, error.command]))
    headers = {"Retry-After": "2"} if status == HTTPStatus.SERVICE_UNAVAILABLE else None
    # A message may quote bytes from a file that are not valid UTF-8.
    return JSONResponse({"error": message.encode(errors="replace").decode()}, status, headers)


class SecurityMiddleware:
    """Rejects cross-origin requests, which can reach loopback too, and bodies that exceed their size limit."""

    def __init__(self, app: ASGIApp, host: str, limits: Limits) -> None:
        self._app, self._allowed_hosts, self._limits = app, {*_LOOPBACK_NAMES, host.lower()}, limits

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_SECURITY_HEADERS)
            await send(message)

        handler, headers = self._app, Headers(scope=scope)
        try:
            self._check_host_and_origin(headers, local_address=scope["server"][0])
            self._check_content_length(headers, scope["path"])
        except RequestRejectedError as error:
            handler = build_error_response(error)
        return await handler(scope, receive, send_with_headers)

    def _check_host_and_origin(self, headers: Headers, local_address: str) -> None:
        """Reject a foreign Host or Origin. Any port is accepted, for tunnels: another site cannot forge the name."""
        host = headers.get("host", "").lower()
        host_match = _HOST_PATTERN.fullmatch(host)
        if not host_match or (host_match[1] or host_match[2]) not in {*self._allowed_hosts, local_address}:
            raise RequestRejectedError(
                HTTPStatus.FORBIDDEN, "foreign Host: open the address that `unbend serve` printed"
            )
        if headers.get("origin") not in (None, f"http://{host}"):
            raise RequestRejectedError(
                HTTPStatus.FORBIDDEN, "foreign Origin: only unbend's own page may call it from a browser"
            )

    def _check_content_length(self, headers: Headers, path: str) -> None:
        if "transfer-encoding" in headers:
            raise RequestRejectedError(
                HTTPStatus.LENGTH_REQUIRED, "a request body requires Content-Length, not Transfer-Encoding"
            )
        subject, limit_bytes = "the request", self._limits.other_bytes
        if path == "/api/photos":
            subject, limit_bytes = "the file", self._limits.upload_bytes
        elif path.endswith("/camera"):
            subject, limit_bytes = "the camera file", self._limits.camera_bytes
        if int(headers.get("content-length", 0)) > limit_bytes:
            raise build_size_limit_error(subject, f"{limit_bytes / MB:g} MB")
