"""The summary, tables and charts of measured performance, for calibrations and simulations."""

from collections.abc import Sequence

from askless_engines.config.request import Target
from askless_engines.data.instrument import Instrument, localize_text
from askless_engines.evaluation.estimate_report import (
    build_accuracy_charts,
    build_accuracy_table,
    summarize_accuracy,
)
from askless_engines.evaluation.targets import get_evaluation_strategy
from askless_engines.report import Cell, Chart, Figure, Report, Series, Table
from askless_engines.report.formatting import format_estimate
from askless_engines.runtime.performance import (
    CutoffErrorRates,
    ErrorRates,
    EstimatePerformance,
    LengthSummary,
    Performance,
    RiskGroup,
    ScoreGroup,
    SimulationPerformance,
)

RATE_COLUMNS = (
    "Missed",
    "Missed, low",
    "Missed, high",
    "False alarms",
    "Alarms, low",
    "Alarms, high",
    "No result",
)
_RATE_LABELS = {
    "miss_rate": "Cases missed",
    "false_alarm_rate": "False alarms",
    "undetermined_rate": "No result",
    "accuracy": "Right results",
    "band_accuracy": "Right band",
    "positive_predictive_value": "Positive results that are right",
    "negative_predictive_value": "Negative results that are right",
}
_AGREEMENT_LABELS = {"kappa": "Kappa", "auc": "AUC"}
_MAX_EXPOSURE_BARS = 30


def build_performance_report(
    performance: SimulationPerformance, instrument: Instrument, targets: Sequence[Target]
) -> Report:
    """Build a report with a table or chart for each section that `performance` has."""
    tables = {} if performance.targets is None else {"targets": _build_target_table(performance)}
    tables |= {
        "error_rates": _build_error_rate_table(performance, targets),
        "length": _build_length_table(performance.items, instrument),
        "agreement": _build_agreement_table(performance),
        "decisions": _build_decision_table(performance),
        "item_exposure": _build_exposure_table(performance.exposure, instrument),
    }
    parts = zip(performance.targets or (performance,), targets, strict=True)
    estimates = [(part.estimate, target) for part, target in parts if part.estimate]
    if estimates:
        tables["estimate"] = build_accuracy_table(estimates)
    figures: dict[str, Figure] = {}
    if performance.cutoffs is not None:
        tables["cutoffs"] = _build_cutoff_table(performance.cutoffs)
    if performance.by_score is not None:
        figures |= _build_score_charts(performance.by_score, targets[0])
    for target, part in zip(targets, performance.targets or (), strict=False):
        charts = _build_score_charts(part.by_score, target) if part.by_score else {}
        figures |= {f"{name}_{part.score_id}": chart for name, chart in charts.items()}
    if performance.calibration_curve is not None:
        figures["calibration_curve"] = _build_risk_chart(performance.calibration_curve)
    figures["item_exposure"] = _build_exposure_chart(performance.exposure, instrument)
    return Report(
        result=performance.model_dump(mode="json"),
        summary=(
            *_summarize_performance(performance, len(instrument.items), targets),
            *(summarize_accuracy(*each) for each in estimates),
        ),
        tables=tables,
        figures=figures,
    )


def build_estimate_report(
    performance: EstimatePerformance, instrument: Instrument, targets: Sequence[Target]
) -> Report:
    """Build the report of `targets` that only estimate."""
    estimates = list(zip(performance.list_targets(), targets, strict=True))
    figures: dict[str, Figure] = {}
    for accuracy in performance.list_targets():
        figures |= build_accuracy_charts(accuracy)
    return Report(
        result=performance.model_dump(mode="json"),
        summary=(
            _summarize_lengths(performance.items, len(instrument.items)),
            *(summarize_accuracy(*each) for each in estimates),
        ),
        tables={
            "estimate": build_accuracy_table(estimates),
            "length": _build_length_table(performance.items, instrument),
            "item_exposure": _build_exposure_table(performance.exposure, instrument),
        },
        figures=figures
        | {"item_exposure": _build_exposure_chart(performance.exposure, instrument)},
    )


