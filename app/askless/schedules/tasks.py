"""The assessments on the worklist: missed ones, and links that staff must send."""

from sqlalchemy import select

from askless.audit.service import record_audit_entry
from askless.database.paging import AnyRow, Page, Paging, fetch_page
from askless.database.transaction import Transaction
from askless.schedules.errors import AssessmentNotFoundError
from askless.schedules.schemas import AssessmentTask, Task
from askless.schedules.tables import assessments, schedules
from askless.sessions.errors import SessionOverError
from askless.sessions.lifecycle import issue_additional_link
from askless.sessions.queries import is_unopened
from askless.sessions.schemas import StartedSession
from askless.sessions.storage import build_access_filter, disable_index

_SELECT_TASKS = select(
    assessments, *schedules.c["site", "subject", "subject_system", "screeners", "email_stopped_at"]
).join(schedules)


def list_tasks(tx: Transaction, task: Task, paging: Paging) -> Page[AssessmentTask]:
    """Return a page of the assessments that have this `task`, newest first. The caller audits."""
    is_accessible = build_access_filter(tx.caller, disable_index(schedules.c.site))
    query = _SELECT_TASKS.where(assessments.c.task == task, is_accessible)
    if task == "send_link":
        first_session_id = assessments.c.session_ids[0].as_string()
        query = query.where(schedules.c.status == "active", is_unopened(first_session_id))
    return fetch_page(
        tx, query, assessments.c.id, paging, lambda row: AssessmentTask(**row._asdict())
    )


def issue_assessment_link(tx: Transaction, assessment_id: str, base_url: str) -> StartedSession:
    """Issue a link for staff to send. One that was e-mailed stays valid."""
    started = issue_additional_link(tx, _get_assessment(tx, assessment_id).session_ids, base_url)
    if started is None:
        raise SessionOverError("This assessment is over.")
    _clear_task(tx, assessment_id, "send_link")
    return started


def mark_missed_seen(tx: Transaction, assessment_id: str) -> None:
    schedule_id = _get_assessment(tx, assessment_id).schedule_id
    _clear_task(tx, assessment_id, "missed")
    record_audit_entry(tx, "schedule.see_missed", schedule_id)


def _get_assessment(tx: Transaction, assessment_id: str) -> AnyRow:
    is_accessible = build_access_filter(tx.caller, schedules.c.site)
    row = tx.execute(_SELECT_TASKS.where(assessments.c.id == assessment_id, is_accessible)).first()
    if row is None:
        raise AssessmentNotFoundError(assessment_id)
    return row


def _clear_task(tx: Transaction, assessment_id: str, task: Task) -> None:
    tx.execute(assessments.update().filter_by(id=assessment_id, task=task).values(task=None))
