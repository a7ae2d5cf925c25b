"""The summary, tables and figures of the `trees` study."""

from collections.abc import Iterator

from askless_engines.builtin.tree.item_sets import build_item_sets, list_available_units
from askless_engines.builtin.tree.model import build_stored_splits
from askless_engines.builtin.tree.report import build_node_labels, build_tree_figure
from askless_engines.builtin.tree.schema import Unit
from askless_engines.data.instrument import Instrument
from askless_engines.report import Cell, Chart, Figure, Report, Series, Table, TreeDrawing
from askless_engines.report.formatting import format_cell
from askless_engines.runtime.performance import Performance
from askless_engines.studies.report import (
    CLASSIFICATION_NOTE,
    HELD_OUT_NOTE,
    REGRESSION_NOTE,
    MethodRow,
    assess_recommendation,
    build_figure_name,
    build_interval_series,
    build_intervals_table,
    drop_empty_tables,
    format_auc,
    iter_sample_warnings,
)
from askless_engines.studies.trees.classification import OutcomeAnalysis
from askless_engines.studies.trees.designs import Design, select_best_tree
from askless_engines.studies.trees.regression import MIN_RESPONDENTS, RegressionAnalysis
from askless_engines.studies.trees.results import ScoreRegression, TreesResult
from askless_engines.supervised.metrics import is_above_chance
from askless_engines.supervised.specification import LABELS

_METRIC_LABELS = {
    "kappa": "Kappa",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "auc": "AUC",
}
_MIN_USEFUL_AUC = 0.7
_MAX_LISTED_PREDICTORS = 15


def build_report(
    result: TreesResult,
    analyses: list[OutcomeAnalysis],
    regression: RegressionAnalysis | None,
    instrument: Instrument,
    complete_respondent_count: int,
) -> Report:
    """Build the report of `result`. `analyses` and `regression` supply the fitted trees."""
    summary = [line for analysis in analyses for line in _summarize_outcome(analysis)]
    tables = _build_classification_tables(analyses)
    figures: dict[str, Figure] = {}
    for index, analysis in enumerate(analyses):
        for name, figure in _build_outcome_figures(analysis, instrument).items():
            figures[build_figure_name(name, index)] = figure
    if regression is None:
        summary.append(
            f"Predicting the full score takes {MIN_RESPONDENTS} people with no blanks, "
            f"not {complete_respondent_count}."
        )
    else:
        summary.append(_describe_regression(regression.result))
        tables["regression"] = _build_regression_table(regression.result)
        figures["regression"] = _build_regression_chart(regression.result)
        figures["regression_tree"] = _draw_regression_tree(regression, instrument)
    verdict = assess_recommendation(analyses[0].result.recommendation) if analyses else None
    return Report(verdict=verdict, result=result, summary=summary, tables=tables, figures=figures)


def _summarize_outcome(analysis: OutcomeAnalysis) -> Iterator[str]:
    result = analysis.result
    best, recommendation = result.methods[result.best_tree], result.recommendation
    if recommendation and recommendation.performance:
        yield (
            f"For {result.outcome}, the best tree is the {_format_design(analysis.best_tree)}. It "
            f"has {format_auc(best.auc, best.intervals['auc'])} with {best.items.mean:.1f} items "
            "on average."
        )
        if best.auc is not None and best.auc < _MIN_USEFUL_AUC:
            yield "That is better than chance, but too weak to base decisions about people on."
        yield _describe_screener(recommendation.performance)
    else:
        yield f"No tree is recommended for {result.outcome}. {analysis.rejection_reason}"
    yield from _summarize_other_designs(analysis)
    stability = result.stability.get(result.best_tree)
    if recommendation and stability and stability.altered is not None:
        yield (
            f"Grown again from resamples of the people, the best tree changes "
            f"{stability.altered:.0%} of its splits; its results agree with the first tree's "
            f"with a kappa of {format_cell(stability.agreement)}."
        )
    yield from iter_sample_warnings(result)


def _describe_screener(performance: Performance) -> str:
    return (
        f"Calibrated as a screener, with its own cut, it asks {performance.items.mean:.1f} items "
        f"on average, misses {format_cell(performance.miss_rate, percent=True)} of cases and "
        f"flags {format_cell(performance.false_alarm_rate, percent=True)} of other people."
    )


