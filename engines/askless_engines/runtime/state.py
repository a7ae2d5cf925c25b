"""Evaluates states of answers: the part of a step that does not depend on the stopping rule."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from math import isnan
from typing import NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from askless_engines.config.projection import project_target
from askless_engines.config.request import CalibrationRequest
from askless_engines.contract import NO_ITEM, Model, Prediction
from askless_engines.core.arrays import UNASKED, Answers, Floats, Ints, Mask
from askless_engines.data.gates import Gates
from askless_engines.data.instrument import Instrument
from askless_engines.registry import get_capabilities
from askless_engines.runtime.counters import CounterTable, ScoreCounters, SessionCounters
from askless_engines.runtime.estimates import (
    Posterior,
    TargetEstimator,
    can_estimate,
    create_target_estimator,
)

Scalar = TypeVar("Scalar", bound=np.generic)


class StateEvaluation(NamedTuple):
    """What is known in each state. It is expensive to compute, so tuning reuses it across rules.

    The first axis of every field is the state.
    """

    stopping_probabilities: Floats
    """A column for each threshold of each target: the values to compare with the thresholds. NaN
    must not stop a session, and an infinity means that the score bounds settle the cutoff."""
    probability: Floats
    """For each target: the reported probability of a positive result, or NaN."""
    next_item: Ints
    """For each target: the item to ask if the session continues for it."""
    is_exhausted: Mask
    """For each target: whether no remaining item could change its result."""
    min_points: Ints
    """For each target, as is `max_points`: the bounds of its sum."""
    max_points: Ints
    next_required_item: Ints
    """The first always-ask item that is still unasked, or `NO_ITEM`."""
    length: Ints
    reserved_length: Ints
    """`length` plus the number of always-ask items that are still unasked."""
    has_alert: Mask
    has_decline: Mask
    standard_error: Floats
    """For each estimate target, as is `variance_reduction`: what its stopping criteria compare.
    An infinity must not stop a session. Other kinds of target have no column."""
    variance_reduction: Floats

    @classmethod
    def concatenate(cls, parts: list[Self]) -> Self:
        return cls._make(map(np.concatenate, zip(*parts, strict=True)))

    def take(self, rows: NDArray[np.integer]) -> Self:
        return type(self)._make([field.take(rows, axis=0) for field in self])

    def get_probability(self, row: int, target_index: int) -> float | None:
        probability = float(self.probability[row, target_index])
        return None if isnan(probability) else probability

    def get_highest_probability(self, row: int) -> float | None:
        """Return the highest of the targets' probabilities, or None if an unknown one may be."""
        probabilities: list[float] = self.probability[row].tolist()
        if any(map(isnan, probabilities)):
            return 1.0 if 1.0 in probabilities else None
        return max(probabilities)


class TargetEvaluation(NamedTuple):
    """One target's part of the fields of `StateEvaluation` that depend on its kind."""

    items: Ints
    """The model's choice, or `NO_ITEM`."""
    stopping_probabilities: Floats
    probability: Floats
    is_exhausted: Mask
    standard_error: Floats | None = None
    variance_reduction: Floats | None = None


class StateEvaluator(ABC):
    """Combines the predictions for each target with the gates and the exact bounds of the sums."""

    def __init__(
        self, models: Sequence[Model], instrument: Instrument, request: CalibrationRequest
    ) -> None:
        """`models` has one loaded model for each target of `request`."""
        self.request = request
        self.targets = [project_target(instrument, target) for target in request.all_targets]
        self._models = models
        self.gates = Gates(instrument)
        self._is_required = find_required_items(instrument, request)
        projections = [target.projection for target in self.targets]
        self._counter_table = CounterTable(instrument, self._is_required, projections)
        # The first unasked item with the highest priority is chosen. Row 0 gives the next required
        # item, and each other row the instrument order with one target's scored items first.
        priorities = [
            [1 + (max(item.scores) > min(item.scores)) for item in target.view.instrument.items]
            for target in self.targets
        ]
        self._priorities = np.array([self._is_required, *priorities], dtype=np.int8)

    def evaluate_states(self, answers: Answers) -> StateEvaluation:
        """Evaluate each row of `answers`. An answer to an item that is not enabled is ignored."""
        marked, filled = self.gates.mark_items(answers), self.gates.fill_answers(answers)
        session, scores = self._counter_table.sum_counters(marked)
        priorities = (marked == UNASKED)[:, None, :] * self._priorities
        required_item, *default_items = priorities.argmax(axis=2).T
        next_items, parts = [], []
        for index, score in enumerate(scores):
            part = self._evaluate_target(index, marked, filled, session, score)
            items = np.where(part.items == NO_ITEM, default_items[index], part.items)
            items[session.unasked == 0] = NO_ITEM
            next_items.append(self.gates.redirect_items(items, marked))
            parts.append(part)
        length = self._count_length(session)
        return StateEvaluation(
            stopping_probabilities=np.concatenate(
                [part.stopping_probabilities for part in parts], axis=1
            ),
            probability=_stack_columns([part.probability for part in parts]),
            next_item=_stack_columns(next_items),
            is_exhausted=_stack_columns([part.is_exhausted for part in parts]),
            min_points=_stack_columns([score.min_points for score in scores]),
            max_points=_stack_columns([score.max_points for score in scores]),
            next_required_item=np.where(session.unasked_required, required_item, NO_ITEM),
            length=length,
            reserved_length=length + session.unasked_required,
            has_alert=session.alerts > 0,
            has_decline=session.declined > 0,
            standard_error=_stack_present([part.standard_error for part in parts], len(length)),
            variance_reduction=_stack_present(
                [part.variance_reduction for part in parts], len(length)
            ),
        )

    @cached_property
    def estimators(self) -> list[TargetEstimator]:
        """One for each target, or none if the engine gives no estimates."""
        metrics = get_capabilities(self.request.engine).estimates
        if not all(can_estimate(metrics, target) for target in self.targets):
            return []
        return list(map(create_target_estimator, self._models, self.targets))

    def compute_posteriors(self, answers: Answers, states: StateEvaluation) -> list[Posterior]:
        """Compute the posterior of each of `estimators`, for `answers` and their evaluation.

        Tuning does not need it, so it is no part of `evaluate_states`.
        """
        filled, posteriors = self.gates.fill_answers(answers), []
        # Respondents decline what they would have endorsed, so the estimate would be too low.
        is_withheld = states.has_decline | (states.length == 0)
        for index, each in enumerate(self.estimators):
            means, *spread = each.estimator.estimate(filled)
            bounds = states.min_points[:, index], states.max_points[:, index]
            posteriors.append(
                Posterior._make([np.where(is_withheld, np.nan, means), *spread, *bounds])
            )
        return posteriors

    def get_score_range(
        self, states: StateEvaluation, row: int, target_index: int
    ) -> tuple[float, float]:
        """Return the lowest and highest score that a target can still have in state `row`."""
        bounds = states.min_points[row, target_index], states.max_points[row, target_index]
        return self.targets[target_index].projection.to_score_range(*map(int, bounds))

    @abstractmethod
    def _evaluate_target(
        self,
        index: int,
        marked: Answers,
        filled: Answers,
        session: SessionCounters,
        score: ScoreCounters,
    ) -> TargetEvaluation:
        """Evaluate target `index`, from the output of `Gates.mark_items` and `fill_answers`."""

    def _count_length(self, session: SessionCounters) -> Ints:
        """Return the number of items that count toward `max_items`."""
        return session.answered + session.declined


