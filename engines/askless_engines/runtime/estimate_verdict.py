"""Assesses whether a screener that only estimates is as precise as it says, and as requested."""

from askless_engines.config.request import Stopping
from askless_engines.core.estimation import COVERAGE, T_SCORE_SD
from askless_engines.report.formatting import format_estimate, format_magnitude
from askless_engines.report.verdict import Verdict, VerdictStatus
from askless_engines.runtime.performance import EstimateAccuracy, EstimatePerformance

# Patients never match the calibration sample exactly, so only a lower coverage is a failure.
_MIN_COVERAGE = 0.9
_STATUSES_BY_SEVERITY: tuple[VerdictStatus, ...] = ("unmet", "unverified", "met")
ESTIMATE_HEADLINES: dict[VerdictStatus, str] = {
    "met": "Its estimates are as precise as they say",
    "unmet": "Its estimates are less precise than they should be",
    "unverified": "Its estimates are not shown to be as precise as they should be",
}
_NEXT_STEPS: dict[VerdictStatus, str] = {
    "met": "You can use it for patients like these respondents.",
    "unmet": "Do not use it. Calibrate again on patients like yours, and allow more items.",
    "unverified": "Test it on more responses before you rely on it.",
}
UNMEASURED_ESTIMATE_VERDICT = Verdict(
    status="unverified",
    headline="Its precision is unverified",
    summary="Its standard errors come from the model, and were not checked against full forms.",
    next_step="Test it on your own patients' full forms before you rely on it.",
)


def assess_estimates(performance: EstimatePerformance, stopping: Stopping) -> Verdict:
    """Check each target's coverage, and compare its RMSE with `max_standard_error`."""
    parts = performance.list_targets()
    statuses = {_get_status(part, stopping) for part in parts}
    status = next(each for each in _STATUSES_BY_SEVERITY if each in statuses)
    return Verdict(
        status=status,
        headline=ESTIMATE_HEADLINES[status],
        summary=" ".join(_describe_accuracy(part, stopping) for part in parts),
        next_step=_NEXT_STEPS[status],
    )


def _get_max_rmse(accuracy: EstimateAccuracy, stopping: Stopping) -> float | None:
    """Return `max_standard_error` on the reported metric."""
    if stopping.max_standard_error is None:
        return None
    return stopping.max_standard_error * (T_SCORE_SD if accuracy.metric == "t_score" else 1)


def _get_status(accuracy: EstimateAccuracy, stopping: Stopping) -> VerdictStatus:
    max_rmse = _get_max_rmse(accuracy, stopping) or float("inf")
    min_coverage, max_coverage = accuracy.intervals.coverage
    if max_coverage < _MIN_COVERAGE or accuracy.intervals.rmse[0] > max_rmse:
        return "unmet"
    if max_coverage < COVERAGE or min_coverage < _MIN_COVERAGE or accuracy.rmse > max_rmse:
        return "unverified"
    return "met"


def _describe_accuracy(accuracy: EstimateAccuracy, stopping: Stopping) -> str:
    subject = f"On {accuracy.score_id} its" if accuracy.score_id else "Its"
    comparison = ""
    if (max_rmse := _get_max_rmse(accuracy, stopping)) is not None:
        side = "over" if accuracy.rmse > max_rmse else "within"
        comparison = f", which is {side} the limit of {max_rmse:g}"
    coverage = format_estimate(accuracy.coverage, *accuracy.intervals.coverage)
    rmse = format_magnitude(accuracy.rmse)
    return (
        f"{subject} root mean square error is {rmse} {accuracy.describe_unit()}"
        f"{comparison}. The interval contains the full form's value for {coverage} of people."
    )
