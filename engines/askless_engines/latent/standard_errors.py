"""Standard errors of item parameters, from the observed information (Louis, 1982).

observed information = E(complete-data information | answers) - Cov(complete-data score | answers)
"""

import numpy as np
from scipy.linalg import LinAlgError, block_diag, cho_factor, cho_solve

from askless_engines.core.arrays import Floats, Ints, group_equal_rows
from askless_engines.latent.item_response import NODES, ResponseItem
from askless_engines.latent.item_response_em import ItemResponseEM, ModelT

# The time is proportional to rows * parameters^2, and these limits keep it to a few seconds.
_MAX_OPERATIONS = 10**10
_MAX_PARAMETER_COUNT = 2_500
_MIN_POSTERIOR = 1e-7
_BLOCK_CELLS = 2**21


def compute_standard_errors(em: ItemResponseEM[ModelT], model: ModelT) -> list[Floats | None]:
    """Compute the standard errors of each item's a, b_1, b_2, ..., where `em` fitted `model`.

    A flagged item has None. So has every item if the problem exceeds the size limits, or if the
    information is not positive definite, as when the model is not identified.
    """
    parameters = model.stack_parameters()
    missing: list[Floats | None] = [None] * len(parameters)
    operation_count = len(em.responses) * parameters.size**2
    if parameters.size > _MAX_PARAMETER_COUNT or operation_count > _MAX_OPERATIONS:
        return missing
    is_estimated = em.is_free & np.array([[item.flag is None] for item in model.items])
    information = _compute_information(em, model)[np.ix_(*[is_estimated.ravel()] * 2)]
    try:
        covariance = cho_solve(cho_factor(information), np.eye(len(information)))
    except LinAlgError:
        return missing
    ends = is_estimated.sum(axis=1).cumsum()
    return [
        None if item.flag else _apply_delta_method(item, covariance[start:end, start:end])
        for item, start, end in zip(model.items, [0, *ends[:-1]], ends, strict=True)
    ]


def _compute_information(em: ItemResponseEM[ModelT], model: ModelT) -> Floats:
    """Compute the observed information of the flattened slopes and padded intercepts."""
    parameters = model.stack_parameters()
    item_count, rank_count = parameters.shape
    log_probabilities = em.compute_log_probabilities(parameters)
    gradients = _build_gradient_table(em, parameters, np.exp(log_probabilities))
    rank_table = np.full((item_count, rank_count + 2), rank_count)  # Blanks index its last columns.
    for index, ranks in enumerate(em.option_ranks):
        rank_table[index, : len(ranks)] = ranks

    answers = em.responses.answers
    counts = np.zeros((len(NODES), item_count * (rank_count + 1)))
    score_covariance = np.zeros((parameters.size, parameters.size))
    for block in np.array_split(answers, 1 + len(answers) * parameters.size // _BLOCK_CELLS):
        rows, groups = group_equal_rows(block)
        patterns, frequencies = block[rows], np.bincount(groups)
        columns = rank_table[np.arange(item_count), patterns]
        columns += (rank_count + 1) * np.arange(item_count)
        posterior = model.quadrature_classes.compute_posterior(patterns)
        score_covariance += _sum_score_covariances(gradients, columns, posterior, frequencies)
        indicators = np.zeros((len(patterns), counts.shape[1]))
        np.put_along_axis(indicators, columns, frequencies[:, None], axis=1)
        counts += posterior.T @ indicators
    rank_counts = counts.reshape(len(NODES), item_count, -1)[..., :-1].transpose(1, 0, 2)
    _, complete_information = em.compute_derivatives(
        parameters, log_probabilities, rank_counts + em.node_pseudocounts
    )
    return np.asarray(block_diag(*complete_information) - score_covariance)


def _build_gradient_table(
    em: ItemResponseEM[ModelT], parameters: Floats, probabilities: Floats
) -> Floats:
    """Differentiate log P(rank | node) by the item's parameters, with zeros for a blank.

    Returns:
        Array of shape (node_count, item_count * (rank_count + 1), rank_count).
    """
    item_count, rank_count = parameters.shape
    intercept_gradients = em.compute_intercept_gradients(parameters, probabilities)
    table = np.zeros((item_count, len(NODES), rank_count + 1, rank_count))
    table[:, :, :-1, 0] = NODES[:, None] * intercept_gradients.sum(axis=3)
    table[:, :, :-1, 1:] = intercept_gradients
    return table.transpose(1, 0, 2, 3).reshape(len(NODES), -1, rank_count)


def _sum_score_covariances(
    gradients: Floats, columns: Ints, posterior: Floats, frequencies: Ints
) -> Floats:
    """Sum each pattern's posterior covariance of the score. `columns` index `gradients[node]`."""
    parameter_count = columns.shape[1] * gradients.shape[2]
    second_moments = np.zeros((parameter_count, parameter_count))
    means = np.zeros((len(columns), parameter_count))
    for node_gradients, weights in zip(gradients, posterior.T, strict=True):
        rows = np.flatnonzero(weights > _MIN_POSTERIOR)
        scores = node_gradients.take(columns[rows], axis=0).reshape(len(rows), parameter_count)
        means[rows] += weights[rows, None] * scores
        scores *= np.sqrt(weights[rows] * frequencies[rows])[:, None]
        second_moments += scores.T @ scores
    means *= np.sqrt(frequencies)[:, None]
    return np.asarray(second_moments - means.T @ means)


def _apply_delta_method(item: ResponseItem, covariance: Floats) -> Floats:
    """Convert the covariance of (slope, intercepts) to standard errors of a and b = -d / a."""
    jacobian = -np.eye(len(covariance)) / item.a
    jacobian[:, 0] = [1, *(-b / item.a for b in item.b)]
    return np.asarray(np.sqrt(np.diag(jacobian @ covariance @ jacobian.T)))