def get_rate_cells(rates: ErrorRates) -> tuple[Cell, ...]:
    """Return the cells under `RATE_COLUMNS`."""
    return (
        *_get_estimate_cells(rates, "miss_rate"),
        *_get_estimate_cells(rates, "false_alarm_rate"),
        rates.undetermined_rate or 0.0,
    )


def format_rate(rates: ErrorRates, name: str) -> str:
    """Format the rate `name`, which must not be None, with its confidence interval."""
    estimate = rates.get_estimate(name)
    assert estimate is not None
    return format_estimate(*estimate)


def _summarize_performance(
    performance: Performance, item_count: int, targets: Sequence[Target]
) -> list[str]:
    undetermined = performance.undetermined
    lines = [_summarize_lengths(performance.items, item_count)]
    for target, part in zip(targets, performance.targets or (performance,), strict=True):
        lines += _summarize_errors(part, target)
    if undetermined.total:
        lines.insert(
            1,
            f"It gives no result for {format_rate(performance, 'undetermined_rate')} of people. "
            f"The {undetermined.positives:,} cases among them count as missed.",
        )
    return lines


def _summarize_lengths(lengths: LengthSummary, item_count: int) -> str:
    if lengths.min == lengths.max:
        return f"It always asks {lengths.max} of {item_count} items."
    return (
        f"It asks {lengths.mean:.1f} of {item_count} items on average, "
        f"and between {lengths.min} and {lengths.max}."
    )


def _summarize_errors(performance: Performance, target: Target) -> list[str]:
    lines = []
    if performance.miss_rate is not None:
        cases = get_evaluation_strategy(target).describe_cases()
        lines.append(f"It misses {format_rate(performance, 'miss_rate')} of {cases}.")
    if performance.false_alarm_rate is not None:
        rate = format_rate(performance, "false_alarm_rate")
        lines.append(f"It wrongly flags {rate} of the others.")
    if performance.band_accuracy is not None:
        lines.append(f"It names the right band for {format_rate(performance, 'band_accuracy')}.")
    if performance.auc is not None:
        lines.append(f"Its final probability has an AUC of {performance.auc:.3f}.")
    return lines


def _get_estimate_cells(rates: ErrorRates, name: str) -> tuple[Cell, ...]:
    return rates.get_estimate(name) or (None, None, None)


def _build_estimate_rows(
    performance: Performance, labels: dict[str, str]
) -> list[tuple[Cell, ...]]:
    """Return a row for each statistic in `labels` that was measured."""
    return [
        (label, *_get_estimate_cells(performance, name))
        for name, label in labels.items()
        if name in performance.model_fields_set
    ]


def _build_error_rate_table(performance: Performance, targets: Sequence[Target]) -> Table:
    reference = get_evaluation_strategy(targets[0]).describe_reference()
    if len(targets) > 1:
        reference = "a positive full score on any target. The limits apply to each target apart"
    return Table(
        title="Error rates",
        note=f"Among {performance.respondents:,} people, against {reference}. With 95% intervals. "
        "A session that ends undetermined has no result, and so no right one.",
        columns=("Measure", "Rate", "Low", "High"),
        rows=_build_estimate_rows(performance, _RATE_LABELS),
        percent=("Rate", "Low", "High"),
    )


def _build_length_table(lengths: LengthSummary, instrument: Instrument) -> Table:
    return Table(
        title="Items asked",
        columns=("Mean", "Fewest", "Most", "Full form"),
        rows=[(lengths.mean, lengths.min, lengths.max, len(instrument.items))],
    )


def _build_agreement_table(performance: Performance) -> Table:
    return Table(
        title="Agreement",
        note="Kappa is 1 for perfect agreement and 0 for chance. With 95% intervals.",
        columns=("Measure", "Value", "Low", "High"),
        rows=_build_estimate_rows(performance, _AGREEMENT_LABELS),
    )


