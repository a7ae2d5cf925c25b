"""The flags of screeners whose live error rates exceed their bounds."""

from sqlalchemy import select

from askless.database.paging import AnyRow
from askless.database.transaction import Transaction
from askless.monitoring.schemas import ExceededBound, Flag
from askless.monitoring.tables import error_checks
from askless.screeners.service import list_screener_rows
from askless_engines.report.formatting import format_limit
from askless_engines.runtime.bounds import ErrorName
from askless_engines.runtime.calibration import Calibration
from askless_engines.runtime.targets import get_runtime_strategy

_SELECT_FLAGGED = select(error_checks).where(error_checks.c.flagged_at.is_not(None))
_FINDING_TEMPLATES: dict[ErrorName, str] = {
    "miss_rate": "It would have missed {errors:,} of the latest {respondents:,} patients who had "
    "the full form and scored {cutoff} or {worse}{suffix}.",
    "false_alarm_rate": "It would have wrongly flagged {errors:,} of the latest {respondents:,} "
    "patients who had the full form and scored {better} {cutoff}{suffix}.",
}
_DIRECTION_WORDS = {
    "high": {"worse": "more", "better": "below"},
    "low": {"worse": "less", "better": "above"},
}


def get_error_bounds(calibration: Calibration) -> dict[ErrorName, float]:
    """Return both bounds, or nothing if the calibration has none that a full form can test."""
    strategy = get_runtime_strategy(calibration.request.target)
    if not strategy.uses_sum_score:
        return {}
    bounds = strategy.get_error_bounds(strategy.resolve_stopping(calibration.request.stopping))
    return {name: bound for name, bound in bounds.items() if bound is not None}


def list_active_flags(tx: Transaction) -> list[Flag]:
    """Return the flags of the calibrations that start new sessions, by screener name."""
    rows = tx.execute(_SELECT_FLAGGED).all()
    flags = {(row.screener, row.calibration_id): _build_flag(row) for row in rows}
    if not flags:
        return []
    live_keys = ((row.name, row.calibration_id) for row in list_screener_rows(tx))
    return [flags[key] for key in live_keys if key in flags]


def find_flag(tx: Transaction, screener: str, calibration_id: str) -> Flag | None:
    """Return the flag that a calibration got under `screener`, even if it is no longer live."""
    query = _SELECT_FLAGGED.filter_by(screener=screener, calibration_id=calibration_id)
    row = tx.execute(query).first()
    return None if row is None else _build_flag(row)


def list_calibration_flags(tx: Transaction, calibration_id: str) -> list[Flag]:
    """Return the flags that a calibration got under any screener, now or earlier."""
    query = _SELECT_FLAGGED.filter_by(calibration_id=calibration_id)
    return sorted(map(_build_flag, tx.execute(query)), key=lambda flag: flag.screener)


def describe_exceeded_bound(exceeded: ExceededBound) -> str:
    suffix = f" on {exceeded.score_id}" if exceeded.score_id else ""
    fields = exceeded.model_dump() | _DIRECTION_WORDS[exceeded.direction]
    finding = _FINDING_TEMPLATES[exceeded.rate].format(**fields, suffix=suffix)
    return f"{finding} Its limit is {format_limit(exceeded.bound)}."


def _build_flag(row: AnyRow) -> Flag:
    return Flag(
        screener=row.screener,
        calibration=row.calibration_id,
        flagged_at=row.flagged_at,
        exceeded=row.exceeded,
    )
