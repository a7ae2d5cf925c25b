"""Starting, reminding of and closing assessments.

Everything that is due for a schedule happens in one transaction that holds its row's lock, and
that also advances `next_number`. So an assessment starts exactly once, whichever worker dies and
however the clock moves. A unique index on the number backs this up.
"""

from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import select

from askless.core.clock import generate_id, get_current_time
from askless.core.logs import log
from askless.database.database import Database
from askless.database.paging import AnyRow
from askless.database.transaction import Transaction
from askless.notifications.events import EventType, enqueue_event
from askless.schedules.mail import enqueue_patient_mail
from askless.schedules.schemas import AssessmentStatus, MissedReason
from askless.schedules.tables import assessments, schedules
from askless.schedules.timing import Recurrence, Window, compute_reminder_time
from askless.screeners.service import get_screener_row
from askless.sessions.errors import SessionNotFoundError
from askless.sessions.lifecycle import create_series, set_deadline
from askless.sessions.models import Session
from askless.sessions.replacements import open_latest_version
from askless.sessions.schemas import SessionRequest
from askless.sessions.storage import select_unfinished
from askless.sites.service import get_time_zone

# A worker pauses between batches, which lets patients' answers through on SQLite.
BATCH_SIZE = 50
RETRY_DELAY = timedelta(minutes=1)


def run_due_schedules(database: Database) -> None:
    """Advance a batch of the schedules that are due, each in its own transaction."""
    is_due = schedules.c.check_at <= get_current_time()
    query = select(schedules.c.id).where(is_due).order_by(schedules.c.check_at).limit(BATCH_SIZE)
    with database.begin_read() as tx:
        schedule_ids = tx.execute(query).scalars().all()
    for schedule_id in schedule_ids:
        is_selected = (schedules.c.id == schedule_id) & is_due
        try:
            with database.begin_write() as tx:
                lock = select(schedules).where(is_selected).with_for_update(skip_locked=True)
                if schedule := tx.execute(lock).first():
                    advance_schedule(tx, schedule)
        except Exception:  # it is postponed, so that it cannot block the schedules behind it
            log.exception("schedule failed", schedule=schedule_id)
            with database.begin_write() as tx:
                retry_at = get_current_time() + RETRY_DELAY
                tx.execute(schedules.update().where(is_selected).values(check_at=retry_at))


def advance_schedule(tx: Transaction, schedule: AnyRow, *, only_closed: bool = False) -> None:
    """Do all that is due for a locked schedule that is active or paused, and set `check_at`.

    With `only_closed` it starts nothing. Call it so before a change of status, so that a window
    that closed while no worker ran is recorded under the status that the schedule had then.
    """
    only_closed = only_closed or schedule.status == "paused"  # it may be resumed within a window
    now, recurrence = get_current_time(), get_recurrence(tx, schedule)
    number, check_times = schedule.next_number, []
    while number <= schedule.assessment_count:
        window = recurrence.compute_window(number)
        create_at = window.closes_at if only_closed else window.due_at
        if create_at > now:
            check_times.append(create_at)
            break
        _create_assessment(tx, schedule, number, window)
        number += 1
    for assessment in list_open_assessments(tx, schedule.id):
        if check_at := _check_assessment(tx, schedule, assessment):
            check_times.append(check_at)
    update = schedules.update().filter_by(id=schedule.id)
    update = update.values(next_number=number, check_at=min(check_times, default=None))
    tx.execute(update if check_times else update.values(status="finished", ended_at=now))


def get_recurrence(tx: Transaction, schedule: AnyRow) -> Recurrence:
    zone = get_time_zone(tx, schedule.site)
    return Recurrence(schedule.starts_at, schedule.every_days, schedule.window_days, zone)


def list_open_assessments(tx: Transaction, schedule_id: str) -> list[AnyRow]:
    query = select(assessments).filter_by(schedule_id=schedule_id, status="open")
    return list(tx.execute(query.order_by(assessments.c.number)))


def open_assessment_sessions(tx: Transaction, assessment: AnyRow) -> list[Session]:
    """Lock the latest version of each of an assessment's sessions, unless it is erased."""
    sessions = []
    for session_id in assessment.session_ids:
        with suppress(SessionNotFoundError):
            sessions.append(open_latest_version(tx, session_id))
    return sessions


