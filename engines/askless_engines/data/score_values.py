"""The value of each score of an instrument, for one respondent's answers."""

from collections.abc import Mapping
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from askless_engines.core.arrays import BLOCKED, DECLINED, DISABLED, UNASKED, Answers
from askless_engines.data.gates import Gates
from askless_engines.data.instrument import Band, Instrument
from askless_engines.data.projection import ScoreProjection


class ScoreValue(NamedTuple):
    score_id: str
    score: float | None
    """Exact, or None while `score_range` holds more than one value."""
    score_range: tuple[float, float]
    """The lowest and highest score still possible."""
    prorated_score: float | None
    """For a finished form with from one to `max_missing` declined items."""
    band: Band | None
    """The band that holds all of `score_range`."""


class Scorer:
    """Evaluates an instrument's scores. Keep one to evaluate many respondents."""

    def __init__(self, instrument: Instrument) -> None:
        self._items = instrument.items
        self._gates = Gates(instrument)
        self._projections = [
            ScoreProjection(instrument, score.id) for score in instrument.resolved_scores
        ]

    def evaluate_scores(self, values: Mapping[str, int | None]) -> tuple[ScoreValue, ...]:
        """Evaluate each score, from option values by item id. None declines an item.

        An answer to an item that is not enabled is ignored.
        """
        row = np.full((1, len(self._items)), UNASKED, np.int8)
        for index, item in enumerate(self._items):
            if item.id in values:
                value = values[item.id]
                row[0, index] = DECLINED if value is None else item.values.index(value)
        marked = self._gates.mark_items(row)[0]
        return tuple(_evaluate_score(projection, marked) for projection in self._projections)


def _evaluate_score(projection: ScoreProjection, marked: Answers) -> ScoreValue:
    low, high = projection.to_score_range(*projection.compute_point_bounds(marked))
    return ScoreValue(
        score_id=projection.score.id,
        score=low if low == high else None,
        score_range=(low, high),
        prorated_score=None if low == high else _prorate_score(projection, marked),
        band=projection.score.find_band(low, high),
    )


def _prorate_score(projection: ScoreProjection, marked: Answers) -> float | None:
    """Give the missing items the same fraction of their range as the answered ones have of theirs.

    Where all items have one range, this is the usual mean of the answered items.
    """
    indices = np.flatnonzero(projection.is_included)
    missing_count = np.isin(marked[indices], (DECLINED, BLOCKED)).sum()
    if missing_count > projection.score.max_missing or (marked[indices] == UNASKED).any():
        return None
    options = np.where(marked == DISABLED, projection.gates.lowest_options, marked)
    minimum = span = answered_points = answered_span = 0
    for index in indices:
        points = projection.points[index]
        minimum, span = minimum + min(points), span + max(points) - min(points)
        if options[index] >= 0:
            answered_points += points[options[index]] - min(points)
            answered_span += max(points) - min(points)
    if not answered_span:
        return None
    return projection.to_score(minimum + Fraction(span * answered_points, answered_span))
