"""The summary, tables and figures of the `simulation` study."""

from askless_engines.evaluation.estimate_report import ERROR_COLUMNS, get_error_cells
from askless_engines.evaluation.report import (
    RATE_COLUMNS,
    build_estimate_report,
    build_performance_report,
    format_rate,
    get_rate_cells,
)
from askless_engines.evaluation.targets import get_evaluation_strategy
from askless_engines.report import Chart, Report, Series, Table
from askless_engines.report.formatting import format_limit, format_percentage
from askless_engines.runtime.calibration import Calibration
from askless_engines.runtime.estimate_verdict import assess_estimates
from askless_engines.runtime.performance import EstimatePerformance, Performance
from askless_engines.runtime.verdict import Verdict, assess_simulation, mark_verdict_in_sample
from askless_engines.studies.simulation.results import (
    EstimateSimulationResult,
    PredictiveValues,
    SimulationResult,
    SimulationSample,
)

_IN_SAMPLE_WARNING = (
    "In-sample: the calibration was fitted to these very rows, so the figures flatter it. "
    "Trust its cross-validated performance, or simulate on other respondents."
)


def build_report(result: SimulationResult, calibration: Calibration) -> Report:
    """Build the standard performance report, extended with the study's own sections."""
    base = build_performance_report(result, calibration.instrument, calibration.request.all_targets)
    summary, tables, figures = list(base.summary), dict(base.tables), dict(base.figures)
    if result.at_prevalence is not None:
        summary.append(_describe_predictive_values(result.at_prevalence))
    if result.by is not None and result.groups is not None:
        summary += _summarize_groups(result.groups, result.by, result.miss_rate or 0)
        tables["groups"] = _build_groups_table(result.groups, result.by)
        figures["missed_by_group"] = _build_groups_chart(result.groups, result.by)
    report = Report(result=base.result, summary=summary, tables=tables, figures=figures)
    return _add_sample_notes(report, assess_simulation(result, calibration), result, calibration)


def build_accuracy_report(result: EstimateSimulationResult, calibration: Calibration) -> Report:
    """Build the report of a calibration that only estimates."""
    request = calibration.request
    report = build_estimate_report(result, calibration.instrument, request.all_targets)
    if result.by is not None and result.groups is not None:
        table = _build_accuracy_groups_table(result.groups, result.by)
        report = report.model_copy(update={"tables": report.tables | {"groups": table}})
    return _add_sample_notes(
        report, assess_estimates(result, request.stopping), result, calibration
    )


def _add_sample_notes(
    report: Report, verdict: Verdict, sample: SimulationSample, calibration: Calibration
) -> Report:
    """Return `report` with `verdict`, and with what limits the rows that were simulated."""
    summary = list(report.summary)
    if sample.in_sample:
        summary.insert(0, _IN_SAMPLE_WARNING)
        verdict = mark_verdict_in_sample(verdict)
    if sample.left_out:
        summary.append(
            f"{sample.left_out:,} rows were left out: adaptive sessions, repeats, or rows with "
            f"{get_evaluation_strategy(calibration.request.target).describe_missing_data()}."
        )
    return report.model_copy(update={"verdict": verdict, "summary": tuple(summary)})


def _build_accuracy_groups_table(groups: dict[str, EstimatePerformance], column: str) -> Table:
    return Table(
        title=f"Accuracy by {column}",
        columns=("Group", "Mean items", *ERROR_COLUMNS),
        rows=[
            (
                f"{label}: {each.score_id}" if each.score_id else label,
                each.items.mean,
                *get_error_cells(each),
            )
            for label, group in groups.items()
            for each in group.list_targets()
        ],
        percent=("Coverage",),
    )


def _describe_predictive_values(values: PredictiveValues) -> str:
    by_decision = {
        "positive": values.positive_predictive_value,
        "negative": values.negative_predictive_value,
    }
    proportions = " and ".join(
        f"{format_percentage(value)} of {decision} results"
        for decision, value in by_decision.items()
        if value is not None
    )
    return (
        f"Where {format_limit(values.prevalence)} of patients are cases, {proportions} are right."
    )


def _summarize_groups(
    groups: dict[str, Performance], column: str, overall_miss_rate: float
) -> list[str]:
    """Name each group whose miss rate's interval lies above the overall miss rate."""
    lines = [
        f"Where {column} is {label}, it misses more: {format_rate(group, 'miss_rate')}."
        for label, group in groups.items()
        if group.intervals.miss_rate[0] > overall_miss_rate
    ]
    return lines or [f"No group by {column} is clearly missed more often than the whole."]


def _build_groups_table(groups: dict[str, Performance], column: str) -> Table:
    return Table(
        title=f"Results by {column}",
        note="With 95% intervals. Where they overlap widely, a difference may be chance.",
        columns=("Group", "People", "Cases", "Mean items", *RATE_COLUMNS),
        rows=tuple(
            (
                label,
                group.respondents,
                group.true_positives + group.false_negatives,
                group.items.mean,
                *get_rate_cells(group),
            )
            for label, group in groups.items()
        ),
        percent=RATE_COLUMNS,
    )


def _build_groups_chart(groups: dict[str, Performance], column: str) -> Chart:
    estimates = [group.get_estimate("miss_rate") or (None, None, None) for group in groups.values()]
    rates, low, high = zip(*estimates, strict=True)
    points = Series(
        label="Cases missed", mark="points", x=tuple(groups), y=rates, low=low, high=high
    )
    return Chart(
        title=f"Missed cases by {column}",
        x_label=column,
        y_label="Cases missed",
        series=(points,),
        y_percent=True,
    )