def derive_status(sessions: list[Session]) -> AssessmentStatus:
    """Return the status that the sessions of an assessment give it."""
    statuses = {session.status for session in sessions}
    if "in_progress" in statuses:
        return "open"
    if "expired" in statuses:
        return "missed"
    return "completed" if "completed" in statuses else "cancelled"


def update_assessment(tx: Transaction, assessment_id: str, **values: Any) -> None:
    tx.execute(assessments.update().filter_by(id=assessment_id).values(values))


def _create_assessment(tx: Transaction, schedule: AnyRow, number: int, window: Window) -> None:
    """Record a due assessment, and start it if it can still be answered."""
    assessment_id = generate_id()
    values = {"id": assessment_id, "schedule_id": schedule.id, "number": number}
    tx.insert(assessments, **values, **window._asdict(), status="cancelled", session_ids=[])
    if schedule.status == "paused":
        return
    screeners = [name for name in schedule.screeners if not get_screener_row(tx, name).retired_at]
    if window.closes_at <= get_current_time():
        _record_missed(tx, schedule, assessment_id, "not_started")
    elif not screeners:
        _record_missed(tx, schedule, assessment_id, "screener_retired")
    else:
        _start_assessment(tx, schedule, assessment_id, screeners, window.closes_at)


def _start_assessment(
    tx: Transaction, schedule: AnyRow, assessment_id: str, screeners: list[str], closes_at: datetime
) -> None:
    field_names = ("site", "subject", "subject_system", "language", "full_form")
    fields = {name: getattr(schedule, name) for name in field_names}
    series = create_series(tx, [SessionRequest(screener=name, **fields) for name in screeners])
    set_deadline(tx, series, closes_at)
    values: dict[str, Any] = {"task": "send_link"}
    if enqueue_patient_mail(tx, schedule, assessment_id, series[0].id, "assessment.due"):
        zone = get_time_zone(tx, schedule.site)
        remind_at = compute_reminder_time(get_current_time(), closes_at, zone)
        values = {"email_status": "queued", "remind_at": remind_at}
    session_ids = [session.id for session in series]
    update_assessment(tx, assessment_id, status="open", session_ids=session_ids, **values)
    _enqueue_event(tx, "assessment.due", schedule, assessment_id, series[0])


def _check_assessment(tx: Transaction, schedule: AnyRow, assessment: AnyRow) -> datetime | None:
    """Close an open assessment or remind of it, and return when to check it again."""
    sessions = open_assessment_sessions(tx, assessment)
    status = derive_status(sessions)
    if status == "missed" and schedule.status == "active":
        expired = next(session for session in sessions if session.status == "expired")
        _record_missed(tx, schedule, assessment.id, "unanswered", expired)
        return None
    if status != "open":
        status = "cancelled" if status == "missed" else status
        update_assessment(tx, assessment.id, status=status, task=None)
        return None
    waiting = [session for session in sessions if session.status == "in_progress"]
    expires_at, remind_at = max(each.expires_at for each in waiting), assessment.remind_at
    if remind_at and remind_at <= get_current_time():
        has_open_link = assessment.email_status == "sent" and select_unfinished(waiting)
        if schedule.status == "active" and has_open_link:
            enqueue_patient_mail(tx, schedule, assessment.id, waiting[0].id, "assessment.reminder")
        update_assessment(tx, assessment.id, remind_at=None)
        return expires_at
    return min(expires_at, remind_at or expires_at)


def _record_missed(
    tx: Transaction,
    schedule: AnyRow,
    assessment_id: str,
    reason: MissedReason,
    session: Session | None = None,
) -> None:
    update_assessment(tx, assessment_id, status="missed", missed_reason=reason, task="missed")
    _enqueue_event(tx, "assessment.missed", schedule, assessment_id, session)


def _enqueue_event(
    tx: Transaction,
    event_type: EventType,
    schedule: AnyRow,
    assessment_id: str,
    session: Session | None,
) -> None:
    enqueue_event(
        tx,
        event_type,
        schedule.site,
        session.id if session else None,
        needs_review=bool(session and session.needs_review),
        schedule=schedule.id,
        assessment=assessment_id,
    )
