"""Enrolling a subject, and reading, pausing and ending their schedules."""

from datetime import UTC
from typing import Any

from sqlalchemy import Select, select

from askless.audit.service import record_audit_entries, record_audit_entry
from askless.core.clock import generate_id, get_current_time
from askless.core.secrets import compute_digest, generate_secret
from askless.database.paging import AnyRow, Page, fetch_page
from askless.database.transaction import Transaction
from askless.schedules import runner
from askless.schedules.errors import ScheduleNotFoundError, ScheduleOverError
from askless.schedules.schemas import (
    DEFAULT_WINDOW_DAYS,
    Assessment,
    Schedule,
    ScheduleFilter,
    ScheduleRequest,
)
from askless.schedules.tables import assessments, schedules
from askless.screeners.service import get_screener_row, require_active_screener
from askless.sessions.errors import IdempotencyKeyReusedError
from askless.sessions.lifecycle import KEY_REUSED_DETAIL, set_deadline
from askless.sessions.storage import build_access_filter, disable_index, select_unfinished
from askless.sessions.subjects import SubjectKey, compute_search_key, resolve_site
from askless.sites.service import get_time_zone


def create_schedule(
    tx: Transaction, request: ScheduleRequest, idempotency_key: str | None = None
) -> Schedule:
    """Enrol a subject, and start the first assessment if it is due. A retry changes nothing."""
    site, now = resolve_site(tx, request.site), get_current_time()
    screeners = [get_screener_row(tx, name) for name in request.screeners]
    starts_at = request.starts_at or now
    starts_at = starts_at.replace(tzinfo=starts_at.tzinfo or get_time_zone(tx, site))
    digest = compute_digest(idempotency_key) if idempotency_key else None
    fields = request.model_dump(mode="json", exclude={"site", "starts_at", "count", "email"}) | {
        "assessment_count": request.count,
        "window_days": request.window_days or min(DEFAULT_WINDOW_DAYS, request.every_days),
    }
    schedule_id, starts_at = generate_id(), starts_at.astimezone(UTC)
    is_new = tx.insert_if_absent(
        schedules,
        **fields,
        id=schedule_id,
        site=site,
        search_key=compute_search_key(request.subject),
        starts_at=starts_at,
        email=request.email,
        stop_code=generate_secret(""),
        status="active",
        next_number=1,
        idempotency_digest=digest,
        created_at=now,
    )
    if not is_new:
        fields |= {"starts_at": starts_at} if request.starts_at else {}
        return _get_retried_schedule(tx, site, digest, fields, request.email)
    for screener in screeners:
        require_active_screener(screener)
    record_audit_entry(tx, "schedule.create", schedule_id)
    runner.advance_schedule(tx, _lock_schedule(tx, schedule_id))
    return _build_view(tx, _lock_schedule(tx, schedule_id))


def get_schedule(tx: Transaction, schedule_id: str) -> Schedule:
    row = tx.execute(_select_accessible(tx).filter_by(id=schedule_id)).first()
    if row is None:
        raise ScheduleNotFoundError(schedule_id)
    record_audit_entry(tx, "schedule.read", schedule_id)
    return _build_view(tx, row)


def list_schedules(tx: Transaction, filters: ScheduleFilter) -> Page[Schedule]:
    """Return a page of the schedules that match `filters`, newest first."""
    values = filters.model_dump(include={"subject", "site", "status"}, exclude_none=True)
    if filters.subject:
        values["search_key"] = compute_search_key(filters.subject)  # it has the index
    query = _select_accessible(tx).filter_by(**values)
    page = fetch_page(tx, query, schedules.c.id, filters, lambda row: _build_view(tx, row))
    record_audit_entries(tx, "schedule.read", [schedule.id for schedule in page.items])
    return page


def list_subject_schedules(tx: Transaction, key: SubjectKey) -> list[Schedule]:
    """Return all of a subject's schedules, newest first."""
    query = _select_accessible(tx).filter_by(search_key=compute_search_key(key.subject))
    rows = tx.execute(query.filter_by(**key._asdict()).order_by(schedules.c.id.desc())).all()
    record_audit_entries(tx, "schedule.read", [row.id for row in rows])
    return [_build_view(tx, row) for row in rows]


def list_enrolled_subjects(tx: Transaction, subject: str) -> set[SubjectKey]:
    """Return the caller's subjects that have a schedule, and the search key of `subject`."""
    rows = tx.execute(_select_accessible(tx).filter_by(search_key=compute_search_key(subject)))
    return {SubjectKey(row.site, row.subject, row.subject_system) for row in rows}


