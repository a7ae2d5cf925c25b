"""Searches for stopping rules by mean length and by Youden's index.

A rule's *uncertainty* is the largest probability of the other result at which it stops. A smaller
uncertainty is more conservative, and at 0 only the score bounds stop a session.
"""

from bisect import bisect_left
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np

from askless_engines.config.request import DEFAULT_SENSITIVITY, CalibrationRequest, Stopping
from askless_engines.config.rule import Rule, Thresholds
from askless_engines.core.arrays import Floats, Mask
from askless_engines.core.progress import Progress, scale_progress
from askless_engines.evaluation.simulation import EvaluationSet
from askless_engines.evaluation.targets import merge_targets
from askless_engines.runtime.performance import CurvePoint
from askless_engines.stats.metrics import ConfusionMatrix, find_decision_cut

# Candidate uncertainties, in ascending order. Models are overconfident on long instruments, where
# the required value can be far below 1e-4.
THRESHOLD_GRID: list[float] = [0.0, *np.geomspace(1e-9, 0.5, 511).tolist()]
YOUDEN_TOLERANCE = 0.01

_YOUDEN_UNCERTAINTIES = (0.35, 0.25, 0.17, 0.1, 0.05, 0.0)
_YOUDEN_MAX_ITEMS = (1, 2, 3, 4, 5, 6, 8, 10, 13, 16, 20, 25, 32, 50, 100)
_CURVE_UNCERTAINTIES = (0.3, 0.1, 0.05, 0.02, 0.01, 0.005, 0.002, 1e-3, 1e-4, 2e-5)
# The curve does not run the final model, which is replayed only about as far as tuning goes.
_TYPICAL_UNCERTAINTY = 1e-3


class TuningData(NamedTuple):
    """The simulations that a rule is tuned on."""

    out_of_fold: EvaluationSet
    """Rows on models that were not fitted to them."""
    final_model: EvaluationSet
    """The same rows on the model that will run the rule."""
    all_labels: Mask
    """The labels of all evaluation rows. A fold uses them to tune as for the full sample size."""

    def warm_caches(self, rule: Rule, final_model_rule: Rule, progress: Progress) -> None:
        """Replay conservative rules, so that less conservative ones reach few new states."""
        simulations = {part.simulation: final_model_rule for part in self.final_model.parts}
        simulations |= {part.simulation: rule for part in self.out_of_fold.parts}
        row_counts = np.cumsum([0, *(simulation.row_count for simulation in simulations)])
        spans = pairwise((row_counts / row_counts[-1]).tolist())
        for simulation, (start, end) in zip(simulations, spans, strict=True):
            simulation.warm_cache(simulations[simulation], scale_progress(progress, start, end))


def build_certainty_rule(request: CalibrationRequest, certainty: float) -> Rule:
    """Build the rule that stops once the likelier result's probability exceeds `certainty`."""
    return _build_uniform_rule(request, Thresholds.from_certainty(certainty))


def build_symmetric_rule(
    request: CalibrationRequest, uncertainty: float, prior: float = 0.5
) -> Rule:
    """Build a rule with thresholds at logit(prior) +/- logit(1 - uncertainty).

    At the default `prior`, an `uncertainty` of 0.05 is a certainty of 0.95.
    """
    thresholds = Thresholds(
        negative_below=_multiply_odds(prior, uncertainty),
        positive_above=_multiply_odds(prior, 1 - uncertainty),
    )
    return _build_uniform_rule(request, thresholds)


def tune_mean_length(
    data: TuningData, request: CalibrationRequest, mean_items: float, prior: float
) -> Rule:
    """Find the most conservative symmetric rule whose mean length is at most `mean_items`.

    If there is none, return the least conservative rule.
    """

    def is_short_enough(uncertainty: float) -> bool:
        results = data.final_model.simulate_rule(build_symmetric_rule(request, uncertainty, prior))
        return bool(results.lengths.mean() <= mean_items)

    index = bisect_left(THRESHOLD_GRID, True, hi=len(THRESHOLD_GRID) - 1, key=is_short_enough)
    return build_symmetric_rule(request, THRESHOLD_GRID[index], prior)


