"""The one-factor model of ordinal answers: its loadings, fit indices and reliability.

The model is fitted to polychoric correlations r with weights w by diagonally weighted least squares
(DWLS). The loadings l minimize

    chi_square = sum over pairs i < j of w_ij (r_ij - l_i l_j)².

The fit is written on SciPy because neither usual library gives it. factor_analyzer's confirmatory
fit is by maximum likelihood only, and semopy 2.3.11 takes its weights from the raw answers.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import minimize
from scipy.spatial.distance import squareform
from scipy.special import ndtr

from askless_engines.core.arrays import Floats
from askless_engines.data.responses import Responses
from askless_engines.frozen import Frozen
from askless_engines.latent.item_response import NODE_WEIGHTS, NODES
from askless_engines.studies.scales.polychoric import (
    PolychoricCorrelations,
    compute_thresholds,
    merge_levels,
)
from askless_engines.studies.scales.sample import OrdinalSample

MAX_RMSEA = 0.08
MIN_CFI = 0.95
_MAX_LOADING = 0.995


class FitIndices(NamedTuple):
    rmsea: float
    cfi: float
    tli: float

    @classmethod
    def from_unclipped(cls, indices: Floats) -> Self:
        """Clip the output of `compute_unclipped_indices`. By convention, TLI is not clipped."""
        rmsea_squared, cfi, tli = indices
        return cls(float(np.sqrt(max(rmsea_squared, 0))), float(np.clip(cfi, 0, 1)), float(tli))


class OneFactorFit(Frozen):
    """The goodness of fit of the one-factor model, from the unscaled DWLS statistic."""

    chi_square: float
    degrees_of_freedom: int
    rmsea: float
    cfi: float
    tli: float

    @classmethod
    def from_loadings(cls, pairs: PolychoricCorrelations, loadings: Floats) -> Self | None:
        """Compute the fit, or return None if the model has no degrees of freedom."""
        degrees_of_freedom = _count_degrees_of_freedom(pairs, loadings)
        if degrees_of_freedom < 1:
            return None
        indices = compute_unclipped_indices(pairs, pairs.correlations, loadings)
        return cls(
            chi_square=_compute_chi_square(pairs.weights, pairs.correlations, loadings),
            degrees_of_freedom=degrees_of_freedom,
            **FitIndices.from_unclipped(indices)._asdict(),
        )

    @property
    def fits(self) -> bool:
        """Whether RMSEA and CFI are both within their limits."""
        return self.rmsea <= MAX_RMSEA and self.cfi >= MIN_CFI

    @property
    def sentence(self) -> str:
        """The fit indices and their interpretation, for a report's summary."""
        return (
            f"One factor {'fits' if self.fits else 'does not fit'} the answers: "
            f"RMSEA {self.rmsea:.3f}, CFI {self.cfi:.3f}, TLI {self.tli:.3f} (a fit needs an "
            f"RMSEA of at most {MAX_RMSEA} and a CFI of at least {MIN_CFI})."
        )


def one_factor_fit(responses: Responses, seed: int = 0) -> OneFactorFit | None:
    """Fit one factor to the scored items, and return its goodness of fit.

    Returns:
        None if fewer than four items vary, or if there are too few respondents.
    """
    sample = OrdinalSample.from_responses(responses, seed).select_scored_items()
    if not sample.is_large_enough:
        return None
    pairs = PolychoricCorrelations.from_levels(merge_levels(sample.levels))
    return OneFactorFit.from_loadings(pairs, fit_loadings(pairs.weights, pairs.correlations))


