"""Fit the generalised partial credit model."""

import numpy as np

from askless_engines.core.arrays import Floats
from askless_engines.core.progress import Progress, ignore_progress
from askless_engines.data.responses import Responses
from askless_engines.latent.item_response import NODES, sum_upper_tails
from askless_engines.latent.item_response_em import ItemResponseEM
from askless_engines.latent.partial_credit_model import PartialCreditModel


def fit_partial_credit(
    responses: Responses,
    start_from: PartialCreditModel | None = None,
    progress: Progress = ignore_progress,
) -> PartialCreditModel:
    """Fit a generalised partial credit model. The arguments are those of `fit_graded`."""
    return PartialCreditEM(responses).fit_model(start_from, progress)


class PartialCreditEM(ItemResponseEM[PartialCreditModel]):
    """EM for the generalised partial credit model.

    Given theta it is an exponential family. Intercept d_k has the sufficient statistic
    [rank >= k], and the slope has theta * rank.
    """

    model_class = PartialCreditModel

    def initialize_intercepts(self, rank_counts: Floats) -> Floats:
        """Return the marginal log odds of adjacent ranks."""
        return np.diff(np.log(rank_counts + 1e-9))

    def compute_derivatives(
        self, parameters: Floats, log_probabilities: Floats, counts: Floats
    ) -> tuple[Floats, Floats]:
        """Return the residuals of the sufficient statistics, and their covariance matrix."""
        probabilities = np.exp(log_probabilities)
        ranks = np.arange(counts.shape[2])
        tail_matrix = sum_upper_tails(np.eye(len(ranks)))
        node_counts = (counts @ np.ones(len(ranks)))[..., None]
        expected_counts = node_counts * probabilities
        residuals = counts - expected_counts
        gradient = np.column_stack([residuals @ ranks @ NODES, residuals.sum(axis=1) @ tail_matrix])

        deviations = self.model_class.compute_logit_derivatives(probabilities)
        weighted_deviations = expected_counts * deviations
        rank_covariance = -expected_counts.transpose(0, 2, 1) @ probabilities
        rank_covariance[:, ranks, ranks] += expected_counts.sum(axis=1)
        information = np.empty_like(rank_covariance)
        information[:, 0, 0] = weighted_deviations @ ranks @ NODES**2
        information[:, 0, 1:] = information[:, 1:, 0] = NODES @ weighted_deviations @ tail_matrix
        information[:, 1:, 1:] = tail_matrix.T @ rank_covariance @ tail_matrix
        return gradient, information

    def compute_intercept_gradients(self, parameters: Floats, probabilities: Floats) -> Floats:
        """Return [rank >= k] - P(rank >= k | node)."""
        tail_matrix = sum_upper_tails(np.eye(probabilities.shape[2]))
        return np.asarray(tail_matrix - (probabilities @ tail_matrix)[:, :, None, :])
