"""The sentences, table and charts on the accuracy of estimates."""

from collections.abc import Sequence

from askless_engines.config.request import Target
from askless_engines.report import Cell, Chart, Series, Table
from askless_engines.report.formatting import format_magnitude, format_percentage
from askless_engines.runtime.performance import EstimateAccuracy, EstimateErrors

ERROR_COLUMNS = (
    "People",
    "Bias",
    "Mean absolute error",
    "RMSE",
    "Correlation",
    "Coverage",
    "Width",
)


def get_error_cells(errors: EstimateErrors) -> tuple[Cell, ...]:
    """Return the cells under `ERROR_COLUMNS`."""
    return (
        errors.respondents,
        errors.bias,
        errors.mae,
        errors.rmse,
        errors.correlation,
        errors.coverage,
        errors.mean_width,
    )


def summarize_accuracy(accuracy: EstimateAccuracy, target: Target) -> str:
    """Return a sentence on the shortened sessions, since a full form needs no estimate."""
    errors = accuracy.shortened or accuracy
    subject = f"its estimate of {target.score}" if target.score else "its estimate"
    return (
        f"{'In shortened sessions' if accuracy.shortened else 'Overall'}, {subject} is "
        f"{format_magnitude(errors.mae)} {accuracy.describe_unit()} from the full form's value "
        "on average, and the 95% interval contains that value for "
        f"{format_percentage(errors.coverage)} of people."
    )


def build_accuracy_table(measured: Sequence[tuple[EstimateAccuracy, Target]]) -> Table:
    rows = []
    for accuracy, target in measured:
        prefix = f"{target.score}: " if target.score else ""
        groups = {"All": accuracy, "Shortened": accuracy.shortened}
        rows += [(prefix + name, *get_error_cells(each)) for name, each in groups.items() if each]
    return Table(
        title="Accuracy of the estimate",
        note=f"In {measured[0][0].describe_unit()}, against the full form. Coverage is the share "
        "of 95% intervals that contain the full form's value, and width is their mean width.",
        columns=("Sessions", *ERROR_COLUMNS),
        rows=rows,
        percent=("Coverage",),
    )


def build_accuracy_charts(accuracy: EstimateAccuracy) -> dict[str, Chart]:
    """Chart the length and the error by the full form's value."""
    groups = accuracy.by_score or ()
    midpoints = [(group.score + group.through) / 2 for group in groups]
    suffix = f"_{accuracy.score_id}" if accuracy.score_id else ""

    def build_chart(title: str, y_label: str, *series: Series) -> Chart:
        return Chart(
            title=f"{title}: {accuracy.score_id}" if accuracy.score_id else title,
            x_label="Full form's T-score" if accuracy.metric == "t_score" else "Full score",
            y_label=y_label,
            series=series,
        )

    lengths = Series(label="Mean items", x=midpoints, y=[group.items for group in groups])
    rmse = Series(label="RMSE", x=midpoints, y=[group.rmse for group in groups])
    bias = Series(label="Bias", mark="dashed", x=midpoints, y=[group.bias for group in groups])
    return {
        f"errors_by_score{suffix}": build_chart("Error by score", "Error", rmse, bias),
        f"length_by_score{suffix}": build_chart("Length by score", "Mean items", lengths),
    }
