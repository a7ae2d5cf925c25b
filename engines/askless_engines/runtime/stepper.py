"""The step function: from the answers so far to the next item or the decision."""

from functools import lru_cache

import numpy as np

from askless_engines.contract import NO_ITEM
from askless_engines.core.arrays import Answers, Mask
from askless_engines.runtime.calibration import Calibration, load_evaluator
from askless_engines.runtime.estimates import Estimate, TargetEstimator
from askless_engines.runtime.results import Decision, Step, TargetResult
from askless_engines.runtime.state import StateEvaluation
from askless_engines.runtime.targets import create_policy

# Steps are cached, because sessions share their first states.
_CACHE_BYTES = 10_000_000
# The approximate size of a cache entry.
_BYTES_PER_ENTRY = 400
_BYTES_PER_ITEM = 8
_BYTES_PER_ESTIMATE = 700


class Stepper:
    """Runs a calibration. The constructor raises `InputError` if the calibration is invalid."""

    def __init__(self, calibration: Calibration) -> None:
        instrument, request = calibration.instrument, calibration.request
        self.evaluator = load_evaluator(calibration)
        self.policy = create_policy(calibration.rule, request)
        estimators = self.evaluator.estimators
        default_scales = tuple(each.default_scale for each in estimators)
        self.estimate_scales = calibration.rule.estimate_scales or default_scales
        entry_bytes = _BYTES_PER_ENTRY + _BYTES_PER_ITEM * len(instrument.items)
        entry_bytes += _BYTES_PER_ESTIMATE * len(estimators)
        self._get_cached_step = lru_cache(_CACHE_BYTES // entry_bytes)(self._compute_step)

    def step(self, answers: Answers, full_form: Mask | bool = False) -> list[Step]:
        """Return the step for each row of `answers`. A `full_form` session is asked every item."""
        states = self.evaluator.evaluate_states(answers)
        items = self.policy.select_items(states, full_form).tolist()
        estimates = self._build_estimates(answers, states)
        return [
            self._build_step(states, row, item, estimates[row]) for row, item in enumerate(items)
        ]

    def step_one(self, state: tuple[int, ...], full_form: bool = False) -> Step:
        """Return the step for `state`, which is one row of answers."""
        return self._get_cached_step(state, full_form)

    def _compute_step(self, state: tuple[int, ...], full_form: bool) -> Step:
        return self.step(np.array([state], dtype=np.int8), full_form)[0]

    def _build_estimates(
        self, answers: Answers, states: StateEvaluation
    ) -> list[tuple[Estimate | None, ...]]:
        """Build the estimates of each row: one for each target, or none."""
        posteriors = self.evaluator.compute_posteriors(answers, states)
        estimators, scales = self.evaluator.estimators, self.estimate_scales
        by_target = map(TargetEstimator.build_estimates, estimators, posteriors, scales)
        return list(zip(*by_target, strict=True)) or [()] * len(answers)

    def _build_step(
        self, states: StateEvaluation, row: int, item: int, estimates: tuple[Estimate | None, ...]
    ) -> Step:
        probability = states.get_highest_probability(row)
        score_range = self.evaluator.get_score_range(states, row, 0)
        if item != NO_ITEM:
            return Step(item, probability, score_range, None, estimates)
        state = states if len(states.length) == 1 else states.take(np.array([row]))
        return Step(
            None, probability, score_range, self._build_decision(state, estimates), estimates
        )

    def _build_decision(
        self, state: StateEvaluation, estimates: tuple[Estimate | None, ...]
    ) -> Decision:
        """Build the decision of a session that ends in `state`, which has one row."""
        results = [
            TargetResult(
                **self.policy.classify_target(state, index)._asdict(),
                score_id=target.projection.score.id,
                score_range=self.evaluator.get_score_range(state, 0, index),
                estimate=estimates[index] if estimates else None,
            )
            for index, target in enumerate(self.evaluator.targets)
        ]
        return Decision.from_results(results)
