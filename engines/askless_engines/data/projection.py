"""Converts between a named score and the plain sum of whole points that engines work with.

In that sum more points are always worse, so no engine needs to know of decimals, means,
multipliers, direction or other scores. Whole numbers keep bounds and probabilities exact.
"""

from fractions import Fraction
from functools import cached_property
from math import ceil

import numpy as np

from askless_engines.core.arrays import DISABLED, Answers, Floats, Ints, Mask
from askless_engines.data.gates import Gates
from askless_engines.data.instrument import (
    HUNDREDTHS,
    SCORE_TOLERANCE,
    Instrument,
    Item,
    Score,
    compute_score_unit,
    normalize_number,
)
from askless_engines.data.scoring import Scoring

# A multiplier such as 100/27 is stored rounded, which would make a top score 99.99999999999999.
_DISPLAY_DECIMALS = 6


class ScoreProjection:
    """One score of an instrument, as `intercept + slope * points`."""

    def __init__(self, instrument: Instrument, score_id: str | None = None) -> None:
        self.source = instrument
        self.score: Score = instrument.get_score(score_id)
        item_ids = set(self.score.items or ())
        items = [item for item in instrument.items if item.id in item_ids]
        self._unit = compute_score_unit(items)
        self._is_reversed = (self.score.direction == "low") != (self.score.multiplier < 0)
        self.is_included: Mask = np.array([item.id in item_ids for item in instrument.items], bool)
        self.points = [
            self._convert_item(item) if is_included else (0,) * len(item.options)
            for item, is_included in zip(instrument.items, self.is_included, strict=True)
        ]
        """For each item, the points of each option."""
        divisor = max(len(items), 1) if self.score.method == "mean" else 1
        scale = Fraction(str(self.score.multiplier)) * Fraction(self._unit, HUNDREDTHS) / divisor
        self.slope = -scale if self._is_reversed else scale
        self.intercept = Fraction(str(self.score.offset))
        if self._is_reversed:
            pairs = zip(self.points, self.is_included, strict=True)
            self.intercept += scale * sum(min(each) + max(each) for each, keep in pairs if keep)

    @cached_property
    def gates(self) -> Gates:
        return Gates(self.source)

    @property
    def is_identity(self) -> bool:
        """Whether a sum of points is the score itself."""
        return self.slope == 1 and self.intercept == 0

    @cached_property
    def instrument(self) -> Instrument:
        """The same items without conditions, scored so that their plain sum is the points."""
        items = map(_rescore_item, self.source.items, self.points, self.is_included.tolist())
        return self.source.model_copy(update={"items": tuple(items), "scores": ()})

    @cached_property
    def unanswered_bounds(self) -> tuple[Ints, Ints]:
        """What each unanswered item adds to the fewest and to the most points possible."""
        return self.gates.compute_unanswered_bounds(self.points)

    @cached_property
    def score_range(self) -> tuple[float, float]:
        """The lowest and highest score possible."""
        low_terms, high_terms = self.unanswered_bounds
        return self.to_score_range(int(low_terms.sum()), int(high_terms.sum()))

    def compute_point_bounds(self, marked: Answers) -> tuple[int, int]:
        """Compute the fewest and most points still possible for a row of `Gates.mark_items`."""
        options = np.where(marked == DISABLED, self.gates.lowest_options, marked)
        known = sum(
            self.points[index][option] for index, option in enumerate(options) if option >= 0
        )
        low_terms, high_terms = self.unanswered_bounds
        return known + int(low_terms[options < 0].sum()), known + int(high_terms[options < 0].sum())

    def compute_points(self, answers: Answers) -> Ints:
        """Compute each row's sum of points. For an incomplete row, this is a lower bound."""
        filled = self.gates.fill_answers(answers)
        return Scoring.from_instrument(self.instrument).compute_totals(filled)

    def to_score(self, points: float | Fraction) -> float:
        """Convert a sum of points to the score. A whole number is returned as an int."""
        # Exact, as with fractions, which would take a sixth of a step's time.
        intercept, slope, divisor = self._integer_coefficients
        numerator, denominator = points.as_integer_ratio()
        score = (intercept * denominator + slope * numerator) / (divisor * denominator)
        if score.is_integer():
            return int(score)
        rounded = round(score, _DISPLAY_DECIMALS)
        return normalize_number(rounded if abs(score - rounded) < SCORE_TOLERANCE else score)

    def to_scores(self, points: Ints | Floats) -> Floats:
        return float(self.intercept) + float(self.slope) * points.astype(np.float64)

    def to_score_range(self, min_points: float, max_points: float) -> tuple[float, float]:
        """Convert a range of points to the lowest and highest score."""
        first, second = self.to_score(min_points), self.to_score(max_points)
        return min(first, second), max(first, second)

    def to_min_points(self, cutoff: float) -> int:
        """Return the fewest points that reach `cutoff`."""
        distance = (Fraction(str(cutoff)) - self.intercept) / self.slope
        return ceil(distance - Fraction(SCORE_TOLERANCE) / abs(self.slope))

    @cached_property
    def _integer_coefficients(self) -> tuple[int, int, int]:
        """The numerators of `intercept` and `slope`, and their common denominator."""
        divisor = self.intercept.denominator * self.slope.denominator
        return int(self.intercept * divisor), int(self.slope * divisor), divisor

    def _convert_item(self, item: Item) -> tuple[int, ...]:
        points = tuple(round(score * HUNDREDTHS) // self._unit for score in item.scores)
        reversal_sum = min(points) + max(points)
        return tuple(reversal_sum - each for each in points) if self._is_reversed else points


def _rescore_item(item: Item, points: tuple[int, ...], is_included: bool) -> Item:
    updates: dict[str, object] = {"scored": is_included, "enable_when": None}
    if is_included and points != item.scores:
        pairs = zip(item.options, points, strict=True)
        updates["options"] = tuple(
            each.model_copy(update={"score": score}) for each, score in pairs
        )
    return item.model_copy(update=updates)
