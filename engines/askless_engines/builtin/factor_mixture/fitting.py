"""Fits a mixture of factor analysers whose components are ordered by severity.

A complete row belongs to the components by kernel weights on the normal score of its sum, and EM
only fills in for missing answers. Letting EM move those weights too fits the data better, but
the components turn into response styles, which are overconfident about the sum.
"""

from math import ceil
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from askless_engines.builtin.factor_mixture.posterior import (
    Mixture,
    ValueTable,
    normalize_log_weights,
)
from askless_engines.builtin.factor_mixture.risk import fit_risk_score
from askless_engines.builtin.factor_mixture.schema import (
    FactorMixtureOptions,
    MixtureParameters,
    StoredMixture,
)
from askless_engines.contract import Training
from askless_engines.core.arrays import Floats, Mask
from askless_engines.core.progress import Progress
from askless_engines.data.responses import Responses
from askless_engines.data.sample_size import MIN_ROWS, require_row_count

_MAX_DEFAULT_FACTORS = 24
# The row counts from which the default is 5 and 7 components, in place of 3.
_COMPONENT_ROW_COUNTS = (500, 1200)
_MAX_CELLS = 1_500_000
_MAX_CENTRE = 2.0
_BANDWIDTH_PER_SPACING = 0.75
# EM takes this many iterations, times the square root of the fraction of answers that is missing.
_MAX_EM_ITERATIONS = 20
_INITIAL_FACTOR_ITERATIONS = 6
# The fraction of an item's variance that is added in each component, where it may be constant.
_VARIANCE_RIDGE = 0.05
_MIN_UNIQUE_VARIANCE = 0.05
_MIN_ROW_WEIGHT = 1e-6


class _Sample(NamedTuple):
    values: Floats
    """Shape (row_count, item_count), with 0 where `observed` is 0."""
    observed: Floats
    is_full_form: Mask
    item_means: Floats
    item_variances: Floats


class _Imputation(NamedTuple):
    """The distribution of the missing values: the expectations of an E-step."""

    values: Floats
    """Shape (row_count, component_count, item_count): observed values, and means of the others."""
    variances: Floats
    """Shape (component_count, item_count): the weighted sum over rows of their variances."""
    factor_draws: Floats
    """Shape (row_count, item_count): a standardized draw of their shared variation."""


def fit_mixture(
    training: Training, options: FactorMixtureOptions, progress: Progress
) -> StoredMixture:
    """Fit the model. Answers are assumed to be missing at random, as in adaptive sessions."""
    rng, answers = np.random.default_rng(training.seed), training.responses.answers
    option_values = _get_option_values(training)
    table = ValueTable(option_values)
    sample = _build_sample(training.responses, option_values, rng)
    sizes = _select_sizes(training, options, table, len(sample.values))
    parameters = _run_em(sample, *sizes, rng, progress)
    risk = None
    if training.cases is not None:
        risk = fit_risk_score(Mixture(parameters), table, answers, training.cases, rng)
    return StoredMixture.from_parameters(parameters, option_values, risk)


def _run_em(
    sample: _Sample,
    component_count: int,
    factor_count: int,
    rng: np.random.Generator,
    progress: Progress,
) -> MixtureParameters:
    """Fit to the kernel weights, of the full forms if there are enough, and refine on all rows."""
    log_kernels = _compute_log_kernels(sample, component_count)
    weights = normalize_log_weights(log_kernels)
    if sample.is_full_form.sum() >= MIN_ROWS:
        weights *= sample.is_full_form[:, None]
    imputation = _impute_component_means(sample, weights)
    parameters = _run_m_step(sample, weights, imputation, factor_count, None)

    answer_counts = sample.observed.sum(axis=1, keepdims=True)
    missing_fractions = 1 - answer_counts / sample.observed.any(axis=0).sum()
    iteration_count = ceil(_MAX_EM_ITERATIONS * np.sqrt(missing_fractions.mean()))
    for iteration in range(iteration_count):
        weights, imputation = _run_e_step(sample, parameters, log_kernels, missing_fractions, rng)
        start = parameters.unique_variances
        parameters = _run_m_step(sample, weights, imputation, factor_count, start)
        progress((iteration + 1) / iteration_count)
    progress(1)
    return parameters