def tune_youden_index(data: TuningData, request: CalibrationRequest, prior: float) -> Rule:
    """Find the shortest rule whose out-of-fold Youden index is within tolerance of the best.

    The search is over a grid of uncertainties and `max_items` values.
    """
    limit = request.stopping.max_items
    min_length = max(len(request.always_ask or ()), request.stopping.min_items or 0)
    lower_limits = [
        length
        for length in _YOUDEN_MAX_ITEMS
        if min_length <= length and (limit is None or length < limit)
    ]
    rules = [
        build_symmetric_rule(request, uncertainty, prior).model_copy(update={"max_items": length})
        for uncertainty, length in product(_YOUDEN_UNCERTAINTIES, [limit, *lower_limits])
    ]
    lengths = np.array([data.out_of_fold.simulate_rule(rule).lengths.mean() for rule in rules])
    youden = np.array([compute_youden_index(data, rule, request.stopping) for rule in rules])
    return rules[np.where(youden >= youden.max() - YOUDEN_TOLERANCE, lengths, np.inf).argmin()]


def tune_decision_cut(data: TuningData, rule: Rule, stopping: Stopping) -> Rule:
    """Return `rule` with its out-of-fold `cut`, lowered until the final model is sensitive enough.

    Many rows share one probability, so a small difference from the fold models can move them all
    below the cut.
    """
    min_sensitivity = stopping.min_sensitivity
    cut = find_outcome_cut(*_simulate_probabilities(data.out_of_fold, rule), min_sensitivity)
    is_case, probabilities = _simulate_probabilities(data.final_model, rule)
    required = min_sensitivity or DEFAULT_SENSITIVITY
    if (probabilities[is_case] >= cut).mean() < required:
        cut = find_decision_cut(is_case, probabilities, required)
    return rule.model_copy(update={"cut": cut})


def find_outcome_cut(labels: Mask, scores: Floats, min_sensitivity: float | None = None) -> float:
    """Find the cut for `min_sensitivity`, or Youden's, lowered to keep `DEFAULT_SENSITIVITY`.

    For a weak predictor, the Youden cut alone can miss most cases.
    """
    if min_sensitivity is not None:
        return find_decision_cut(labels, scores, min_sensitivity)
    youden_cut = find_decision_cut(labels, scores)
    return min(youden_cut, find_decision_cut(labels, scores, DEFAULT_SENSITIVITY))


def compute_tradeoff_curve(
    data: TuningData, request: CalibrationRequest, progress: Progress
) -> list[CurvePoint]:
    """Compute the out-of-fold mean length and error rates at a range of certainties."""
    data.warm_caches(
        build_symmetric_rule(request, min(_CURVE_UNCERTAINTIES)),
        build_symmetric_rule(request, _TYPICAL_UNCERTAINTY),
        progress,
    )
    points = []
    for uncertainty in _CURVE_UNCERTAINTIES:
        results = data.out_of_fold.simulate_rule(build_symmetric_rule(request, uncertainty))
        results, labels = merge_targets(results, data.out_of_fold.labels, request.all_targets)
        rates = ConfusionMatrix.from_labels(labels[:, 0], results.positive[:, 0]).compute_rates()
        points.append(
            CurvePoint(
                certainty=1 - uncertainty,
                items=float(results.lengths.mean()),
                miss_rate=rates["miss_rate"],
                false_alarm_rate=rates["false_alarm_rate"],
            )
        )
    return points


def _build_uniform_rule(request: CalibrationRequest, thresholds: Thresholds) -> Rule:
    count = request.threshold_count
    return Rule(thresholds=(thresholds,) * count, max_items=request.stopping.max_items)


def _multiply_odds(prior: float, probability: float) -> float:
    """Return the probability whose odds are the product of the arguments' odds."""
    return prior * probability / (prior * probability + (1 - prior) * (1 - probability))


def compute_youden_index(data: TuningData, rule: Rule, stopping: Stopping) -> float:
    """Compute sensitivity + specificity - 1 out of fold, at the cut that `rule` would get."""
    is_case, probabilities = _simulate_probabilities(data.out_of_fold, rule)
    cut = find_outcome_cut(is_case, probabilities, stopping.min_sensitivity)
    is_positive = probabilities >= cut
    return float(is_positive[is_case].mean() - is_positive[~is_case].mean())


def _simulate_probabilities(evaluation_set: EvaluationSet, rule: Rule) -> tuple[Mask, Floats]:
    """Return each row's label and final probability, with 0 for no probability."""
    results = evaluation_set.simulate_rule(rule)
    return evaluation_set.labels[:, 0], np.nan_to_num(results.probabilities)
