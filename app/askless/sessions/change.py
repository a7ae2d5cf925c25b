"""The change between two measurements of a score. Nothing here does I/O.

A measurement is the range of full scores that its answers allow. A conclusion is stated only if
it holds for every pair of scores in the two ranges, so an estimate never supports one.
"""

from typing import Literal

from askless.instruments.loinc import get_score_code
from askless.sessions.decisions import ScoreRange
from askless_engines.data.instrument import DEFAULT_SCORE_ID, SCORE_TOLERANCE, Instrument, Score

Change = Literal["improved", "deteriorated", "unchanged", "uncertain"]
Finding = Literal["yes", "no", "uncertain"]

MIN_BASELINE_SCORE = 10
REMISSION_LIMIT = 5
RESPONSE_FRACTION = 0.5
# Response and remission are defined for the total scores of the PHQ-9 and the GAD-7 only.
_INSTRUMENTS_WITH_CRITERIA = ("phq9", "gad7")
_LOINC_CODES_WITH_CRITERIA = ("44261-6", "70274-6")


def classify_change(score: Score, earlier: ScoreRange, later: ScoreRange) -> Change | None:
    """Compare the difference with the score's `reliable_change`, or return None if it has none."""
    if score.reliable_change is None:
        return None
    if score.direction == "low":
        earlier, later = later, earlier
    min_improvement, max_improvement = earlier[0] - later[1], earlier[1] - later[0]
    threshold = score.reliable_change - SCORE_TOLERANCE
    if min_improvement >= threshold:
        return "improved"
    if max_improvement <= -threshold:
        return "deteriorated"
    if min_improvement > -threshold and max_improvement < threshold:
        return "unchanged"
    return "uncertain"


def has_response_criteria(instrument: Instrument, score: Score) -> bool:
    is_builtin = instrument.id in _INSTRUMENTS_WITH_CRITERIA and score.id == DEFAULT_SCORE_ID
    return is_builtin or get_score_code(instrument, score) in _LOINC_CODES_WITH_CRITERIA


def classify_response(baseline: ScoreRange, later: ScoreRange) -> Finding | None:
    """Return whether the score fell by half or more, or None if the baseline is too low."""
    is_certain = later[1] <= baseline[0] * RESPONSE_FRACTION
    return _classify_finding(baseline, is_certain, later[0] <= baseline[1] * RESPONSE_FRACTION)


def classify_remission(baseline: ScoreRange, later: ScoreRange) -> Finding | None:
    """Return whether the score is under `REMISSION_LIMIT`, or None if the baseline is too low."""
    return _classify_finding(baseline, later[1] < REMISSION_LIMIT, later[0] < REMISSION_LIMIT)


def _classify_finding(baseline: ScoreRange, is_certain: bool, is_possible: bool) -> Finding | None:
    if baseline[1] < MIN_BASELINE_SCORE:
        return None
    if baseline[0] < MIN_BASELINE_SCORE or is_certain != is_possible:
        return "uncertain"
    return "yes" if is_certain else "no"