def _summarize_other_designs(analysis: OutcomeAnalysis) -> Iterator[str]:
    """Describe the best benchmark, and the design with the highest kappa if it is above chance."""
    performances = analysis.performances
    if benchmarks := [design for design in performances if not design.is_tree]:
        design = max(benchmarks, key=lambda benchmark: performances[benchmark].auc or 0)
        best = performances[design]
        yield (
            f"The best method that asks every item is the {_format_design(design)}, "
            f"with {format_auc(best.auc, best.intervals['auc'])}."
        )
    design = analysis.designs[analysis.result.best_kappa]
    best = performances[design]
    if best.kappa and is_above_chance(best.kappa, best.intervals["kappa"], 0, len(performances)):
        yield f"The highest kappa, {best.kappa:.3f}, goes to the {_format_design(design)}."


def _format_design(design: Design) -> str:
    """Lowercase the label for use within a sentence, unless it starts with an acronym."""
    return design.label if design.label[:2].isupper() else design.label.lower()


def _build_classification_tables(analyses: list[OutcomeAnalysis]) -> dict[str, Table]:
    rows = [
        MethodRow(analysis.result.outcome, design.label, performance)
        for analysis in analyses
        for design, performance in analysis.performances.items()
    ]
    return drop_empty_tables(
        methods=_build_methods_table(analyses),
        intervals=build_intervals_table(rows, _METRIC_LABELS),
        stability=_build_stability_table(analyses),
        most_used=_build_predictor_table(analyses),
    )


def _build_methods_table(analyses: list[OutcomeAnalysis]) -> Table:
    return Table(
        title="Methods compared",
        note=f"{HELD_OUT_NOTE} {CLASSIFICATION_NOTE}",
        columns=("Outcome", "Method", "Mean items", "Most items", *_METRIC_LABELS.values()),
        rows=tuple(
            (
                analysis.result.outcome,
                design.label,
                performance.items.mean,
                performance.items.max,
                *(getattr(performance, metric) for metric in _METRIC_LABELS),
            )
            for analysis in analyses
            for design, performance in analysis.performances.items()
        ),
        percent=("Sensitivity", "Specificity"),
    )


def _build_stability_table(analyses: list[OutcomeAnalysis]) -> Table:
    percent_columns = ("Identical trees", "Splits altered")
    return Table(
        title="Would other people have given the same tree?",
        note="The tree of everyone, against trees grown from resamples of the people. A split is "
        "altered if another item or scale, or none, stands in its place. Agreement is between the "
        "trees' results for the same people: 1 is complete and 0 is chance.",
        columns=("Outcome", "Tree", "Splits", *percent_columns, "Agreement (kappa)"),
        rows=tuple(
            (
                analysis.result.outcome,
                analysis.designs[key].label,
                stability.splits,
                stability.identical,
                stability.altered,
                stability.agreement,
            )
            for analysis in analyses
            for key, stability in analysis.result.stability.items()
        ),
        percent=percent_columns,
    )


def _build_predictor_table(analyses: list[OutcomeAnalysis]) -> Table:
    rows: list[tuple[Cell, ...]] = []
    for analysis in analyses:
        result = analysis.result
        if stability := result.stability.get(result.best_tree):
            for name, frequency in list(stability.use.items())[:_MAX_LISTED_PREDICTORS]:
                rows.append((result.outcome, analysis.best_tree.label, name, frequency))
    return Table(
        title="What the best tree keeps asking",
        note="What nearly every resample's tree asks matters; what few ask is there by luck.",
        columns=("Outcome", "Tree", "Item or scale", "Resamples"),
        rows=tuple(rows),
        percent=("Resamples",),
    )


