"""The summary, tables and figures of the `engines` study."""

from collections.abc import Iterator, Mapping, Sequence

from askless_engines.calibration.report import describe_screener
from askless_engines.data.instrument import Instrument
from askless_engines.registry import get_engine_label
from askless_engines.report import Cell, Chart, Figure, Report, Series, Table, merge_reports
from askless_engines.report.formatting import format_limit, format_percentage
from askless_engines.runtime.calibration import Calibration
from askless_engines.runtime.performance import ScoreGroup
from askless_engines.studies.engines.results import (
    BaseRatePerformance,
    EnginesResult,
    ScreenerPerformance,
    TradeoffPerformance,
)
from askless_engines.studies.engines.targets import ComparisonStrategy
from askless_engines.studies.engines.tradeoff import ERROR_LEVELS

_BENCHMARK_LABELS = {
    "short_form": "Best short form",
    "base_rate": "Guessing",
}


def build_report(
    result: EnginesResult,
    strategy: ComparisonStrategy,
    instrument: Instrument,
    calibration: Calibration | None,
) -> Report:
    """Build the report of `result`. `calibration` is the one that publishing would make."""
    comparison = Report(
        result=result,
        summary=(
            *_summarize_selection(result, strategy),
            *_summarize_common_length(result, strategy),
            _describe_samples(result),
        ),
        tables=_build_tables(result, strategy, instrument),
        figures=_build_figures(result, strategy),
    )
    if calibration is None:
        return comparison
    return merge_reports(_describe_recommendation(calibration), comparison)


def _get_label(name: str) -> str:
    return _BENCHMARK_LABELS.get(name) or get_engine_label(name)


def _get_tradeoffs(result: EnginesResult) -> dict[str, TradeoffPerformance]:
    """Return the screeners that have a curve, by name."""
    return {**result.engines, "short_form": result.benchmarks.short_form}


def _get_screeners(result: EnginesResult) -> dict[str, TradeoffPerformance | BaseRatePerformance]:
    return {**_get_tradeoffs(result), "base_rate": result.benchmarks.base_rate}


def _get_score_groups(result: EnginesResult) -> dict[str, Sequence[ScoreGroup]]:
    return {name: engine.by_score for name, engine in result.engines.items() if engine.by_score}


def _describe_recommendation(calibration: Calibration) -> Report:
    """Report the verdict, findings and main tables of the recommended calibration."""
    report = describe_screener(calibration)
    introduction = (
        f"Recommended: {_get_label(calibration.request.engine)} with the default stopping rule, "
        "calibrated on the whole dataset. Publishing runs this screener."
    )
    tables = {
        f"recommended_{name}": table.model_copy(
            update={"title": f"The recommended screener: {table.title.lower()}"}
        )
        for name, table in report.tables.items()
        if name in ("error_rates", "length", "cutoffs")
    }
    return Report(verdict=report.verdict, summary=(introduction, *report.summary), tables=tables)


def _summarize_selection(result: EnginesResult, strategy: ComparisonStrategy) -> Iterator[str]:
    if result.recommendation is None:
        yield "No engine can be recommended from these responses."
    else:
        lengths = ", ".join(
            f"{_get_label(name)} {engine.default_stopping.cross_validated.items:.1f}"
            for name, engine in result.engines.items()
            if engine.default_stopping.holds
        )
        yield (
            f"Why {_get_label(result.recommendation.request.engine)}: of the engines that "
            f"{strategy.describe_selection()}, it asked the fewest items, or was the first listed "
            f"of several that asked about as few. Mean items in the comparison: {lengths}."
        )
    rejected = [
        name for name, engine in result.engines.items() if not engine.default_stopping.holds
    ]
    if rejected:
        yield strategy.describe_rejection(", ".join(map(_get_label, rejected)))


def _summarize_common_length(result: EnginesResult, strategy: ComparisonStrategy) -> Iterator[str]:
    errors, too_long = {}, []
    for name, screener in _get_screeners(result).items():
        if screener.error_at_length is None:
            too_long.append(_get_label(name))
        else:
            errors[_get_label(name)] = screener.error_at_length
    ranking = ", ".join(
        f"{label} {format_percentage(errors[label])}"
        for label in sorted(errors, key=lambda label: errors[label])
    )
    yield (
        f"{strategy.error_label} at {result.mean_items:.1f} items on average, read from each "
        f"one's curve: {ranking}."
    )
    if too_long:
        yield f"Never that short: {', '.join(too_long)}."


def _describe_samples(result: EnginesResult) -> str:
    counts = result.respondents
    text = (
        f"In the comparison, {counts.calibration:,} people calibrated the engines and "
        f"{counts.validation:,} others tested them."
    )
    if result.split and result.recommendation:
        text += " With fewer people to calibrate on, its rules can differ from the recommended one."
    return text


def _build_tables(
    result: EnginesResult, strategy: ComparisonStrategy, instrument: Instrument
) -> dict[str, Table]:
    """Build the tables, and omit those with nothing but screener labels, blanks and zeros."""
    tables = {
        "default_stopping": _build_performance_table(
            "Each engine under the default stopping rule",
            f"Calibrated on {result.respondents.calibration:,} people, with every alerting item "
            "asked, and tested on others.",
            {name: engine.default_stopping for name, engine in result.engines.items()},
            strategy,
        ),
        "selection": _build_selection_table(result, strategy.error_label),
        "equal_length": _build_performance_table(
            f"Each engine's nearest rule to {result.mean_items:.1f} items",
            "Lengths come in jumps, so a rule can be shorter, and err more, than its engine's "
            "curve at that length. These rules bound neither error: they are for comparing, not "
            "for running. The short form's items: "
            f"{instrument.describe_items(result.benchmarks.short_form.form)}.",
            _get_screeners(result),
            strategy,
        ),
        "items_for_error": _build_required_length_table(result, strategy.error_label),
        "curves": _build_curves_table(result, strategy.error_label),
        "by_score": _build_score_table(result),
    }
    return {
        name: table for name, table in tables.items() if any(any(row[1:]) for row in table.rows)
    }


