"""The rules by which responses change a session. No function here does I/O or reads the clock."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from askless.calibrations.loaded import AnswerValues, ItemAnswer, LoadedCalibration, StoredStep
from askless.sessions.errors import (
    AlreadyAnsweredError,
    ItemNotAnsweredError,
    ItemNotPendingError,
    SessionOverError,
    TooManyWithdrawalsError,
)
from askless.sessions.models import ReviewReason, Session, StoredResponse
from askless_engines.runtime.results import Decision

# Bounds the size of a session's row. It limits going back, and never a first answer.
MAX_WITHDRAWN_RESPONSES = 1_000


@dataclass(frozen=True, slots=True)
class ResponseChange:
    added: list[ItemAnswer] = field(default_factory=list)
    withdrawn_items: list[str] = field(default_factory=list)


class Replay(NamedTuple):
    values: dict[str, int | None]  # the answers that were asked for, in order
    step: StoredStep  # the step that they end on

    @property
    def decision(self) -> Decision | None:
        stored = self.step["decision"]
        return Decision.model_validate(stored) if stored else None


def apply_responses(
    session: Session, calibration: LoadedCalibration, values: AnswerValues, by: str, at: datetime
) -> ResponseChange:
    """Count each answer in `values` that the step function asks for, and complete if it decides.

    A changed answer first withdraws the stored one and those after it. A stored answer that
    `values` omits is unchanged. If this raises, `session` is unchanged.
    """
    # It continues from the stored step, because after an upgrade a replay could lead elsewhere.
    kept_values, step, changed_item = {}, session.first_step, None
    for response in session.responses:
        item, value = response["item"], response["value"]
        if values.get(item, value) != value:
            changed_item = item
            break
        kept_values[item], step = value, response["step"]
    steps = calibration.compute_steps(kept_values, step, values, full_form=session.full_form)
    withdrawn_items = withdraw_responses(session, changed_item, at) if changed_item else []
    session.response_history += [
        _build_response(answer, step, by, at) for answer, step in steps.items()
    ]
    if session.step["decision"] is not None:
        session.status, session.ended_at = "completed", at
    return ResponseChange(list(steps), withdrawn_items)


def withdraw_responses(session: Session, item: str, at: datetime) -> list[str]:
    """Withdraw the response to `item` and every later one, and return their item ids."""
    answered_items = list(session.values)
    if item not in answered_items:
        raise ItemNotAnsweredError(f"There is no response to {item!r} to withdraw.")
    if len(session.response_history) - len(answered_items) >= MAX_WITHDRAWN_RESPONSES:
        detail = f"This session has withdrawn {MAX_WITHDRAWN_RESPONSES:,} responses, the limit."
        raise TooManyWithdrawalsError(detail)
    index = answered_items.index(item)
    for response in session.responses[index:]:
        response["withdrawn_at"] = at.isoformat()
    return answered_items[index:]


def record_unscored_responses(
    session: Session, answers: Iterable[ItemAnswer], by: str, at: datetime
) -> None:
    """Add answers to the history without counting them towards the result."""
    for answer in answers:
        response = _build_response(answer, session.step, by, at)
        response["withdrawn_at"] = response["at"]
        session.response_history.append(response)


def list_recorded_answers(session: Session) -> list[ItemAnswer]:
    """Return each distinct answer in the history, withdrawn and unscored ones included."""
    return list(dict.fromkeys((each["item"], each["value"]) for each in session.response_history))


def compute_review_reasons(session: Session, calibration: LoadedCalibration) -> list[ReviewReason]:
    """Return the reasons for which staff must look at the session, whatever its result."""
    values = session.values
    reasons: list[ReviewReason] = []
    if calibration.select_alerting(list_recorded_answers(session)):
        reasons.append("alert")
    if has_declined_alert_item(calibration, values):
        reasons.append("alert_item_declined")
    # A scheduled session that was never opened is listed as a missed assessment instead.
    is_unopened_assessment = session.open_until and not session.response_history
    has_expired = session.status == "expired" and not is_unopened_assessment
    is_voided_by_staff = session.status == "voided" and not session.replaced_by
    if has_expired or (is_voided_by_staff and "alert_item_unanswered" in session.review_reasons):
        gated = calibration.classify_gated_items(values)
        dealt_with = {*values, *_find_unscored_items(session), *gated.disabled, *gated.blocked}
        if calibration.alert_values.keys() - dealt_with:
            reasons.append("alert_item_unanswered")
    if has_undetermined_result(session.step):
        reasons.append("undetermined")
    return reasons


def has_declined_alert_item(calibration: LoadedCalibration, values: AnswerValues) -> bool:
    """Return whether an alerting item, or a gate in front of one, was declined."""
    declined = {item for item, value in values.items() if value is None}
    if declined:
        declined |= calibration.classify_gated_items(values).blocked
    return not declined.isdisjoint(calibration.alert_values)


def has_undetermined_result(step: StoredStep) -> bool:
    """Return whether any target is undetermined, even beside another's positive result."""
    if (decision := step["decision"]) is None:
        return False
    return any(each["result"] == "undetermined" for each in decision.get("results") or [decision])


def replay_answers(
    calibration: LoadedCalibration, values: AnswerValues, *, full_form: bool = False
) -> Replay:
    """Run a new session on `values` until it decides or asks for an item that they lack."""
    first_step = calibration.compute_step({}, full_form=full_form)
    steps = calibration.compute_steps({}, first_step, values, full_form=full_form)
    return Replay(dict(steps.keys()), next(reversed(steps.values()), first_step))


def require_in_progress(session: Session) -> None:
    if session.status != "in_progress":
        raise SessionOverError(f"This session is {session.status}. Start a new one.")


def require_pending(session: Session, item: str) -> None:
    """Raise unless `item` is the one that the session asks next."""
    if item in session.values:
        detail = f"{item!r} has another response. Withdraw it to change it."
        raise AlreadyAnsweredError(detail)
    if item != session.pending_item:
        detail = f"The pending item is {session.pending_item!r}. Answer that one."
        raise ItemNotPendingError(detail)


def _build_response(answer: ItemAnswer, step: StoredStep, by: str, at: datetime) -> StoredResponse:
    item, value = answer
    return StoredResponse(
        item=item, value=value, at=at.isoformat(), by=by, step=step, withdrawn_at=None
    )


def _find_unscored_items(session: Session) -> set[str]:
    history = session.response_history
    return {response["item"] for response in history if response["withdrawn_at"] == response["at"]}
