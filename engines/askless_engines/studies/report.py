"""Tables, charts and phrases that several studies' reports share."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from askless_engines.report import Chart, Series, Table
from askless_engines.runtime.verdict import Verdict, assess_performance
from askless_engines.stats.metrics import Interval
from askless_engines.studies.results import OutcomeSummary, Recommendation
from askless_engines.supervised.metrics import ClassificationMetrics, RegressionMetrics

HELD_OUT_NOTE = "Measured on people whom the method was not fitted to."
CLASSIFICATION_NOTE = (
    "AUC is the chance that a case scores above a non-case: 0.5 is guessing and 1 is perfect. "
    "Kappa is agreement beyond chance. Sensitivity is the share of cases found, and specificity "
    "the share of non-cases cleared."
)
REGRESSION_NOTE = (
    "MAE is the mean size of an error, in the outcome's own units. RMSE weighs large errors more. "
    "R squared is the share of the outcome's variance explained."
)

_MAX_LISTED_NAMES = 8
_SMALL_CLASS_SIZE = 20

Metrics = ClassificationMetrics | RegressionMetrics


class MethodRow(NamedTuple):
    """The performance of one method on one outcome."""

    outcome: str
    method_label: str
    metrics: Metrics


def assess_recommendation(recommendation: Recommendation | None) -> Verdict | None:
    """Return the verdict on the calibration that publishing would make, if it was measured."""
    if recommendation is None or recommendation.performance is None:
        return None
    return assess_performance(recommendation.performance, recommendation.request)


def drop_empty_tables(**tables: Table) -> dict[str, Table]:
    """Return the tables that have rows, by keyword."""
    return {name: table for name, table in tables.items() if table.rows}


def build_figure_name(base_name: str, outcome_index: int) -> str:
    """Return `base_name` for the first outcome, and with `_2`, `_3` and so on for later ones."""
    return base_name if outcome_index == 0 else f"{base_name}_{outcome_index + 1}"


def build_intervals_table(rows: Iterable[MethodRow], labels: Mapping[str, str]) -> Table:
    """Tabulate each metric in `labels` with its interval, for the methods that have a value."""
    return Table(
        title="95% intervals",
        note="How far each figure could be off because only so many people were tested.",
        columns=("Outcome", "Method", "Figure", "Value", "Low", "High"),
        rows=tuple(
            (row.outcome, row.method_label, label, value, *row.metrics.intervals[metric])
            for row in rows
            for metric, label in labels.items()
            if (value := getattr(row.metrics, metric, None)) is not None
        ),
    )


def build_interval_series(label: str, methods: Mapping[str, Metrics], metric: str) -> Series:
    """Build a point with an error bar for `metric` of each method. `methods` is keyed by label."""
    low, high = zip(*(metrics.intervals[metric] for metrics in methods.values()), strict=True)
    values = tuple(getattr(metrics, metric) for metrics in methods.values())
    return Series(label=label, mark="points", x=tuple(methods), y=values, low=low, high=high)


def build_roc_chart(title: str, curves: Iterable[Series]) -> Chart:
    """Build a chart of ROC `curves`, with the diagonal of a random classifier."""
    return Chart(
        title=title,
        note="On held-out people, at every possible cut. Nearer the top left corner is better.",
        x_label="False alarms",
        y_label="Cases found",
        series=(*curves, Series(label="Guessing", mark="dashed", x=(0, 1), y=(0, 1))),
        x_percent=True,
        y_percent=True,
        y_range=(0, 1),
    )


def iter_sample_warnings(summary: OutcomeSummary) -> Iterator[str]:
    """Yield a warning for a small minority class, and one for excluded adaptive sessions."""
    if summary.cases is not None:
        minority_count = min(summary.cases, summary.rows - summary.cases)
        if minority_count < _SMALL_CLASS_SIZE:
            yield (
                f"The smaller group of {summary.outcome} has only {minority_count} "
                f"row{'s' if minority_count > 1 else ''}, so every figure is rough, and may well "
                "change in another sample."
            )
    if summary.adaptive_rows:
        yield (
            f"Adaptive sessions left out for {summary.outcome}, because their blanks follow from "
            f"their answers: {summary.adaptive_rows:,}."
        )


def format_names(names: Sequence[str]) -> str:
    """Join the first `_MAX_LISTED_NAMES` of `names` with commas, and count the rest."""
    text = ", ".join(names[:_MAX_LISTED_NAMES])
    omitted_count = len(names) - _MAX_LISTED_NAMES
    return f"{text} and {omitted_count} more" if omitted_count > 0 else text


def format_exclusions(reasons: Mapping[str, str]) -> str:
    """Format each excluded column's name, followed by its reason in parentheses."""
    return format_names([f"{name} ({reason})" for name, reason in reasons.items()])


def format_auc(auc: float | None, interval: Interval) -> str:
    """Format `auc`, which must not be None, with its confidence interval, as a noun phrase."""
    low, high = interval
    return f"an AUC of {auc:.3f} (95% interval {low:.3f} to {high:.3f}; 0.5 is chance)"
