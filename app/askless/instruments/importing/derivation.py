"""Derive a score from a formula by evaluating it, and verify that the score reproduces it.

A score is `offset + multiplier * sum(option scores)`, so changing one answer at a time reveals
every option's score. A formula of any other form fails the verification.
"""

import math
import time
from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from typing import NamedTuple

from pydantic import ValidationError

from askless.instruments.importing.building import sanitize_id
from askless.instruments.importing.formulas import (
    Answers,
    Formula,
    FormulaError,
    Result,
    drop_disabled_answers,
    generate_samples,
)
from askless_engines.data.instrument import DEFAULT_SCORE_ID, Instrument, Item, Score
from askless_engines.data.score_values import Scorer

MAX_CPU_SECONDS = 120  # for all the formulas of a form
_TOLERANCE = 1e-8
_MAX_DENOMINATOR = 10**6

OptionScores = Mapping[str, tuple[float, ...]]  # by item id, in the order of the item's options


class Effects(NamedTuple):
    """How a formula's value changes with each answer."""

    increments: OptionScores
    """For each item that matters: how much more each option gives than its lowest does."""
    lowest_answers: Answers
    minimum: float
    """The value for `lowest_answers`."""


class DerivedScore(NamedTuple):
    score: Score
    option_scores: OptionScores
    effects: Effects


class FormulaEvaluator:
    """Evaluates formulas as the form does, with disabled items blank, until a deadline."""

    def __init__(self, items: Sequence[Item], deadline: float) -> None:
        self.items = items
        self.filled_names: set[str] = set()
        """The formulas that are blank behind a closed gate, where the score has a value."""
        self._deadline = deadline
        self._conditions = {item.id: item.enable_when for item in items}

    def evaluate_formula(
        self, formula: Formula, answers: Answers, lowest_answers: Answers
    ) -> Result:
        """Evaluate `formula`. If disabled items make it blank, they get `lowest_answers`."""
        if time.process_time() > self._deadline:
            raise FormulaError(f"the form's formulas take over {MAX_CPU_SECONDS} seconds to check")
        enabled = drop_disabled_answers(self.items, answers)
        result = formula.evaluate(enabled)
        if result is None and len(enabled) < len(answers):
            self.filled_names.add(formula.name)
            return formula.evaluate({**lowest_answers, **enabled})
        return result

    def evaluate_number(self, formula: Formula, answers: Answers, lowest_answers: Answers) -> float:
        result = self.evaluate_formula(formula, answers, lowest_answers)
        if result is None or isinstance(result, str) or not math.isfinite(result):
            raise FormulaError("it is not a number for every set of answers")
        return result

    def open_gates(self, item_id: str, answers: Answers) -> dict[str, int]:
        """Return `answers`, changed so that the item is enabled."""
        opened = dict(answers)
        while condition := self._conditions[item_id]:
            item_id = condition.item
            opened[item_id] = condition.values[0]
        return opened

    def generate_samples(self, formula: Formula, effects: Effects) -> Iterator[Answers]:
        """Yield answers near the lowest total, the highest, and the first or last options."""
        highest = dict(effects.lowest_answers)
        for item in self.items:
            if increments := effects.increments.get(item.id):
                highest[item.id] = item.values[increments.index(max(increments))]
        opened = highest | {each.item: each.values[0] for each in self._conditions.values() if each}
        columns = ({item.id: item.values[index] for item in self.items} for index in (0, -1))
        baselines = [effects.lowest_answers, highest, opened, *columns]
        return generate_samples(self.items, baselines, formula.sample_count)


def measure_effects(evaluator: FormulaEvaluator, formula: Formula) -> Effects:
    """Evaluate `formula` for each option of each item, with the other answers constant."""
    answers = {item.id: item.values[0] for item in evaluator.items}
    increments = {}
    # In reverse, so that the items behind a gate are at their lowest while the gate varies.
    for item in reversed(evaluator.items):
        opened = evaluator.open_gates(item.id, answers)
        results = [
            evaluator.evaluate_number(formula, opened | {item.id: value}, answers)
            for value in item.values
        ]
        minimum = min(results)
        answers[item.id] = item.values[results.index(minimum)]
        if max(results) - minimum > _TOLERANCE:
            increments[item.id] = tuple(result - minimum for result in results)
    if not increments:
        raise FormulaError("it is not a sum or mean of scores for the items' options")
    minimum = evaluator.evaluate_number(formula, answers, answers)
    return Effects(dict(reversed(increments.items())), answers, minimum)


def derive_score(
    evaluator: FormulaEvaluator, formula: Formula, effects: Effects, fixed_scores: OptionScores
) -> DerivedScore:
    """Return the score that equals `formula`, or raise `FormulaError`.

    Args:
        fixed_scores: Those that other scores already use. An option has one score in all of them.
    """
    items = [item for item in evaluator.items if item.id in effects.increments]
    multiplier = _choose_multiplier(items, effects, fixed_scores)
    candidates = []
    for keeps_codes in (True, False):
        scores = {
            item.id: _scale_increments(item, effects, multiplier, fixed_scores, keeps_codes)
            for item in items
        }
        lowest_sum = sum(
            scores[item.id][item.values.index(effects.lowest_answers[item.id])] for item in items
        )
        candidates.append((_to_fraction(effects.minimum - multiplier * lowest_sum), scores))
    offset, option_scores = min(candidates, key=lambda candidate: candidate[0] != 0)
    is_mean = _is_mean(multiplier, len(items))
    try:
        score = Score(
            id=sanitize_id(formula.name) or DEFAULT_SCORE_ID,
            title=formula.title,
            items=tuple(option_scores),
            method="mean" if is_mean else "sum",
            multiplier=float(multiplier * len(items) if is_mean else multiplier),
            offset=float(offset),
        )
        scorer = build_scorer(evaluator.items, score, option_scores)
    except ValidationError as error:
        cause = error.errors(include_input=False)[0]["msg"].removeprefix("Value error, ")
        raise FormulaError(f"it exceeds a limit of instruments ({cause})") from None
    _verify_score(evaluator, formula, effects, scorer)
    return DerivedScore(score, option_scores, effects)


