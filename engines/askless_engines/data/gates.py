"""Applies the `enable_when` conditions of an instrument to arrays of answers.

An item's *gate* is the item that its condition names. A declined gate says nothing about the items
behind it, so they are unknown. Scoring them as lowest would make a declined gate a negative result.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from askless_engines.core.arrays import (
    BLOCKED,
    DECLINED,
    DISABLED,
    UNASKED,
    Answers,
    Ints,
    Mask,
)
from askless_engines.data.instrument import Instrument


class _GatedItem(NamedTuple):
    item_index: int
    gate_index: int
    is_enabling: Mask
    """For each option of the gate: whether it enables the item."""


class Gates:
    """The conditions of an instrument. Without any, no method changes an answer."""

    def __init__(self, instrument: Instrument) -> None:
        items = instrument.items
        indices = {item.id: index for index, item in enumerate(items)}
        # A gate precedes its items, so one pass in this order resolves a chain of conditions.
        self._gated_items = [
            _GatedItem(index, gate_index, np.isin(items[gate_index].values, condition.values))
            for index, item in enumerate(items)
            if (condition := item.enable_when) is not None
            for gate_index in [indices[condition.item]]
        ]
        self.gate_indices: Ints = np.full(len(items), -1)
        """The index of each item's gate, or -1."""
        self.lowest_options: Answers = np.zeros(len(items), np.int8)
        """For each gated item: the index of the option that it counts as when disabled."""
        for index, gate_index, _ in self._gated_items:
            self.gate_indices[index] = gate_index
            self.lowest_options[index] = np.argmin(items[index].scores)

    def __bool__(self) -> bool:
        return bool(self._gated_items)

    def mark_items(self, answers: Answers) -> Answers:
        """Replace the cell of each item that is not enabled, whatever it holds.

        It becomes `DISABLED` behind a closed gate, `BLOCKED` behind a declined one, and `UNASKED`
        behind one that is not asked yet.
        """
        if not self._gated_items:
            return answers
        marked = answers.copy()
        for index, gate_index, is_enabling in self._gated_items:
            gate = marked[:, gate_index]
            if_answered = np.where(is_enabling[np.maximum(gate, 0)], marked[:, index], DISABLED)
            if_unanswered = np.where(gate == DECLINED, BLOCKED, gate)
            marked[:, index] = np.where(gate >= 0, if_answered, if_unanswered)
        return marked

    def blank_disabled_items(self, answers: Answers) -> Answers:
        """Return `answers` with `UNASKED` in every cell but the answers to enabled items."""
        return np.maximum(self.mark_items(answers), np.int8(UNASKED))

    def fill_answers(self, answers: Answers) -> Answers:
        """Give each disabled item its lowest option, and decline each one that is blocked."""
        if not self._gated_items:
            return answers
        marked = self.mark_items(answers)
        marked[marked == BLOCKED] = DECLINED
        return np.where(marked == DISABLED, self.lowest_options, marked)

    def redirect_items(self, item_indices: Ints, marked: Answers) -> Ints:
        """Replace each row's item with the first unasked gate in front of it, if there is one."""
        for _ in self._gated_items:
            gates = np.where(item_indices >= 0, self.gate_indices[item_indices], -1)
            is_pending = (gates >= 0) & (marked[np.arange(len(marked)), gates] == UNASKED)
            if not is_pending.any():
                break
            item_indices = np.where(is_pending, gates, item_indices)
        return item_indices

    def include_gates(self, is_selected: Mask) -> Mask:
        """Extend a selection of items by every gate in front of them."""
        is_selected = is_selected.copy()
        for index, gate_index, _ in reversed(self._gated_items):
            is_selected[gate_index] |= is_selected[index]
        return is_selected

    def compute_unanswered_bounds(self, points: Sequence[Sequence[int]]) -> tuple[Ints, Ints]:
        """Compute what each unanswered item adds to the lowest and to the highest possible sum.

        The sums are attainable: a gate's terms allow for an extreme option that disables the
        items behind it.

        Args:
            points: For each item, what each option adds to the sum.
        """
        negated = [[-each for each in options] for options in points]
        return -self._compute_max_terms(negated), self._compute_max_terms(points)

    def _compute_max_terms(self, points: Sequence[Sequence[int]]) -> Ints:
        # For each item and option: the highest sum of the item and of everything behind it.
        maximums = [np.array(options) for options in points]
        disabled_sums = np.array(
            [options[index] for options, index in zip(points, self.lowest_options, strict=True)]
        )
        sums_behind = np.zeros(len(points), np.int64)
        for index, gate_index, is_enabling in reversed(self._gated_items):
            maximum = maximums[index].max()
            maximums[gate_index] += np.where(is_enabling, maximum, disabled_sums[index])
            disabled_sums[gate_index] += disabled_sums[index]
            sums_behind[gate_index] += maximum
        return np.array([each.max() for each in maximums], np.int64) - sums_behind
