"""What a model returns when it estimates a score."""

from typing import Literal, NamedTuple, Protocol

from askless_engines.core.arrays import Answers, Floats

EstimateMetric = Literal["sum", "theta"]

COVERAGE = 0.95
TAIL_PROBABILITY = 0.025
T_SCORE_MEAN = 50
T_SCORE_SD = 10


class Estimates(NamedTuple):
    """The posterior distribution of a score. Every field has shape (row_count,)."""

    means: Floats
    standard_deviations: Floats
    lows: Floats
    """With `highs`, the central 95% interval."""
    highs: Floats


class ItemRanking(NamedTuple):
    """How much the answer to each item would add to an estimate."""

    variances: Floats
    """Shape (row_count,): the posterior variance of the score."""
    variance_reductions: Floats
    """Shape (row_count, item_count): the expected decrease in that variance after each item.
    The values of items that were already asked are ignored, but must be finite."""
    utilities: Floats | None = None
    """The same shape: what item selection maximizes, if not `variance_reductions`."""

    def get_utilities(self) -> Floats:
        return self.variance_reductions if self.utilities is None else self.utilities


class Estimator(Protocol):
    """Estimates one score for a batch of states. A declined item counts as unknown."""

    def estimate(self, answers: Answers) -> Estimates:
        """Summarize the posterior distribution of the score in each state."""

    def rank_items(self, answers: Answers) -> ItemRanking:
        """Predict the effect of each item on the estimate in each state."""
