"""The part of the monitoring report on full forms: their count, the error rates and the flag."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from askless.monitoring.estimate_report import report_estimate_accuracy
from askless.monitoring.flags import describe_exceeded_bound, get_error_bounds
from askless.monitoring.full_forms import Replay, combine_replays, replay_sample, select_sample
from askless.monitoring.schemas import Exclusion, ReportData
from askless.tabular.formatting import format_count
from askless_engines.core.arrays import Mask
from askless_engines.data.responses import Responses
from askless_engines.report import Cell, Report, Table, merge_reports
from askless_engines.report.formatting import format_estimate
from askless_engines.runtime.calibration import Calibration
from askless_engines.runtime.performance import Performance
from askless_engines.runtime.provenance import parse_performance
from askless_engines.runtime.targets import get_runtime_strategy
from askless_engines.stats.metrics import Interval, compute_proportion, compute_rate_interval

_ERROR_LABELS = {"miss_rate": "Missed cases", "false_alarm_rate": "False alarms"}
_EXCLUSION_LABELS: dict[Exclusion, str] = {
    "before_period": "started before this period",
    "voided": "voided",
    "in_progress": "still in progress",
    "expired": "abandoned",
    "over_limit": "older than the most that one report reads",
    "declined": "without a full score, after a declined item",
    "repeat_subject": "from a patient who is already counted",
}


class _Rate(NamedTuple):
    """A live proportion with its 95% interval, which is the whole range if `total` is 0."""

    name: str
    label: str
    session_count: int
    total: int
    value: float | None
    interval: Interval


class _Comparison(NamedTuple):
    """The live rates of one target, or of all together, beside the calibrated ones."""

    rates: list[_Rate]
    calibrated: Performance | None


def report_flag(data: ReportData) -> Report:
    if data.flag is None:
        return Report(result={"flag": None})
    headline = f"On {data.flag.flagged_at:%d %b %Y} (UTC) it was found to be over its error limit."
    return Report(
        result={"flag": data.flag.model_dump(mode="json")},
        summary=(" ".join([headline, *map(describe_exceeded_bound, data.flag.exceeded)]),),
    )


def report_full_forms(data: ReportData) -> Report:
    """Account for each full-form session, and measure the error rates on those that can."""
    sample = select_sample(data.full_forms)
    excluded = data.unread_full_forms.copy()
    excluded |= {"declined": sample.declined_count, "repeat_subject": sample.repeat_count}
    calibration = data.calibration.calibration
    classifies = get_runtime_strategy(calibration.request.target).classifies
    report_accuracy = _report_errors if classifies else report_estimate_accuracy
    return merge_reports(
        _report_counts(data, len(sample.responses), excluded),
        report_accuracy(calibration, sample.responses),
    )


def _report_counts(data: ReportData, measured_count: int, excluded: dict[Exclusion, int]) -> Report:
    total = measured_count + sum(excluded.values())
    reasons = [(_EXCLUSION_LABELS[reason], count) for reason, count in excluded.items() if count]
    adaptive_count = sum(
        not session.full_form and data.calibration.has_every_item(session.values)
        for session in data.sessions
    )
    summary = []
    if total:
        clauses = "; ".join(f"{count:,} {label}" for label, count in reasons)
        summary.append(
            f"The full form was given in {format_count(total, 'session')}, of which "
            f"{measured_count:,} can measure errors."
            + (f" Left out: {clauses}." if clauses else "")
        )
    elif not adaptive_count:
        summary.append("No session of this calibration has been drawn for the full form.")
    if adaptive_count:
        summary.append(
            f"{format_count(adaptive_count, 'adaptive session')} asked every item because of the "
            "answers given, as after a positive result. Such sessions would bias the error rates, "
            "so only those that had the full form from the start count."
        )
    others = (each for each in data.calibrations if each.id != data.calibration.id)
    if other_count := sum(each.full_forms for each in others):
        summary.append(
            f"Other calibrations of this screener have {format_count(other_count, 'full form')}, "
            "which their own reports count."
        )
    table = Table(
        title="Full forms",
        columns=("Sessions", "Count"),
        rows=[
            ("Given the full form", total),
            *((f"Left out: {label}", count) for label, count in reasons),
            ("Can measure errors", measured_count),
        ],
        note="A patient counts once, with their first full score in this period.",
    )
    counts = {
        "sessions": total,
        "measured": measured_count,
        "excluded": excluded,
        "adaptive_with_every_item": adaptive_count,
    }
    tables = {"full_forms": table} if total else {}
    return Report(result={"full_forms": counts}, summary=summary, tables=tables)


def _report_errors(calibration: Calibration, responses: Responses) -> Report:
    """Measure live error rates, by simulating the screener on the full forms in `responses`."""
    if not get_runtime_strategy(calibration.request.target).uses_sum_score:
        reason = "Live error rates need the outcome, which sessions do not record."
        return Report(result={"errors": None}, summary=(reason,))
    if not len(responses):
        reason = "Live error rates need a completed full form, so there are none yet."
        return Report(result={"errors": None}, summary=(reason,))

    replays = replay_sample(calibration, responses)
    calibrated = parse_performance(calibration.performance)
    overall = _Comparison(_measure_rates(combine_replays(replays)), calibrated)
    errors, comparisons = _summarize_comparison(overall, len(responses)), [overall]
    if len(replays) > 1:
        # The bounds apply to each target, so the sentences and the table show those.
        by_target = (calibrated and calibrated.targets) or [None] * len(replays)
        comparisons = [
            _Comparison(_measure_rates(replay, f" on {replay.target.score}"), performance)
            for replay, performance in zip(replays, by_target, strict=False)
        ]
        errors["targets"] = [
            {"score_id": replay.target.score} | _summarize_comparison(each, len(responses))
            for replay, each in zip(replays, comparisons, strict=False)
        ]
    summary = [" ".join(_describe_rate(r) for r in each.rates if r.total) for each in comparisons]
    if not get_error_bounds(calibration):
        summary.append("This calibration has no error limits, so it is never flagged.")
    if calibration.request.stopping.is_extrapolated:
        summary.append("Its limits are extrapolated, so only these rates can confirm them.")
    return Report(
        result={"errors": errors | {"bound_method": calibration.request.stopping.bound_method}},
        summary=summary,
        tables={"errors": _build_error_table(comparisons, _describe_source(calibration))},
    )


def _summarize_comparison(comparison: _Comparison, respondent_count: int) -> dict[str, Any]:
    rates, calibrated = comparison
    return {
        "live": _summarize_rates(rates, respondent_count),
        "calibrated": _summarize_calibrated(calibrated) if calibrated else None,
    }


def _measure_rates(replay: Replay, label_suffix: str = "") -> list[_Rate]:
    """Return both error rates at each cutoff, in order, and then the overall rates."""
    has_bands = len(replay.target.cutoffs) > 1
    rates = [
        _build_rate(name, _ERROR_LABELS[name] + (f" at {cutoff}" if has_bands else ""), is_error)
        for name, cutoff, is_error in replay.iter_error_sequences()
    ]
    rates += [
        _build_rate("undetermined_rate", "No result", replay.is_undetermined),
        _build_rate("accuracy", "Right results", replay.is_right),
    ]
    return [rate._replace(label=rate.label + label_suffix) for rate in rates]


def _build_rate(name: str, label: str, is_counted: Mask) -> _Rate:
    count, total = int(is_counted.sum()), len(is_counted)
    interval = compute_rate_interval(count, total)
    return _Rate(name, label, count, total, compute_proportion(count, total), interval)


def _select_first_of_each_name(rates: list[_Rate]) -> dict[str, _Rate]:
    """Return the rates by name. An error rate is that of the first cutoff."""
    return {rate.name: rate for rate in reversed(rates)}


def _summarize_rates(rates: list[_Rate], respondent_count: int) -> dict[str, Any]:
    rate_by_name = _select_first_of_each_name(rates)
    return {
        "respondents": respondent_count,
        **{name: rate.value for name, rate in rate_by_name.items()},
        "intervals": {name: list(rate.interval) for name, rate in rate_by_name.items()},
    }


def _summarize_calibrated(performance: Performance) -> dict[str, Any]:
    return {
        "respondents": performance.respondents,
        **{name: getattr(performance, name) for name in _ERROR_LABELS},
        "intervals": {name: list(getattr(performance.intervals, name)) for name in _ERROR_LABELS},
    }


def _describe_rate(rate: _Rate) -> str:
    assert rate.value is not None
    return f"{rate.label} would have been {format_estimate(rate.value, *rate.interval)}."


def _iter_error_rows(comparison: _Comparison, source: str) -> Iterator[tuple[Cell, ...]]:
    rates, calibrated = comparison
    rate_by_name = _select_first_of_each_name(rates)
    for rate in rates:
        if rate.total:
            yield rate.label, "Live", rate.value, *rate.interval, rate.session_count, rate.total
        is_comparable = rate.name in _ERROR_LABELS and rate is rate_by_name[rate.name]
        if calibrated and is_comparable and (estimate := calibrated.get_estimate(rate.name)):
            yield rate.label, source, *estimate, None, None


def _describe_source(calibration: Calibration) -> str:
    """Return the label of the calibration's own rates, with whatever qualifies them."""
    qualifiers: list[str] = [] if calibration.provenance == "measured" else [calibration.provenance]
    if calibration.request.stopping.is_extrapolated:
        qualifiers.append("extrapolated")
    return f"Calibrated ({', '.join(qualifiers)})" if qualifiers else "Calibrated"


def _build_error_table(comparisons: list[_Comparison], source: str) -> Table:
    rows = [row for comparison in comparisons for row in _iter_error_rows(comparison, source)]
    return Table(
        title="Errors against the full questionnaire",
        columns=("Error", "Measured", "Rate", "Low", "High", "Count", "Out of"),
        rows=rows,
        percent=("Rate", "Low", "High"),
        note="Live rates are what the screener would have told patients who had the full form. A "
        "session with no result is never right, and a case with no result counts as missed. "
        "With 95% intervals.",
    )
