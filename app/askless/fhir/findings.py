"""The hidden result items that staff receive, in the order in which they should be read."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from askless.calibrations.loaded import AnswerValues, ItemAnswer, LoadedCalibration
from askless.fhir.answers import format_alert_code
from askless.fhir.questions import SCORE_PREFIX
from askless.fhir.terminology import ALERTS, FINDINGS, LOINC, RESULTS, Json, build_coding
from askless.instruments.loinc import get_score_code
from askless.sessions.decisions import describe_decision
from askless.sessions.schemas import SessionDecision, SessionResult, SessionScore
from askless.sessions.wording import RESULT_LABELS, get_estimate_label, select_estimate
from askless_engines.runtime.results import Decision


@dataclass(frozen=True, slots=True)
class Finding:
    name: str
    text: str
    value: bool | int | float | Json  # a dict is a coding
    codes: list[Json] = field(default_factory=list)


def build_findings(
    calibration: LoadedCalibration,
    values: AnswerValues,
    alerts: list[ItemAnswer],
    decision: Decision | None,
    *,
    needs_review: bool,
) -> list[Finding]:
    """Return the need for review, then the alerts, then the parts of the decision."""
    findings = []
    if needs_review or decision:
        findings.append(Finding("needs_review", "Needs review", needs_review))
    if alerts:
        # The codes go in the contained Questionnaire, which comes back even if an answer changes.
        codes = [build_coding(ALERTS, format_alert_code(answer)) for answer in alerts]
        findings.append(Finding("alert", "An answer raised an alert", True, codes))
    if decision:
        view = describe_decision(calibration, values, decision)
        findings += _iter_decision_findings(calibration, view)
    return findings


def _iter_decision_findings(
    calibration: LoadedCalibration, decision: SessionDecision
) -> Iterator[Finding]:
    """Yield the decision's own result, then each score's findings under `score:ID:`.

    The result and value of an instrument's only score have unprefixed names.
    """
    yield from _iter_result_findings(calibration, decision)
    has_several_scores = len(decision.scores) > 1
    results = {result.score_id: result for result in decision.results if has_several_scores}
    for score in decision.scores:
        findings = list(_iter_score_findings(calibration, score))
        if result := results.get(score.score_id):
            findings[:0] = _iter_result_findings(calibration, result)
        for finding in findings:
            if finding.name == "score" and not has_several_scores:
                yield replace(finding, text=score.title)
            else:
                name = f"{SCORE_PREFIX}{score.score_id}:{finding.name}"
                yield replace(finding, name=name, text=f"{score.title}: {finding.text}")


def _iter_result_findings(
    calibration: LoadedCalibration, result: SessionResult
) -> Iterator[Finding]:
    if result.result is None:
        return
    coding = build_coding(RESULTS, result.result, RESULT_LABELS[result.result])
    yield Finding("result", "Result", coding)
    target = calibration.targets[result.score_id]
    if result.band is not None and (target.labels or len(target.cutoffs) > 1):
        coding = build_coding(f"{FINDINGS}:band", str(result.band), result.band_label)
        yield Finding("band", "Band", coding)
    if result.probability is not None:
        yield Finding("probability", "Probability of screening positive", result.probability)


def _iter_score_findings(calibration: LoadedCalibration, score: SessionScore) -> Iterator[Finding]:
    """Yield what is known of a score. Only an exact value goes under its LOINC code."""
    definition = calibration.scores[score.score_id]
    if not definition.items:
        return
    if score.score is not None:
        code = get_score_code(calibration.instrument, definition)
        yield Finding("score", "Score", score.score, [build_coding(LOINC, code)] if code else [])
    else:
        yield Finding("lowest", "Lowest possible score", score.score_range[0])
        yield Finding("highest", "Highest possible score", score.score_range[1])
    if score.prorated_score is not None:
        yield Finding("prorated", "Prorated score", score.prorated_score)
    if band := definition.find_band(*score.score_range):
        index = str(definition.bands.index(band))
        yield Finding(
            "severity", "Severity", build_coding(f"{FINDINGS}:severity", index, score.severity)
        )
    if estimate := select_estimate(score):
        label, (low, high) = get_estimate_label(estimate), estimate.interval
        yield Finding("estimate", label, estimate.value)
        yield Finding("standard_error", f"{label}, standard error", estimate.standard_error)
        yield Finding("estimate_low", f"{label}, lower 95% limit", low)
        yield Finding("estimate_high", f"{label}, upper 95% limit", high)
