"""The quantities of a state that are sums over its items, from one look-up table."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from askless_engines.core.arrays import BLOCKED, DECLINED, DISABLED, UNASKED, Answers, Ints, Mask
from askless_engines.data.instrument import Instrument, Item
from askless_engines.data.projection import ScoreProjection


class SessionCounters(NamedTuple):
    """Numbers of items in each state. An item that is disabled or blocked counts in none."""

    answered: Ints
    declined: Ints
    alerts: Ints
    unasked: Ints
    unasked_required: Ints


class ScoreCounters(NamedTuple):
    """The bounds of one score's points in each state, and its items that can still narrow them."""

    min_points: Ints
    max_points: Ints
    unasked_scored: Ints


class CounterTable:
    """Holds a row of terms for each answer code of each item."""

    def __init__(
        self, instrument: Instrument, is_required: Mask, projections: Sequence[ScoreProjection]
    ) -> None:
        tables = [
            np.column_stack(
                [
                    *_build_session_terms(item, bool(is_required[index])),
                    *(term for each in projections for term in _build_score_terms(each, index)),
                ]
            )
            for index, item in enumerate(instrument.items)
        ]
        # Each item's terms are stored relative to its first option's, so their sums fit in int32.
        first_options = [table[-BLOCKED] for table in tables]
        self._base: Ints = np.sum(first_options, axis=0)
        relative_tables = list(map(np.subtract, tables, first_options))
        max_sum = sum(np.abs(table).max() for table in relative_tables)
        dtype = np.int16 if max_sum <= np.iinfo(np.int16).max else np.int32
        self._table = np.concatenate(relative_tables, dtype=dtype)
        self._offsets = np.cumsum([0, *map(len, tables[:-1])])[:, None] - BLOCKED

    def sum_counters(self, marked: Answers) -> tuple[SessionCounters, list[ScoreCounters]]:
        """Sum the terms of each row of `Gates.mark_items`, for the session and for each score."""
        # With the items first, NumPy adds whole rows of terms at a time.
        terms = self._table.take(np.ascontiguousarray(marked.T) + self._offsets, axis=0)
        totals = (np.add.reduce(terms, axis=0, dtype=terms.dtype) + self._base).T
        start, width = len(SessionCounters._fields), len(ScoreCounters._fields)
        scores = [totals[index : index + width] for index in range(start, len(totals), width)]
        return SessionCounters._make(totals[:start]), list(map(ScoreCounters._make, scores))


def _build_session_terms(item: Item, is_required: bool) -> SessionCounters:
    codes = np.arange(BLOCKED, len(item.options))
    alerting_codes = [item.values.index(value) for value in item.alert_values]
    return SessionCounters(
        answered=(codes >= 0).astype(np.int64),
        declined=(codes == DECLINED).astype(np.int64),
        alerts=(codes[:, None] == alerting_codes).sum(axis=1),
        unasked=(codes == UNASKED).astype(np.int64),
        unasked_required=(codes == UNASKED) * int(is_required),
    )


def _build_score_terms(projection: ScoreProjection, index: int) -> ScoreCounters:
    points = np.array(projection.points[index])
    codes = np.arange(BLOCKED, len(points))
    options = np.where(codes == DISABLED, projection.gates.lowest_options[index], codes)
    known_points = points[np.maximum(options, 0)]
    low_terms, high_terms = projection.unanswered_bounds
    return ScoreCounters(
        min_points=np.where(options >= 0, known_points, low_terms[index]),
        max_points=np.where(options >= 0, known_points, high_terms[index]),
        unasked_scored=(codes == UNASKED) * int(np.ptp(points) > 0),
    )
