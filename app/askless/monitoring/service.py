"""Monitoring of a screener's calibration on its recent sessions."""

from dataclasses import replace
from datetime import datetime, timedelta
from itertools import islice
from typing import get_args

from askless.calibrations.errors import CalibrationNotFoundError
from askless.calibrations.loaded import LoadedCalibration, get_loaded_calibration
from askless.core.caller import Caller
from askless.core.clock import get_current_time
from askless.database.database import Database
from askless.database.paging import Paging
from askless.database.transaction import Transaction
from askless.monitoring.flags import find_flag
from askless.monitoring.full_forms import convert_in_batches
from askless.monitoring.schemas import Exclusion, MonitoringWindow, PublishedCalibration, ReportData
from askless.screeners.service import get_screener_row, list_publications, was_published
from askless.sessions.models import Status
from askless.sessions.queries import SessionSelection, count_sessions, iter_sessions
from askless_engines.report import Report

# Sessions times items: 50,000 sessions of nine items. More would barely change any statistic.
_MAX_CELLS = 450_000
_MIN_SESSION_LIMIT = 5_000
_LISTED_PUBLICATIONS = Paging(limit=50)


def compute_session_limit(calibration: LoadedCalibration) -> int:
    """Return the maximum number of sessions that one report or check reads."""
    return max(_MAX_CELLS // len(calibration.items), _MIN_SESSION_LIMIT)


def build_monitoring_report(
    database: Database, caller: Caller, screener: str, window: MonitoringWindow
) -> Report:
    """Report on the latest sessions within `window`. Call it outside the serving process."""
    from askless.monitoring.report import build_report

    with database.begin_read(caller) as tx:
        data = _load_report_data(tx, screener, window)
    return build_report(data)


def _load_report_data(tx: Transaction, screener: str, window: MonitoringWindow) -> ReportData:
    current_id = get_screener_row(tx, screener).calibration_id
    if window.calibration and not was_published(tx, screener, window.calibration):
        raise CalibrationNotFoundError(window.calibration)
    calibration = get_loaded_calibration(tx, window.calibration or current_id)
    selection = SessionSelection(
        screener=screener,
        calibration_id=calibration.id,
        statuses=("in_progress", "completed", "expired"),
        created_after=get_current_time() - timedelta(days=window.days),
    )
    session_limit = compute_session_limit(calibration)
    sessions = list(islice(iter_sessions(tx, selection), session_limit))
    is_truncated = len(sessions) == session_limit
    full_form_selection = replace(selection, statuses=["completed"], only_full_forms=True)
    full_forms = convert_in_batches(
        calibration,
        islice(iter_sessions(tx, full_form_selection), session_limit)
        if is_truncated
        else (
            each for each in sessions if each.is_sampled_full_form and each.status == "completed"
        ),
    )
    return ReportData(
        calibration=calibration,
        days=window.days,
        sessions=sessions,
        is_truncated=is_truncated,
        full_forms=full_forms,
        unread_full_forms=_count_unread_full_forms(tx, full_form_selection, len(full_forms)),
        calibrations=_list_published_calibrations(tx, screener, current_id),
        flag=find_flag(tx, screener, calibration.id),
    )


def _count_unread_full_forms(
    tx: Transaction, selection: SessionSelection, read_count: int
) -> dict[Exclusion, int]:
    """Count the calibration's full forms by reason, other than `read_count` of `selection`."""
    counts = {
        status: count_sessions(tx, replace(selection, statuses=(status,)))
        for status in get_args(Status)
    }
    total = count_sessions(tx, replace(selection, statuses=None, created_after=None))
    return {
        "before_period": total - sum(counts.values()),
        "voided": counts["voided"],
        "in_progress": counts["in_progress"],
        "expired": counts["expired"],
        "over_limit": counts["completed"] - read_count,
    }


def _list_published_calibrations(
    tx: Transaction, screener: str, current_id: str
) -> list[PublishedCalibration]:
    """Return the screener's calibrations, the most recently published first."""
    times: dict[str, datetime] = {}
    for publication in list_publications(tx, screener, _LISTED_PUBLICATIONS).items:
        times.setdefault(publication.calibration, publication.published_at)
    selection = SessionSelection(screener=screener, only_full_forms=True)
    return [
        PublishedCalibration(
            id=calibration_id,
            published_at=published_at,
            is_current=calibration_id == current_id,
            full_forms=count_sessions(tx, replace(selection, calibration_id=calibration_id)),
        )
        for calibration_id, published_at in times.items()
    ]
