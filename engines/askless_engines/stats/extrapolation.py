"""A confidence limit for a quantile that lies beyond the sample, assuming an exponential tail."""

from functools import cache

import numpy as np

from askless_engines.core.arrays import Floats

# Higher than the exact bound's 95%, to allow for a tail that is not quite exponential.
CONFIDENCE = 0.99

_TAIL_FRACTION = 0.3
_MIN_TAIL_SIZE, _MAX_TAIL_SIZE = 5, 40
_QUADRATURE_LEVELS = (np.arange(2000) + 0.5) / 2000
_MAX_PIVOT = 1e4


def extrapolate_lower_quantile(values: Floats, level: float) -> float:
    """Return a lower confidence limit of the `level` quantile, at most the smallest value.

    The k lowest values are taken to fall short of the next one, u, by exponential amounts with
    mean s. The limit is u - t * s, where t is from `compute_pivot_quantile`.

    Args:
        values: A sample, in which +inf is allowed.

    Returns:
        The limit, or -inf if there are too few finite values for a tail, or `level` is 0.
    """
    if len(values) <= _MIN_TAIL_SIZE or level <= 0:
        return -np.inf
    tail_size = int(np.clip(_TAIL_FRACTION * len(values), _MIN_TAIL_SIZE, _MAX_TAIL_SIZE))
    lowest = np.sort(values)[: tail_size + 1]
    if not np.isfinite(lowest).all():
        return -np.inf
    scale = lowest[-1] - lowest[:-1].mean()
    limit = lowest[-1] - compute_pivot_quantile(len(values), tail_size, level) * scale
    return float(min(limit, lowest[0]))


@cache
def compute_pivot_quantile(sample_size: int, tail_size: int, level: float) -> float:
    """Compute the `CONFIDENCE` quantile of T = (u - true quantile) / s.

    With k = `tail_size`, T = log(B / level) / (G / k), where B ~ Beta(k + 1, sample_size - k) is
    the probability below u, and G ~ Gamma(k) is independent of it. Its CDF is integrated over G.
    """
    # Deferred: the serving process must not import SciPy.
    from scipy import optimize, special

    scales = special.gammaincinv(tail_size, _QUADRATURE_LEVELS) / tail_size

    def compute_excess_probability(pivot: float) -> float:
        limits = np.exp(np.minimum(np.log(level) + pivot * scales, 0))
        probabilities = special.betainc(tail_size + 1, sample_size - tail_size, limits)
        return float(probabilities.mean()) - CONFIDENCE

    return float(optimize.brentq(compute_excess_probability, -_MAX_PIVOT, _MAX_PIVOT, xtol=1e-9))