def _build_decision_table(rates: ErrorRates) -> Table:
    undetermined = rates.undetermined
    negative_cases = rates.false_negatives - undetermined.positives
    negative_non_cases = rates.true_negatives - undetermined.negatives
    return Table(
        title="Results against the truth",
        columns=("Truth", "Screen positive", "Screen negative", "No result"),
        rows=(
            ("Cases", rates.true_positives, negative_cases, undetermined.positives),
            ("Others", rates.false_positives, negative_non_cases, undetermined.negatives),
        ),
    )


def _build_cutoff_table(cutoffs: Sequence[CutoffErrorRates]) -> Table:
    return Table(
        title="Errors at each cutoff",
        note="With 95% intervals.",
        columns=("Cutoff", *RATE_COLUMNS),
        rows=[(rates.cutoff, *get_rate_cells(rates)) for rates in cutoffs],
        percent=RATE_COLUMNS,
    )


def _build_target_table(performance: Performance) -> Table:
    return Table(
        title="Errors of each target",
        note="With 95% intervals. A target with several cutoffs has a row for each.",
        columns=("Score", *RATE_COLUMNS),
        rows=[
            (score_id if cutoff is None else f"{score_id} at {cutoff}", *get_rate_cells(rates))
            for rates, cutoff, score_id in performance.list_error_rates()
        ],
        percent=RATE_COLUMNS,
    )


def _build_exposure_table(exposure: dict[str, float], instrument: Instrument) -> Table:
    return Table(
        title="Item exposure",
        note="The share of sessions that ask each item.",
        columns=("Item", "Text", "Asked"),
        rows=[(item.id, localize_text(item.text), exposure[item.id]) for item in instrument.items],
        percent=("Asked",),
    )


def _build_exposure_chart(exposure: dict[str, float], instrument: Instrument) -> Chart:
    items = sorted(instrument.items, key=lambda item: -exposure[item.id])[:_MAX_EXPOSURE_BARS]
    labels = [f"{item.id}: {localize_text(item.text)}" for item in items]
    proportions = [exposure[item.id] for item in items]
    return Chart(
        title="Most asked items",
        x_label="Item",
        y_label="Sessions that ask it",
        series=(Series(label="Asked", mark="bars", x=labels, y=proportions),),
        y_percent=True,
    )


def _build_score_charts(groups: Sequence[ScoreGroup], target: Target) -> dict[str, Chart]:
    """Chart length by full score, and errors by full score if there are any."""

    def build_chart(title: str, note: str, series: Series) -> Chart:
        return Chart(
            title=f"{title}: {target.score}" if target.score else title,
            note=note,
            x_label="Full score",
            y_label=series.label,
            series=(series,),
            guides={f"Cutoff {cutoff}": cutoff for cutoff in target.cutoffs},
        )

    midpoints = [(group.score + group.through) / 2 for group in groups]
    error_counts = [group.errors for group in groups]
    charts = {
        "length_by_score": build_chart(
            "Length by score",
            "Unless length is limited, people near a cutoff are asked the most.",
            Series(label="Mean items", x=midpoints, y=[group.items for group in groups]),
        )
    }
    if any(error_counts):
        charts["errors_by_score"] = build_chart(
            "Errors by score",
            "An error far from a cutoff matters most.",
            Series(label="Wrong or no result", mark="bars", x=midpoints, y=error_counts),
        )
    return charts


def _build_risk_chart(groups: Sequence[RiskGroup]) -> Chart:
    predicted = [group.predicted for group in groups]
    observed = Series(
        label="Observed",
        mark="points",
        x=predicted,
        y=[group.observed for group in groups],
        low=[group.interval[0] for group in groups],
        high=[group.interval[1] for group in groups],
    )
    diagonal = 0.0, max(predicted, default=1.0)
    return Chart(
        title="Predicted and observed risk",
        note="Points on the dashed line mean that the probabilities can be taken at face value.",
        x_label="Predicted risk",
        y_label="Share who are cases",
        series=(observed, Series(label="Perfect", mark="dashed", x=diagonal, y=diagonal)),
        x_percent=True,
        y_percent=True,
    )