def _get_option_values(training: Training) -> list[tuple[float, ...]]:
    """Return each item's scores. An unscored item can predict an outcome, by its option values."""
    return [
        item.scores if training.cases is None or len(set(item.scores)) > 1 else item.values
        for item in training.responses.instrument.items
    ]


def _build_sample(
    responses: Responses, option_values: list[tuple[float, ...]], rng: np.random.Generator
) -> _Sample:
    """Encode the rows that have answers. A large dataset is subsampled, full forms first."""
    table = ValueTable(option_values)
    rows = np.flatnonzero((responses.answers[:, table.is_modelled] >= 0).any(axis=1))
    require_row_count(len(rows), "rows with an answer to a scored item", 1)
    if len(rows) > (max_row_count := _MAX_CELLS // len(option_values)):
        rows = rng.permutation(rows)
        rows = rows[np.argsort(~responses.full_form[rows], kind="stable")[:max_row_count]]
    values, observed = table.encode_answers(responses.answers[rows])
    # Half a row at each end of an item's range keeps its variance positive.
    ends = np.array([(min(each), max(each)) for each in option_values], np.float64).T
    counts = observed.sum(axis=0) + 1
    means = (values.sum(axis=0) + ends.mean(axis=0)) / counts
    squares = ((values - means) ** 2 * observed).sum(axis=0) + ((ends - means) ** 2).mean(axis=0)
    variances = np.where(table.is_modelled, squares / counts, 1.0)
    return _Sample(values, observed, responses.full_form[rows], means, variances)


def _select_sizes(
    training: Training, options: FactorMixtureOptions, table: ValueTable, row_count: int
) -> tuple[int, int]:
    """Return the component count and the factor count. A fold keeps the full sample's."""
    if training.whole is not None:
        stored = StoredMixture.model_validate(training.whole)
        return len(stored.weights), stored.factor_count
    component_count = 3 + 2 * sum(row_count >= limit for limit in _COMPONENT_ROW_COUNTS)
    if training.cases is not None:  # More components predicted outcomes no better.
        component_count = 1
    factor_count = options.factors or min(int(table.is_modelled.sum()) // 4, _MAX_DEFAULT_FACTORS)
    return options.components or component_count, min(max(factor_count, 1), len(table.is_modelled))


def _compute_log_kernels(sample: _Sample, component_count: int) -> Floats:
    """Compute each row's log prior on the components, from the rank of its prorated sum."""
    sums = ((sample.values - sample.item_means) * sample.observed).sum(axis=1)
    z_values = _compute_normal_scores(sums / (sample.observed @ np.sqrt(sample.item_variances)))
    centres = np.linspace(-_MAX_CENTRE, _MAX_CENTRE, component_count)
    bandwidth = _BANDWIDTH_PER_SPACING * 2 * _MAX_CENTRE / max(component_count - 1, 4)
    return np.asarray(-(((z_values[:, None] - centres) / bandwidth) ** 2) / 2)


def _compute_normal_scores(values: Floats) -> Floats:
    """Return the normal quantile of each value's mid-rank."""
    _, inverse, counts = np.unique(values.round(9), return_inverse=True, return_counts=True)
    levels = (counts.cumsum() - counts / 2) / len(values)
    return np.array(list(map(NormalDist().inv_cdf, levels)))[inverse]


def _impute_component_means(sample: _Sample, weights: Floats) -> _Imputation:
    """Impute as if items were independent within a component, to start EM."""
    means = (weights.T @ sample.values + sample.item_means) / (weights.T @ sample.observed + 1)
    missing = 1 - sample.observed
    values = sample.values[:, None] + missing[:, None] * means
    return _Imputation(values, weights.T @ missing * sample.item_variances, np.zeros_like(missing))


def _run_e_step(
    sample: _Sample,
    parameters: MixtureParameters,
    log_kernels: Floats,
    missing_fractions: Floats,
    rng: np.random.Generator,
) -> tuple[Floats, _Imputation]:
    """Compute each row's component weights, and the distribution of its missing values.

    The more a row lacks, the less its prorated sum says, and the more its posterior counts.
    The covariances between missing values are estimated from one draw of the factors for each
    row, because their exact sum would cost a further factor of `factor_count`.
    """
    mixture = Mixture(parameters)
    posterior = mixture.compute_posterior(sample.values, sample.observed)
    weights = normalize_log_weights(
        log_kernels + missing_fractions * (posterior.log_weights - log_kernels)
    )
    missing, scaled_weights = 1 - sample.observed, weights * posterior.scales
    values = sample.values[:, None] + missing[:, None] * mixture.compute_item_means(posterior)
    variances = scaled_weights.T @ (missing * mixture.compute_item_variances(posterior))
    noise = rng.standard_normal((len(missing), parameters.loadings.shape[1], 1))
    factors = (np.linalg.cholesky(posterior.factor_covariances) @ noise)[:, :, 0]
    factors *= np.sqrt(scaled_weights.sum(axis=1, keepdims=True))
    draws = missing * (factors @ parameters.loadings.T)
    return weights, _Imputation(values, variances * parameters.deviations**2, draws)


def _run_m_step(
    sample: _Sample,
    weights: Floats,
    imputation: _Imputation,
    factor_count: int,
    initial_unique_variances: Floats | None,
) -> MixtureParameters:
    """Compute each component's moments, and factor the pooled correlations within components."""
    weights = weights + _MIN_ROW_WEIGHT  # No component may be empty.
    sizes = weights.sum(axis=0)
    means, deviations = np.empty((2, *imputation.variances.shape))
    products = imputation.factor_draws.T @ imputation.factor_draws
    for index, size in enumerate(sizes):
        values, row_weights = imputation.values[:, index], weights[:, index]
        means[index] = row_weights @ values / size
        residuals = (values - means[index]) * np.sqrt(row_weights)[:, None]
        squares = residuals.T @ residuals
        variances = (squares.diagonal() + imputation.variances[index]) / size
        deviations[index] = np.sqrt(variances + _VARIANCE_RIDGE * sample.item_variances)
        products += squares / np.outer(deviations[index], deviations[index])
    correlations = products / sizes.sum()
    np.fill_diagonal(correlations, 1)
    factors = _extract_factors(correlations, factor_count, initial_unique_variances)
    return MixtureParameters(sizes / sizes.sum(), means, deviations, *factors)


def _extract_factors(
    correlations: Floats, factor_count: int, initial_unique_variances: Floats | None
) -> tuple[Floats, Floats]:
    """Return loadings and unique variances, by fixed-point steps toward maximum likelihood."""
    unique_variances, iteration_count = initial_unique_variances, 1
    if unique_variances is None:
        unique_variances = np.full(len(correlations), 0.6)
        iteration_count = _INITIAL_FACTOR_ITERATIONS
    for _ in range(iteration_count):
        scales = np.sqrt(unique_variances)
        eigenvalues, eigenvectors = np.linalg.eigh(correlations / np.outer(scales, scales))
        strengths = np.sqrt(np.maximum(eigenvalues[::-1][:factor_count] - 1, 0))
        loadings = scales[:, None] * eigenvectors[:, ::-1][:, :factor_count] * strengths
        unique_variances = np.maximum(1 - (loadings**2).sum(axis=1), _MIN_UNIQUE_VARIANCE)
    return loadings, unique_variances
