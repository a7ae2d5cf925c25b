"""What the patient's pages show, and navigation between questions and screeners."""

from dataclasses import dataclass
from datetime import datetime

from askless.auth.errors import ForbiddenError
from askless.auth.tokens import move_token
from askless.calibrations.loaded import get_loaded_calibration
from askless.calibrations.wording import Wording
from askless.database.transaction import Transaction
from askless.languages.service import get_translator
from askless.languages.translator import Translator
from askless.sessions.errors import ItemNotAnsweredError
from askless.sessions.models import Session, Status, StoredResponse
from askless.sessions.progress import compute_max_question_count
from askless.sessions.state import require_in_progress
from askless.sessions.storage import (
    compute_lock_time,
    list_series,
    open_session,
    record_activity,
    select_unfinished,
)
from askless.sessions.views import get_session_wording, should_show_help
from askless.sites.service import PatientHelp, get_patient_help, is_return_url_allowed
from askless_engines.data.instrument import Instrument, Item


@dataclass(frozen=True, slots=True)
class Question:
    item: Item
    instrument: Instrument
    number: int
    max_question_count: int
    last_response: StoredResponse | None  # preselected; it may have been withdrawn
    is_answered: bool  # the patient went back to it, and its response still counts
    previous_item: str | None


@dataclass(frozen=True, slots=True)
class Screen:
    """The content of one page. It holds nothing of the subject or the result."""

    session_id: str
    status: Status
    wording: Wording
    translator: Translator
    question: Question | None
    part_number: int
    part_count: int
    has_next_part: bool
    help: PatientHelp | None
    follows_alerting_answer: bool
    locks_at: datetime | None
    return_url: str | None


def get_screen(tx: Transaction, question_number: int | None = None) -> Screen:
    """Return the page for an answered `question_number`, or else for the pending question."""
    session = _open_token_session(tx)
    calibration, series = (
        get_loaded_calibration(tx, session.calibration_id),
        list_series(tx, session),
    )
    part_index = series.index(session)
    has_help = should_show_help(session) or (
        session.status == "in_progress" and any(map(should_show_help, series[:part_index]))
    )
    answers = list(session.values.items())
    number = min(question_number or len(answers) + 1, len(answers) + 1)
    wording = get_session_wording(tx, session)
    return Screen(
        session_id=session.id,
        status=session.status,
        wording=wording,
        translator=get_translator(tx, wording.language),
        question=_build_question(tx, session, number) if session.pending_item else None,
        part_number=part_index + 1,
        part_count=len(series),
        has_next_part=session.status != "in_progress" and bool(select_unfinished(series)),
        help=get_patient_help(tx, session.site, session.help_language) if has_help else None,
        follows_alerting_answer=bool(calibration.select_alerting(answers[: number - 1][-1:])),
        locks_at=compute_lock_time(tx, session),
        return_url=_find_return_url(tx, session),
    )


def visit_answered_item(tx: Transaction, session_id: str, item: str) -> int:
    """Return the question number of an answered item. It is activity, and withdraws nothing."""
    session = open_session(tx, session_id)
    require_in_progress(session)
    if item not in session.values:
        raise ItemNotAnsweredError(f"There is no response to {item!r}.")
    record_activity(tx, session)
    return list(session.values).index(item) + 1


def advance_to_next_part(tx: Transaction, token: str) -> None:
    """Move a token to the next screener. Only the patient does this, so help is always seen."""
    session = _open_token_session(tx)
    unfinished = select_unfinished(list_series(tx, session))
    if session.status != "in_progress" and unfinished:
        move_token(tx, token, unfinished[0].id)


def _open_token_session(tx: Transaction) -> Session:
    if tx.caller.session_id is None:
        raise ForbiddenError("This needs a session's token.")
    return open_session(tx, tx.caller.session_id)


def _find_return_url(tx: Transaction, session: Session) -> str | None:
    """Return the `return_url` of an ended session, if its site still lists the origin."""
    url = session.return_url if session.status != "in_progress" else None
    return url if url and is_return_url_allowed(tx, session.site, url) else None


def _build_question(tx: Transaction, session: Session, number: int) -> Question:
    calibration = get_loaded_calibration(tx, session.calibration_id)
    wording, responses = get_session_wording(tx, session), session.responses
    if is_answered := number <= len(responses):
        item_id, candidates = responses[number - 1]["item"], responses
    else:
        item_id, candidates = str(session.pending_item), session.response_history
    return Question(
        item=wording.items[item_id],
        instrument=wording.instrument,
        number=number,
        max_question_count=compute_max_question_count(calibration.calibration, session),
        last_response=next(
            (each for each in reversed(candidates) if each["item"] == item_id), None
        ),
        is_answered=is_answered,
        previous_item=responses[number - 2]["item"] if number > 1 else None,
    )
