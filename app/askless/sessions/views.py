"""A session as each kind of caller may see it."""

from collections.abc import Sequence
from threading import Lock
from typing import Any

from cachetools import FIFOCache, cached

from askless.calibrations.loaded import get_loaded_calibration
from askless.calibrations.wording import Wording, get_wording
from askless.core.clock import get_current_time
from askless.database.transaction import Transaction
from askless.sessions.alerts import group_alerts_by_session
from askless.sessions.decisions import build_decision_view
from askless.sessions.models import Session
from askless.sessions.progress import compute_max_question_count
from askless.sessions.schemas import (
    Alert,
    OfferedOption,
    PatientSession,
    PendingItem,
    SessionDecision,
    StaffSession,
    Trace,
    TraceStep,
)
from askless.sessions.wording import explain_result
from askless.sites.service import PatientHelp, get_patient_help


def build_view(
    tx: Transaction, session: Session, *, is_answer_reply: bool = False
) -> StaffSession | PatientSession:
    """Return the view for the caller's role. `is_answer_reply` is for a newly accepted answer."""
    if tx.caller.role != "patient":
        return build_staff_view(tx, session)
    has_help = session.has_alert if is_answer_reply else should_show_help(session)
    help_ = get_patient_help(tx, session.site, session.help_language) if has_help else None
    fields = _build_common_fields(tx, session, help_)
    if session.status != "in_progress":
        fields["responses"] = []
        if not is_answer_reply:  # the length of an adaptive session hints at its result
            fields["progress"]["answered"] = 0
    return PatientSession.model_validate(fields)


def build_staff_view(tx: Transaction, session: Session) -> StaffSession:
    return build_staff_views(tx, [session])[0]


def build_staff_views(tx: Transaction, sessions: Sequence[Session]) -> list[StaffSession]:
    """Return the views, with one query for all alerts and one for each site's help text."""
    alerts = group_alerts_by_session(tx, sessions)
    help_keys = {each.id: (each.site, each.help_language) for each in sessions if each.has_alert}
    helps = {key: get_patient_help(tx, *key) for key in set(help_keys.values())}
    return [
        _build_staff_view(
            tx, each, alerts[each.id], helps[help_keys[each.id]] if each.has_alert else None
        )
        for each in sessions
    ]


def build_trace(tx: Transaction, session: Session) -> Trace:
    calibration = get_loaded_calibration(tx, session.calibration_id)
    steps = [
        TraceStep.model_validate(
            {"estimate": None, **response["step"], **response}
            | {"estimates": calibration.get_step_estimates(response["step"])}
        )
        for response in session.response_history
    ]
    decision = build_decision_view(session, calibration)
    return Trace(
        needs_review=session.needs_review,
        review_reasons=session.review_reasons,
        prior_probability=session.first_step["probability"],
        steps=steps,
        estimate=decision.estimate if decision else None,
        results=decision.results if decision else [],
        explanation=explain_result(session, calibration),
    )


def get_session_wording(tx: Transaction, session: Session) -> Wording:
    """Return the wording that the session started with, whatever was uploaded since."""
    calibration = get_loaded_calibration(tx, session.calibration_id)
    return get_wording(tx, calibration, session.language, session.translation_id)


def should_show_help(session: Session) -> bool:
    """Return whether a patient's link shows the help text.

    Once the session has ended this does not depend on the answers, which it would reveal to
    whoever opens the link: a completed session shows help to everyone until its link lapses.
    """
    if session.status == "in_progress":
        return session.has_alert
    return session.status == "completed" and get_current_time() < session.expires_at


def _build_staff_view(
    tx: Transaction, session: Session, alerts: list[Alert], help_: PatientHelp | None
) -> StaffSession:
    calibration = get_loaded_calibration(tx, session.calibration_id)
    if decision := build_decision_view(session, calibration):
        _localize_scores(decision, get_session_wording(tx, session))
    return StaffSession(
        **_build_common_fields(tx, session, help_),
        needs_review=session.needs_review,
        review_reasons=session.review_reasons,
        reviewed_reasons=session.reviewed_reasons,
        awaiting_review=session.awaiting_review,
        alerts=alerts,
        screener=session.screener,
        calibration=session.calibration_id,
        site=session.site,
        subject=session.subject,
        subject_system=session.subject_system,
        requested_language=session.requested_language or session.language,
        full_form=session.full_form,
        decision=decision,
        reviews=session.reviews,
        voiding=session.voiding,
        replaced_by=session.replaced_by,
        authored_at=session.authored_at,
        created_at=session.created_at,
        expires_at=session.expires_at if session.status == "in_progress" else None,
        ended_at=session.ended_at,
    )


def _build_common_fields(
    tx: Transaction, session: Session, help_: PatientHelp | None
) -> dict[str, Any]:
    wording = get_session_wording(tx, session)
    instructions, item_id = wording.instrument.instructions, session.pending_item
    responses, max_remaining = session.responses, 0
    if item_id:
        calibration = get_loaded_calibration(tx, session.calibration_id).calibration
        max_remaining = max(compute_max_question_count(calibration, session) - len(responses), 1)
    return {
        "id": session.id,
        "status": session.status,
        "language": session.language,
        "instructions": wording.localize(instructions) if instructions else None,
        "item": _localize_item(wording, item_id) if item_id else None,
        "responses": responses,
        "progress": {"answered": len(responses), "max_remaining": max_remaining},
        "help": help_.text if help_ else None,
    }


def _localize_scores(decision: SessionDecision, wording: Wording) -> None:
    """Add the patient's wording beside `title` and `severity`, which staff must be able to read."""
    scores = {score.id: score for score in wording.instrument.scores}
    for view in (decision, *decision.results, *decision.scores):
        if score := scores.get(view.score_id):
            band = score.find_band(*view.score_range)
            title = wording.localize(score.title) if score.title else None
            severity = wording.localize(band.label) if band else None
            if title != view.title:
                view.localized_title = title
            if severity != view.severity:
                view.localized_severity = severity


@cached(FIFOCache(4_096), key=lambda wording, item_id: (wording.key, item_id), lock=Lock())
def _localize_item(wording: Wording, item_id: str) -> PendingItem:
    item = wording.items[item_id]
    options = [
        OfferedOption(value=option.value, label=wording.localize(option.label))
        for option in item.options
    ]
    return PendingItem(id=item.id, text=wording.localize(item.text), options=options)
