"""Item selection and stopping for a target that only estimates a score."""

from collections.abc import Sequence

import numpy as np

from askless_engines.config.request import CalibrationRequest
from askless_engines.config.rule import Rule
from askless_engines.contract import NO_ITEM, Model, select_best_items
from askless_engines.core.arrays import DECLINED, UNASKED, Answers, Floats, Ints, Mask
from askless_engines.data.instrument import Instrument
from askless_engines.data.projection import ScoreProjection
from askless_engines.runtime.counters import ScoreCounters, SessionCounters
from askless_engines.runtime.results import Classification, Reason
from askless_engines.runtime.state import (
    StateEvaluation,
    StateEvaluator,
    TargetEvaluation,
    find_required_items,
)
from askless_engines.runtime.stopping import StoppingPolicy


class ScaleQuotas:
    """Content balance: the minimum number of items from each scale of the targets' scores."""

    def __init__(self, instrument: Instrument, request: CalibrationRequest) -> None:
        projections = (ScoreProjection(instrument, each.score) for each in request.all_targets)
        is_scored = np.any([[max(p) > min(p) for p in each.points] for each in projections], axis=0)
        scales = [item.scale if is_scored[i] else None for i, item in enumerate(instrument.items)]
        names = [name for name in dict.fromkeys(scales) if name is not None]
        self._membership = np.array([[scale == name for name in names] for scale in scales], float)
        self._is_required = find_required_items(instrument, request)
        minimum = request.stopping.min_items_per_scale or 0
        self._quotas = np.minimum(self._membership.sum(axis=0), minimum)

    def __bool__(self) -> bool:
        return bool(self._quotas.any())

    def count_reserved_items(self) -> int:
        """Count the items that meet every quota, together with the always-ask items."""
        shortfalls = np.maximum(self._quotas - self._is_required @ self._membership, 0)
        return int(self._is_required.sum() + shortfalls.sum())

    def find_needed_items(self, marked: Answers) -> Mask:
        """Return the items whose scale is below its quota, for rows of `Gates.mark_items`.

        An always-ask item counts before it is asked, so that it can still be asked last.
        """
        is_counted = (marked >= 0) | (marked == DECLINED) | (marked == UNASKED) & self._is_required
        is_short = is_counted @ self._membership < self._quotas
        return np.asarray((is_short @ self._membership.T > 0) & ~is_counted)


class EstimateStateEvaluator(StateEvaluator):
    """Selects the item of highest utility, from the scales that are below their quota first."""

    def __init__(
        self, models: Sequence[Model], instrument: Instrument, request: CalibrationRequest
    ) -> None:
        super().__init__(models, instrument, request)
        self._quotas = ScaleQuotas(instrument, request) or None

    def _evaluate_target(
        self,
        index: int,
        marked: Answers,
        filled: Answers,
        session: SessionCounters,
        score: ScoreCounters,
    ) -> TargetEvaluation:
        estimator = self.estimators[index]
        ranking = estimator.estimator.rank_items(filled)
        is_available = (marked == UNASKED) & estimator.is_scored
        must_continue = session.answered == 0
        if estimator.has_exact_value:
            # The estimate is withheld after a decline, so only more answers narrow the score.
            must_continue |= session.declined > 0
        if self._quotas is not None:
            is_needed = is_available & self._quotas.find_needed_items(marked)
            is_below_quota = is_needed.any(axis=1)
            is_available = np.where(is_below_quota[:, None], is_needed, is_available)
            must_continue |= is_below_quota
        unit = estimator.stopping_unit
        reductions = (ranking.variance_reductions * is_available).max(axis=1)
        return TargetEvaluation(
            items=select_best_items(ranking.get_utilities(), is_available),
            stopping_probabilities=np.empty((len(marked), 0)),
            probability=np.full(len(marked), np.nan),
            is_exhausted=score.unasked_scored == 0,
            standard_error=np.where(must_continue, np.inf, unit * np.sqrt(ranking.variances)),
            variance_reduction=np.where(must_continue, np.inf, unit**2 * reductions),
        )


class EstimatePolicy(StoppingPolicy):
    """Stops when the estimate is precise enough, or when no item would improve it enough."""

    def __init__(self, rule: Rule, request: CalibrationRequest) -> None:
        super().__init__(rule, request)
        # The limit is on the reported standard error, which is widened. -1 disables a criterion.
        scales = np.array(rule.estimate_scales or [1] * len(request.all_targets))
        self._max_standard_errors: Floats = (request.stopping.max_standard_error or -1) / scales
        self._min_reductions = rule.min_variance_reductions or (-1,) * len(scales)
        self._has_exact_value = request.target.estimate == "sum"

    def _select_target_items(self, states: StateEvaluation) -> Ints:
        """Return the item of the unfinished target whose variance it lowers most.

        Taking the targets in turn would leave none of `max_items` for the last one.
        """
        if len(self._columns) == 1:
            return super()._select_target_items(states)
        is_finished = [self._is_finished(states, index) for index in range(len(self._columns))]
        indices = select_best_items(states.variance_reduction, ~np.array(is_finished).T)
        items = states.next_item[np.arange(len(indices)), indices]
        return np.where(indices == NO_ITEM, NO_ITEM, items)

    def _is_settled(self, states: StateEvaluation, index: int) -> Mask:
        is_precise = states.standard_error[:, index] <= self._max_standard_errors[index]
        is_converged = states.variance_reduction[:, index] < self._min_reductions[index]
        return np.asarray(is_precise | is_converged)

    def _is_positive(self, states: StateEvaluation) -> Mask:
        return np.zeros(len(states.length), bool)

    def classify_target(self, state: StateEvaluation, index: int) -> Classification:
        return Classification(None, None, None, self._get_reason(state, index))

    def _get_reason(self, state: StateEvaluation, index: int) -> Reason:
        if self._has_exact_value and state.min_points[0, index] == state.max_points[0, index]:
            return "certain"
        if state.has_decline[0]:
            return "declined"
        is_finished = self._is_settled(state, index)[0] or state.is_exhausted[0, index]
        return "confident" if is_finished else "max_items"


def build_estimate_rule(evaluator: StateEvaluator) -> Rule:
    """Build the rule of the evaluator's estimate targets, before any coverage is measured."""
    stopping, reductions = evaluator.request.stopping, None
    if stopping.min_variance_reduction is not None:
        reductions = [stopping.min_variance_reduction] * len(evaluator.targets)
    elif stopping.max_standard_error is None:
        reductions = []
        for each in evaluator.estimators:
            no_answers = np.full((1, len(each.is_scored)), UNASKED, np.int8)
            variance = each.stopping_unit**2 * each.estimator.rank_items(no_answers).variances[0]
            reductions.append(float(f"{each.default_variance_fraction * variance:.2g}"))
    return Rule(
        thresholds=(),
        max_items=stopping.max_items,
        min_variance_reductions=reductions,
        estimate_scales=[each.default_scale for each in evaluator.estimators],
    )
