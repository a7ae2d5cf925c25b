"""Vectorized sum scores of answer arrays, in whole points."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from askless_engines.core.arrays import BLOCKED, Answers, Floats, Ints, Mask
from askless_engines.data.gates import Gates
from askless_engines.data.instrument import HUNDREDTHS, Instrument, compute_score_unit

_CELLS_PER_BLOCK = 2**16


@dataclass(frozen=True, eq=False)
class Scoring:
    """The option scores of all scored items, in arrays whose first axis is the item.

    Decimal scores are scaled to whole numbers. For a named score, see `ScoreProjection`.
    """

    scores: Ints
    """Shape (item_count, max_option_count), padded with zeros."""
    option_counts: Ints
    min_scores: Ints
    max_scores: Ints
    gates: Gates

    @classmethod
    def from_instrument(cls, instrument: Instrument) -> Self:
        scale = HUNDREDTHS // compute_score_unit(instrument.items)
        rows = [[round(score * scale) for score in item.scores] for item in instrument.items]
        scores = np.zeros((len(rows), max(map(len, rows), default=1)), dtype=np.int64)
        for index, row in enumerate(rows):
            scores[index, : len(row)] = row
        return cls(
            scores=scores,
            option_counts=np.fromiter(map(len, rows), np.int64),
            min_scores=np.fromiter(map(min, rows), np.int64),
            max_scores=np.fromiter(map(max, rows), np.int64),
            gates=Gates(instrument),
        )

    @property
    def is_scored(self) -> Mask:
        """Whether each item can change the sum score."""
        return self.max_scores > self.min_scores

    def check_option_counts(self, option_counts: Sequence[int]) -> None:
        """Raise `ValueError` unless a stored model's `option_counts` are the instrument's."""
        if (expected := self.option_counts.tolist()) != list(option_counts):
            raise ValueError(
                f"the model must have the instrument's option counts {expected}, "
                f"got {list(option_counts)}"
            )

    def get_item_scores(self, answers: Answers) -> Floats:
        """Return each answer's score, or NaN where there is none, in the shape of `answers`."""
        answers = self.gates.fill_answers(answers)
        scores = self.scores[np.arange(len(self.scores)), np.maximum(answers, 0)]
        return np.where(answers >= 0, scores, np.nan)

    def compute_bounds(self, answers: Answers) -> tuple[Ints, Ints]:
        """Return the minimum and maximum full score that each row can still reach."""
        minimum = self._sum_scores(answers, self.min_scores)
        maximum = self._sum_scores(answers, self.max_scores)
        return minimum, maximum

    def get_complete_mask(self, answers: Answers) -> Mask:
        """Return whether each row answers every enabled item that can change the sum score."""
        answers = self.gates.fill_answers(answers)
        return np.asarray((answers[:, self.is_scored] >= 0).all(axis=1))

    def compute_totals(self, answers: Answers) -> Ints:
        """Return each row's sum score. For an incomplete row, this is its lower bound."""
        return self._sum_scores(answers, self.min_scores)

    def _sum_scores(self, answers: Answers, unanswered_scores: Ints) -> Ints:
        answers = self.gates.fill_answers(answers)
        # Each item's row starts with its unanswered score, once for each negative answer code.
        terms = np.hstack([unanswered_scores[:, None].repeat(-BLOCKED, axis=1), self.scores])
        offsets = np.arange(len(terms)) * terms.shape[1] - BLOCKED
        # Sum in blocks: int64 scores of all cells would take eight times the memory of `answers`.
        blocks = np.array_split(answers, 1 + answers.size // _CELLS_PER_BLOCK)
        return np.concatenate([terms.take(block + offsets).sum(axis=1) for block in blocks])
