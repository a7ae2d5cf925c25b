"""Moments and quantiles of mixture distributions."""

from math import erf

import numpy as np

from askless_engines.core.arrays import Floats
from askless_engines.core.estimation import TAIL_PROBABILITY, Estimates

# A table of the normal CDF, so that the serving process need not import SciPy.
_Z_VALUES = np.linspace(-6, 6, 1201)
_NORMAL_CDF = np.array([(1 + erf(z / 2**0.5)) / 2 for z in _Z_VALUES])
# By Cantelli's inequality, both quantiles are within 6.25 standard deviations of the mean.
_COARSE_GRID = np.linspace(-6.4, 6.4, 17)
_FINE_GRID = np.linspace(0, 1, 9)
_MIN_VARIANCE = 1e-12
_MIN_CDF_STEP = 1e-300
_MAX_BLOCK_CELLS = 2**14


def compute_normal_weights(nodes: Floats) -> Floats:
    """Compute the standard normal density at equally spaced `nodes`, normalized to sum to 1."""
    density = np.exp(-(nodes**2) / 2)
    return np.asarray(density / density.sum())


def compute_mixture_moments(
    weights: Floats, means: Floats, variances: Floats | float
) -> tuple[Floats, Floats]:
    """Compute each row's mean and variance from arrays of shape (row_count, component_count)."""
    mean = (weights * means).sum(axis=1)
    return mean, (weights * (variances + (means - mean[:, None]) ** 2)).sum(axis=1)


def summarize_normal_mixture(weights: Floats, means: Floats, variances: Floats) -> Estimates:
    """Compute the mean, SD and central 95% interval of a mixture of normals in each row.

    The arguments have shape (row_count, component_count), and each row of `weights` sums to 1.
    The quantiles are interpolated on a grid with a step of 0.1 SD.
    """
    mean, variance = compute_mixture_moments(weights, means, variances)
    deviation = np.sqrt(variance)
    grid = mean[:, None] + deviation[:, None] * _COARSE_GRID
    scales = 1 / np.sqrt(variances + _MIN_VARIANCE)
    quantiles = np.empty((len(mean), 2))
    block_size = max(_MAX_BLOCK_CELLS // weights.shape[1], 1)
    for start in range(0, len(mean), block_size):
        rows = slice(start, start + block_size)
        quantiles[rows] = _find_quantiles(weights[rows], means[rows], scales[rows], grid[rows])
    return Estimates(mean, deviation, quantiles[:, 0], quantiles[:, 1])


def _find_quantiles(weights: Floats, means: Floats, scales: Floats, grid: Floats) -> Floats:
    """Bracket both quantiles on `grid`, then interpolate on a finer grid within each bracket."""

    def compute_cdf(points: Floats) -> Floats:
        z_values = (points.reshape(len(points), -1, 1) - means[:, None]) * scales[:, None]
        cdf = np.interp(z_values, _Z_VALUES, _NORMAL_CDF) @ weights[:, :, None]
        return np.asarray(cdf.reshape(points.shape))

    levels = np.array([[TAIL_PROBABILITY], [1 - TAIL_PROBABILITY]])
    step = (grid[:, 1] - grid[:, 0])[:, None]
    bracket_indices = (compute_cdf(grid)[:, None, 1:] < levels).sum(axis=2)
    starts = grid[:, :1] + step * bracket_indices
    cdf = compute_cdf(starts[:, :, None] + step[:, :, None] * _FINE_GRID)
    # Each fine interval contributes the fraction of its probability that is below the level.
    fractions = (levels - cdf[:, :, :-1]) / np.maximum(np.diff(cdf), _MIN_CDF_STEP)
    return np.asarray(starts + step * fractions.clip(0, 1).mean(axis=2))
