"""Where a calibration's stored `performance` came from, and whether it is valid."""

from collections.abc import Sequence
from math import isclose
from typing import Any, Literal

from askless_engines.data.instrument import MAX_ITEMS
from askless_engines.runtime.performance import (
    CalibrationPerformance,
    ErrorRates,
    EstimatePerformance,
    LengthSummary,
    PerformanceModel,
)
from askless_engines.stats.metrics import ConfusionMatrix

Provenance = Literal["measured", "imported", "unverified"]

PROVENANCE_NOTES: dict[Provenance, str] = {
    "imported": "These figures were imported with the model, and were not measured here.",
    "unverified": "These figures are unverified: they come from a file that does not tie them to "
    "this model and rule.",
}
# Allows for a file whose numbers were rounded to three decimals.
_RATE_TOLERANCE = 1e-3


def parse_performance(
    stored: PerformanceModel | dict[str, Any] | None,
) -> CalibrationPerformance | None:
    """Return the error rates to show for `stored`, or None if it has none that are valid."""
    try:
        performance = CalibrationPerformance.model_validate(stored)
        validate_performance(performance)
    except ValueError:
        return None
    return _correct_undetermined_rates(performance)


def parse_estimate_performance(
    stored: PerformanceModel | dict[str, Any] | None,
) -> EstimatePerformance | None:
    """Return the figures of an estimate target, or None if `stored` has none that are valid."""
    try:
        performance = EstimatePerformance.model_validate(stored)
        _validate_lengths(performance.items)
    except ValueError:
        return None
    return performance


def validate_performance(performance: CalibrationPerformance) -> None:
    """Raise `ValueError` unless the values are possible, and the rates follow from the counts."""
    every_cutoff = (each.rates for each in performance.list_error_rates())
    for rates in (performance, *(performance.targets or ()), *every_cutoff):
        _validate_counts(rates, performance.respondents)
        _validate_rates(rates)
    _validate_lengths(performance.items)
    for name, values in _collect_proportions(performance).items():
        for value in values:
            if value is not None and not 0 <= value <= 1:
                raise ValueError(f"`{name}` must be from 0 to 1, got {value:g}")


def _correct_undetermined_rates(performance: CalibrationPerformance) -> CalibrationPerformance:
    """Recompute the rates of release 0.1.0, which counted an undetermined non-case as correct."""
    cutoffs = performance.cutoffs or ()
    has_undetermined = any(rates.undetermined.total for rates in (performance, *cutoffs))
    if performance.undetermined_rate is not None or not has_undetermined:
        return performance
    # The errors by score are too low as well, and no stored count can correct them.
    updates = {"cutoffs": tuple(rates.recompute_rates() for rates in cutoffs) or None}
    return performance.recompute_rates().model_copy(update=updates | {"by_score": None})


def _validate_lengths(lengths: LengthSummary) -> None:
    if not 0 <= lengths.min <= lengths.mean <= lengths.max <= MAX_ITEMS:
        raise ValueError(f"`items` must have 0 <= min <= mean <= max <= {MAX_ITEMS}")


def _validate_counts(rates: ErrorRates, respondent_count: int) -> None:
    counts = rates.build_matrix().get_cells()
    if min(counts) < 0 or sum(counts) != respondent_count or not 0 < respondent_count < 2**53:
        raise ValueError(
            "the counts of results must not be negative, and must add up to `respondents`"
        )


def _validate_rates(rates: ErrorRates) -> None:
    matrix: ConfusionMatrix = rates.build_matrix()
    if rates.undetermined_rate is None:  # Release 0.1.0 computed its rates from the 2 x 2 table.
        matrix = ConfusionMatrix(**matrix.model_dump(include=set(ConfusionMatrix.model_fields)))
    intervals = matrix.compute_intervals()
    for name, expected in matrix.compute_rates().items():
        if name in rates.model_fields_set:
            _require_close(name, [getattr(rates, name)], [expected])
        if name in rates.intervals.model_fields_set:
            _require_close(f"intervals.{name}", getattr(rates.intervals, name), intervals[name])


def _require_close(
    name: str, values: Sequence[float | None], expected_values: Sequence[float | None]
) -> None:
    for value, expected in zip(values, expected_values, strict=True):
        if value is None or expected is None:
            is_close = value is expected
        else:
            is_close = isclose(value, expected, abs_tol=_RATE_TOLERANCE)
        if not is_close:
            raise ValueError(f"`{name}` has {value}, but the counts give {expected}")


def _collect_proportions(performance: CalibrationPerformance) -> dict[str, list[float | None]]:
    """Return the proportions that do not follow from the counts, by field name."""
    intervals = performance.intervals
    return {
        "auc": [performance.auc, *intervals.auc],
        "band_accuracy": [performance.band_accuracy, *intervals.band_accuracy],
        "exposure": list(performance.exposure.values()),
        "curve": [
            rate
            for point in performance.curve or ()
            for rate in (point.miss_rate, point.false_alarm_rate)
        ],
        "calibration_curve": [
            rate
            for group in performance.calibration_curve or ()
            for rate in (group.predicted, group.observed, *group.interval)
        ],
    }