def is_schedule_of_subject(tx: Transaction, schedule_id: str, key: SubjectKey) -> bool:
    query = select(schedules.c.id).filter_by(id=schedule_id, **key._asdict())
    return tx.execute(query).first() is not None


def is_assessment_of_subject(tx: Transaction, assessment_id: str, key: SubjectKey) -> bool:
    schedule_id = tx.execute(select(assessments.c.schedule_id).filter_by(id=assessment_id)).scalar()
    return schedule_id is not None and is_schedule_of_subject(tx, schedule_id, key)


def set_paused(tx: Transaction, schedule_id: str, is_paused: bool) -> Schedule:
    """Pause or resume a schedule. It keeps its dates, and cancels windows that close meanwhile."""
    schedule, status = _lock_schedule(tx, schedule_id), "paused" if is_paused else "active"
    if schedule.ended_at:
        raise ScheduleOverError(f"This schedule is {schedule.status}. Create a new one.")
    if schedule.status != status:
        runner.advance_schedule(tx, schedule, only_closed=True)
        update = schedules.update().filter_by(id=schedule_id, ended_at=None)
        if tx.execute(update.values(status=status)).rowcount:
            runner.advance_schedule(tx, _lock_schedule(tx, schedule_id))
    record_audit_entry(tx, "schedule.pause" if is_paused else "schedule.resume", schedule_id)
    return _build_view(tx, _lock_schedule(tx, schedule_id))


def end_schedule(tx: Transaction, schedule_id: str) -> Schedule:
    """End a schedule for good. An open link closes, unless the patient has begun to answer."""
    if (schedule := _lock_schedule(tx, schedule_id)).ended_at is None:
        runner.advance_schedule(tx, schedule, only_closed=True)
        now = get_current_time()
        for assessment in runner.list_open_assessments(tx, schedule_id):
            sessions = runner.open_assessment_sessions(tx, assessment)
            if not any(session.response_history for session in sessions):
                set_deadline(tx, select_unfinished(sessions), now)
            status = "completed" if runner.derive_status(sessions) == "completed" else "cancelled"
            runner.update_assessment(tx, assessment.id, status=status, task=None)
        update = schedules.update().filter_by(id=schedule_id)
        tx.execute(update.values(status="ended", ended_at=now, check_at=None))
    record_audit_entry(tx, "schedule.end", schedule_id)
    return _build_view(tx, _lock_schedule(tx, schedule_id))


def _select_accessible(tx: Transaction) -> Select[*tuple[Any, ...]]:
    return select(schedules).where(build_access_filter(tx.caller, disable_index(schedules.c.site)))


def _lock_schedule(tx: Transaction, schedule_id: str) -> AnyRow:
    row = tx.execute(_select_accessible(tx).filter_by(id=schedule_id).with_for_update()).first()
    if row is None:
        raise ScheduleNotFoundError(schedule_id)
    return row


def _get_retried_schedule(
    tx: Transaction, site: str, digest: str | None, fields: dict[str, Any], email: str | None
) -> Schedule:
    """Return the schedule that has this idempotency `digest`, if it has the same `fields`."""
    row = tx.execute(select(schedules).filter_by(site=site, idempotency_digest=digest)).first()
    is_same_request = (
        row is not None
        and all(getattr(row, name) == value for name, value in fields.items())
        and (row.email == email or row.email_stopped_at)
    )
    if row is None or not is_same_request:
        raise IdempotencyKeyReusedError(KEY_REUSED_DETAIL)
    return get_schedule(tx, row.id)


def _build_view(tx: Transaction, row: AnyRow) -> Schedule:
    recurrence = runner.get_recurrence(tx, row)
    has_next = row.status == "active" and row.next_number <= row.assessment_count
    query = select(assessments).filter_by(schedule_id=row.id).order_by(assessments.c.number)
    return Schedule(
        **row._asdict(),
        count=row.assessment_count,
        time_zone=str(recurrence.zone),
        next_due_at=recurrence.compute_window(row.next_number).due_at if has_next else None,
        assessments=[_build_assessment(tx, each) for each in tx.execute(query).all()],
    )


def _build_assessment(tx: Transaction, row: AnyRow) -> Assessment:
    """Show a completion at once. A worker stores it only at the schedule's next check."""
    assessment = Assessment(**row._asdict(), sessions=row.session_ids)
    if row.status == "open":
        status = runner.derive_status(runner.open_assessment_sessions(tx, row))
        assessment.status = "open" if status == "missed" else status
    return assessment
