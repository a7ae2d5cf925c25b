"""Permanent deletion of patients' data. Each step is idempotent, so an interruption is safe."""

from datetime import UTC, datetime, timedelta

from askless.audit.service import record_audit_entries, record_audit_entry
from askless.core.caller import SYSTEM, Caller
from askless.core.clock import get_current_time
from askless.database.database import Database
from askless.database.transaction import Transaction
from askless.datasets import deletion
from askless.datasets.search import count_matching_rows
from askless.datasets.service import get_dataset_record, list_descendant_ids
from askless.datasets.session_links import SESSION_ERASED, count_unlinked_rows
from askless.erasure.errors import (
    UnacknowledgedAlertsError,
)
from askless.erasure.schemas import Erased, RemainingRows, SubjectErasure
from askless.schedules.deletion import delete_old_schedules, delete_subject_schedules
from askless.schedules.service import list_enrolled_subjects
from askless.sessions import deletion as session_deletion
from askless.sessions.models import Session
from askless.sessions.subjects import SubjectKey, select_subject
from askless.sites.service import get_site

SESSIONS_PER_TRANSACTION = 100


def erase_subject(database: Database, caller: Caller, request: SubjectErasure) -> Erased:
    """Erase a subject's schedules and sessions, and the dataset rows that are linked to them."""
    with database.begin_read(caller) as tx:
        key = find_subject(tx, request)
    records, schedule_count = _erase_records(database, caller, request, key) if key else ([], 0)
    row_count = deletion.delete_erased_session_rows(database, caller)
    if request.as_respondent:
        respondent_row_count = deletion.delete_respondent_rows(database, caller, request.subject)
        row_count += respondent_row_count
        if respondent_row_count and not key:
            with database.begin_write(caller) as tx:
                _record_subject_erasure(tx, request, None, 0)
    database.truncate_wal()
    first_started_at = min((record.created_at for record in records), default=None)
    if database.settings.retention_days:  # it may have erased earlier sessions
        first_started_at = datetime.fromtimestamp(0, UTC)
    with database.begin_read(caller) as tx:
        remaining_rows = _find_remaining_rows(tx, request.subject, first_started_at)
    return Erased(
        sessions=len(records),
        schedules=schedule_count,
        awaiting_review=sum(record.awaiting_review for record in records),
        dataset_rows=row_count,
        remaining_rows=remaining_rows,
    )


def erase_dataset(database: Database, caller: Caller, dataset_id: str) -> Erased:
    """Erase a dataset and its descendants. Calibrations and studies hold no rows, and remain."""
    with database.begin_write(caller) as tx:
        get_dataset_record(tx, dataset_id)
        dataset_ids = [dataset_id, *list_descendant_ids(tx, dataset_id)]
        erased_ids = deletion.mark_datasets_erased(tx, dataset_ids)
    erased_ids += deletion.mark_orphans_erased(database, caller)
    row_count = deletion.delete_erased_blocks(database)
    database.truncate_wal()
    return Erased(dataset_rows=row_count, datasets=erased_ids)


def enforce_retention(database: Database) -> None:
    """Erase old schedules and sessions that await no review, and complete interrupted erasures."""
    if days := database.settings.retention_days:
        ended_before = get_current_time() - timedelta(days=days)
        with database.begin_read() as tx:
            session_ids = session_deletion.list_session_ids_past_retention(tx, ended_before)
        for batch in _split_batches(session_ids):
            with database.begin_write() as tx:
                _delete_sessions(tx, session_deletion.lock_for_deletion(tx, batch, ended_before))
        delete_old_schedules(database, ended_before)
    deletion.mark_orphans_erased(database, SYSTEM)
    deletion.delete_erased_session_rows(database, SYSTEM)
    deletion.delete_erased_blocks(database)
    database.truncate_wal()  # an erasure skips its own checkpoint during a long read


