"""Simulates the sessions that recorded respondents would have had."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from askless_engines.config.rule import Rule
from askless_engines.core.arrays import Answers, Floats, Ints, Mask
from askless_engines.core.errors import InputError
from askless_engines.core.progress import Progress, ignore_progress, split_progress
from askless_engines.data.responses import Responses
from askless_engines.data.scoring import Scoring
from askless_engines.evaluation.estimates import EstimateSample, collect_estimates
from askless_engines.evaluation.replay import (
    ItemOrder,
    ReplayCache,
    SessionResults,
    mask_unasked_items,
    trace_probabilities,
)
from askless_engines.runtime.calibration import Calibration
from askless_engines.runtime.results import Decision
from askless_engines.runtime.state import StateEvaluation, StateEvaluator
from askless_engines.runtime.stepper import Stepper
from askless_engines.runtime.targets import create_policy

# Limits memory: a `ReplayCache` holds up to one state per cell.
_CELLS_PER_BATCH = 500_000
_MAX_CACHED_RULES = 128


@dataclass(frozen=True, eq=False)
class Simulation:
    """One simulated session per row of a dataset."""

    item_order: ItemOrder
    _final_states: StateEvaluation
    _stepper: Stepper
    _answers: Answers

    @property
    def results(self) -> SessionResults:
        return SessionResults.from_states(self._final_states, self._stepper.policy)

    def get_asked_items(self, row: int) -> Ints:
        """Return the indices of the items that session `row` asked, in the order asked."""
        item_indices = np.flatnonzero(self.item_order[row])
        return item_indices[np.argsort(self.item_order[row, item_indices])]

    def build_decision(self, row: int) -> Decision:
        state = mask_unasked_items(self._answers[row], self.item_order[row] > 0)
        decision = self._stepper.step(state[None])[0].decision
        assert decision is not None
        return decision

    def collect_estimates(self) -> list[EstimateSample]:
        """Return the final estimates of each target, or nothing if the engine gives none."""
        evaluator, scales = self._stepper.evaluator, self._stepper.estimate_scales
        samples = collect_estimates(evaluator, self._answers, self.item_order, self._final_states)
        return list(map(EstimateSample.rescale, samples, scales))


def simulate(
    calibration: Calibration, responses: Responses, progress: Progress = ignore_progress
) -> Simulation:
    """Simulate a session for each row of `responses`. A missing answer counts as a decline."""
    validate_instrument(calibration, responses)
    stepper = Stepper(calibration)
    batches = np.array_split(responses.answers, 1 + responses.answers.size // _CELLS_PER_BATCH)
    final_states, item_orders = [], []
    for batch, batch_progress in zip(batches, split_progress(progress, len(batches)), strict=True):
        cache = ReplayCache(stepper.evaluator, batch)
        pattern_states = cache.replay_sessions(stepper.policy, batch_progress)
        final_states.append(pattern_states.take(cache.pattern_indices))
        item_orders.append(cache.get_item_order(stepper.policy)[cache.pattern_indices])
        batch_progress(1)
    states = StateEvaluation.concatenate(final_states)
    return Simulation(np.concatenate(item_orders), states, stepper, responses.answers)


def convert_responses(calibration: Calibration, responses: Responses) -> Responses:
    """Return `responses` with the calibration's own scores and gates, which define the truth."""
    validate_instrument(calibration, responses)
    return replace(responses, instrument=calibration.instrument)


def validate_instrument(calibration: Calibration, responses: Responses) -> None:
    """Raise `instrument_mismatch` unless both arguments have the same items and scores.

    A gate needs the same option values too, since an answer is stored as an option's index.
    """
    expected, actual = calibration.instrument, responses.instrument
    scoring = Scoring.from_instrument(expected)
    gate_indices = set(scoring.gates.gate_indices.tolist()) - {-1}
    if (
        expected.item_ids != actual.item_ids
        or not np.array_equal(scoring.scores, responses.scoring.scores)
        or any(expected.items[i].values != actual.items[i].values for i in gate_indices)
    ):
        raise InputError(
            "instrument_mismatch",
            f"The calibration is for instrument {expected.id}, but the dataset is for "
            f"{actual.id or 'none'}. Choose a dataset of {expected.id}.",
        )


