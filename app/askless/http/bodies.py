"""Limits on the size and structure of request bodies.

Validation runs on the event loop, and with parsing costs hundreds of times more per byte
than receiving. So the default limit is small, and a route that needs more sets `max_body_size`.
"""

import asyncio
import codecs
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import orjson
from fastapi import HTTPException, Request
from starlette.middleware.body_limit import MAX_BODY_SIZE_SCOPE_KEY
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from askless.core.gil import shorten_switch_interval
from askless.http.errors import BodyTooLargeError
from askless.http.json_trees import CONTAINER_TYPES, list_child_containers
from askless.http.problems import Renderer, convert_to_problem

P = ParamSpec("P")
T = TypeVar("T")

SMALL_BODY_BYTES = 16 * 2**10  # an answer, or a form that needs no sign-in
DEFAULT_BODY_BYTES = 64 * 2**10  # the longest note takes 24 KB with every character escaped
MAX_DOCUMENT_BYTES = 4 * 2**20  # a body that grows with an instrument, or has translated text
MAX_CALIBRATION_BYTES = 16 * 2**20
MAX_INLINE_BYTES = 32 * 2**10  # a body that takes about a millisecond to process

MAX_NESTING_DEPTH = 32
MAX_VALUE_COUNT = 100_000
MAX_CALIBRATION_VALUE_COUNT = 1_000_000


class BodyLimitErrorMiddleware:
    """Render Starlette's plain-text 413, which bypasses exception handlers, like other errors."""

    def __init__(self, app: ASGIApp, render: Renderer) -> None:
        self._app = app
        self._render = render

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        exceeded_limit: int | None = None

        async def send_unless_too_large(message: Message) -> None:
            nonlocal exceeded_limit
            if message.get("status") == 413:
                exceeded_limit = scope[MAX_BODY_SIZE_SCOPE_KEY]
            if exceeded_limit is None:
                await send(message)

        await self._app(scope, receive, send_unless_too_large)
        if exceeded_limit is not None:
            detail = f"The body exceeds this route's limit of {_format_size(exceeded_limit)}."
            problem = convert_to_problem(BodyTooLargeError(detail))
            await self._render(Request(scope), problem)(scope, receive, send)


class JsonRequest(Request):
    """A request whose JSON is limited in value count and nesting depth.

    It raises `HTTPException`, the only error that FastAPI passes on from reading a body.
    """

    async def json(self) -> Any:
        body = (await self.body()).removeprefix(codecs.BOM_UTF8)
        is_calibration = self.scope[MAX_BODY_SIZE_SCOPE_KEY] == MAX_CALIBRATION_BYTES
        max_count = MAX_CALIBRATION_VALUE_COUNT if is_calibration else MAX_VALUE_COUNT
        return await process_body(self, _parse_json, body, max_count)


async def has_large_body(request: Request) -> bool:
    return len(await request.body()) > MAX_INLINE_BYTES


async def process_body(
    request: Request, work: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs
) -> T:
    """Run `work`, whose time grows with the request's body, in a thread if that is large."""
    if not await has_large_body(request):
        return work(*args, **kwargs)
    with shorten_switch_interval():
        return await asyncio.to_thread(work, *args, **kwargs)


def count_json_values(body: bytes) -> int:
    """Return an upper bound on the number of values in unparsed JSON."""
    return sum(map(body.count, b",[{"))


def _parse_json(body: bytes, max_value_count: int) -> Any:
    if count_json_values(body) > max_value_count:
        raise HTTPException(400, f"The JSON holds more than {max_value_count:,} values. Send less.")
    document = orjson.loads(body)
    level = [document] if type(document) in CONTAINER_TYPES else []
    for _ in range(MAX_NESTING_DEPTH):
        if not (level := list_child_containers(level)):
            return document
    raise HTTPException(400, f"The JSON is nested more than {MAX_NESTING_DEPTH} levels deep.")


def _format_size(byte_count: int) -> str:
    return f"{byte_count >> 20} MB" if byte_count >= 2**20 else f"{byte_count >> 10} KB"
