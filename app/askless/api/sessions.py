"""The REST routes of sessions and alerts."""

from typing import Annotated

from fastapi import Header, Query, Request, Response

from askless.calibrations.errors import ValueNotOfferedError
from askless.context import Context
from askless.database.paging import Page
from askless.database.transaction import Transaction
from askless.http.alert_recovery import raise_if_rejected, with_alert_recovery
from askless.http.bodies import SMALL_BODY_BYTES
from askless.http.declarations import declare_errors
from askless.http.json_trees import list_json_objects
from askless.http.path_parameters import AlertId, ItemId, SessionId
from askless.http.routing import (
    Staff,
    StaffOrPatient,
    create_api_router,
    get_identified_caller,
    get_public_url,
    get_runtime,
)
from askless.screeners.errors import ScreenerNotFoundError, ScreenerRetiredError
from askless.sessions import detail, lifecycle, review, service, worklist
from askless.sessions.errors import (
    AlreadyAnsweredError,
    IdempotencyKeyReusedError,
    ItemNotAnsweredError,
    ItemNotPendingError,
    ReturnUrlNotAllowedError,
    SessionChangedError,
    SessionErasedError,
    SessionOverError,
    TabletLockedError,
    TooManyWithdrawalsError,
)
from askless.sessions.models import ReviewReason
from askless.sessions.schemas import (
    Alert,
    AlertFilter,
    Handover,
    ItemResponse,
    PatientSession,
    SessionFilter,
    SessionRequest,
    StaffNote,
    StaffSession,
    StartedSession,
    Trace,
)
from askless.sessions.service import Submission, SubmissionResult
from askless.sessions.views import build_view
from askless.sites.errors import SiteNotFoundError
from askless.sites.service import PatientHelp

router = create_api_router("/v1", "Sessions")


async def recover_response_alerts(request: Request) -> PatientHelp | None:
    """Submit the body of a failed request for its alerts."""
    caller, session_id = get_identified_caller(request), request.path_params["session_id"]
    if caller is None or not session_id.isalnum():
        return None
    answers = service.parse_answers_leniently(list_json_objects(await request.json()))
    context, submission = Context(get_runtime(request), caller), Submission(answers, "alerts_only")
    return (await context.write(service.submit_responses, session_id, submission)).help


@router.post(
    "/sessions/{session_id}/responses",
    response_model=StaffSession | PatientSession,
    max_body_size=SMALL_BODY_BYTES,
)
@declare_errors(
    TabletLockedError,
    ItemNotPendingError,
    AlreadyAnsweredError,
    SessionOverError,
    ValueNotOfferedError,
)
@with_alert_recovery(recover_response_alerts)
async def respond(
    context: StaffOrPatient, http_request: Request, session_id: SessionId, response: ItemResponse
) -> Response:
    """Answer or decline the pending item. A repeat changes nothing.

    An alerting answer raises its alert even if the request is rejected, for whatever reason.
    The problem document then carries `help`.
    """

    def submit_answer(tx: Transaction) -> tuple[SubmissionResult, StaffSession | PatientSession]:
        submission = Submission([(response.item, response.value)])
        result = service.submit_responses(tx, session_id, submission)
        return result, build_view(tx, result.session, is_answer_reply=result.outcome == "accepted")

    result, view = await context.write(submit_answer)
    raise_if_rejected(http_request, result)
    # FastAPI would validate the view against each member of the union, for a tenth of the CPU time.
    return Response(view.model_dump_json(), media_type="application/json")


@router.post("/sessions", status_code=201)
@declare_errors(
    ScreenerNotFoundError,
    ScreenerRetiredError,
    SiteNotFoundError,
    IdempotencyKeyReusedError,
    SessionErasedError,
    ReturnUrlNotAllowedError,
)
async def start_session(
    context: Staff,
    http_request: Request,
    request: SessionRequest,
    idempotency_key: Annotated[str | None, Header(max_length=255)] = None,
) -> StartedSession:
    """Start a session. A retry with the same `Idempotency-Key` returns it with another token."""
    return await context.write(
        lifecycle.start_session, request, get_public_url(http_request), idempotency_key
    )


@router.get("/sessions")
async def list_sessions(
    context: Staff, filters: Annotated[SessionFilter, Query()]
) -> Page[StaffSession]:
    return await context.read(worklist.list_sessions, filters)


@router.get("/sessions/{session_id}")
@declare_errors(TabletLockedError)
async def get_session(
    context: StaffOrPatient, session_id: SessionId
) -> StaffSession | PatientSession:
    return await context.read(detail.get_session, session_id)


@router.delete("/sessions/{session_id}/responses/{item}")
@declare_errors(TabletLockedError, ItemNotAnsweredError, SessionOverError, TooManyWithdrawalsError)
async def withdraw_response(
    context: StaffOrPatient, session_id: SessionId, item: ItemId
) -> StaffSession | PatientSession:
    """Withdraw this response and those after it. An alert that they raised remains."""
    return await context.write(
        lambda tx: build_view(tx, service.withdraw_response(tx, session_id, item))
    )


@router.get("/sessions/{session_id}/trace")
async def trace_session(context: Staff, session_id: SessionId) -> Trace:
    """Return the probability after each response, and why the session stopped."""
    return await context.read(detail.get_trace, session_id)


@router.post("/sessions/{session_id}/handover")
@declare_errors(SessionOverError)
async def hand_over_session(
    context: Staff, http_request: Request, session_id: SessionId, handover: Handover = Handover()
) -> StartedSession:
    """Issue a new token and link. Earlier ones can then only raise alerts."""
    started = await context.write(
        lifecycle.hand_over_session, session_id, handover, get_public_url(http_request)
    )
    context.runtime.authenticator.clear_cache()
    return started


@router.post("/sessions/{session_id}/review")
@declare_errors(SessionChangedError)
async def review_session(
    context: Staff,
    session_id: SessionId,
    staff_note: StaffNote = StaffNote(),
    seen_reasons: Annotated[list[ReviewReason] | None, Query()] = None,
) -> StaffSession:
    """Record a review. The session stays on the worklist until its alerts are acknowledged too.

    Send the `review_reasons` that the reviewer read as `seen_reasons`, to get 409 if one is new.
    """
    return await context.write(review.review_session, session_id, staff_note, seen_reasons)


@router.post("/sessions/{session_id}/void")
async def void_session(
    context: Staff, session_id: SessionId, staff_note: StaffNote = StaffNote()
) -> StaffSession:
    """Void a session that was given to the wrong patient. It then has no result."""
    return await context.write(review.void_session, session_id, staff_note)


@router.get("/alerts")
async def list_alerts(context: Staff, filters: Annotated[AlertFilter, Query()]) -> Page[Alert]:
    return await context.read(review.list_alerts, filters)


@router.post("/alerts/{alert_id}/acknowledge")
async def acknowledge_alert(
    context: Staff, alert_id: AlertId, staff_note: StaffNote = StaffNote()
) -> Alert:
    """Record who saw the alert, when, and what was done."""
    return await context.write(review.acknowledge_alert, alert_id, staff_note)
