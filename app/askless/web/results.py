"""A session's result page, and the notes that staff record on it."""

from collections.abc import Awaitable, Callable
from typing import Annotated, Any

import fastapi
from fastapi import Request, Response

from askless.context import Context
from askless.sessions import review
from askless.sessions.detail import get_session_detail
from askless.sessions.schemas import StaffNote
from askless.web.errors import NoteRequiredError
from askless.web.forms.form import Form, parse_form
from askless.web.forms.state import write_once
from askless.web.launch_state import add_launch_id
from askless.web.rendering import redirect_to, render_form
from askless.web.routing import LaunchablePage, create_page_router
from askless_engines.data.instrument import Name

router = create_page_router("/sessions/{session_id}")

NoteAction = Callable[[StaffNote], Awaitable[object]]


@router.get("")
async def show_result(request: Request, context: LaunchablePage, session_id: Name) -> Response:
    return await _render_result(request, context, session_id, Form(), drafts={})


@router.post("/alerts/{alert_id}")
async def acknowledge_alert(
    request: Request, context: LaunchablePage, session_id: Name, alert_id: Name
) -> Response:
    def record_note(note: StaffNote) -> Awaitable[object]:
        return context.write(review.acknowledge_alert, alert_id, note)

    return await _submit_note(
        request, context, session_id, record_note, "The alert is acknowledged."
    )


@router.post("/review")
async def record_review(
    request: Request,
    context: LaunchablePage,
    session_id: Name,
    seen: Annotated[str, fastapi.Form()] = "",
) -> Response:
    def record_note(note: StaffNote) -> Awaitable[object]:
        return write_once(request, context, review.review_session, session_id, note, seen.split())

    return await _submit_note(request, context, session_id, record_note, "Your review is recorded.")


@router.post("/void")
async def void_session(
    request: Request,
    context: LaunchablePage,
    session_id: Name,
    series: Annotated[bool, fastapi.Form()] = False,
) -> Response:
    def record_note(note: StaffNote) -> Awaitable[object]:
        return context.write(
            review.void_series if series else review.void_session, session_id, note
        )

    return await _submit_note(request, context, session_id, record_note, "The session is voided.")


async def _submit_note(
    request: Request, context: Context, session_id: str, record_note: NoteAction, confirmation: str
) -> Response:
    """Record the note for this action. The page's other notes stay on it as drafts."""
    form, action = Form(data=await parse_form(request)), request.url.path
    drafts = _parse_notes(form, action)
    with form.capture_errors():
        if action not in drafts:
            raise NoteRequiredError("Write a note first. Nothing was recorded.")
        await record_note(StaffNote(note=drafts[action]))
    if form.errors:
        return await _render_result(request, context, session_id, form, drafts=drafts)
    del drafts[action]
    if drafts:  # a redirect would lose them
        return await _render_result(
            request, context, session_id, form, drafts=drafts, flash=confirmation
        )
    return redirect_to(request, add_launch_id(request, f"/sessions/{session_id}"), confirmation)


def _parse_notes(form: Form, default_action: str) -> dict[str, str]:
    """Return the notes that are not blank, by the path of their action. They share one form."""
    actions = form.data.get("note_action", [default_action])
    notes = form.data.get("note", [])
    return {action: note for action, note in zip(actions, notes, strict=False) if note.strip()}


async def _render_result(
    request: Request, context: Context, session_id: str, form: Form, **values: Any
) -> Response:
    detail = await context.read(get_session_detail, session_id)
    return render_form(request, "clinic/result.html", form, detail=detail, **values)
