"""A test that an error rate exceeds its bound, which stays valid however often it is repeated.

A confidence interval that is checked after every patient eventually excludes the true rate. This
test uses a mixture of likelihood ratios instead. While the rate is within the bound, the mixture is
a nonnegative supermartingale, so it ever reaches 1 / alpha with probability at most alpha (Ville's
inequality). It mixes over the size of the excess, and over the patient at whom the excess began.
"""

import numpy as np

from askless_engines.core.arrays import Mask

SIGNIFICANCE_LEVEL = 0.05
# The odds of an error under each alternative, relative to the odds at the bound.
_ODDS_RATIOS = np.array([1.5, 2, 4, 8, 32])
# Half of the prior is on an excess from the first patient, and half is spread over this many later
# starts. Each further such number of patients adds at most half of the significance level.
_START_COUNT = 25_000


def find_excess_start(
    is_error: Mask, bound: float, significance_level: float, *, is_truncated: bool = False
) -> int | None:
    """Return the index from which the rate most likely exceeds `bound`, or None if unproven.

    Args:
        is_error: Independent outcomes, oldest first.
        is_truncated: Whether older outcomes were omitted. Index 0 then differs between checks, so
            it has no more weight than any other.
    """
    if not is_error.any():
        return None
    if bound == 0:
        return 0
    error_counts = is_error[::-1].cumsum()[::-1]
    sample_sizes = np.arange(len(is_error), 0, -1)
    # Shape (odds_ratio_count, start_count): the log likelihood ratio of each suffix.
    log_ratios = np.outer(np.log(_ODDS_RATIOS), error_counts)
    log_ratios -= np.outer(np.log1p(bound * (_ODDS_RATIOS - 1)), sample_sizes)
    weights = np.full(len(is_error), 0.5 / _START_COUNT)
    if not is_truncated:
        weights[0] = 0.5
    log_scale = log_ratios.max()  # factored out, so that `exp` cannot overflow
    evidence = weights * np.exp(log_ratios - log_scale).mean(axis=0)
    if log_scale + np.log(evidence.sum()) < -np.log(significance_level):
        return None
    return int(evidence.argmax())
