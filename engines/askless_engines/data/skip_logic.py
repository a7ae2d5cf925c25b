"""Detects skip logic in a file, such as a PHQ-9 that ends when its first two answers are low.

Here a *gate* is a prefix of the scored items whose sum decides whether the later items are asked.
Every comparison uses a one-sided 95% Clopper-Pearson limit, to allow for sampling error.
"""

from typing import NamedTuple

import numpy as np

from askless_engines.core.arrays import DISABLED, Answers, Ints, Mask
from askless_engines.data.instrument import Item
from askless_engines.data.responses import Responses, get_missing_mask
from askless_engines.report.formatting import format_percentage
from askless_engines.stats.metrics import compute_upper_limit

# An error rate can be understated by the factor by which a group is under-represented.
_MAX_COMPLETION_RATIO = 2
_MIN_ROWS_PER_OPTION = 30
# More rows than this add time, and no power that matters at the thresholds below.
_MAX_EXAMINED_ROWS = 200_000
_MAX_GATE_ITEMS = 10
# Rates of rows that have the minimum score on every item after the gate.
_MIN_CLOSED_FLOOR_RATE = 0.95
_MAX_OPEN_FLOOR_RATE = 0.5
# Rates of rows that score after a closed gate.
_MAX_LEAK_RATE = 0.1
_MAX_ZERO_GATE_LEAK_RATE = 0.05
_REMEDY = (
    "The file's rows therefore do not count as full forms. "
    "Use people who were given every item, whatever they answered."
)


class SkipLogic(NamedTuple):
    rows: Mask
    """The rows whose length may have depended on their answers."""
    cause: str
    """The evidence and the remedy, for the user."""


def detect_skip_logic(responses: Responses) -> SkipLogic | None:
    """Return the evidence of skip logic in `responses`, or None if there is none.

    Skip logic hides the scores of exactly those respondents whom a screener would stop early.
    Rows from sessions are not examined, because they record who was given the full form.
    """
    sources = responses.sources
    rows = np.ones(len(responses), bool) if sources is None else get_missing_mask(sources)
    if responses.adaptive is not None:
        rows &= ~responses.adaptive
    if responses.is_inspected:
        message = responses.skip_logic_message
        return SkipLogic(rows, message) if message else None
    cause = _detect_blank_skips(responses, rows) or _detect_filled_skips(responses, rows)
    return SkipLogic(rows, f"{cause} {_REMEDY}") if cause else None


def _detect_blank_skips(responses: Responses, rows: Mask) -> str | None:
    """Describe the item whose answer best predicts an incomplete row, if the effect is large."""
    is_complete = responses.full_form[rows]
    if is_complete.all():
        return None
    columns = zip(responses.instrument.items, responses.answers.T, strict=True)
    comparisons = (
        _compare_completion_rates(item, column[rows], is_complete)
        for item, column in columns
        if item.scored
    )
    ratio, cause = max(comparisons, default=(0.0, ""))
    return cause if ratio > _MAX_COMPLETION_RATIO else None


def _compare_completion_rates(item: Item, column: Answers, is_complete: Mask) -> tuple[float, str]:
    """Return a lower limit of the largest ratio of two options' completion rates, and a message."""
    is_answered = column >= 0
    counts = np.bincount(column[is_answered], minlength=len(item.options))
    complete_counts = np.bincount(column[is_answered & is_complete], minlength=len(item.options))
    is_rare = counts < _MIN_ROWS_PER_OPTION
    lower_limits = np.where(is_rare, 0, 1 - compute_upper_limit(counts - complete_counts, counts))
    upper_limits = np.where(is_rare, 1, compute_upper_limit(complete_counts, counts))
    high, low = lower_limits.argmax(), upper_limits.argmin()
    rates = complete_counts / np.maximum(counts, 1)
    return float(lower_limits[high] / upper_limits[low]), (
        f"Blanks depend on the answers, as under skip logic: {format_percentage(rates[high])} of "
        f"rows with {item.describe()} = {item.values[high]} are complete, but "
        f"{format_percentage(rates[low])} of those with {item.values[low]}."
    )


