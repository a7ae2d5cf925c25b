"""Assesses whether a screener meets the error bounds of its request."""

from askless_engines.config.request import CalibrationRequest
from askless_engines.report.formatting import format_percentage
from askless_engines.report.verdict import Verdict, VerdictStatus
from askless_engines.runtime.bounds import BoundCheck
from askless_engines.runtime.calibration import Calibration
from askless_engines.runtime.estimate_verdict import (
    ESTIMATE_HEADLINES,
    UNMEASURED_ESTIMATE_VERDICT,
    assess_estimates,
)
from askless_engines.runtime.performance import Performance
from askless_engines.runtime.provenance import (
    PROVENANCE_NOTES,
    parse_estimate_performance,
    parse_performance,
)
from askless_engines.runtime.targets import get_runtime_strategy

__all__ = [
    "Verdict",
    "assess_calibration",
    "assess_performance",
    "assess_simulation",
    "mark_verdict_in_sample",
]

# With a lower AUC, finding 80% of the cases flags about half of the non-cases or more.
_MIN_USEFUL_AUC = 0.75
# A higher rate is stated in the headline.
_MAX_MINOR_UNDETERMINED_RATE = 0.05

_HEADLINES: dict[VerdictStatus, str] = {
    "met": "It meets the limits that were set",
    "unmet": "It does not meet the limits that were set",
    "unbounded": "It has no limit on missed cases",
    "unverified": "It is not shown to meet the limits that were set",
}
_UNVERIFIED_HEADLINE = "Its error rates are unverified"
_EXTRAPOLATION_LABEL = " (extrapolated)"
_EXTRAPOLATION_NOTE = (
    "Its limits are extrapolated: where the calibration sample was too small to show them, they "
    "rest on an assumption about the worst cases."
)
_EXTRAPOLATION_STEP = (
    "You can use it for patients like these respondents. Give some of them the full form, to "
    "check the limits."
)
_TEST_STEP = "Test it on your own patients' full forms before you rely on it."
_MORE_RESPONSES_STEP = "Test it on more responses before you rely on it."
_RAISE_MAX_ITEMS_STEP = "Calibrate again with a higher limit on the number of items, or none."
_NO_RESULT_VERDICT = Verdict(
    status="unmet",
    headline="It gives nobody a result",
    summary="Every session reaches the limit on the number of items, and ends undetermined.",
    next_step=f"Do not publish it. {_RAISE_MAX_ITEMS_STEP}",
)
_EXACT_VERDICT = Verdict(
    status="met",
    headline="It gives the same result as asking every item",
    summary="It stops only when the remaining items cannot change the result. This does not show "
    "how well the instrument's score detects a condition.",
    next_step="You can use it wherever you would use the full form.",
)


def assess_calibration(calibration: Calibration) -> Verdict:
    """Compare a calibration's own performance with its bounds, without loading its model."""
    request, rule = calibration.request, calibration.rule
    strategy = get_runtime_strategy(request.target)
    if strategy.is_rule_exact(rule, calibration.instrument):
        return _EXACT_VERDICT
    if not strategy.classifies:
        if (accuracy := parse_estimate_performance(calibration.performance)) is None:
            return UNMEASURED_ESTIMATE_VERDICT
        return _apply_provenance(assess_estimates(accuracy, request.stopping), calibration)
    performance = parse_performance(calibration.performance)
    if performance is None:
        return _assess_unmeasured_rule(calibration)
    return _apply_provenance(assess_performance(performance, request), calibration)


def _apply_provenance(verdict: Verdict, calibration: Calibration) -> Verdict:
    """Qualify the verdict on figures that were not measured here."""
    if calibration.provenance == "measured":
        return verdict
    updates = {"summary": f"{verdict.summary} {PROVENANCE_NOTES[calibration.provenance]}"}
    if verdict.status == "met":
        updates["next_step"] = _TEST_STEP
        if calibration.provenance == "unverified":
            headline = _select_downgraded_headline(verdict, _UNVERIFIED_HEADLINE)
            updates |= {"status": "unverified", "headline": headline}
    return verdict.model_copy(update=updates)


def assess_performance(performance: Performance, request: CalibrationRequest) -> Verdict:
    """Compare the error counts of `performance` with the bounds of `request`, at every cutoff."""
    if performance.undetermined.total == performance.respondents:
        return _NO_RESULT_VERDICT
    checks = _build_checks(performance, request)
    status = _get_status(checks)
    headline = _HEADLINES[status]
    sentences = [check.describe_rate() for check in _select_reported_checks(checks)]
    if status == "unverified" and any(check.is_exceeded for check in checks):
        sentences.append("The excess is within sampling error.")
    if performance.undetermined.total:
        rate = format_percentage(performance.compute_undetermined_rate())
        sentences.append(f"It gives no result for {rate} of people.")
        if _is_often_undetermined(performance):
            headline += f", {'but' if status == 'met' else 'and'} {rate} of people get no result"
    if request.stopping.is_extrapolated:
        headline += _EXTRAPOLATION_LABEL
        sentences.append(_EXTRAPOLATION_NOTE)
    if _is_weak_predictor(performance):
        sentences.append(
            "These items are a weak predictor of the outcome: "
            f"the AUC is {performance.auc:.3f}, where 0.5 is chance."
        )
    return Verdict(
        status=status,
        headline=headline,
        summary=" ".join(sentences),
        next_step=_select_next_step(status, performance, request),
    )


