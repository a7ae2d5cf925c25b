"""The predictors of a tree: sets of items, scored as percent of the maximum possible (POMP)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from askless_engines.builtin.tree.schema import Unit
from askless_engines.core.arrays import DECLINED, UNASKED, Answers, Floats
from askless_engines.core.errors import InputError
from askless_engines.data.instrument import Instrument, Item

ItemSet = tuple[int, ...]  # Item indices in the instrument.

# Rounding makes equal means compare as equal, regardless of the answers that produced them.
_SCORE_DECIMALS = 9


def build_item_sets(instrument: Instrument, unit: Unit) -> list[ItemSet]:
    """Return one set per item, or one per scale.

    With `scales`, an item that is unscored or has no scale forms a set of its own.

    Raises:
        InputError: If `unit` is `scales` and no scale has two scored items.
    """
    if unit not in list_available_units(instrument):
        raise InputError(
            "no_scales",
            f"Instrument {instrument.id} has no scale of two or more scored items. "
            "Give its items a `scale`, or set `unit` to `items`.",
        )
    if unit == "scales":
        return _group_by_scale(instrument)
    return [(index,) for index in range(len(instrument.items))]


def list_available_units(instrument: Instrument) -> tuple[Unit, ...]:
    """Return the values of the `unit` option that `instrument` supports."""
    has_scales = any(len(item_set) > 1 for item_set in _group_by_scale(instrument))
    return ("items", "scales") if has_scales else ("items",)


def compute_pomp_scores(item: Item) -> Floats:
    """Rescale the option scores to [0, 100]. An unscored item can still predict, by its values."""
    scores = np.array(item.scores if item.scored else item.values)
    return np.asarray(100 * (scores - scores.min()) / np.ptp(scores))


@dataclass(frozen=True, eq=False)
class ItemSetScorer:
    """Scores each item set as the mean POMP score of its answered items.

    Attributes:
        item_sets: The sets to score.
        option_scores: For each item, the POMP score of each option. Two NaNs follow, which the
            negative codes `DECLINED` and `UNASKED` index.
    """

    item_sets: Sequence[ItemSet]
    option_scores: list[Floats]

    @classmethod
    def from_instrument(cls, instrument: Instrument, item_sets: Sequence[ItemSet]) -> Self:
        """Precompute the option scores of every item."""
        option_scores = [
            np.append(compute_pomp_scores(item), [np.nan, np.nan]) for item in instrument.items
        ]
        return cls(item_sets, option_scores)

    def compute_scores(self, answers: Answers) -> Floats:
        """Score sessions in progress, shape (row_count, set_count).

        A score is NaN while any item of its set is unasked, or if more than half are declined.
        """
        scores = np.empty((len(answers), len(self.item_sets)), order="F")
        for column, item_set in enumerate(self.item_sets):
            scores[:, column] = self._score_item_set(answers, item_set)
        return scores.round(_SCORE_DECIMALS, out=scores)

    def compute_final_scores(self, answers: Answers) -> Floats:
        """Score finished rows, treating every unasked item as declined."""
        return self.compute_scores(np.where(answers == UNASKED, np.int8(DECLINED), answers))

    def _score_item_set(self, answers: Answers, item_set: ItemSet) -> Floats:
        if len(item_set) == 1:
            return self.option_scores[item_set[0]][answers[:, item_set[0]]]
        scores = np.array([self.option_scores[index][answers[:, index]] for index in item_set])
        answered_counts = (~np.isnan(scores)).sum(axis=0)
        is_fully_asked = (answers[:, item_set] != UNASKED).all(axis=1)
        has_score = is_fully_asked & (2 * answered_counts >= len(item_set))
        return np.asarray(np.nansum(scores, axis=0) / np.where(has_score, answered_counts, np.nan))


def _group_by_scale(instrument: Instrument) -> list[ItemSet]:
    indices_by_key: dict[str | int, list[int]] = {}
    for index, item in enumerate(instrument.items):
        key = item.scale if item.scale and item.scored else index
        indices_by_key.setdefault(key, []).append(index)
    return [tuple(indices) for indices in indices_by_key.values()]
