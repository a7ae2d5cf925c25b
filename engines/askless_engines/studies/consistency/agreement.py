"""Agreement statistics between bootstrap models and between simulated test administrations."""

import numpy as np
from numpy.typing import NDArray

from askless_engines.builtin.lscat.sum_score import SumScoreDistribution
from askless_engines.core.arrays import UNASKED, Floats
from askless_engines.data.scoring import Scoring
from askless_engines.stats.metrics import compute_proportion
from askless_engines.stats.mixtures import compute_normal_weights
from askless_engines.studies.consistency.results import (
    AgreementHistogram,
    MonteCarloErrors,
    RetestConsistency,
    SamplingConsistency,
)

# A decision is the number of thresholds reached, or `UNDETERMINED` if one of them is unsettled.
Decisions = NDArray[np.int8]
UNDETERMINED = -1

_MAX_HISTOGRAM_BINS = 30


def compute_model_agreement(decisions: Decisions) -> SamplingConsistency:
    """Compute the agreement of every pair of models, from `decisions` of shape (models, rows).

    The paper compares disjoint pairs. Any two bootstrap models are independent, so using all pairs
    estimates the same mean and SD from half as many fits.
    """
    model_count, row_count = decisions.shape
    # Indexed by the number of rows on which a pair agrees. Each pair is counted twice.
    pair_counts = np.zeros(row_count + 1)
    model_means = np.empty(model_count)
    for model, model_decisions in enumerate(decisions):
        match_counts = np.delete(np.count_nonzero(decisions == model_decisions, axis=1), model)
        pair_counts += np.bincount(match_counts, minlength=row_count + 1)
        model_means[model] = match_counts.mean() / row_count
    agreements, mean = np.arange(row_count + 1) / row_count, float(model_means.mean())
    # Pairs that share a model are dependent, so this is the leave-one-model-out jackknife error.
    standard_error = 2 * model_means.std() * (model_count - 1) ** 0.5 / (model_count - 2)
    return SamplingConsistency(
        mean=mean,
        sd=float(np.average((agreements - mean) ** 2, weights=pair_counts) ** 0.5),
        kappa=_compute_kappa(mean, _compute_chance_agreement(decisions)),
        monte_carlo_error=float(standard_error),
        iterations=model_count,
        pairs=model_count * (model_count - 1) // 2,
        distribution=_build_histogram(pair_counts),
    )


def compute_retest_consistency(theta: Floats, probabilities: Floats) -> RetestConsistency:
    """Compute C(theta) = sum over decisions d of P(d | theta)², and its means over theta.

    Args:
        probabilities: Shape (thetas, decisions).
    """
    conditional, weights = (probabilities**2).sum(axis=1), compute_normal_weights(theta)
    weighted_mean = float(weights @ conditional)
    chance_agreement = float(((weights @ probabilities) ** 2).sum())
    return RetestConsistency(
        conditional=conditional.tolist(),
        mean=float(conditional.mean()),
        weighted_mean=weighted_mean,
        kappa=_compute_kappa(weighted_mean, chance_agreement),
    )


def compute_monte_carlo_errors(
    theta: Floats, probabilities: Floats, draw_count: int
) -> MonteCarloErrors:
    """Compute the standard errors of `compute_retest_consistency` from n = `draw_count` draws.

    With S2 and S3 the sums of the squared and cubed probabilities at one theta,

        Var(C) = 4 (S3 - S2²) / n + 2 (S2 - 2 S3 + S2²) / n².

    The second-order term is needed because the first is 0 when the decisions are equally likely.
    """
    squares, cubes = (probabilities**2).sum(axis=1), (probabilities**3).sum(axis=1)
    first_order, second_order = cubes - squares**2, squares - 2 * cubes + squares**2
    variances = np.maximum(4 * first_order / draw_count + 2 * second_order / draw_count**2, 0)
    return MonteCarloErrors(
        conditional=np.sqrt(variances).tolist(),
        mean=float(variances.sum() ** 0.5 / len(theta)),
        weighted_mean=float((compute_normal_weights(theta) ** 2 @ variances) ** 0.5),
    )


def compute_band_probabilities(
    option_probabilities: Floats, scoring: Scoring, cutoffs: tuple[int, ...]
) -> Floats:
    """Compute P(band of the sum score | theta) by convolving the items' score distributions.

    Args:
        option_probabilities: Shape (items, thetas, options).

    Returns:
        Shape (thetas, cutoffs + 1).
    """
    distribution = SumScoreDistribution(option_probabilities, scoring, cutoffs)
    empty_state = np.full((1, len(option_probabilities)), UNASKED, dtype=np.int8)
    tails = distribution.compute_tails(distribution.encode_states(empty_state))[0]
    return np.asarray(-np.diff(tails.T, prepend=1, append=0)).clip(0, 1)


def _compute_chance_agreement(decisions: Decisions) -> float:
    """Compute the mean, over pairs of distinct models, of Cohen's expected agreement."""
    model_count = len(decisions)
    # Shape (decision values, models).
    rates = np.array([(decisions == value).mean(axis=1) for value in np.unique(decisions)])
    pair_sums = rates.sum(axis=1) ** 2 - (rates**2).sum(axis=1)
    return float(pair_sums.sum() / (model_count * (model_count - 1)))


def _compute_kappa(agreement: float, chance_agreement: float) -> float | None:
    """Compute (p - p_e) / (1 - p_e), or return None if p_e is 1 up to rounding error."""
    return compute_proportion(agreement - chance_agreement, round(1 - chance_agreement, 12))


def _build_histogram(pair_counts: Floats) -> AgreementHistogram:
    """Bin `pair_counts`, indexed by the number of matching rows, downward from full agreement.

    Every bin spans equally many match counts, so that the bars are comparable.
    """
    row_count = len(pair_counts) - 1
    value_count = row_count - np.flatnonzero(pair_counts)[0] + 1
    bin_width = int(np.ceil(value_count / _MAX_HISTOGRAM_BINS))
    bin_starts = np.arange(0, value_count, bin_width)
    bin_counts = np.add.reduceat(pair_counts[::-1], bin_starts)
    midpoints = np.maximum(1 - (bin_starts + (bin_width - 1) / 2) / row_count, 0)
    return AgreementHistogram(
        agreement=midpoints[::-1].tolist(), share=(bin_counts / bin_counts.sum())[::-1].tolist()
    )
