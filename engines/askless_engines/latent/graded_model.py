"""The graded response model (Samejima, 1969).

P(rank >= k | theta) = logistic(slope * theta + intercept_k), for k = 1, ..., rank_count - 1.
"""

from itertools import pairwise
from typing import Self

import numpy as np
from pydantic import Field, model_validator

from askless_engines.core.arrays import Floats
from askless_engines.data.instrument import MAX_ITEMS
from askless_engines.latent.item_response import ItemResponseModel, ResponseItem


class GradedItem(ResponseItem):
    """An item whose intercepts are strictly decreasing."""

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        if any(previous <= current for previous, current in pairwise(self.intercepts)):
            raise ValueError(f"intercepts must be strictly decreasing, got {list(self.intercepts)}")
        return self


class GradedModel(ItemResponseModel):
    """A graded response model. With two categories it is the two-parameter logistic model."""

    items: tuple[GradedItem, ...] = Field(min_length=1, max_length=MAX_ITEMS)

    @staticmethod
    def compute_log_probabilities(slopes: Floats, intercepts: Floats, theta: Floats) -> Floats:
        """Compute the differences of adjacent cumulative probabilities, without cancellation.

        logistic(x) - logistic(y) = logistic(x) * logistic(-y) * (1 - exp(y - x)).
        """
        logits = slopes[:, None, None] * theta[:, None] + intercepts[:, None, :]
        log_below = -np.logaddexp(0, logits)  # log P(rank < k)
        item_count, theta_count, intercept_count = logits.shape
        log_probabilities = np.zeros((item_count, theta_count, intercept_count + 1))
        log_probabilities[..., :-1] += log_below
        log_probabilities[..., 1:] += log_below + logits
        log_probabilities[..., 1:-1] += np.log(-np.expm1(np.diff(intercepts)))[:, None, :]
        return np.minimum(log_probabilities, 0)

    @staticmethod
    def compute_logit_derivatives(probabilities: Floats) -> Floats:
        """Return P(rank < k) - P(rank > k) for each k."""
        return np.asarray(2 * probabilities.cumsum(axis=2) - probabilities - 1)
