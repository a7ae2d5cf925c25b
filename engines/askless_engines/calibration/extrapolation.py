"""Extrapolates a threshold from a sample that is too small for the exact error bound.

A case is missed only if its probability falls below the threshold at some point in its session.
The threshold is therefore a quantile of the cases' lowest log odds, and likewise for non-cases.
"""

import numpy as np

from askless_engines.calibration.tuning import TuningData
from askless_engines.config.request import Stopping
from askless_engines.config.rule import Rule, Thresholds
from askless_engines.stats.extrapolation import extrapolate_lower_quantile

# The fewest cases, or non-cases, to extrapolate from.
MIN_GROUP_SIZE = 15

# The thresholds that substitute for the other cutoffs', which are not yet known.
_PROVISIONAL_THRESHOLDS = Thresholds.from_certainty(0.999)


def extrapolate_uncertainty(
    data: TuningData, stopping: Stopping, column: int, *, for_misses: bool
) -> float:
    """Return the probability of the other result below which a session may stop, or 0.

    Args:
        column: The index of the cutoff among those of all targets.
        for_misses: Whether to bound the misses, and not the false alarms.
    """
    # Deferred: the serving process must not import SciPy.
    from scipy.special import expit, logit

    bound = stopping.max_miss_rate if for_misses else stopping.max_false_alarm_rate
    is_member = data.out_of_fold.labels[:, column] == for_misses
    # A fold uses the whole sample's size, so that it measures a rule like the final one.
    group_size = np.count_nonzero(data.all_labels[:, column] == for_misses)
    if not bound or group_size < MIN_GROUP_SIZE or is_member.all() or not is_member.any():
        return 0.0
    thresholds = [_PROVISIONAL_THRESHOLDS] * data.all_labels.shape[1]
    thresholds[column] = Thresholds()
    rule = Rule(thresholds=thresholds, max_items=stopping.max_items)
    lowest, highest = data.out_of_fold.trace_probabilities(rule, is_member)
    probabilities = lowest[:, column] if for_misses else 1 - highest[:, column]
    limit = extrapolate_lower_quantile(logit(probabilities.clip(0, 1)), bound)
    # By Ville's inequality, a calibrated model meets the bound at prior odds * bound.
    return float(expit(min(limit, logit(is_member.mean()) + np.log(bound))))