class CachedSimulation:
    """Simulates `answers[rows]` on one model under many rules, caching recent results."""

    def __init__(self, evaluator: StateEvaluator, answers: Answers, rows: Ints) -> None:
        self.row_count = len(rows)
        self.evaluator = evaluator
        self._request = evaluator.request
        self._answers = answers
        self._traces: dict[tuple[Rule, bytes], tuple[Floats, Floats]] = {}
        self._cache = ReplayCache(evaluator, answers[rows])
        self._get_pattern_results = lru_cache(_MAX_CACHED_RULES)(self._compute_pattern_results)
        self._pattern_indices: Ints = np.full(len(answers), -1)
        self._pattern_indices[rows] = self._cache.pattern_indices

    def simulate_rule(self, rule: Rule, rows: Ints) -> SessionResults:
        """Return the results under `rule` of `rows`, a subset of the constructor's rows."""
        patterns = self._pattern_indices[rows]
        indices, positive, negative = (
            field.take(patterns, axis=0) for field in self._get_pattern_results(rule)
        )
        states = self._cache.states
        lengths = states.length.take(indices).astype(np.int64)
        return SessionResults(lengths, positive, negative, states.probability[indices, 0])

    def get_item_order(self, rule: Rule, rows: Ints) -> ItemOrder:
        """Return the item order under `rule` of `rows`, a subset of the constructor's rows."""
        self._get_pattern_results(rule)  # The order is read from replayed paths.
        item_order = self._cache.get_item_order(create_policy(rule, self._request))
        return item_order[self._pattern_indices[rows]]

    def collect_estimates(self, rule: Rule, rows: Ints) -> list[EstimateSample]:
        """Return each target's unwidened final estimates under `rule` of `rows`, if it has any."""
        if not self.evaluator.estimators:
            return []
        policy = create_policy(rule, self._request)
        patterns, inverse = np.unique(self._pattern_indices[rows], return_inverse=True)
        states = self._cache.replay_sessions(policy).take(patterns)
        item_order = self._cache.get_item_order(policy)[patterns]
        samples = collect_estimates(
            self.evaluator, self._cache.patterns[patterns], item_order, states
        )
        return [sample.take(inverse) for sample in samples]

    def trace_probabilities(self, rule: Rule, rows: Ints) -> tuple[Floats, Floats]:
        """Return the lowest and highest probability in the session of each of `rows`."""
        key = rule, rows.tobytes()
        if key not in self._traces:
            policy = create_policy(rule, self._request)
            self._traces[key] = trace_probabilities(self.evaluator, policy, self._answers[rows])
        return self._traces[key]

    def warm_cache(self, rule: Rule, progress: Progress) -> None:
        """Evaluate every state that `rule` reaches, reporting progress."""
        self._cache.warm_cache(create_policy(rule, self._request), progress)

    def _compute_pattern_results(self, rule: Rule) -> tuple[NDArray[Any], ...]:
        """Return each pattern's final state index, and whether it is positive and negative.

        They take a third of the memory of `SessionResults`, for each cached rule.
        """
        policy = create_policy(rule, self._request)
        indices = self._cache.find_final_states(policy)
        return indices, *policy.classify_states(self._cache.states.take(indices))


class EvaluationPart(NamedTuple):
    simulation: CachedSimulation
    rows: Ints


@dataclass(frozen=True, eq=False)
class EvaluationSet:
    """Labelled rows in parts, each of which is simulated on its own model."""

    parts: list[EvaluationPart]
    _dataset_labels: Mask
    """The labels of every row of the dataset, including rows that are in no part."""

    @cached_property
    def rows(self) -> Ints:
        return np.concatenate([part.rows for part in self.parts])

    @cached_property
    def labels(self) -> Mask:
        return self._dataset_labels[self.rows]

    def replace_parts(self, parts: list[EvaluationPart]) -> Self:
        """Return an evaluation set of other `parts` of the same dataset."""
        return type(self)(parts, self._dataset_labels)

    def simulate_rule(self, rule: Rule) -> SessionResults:
        """Return the results under `rule`, in the order of `rows`."""
        return SessionResults.concatenate(
            [simulation.simulate_rule(rule, rows) for simulation, rows in self.parts]
        )

    def trace_probabilities(self, rule: Rule, is_selected: Mask) -> tuple[Floats, Floats]:
        """Return the lowest and highest probability in each session of `rows[is_selected]`."""
        selected_rows = self.rows[is_selected]
        traces = [
            simulation.trace_probabilities(rule, rows[np.isin(rows, selected_rows)])
            for simulation, rows in self.parts
        ]
        lowest, highest = map(np.concatenate, zip(*traces, strict=True))
        return lowest, highest

    def get_item_order(self, rule: Rule) -> ItemOrder:
        """Return the item order under `rule`, in the order of `rows`."""
        return np.concatenate(
            [simulation.get_item_order(rule, rows) for simulation, rows in self.parts]
        )
