"""A session's decision as staff see it, with each target's result and each score's value.

Every interface takes its results and scores from here. They are plain data until a reply needs a
model, because exports and reports read too many sessions to validate each. Nothing here does I/O.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple, TypedDict

from askless.calibrations.loaded import AnswerValues, LoadedCalibration
from askless.sessions.models import ResponseLog, Session
from askless.sessions.schemas import SessionDecision
from askless_engines.config.request import Target
from askless_engines.data.instrument import DEFAULT_SCORE_ID, Score, localize_text
from askless_engines.data.score_values import ScoreValue
from askless_engines.runtime.results import Decision, Reason, Result, find_leading_index

ScoreRange = tuple[float, float]
# The JSON form of each `TargetResult`, by score id.
_StoredResults = dict[str, Mapping[str, Any]]


class ScoreFields(TypedDict):
    """The fields of a `SessionScore`."""

    score_id: str
    title: str
    score: float | None
    score_range: ScoreRange
    prorated_score: float | None
    severity: str | None
    estimate: Mapping[str, Any] | None


class ResultFields(ScoreFields):
    """The fields of a `SessionResult`."""

    result: Result | None
    band: int | None
    band_label: str | None
    probability: float | None
    reason: Reason
    is_outcome: bool


class DecisionFields(ResultFields):
    """The fields of a `SessionDecision`."""

    results: list[ResultFields]
    scores: list[ScoreFields]


class Measurement(NamedTuple):
    """The part of a score that the outcomes report counts."""

    score_range: ScoreRange
    result: Result | None


def build_decision_view(session: Session, calibration: LoadedCalibration) -> SessionDecision | None:
    """Return the decision of a completed session. No other status has one."""
    fields = build_decision_fields(session, calibration)
    return SessionDecision.model_validate(fields) if fields else None


def build_decision_fields(
    session: Session, calibration: LoadedCalibration
) -> DecisionFields | None:
    """Return what `build_decision_view` does, as plain data."""
    if session.status != "completed":
        return None
    stored = _index_results(calibration, session.stored_decision)
    language = session.requested_language or session.language
    return _describe_results(calibration, session.values, stored, language)


def describe_decision(
    calibration: LoadedCalibration, values: AnswerValues, decision: Decision
) -> SessionDecision:
    """Describe the `decision` that `values` led to, with band labels in English."""
    stored = _index_results(calibration, decision.model_dump())
    return SessionDecision.model_validate(_describe_results(calibration, values, stored, "en"))


def measure_scores(calibration: LoadedCalibration, log: ResponseLog) -> dict[str, Measurement]:
    """Return the measurement of each score of a completed session, by score id."""
    stored = _index_results(calibration, log.stored_decision)
    is_every_score_stored = len(stored) == len(calibration.scores)
    evaluated = () if is_every_score_stored else calibration.scorer.evaluate_scores(log.values)
    return _merge_measurements(stored, evaluated)


def get_score_title(score: Score) -> str:
    if score.title:
        return localize_text(score.title)
    return "Total score" if score.id == DEFAULT_SCORE_ID else score.id


def _index_results(calibration: LoadedCalibration, decision: Mapping[str, Any]) -> _StoredResults:
    """Return the results by score id. Release 0.1.0 stored its one result as the decision."""
    if results := decision.get("results"):
        return {each["score_id"]: each for each in results}
    return {next(iter(calibration.targets)): decision}


def _merge_measurements(
    stored: _StoredResults, evaluated: tuple[ScoreValue, ...]
) -> dict[str, Measurement]:
    """Take each score's range from its stored result, and from `evaluated` if it has none."""
    measurements = {each.score_id: Measurement(each.score_range, None) for each in evaluated}
    for score_id, each in stored.items():
        measurements[score_id] = Measurement(tuple(each["score_range"]), each["result"])
    return measurements


def _describe_results(
    calibration: LoadedCalibration, values: AnswerValues, stored: _StoredResults, language: str
) -> DecisionFields:
    scores = _describe_scores(calibration, values, stored)
    results: list[ResultFields] = [
        {
            **scores[score_id],
            "result": each["result"],
            "band": each["band"],
            "band_label": _get_band_label(calibration.targets[score_id], each["band"], language),
            "probability": each["probability"],
            "reason": each["reason"],
            "is_outcome": calibration.targets[score_id].outcome is not None,
        }
        for score_id, each in stored.items()
    ]
    leading = results[find_leading_index([each["result"] for each in results])]
    return {**leading, "results": results, "scores": list(scores.values())}


def _describe_scores(
    calibration: LoadedCalibration, values: AnswerValues, stored: _StoredResults
) -> dict[str, ScoreFields]:
    """Describe each score, by id. The answers are scored only for what the step did not store."""
    needs_scoring = len(stored) < len(calibration.scores) or None in values.values()
    evaluated = calibration.scorer.evaluate_scores(values) if needs_scoring else ()
    measurements = _merge_measurements(stored, evaluated)
    prorated_scores = {each.score_id: each.prorated_score for each in evaluated}
    scores: dict[str, ScoreFields] = {}
    for score_id, score in calibration.scores.items():
        lowest, highest = score_range = measurements[score_id].score_range
        band = score.find_band(lowest, highest)
        scores[score_id] = {
            "score_id": score_id,
            "title": get_score_title(score),
            "score": lowest if lowest == highest else None,
            "score_range": score_range,
            "prorated_score": prorated_scores.get(score_id),
            "severity": localize_text(band.label) if band else None,
            "estimate": stored[score_id].get("estimate") if score_id in stored else None,
        }
    return scores


def _get_band_label(target: Target, band: int | None, language: str) -> str | None:
    if band is None or not target.labels:
        return None
    return localize_text(target.labels[band], language)
