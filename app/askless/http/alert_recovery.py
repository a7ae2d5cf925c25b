"""Alerting answers in requests that fail before they reach `submit_responses`.

A route that takes answers names a function that reads them leniently. If the request fails for
any reason, such as a retired token, a rate limit or an invalid field, that function submits the
answers for their alerts alone, and the error reply carries the help text.
"""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from fastapi import Request
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from askless.core.errors import ServiceError
from askless.database.connection import DATABASE_ERRORS
from askless.http.declarations import Endpoint
from askless.sessions.service import SubmissionResult
from askless.sites.service import PatientHelp

AlertRecovery = Callable[[Request], Awaitable[PatientHelp | None]]

_RECOVERIES: dict[Callable[..., Any], AlertRecovery] = {}


def with_alert_recovery(recovery: AlertRecovery) -> Callable[[Endpoint], Endpoint]:
    """Return a decorator that registers `recovery` for a route's function."""

    def register(endpoint: Endpoint) -> Endpoint:
        _RECOVERIES[endpoint] = recovery
        return endpoint

    return register


async def recover_alerts(request: Request, endpoint: Callable[..., Any], error: Exception) -> None:
    """Run the recovery of `endpoint`, if it has one, after its request failed with `error`."""
    recovery = _RECOVERIES.get(endpoint)
    is_submitted = hasattr(request.state, "help")
    # Retrying an unavailable database would only double the latency.
    if recovery is None or is_submitted or isinstance(error, DATABASE_ERRORS):
        return
    # The rest of an oversized body may never arrive, so reading it again could block indefinitely.
    if isinstance(error, HTTPException) and error.status_code == 413:
        return
    # The body is unreadable, or the session is not the caller's. The original error is reported.
    with suppress(ServiceError, HTTPException, ClientDisconnect, ValueError, RuntimeError):
        request.state.help = await recovery(request)


def raise_if_rejected(request: Request, result: SubmissionResult) -> None:
    """Raise a submission's error, so that its reply carries the submission's help text."""
    if result.error:
        request.state.help = result.help
        raise result.error
