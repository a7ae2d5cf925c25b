"""What would change for patients and clinicians if a screener ran another calibration."""

from collections.abc import Sequence
from typing import NamedTuple, Self

from askless.calibrations.loaded import get_loaded_calibration
from askless.database.transaction import Transaction
from askless.screeners.schemas import ComparisonRow, ScreenerComparison
from askless.screeners.service import get_screener_row
from askless_engines.config.request import CalibrationRequest, Target
from askless_engines.data.instrument import Instrument, Text, localize_text
from askless_engines.report.formatting import format_cell, format_magnitude, format_percentage
from askless_engines.runtime.calibration import Calibration
from askless_engines.runtime.performance import EstimateAccuracy, EstimatePerformance, Performance
from askless_engines.runtime.provenance import (
    Provenance,
    parse_estimate_performance,
    parse_performance,
)
from askless_engines.runtime.targets import get_runtime_strategy
from askless_engines.runtime.verdict import Verdict, assess_calibration

_LABELS = {
    "instrument": "Instrument",
    "positive": "“Screen positive” means",
    "cutoffs": "Cutoffs",
    "band_labels": "Band names",
    "always_ask": "Items always asked",
    "finish_positives": "Full form after a positive result or an alert",
    "items": "Items asked",
    "miss_rate": "Missed cases",
    "false_alarm_rate": "False alarms",
    "undetermined_rate": "No result",
    "estimate": "Error of the estimate",
    "verdict": "Verdict",
}
_NOT_MEASURED = "Not measured"
_ERROR_NAMES = ("miss_rate", "false_alarm_rate")


class Candidate(NamedTuple):
    """What a publication would run: a calibration, or a recommendation that is not fitted yet."""

    instrument: Instrument
    request: CalibrationRequest
    performance: Performance | EstimatePerformance | None
    verdict: Verdict | None
    provenance: Provenance = "measured"

    @classmethod
    def from_calibration(cls, calibration: Calibration) -> Self:
        return cls(
            calibration.instrument,
            calibration.request,
            parse_performance(calibration.performance)
            or parse_estimate_performance(calibration.performance),
            assess_calibration(calibration),
            calibration.provenance,
        )


def compare_with_calibration(tx: Transaction, name: str, calibration_id: str) -> ScreenerComparison:
    """Compare the screener `name` with a ready calibration."""
    calibration = get_loaded_calibration(tx, calibration_id).calibration
    return compare_with_candidate(tx, name, Candidate.from_calibration(calibration))


def compare_with_candidate(tx: Transaction, name: str, candidate: Candidate) -> ScreenerComparison:
    live = get_loaded_calibration(tx, get_screener_row(tx, name).calibration_id)
    current = describe_candidate(Candidate.from_calibration(live.calibration))
    proposed = describe_candidate(candidate)
    rows = {
        key: ComparisonRow(
            label=label,
            current=current.get(label, _NOT_MEASURED),
            proposed=proposed.get(label, _NOT_MEASURED),
            is_changed=current.get(label) != proposed.get(label),
        )
        for key, label in _LABELS.items()
        if label in current or label in proposed
    }
    return ScreenerComparison(screener=name, current_calibration=live.id, rows=rows)


def describe_candidate(candidate: Candidate) -> dict[str, str]:
    """Return the display text of each compared property, by its label."""
    texts = _describe_settings(candidate) | _describe_performance(candidate)
    if not get_runtime_strategy(candidate.request.target).classifies:
        texts |= dict.fromkeys((*_ERROR_NAMES, "undetermined_rate"), "Does not apply")
    if candidate.verdict:
        texts["verdict"] = candidate.verdict.headline
    # Many engines give no estimate, so its absence is not a missing measurement.
    keys = (key for key in _LABELS if key in texts or key != "estimate")
    return {_LABELS[key]: texts.get(key, _NOT_MEASURED) for key in keys}


def _describe_settings(candidate: Candidate) -> dict[str, str]:
    instrument, request = candidate.instrument, candidate.request
    targets = request.all_targets
    always_ask = request.get_always_ask(instrument)
    # Every item is listed, so that no difference is lost in a count.
    wordings = [item.describe() for item in instrument.items if item.id in always_ask]
    return {
        "instrument": f"{localize_text(instrument.title)} [{instrument.id}]",
        "positive": ", or ".join(
            dict.fromkeys(get_runtime_strategy(each).describe_positive() for each in targets)
        ),
        "cutoffs": _join_by_target(
            targets, [", ".join(map(str, each.cutoffs)) for each in targets]
        ),
        "band_labels": _join_by_target(
            targets, ["; ".join(map(_join_translations, each.labels)) for each in targets]
        ),
        "always_ask": ", ".join(wordings) or "None",
        "finish_positives": "Yes" if request.stopping.finish_positives else "No",
    }


def _describe_performance(candidate: Candidate) -> dict[str, str]:
    if (performance := candidate.performance) is None:
        return {}
    if isinstance(performance, EstimatePerformance):
        texts = {"estimate": _format_accuracies(performance.list_targets())}
    else:
        label = ", with an extrapolated limit" * candidate.request.stopping.is_extrapolated
        texts = {name: _format_rate(performance, name) + label for name in _ERROR_NAMES}
        texts["undetermined_rate"] = format_percentage(performance.compute_undetermined_rate())
        parts = performance.targets or (performance,)
        if accuracies := [part.estimate for part in parts if part.estimate]:
            texts["estimate"] = _format_accuracies(accuracies)
    length = performance.items
    texts["items"] = f"{length.mean:.1f} on average, from {length.min} to {length.max}"
    suffix = "" if candidate.provenance == "measured" else f" ({candidate.provenance})"
    return {name: text + suffix for name, text in texts.items()}


def _format_rate(performance: Performance, name: str) -> str:
    """Format an error rate, for each cutoff and target if there are several."""
    return "; ".join(
        format_cell(getattr(rates, name), percent=True)
        + ("" if cutoff is None else f" at {cutoff}")
        + ("" if score_id is None else f" on {score_id}")
        for rates, cutoff, score_id in performance.list_error_rates()
    )


def _format_accuracies(accuracies: Sequence[EstimateAccuracy]) -> str:
    return "; ".join(
        f"{format_magnitude(each.mae)} {each.describe_unit()} on average" for each in accuracies
    )


def _join_by_target(targets: Sequence[Target], texts: Sequence[str]) -> str:
    """Join each target's text that is not empty, after the id of its score if it names one."""
    pairs = zip(targets, texts, strict=True)
    parts = (f"{target.score}: {text}" if target.score else text for target, text in pairs if text)
    return ". ".join(parts) or "None"


def _join_translations(text: Text) -> str:
    return text if isinstance(text, str) else " / ".join(text.values())
