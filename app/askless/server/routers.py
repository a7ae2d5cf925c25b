"""The application's routers, and the error format of each interface."""

from fastapi import Request, Response

from askless.api import (
    audit,
    calibrations,
    datasets,
    erasure,
    exports,
    health,
    instruments,
    keys,
    metrics,
    monitoring,
    notifications,
    outcomes,
    recalibration,
    schedules,
    screeners,
    sessions,
    sites,
    studies,
    translations,
)
from askless.auth.errors import TooManyRequestsError
from askless.fhir import routes as fhir
from askless.fhir.operation_outcomes import is_fhir_request, render_operation_outcome
from askless.http.problems import Problem, build_error_response, render_problem_document
from askless.web import patient
from askless.web import routes as web
from askless.web.error_pages import is_page_request, render_error_page
from askless.web.routing import count_unauthenticated_request

# Routes are tried in order, so those that patients wait for come first.
ROUTERS = [
    feature.router
    for feature in (
        sessions,
        patient,
        fhir,
        screeners,
        instruments,
        translations,
        datasets,
        recalibration,
        calibrations,
        studies,
        sites,
        keys,
        notifications,
        schedules,
        outcomes,
        exports,
        monitoring,
        erasure,
        audit,
        metrics,
        health,
        web,
    )
]


def render_problem(request: Request, problem: Problem) -> Response:
    """Render `problem` in the format of the interface that the request's path belongs to."""
    if is_fhir_request(request):
        return render_operation_outcome(problem)
    if is_page_request(request):
        return render_error_page(request, problem)
    return render_problem_document(request, problem)


async def handle_unknown_route(request: Request, error: Exception) -> Response:
    """Reply to a request that matches no route. The error page is public, so it is rate limited."""
    try:
        if is_page_request(request):
            await count_unauthenticated_request(request)
    except TooManyRequestsError as rate_limit_error:
        error = rate_limit_error
    return build_error_response(render_problem, request, error)
