"""Reports the alternatives that a calibration was compared with."""

from askless_engines.registry import get_engine_label
from askless_engines.report import Report, Table, merge_reports
from askless_engines.runtime.calibration import Calibration
from askless_engines.runtime.comparisons import EngineCandidate


def describe_comparisons(calibration: Calibration) -> Report:
    return merge_reports(_describe_bound_methods(calibration), _describe_engines(calibration))


def _describe_bound_methods(calibration: Calibration) -> Report:
    if (comparison := calibration.bound_comparison) is None:
        return Report()
    is_extrapolated = calibration.request.stopping.is_extrapolated
    table = Table(
        title="Exact and extrapolated limits",
        note="Both aim at the same limits on missed cases and false alarms.",
        columns=("Method", "Mean items", "What it guarantees", "This calibration"),
        rows=[
            (
                "Exact",
                round(comparison.exact_items, 1),
                "Each limit holds with 95% confidence, for patients like these. Where the sample "
                "is too small to show that, it stops only when certain.",
                "No" if is_extrapolated else "Yes",
            ),
            (
                "Extrapolated",
                round(comparison.extrapolated_items, 1),
                "Each limit holds with 99% confidence only if the worst cases, which the sample "
                "is too small to show, follow the trend of those in it. That cannot be checked.",
                "Yes" if is_extrapolated else "No",
            ),
        ],
    )
    return Report(summary=(comparison.describe_lengths(),), tables={"bound_methods": table})


def _describe_engines(calibration: Calibration) -> Report:
    if not (candidates := calibration.engine_comparison):
        return Report()
    chosen = calibration.request.engine
    table = Table(
        title="Engines compared",
        note="Lengths are cross-validated. The error rates allow for this choice: each fold made "
        "its own, without the people that it was measured on.",
        columns=("Engine", "Mean items", "Result"),
        rows=[
            (
                get_engine_label(each.engine),
                None if each.items is None else round(each.items, 2),
                _describe_candidate(each, chosen),
            )
            for each in candidates
        ],
    )
    summary = f"The engine was chosen automatically: {get_engine_label(chosen)}."
    return Report(summary=(summary,), tables={"engine_comparison": table})


def _describe_candidate(candidate: EngineCandidate, chosen_engine: str) -> str:
    if candidate.engine == chosen_engine:
        return "Chosen"
    if candidate.skip_reason:
        return f"Skipped. {candidate.skip_reason}"
    return "No shorter" if candidate.is_eligible else "Less accurate"
