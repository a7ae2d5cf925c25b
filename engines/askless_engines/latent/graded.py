"""Fit the graded response model."""

import numpy as np

from askless_engines.core.arrays import Floats
from askless_engines.core.progress import Progress, ignore_progress
from askless_engines.data.responses import Responses
from askless_engines.latent.graded_model import GradedModel
from askless_engines.latent.item_response import NODES, sum_upper_tails
from askless_engines.latent.item_response_em import ItemResponseEM

_MIN_INTERCEPT_GAP = 1e-9
# The fraction by which one Newton step may shrink the gap between two adjacent intercepts.
_MAX_GAP_REDUCTION = 0.9


def fit_graded(
    responses: Responses,
    start_from: GradedModel | None = None,
    progress: Progress = ignore_progress,
) -> GradedModel:
    """Fit a graded response model, oriented so that theta increases with the sum score.

    Args:
        responses: The sample. Blank answers do not enter the likelihood.
        start_from: A model of the same items to use as the initial parameters.
        progress: Receives an estimate of the fraction completed.
    """
    return GradedEM(responses).fit_model(start_from, progress)


class GradedEM(ItemResponseEM[GradedModel]):
    """EM for the graded response model."""

    model_class = GradedModel

    def initialize_intercepts(self, rank_counts: Floats) -> Floats:
        """Return the marginal cumulative log odds."""
        cumulative = rank_counts.cumsum(axis=1)
        counts_below = cumulative[:, :-1]
        counts_above = cumulative[:, -1:] - counts_below
        # Marginalizing over theta attenuates the log odds, so they are scaled up.
        return np.asarray(1.2 * np.log((counts_above + 1e-9) / counts_below))

    def constrain_intercepts(self, intercepts: Floats) -> Floats:
        """Make the intercepts strictly decreasing."""
        offsets = _MIN_INTERCEPT_GAP * np.arange(intercepts.shape[1])
        return np.asarray(np.minimum.accumulate(intercepts + offsets, axis=1) - offsets)

    def compute_step_ratios(self, parameters: Floats, step: Floats) -> Floats:
        """Also limit how far the gap between two adjacent intercepts shrinks."""
        gap_ratios = np.diff(step[:, 1:]) / (-_MAX_GAP_REDUCTION * np.diff(parameters[:, 1:]))
        return np.column_stack([gap_ratios, super().compute_step_ratios(parameters, step)])

    def compute_derivatives(
        self, parameters: Floats, log_probabilities: Floats, counts: Floats
    ) -> tuple[Floats, Floats]:
        """Differentiate Q, which by the factorization in `GradedModel` has two kinds of term.

        Intercept d_k has a logistic regression of rank k against rank k - 1. Each interior rank k,
        with total count n_k, adds the barrier n_k * log(1 - exp(d_(k+1) - d_k)).
        """
        slopes, intercepts = parameters[:, 0], parameters[:, 1:]
        logits = slopes[:, None, None] * NODES[:, None] + intercepts[:, None]
        cumulative = (1 + np.tanh(logits / 2)) / 2  # logistic(logits), without overflow
        adjacent_counts = counts[..., :-1] + counts[..., 1:]
        residuals = counts[..., 1:] - adjacent_counts * cumulative
        weights = adjacent_counts * cumulative * (1 - cumulative)
        gradient = np.column_stack([residuals.sum(axis=2) @ NODES, residuals.sum(axis=1)])
        diagonal = np.column_stack([weights.sum(axis=2) @ NODES**2, weights.sum(axis=1)])

        inverse_gaps = 1 / np.expm1(-np.diff(intercepts))
        barrier_gradient = counts[..., 1:-1].sum(axis=1) * inverse_gaps
        barrier_curvature = barrier_gradient * (1 + inverse_gaps)
        gradient[:, 1:-1] += barrier_gradient
        gradient[:, 2:] -= barrier_gradient
        diagonal[:, 1:-1] += barrier_curvature
        diagonal[:, 2:] += barrier_curvature

        information = diagonal[:, :, None] * np.eye(diagonal.shape[1])
        information[:, 0, 1:] = information[:, 1:, 0] = NODES @ weights
        ranks = np.arange(1, intercepts.shape[1])
        information[:, ranks, ranks + 1] = information[:, ranks + 1, ranks] = -barrier_curvature
        return gradient, information

    def compute_intercept_gradients(self, parameters: Floats, probabilities: Floats) -> Floats:
        """Differentiate log P(rank k | node), which depends on d_k and d_(k+1) alone."""
        cumulative = sum_upper_tails(probabilities)
        inverse_gaps = 1 / np.expm1(-np.diff(parameters[:, None, 1:]))
        boundaries = np.arange(cumulative.shape[2])
        gradients = np.zeros((*probabilities.shape, len(boundaries)))
        gradients[..., boundaries, boundaries] = -cumulative
        gradients[..., boundaries + 1, boundaries] = 1 - cumulative
        gradients[..., boundaries[1:], boundaries[:-1]] += inverse_gaps
        gradients[..., boundaries[1:], boundaries[1:]] -= inverse_gaps
        return gradients
