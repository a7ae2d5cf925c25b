"""The rows and items from which correlations between items are estimated."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from askless_engines.core.arrays import UNASKED, Answers, Floats, Ints
from askless_engines.data.instrument import Item
from askless_engines.data.responses import Responses
from askless_engines.stats.splits import sample_row_per_respondent

MIN_RESPONDENTS = 30
MIN_ITEMS = 2


@dataclass(frozen=True, eq=False)
class OrdinalSample:
    """One row per respondent, in random order, without the constant items.

    Attributes:
        levels: Shape (respondents, items). The rank of each answer's score among the item's
            observed scores, or `UNASKED`.
        level_scores: For each item, the score of each level, in ascending order.
    """

    items: tuple[Item, ...]
    levels: Answers
    level_scores: tuple[Floats, ...]

    @classmethod
    def from_responses(cls, responses: Responses, seed: int) -> Self:
        """Sample one non-empty, non-adaptive row per respondent, and rank its answers."""
        # An adaptive session selects items by earlier answers, which biases correlations.
        if responses.adaptive is not None:
            responses = responses.take(~responses.adaptive)
        responses = responses.take(np.flatnonzero((responses.answers >= 0).any(axis=1)))
        rows = sample_row_per_respondent(responses.respondent_indices, seed)
        # An answer behind a closed gate does not count. Its item is analyzed where it is asked.
        answers = responses.scoring.gates.blank_disabled_items(responses.answers)
        shuffled_answers = answers[np.random.default_rng(seed).permutation(rows)]

        items, columns, level_scores = [], [], []
        for item, answers in zip(responses.instrument.items, shuffled_answers.T, strict=True):
            option_scores = np.array(item.model_copy(update={"scored": True}).scores, dtype=float)
            observed_options = np.flatnonzero(np.bincount(answers[answers >= 0]))
            observed_scores = np.unique(option_scores[observed_options])
            if len(observed_scores) > 1:
                items.append(item)
                columns.append(recode_answers(answers, observed_scores.searchsorted(option_scores)))
                level_scores.append(observed_scores)
        levels = np.array(columns, dtype=np.int8).reshape(len(items), len(rows)).T
        return cls(tuple(items), levels, tuple(level_scores))

    def __len__(self) -> int:
        return len(self.levels)

    @property
    def is_large_enough(self) -> bool:
        """Whether there are enough items and respondents to analyze."""
        return len(self.items) >= MIN_ITEMS and len(self) >= MIN_RESPONDENTS

    def select_scored_items(self) -> Self:
        """Return the sample of the items that count toward the sum score."""
        return self._select_items([index for index, item in enumerate(self.items) if item.scored])

    def select_scale(self, item_ids: tuple[str, ...]) -> Self:
        """Return the sample of a scale's scored items, or of all its items if none is scored."""
        indices = [index for index, item in enumerate(self.items) if item.id in item_ids]
        scale = self._select_items(indices)
        return scale.select_scored_items() if any(item.scored for item in scale.items) else scale

    def get_scores(self, rows: slice) -> Floats:
        """Return the item scores of `rows`, with shape (rows, items) and NaN where missing."""
        # `UNASKED` is -1, so it indexes the appended NaN.
        columns = [
            np.append(scores, np.nan)[levels]
            for scores, levels in zip(self.level_scores, self.levels[rows].T, strict=True)
        ]
        return np.column_stack(columns)

    def _select_items(self, indices: list[int]) -> Self:
        """Return the sample of these items, without the respondents who answered none of them."""
        levels = self.levels[:, indices]
        return type(self)(
            items=tuple(self.items[index] for index in indices),
            levels=levels[(levels >= 0).any(axis=1)],
            level_scores=tuple(self.level_scores[index] for index in indices),
        )


def recode_answers(answers: Answers, codes: Ints) -> Answers:
    """Replace each answer `a` by `codes[a]`, and each missing answer by `UNASKED`."""
    # `UNASKED` and `DECLINED` are -1 and -2, so they index the two appended entries.
    return np.append(codes, [UNASKED, UNASKED]).astype(np.int8)[answers]
