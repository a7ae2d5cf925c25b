"""Fits the risk score through which a factor mixture predicts an outcome.

Separate mixtures of cases and non-cases are overconfident on rare answers, and get worse as more
items are asked. A regression on all items does not, and the mixture predicts it like any sum.
"""

import numpy as np

from askless_engines.builtin.factor_mixture.posterior import (
    Mixture,
    ValueTable,
    normalize_log_weights,
)
from askless_engines.builtin.factor_mixture.schema import RiskScore
from askless_engines.core.arrays import Answers, Mask

# The prior precision of each standardized slope, per item, so the total prior variance is fixed.
_PENALTY_PER_ITEM = 2.0
_MAX_GROUP_CELLS = 1_000_000


def fit_risk_score(
    mixture: Mixture, table: ValueTable, answers: Answers, cases: Mask, rng: np.random.Generator
) -> RiskScore:
    """Fit a ridge logistic regression of `cases`, with missing values imputed by `mixture`.

    A large group is subsampled, and the intercept corrected as in a case-control study.
    """
    # Deferred: the serving process must not import scikit-learn.
    from sklearn.linear_model import LogisticRegression

    case_rows, other_rows = (
        rng.permutation(np.flatnonzero(is_member))[: _MAX_GROUP_CELLS // answers.shape[1]]
        for is_member in (cases, ~cases)
    )
    rows = np.concatenate([case_rows, other_rows])
    values, observed = table.encode_answers(answers[rows])
    posterior = mixture.compute_posterior(values, observed)
    weights = normalize_log_weights(posterior.log_weights)
    values += (1 - observed) * (weights[:, None] @ mixture.compute_item_means(posterior))[:, 0]

    parameters = mixture.parameters
    means = parameters.weights @ parameters.means
    variances = parameters.weights @ (parameters.deviations**2 + (parameters.means - means) ** 2)
    scales = table.is_modelled / np.sqrt(variances)
    regression = LogisticRegression(C=1 / (_PENALTY_PER_ITEM * len(means)))
    regression.fit((values - means) * scales, cases[rows])
    slopes = regression.coef_[0] * scales
    sampling_ratio = len(case_rows) / cases.sum() / (len(other_rows) / (~cases).sum())
    intercept = regression.intercept_[0] - slopes @ means - np.log(sampling_ratio)
    return RiskScore(intercept=intercept, slopes=slopes.tolist())
