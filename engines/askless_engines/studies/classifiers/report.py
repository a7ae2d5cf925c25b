"""The summary, tables and figures of the `classifiers` study."""

from collections.abc import Iterator

from askless_engines.report import Chart, Figure, Report, Series, Table
from askless_engines.studies.classifiers.results import (
    ClassifierResult,
    ClassifiersResult,
    MethodComparison,
    RegressorResult,
    rank_methods,
)
from askless_engines.studies.report import (
    CLASSIFICATION_NOTE,
    HELD_OUT_NOTE,
    REGRESSION_NOTE,
    MethodRow,
    build_figure_name,
    build_interval_series,
    build_intervals_table,
    build_roc_chart,
    drop_empty_tables,
    format_auc,
    format_exclusions,
    format_names,
    iter_sample_warnings,
)
from askless_engines.supervised.metrics import is_above_chance
from askless_engines.supervised.specification import (
    BASELINES,
    LABELS,
    REGRESSION_LABELS,
    MethodName,
)

_CLASSIFICATION_METRICS = {
    "auc": "AUC",
    "kappa": "Kappa",
    "accuracy": "Accuracy",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
}
_REGRESSION_METRICS = {"rmse": "RMSE", "mae": "MAE", "r_squared": "R squared"}
_METRIC_LABELS = _CLASSIFICATION_METRICS | _REGRESSION_METRICS
_PERCENT_COLUMNS = ("Accuracy", "Sensitivity", "Specificity")
_RANKING_METRICS = {"classification": "auc", "regression": "rmse"}


def build_report(result: ClassifiersResult, *, uses_default_columns: bool) -> Report:
    """Build the report of `result`.

    Args:
        uses_default_columns: Whether the predictors are a plain table's columns by default.
    """
    comparisons = list(result.outcomes.values())
    return Report(
        result=result,
        summary=(
            *(line for comparison in comparisons for line in _summarize_outcome(comparison)),
            *_summarize_predictors(result, uses_default_columns),
        ),
        tables=_build_tables(comparisons),
        figures=_build_figures(comparisons),
    )


def _summarize_outcome(comparison: MethodComparison) -> Iterator[str]:
    for column in comparison.leaking_columns:
        yield (
            f"Column {column} alone predicts {comparison.outcome} almost perfectly. If it was "
            "derived from the outcome or recorded after it, these figures mean nothing: run the "
            "study without it."
        )
    if _is_rankable(comparison):
        yield from _summarize_best_method(comparison)
    else:
        yield (
            f"The people held out all have the same {comparison.outcome}. "
            "Use k-fold validation instead."
        )
    yield from iter_sample_warnings(comparison)


def _summarize_best_method(comparison: MethodComparison) -> Iterator[str]:
    outcome, best = comparison.outcome, comparison.methods[comparison.best]
    metric = _RANKING_METRICS[comparison.task]
    low, high = best.intervals[metric]
    candidates = [method for method in rank_methods(comparison.methods) if method not in BASELINES]
    if isinstance(best, RegressorResult):
        is_significant = is_above_chance(
            best.r_squared, best.intervals.get("r_squared"), 0, len(candidates)
        )
        performance = (
            f"a root mean squared error of {best.rmse:.3g} (95% interval {low:.3g} to {high:.3g})"
        )
    else:
        is_significant = is_above_chance(best.auc, (low, high), 0.5, len(candidates))
        performance = format_auc(best.auc, (low, high))
    if not is_significant:
        yield (
            f"No method clearly predicts {outcome} better than chance. The best has {performance}."
        )
        return
    yield (
        f"{_get_label(comparison, comparison.best)} predicts {outcome} best, with {performance} "
        "on people it was not fitted to."
    )
    comparable = [
        _get_label(comparison, method)
        for method in candidates
        if method != comparison.best and low <= getattr(comparison.methods[method], metric) <= high
    ]
    if comparable:
        yield (
            f"Within that interval, and so about as good: {format_names(comparable)}. The best of "
            "several methods owes a little to luck, so prefer the simplest of these."
        )


def _summarize_predictors(result: ClassifiersResult, uses_default_columns: bool) -> Iterator[str]:
    yield f"Predicted from: {format_names(result.predictors)}."
    if uses_default_columns:
        yield (
            "If one of those is itself an outcome, or is not known at screening, these figures "
            "flatter: name the predictors, or add that column to the outcomes."
        )
    if result.left_out:
        exclusions = format_exclusions(result.left_out)
        yield f"Not used: {exclusions}. To use a column, name it in the covariates."


