"""Stopping policies, which apply a rule to evaluated states."""

import numpy as np

from askless_engines.config.request import CalibrationRequest, get_threshold_columns
from askless_engines.config.rule import Rule
from askless_engines.contract import NO_ITEM
from askless_engines.core.arrays import Ints, Mask
from askless_engines.data.instrument import MAX_ITEMS
from askless_engines.runtime.results import Classification, Reason, Result
from askless_engines.runtime.state import StateEvaluation


class StoppingPolicy:
    """Stops a session when every probability is past a threshold, or at `rule.max_items`.

    A cutoff that is unsettled when the session ends is undetermined.
    """

    def __init__(self, rule: Rule, request: CalibrationRequest) -> None:
        self._rule = rule
        self._negative_below = np.array([pair.negative_below for pair in rule.thresholds])
        self._positive_above = np.array([pair.positive_above for pair in rule.thresholds])
        self._max_items = rule.max_items or MAX_ITEMS + 1
        self._min_items = request.stopping.min_items
        self._finish_positives = request.stopping.finish_positives
        self._columns = get_threshold_columns(request.all_targets)

    def select_items(self, states: StateEvaluation, full_form: Mask | bool = False) -> Ints:
        """Return the item to ask in each state, or `NO_ITEM` where the session ends.

        A `full_form` session continues until every item has been asked.
        """
        items = self._select_target_items(states)
        is_continuing = (items != NO_ITEM) & (states.reserved_length < self._max_items)
        items = np.where(is_continuing, items, states.next_required_item)
        if self._finish_positives:
            # A session can only exceed the limit if it is already completing the full form.
            is_finishing = states.length > self._max_items
            full_form = full_form | states.has_alert | is_finishing | self._is_positive(states)
        if full_form is False:
            return items
        return np.where(full_form & (items == NO_ITEM), states.next_item[:, 0], items)

    def classify_states(self, states: StateEvaluation) -> tuple[Mask, Mask]:
        """Return whether each state is positive, and whether it is negative, if it is final.

        Both masks have shape (state_count, threshold_count). False in both means undetermined.
        """
        return self._compare_with_thresholds(states)

    def classify_target(self, state: StateEvaluation, index: int) -> Classification:
        """Classify target `index` of a session that ends in `state`, which has one row."""
        is_positive, is_negative = (
            mask[0, self._columns[index]] for mask in self.classify_states(state)
        )
        result: Result = "not_eligible" if is_negative[0] else "undetermined"
        return Classification(
            result="eligible" if is_positive[0] else result,
            band=int(is_positive.sum()) if (is_positive | is_negative).all() else None,
            probability=state.get_probability(0, index) if state.length[0] else None,
            reason=self._get_reason(state, index),
        )

    def _select_target_items(self, states: StateEvaluation) -> Ints:
        """Return the item of the most uncertain target that is not finished, or `NO_ITEM`.

        Among equally uncertain targets, as without a model, the earliest item wins.
        """
        items = np.where(self._is_finished(states, 0), NO_ITEM, states.next_item[:, 0])
        if len(self._columns) == 1:
            return items
        uncertainties = np.fmin(np.minimum(states.probability, 1 - states.probability), 0.5)
        highest = np.where(items == NO_ITEM, -1, uncertainties[:, 0])
        for index in range(1, len(self._columns)):
            uncertainty, item = uncertainties[:, index], states.next_item[:, index]
            is_preferred = (uncertainty > highest) | ((uncertainty == highest) & (item < items))
            is_preferred &= ~self._is_finished(states, index)
            items = np.where(is_preferred, item, items)
            highest = np.where(is_preferred, uncertainty, highest)
        return items

    def _is_finished(self, states: StateEvaluation, index: int) -> Mask:
        is_settled = self._is_settled(states, index)
        if self._min_items is not None:
            is_settled &= states.reserved_length >= self._min_items
        return np.asarray(is_settled | states.is_exhausted[:, index])

    def _is_positive(self, states: StateEvaluation) -> Mask:
        """Return whether any target is positive in each state."""
        first_columns = [columns.start for columns in self._columns]
        return np.asarray(self.classify_states(states)[0][:, first_columns].any(axis=1))

    def _compare_with_thresholds(
        self, states: StateEvaluation, columns: slice = slice(None)
    ) -> tuple[Mask, Mask]:
        probabilities = states.stopping_probabilities[:, columns]
        return (
            probabilities > self._positive_above[columns],
            probabilities < self._negative_below[columns],
        )

    def _is_settled(self, states: StateEvaluation, index: int) -> Mask:
        """Return whether target `index` needs no more answers in each state."""
        is_above, is_below = self._compare_with_thresholds(states, self._columns[index])
        return np.asarray(np.logical_and.reduce(is_above | is_below, axis=1))

    def _get_reason(self, state: StateEvaluation, index: int) -> Reason:
        """Return why target `index` ended in `state`, which has one row."""
        if np.isinf(state.stopping_probabilities[0, self._columns[index]]).all():
            return "certain"
        if self._is_settled(state, index)[0]:
            return "confident"
        return self._get_exhaustion_reason(state) if state.is_exhausted[0, index] else "max_items"

    def _get_exhaustion_reason(self, state: StateEvaluation) -> Reason:
        """Return the reason for a session that ran out of items before it was settled."""
        # Without declines, answering every scored item settles every cutoff.
        return "declined"


class OutcomePolicy(StoppingPolicy):
    """Every session with an answer is decided, by comparing its probability with `rule.cut`."""

    def classify_states(self, states: StateEvaluation) -> tuple[Mask, Mask]:
        cut = self._rule.cut
        if cut is None:  # Tuning chooses the thresholds before the cut.
            return self._compare_with_thresholds(states)
        probabilities = np.where(states.length[:, None] > 0, states.probability, np.nan)
        return probabilities >= cut, probabilities < cut

    def _get_exhaustion_reason(self, state: StateEvaluation) -> Reason:
        return "confident" if state.length[0] else "declined"