def fit_loadings(
    weights: Floats, correlations: Floats, initial_loadings: Floats | None = None
) -> Floats:
    """Find the loadings, with shape (items,), that minimize the DWLS statistic.

    Two items get loadings of equal magnitude, because one correlation cannot identify both.

    Args:
        weights: Shape (pairs,).
        correlations: Shape (pairs,).
        initial_loadings: The starting point, which also determines the factor's sign. By default,
            the first principal component, and the sign that makes the loadings' sum positive.
    """
    observed = squareform(correlations)
    if len(observed) == 2:
        magnitude = min(np.sqrt(abs(correlations[0])), _MAX_LOADING)
        return np.array([magnitude, np.copysign(magnitude, correlations[0])])
    weight_matrix = squareform(weights / max(weights.mean(), 1e-9))

    def compute_loss_and_gradient(loadings: Floats) -> tuple[float, Floats]:
        residuals = np.outer(loadings, loadings) - observed
        weighted_residuals = weight_matrix * residuals
        return float(np.vdot(weighted_residuals, residuals)) / 4, weighted_residuals @ loadings

    loadings: Floats = minimize(
        compute_loss_and_gradient,
        _compute_first_component(observed) if initial_loadings is None else initial_loadings,
        jac=True,
        method="L-BFGS-B",
        bounds=[(-_MAX_LOADING, _MAX_LOADING)] * len(observed),
        options={"ftol": 1e-13, "gtol": 1e-7},
    ).x
    return -loadings if initial_loadings is None and loadings.sum() < 0 else loadings


def compute_unclipped_indices(
    pairs: PolychoricCorrelations, correlations: Floats, loadings: Floats
) -> Floats:
    """Compute RMSEA², CFI and TLI without clipping, so that the jackknife sees smooth statistics.

    With the noncentrality d = chi_square - df, and d0 and df0 those of the independence model:

        RMSEA² = d / (df (n - 1))
        CFI = 1 - d / d0
        TLI = 1 - (d / df) / (d0 / df0)
    """
    estimable = pairs.weights > 0
    model_df, baseline_df = _count_degrees_of_freedom(pairs, loadings), estimable.sum()
    noncentrality = _compute_chi_square(pairs.weights, correlations, loadings) - model_df
    baseline_noncentrality = pairs.weights @ correlations**2 - baseline_df
    # Within three standard deviations of independence, d / d0 is noise. CFI is then set to 0.
    is_correlated = baseline_noncentrality > 3 * np.sqrt(2 * baseline_df)
    ratio = noncentrality / baseline_noncentrality if is_correlated else 1
    rmsea_squared = noncentrality / (model_df * (pairs.respondent_counts[estimable].mean() - 1))
    return np.array([rmsea_squared, 1 - ratio, 1 - ratio * baseline_df / model_df])


def compute_omega(loadings: Floats, level_counts: Floats, level_scores: Sequence[Floats]) -> float:
    """Compute McDonald's omega for the sum S of the item scores, not of their latent variables.

    With the factor F integrated out by quadrature:

        omega = Var(E[S | F]) / (Var(E[S | F]) + E[Var(S | F)])

    Args:
        loadings: Shape (items,).
        level_counts: Shape (items, levels). The number of respondents at each level.
        level_scores: For each item, the score of each of its levels.
    """
    scores = np.zeros(level_counts.shape)
    for row, item_scores in zip(scores, level_scores, strict=True):
        row[: len(item_scores)] = item_scores
    slopes = loadings[:, None, None]
    thresholds = compute_thresholds(level_counts)[:, None, :]
    z_scores = (thresholds - slopes * NODES[:, None]) / np.sqrt(1 - slopes**2)
    probabilities = np.diff(ndtr(z_scores), prepend=0, append=1)  # (items, nodes, levels)
    means = np.einsum("jql,jl->jq", probabilities, scores)
    second_moments = np.einsum("jql,jl->jq", probabilities, scores**2)
    true_scores = means.sum(axis=0)
    true_variance = (true_scores - true_scores @ NODE_WEIGHTS) ** 2 @ NODE_WEIGHTS
    error_variance = (second_moments - means**2).sum(axis=0) @ NODE_WEIGHTS
    return float(true_variance / max(true_variance + error_variance, 1e-12))


def _count_degrees_of_freedom(pairs: PolychoricCorrelations, loadings: Floats) -> int:
    return int(np.count_nonzero(pairs.weights)) - len(loadings)


def _compute_chi_square(weights: Floats, correlations: Floats, loadings: Floats) -> float:
    implied_correlations = squareform(np.outer(loadings, loadings), checks=False)
    return float(weights @ (correlations - implied_correlations) ** 2)


def _compute_first_component(correlations: Floats) -> Floats:
    eigenvalues, eigenvectors = np.linalg.eigh(correlations)
    return np.asarray(eigenvectors[:, -1] * np.sqrt(max(eigenvalues[-1], 0)))
