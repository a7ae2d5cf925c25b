"""Cross-validates the estimates, and widens their intervals until they cover the full form."""

from bisect import bisect_left
from collections.abc import Sequence
from math import ceil
from typing import NamedTuple

import numpy as np

from askless_engines.calibration.tuning import TuningData
from askless_engines.config.request import Stopping
from askless_engines.config.rule import MAX_ESTIMATE_SCALE, Rule
from askless_engines.core.estimation import COVERAGE
from askless_engines.evaluation.estimates import EstimateSample, concatenate_samples
from askless_engines.runtime.state import StateEvaluator

# Candidate factors, 2% apart. An interval is never narrowed.
_SCALE_GRID: list[float] = np.geomspace(1, MAX_ESTIMATE_SCALE, 141).round(3).tolist()
# A wider standard error lengthens sessions that stop on it, which changes the factor again.
_MAX_TUNING_ROUNDS = 5
# A model of short sessions alone has seen few items together, and covered as little as 75%.
_NO_FULL_FORMS_FACTOR = 2


class TunedEstimates(NamedTuple):
    rule: Rule
    """With its `estimate_scales`, if the engine gives estimates."""
    samples: list[EstimateSample]
    """For each target, in the order of `TuningData.out_of_fold`. Each session's model and factor
    were chosen without it."""


def tune_estimates(data: TuningData, rule: Rule) -> TunedEstimates:
    """Find each target's factor on the out-of-fold sessions of `rule`."""
    folds = [
        simulation.collect_estimates(rule, rows) for simulation, rows in data.out_of_fold.parts
    ]
    if not folds[0]:
        return TunedEstimates(rule, [])
    scales, samples = [], []
    for parts in zip(*folds, strict=True):
        scales.append(_find_scale(parts))
        others = ([other for other in parts if other is not part] for part in parts)
        rescaled = map(EstimateSample.rescale, parts, map(_find_scale, others))
        samples.append(EstimateSample.concatenate(list(rescaled)))
    return TunedEstimates(rule.model_copy(update={"estimate_scales": tuple(scales)}), samples)


def widen_unmeasured_estimates(rule: Rule, evaluator: StateEvaluator) -> Rule:
    """Widen the estimates of a sum whose model was fitted to too few full forms to measure them."""
    scales = tuple(
        each.default_scale * (_NO_FULL_FORMS_FACTOR if each.has_exact_value else 1)
        for each in evaluator.estimators
    )
    return rule.model_copy(update={"estimate_scales": scales or None})


def tune_estimate_rule(data: TuningData, rule: Rule, stopping: Stopping) -> Rule:
    """Tune the factors of a rule that may itself stop on the widened standard error.

    After the first round the factors only increase, so that they cannot oscillate.
    """
    rule = tune_estimates(data, rule).rule
    if stopping.max_standard_error is None:
        return rule
    for _ in range(_MAX_TUNING_ROUNDS):
        tuned_scales = tune_estimates(data, rule).rule.estimate_scales or ()
        scales = tuple(map(max, rule.estimate_scales or (), tuned_scales))
        if scales == rule.estimate_scales:
            break
        rule = rule.model_copy(update={"estimate_scales": scales})
    return rule


def compute_relative_error(data: TuningData, rule: Rule, allowed_rmse: float) -> float:
    """Compute the out-of-fold squared error beyond `allowed_rmse`, as a fraction of the variance.

    With several targets, it is the highest of theirs.
    """
    parts = [each.simulation.collect_estimates(rule, each.rows) for each in data.out_of_fold.parts]
    fractions = []
    for sample in concatenate_samples(parts):
        mean_square = np.nanmean((sample.posterior.means - sample.references) ** 2)
        excess = mean_square - (allowed_rmse / sample.estimator.stopping_unit) ** 2
        fractions.append(max(float(excess / (sample.references.var() or 1)), 0))
    return max(fractions)


def _find_scale(parts: Sequence[EstimateSample]) -> float:
    """Find the smallest factor with which the intervals of shortened sessions reach `COVERAGE`.

    Requiring `COVERAGE` of one more session than there are makes it hold for a new session, as in
    split conformal prediction. With too few sessions for that, the default factor applies.
    """
    sample = EstimateSample.concatenate(parts)
    sample = sample.take(sample.is_shortened)
    required_count = ceil(COVERAGE * (len(sample.references) + 1))
    if required_count > len(sample.references):
        return sample.estimator.default_scale

    def is_wide_enough(scale: float) -> bool:
        return sample.rescale(scale).count_covered() >= required_count

    return _SCALE_GRID[bisect_left(_SCALE_GRID, True, hi=len(_SCALE_GRID) - 1, key=is_wide_enough)]
