"""Each operation's error responses: those that its route declares, and those that are derived."""

import json
from collections.abc import Iterable, Iterator
from http import HTTPStatus
from typing import Any, get_args

from fastapi import Request, Response

from askless.auth.errors import ForbiddenError, TooManyRequestsError
from askless.core.caller import Role
from askless.database.errors import DatabaseUnavailableError
from askless.http.declarations import ErrorDeclaration, describe_error
from askless.http.errors import (
    BadRequestError,
    BodyTooLargeError,
    DiskFullError,
    InvalidRequestError,
    NotJsonError,
    UnauthenticatedError,
)
from askless.server.routers import render_problem

Json = dict[str, Any]

_RETRY_AFTER = {"Retry-After": {"description": "Seconds.", "schema": {"type": "integer"}}}
_HEADERS_BY_STATUS = {
    401: {"WWW-Authenticate": {"schema": {"type": "string"}}},
    429: _RETRY_AFTER,
    503: _RETRY_AFTER,
}


def derive_errors(operation: Json, roles: tuple[Role, ...]) -> Iterator[ErrorDeclaration]:
    """Yield the errors that follow from the operation's guard, parameters and body."""
    parameters = operation.get("parameters", [])
    media_types = operation.get("requestBody", {}).get("content", {})
    if roles:
        yield from (UnauthenticatedError, TooManyRequestsError, DatabaseUnavailableError)
    if roles and set(roles) != set(get_args(Role)):
        yield ForbiddenError
    if parameters or media_types:
        yield InvalidRequestError
    if media_types:
        yield from (BadRequestError, BodyTooLargeError)
    if any(media_type.endswith("json") for media_type in media_types):
        yield NotJsonError
    if "multipart/form-data" in media_types:
        yield DiskFullError


def build_error_responses(path: str, errors: Iterable[ErrorDeclaration]) -> Json:
    """Return a response for each status, which lists its codes and has the first as its example.

    The service's own renderer gives the status and the example, since both differ under `/fhir`.
    """
    request = Request({"type": "http", "path": path, "headers": []})
    problems = {problem.code: problem for error in errors for problem in describe_error(error)}
    responses: Json = {}
    for problem in problems.values():
        reply = render_problem(request, problem)
        response = responses.setdefault(str(reply.status_code), _describe_reply(reply))
        response["description"] += f"\n- `{problem.code}`: {problem.detail}"
    return dict(sorted(responses.items()))


def _describe_reply(reply: Response) -> Json:
    example = json.loads(bytes(reply.body))
    schema = {"$ref": f"#/components/schemas/{example.get('resourceType', 'Problem')}"}
    response: Json = {
        "description": f"{HTTPStatus(reply.status_code).phrase}. Codes include:\n",
        "content": {reply.media_type: {"schema": schema, "example": example}},
    }
    if reply.status_code in _HEADERS_BY_STATUS:
        response["headers"] = _HEADERS_BY_STATUS[reply.status_code]
    return response