def _build_performance_table(
    title: str,
    note: str,
    screeners: Mapping[str, ScreenerPerformance],
    strategy: ComparisonStrategy,
) -> Table:
    def build_row(name: str, screener: ScreenerPerformance) -> tuple[Cell, ...]:
        return (
            _get_label(name),
            screener.items.mean,
            screener.error,
            *screener.intervals.error,
            screener.miss_rate,
            *screener.intervals.miss_rate,
            screener.false_alarm_rate,
            screener.kappa,
        )

    error_columns = (strategy.error_label, "Error, low", "Error, high")
    rate_columns = (*error_columns, "Missed", "Missed, low", "Missed, high", "False alarms")
    note += " Low and high are 95% limits."
    if strategy.error_note:
        note += f" {strategy.error_note}"
    return Table(
        title=title,
        columns=("Screener", "Mean items", *rate_columns, "Kappa"),
        rows=tuple(build_row(name, screener) for name, screener in screeners.items()),
        note=note,
        percent=rate_columns,
    )


def _build_selection_table(result: EnginesResult, error_label: str) -> Table:
    rules = {name: engine.default_stopping for name, engine in result.engines.items()}
    return Table(
        title="What the recommendation rests on",
        columns=("Screener", "Ruled out", "Mean items", error_label),
        rows=tuple(
            (
                _get_label(name),
                "no" if rule.holds else "yes",
                rule.cross_validated.items,
                rule.cross_validated.error,
            )
            for name, rule in rules.items()
        ),
        note="The people tested can only rule an engine out. The figures that rank the others "
        "come from the people who calibrated them.",
        percent=(error_label,),
    )


def _build_required_length_table(result: EnginesResult, error_label: str) -> Table:
    return Table(
        title=f"Mean items needed, by {error_label.lower()}",
        columns=("Screener", *map(format_limit, ERROR_LEVELS)),
        rows=tuple(
            (_get_label(name), *screener.items_for_error.values())
            for name, screener in _get_tradeoffs(result).items()
        ),
        note="Read from the curves. A blank means that no rule tried gets that low.",
    )


def _build_curves_table(result: EnginesResult, error_label: str) -> Table:
    rate_columns = (error_label, "Missed", "False alarms")
    return Table(
        title="Length against error",
        columns=("Screener", "Mean items", *rate_columns),
        rows=tuple(
            (_get_label(name), point.items, point.error, point.miss_rate, point.false_alarm_rate)
            for name, screener in _get_tradeoffs(result).items()
            for point in screener.curve
        ),
        note="The points of the curves: one row for each stopping rule tried.",
        percent=rate_columns,
    )


def _build_score_table(result: EnginesResult) -> Table:
    return Table(
        title="Length and errors by full score",
        columns=("Screener", "From score", "To score", "People", "Mean items", "Wrong results"),
        rows=tuple(
            (
                _get_label(name),
                group.score,
                group.through,
                group.respondents,
                group.items,
                group.errors,
            )
            for name, groups in _get_score_groups(result).items()
            for group in groups
        ),
        note="With the engines at equal length.",
    )


def _build_figures(result: EnginesResult, strategy: ComparisonStrategy) -> dict[str, Figure]:
    figures: dict[str, Figure] = {
        "error_by_length": _build_length_chart(result, "error", strategy.error_label),
        "missed_by_length": _build_length_chart(result, "miss_rate", "Missed cases"),
    }
    if groups := _get_score_groups(result):
        cutoffs = strategy.target.cutoffs
        figures["length_by_score"] = _build_score_chart(
            groups, cutoffs, "items", "Mean items asked"
        )
        figures["errors_by_score"] = _build_score_chart(groups, cutoffs, "errors", "Wrong results")
    return figures


def _build_length_chart(result: EnginesResult, field: str, label: str) -> Chart:
    """Plot `field` of each screener's `TradeoffPoint`s against their mean length."""
    return Chart(
        title=f"{label} against length",
        note="Each line runs from early stopping to late. Lower and further left is better.",
        x_label="Mean items asked",
        y_label=label,
        series=tuple(
            Series(
                label=_get_label(name),
                mark="dashed" if screener is result.benchmarks.short_form else "line",
                x=[point.items for point in screener.curve],
                y=[getattr(point, field) for point in screener.curve],
            )
            for name, screener in _get_tradeoffs(result).items()
        ),
        y_percent=True,
        guides={"Compared here": result.mean_items},
    )


def _build_score_chart(
    score_groups: Mapping[str, Sequence[ScoreGroup]],
    cutoffs: Sequence[float],
    field: str,
    label: str,
) -> Chart:
    """Plot `field` of each engine's `ScoreGroup`s against the full score."""
    return Chart(
        title=f"{label} by full score",
        note="A good screener spends its items, and makes its few errors, close to a cutoff.",
        x_label="Score on the full form",
        y_label=label,
        series=tuple(
            Series(
                label=_get_label(name),
                x=[group.score for group in groups],
                y=[getattr(group, field) for group in groups],
            )
            for name, groups in score_groups.items()
        ),
        guides={f"Cutoff {cutoff}": cutoff for cutoff in cutoffs},
    )
