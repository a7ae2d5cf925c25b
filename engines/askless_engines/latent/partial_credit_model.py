"""The generalised partial credit model (Muraki, 1992).

P(rank = k | theta) / P(rank = k - 1 | theta) = exp(slope * theta + intercept_k), for k >= 1.
"""

import numpy as np

from askless_engines.core.arrays import Floats
from askless_engines.latent.item_response import ItemResponseModel


class PartialCreditModel(ItemResponseModel):
    """A generalised partial credit model. Its intercepts may be in any order."""

    @staticmethod
    def compute_log_probabilities(slopes: Floats, intercepts: Floats, theta: Floats) -> Floats:
        """Compute the log softmax of the cumulative sums of the adjacent-category logits."""
        # Ranks come first here, because NumPy reduces a short last axis slowly.
        ranks = np.arange(intercepts.shape[1] + 1)[:, None, None]
        offsets = np.vstack([np.zeros(len(slopes)), intercepts.T.cumsum(axis=0)])
        logits = ranks * (slopes[:, None] * theta) + offsets[:, :, None]
        logits -= logits.max(axis=0)
        logits -= np.log(np.exp(logits).sum(axis=0))
        return np.asarray(logits.transpose(1, 2, 0))

    @staticmethod
    def compute_logit_derivatives(probabilities: Floats) -> Floats:
        """Return k - E(rank) for each k."""
        ranks = np.arange(probabilities.shape[2])
        return np.asarray(ranks - (probabilities @ ranks)[..., None])