class CutoffStateEvaluator(StateEvaluator):
    """The score bounds override the model, and a declined item counts toward the length."""

    @cached_property
    def _cutoffs(self) -> list[Ints]:
        return [np.array(each.view.target.cutoffs) for each in self.targets]

    def _evaluate_target(
        self,
        index: int,
        marked: Answers,
        filled: Answers,
        session: SessionCounters,
        score: ScoreCounters,
    ) -> TargetEvaluation:
        prediction = Prediction(*self._models[index].predict(filled))
        cutoffs = self._cutoffs[index]
        probabilities = prediction.probabilities.astype(np.float64)
        # Declines are not missing at random: respondents decline what they would have endorsed.
        probabilities[session.declined > 0] = np.nan
        probabilities[score.min_points[:, None] >= cutoffs] = np.inf
        probabilities[score.max_points[:, None] < cutoffs] = -np.inf
        return TargetEvaluation(
            items=prediction.items,
            stopping_probabilities=_suspend_stopping(probabilities, prediction, session),
            probability=np.minimum(np.maximum(probabilities[:, 0], 0.0), 1.0),
            is_exhausted=score.unasked_scored == 0,
        )


class OutcomeStateEvaluator(StateEvaluator):
    """Only the model decides, and a declined item does not count toward the length."""

    def _evaluate_target(
        self,
        index: int,
        marked: Answers,
        filled: Answers,
        session: SessionCounters,
        score: ScoreCounters,
    ) -> TargetEvaluation:
        prediction = Prediction(*self._models[index].predict(filled))
        probabilities = prediction.probabilities.astype(np.float64)
        is_model_finished = (prediction.items == NO_ITEM) & (session.answered > 0)
        return TargetEvaluation(
            items=prediction.items,
            stopping_probabilities=_suspend_stopping(probabilities, prediction, session),
            probability=probabilities[:, 0],
            is_exhausted=(session.unasked == 0) | is_model_finished,
        )

    def _count_length(self, session: SessionCounters) -> Ints:
        return session.answered


def find_required_items(instrument: Instrument, request: CalibrationRequest) -> Mask:
    """Return whether each item is always asked, or is a gate in front of one that is."""
    always_ask = request.get_always_ask(instrument)
    is_listed = np.array([item.id in always_ask for item in instrument.items])
    return Gates(instrument).include_gates(is_listed)


def _suspend_stopping(
    probabilities: Floats, prediction: Prediction, session: SessionCounters
) -> Floats:
    """Return `probabilities` with NaN before the first answer, and where the model is tentative."""
    probabilities = np.where(session.answered[:, None] == 0, np.nan, probabilities)
    if prediction.tentative is not None:
        probabilities[prediction.tentative[:, None] & np.isfinite(probabilities)] = np.nan
    return probabilities


def _stack_columns(columns: list[NDArray[Scalar]]) -> NDArray[Scalar]:
    # `np.column_stack` takes several times as long on the single row of a live step.
    return np.array(columns).T


def _stack_present(columns: list[Floats | None], row_count: int) -> Floats:
    """Stack the columns that are not None."""
    present = [column for column in columns if column is not None]
    return _stack_columns(present) if present else np.empty((row_count, 0))
