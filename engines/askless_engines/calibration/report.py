"""A calibration's report for administrators, built from the stored calibration alone."""

from askless_engines.calibration.comparison_report import describe_comparisons
from askless_engines.calibration.targets import get_calibration_strategy
from askless_engines.config.projection import project_target
from askless_engines.config.request import Target
from askless_engines.core.errors import InputError
from askless_engines.data.projection import ScoreProjection
from askless_engines.evaluation.report import build_estimate_report, build_performance_report
from askless_engines.registry import get_capabilities
from askless_engines.report import Chart, Report, Series, Table, merge_reports
from askless_engines.report.formatting import format_percentage
from askless_engines.runtime.calibration import (
    Calibration,
    discard_stale_performance,
    find_skippable_alerts,
    load_model,
)
from askless_engines.runtime.performance import CalibrationPerformance, Performance
from askless_engines.runtime.provenance import (
    PROVENANCE_NOTES,
    parse_estimate_performance,
    parse_performance,
)
from askless_engines.runtime.targets import get_runtime_strategy
from askless_engines.runtime.verdict import assess_calibration


def describe(calibration: Calibration) -> Report:
    """Report a calibration's verdict, performance, stopping rule, notes and model."""
    calibration = discard_stale_performance(calibration)
    model_report = load_model(calibration).describe(calibration.rule)
    return merge_reports(
        describe_screener(calibration),
        model_report.model_copy(update={"result": {}}),
        _describe_score(calibration),
    )


def describe_screener(calibration: Calibration) -> Report:
    """Report what does not depend on the engine: all but the model."""
    if get_runtime_strategy(calibration.request.target).classifies:
        report, rule_table = _describe_performance(calibration), _build_rule_table(calibration)
    else:
        report, rule_table = _describe_accuracy(calibration), _build_precision_table(calibration)
    report = merge_reports(report, describe_comparisons(calibration))
    return Report(
        verdict=assess_calibration(calibration),
        result=report.result,
        summary=(*report.summary, *_describe_stopping_behavior(calibration), *calibration.notes),
        tables=report.tables | {"stopping_rule": rule_table},
        figures=report.figures,
    )


def _describe_performance(calibration: Calibration) -> Report:
    performance, instrument = parse_performance(calibration.performance), calibration.instrument
    if performance is None:
        return Report()
    targets = calibration.request.all_targets
    parts = performance.targets or (performance,)
    has_every_cutoff = len(parts) == len(targets) and all(map(_has_every_cutoff, parts, targets))
    _require_complete(has_every_cutoff and performance.exposure.keys() >= set(instrument.item_ids))
    report = build_performance_report(performance, instrument, targets)
    provenance = PROVENANCE_NOTES.get(calibration.provenance) or (
        f"These error rates are cross-validated on {performance.respondents:,} people, "
        "and hold for patients like them."
    )
    figures = _build_tradeoff_charts(performance) | report.figures
    return report.model_copy(update={"summary": (*report.summary, provenance), "figures": figures})


def _describe_accuracy(calibration: Calibration) -> Report:
    performance = parse_estimate_performance(calibration.performance)
    if performance is None:
        return Report()
    instrument, targets = calibration.instrument, calibration.request.all_targets
    has_every_target = len(performance.list_targets()) == len(targets)
    _require_complete(has_every_target and performance.exposure.keys() >= set(instrument.item_ids))
    report = build_estimate_report(performance, instrument, targets)
    provenance = PROVENANCE_NOTES.get(calibration.provenance) or (
        f"These errors are cross-validated on {performance.respondents:,} people, "
        "and hold for patients like them."
    )
    return report.model_copy(update={"summary": (*report.summary, provenance)})


def _require_complete(is_complete: bool) -> None:
    if not is_complete:
        raise InputError(
            "invalid_calibration",
            "This calibration's `performance` has missing or invalid fields. Export it again.",
        )


def _has_every_cutoff(performance: Performance, target: Target) -> bool:
    measured_cutoffs = tuple(rates.cutoff for rates in performance.cutoffs or ())
    return len(target.cutoffs) < 2 or measured_cutoffs == target.cutoffs


def _describe_score(calibration: Calibration) -> Report:
    """Report the model in the score's units if the engine can, and else explain its points."""
    request = calibration.request
    if describe_score := get_capabilities(request.engine).describe_score:
        projection = ScoreProjection(calibration.instrument, request.target.score)
        return describe_score(calibration.model, projection)
    return Report(summary=_describe_points(calibration))