def assess_simulation(performance: Performance, calibration: Calibration) -> Verdict:
    """Assess a calibration by a simulation, whose sample can be too small to confirm a bound."""
    request = calibration.request
    verdict = assess_performance(performance, request)
    is_exact = get_runtime_strategy(request.target).is_rule_exact(
        calibration.rule, calibration.instrument
    )
    if is_exact or all(check.has_enough_rows for check in _build_checks(performance, request)):
        return verdict
    reason = "These respondents are too few to confirm the limits."
    return _downgrade_to_unverified(verdict, reason, _MORE_RESPONSES_STEP)


def mark_verdict_in_sample(verdict: Verdict) -> Verdict:
    """Return the verdict of a simulation on rows that the calibration was fitted to."""
    reason = "The calibration was fitted to these respondents, so they cannot confirm the limits."
    return _downgrade_to_unverified(verdict, reason, "Test it on other respondents.")


def _downgrade_to_unverified(verdict: Verdict, reason: str, next_step: str) -> Verdict:
    """Change the status `met` to `unverified`. Any other verdict is returned unchanged."""
    if verdict.status != "met":
        return verdict
    return Verdict(
        status="unverified",
        headline=_select_downgraded_headline(verdict, _HEADLINES["unverified"]),
        summary=f"{verdict.summary} {reason}",
        next_step=next_step,
    )


def _select_downgraded_headline(verdict: Verdict, headline: str) -> str:
    """Return `headline` with the label of a `met` verdict, or an estimate's own headline."""
    if verdict.headline == ESTIMATE_HEADLINES["met"]:
        return ESTIMATE_HEADLINES["unverified"]
    return headline + _EXTRAPOLATION_LABEL * verdict.headline.endswith(_EXTRAPOLATION_LABEL)


def _assess_unmeasured_rule(calibration: Calibration) -> Verdict:
    """Assess a rule that has no valid performance, by the results that it can give."""
    request = calibration.request
    strategy = get_runtime_strategy(request.target)
    reachable = set.intersection(
        *(
            get_runtime_strategy(target).find_reachable_results(
                calibration.rule, calibration.instrument, request
            )
            for target in request.all_targets
        )
    )
    if not reachable:
        return _NO_RESULT_VERDICT
    is_bounded = strategy.get_error_bounds(request.stopping)["miss_rate"] is not None
    if "eligible" not in reachable:
        summary = "It can never give a positive result within its limit on the number of items."
        return _NO_RESULT_VERDICT.model_copy(
            update={"headline": "It misses every case", "summary": summary}
        )
    verdict = Verdict(
        status="unverified" if is_bounded else "unbounded",
        headline=_UNVERIFIED_HEADLINE if is_bounded else _HEADLINES["unbounded"],
        summary="No valid error rates were measured for this model and rule.",
        next_step=_TEST_STEP,
    )
    if "not_eligible" in reachable:
        return verdict
    return verdict.model_copy(
        update={
            "headline": "It can never give a negative result",
            "summary": "Within its limit on the number of items, everyone who is not clearly "
            f"positive gets no result. {verdict.summary}",
            "next_step": _NO_RESULT_VERDICT.next_step,
        }
    )


def _build_checks(performance: Performance, request: CalibrationRequest) -> list[BoundCheck]:
    bounds = get_runtime_strategy(request.target).get_error_bounds(request.stopping)
    return [
        BoundCheck.from_rates(rates, name, bound, cutoff, score_id)
        for rates, cutoff, score_id in performance.list_error_rates()
        for name, bound in bounds.items()
    ]


def _get_status(checks: list[BoundCheck]) -> VerdictStatus:
    bounded = [check for check in checks if check.bound is not None]
    if not bounded:
        return "unbounded"
    if any(check.is_clearly_exceeded for check in bounded):
        return "unmet"
    if any(check.is_exceeded or not check.sample_size for check in bounded):
        return "unverified"
    return "met"


def _select_reported_checks(checks: list[BoundCheck]) -> list[BoundCheck]:
    """Return the worst check of each error rate among the cutoffs and targets."""
    return [
        max(
            (check for check in checks if check.name == name),
            key=lambda check: (
                check.is_clearly_exceeded,
                check.is_exceeded,
                not check.sample_size,
                check.rate,
            ),
        )
        for name in dict.fromkeys(check.name for check in checks)
    ]


def _select_next_step(
    status: VerdictStatus, performance: Performance, request: CalibrationRequest
) -> str:
    strategy = get_runtime_strategy(request.target)
    if status == "unmet":
        has_undetermined_cases = request.stopping.max_items and any(
            each.rates.undetermined.positives for each in performance.list_error_rates()
        )
        remedy = "Calibrate again on more responses from patients like yours."
        return f"Do not use it. {_RAISE_MAX_ITEMS_STEP if has_undetermined_cases else remedy}"
    if _is_weak_predictor(performance):
        return "Do not rely on it alone. Look for items that predict the outcome better."
    if _is_often_undetermined(performance):
        return _RAISE_MAX_ITEMS_STEP
    if status == "unbounded":
        return f"Use it only if these error rates are acceptable. {strategy.bounding_advice}"
    if status == "unverified":
        return _MORE_RESPONSES_STEP
    if request.stopping.is_extrapolated:
        return _EXTRAPOLATION_STEP
    return "You can use it for patients like these respondents."


def _is_often_undetermined(performance: Performance) -> bool:
    return performance.compute_undetermined_rate() > _MAX_MINOR_UNDETERMINED_RATE


def _is_weak_predictor(performance: Performance) -> bool:
    return performance.auc is not None and performance.auc < _MIN_USEFUL_AUC
