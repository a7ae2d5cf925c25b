"""The OpenAPI document: what FastAPI derives, with each operation's roles, errors and examples."""

from functools import cache
from typing import Any

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from fastapi.routing import iter_route_contexts

from askless.fhir.examples import RESOURCE_SCHEMAS
from askless.http.declarations import iter_declared_errors
from askless.http.errors import RouteNotFoundError
from askless.http.problems import PROBLEM_SCHEMA
from askless.http.routing import GuardedRoute
from askless.server import openapi_page
from askless.server.openapi_errors import build_error_responses, derive_errors
from askless.server.openapi_examples import add_examples
from askless.server.openapi_webhooks import describe_webhooks

Json = dict[str, Any]

_INTRODUCTION = """\
Start a session, then answer its pending `item` until there is none. Show `needs_review` before
any result, and show the patient `help` as soon as it is set.

Send `Authorization: Bearer KEY`. `askless keys create` makes a key with the role `admin` or
`clinic`. A session's `token` has the role `patient`, and answers that session alone.

Errors are RFC 9457 problem documents, and OperationOutcomes under `/fhir`. Each has a stable code
and says what to do. Every example here is synthetic, and shows the shape of its schema.
"""


def register_api_reference(app: FastAPI) -> None:
    """Serve the document at /openapi.json, built when it is first read, and its page at /docs."""
    app.include_router(openapi_page.router)
    app.openapi = cache(lambda: _build_document(app))  # type: ignore[method-assign]


def _build_document(app: FastAPI) -> Json:
    document = get_openapi(
        title=app.title, version=app.version, description=_INTRODUCTION, routes=app.routes
    )
    schemas = document["components"]["schemas"]
    del schemas["HTTPValidationError"], schemas["ValidationError"]
    schemas |= {"Problem": PROBLEM_SCHEMA} | RESOURCE_SCHEMAS
    for context in iter_route_contexts(app.routes):
        route, path = context.original_route, str(context.path_format)
        if isinstance(route, GuardedRoute) and context.include_in_schema:
            for method in context.methods or ():
                _complete_operation(document["paths"][path][method.lower()], route, schemas)
    return document | {"webhooks": describe_webhooks()}


def _complete_operation(operation: Json, route: GuardedRoute, schemas: Json) -> None:
    operation["summary"] = operation["summary"].capitalize()
    roles = route.guard.roles if route.guard else ()
    if roles:
        sentence = f"Roles: {', '.join(f'`{role}`' for role in roles)}."
        operation["description"] = f"{operation.get('description', '')}\n\n{sentence}".lstrip()
        operation["x-roles"] = list(roles)
    operation["responses"].pop("422", None)  # FastAPI's own format, which is never sent
    add_examples(operation, schemas)
    errors = [*derive_errors(operation, roles), *iter_declared_errors(route.endpoint)]
    if "{" in route.path:
        errors.append(RouteNotFoundError)  # last, so that the resource's own 404 is the example
    operation["responses"] |= build_error_responses(route.path, errors)
