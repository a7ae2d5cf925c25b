"""The words in which staff read a decision: on the pages, over FHIR and in the terminal."""

from askless.calibrations.loaded import LoadedCalibration
from askless.sessions.decisions import build_decision_view, get_score_title
from askless.sessions.models import ReviewReason, Session, Status
from askless.sessions.schemas import SessionResult, SessionScore
from askless_engines.data.instrument import localize_text
from askless_engines.runtime.estimates import Estimate
from askless_engines.runtime.results import Result

REVIEW_REASON_TEXTS: dict[ReviewReason, str] = {
    "alert": "An answer raised an alert.",
    "alert_item_declined": "The patient declined a question that can raise an alert.",
    "alert_item_unanswered": "The patient stopped before a question that can raise an alert.",
    "undetermined": "The answers do not settle the result.",
}
RESULT_LABELS: dict[Result | None, str] = {
    "eligible": "Screen positive",
    "not_eligible": "Screen negative",
    "undetermined": "Undetermined",
    None: "Completed",  # a target that only estimates
}
_NO_RESULT_TEXTS: dict[Status, str] = {
    "in_progress": "The patient has not finished.",
    "expired": "The session was left idle and expired without a result.",
    "voided": "The session was voided, so it has no result.",
}
_REASON_CLAUSES = {
    "certain": ", and no further answer could change the result.",
    "confident": ", but further answers were very unlikely to change the result.",
    "max_items": ". The session reached the most questions that it may ask.",
    "declined": ", depending on the questions that the patient declined.",
}
_PRECISION_CLAUSE = ". Further answers would have added little to the estimate."


def format_score(score: float) -> str:
    """Format `score` with at most two decimals."""
    return f"{round(score, 2):z.12g}"


def format_score_name(calibration: LoadedCalibration, score_id: str) -> str:
    """Return the instrument's title, followed by the score's if it has several."""
    title = localize_text(calibration.instrument.title)
    if len(calibration.scores) == 1:
        return title
    return f"{title}: {get_score_title(calibration.scores[score_id])}"


def format_result(result: SessionResult) -> str:
    label = RESULT_LABELS[result.result]
    return f"{label}: {result.band_label}" if result.band_label else label


def describe_estimate(estimate: Estimate) -> str:
    return f"{_format_value(estimate)} (95% interval {_format_interval(estimate)})"


def list_score_facts(score: SessionScore) -> dict[str, str]:
    """Return what is known of `score`, by label. An estimate is always labelled as one."""
    facts = {}
    if score.score is not None:
        facts["Score"] = format_score(score.score)
    if score.severity:
        facts["Severity"] = " · ".join(filter(None, (score.severity, score.localized_severity)))
    if estimate := select_estimate(score):
        facts[get_estimate_label(estimate)] = _format_value(estimate)
        facts["95% interval"] = _format_interval(estimate)
    if score.score is None:
        facts["Possible full score"] = _format_range(*score.score_range)
    if score.prorated_score is not None:
        facts["Prorated score"] = format_score(score.prorated_score)
    return facts


def summarize_score(score: SessionScore) -> str:
    """Return the score, else its estimate, else its range, with its severity, for a list."""
    parts = [] if score.score is None else [f"Score {format_score(score.score)}"]
    if estimate := select_estimate(score):
        parts.append(f"{get_estimate_label(estimate)} {_format_value(estimate)}")
    parts = parts or [f"Score from {_format_range(*score.score_range)}"]
    return " · ".join(filter(None, [*parts, score.severity]))


def explain_result(session: Session, calibration: LoadedCalibration) -> str:
    """Return a sentence for each target that tells a clinician why the session stopped."""
    if (decision := build_decision_view(session, calibration)) is None:
        return _NO_RESULT_TEXTS[session.status]
    if len(decision.scores) == 1:
        return explain_target(decision, calibration)
    return " ".join(
        f"{result.title}: {explain_target(result, calibration)}" for result in decision.results
    )


def explain_target(result: SessionResult, calibration: LoadedCalibration) -> str:
    """Return a sentence that says why a session stopped asking about one target."""
    is_outcome = calibration.targets[result.score_id].outcome is not None
    if is_outcome and result.result != "undetermined":
        return "The answers given were weighed against those of people whose outcome is known."
    if result.score is not None:
        # With a gate, or several scores, an exact score need not rest on every question.
        is_plain = not calibration.gates and len(calibration.scores) == 1
        basis = "Every scored question" + ("" if is_plain else " that applies")
        return f"{basis} was answered, and the score is {format_score(result.score)}."
    is_precise = result.result is None and result.reason not in ("max_items", "declined")
    clause = _PRECISION_CLAUSE if is_precise else _REASON_CLAUSES[result.reason]
    return f"The full score could be anything from {_format_range(*result.score_range)}{clause}"


def describe_cutoffs(result: SessionResult, calibration: LoadedCalibration) -> str:
    """Return which scores screen positive, and how many cutoffs an unnamed band reaches."""
    target = calibration.targets[result.score_id]
    if not (cutoffs := target.cutoffs):
        return ""
    text = f"A score of {target.describe_cutoff(cutoffs[0])} screens positive."
    if len(cutoffs) == 1 or result.band_label:
        return text
    listed = ", ".join(f"{each:.12g}" for each in cutoffs)
    if result.band is None:
        return f"{text} The answers do not settle which of the cutoffs {listed} are reached."
    return f"{text} The answers reach {result.band} of the cutoffs {listed}."


def select_estimate(score: SessionScore) -> Estimate | None:
    """Return the estimate, unless it only repeats an exact score."""
    estimate = score.estimate
    is_redundant = estimate and estimate.metric == "sum" and score.score is not None
    return None if is_redundant else estimate


def get_estimate_label(estimate: Estimate) -> str:
    return "Estimated T-score" if estimate.metric == "t_score" else "Estimated score"


def _format_value(estimate: Estimate) -> str:
    """Format the value as precisely as its limits, so that it never rounds past one."""
    is_fractional = estimate.metric == "sum" and any(limit % 1 for limit in estimate.interval)
    return f"{estimate.value:z.{2 if is_fractional else 1}f}"


def _format_interval(estimate: Estimate) -> str:
    low, high = estimate.interval
    # The limits of a sum are possible scores, which keep their decimals.
    decimals = 2 if estimate.metric == "sum" else 1
    return _format_range(round(low, decimals), round(high, decimals))


def _format_range(low: float, high: float) -> str:
    return f"{format_score(low)} to {format_score(high)}"
