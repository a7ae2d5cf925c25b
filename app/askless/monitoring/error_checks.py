"""The worker's periodic check of live error rates. Any number of workers may run it."""

import threading
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from functools import partial

from sqlalchemy import ColumnElement, select

from askless.calibrations.loaded import get_loaded_calibration
from askless.core.clock import get_current_time
from askless.core.logs import log
from askless.core.processes import CallCancelledError, ChildProcess
from askless.database.database import Database
from askless.database.transaction import Transaction
from askless.jobs.offloading import TIMEOUT_SECONDS
from askless.monitoring.bounds import find_exceeded_bounds
from askless.monitoring.flags import get_error_bounds
from askless.monitoring.schemas import ExceededBound
from askless.monitoring.tables import error_checks
from askless.notifications.events import enqueue_bound_exceeded
from askless.notifications.scheduling import is_in_future
from askless.screeners.service import list_screener_rows
from askless.sessions.queries import SessionSelection, count_sessions, find_latest_session_id

POLL_SECONDS = 10
# A check takes longer with more full forms, and each new one changes the result less.
_MIN_INTERVAL = timedelta(minutes=1)
_INTERVAL_PER_FULL_FORM = timedelta(milliseconds=100)
_MAX_INTERVAL = timedelta(hours=1)


@dataclass(frozen=True)
class _Check:
    """The check of one screener's live calibration."""

    screener: str
    calibration_id: str

    @property
    def selection(self) -> SessionSelection:
        return SessionSelection(
            screener=self.screener,
            calibration_id=self.calibration_id,
            statuses=["completed"],
            only_full_forms=True,
        )

    @property
    def row_filter(self) -> ColumnElement[bool]:
        columns = error_checks.c
        return (columns.screener == self.screener) & (columns.calibration_id == self.calibration_id)


def check_error_rates(database: Database, stopping: threading.Event) -> None:
    """Check each active screener that is due, and return early once `stopping` is set."""
    with database.begin_read() as tx:
        checks = [_Check(row.name, row.calibration_id) for row in list_screener_rows(tx)]
        due_checks = [check for check in checks if _is_check_due(tx, check)]
    with suppress(CallCancelledError):
        for check in due_checks:
            _run_check(database, check, stopping)


def _is_check_due(tx: Transaction, check: _Check) -> bool:
    is_due = tx.execute(select(_build_due_filter()).where(check.row_filter)).scalar()
    if is_due is not None:
        return bool(is_due)
    if find_latest_session_id(tx, check.selection) is None:
        return False
    return bool(get_error_bounds(get_loaded_calibration(tx, check.calibration_id).calibration))


def _build_due_filter() -> ColumnElement[bool]:
    has_elapsed = error_checks.c.next_at <= get_current_time()
    is_due = has_elapsed | is_in_future(error_checks.c.started_at)
    return error_checks.c.flagged_at.is_(None) & is_due


def _run_check(database: Database, check: _Check, stopping: threading.Event) -> None:
    with database.begin_read() as tx:
        session_count = count_sessions(tx, check.selection)
        version = f"{session_count}:{find_latest_session_id(tx, check.selection)}"
        query = select(error_checks.c.sample_version).where(check.row_filter)
        is_unchanged = tx.execute(query).scalar() == version
    with database.begin_write() as tx:
        is_claimed = _claim_check(tx, check, session_count)
    if is_unchanged or not is_claimed:
        return
    # The replay runs an engine, so it must neither delay alerts nor take CPU time from patients.
    with ChildProcess("askless-monitoring") as child:
        exceeded = child.call(
            partial(find_exceeded_bounds, database.settings, check.selection),
            is_cancelled=stopping.is_set,
            memory_limit_mb=database.settings.job_memory_mb,
            timeout_seconds=TIMEOUT_SECONDS,
        )
    with database.begin_write() as tx:
        _record_result(tx, check, version, exceeded)


def _claim_check(tx: Transaction, check: _Check, session_count: int) -> bool:
    """Schedule the next check, and return False if another worker has just done so.

    If this worker dies, the next check makes up for it.
    """
    started_at = get_current_time()
    interval = min(_MIN_INTERVAL + session_count * _INTERVAL_PER_FULL_FORM, _MAX_INTERVAL)
    schedule = {"started_at": started_at, "next_at": started_at + interval}
    if tx.insert_if_absent(error_checks, **vars(check), **schedule):
        return True
    update = error_checks.update().where(check.row_filter, _build_due_filter())
    return bool(tx.execute(update.values(schedule)).rowcount)


def _record_result(
    tx: Transaction, check: _Check, version: str, exceeded: list[ExceededBound]
) -> None:
    """Store the result. The transaction that sets the flag, and no other, queues its event."""
    update = error_checks.update().where(check.row_filter, error_checks.c.flagged_at.is_(None))
    update = update.values(sample_version=version)
    if not exceeded:
        tx.execute(update)
        return
    findings = [each.model_dump() for each in exceeded]
    if tx.execute(update.values(flagged_at=get_current_time(), exceeded=findings)).rowcount:
        log.warning("error bound exceeded", screener=check.screener)
        enqueue_bound_exceeded(tx, check.screener, check.calibration_id)