def _detect_filled_skips(responses: Responses, rows: Mask) -> str | None:
    """Describe a gate whose skipped items were saved with their minimum score, if there is one."""
    scoring, answers = responses.scoring, responses.answers[rows & responses.full_form]
    # Skipping that the instrument declares is part of the full form.
    answers = answers[(scoring.gates.mark_items(answers) != DISABLED).all(axis=1)]
    answers = answers[:: len(answers) // _MAX_EXAMINED_ROWS + 1]
    totals = scoring.compute_totals(answers) - scoring.min_scores.sum()
    scored_indices = np.flatnonzero(scoring.is_scored)
    gate_scores = np.zeros(len(answers), np.int64)
    for index in scored_indices[: min(len(scored_indices) // 2, _MAX_GATE_ITEMS)]:
        was_zero = gate_scores == 0
        gate_scores += scoring.scores[index, answers[:, index]] - scoring.min_scores[index]
        is_at_floor = gate_scores == totals
        if _has_threshold_gate(gate_scores, is_at_floor) or (
            index != scored_indices[0] and _has_zero_score_gate(gate_scores, is_at_floor, was_zero)
        ):
            return (
                "Skipped items seem to be filled in, as under skip logic: below a certain score "
                f"up to {responses.instrument.items[index].describe()}, nearly every row has the "
                "lowest score on all later items, and at that score most do not."
            )
    return None


def _has_threshold_gate(gate_scores: Ints, is_at_floor: Mask) -> bool:
    """Return whether the rate of `is_at_floor` drops abruptly at an interior gate score.

    `is_at_floor` marks rows with the minimum score on every later item. A drop at either end of
    the range occurs without skip logic: a non-drinker has no drinking problems, and on a Guttman
    scale only those who endorse every item so far endorse a later one.
    """
    counts = np.bincount(gate_scores, minlength=1)
    floor_counts = np.bincount(gate_scores[is_at_floor], minlength=len(counts))
    threshold = int((floor_counts < _MIN_CLOSED_FLOOR_RATE * counts).argmax())
    if not 1 < threshold < len(counts) - 1:
        return False
    closed_count = counts[1:threshold].sum()
    leak_count = closed_count - floor_counts[1:threshold].sum()
    is_closed = _is_rate_below(leak_count, closed_count, _MAX_LEAK_RATE)
    return is_closed and _is_rate_below(
        floor_counts[threshold], counts[threshold], _MAX_OPEN_FLOOR_RATE
    )


def _has_zero_score_gate(gate_scores: Ints, is_at_floor: Mask, was_zero: Mask) -> bool:
    """Return whether a gate score of 0 almost always implies `is_at_floor`, and 1 does not.

    Rows that first score after the gate must be rare relative both to rows that first score on
    its last item and to rows with a gate score of 0. `was_zero` marks rows with a score of 0
    before that last item.
    """
    last_item_count = np.count_nonzero(was_zero & (gate_scores > 0))
    reference_count = min(last_item_count, np.count_nonzero(gate_scores == 0))
    leak_count = np.count_nonzero((gate_scores == 0) & ~is_at_floor)
    at_one = is_at_floor[gate_scores == 1]
    is_closed = _is_rate_below(leak_count, reference_count, _MAX_ZERO_GATE_LEAK_RATE)
    return is_closed and _is_rate_below(at_one.sum(), len(at_one), _MAX_OPEN_FLOOR_RATE)


def _is_rate_below(count: int | np.integer, total: int | np.integer, rate: float) -> bool:
    """Return whether the upper limit of `count / total` is below `rate`."""
    if count >= rate * total:  # the usual case, which then needs no slow import of SciPy
        return False
    return bool(compute_upper_limit(count, total) < rate)