def find_subject(tx: Transaction, request: SubjectErasure) -> SubjectKey | None:
    """Return the subject that `request` would erase. It raises if that may be several people."""
    if request.site:
        get_site(tx, request.site)  # a mistyped site would match no session, and succeed
    keys = list_enrolled_subjects(tx, request.subject) | session_deletion.list_subject_keys(
        tx, request.subject
    )
    exact_keys = (key for key in keys if key.subject == request.subject)
    return select_subject(tx, exact_keys, request.site, request.subject_system)


def list_subject_sessions(tx: Transaction, key: SubjectKey | None) -> list[Session]:
    return session_deletion.list_sessions_of_subject(tx, key) if key else []


def _erase_records(
    database: Database, caller: Caller, request: SubjectErasure, key: SubjectKey
) -> tuple[list[Session], int]:
    """Delete a subject's schedules and sessions. Return the sessions and the schedule count."""
    with database.begin_write(caller) as tx:
        # First, so that no schedule starts a session after they are listed.
        schedule_count = delete_subject_schedules(tx, key)
        records = list_subject_sessions(tx, key)
        session_ids = [record.id for record in records]
        first_batch, *batches = _split_batches(session_ids) or [[]]
        # With the first deletion, in case the rest is interrupted.
        _record_subject_erasure(tx, request, key.site, len(records))
        _erase_batch(tx, request, first_batch, session_ids)
    for batch in batches:
        with database.begin_write(caller) as tx:
            _erase_batch(tx, request, batch, session_ids)
    return records, schedule_count


def _erase_batch(
    tx: Transaction, request: SubjectErasure, batch: list[str], session_ids: list[str]
) -> None:
    locked_ids = session_deletion.lock_for_deletion(tx, batch)
    if not request.erase_unacknowledged_alerts:
        _require_acknowledged_alerts(tx, session_ids)
    _delete_sessions(tx, locked_ids)


def _record_subject_erasure(
    tx: Transaction, request: SubjectErasure, site: str | None, session_count: int
) -> None:
    """Audit the erasure without the reference, or a digest of it: references are easy to guess."""
    record_audit_entry(
        tx,
        "subject.erase",
        site=site,
        sessions=session_count,
        as_respondent=request.as_respondent,
        erase_unacknowledged_alerts=request.erase_unacknowledged_alerts,
    )


def _require_acknowledged_alerts(tx: Transaction, session_ids: list[str]) -> None:
    if alerted_ids := session_deletion.list_alerted_session_ids(tx, session_ids):
        detail = (
            "The subject has an unacknowledged alert. Have a clinician acknowledge it, or set "
            "`erase_unacknowledged_alerts` to true."
        )
        raise UnacknowledgedAlertsError(detail, {"sessions": alerted_ids})


def _split_batches(session_ids: list[str]) -> list[list[str]]:
    """Split ids into groups that are small enough for patients' answers to wait behind."""
    starts = range(0, len(session_ids), SESSIONS_PER_TRANSACTION)
    return [session_ids[start : start + SESSIONS_PER_TRANSACTION] for start in starts]


def _delete_sessions(tx: Transaction, locked_ids: list[str]) -> None:
    session_deletion.delete_sessions(tx, locked_ids)
    record_audit_entries(tx, SESSION_ERASED, locked_ids)


def _find_remaining_rows(
    tx: Transaction, subject: str, first_started_at: datetime | None
) -> list[RemainingRows]:
    """Return the rows that hold the reference, and the unlinked exports that may hold a session."""
    remaining_rows = [
        RemainingRows(
            dataset=dataset_id,
            rows=row_count,
            reason="kept_column" if column else "respondent",
            column=column,
        )
        for (dataset_id, column), row_count in count_matching_rows(tx, subject).items()
    ]
    if first_started_at:
        remaining_rows += [
            RemainingRows(dataset=dataset_id, rows=row_count, reason="unlinked_export")
            for dataset_id, row_count in count_unlinked_rows(tx, first_started_at)
        ]
    return remaining_rows