def _build_outcome_figures(analysis: OutcomeAnalysis, instrument: Instrument) -> dict[str, Figure]:
    """Draw the best tree on each unit, and chart each metric."""
    figures: dict[str, Figure] = {}
    performances, units = analysis.performances, list_available_units(instrument)
    for unit in units:
        best = analysis.best_tree
        if best.unit != unit:
            best = select_best_tree(
                {design: performances[design] for design in analysis.trees if design.unit == unit}
            )
        figures[f"tree_of_{unit}"] = _draw_classification_tree(analysis, best, instrument)
    for metric, label in _METRIC_LABELS.items():
        figures[metric] = Chart(
            title=f"{label} for {analysis.result.outcome}",
            note="Higher is better. With 95% intervals.",
            x_label="",
            y_label=label,
            series=tuple(_build_metric_series(analysis, unit, metric) for unit in units),
            y_percent=metric in ("sensitivity", "specificity"),
        )
    return figures


def _build_metric_series(analysis: OutcomeAnalysis, unit: Unit, metric: str) -> Series:
    methods = {
        LABELS[design.method]: performance
        for design, performance in analysis.performances.items()
        if design.unit == unit
    }
    return build_interval_series(f"On {unit}", methods, metric)


def _draw_classification_tree(
    analysis: OutcomeAnalysis, design: Design, instrument: Instrument
) -> TreeDrawing:
    tree = analysis.trees[design]
    splits = build_stored_splits(
        tree.structure, build_item_sets(instrument, design.unit), instrument
    )
    probabilities = tree.node_probabilities[:, 1].tolist()
    captions = []
    for node, split in enumerate(splits):
        caption = (
            f"{format_cell(probabilities[node], percent=True)} of {round(tree.node_sizes[node]):,}"
        )
        if not split:
            caption = f"Screen {'positive' if tree.node_classes[node] else 'negative'}\n{caption}"
        captions.append(caption)
    title = f"{design.label} for {analysis.result.outcome}"
    note = (
        "Grown from everyone. Each box gives the estimated share of cases among the people who "
        "came that way; darker is higher. A calibration grows its own tree, which may differ."
    )
    return build_tree_figure(
        build_node_labels(splits, instrument), captions, probabilities, title, note
    )


def _describe_regression(regression: ScoreRegression) -> str:
    item_trees = [tree for tree in regression.trees if tree.unit == "items"]
    best = min(item_trees, key=lambda tree: tree.rmse)
    return (
        f"A tree that asks {best.items.mean:.1f} items on average predicts the full score with a "
        f"root mean squared error of {best.rmse:.2f} points, against {regression.score_sd:.2f} "
        f"for asking nothing, among {regression.rows:,} complete rows."
    )


def _build_regression_table(regression: ScoreRegression) -> Table:
    return Table(
        title="Trees that predict the full score",
        note=f"{HELD_OUT_NOTE} {REGRESSION_NOTE}",
        columns=("Splits on", "Depth", "Mean items", "MAE", "RMSE", "Low", "High", "R squared"),
        rows=tuple(
            (
                tree.unit,
                tree.max_depth,
                tree.items.mean,
                tree.mae,
                tree.rmse,
                *tree.intervals["rmse"],
                tree.r_squared,
            )
            for tree in regression.trees
        ),
    )


def _build_regression_chart(regression: ScoreRegression) -> Chart:
    def build_series(unit: Unit) -> Series:
        trees = [tree for tree in regression.trees if tree.unit == unit]
        return Series(
            label=f"Splits on {unit}",
            x=[tree.items.mean for tree in trees],
            y=[tree.rmse for tree in trees],
            low=[tree.intervals["rmse"][0] for tree in trees],
            high=[tree.intervals["rmse"][1] for tree in trees],
        )

    return Chart(
        title="Error in the full score against length",
        note="Lower is better. With 95% intervals.",
        x_label="Mean items asked",
        y_label="Root mean squared error, in points",
        series=tuple(map(build_series, dict.fromkeys(tree.unit for tree in regression.trees))),
    )


def _draw_regression_tree(regression: RegressionAnalysis, instrument: Instrument) -> TreeDrawing:
    tree = regression.example_tree
    splits = build_stored_splits(tree.structure, build_item_sets(instrument, "items"), instrument)
    means = tree.node_means.tolist()
    captions = [
        f"Mean score {format_cell(mean)}\n{round(size):,} people"
        for mean, size in zip(means, tree.node_sizes, strict=True)
    ]
    title = f"A tree of depth {regression.example_depth} for the full score"
    note = "Grown from everyone with a full score. Darker is higher."
    return build_tree_figure(build_node_labels(splits, instrument), captions, means, title, note)
