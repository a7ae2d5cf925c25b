"""A check that the OpenAPI document lists every error code that the tests receive."""

from typing import NamedTuple

from starlette.routing import compile_path

_OPERATIONS_BY_PATTERN = {}  # filled once: every app has the same document, which is slow to build


class ErrorReply(NamedTuple):
    method: str
    path: str
    status: int
    code: str


def parse_error_reply(response):
    """Return the `ErrorReply` of a problem document or OperationOutcome, or else None."""
    if not (response.is_error and response.headers.get("content-type", "").endswith("+json")):
        return None
    if not response.read():  # the reply to HEAD
        return None
    body = response.json()
    code = body.get("code") or body["issue"][0]["details"]["coding"][0]["code"]
    return ErrorReply(response.request.method, response.url.path, response.status_code, code)


def list_undocumented_errors(app, replies):
    """Return (operation id, code) for each reply whose operation does not list its code."""
    undocumented = set()
    for reply in replies:
        # Any operation can fail unexpectedly, so none lists a 500.
        if reply.status != 500 and (operation := _find_operation(app, reply)):
            description = operation["responses"].get(str(reply.status), {}).get("description", "")
            if f"\n- `{reply.code}`:" not in description:
                undocumented.add((operation["operationId"], reply.code))
    return sorted(undocumented)


def _find_operation(app, reply):
    if not _OPERATIONS_BY_PATTERN:
        for path, operations in app.openapi()["paths"].items():
            _OPERATIONS_BY_PATTERN[compile_path(path)[0]] = operations
    for pattern, operations in _OPERATIONS_BY_PATTERN.items():
        if pattern.match(reply.path) and reply.method.lower() in operations:
            return operations[reply.method.lower()]
    return None
