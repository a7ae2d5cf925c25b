"""The monitoring report: drift, usage, live error rates, item exposure and volume."""

from collections import Counter
from collections.abc import Sequence
from datetime import timedelta
from statistics import fmean
from typing import NamedTuple

from askless.calibrations.loaded import LoadedCalibration
from askless.monitoring.error_report import report_flag, report_full_forms
from askless.monitoring.schemas import ReportData
from askless.sessions.models import Session
from askless.sessions.queries import convert_to_responses
from askless.tabular.formatting import format_count
from askless_engines.data.instrument import localize_text
from askless_engines.latent.drift import MIN_SESSIONS, check_drift
from askless_engines.report import Chart, Report, Series, Table, merge_reports
from askless_engines.stats.metrics import compute_proportion, compute_rate_interval
from askless_engines.stats.splits import sample_row_per_respondent

_MAX_DRIFT_SESSIONS = 2_000


class _UsageRow(NamedTuple):
    """A proportion of sessions with its 95% interval, which are None if `total` is 0."""

    label: str
    session_count: int
    total: int
    rate: float | None
    low: float | None
    high: float | None


def build_report(data: ReportData) -> Report:
    calibration, sessions = data.calibration, data.sessions
    count = format_count(len(sessions), "session")
    scope = f"{'The latest ' if data.is_truncated else ''}{count} in {data.days} days"
    adaptive = [each for each in sessions if each.status == "completed" and not each.full_form]
    unselected = [each for each in sessions if not each.full_form_requested]
    calibrations = [each.model_dump(mode="json") for each in data.calibrations]
    return merge_reports(
        Report(
            result={"calibration": calibration.id, "days": data.days, "calibrations": calibrations}
        ),
        report_flag(data),
        _report_drift(calibration, unselected[:_MAX_DRIFT_SESSIONS]),
        _report_usage(sessions, scope),
        report_full_forms(data),
        _report_exposure(calibration, adaptive),
        _report_volume(sessions),
    )


def _report_drift(calibration: LoadedCalibration, sessions: Sequence[Session]) -> Report:
    """Test whether the answers still match the calibration sample's distribution."""
    baseline = calibration.calibration.baseline
    if baseline is None:
        return Report(result={"drift": None})
    responses = convert_to_responses(calibration, sessions)
    # The drift test assumes independent rows, so each patient counts once.
    rows = sample_row_per_respondent(responses.respondent_indices, seed=0)
    drift = check_drift(baseline, calibration.instrument, responses.answers[rows])
    if drift.flagged:
        summary = ("Patients' answers no longer fit the calibration. Recalibrate.", *drift.reasons)
    elif drift.sessions < MIN_SESSIONS:
        summary = (f"It takes {MIN_SESSIONS} patients to tell whether the calibration still fits.",)
    else:
        summary = ("Patients' answers still fit the calibration.",)
    return Report(result={"drift": drift.model_dump(mode="json")}, summary=summary)


def _report_usage(sessions: Sequence[Session], scope: str) -> Report:
    """Report how the sessions ended. `scope` is a noun phrase that describes them."""
    ended = [session for session in sessions if session.status != "in_progress"]
    review_count = sum(session.needs_review for session in ended)
    results = Counter(
        session.stored_decision["result"] for session in ended if session.status == "completed"
    )
    completed_count = results.total()
    classified_count = completed_count - results[None]  # an estimate has no result
    rows = {
        "needs_review_rate": _build_usage_row("Needed review", review_count, len(ended)),
        "positive_rate": _build_usage_row(
            "Screened positive", results["eligible"], classified_count
        ),
        "undetermined_rate": _build_usage_row(
            "No result", results["undetermined"], classified_count
        ),
        "abandonment_rate": _build_usage_row("Abandoned", len(ended) - completed_count, len(ended)),
    }
    table = Table(
        title="Use",
        columns=("Sessions that", "Count", "Out of", "Share", "Low", "High"),
        rows=[row for row in rows.values() if row.total or not results[None]],
        percent=("Share", "Low", "High"),
        note="Voided sessions are left out. With 95% intervals.",
    )
    return Report(
        result={
            "sessions": len(sessions),
            "completed": completed_count,
            **{key: row.rate for key, row in rows.items()},
            "intervals": {key: (row.low, row.high) for key, row in rows.items()},
        },
        summary=(f"{scope} ran on this calibration, with {completed_count:,} completed.",),
        tables={"use": table},
    )


def _build_usage_row(label: str, count: int, total: int) -> _UsageRow:
    low, high = compute_rate_interval(count, total) if total else (None, None)
    return _UsageRow(label, count, total, compute_proportion(count, total), low, high)


def _report_exposure(calibration: LoadedCalibration, sessions: Sequence[Session]) -> Report:
    """Report the length of completed adaptive `sessions`, and how often each item was asked."""
    if not sessions:
        return Report(result={"items": None, "exposure": None})
    lengths = [len(session.responses) for session in sessions]
    asked_counts = Counter(item_id for session in sessions for item_id in session.values)
    declined_counts = Counter(
        item_id
        for session in sessions
        for item_id, value in session.values.items()
        if value is None
    )
    exposure = {item_id: asked_counts[item_id] / len(sessions) for item_id in calibration.items}
    table = Table(
        title="Item exposure",
        columns=("Item", "Text", "Asked", "Declined when asked"),
        rows=[
            (
                item.id,
                localize_text(item.text),
                exposure[item.id],
                compute_proportion(declined_counts[item.id], asked_counts[item.id]),
            )
            for item in calibration.items.values()
        ],
        percent=("Asked", "Declined when asked"),
        note="Among completed sessions that were not drawn for the full form.",
    )
    mean_length = fmean(lengths)
    return Report(
        result={
            "items": {"mean": mean_length, "min": min(lengths), "max": max(lengths)},
            "exposure": exposure,
        },
        summary=(f"Patients were asked {mean_length:.1f} of {len(exposure)} items on average.",),
        tables={"exposure": table},
    )


def _report_volume(sessions: Sequence[Session]) -> Report:
    """Chart the number of sessions in each week, Monday to Sunday, including empty weeks."""
    if not sessions:
        return Report()
    dates = (session.created_at.date() for session in sessions)
    counts_by_week = Counter(date - timedelta(days=date.weekday()) for date in dates)
    first_week = min(counts_by_week)
    week_count = (max(counts_by_week) - first_week).days // 7 + 1
    weeks = [first_week + timedelta(weeks=index) for index in range(week_count)]
    bars = Series(
        label="Sessions",
        mark="bars",
        x=tuple(map(str, weeks)),
        y=[counts_by_week[week] for week in weeks],
    )
    chart = Chart(title="Sessions each week", x_label="Week of", y_label="Sessions", series=(bars,))
    return Report(figures={"volume": chart})
