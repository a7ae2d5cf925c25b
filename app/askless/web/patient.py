"""The patient's questionnaire. An accepted form redirects, so that reloading is safe."""

from dataclasses import replace
from math import ceil
from typing import Annotated, Literal

from fastapi import Form, Request, Response
from pydantic import BaseModel, Field

from askless.auth.tokens import find_csrf_caller, retire_tablet_token
from askless.context import Context
from askless.core.clock import get_current_time
from askless.core.errors import ServiceError
from askless.http.alert_recovery import raise_if_rejected, with_alert_recovery
from askless.http.bodies import SMALL_BODY_BYTES
from askless.http.routing import get_identified_caller, get_runtime
from askless.sessions import patient_flow
from askless.sessions.service import Submission, parse_answers_leniently, submit_responses
from askless.sites.service import PatientHelp
from askless.web import cookies
from askless.web.forms.form import validate_fields
from askless.web.patient_access import (
    PatientPage,
    close_link_on_device,
    get_page_path,
    get_token,
    open_questionnaire,
    set_token_cookie,
)
from askless.web.rendering import HELP_DISPLAY_SECONDS, AutoRedirect, redirect_to, render_page
from askless.web.routing import create_page_router, get_system_context
from askless_engines.data.instrument import MAX_ITEMS, Name

router = create_page_router(max_body_size=SMALL_BODY_BYTES)

DECLINED = "declined"
# The page was outdated, and the patient can go on from the current one.
STALE_PAGE_STATUSES = (404, 409)
# `patient.js` sends it, and then opens the reply's `Location`. Its `fetch` would follow a redirect,
# and so load the page twice.
SCRIPT_HEADER = "askless-script"

NameField = Annotated[Name, Form()]
ValueText = Annotated[str, Field(pattern=rf"^({DECLINED}|-?([0-9]{{1,5}}|100000))$")]


class ScreenQuery(BaseModel):
    note: Literal["choose", "stale"] | None = None
    question: int | None = Field(None, ge=1, le=MAX_ITEMS + 1)


class AnswerForm(BaseModel):
    session: Name  # the one that the page showed, which the token may since have left
    item: Name
    value: ValueText | None = None
    replaces: ValueText | None = None


@router.get("/p/{token}")
async def open_link(request: Request, token: str) -> Response:
    return await open_questionnaire(request, token)


@router.get("/q/{handle}")
async def show_screen(request: Request, context: PatientPage) -> Response:
    query = validate_fields(ScreenQuery, request.query_params)
    screen = await context.write(patient_flow.get_screen, query.question)
    return _render_screen(request, screen, query.note)


async def recover_form_alerts(request: Request) -> PatientHelp | None:
    """Submit a failed form for its alerts. Without a cookie, its CSRF token is the credential."""
    form, runtime = await request.form(), get_runtime(request)
    answers = parse_answers_leniently([form])
    caller = await get_system_context(request).read(find_csrf_caller, str(form.get("csrf")))
    caller = caller or get_identified_caller(request)
    session_id = str(form.get("session"))
    if caller is None or not (answers and session_id.isalnum()):
        return None
    submission = Submission(answers, "alerts_only")
    return (await Context(runtime, caller).write(submit_responses, session_id, submission)).help


@router.post("/q/{handle}/answer")
@with_alert_recovery(recover_form_alerts)
async def submit_answer(request: Request, context: PatientPage) -> Response:
    form = validate_fields(AnswerForm, await request.form())
    if form.value is None:
        return _redirect_to_screen(request, "?note=choose")
    replaced = None if form.replaces is None else (form.item, _parse_value(form.replaces))
    submission = Submission([(form.item, _parse_value(form.value))], replaces=replaced)
    try:
        result = await context.write(submit_responses, form.session, submission)
        if result.error and result.error.status in STALE_PAGE_STATUSES and result.help:
            # Not a redirect, whose address would leave a trace of the alert in the history.
            screen = await context.write(patient_flow.get_screen)
            return _render_screen(request, replace(screen, help=result.help), "late")
        raise_if_rejected(request, result)
    except ServiceError as error:
        return _redirect_if_stale(request, error)
    if replaced and result.outcome == "duplicate":
        number = list(result.session.values).index(form.item) + 1
        return _redirect_to_screen(request, f"?question={number + 1}")
    return _redirect_to_screen(request)


@router.post("/q/{handle}/back")
async def show_previous_item(
    request: Request, context: PatientPage, session: NameField, previous: NameField
) -> Response:
    try:
        number = await context.write(patient_flow.visit_answered_item, session, previous)
    except ServiceError as error:
        return _redirect_if_stale(request, error)
    return _redirect_to_screen(request, f"?question={number}")


@router.post("/q/{handle}/continue")
async def continue_series(request: Request, context: PatientPage) -> Response:
    await context.write(patient_flow.advance_to_next_part, get_token(request))
    return _redirect_to_screen(request)


@router.api_route("/q/{handle}/lock", methods=["GET", "POST"])
async def lock_tablet(request: Request, context: PatientPage) -> Response:
    """It accepts GET, because a timer can send nothing else without a script."""
    await context.write(retire_tablet_token, get_token(request))
    context.runtime.authenticator.clear_cache()
    response = _redirect_to_screen(request)
    close_link_on_device(request, response)
    return response


def _parse_value(text: str) -> int | None:
    return None if text == DECLINED else int(text)


def _render_screen(request: Request, screen: patient_flow.Screen, note: str | None) -> Response:
    token = get_token(request)
    page_path = get_page_path(token)
    auto_redirect = _compute_auto_redirect(request, screen, page_path)
    response = render_page(
        request,
        "patient/question.html" if screen.question else "patient/end.html",
        screen=screen,
        translator=screen.translator,
        page_path=page_path,
        note=note,
        is_shared_device=cookies.TABLET in request.cookies,
        auto_redirect=auto_redirect,
    )
    if auto_redirect:
        response.headers["Refresh"] = auto_redirect.header
    set_token_cookie(request, response, token)  # so that it lasts as long as the session
    return response


def _compute_auto_redirect(
    request: Request, screen: patient_flow.Screen, page_path: str
) -> AutoRedirect | None:
    """Return when a shared device leaves the screen. An own-device link closes there too."""
    if screen.locks_at:
        seconds_left, idle_url = (screen.locks_at - get_current_time()).total_seconds(), page_path
    elif cookies.TABLET in request.cookies:
        seconds_left = get_runtime(request).settings.tablet_idle_minutes * 60
        idle_url = f"{page_path}/lock"
    else:
        return None
    if screen.question or screen.has_next_part:
        return AutoRedirect(ceil(seconds_left), idle_url)
    return AutoRedirect(min(ceil(seconds_left), HELP_DISPLAY_SECONDS), f"{page_path}/lock")


def _redirect_if_stale(request: Request, error: ServiceError) -> Response:
    if error.status not in STALE_PAGE_STATUSES:
        raise error
    return _redirect_to_screen(request, "?note=stale")


def _redirect_to_screen(request: Request, query: str = "") -> Response:
    response = redirect_to(request, get_page_path(get_token(request)) + query)
    if SCRIPT_HEADER in request.headers:
        response.status_code = 200
    return response
