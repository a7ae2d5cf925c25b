"""The errors of reading a request and serving its reply.

`BadRequestError` and `RouteNotFoundError` describe what Starlette raises as `HTTPException`.
"""

from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from askless.core.errors import NotFoundError, ServiceError

ModelT = TypeVar("ModelT", bound=BaseModel)

MAX_FIELD_ERRORS = 20


class BadRequestError(ServiceError):
    """The body cannot be read, or its JSON is too deep or has too many values."""

    status = 400
    code = "bad_request"


class UnauthenticatedError(ServiceError):
    """The key or token is missing, expired or revoked."""

    status = 401
    code = "unauthenticated"


class RouteNotFoundError(ServiceError):
    """The path matches no route."""

    status = 404
    code = "not_found"


class TableNotFoundError(NotFoundError):
    """The report has no such table."""

    code = "table_not_found"


class FigureNotFoundError(NotFoundError):
    """The report has no such figure."""

    code = "figure_not_found"


class BodyTooLargeError(ServiceError):
    """The body exceeds the route's limit."""

    status = 413
    code = "body_too_large"


class NotJsonError(ServiceError):
    """The body's `Content-Type` is not JSON."""

    status = 415
    code = "not_json"


class InvalidRequestError(ServiceError):
    """A parameter or a field does not match its schema."""

    status = 422
    code = "invalid_request"


class InternalError(ServiceError):
    """The service failed unexpectedly."""

    status = 500
    code = "internal_error"


class DiskFullError(ServiceError):
    """The service's disk is full."""

    status = 503
    code = "disk_full"


def build_validation_error(errors: Iterable[Mapping[str, Any]]) -> InvalidRequestError:
    """Convert pydantic's errors, omitting the input that they quote."""
    fields = [
        {
            "field": ".".join(str(part) for part in error["loc"] if part != "body"),
            "message": error["msg"].removeprefix("Value error, "),
        }
        for error in list(errors)[:MAX_FIELD_ERRORS]
    ]
    detail = "; ".join(": ".join(filter(None, entry.values())) for entry in fields)
    return InvalidRequestError(f"{detail}.", {"errors": fields})


def validate_model(model: type[ModelT], data: object) -> ModelT:
    """Return `data` as a `model`, or raise `InvalidRequestError`."""
    try:
        return model.model_validate(data)
    except ValidationError as error:
        raise build_validation_error(error.errors(include_input=False)) from None
