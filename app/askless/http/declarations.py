"""What a route declares for the OpenAPI document, beyond what its signature shows."""

from collections.abc import Callable, Iterator, Mapping
from inspect import getdoc
from typing import Any, TypeVar, get_type_hints

from askless.core.errors import ServiceError
from askless.http.problems import INPUT_ERROR_STATUS, Problem

Endpoint = TypeVar("Endpoint", bound=Callable[..., Any])
Responses = dict[int | str, dict[str, Any]]
# An error class, or descriptions by code of the `InputError`s that the engines or a reader raise.
ErrorDeclaration = type[ServiceError] | Mapping[str, str]

_ERRORS_BY_ENDPOINT: dict[Callable[..., Any], tuple[ErrorDeclaration, ...]] = {}


def declare_errors(*errors: ErrorDeclaration) -> Callable[[Endpoint], Endpoint]:
    """Return a decorator that declares a route's errors.

    Omit those that follow from the route's guard, parameters and body, which are derived.
    """

    def register(endpoint: Endpoint) -> Endpoint:
        _ERRORS_BY_ENDPOINT[endpoint] = errors
        return endpoint

    return register


def iter_declared_errors(endpoint: Callable[..., Any]) -> Iterator[ErrorDeclaration]:
    """Yield the error classes in the parameters' annotations, then those of `declare_errors`."""
    for annotation in get_type_hints(endpoint, include_extras=True).values():
        for entry in getattr(annotation, "__metadata__", ()):
            if isinstance(entry, type) and issubclass(entry, ServiceError):
                yield entry
    yield from _ERRORS_BY_ENDPOINT.get(endpoint, ())


def describe_error(error: ErrorDeclaration) -> list[Problem]:
    """Return a problem for each code of `error`, with the code's description as its detail."""
    if isinstance(error, Mapping):
        return [Problem(INPUT_ERROR_STATUS, code, detail) for code, detail in error.items()]
    return [Problem(error.status, error.code, getdoc(error) or "")]


def describe_text_response(media_type: str, example: str) -> Responses:
    """Return the `responses` argument of a route whose reply has no model to hold an example."""
    return {200: {"content": {media_type: {"example": example}}}}
