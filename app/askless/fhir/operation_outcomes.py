"""Replies as FHIR JSON, and problems as OperationOutcomes."""

from collections.abc import Iterable
from typing import Any

import orjson
from fastapi import Request, Response
from fastapi.responses import JSONResponse

from askless.fhir.terminology import Json, build_concept
from askless.http.errors import InvalidRequestError
from askless.http.problems import Problem

_PROBLEMS = "urn:askless:problem"
_ISSUE_TYPES = {
    400: "invalid",
    401: "login",
    403: "forbidden",
    404: "not-found",
    405: "not-supported",
    409: "conflict",
    413: "too-long",
    415: "not-supported",
    422: "business-rule",
    429: "throttled",
    503: "transient",
}


class FhirResponse(JSONResponse):
    media_type = "application/fhir+json"

    def render(self, content: Any) -> bytes:
        return orjson.dumps(content)


def is_fhir_request(request: Request) -> bool:
    return f"{request.url.path}/".startswith("/fhir/")


def render_operation_outcome(problem: Problem) -> Response:
    """Return the error reply. FHIR uses 400 for a malformed resource, and 422 for a rule."""
    status = 400 if problem.code == InvalidRequestError.code else problem.status
    issue = {
        "severity": "error",
        "code": _ISSUE_TYPES.get(status, "exception"),
        "details": build_concept(_PROBLEMS, problem.code) | {"text": problem.detail},
        "diagnostics": problem.detail,
    }
    issues = (
        [issue, _build_help_issue(problem.extras["help"])] if "help" in problem.extras else [issue]
    )
    return FhirResponse({"resourceType": "OperationOutcome", "issue": issues}, status)


def _build_help_issue(text: str) -> Json:
    details = build_concept(_PROBLEMS, "help") | {"text": text}
    return {"severity": "information", "code": "informational", "details": details}


def build_information_outcome(summary: str, warnings: Iterable[str]) -> Json:
    messages = [("information", summary), *(("warning", warning) for warning in warnings)]
    issues = [
        {"severity": severity, "code": "informational", "details": {"text": text}}
        for severity, text in messages
    ]
    return {"resourceType": "OperationOutcome", "issue": issues}