def _describe_points(calibration: Calibration) -> list[str]:
    """Explain the units of the model's tables, where they differ from the score's."""
    target, *others = calibration.request.all_targets
    projection, view = project_target(calibration.instrument, target)
    if others or projection.is_identity or not target.cutoffs:
        return []
    return [
        "The model's tables count points, of which more are worse: "
        f"{view.target.describe_cutoff(view.target.cutoffs[0])} points are a score of "
        f"{target.describe_cutoff(target.cutoffs[0])}, and each point changes the score by "
        f"{float(projection.slope):.4g}."
    ]


def _describe_stopping_behavior(calibration: Calibration) -> list[str]:
    request, rule, lines = calibration.request, calibration.rule, []
    describe_items = calibration.instrument.describe_items
    if item_ids := find_skippable_alerts(calibration):
        lines.append(f"It can skip {describe_items(item_ids)}, and so miss an alert.")
    if request.always_ask:
        always_asked = (
            item for item in calibration.instrument.items if item.id in request.always_ask
        )
        is_gated = any(item.enable_when for item in always_asked)
        exception = ", unless an earlier answer disables it" if is_gated else ""
        lines.append(f"Everyone is asked {describe_items(request.always_ask)}{exception}.")
    if (min_items := request.stopping.min_items) is not None:
        lines.append(f"Screening takes at least {min_items} items.")
    if (quota := request.stopping.min_items_per_scale) is not None:
        lines.append(f"The minimum number of items from each scale is {quota}.")
    if rule.max_items is not None:
        lines.append(f"Screening ends after at most {rule.max_items} items.")
    if request.stopping.finish_positives:
        lines.append("After a positive result or an alert it goes on to the full form.")
    if rule.cut is not None:
        cut = format_percentage(rule.cut)
        lines.append(f"The result is positive at a probability of {cut} or more.")
    for target, scale in zip(request.all_targets, rule.estimate_scales or (), strict=False):
        if scale > 1:
            subject = f"The estimate of {target.score}" if target.score else "The estimate"
            lines.append(
                f"{subject} has {scale:.2f} times the model's own standard error and interval, "
                "to allow for the model's overconfidence."
            )
    return lines


def _build_rule_table(calibration: Calibration) -> Table:
    strategy = get_calibration_strategy(calibration.request)
    labels, disabled = strategy.describe_thresholds(), strategy.disabled_threshold_label
    return Table(
        title="Stopping rule",
        note="A session can stop once the probability of each target is past one of its limits.",
        columns=("Target", "Stops when below", "Stops when above"),
        rows=[
            (
                label,
                f"{pair.negative_below:.3g}" if pair.negative_below > 0 else disabled,
                _format_near_one(pair.positive_above) if pair.positive_above < 1 else disabled,
            )
            for label, pair in zip(labels, calibration.rule.thresholds, strict=True)
        ],
    )


def _build_precision_table(calibration: Calibration) -> Table:
    request = calibration.request
    reductions = calibration.rule.min_variance_reductions or [None] * len(request.all_targets)
    return Table(
        title="Stopping rule",
        note="A session can stop once each target meets either criterion. They are in points of "
        "the score, or in theta: 0.3 in theta is 3 T-score points.",
        columns=("Target", "Standard error at most", "Best item's variance reduction below"),
        rows=[
            (
                get_runtime_strategy(target).describe_target(),
                request.stopping.max_standard_error,
                reduction,
            )
            for target, reduction in zip(request.all_targets, reductions, strict=True)
        ],
    )


def _format_near_one(probability: float) -> str:
    """Format `probability`, as a difference from 1 where rounding would hide that difference."""
    return f"{probability:.4g}" if probability < 0.999 else f"1 - {1 - probability:.2g}"


def _build_tradeoff_charts(performance: CalibrationPerformance) -> dict[str, Chart]:
    """Chart the error rates against the mean length, if `performance` has a curve."""
    if performance.curve is None:
        return {}
    lengths = [point.items for point in performance.curve]
    miss_rates = [point.miss_rate for point in performance.curve]
    false_alarm_rates = [point.false_alarm_rate for point in performance.curve]
    low, high = performance.intervals.miss_rate
    chart = Chart(
        title="Length against missed cases",
        note="The lines show other stopping rules, equally strict on both sides.",
        x_label="Mean items",
        y_label="Error rate",
        series=(
            Series(label="Cases missed", x=lengths, y=miss_rates),
            Series(label="False alarms", x=lengths, y=false_alarm_rates),
            Series(
                label="Missed by this rule",
                mark="points",
                x=[performance.items.mean],
                y=[performance.miss_rate],
                low=[low],
                high=[high],
            ),
        ),
        y_percent=True,
    )
    return {"length_against_missed": chart}
