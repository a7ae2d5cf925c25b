"""Middleware for every request's id, log line, metrics and default headers."""

import time
from functools import cache
from random import randbytes

from prometheus_client import Histogram
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from structlog.contextvars import bind_contextvars

from askless.core.logs import log

REQUEST_SECONDS = Histogram(
    "askless_request_seconds", "Time to answer a request.", ("method", "route", "status")
)
_get_histogram = cache(REQUEST_SECONDS.labels)
_METHODS = frozenset(("GET", "HEAD", "POST", "PUT", "DELETE", "OPTIONS"))
# A header that the route sets takes precedence.
_DEFAULT_HEADERS = {
    b"cache-control": b"no-store",
    b"referrer-policy": b"no-referrer",
    b"x-content-type-options": b"nosniff",
}


class RequestLoggingMiddleware:
    """Log the route's template, and never the path, which can hold a token or a subject."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        start_time, status, request_id = time.perf_counter(), 500, randbytes(8).hex()
        bind_contextvars(request_id=request_id)

        async def send_with_headers(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status, route_headers = message["status"], message.get("headers", ())
                names = {name for name, _ in route_headers}
                defaults = (header for header in _DEFAULT_HEADERS.items() if header[0] not in names)
                message["headers"] = [
                    *route_headers,
                    *defaults,
                    (b"x-request-id", request_id.encode()),
                ]
            await send(message)

        try:
            await self._app(scope, receive, send_with_headers)
        finally:
            _record_request(scope, status, time.perf_counter() - start_time)


def _record_request(scope: Scope, status: int, seconds: float) -> None:
    method = scope["method"] if scope["method"] in _METHODS else "other"
    route = getattr(scope.get("route"), "path", "other")
    _get_histogram(method, route, status).observe(seconds)
    log.info("request", method=method, route=route, status=status, ms=round(seconds * 1000, 1))
