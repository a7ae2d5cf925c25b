"""Deleting schedules, for erasure and retention."""

from datetime import datetime

from sqlalchemy import ColumnElement, and_, select

from askless.audit.service import record_audit_entries
from askless.database.database import Database
from askless.database.transaction import Transaction
from askless.schedules.tables import assessments, schedules
from askless.sessions.storage import disable_index
from askless.sessions.subjects import SubjectKey, compute_search_key

ROWS_PER_TRANSACTION = 200


def count_subject_schedules(tx: Transaction, key: SubjectKey) -> int:
    return tx.count_rows(_build_subject_filter(key))


def delete_subject_schedules(tx: Transaction, key: SubjectKey) -> int:
    """Delete a subject's schedules with their assessments, and return how many there were."""
    return _delete_schedules(tx, _build_subject_filter(key))


def delete_old_schedules(database: Database, ended_before: datetime) -> None:
    """Delete the schedules that ended before that time, and other schedules' closed assessments."""
    has_closed = (assessments.c.closes_at < ended_before) & (assessments.c.status != "open")
    with database.begin_read() as tx:
        query = select(schedules.c.id).where(schedules.c.ended_at < ended_before)
        schedule_ids = tx.execute(query).scalars().all()
        assessment_ids = tx.execute(select(assessments.c.id).where(has_closed)).scalars().all()
    for start in range(0, max(len(schedule_ids), len(assessment_ids)), ROWS_PER_TRANSACTION):
        batch = slice(start, start + ROWS_PER_TRANSACTION)
        with database.begin_write() as tx:
            _delete_schedules(tx, schedules.c.id.in_(schedule_ids[batch]))
            tx.execute(assessments.delete().where(assessments.c.id.in_(assessment_ids[batch])))


def _build_subject_filter(key: SubjectKey) -> ColumnElement[bool]:
    return and_(
        schedules.c.search_key == compute_search_key(key.subject),
        schedules.c.subject == key.subject,
        schedules.c.subject_system == key.subject_system,
        disable_index(schedules.c.site) == key.site,
    )


def _delete_schedules(tx: Transaction, condition: ColumnElement[bool]) -> int:
    delete = schedules.delete().where(condition).returning(schedules.c.id)
    deleted_ids = tx.execute(delete).scalars().all()
    record_audit_entries(tx, "schedule.erase", deleted_ids)
    return len(deleted_ids)
