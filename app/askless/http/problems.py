"""Conversion of every exception to a `Problem`, and its rendering as an RFC 9457 document."""

import errno
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException

from askless.core.errors import ServiceError
from askless.core.logs import log
from askless.database.connection import DATABASE_ERRORS
from askless.database.errors import DatabaseUnavailableError
from askless.http.errors import (
    DiskFullError,
    InternalError,
    NotJsonError,
    build_validation_error,
)
from askless.sites.service import PatientHelp
from askless_engines.core.errors import InputError

INPUT_ERROR_STATUS = 422
RETRY_AFTER_SECONDS = 2

_EXPECTED_ERRORS = (
    ServiceError,
    InputError,
    RequestValidationError,
    HTTPException,
    *DATABASE_ERRORS,
)
_ROUTING_DETAILS = {
    HTTPStatus.NOT_FOUND: "There is no such route. See /docs.",
    HTTPStatus.METHOD_NOT_ALLOWED: "This route does not take that method. See /docs.",
}

# Not a model: released clients expect `FieldError` inline, where pydantic would write a reference.
PROBLEM_SCHEMA = {
    "title": "Problem",
    "description": "An RFC 9457 problem document. A rejected file adds the members that help to "
    "fix it, such as a suggested `mapping`.",
    "type": "object",
    "required": ["type", "title", "status", "code", "detail"],
    "properties": {
        "type": {"type": "string"},
        "title": {"type": "string"},
        "status": {"type": "integer"},
        "code": {"type": "string", "description": "Stable, for programs."},
        "detail": {"type": "string", "description": "What to do, for people."},
        "help": {
            "type": "string",
            "description": "Set if the request had an alerting answer. Show it to the patient.",
        },
        "errors": {
            "description": "With `invalid_request`: what is wrong with each field.",
            "type": "array",
            "items": {
                "title": "FieldError",
                "type": "object",
                "required": ["field", "message"],
                "properties": {"field": {"type": "string"}, "message": {"type": "string"}},
            },
        },
    },
}


@dataclass(frozen=True, slots=True)
class Problem:
    """The content of an error reply, which each interface renders in its own format."""

    status: int
    code: str
    detail: str
    extras: dict[str, Any] = field(default_factory=dict)


Renderer = Callable[[Request, Problem], Response]


def render_problem_document(_request: Request, problem: Problem) -> Response:
    document = {
        "type": "about:blank",
        "title": HTTPStatus(problem.status).phrase,
        "status": problem.status,
        "code": problem.code,
        "detail": problem.detail,
    }
    return JSONResponse(
        problem.extras | document, problem.status, media_type="application/problem+json"
    )


def register_error_handlers(app: FastAPI, render: Renderer) -> None:
    async def handle_error(request: Request, error: Exception) -> Response:
        return build_error_response(render, request, error)

    for error_type in (*_EXPECTED_ERRORS, Exception):
        app.add_exception_handler(error_type, handle_error)


def build_error_response(render: Renderer, request: Request, error: Exception) -> Response:
    """Render `error`, with the patient's help text and the headers that its status requires."""
    problem = convert_to_problem(error)
    if help_ := get_patient_help(request):
        problem = replace(problem, extras=problem.extras | {"help": help_.text})
    response = render(request, problem)
    if isinstance(error, HTTPException):
        response.headers.update(error.headers or {})
    if problem.status == 401:
        response.headers["WWW-Authenticate"] = "Bearer"
    if problem.status in (429, 503):
        response.headers["Retry-After"] = str(
            problem.extras.get("retry_after", RETRY_AFTER_SECONDS)
        )
    return response


def get_patient_help(request: Request) -> PatientHelp | None:
    """Return the help text for the error reply to a request that had an alerting answer."""
    return getattr(request.state, "help", None)


def convert_to_problem(error: Exception) -> Problem:
    """Return the problem for `error`. An unexpected exception's message is never included."""
    if isinstance(error, InputError):
        return Problem(INPUT_ERROR_STATUS, error.code, error.message, getattr(error, "details", {}))
    if isinstance(error, HTTPException):
        status = HTTPStatus(error.status_code)
        detail = _ROUTING_DETAILS.get(status, error.detail)
        return Problem(status.value, status.name.lower(), detail)
    error = _convert_to_service_error(error)
    return Problem(error.status, error.code, error.detail, error.extras)


def _convert_to_service_error(error: Exception) -> ServiceError:
    if isinstance(error, ServiceError):
        return error
    if isinstance(error, RequestValidationError) and isinstance(error.body, bytes):
        return NotJsonError("Send JSON, with `Content-Type: application/json`.")
    if isinstance(error, RequestValidationError):
        return build_validation_error(map(_reword_json_error, error.errors()))
    if isinstance(error, OSError) and error.errno == errno.ENOSPC:
        log.error("disk full", exc_info=error)
        return DiskFullError("The service's disk is full. Tell its operator.")
    if isinstance(error, DATABASE_ERRORS):
        log.error("database unavailable", exc_info=error)
        return DatabaseUnavailableError("The database is unavailable. Try again.")
    return InternalError("The request failed with an internal error. Try again.")


def _reword_json_error(error: Mapping[str, Any]) -> Mapping[str, Any]:
    """Move the offset of malformed JSON into the message. FastAPI reports it as a field name."""
    if error["type"] != "json_invalid":
        return error
    position = error["loc"][-1] + 1
    return {"loc": (), "msg": f"The body is not valid JSON. Check it near character {position}"}