def apply_option_scores(items: Sequence[Item], option_scores: OptionScores) -> list[Item]:
    """Return `items`, of which only those in `option_scores` are scored."""
    return [_apply_scores(item, option_scores.get(item.id)) for item in items]


def build_scorer(items: Sequence[Item], score: Score, option_scores: OptionScores) -> Scorer:
    scored_items = [item.model_dump() for item in apply_option_scores(items, option_scores)]
    fields = {"id": score.id, "title": score.id, "items": scored_items, "scores": [score]}
    return Scorer(Instrument.model_validate(fields))


def is_close(first: float, second: float) -> bool:
    return math.isclose(first, second, abs_tol=_TOLERANCE)


def _verify_score(
    evaluator: FormulaEvaluator, formula: Formula, effects: Effects, scorer: Scorer
) -> None:
    for answers in evaluator.generate_samples(formula, effects):
        expected = evaluator.evaluate_number(formula, answers, effects.lowest_answers)
        actual = scorer.evaluate_scores(answers)[0].score
        if actual is None or not is_close(actual, expected):
            raise FormulaError("it is not a sum or mean of scores for the items' options")


def _choose_multiplier(
    items: Sequence[Item], effects: Effects, fixed_scores: OptionScores
) -> Fraction:
    """Choose the multiplier that leaves the options' scores closest to the form's own codes."""
    if shared_id := next((item.id for item in items if item.id in fixed_scores), None):
        return _compute_slope(fixed_scores[shared_id], effects.increments[shared_id]) or Fraction(1)
    slopes = {abs(_compute_slope(item.scores, effects.increments[item.id])) for item in items}
    if len(slopes) == 1 and 0 not in slopes:
        return slopes.pop()
    fractions = {_to_fraction(each) for item in items for each in effects.increments[item.id]}
    divisor = Fraction(
        math.gcd(*(each.numerator for each in fractions)),
        math.lcm(*(each.denominator for each in fractions)),
    )
    return Fraction(1) if _has_two_decimals(divisor) and divisor * len(items) != 1 else divisor


def _compute_slope(scores: Sequence[float], increments: Sequence[float]) -> Fraction:
    """Compute the slope of `increments` against `scores`, or 0 if they are not on a line."""
    pairs = list(zip(scores, increments, strict=True))
    (low, at_low), (high, at_high) = min(pairs), max(pairs)
    slope = (at_high - at_low) / (high - low) if high > low else 0
    is_linear = all(is_close(at_low + slope * (score - low), each) for score, each in pairs)
    return _to_fraction(slope if is_linear else 0)


def _scale_increments(
    item: Item,
    effects: Effects,
    multiplier: Fraction,
    fixed_scores: OptionScores,
    keeps_codes: bool,
) -> tuple[float, ...]:
    """Return the item's option scores: from its lowest code if `keeps_codes`, else from 0."""
    increments = effects.increments[item.id]
    if fixed := fixed_scores.get(item.id):
        if _compute_slope(fixed, increments) != multiplier:
            raise FormulaError(f"it scores {item.id!r} differently from another formula")
        return fixed
    steps = [increment / multiplier for increment in increments]
    has_code_spacing = abs(_compute_slope(item.scores, steps)) == 1
    shift = (min(item.scores) if keeps_codes and has_code_spacing else 0) - min(steps)
    return tuple(round(step + shift, 8) for step in steps)


def _is_mean(multiplier: Fraction, item_count: int) -> bool:
    product = multiplier * item_count
    is_simpler = _has_two_decimals(product) and not _has_two_decimals(multiplier)
    return item_count > 1 and (product == 1 or is_simpler)


def _has_two_decimals(number: Fraction) -> bool:
    return (number * 100).denominator == 1


def _to_fraction(number: float) -> Fraction:
    """Return the simple fraction that `number` approximates, without floating-point error."""
    return Fraction(number).limit_denominator(_MAX_DENOMINATOR)


def _apply_scores(item: Item, scores: tuple[float, ...] | None) -> Item:
    """Use explicit option scores only if neither the values nor their reversal give `scores`."""
    if scores is None:
        return item.model_copy(update={"scored": False})
    plain_options = tuple(option.model_copy(update={"score": None}) for option in item.options)
    for reverse in (False, True):
        candidate = item.model_copy(update={"options": plain_options, "reverse": reverse})
        if candidate.scores == scores:
            return candidate
    pairs = zip(item.options, scores, strict=True)
    options = tuple(option.model_copy(update={"score": score}) for option, score in pairs)
    return item.model_copy(update={"options": options})