def _build_tables(comparisons: list[MethodComparison]) -> dict[str, Table]:
    rows = [row for comparison in comparisons for row in _list_ranked_rows(comparison)]
    return drop_empty_tables(
        methods=_build_metrics_table(
            "Methods, best first",
            [row for row in rows if isinstance(row.metrics, ClassifierResult)],
            _CLASSIFICATION_METRICS,
            f"{CLASSIFICATION_NOTE} Accuracy flatters any method when cases are rare.",
        ),
        regression=_build_metrics_table(
            "Regressions, best first",
            [row for row in rows if isinstance(row.metrics, RegressorResult)],
            _REGRESSION_METRICS,
            REGRESSION_NOTE,
        ),
        intervals=build_intervals_table(rows, _METRIC_LABELS),
        selected=_build_choices_table("Predictors kept", "Predictor", "selected", rows),
        dropped=_build_choices_table("Items whose parameters diverged", "Item", "dropped", rows),
        tuned=_build_choices_table("Settings chosen by tuning", "Setting", "tuned", rows),
    )


def _build_metrics_table(
    title: str, rows: list[MethodRow], labels: dict[str, str], note: str
) -> Table:
    return Table(
        title=title,
        columns=("Outcome", "Method", *labels.values()),
        rows=tuple(
            (row.outcome, row.method_label, *(getattr(row.metrics, metric) for metric in labels))
            for row in rows
        ),
        note=f"{HELD_OUT_NOTE} {note}",
        percent=tuple(label for label in labels.values() if label in _PERCENT_COLUMNS),
    )


def _build_choices_table(title: str, column: str, field: str, rows: list[MethodRow]) -> Table:
    """Tabulate one `field` of each method's `ChoiceFrequencies`."""
    return Table(
        title=title,
        columns=("Outcome", "Method", column, "Share of splits"),
        rows=tuple(
            (row.outcome, row.method_label, choice, frequency)
            for row in rows
            for choice, frequency in (getattr(row.metrics, field) or {}).items()
        ),
        note="Each split chose for itself, from its training rows. A low share is a shaky choice.",
        percent=("Share of splits",),
    )


def _build_figures(comparisons: list[MethodComparison]) -> dict[str, Figure]:
    figures: dict[str, Figure] = {}
    for index, comparison in enumerate(comparisons):
        if not _is_rankable(comparison):
            continue
        figures[build_figure_name("methods", index)] = _build_ranking_chart(comparison)
        if comparison.task == "classification":
            figures[build_figure_name("roc", index)] = _build_roc_chart(comparison)
    return figures


def _build_ranking_chart(comparison: MethodComparison) -> Chart:
    metric = _RANKING_METRICS[comparison.task]
    methods = {row.method_label: row.metrics for row in _list_ranked_rows(comparison)}
    direction = "Lower" if comparison.task == "regression" else "Higher"
    return Chart(
        title=f"Predicting {comparison.outcome}",
        note=f"{direction} is better. With 95% intervals.",
        x_label="Method",
        y_label=_METRIC_LABELS[metric],
        series=(build_interval_series(_METRIC_LABELS[metric], methods, metric),),
    )


def _build_roc_chart(comparison: MethodComparison) -> Chart:
    curves = [
        Series(
            label=_get_label(comparison, method), x=curve.false_alarm_rates, y=curve.sensitivities
        )
        for method, curve in comparison.roc_curves.items()
    ]
    title = f"Cases of {comparison.outcome} found against false alarms, for the leading methods"
    return build_roc_chart(title, curves)


def _list_ranked_rows(comparison: MethodComparison) -> list[MethodRow]:
    return [
        MethodRow(comparison.outcome, _get_label(comparison, method), comparison.methods[method])
        for method in rank_methods(comparison.methods)
    ]


def _is_rankable(comparison: MethodComparison) -> bool:
    """Return whether the ranking metric is defined. An AUC is not if the test has one class."""
    best = comparison.methods[comparison.best]
    return getattr(best, _RANKING_METRICS[comparison.task]) is not None


def _get_label(comparison: MethodComparison, method: MethodName) -> str:
    return (REGRESSION_LABELS if comparison.task == "regression" else LABELS)[method]
