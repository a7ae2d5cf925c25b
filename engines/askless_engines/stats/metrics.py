"""Binary classification metrics and their 95% confidence intervals.

`labels` is true for a case, and a higher entry of `scores` indicates a case. Both have shape
(row_count,).
"""

from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from askless_engines.core.arrays import Floats, Mask
from askless_engines.frozen import Frozen

Interval = tuple[float, float]
# The 0.975 quantile of the standard normal distribution.
Z_95 = 1.959963984540054


def compute_proportion(count: float, total: float) -> float | None:
    """Return `count / total`, or None if `total` is 0."""
    return count / total if total else None


def compute_upper_limit(count: ArrayLike, total: ArrayLike, confidence: float = 0.95) -> Floats:
    """Compute the one-sided upper limit of a binomial proportion (Clopper and Pearson, 1934).

    It is the `confidence` quantile of Beta(count + 1, total - count), or 1 if `count == total`.
    """
    # Deferred: SciPy would add to the idle memory of the server and of each worker.
    from scipy.special import betaincinv

    count, total = np.asarray(count), np.asarray(total)
    limit = betaincinv(count + 1, np.maximum(total - count, 1), confidence)
    return np.where(count < total, limit, 1.0)


def compute_rate_interval(count: int, total: int) -> Interval:
    """Compute the two-sided Clopper-Pearson interval of `count / total`."""
    complement_limit, upper_limit = compute_upper_limit([total - count, count], total, 0.975)
    return 1 - float(complement_limit), float(upper_limit)


class ConfusionMatrix(Frozen):
    """The 2 x 2 table of decisions against labels. A rate whose denominator is 0 is None."""

    true_positives: int
    false_positives: int
    false_negatives: int
    true_negatives: int

    @classmethod
    def from_labels(cls, labels: Mask, decisions: Mask) -> Self:
        tn, fp, fn, tp = np.bincount(2 * labels + decisions, minlength=4).tolist()
        return cls(true_positives=tp, false_positives=fp, false_negatives=fn, true_negatives=tn)

    @property
    def kappa(self) -> float | None:
        """Cohen's kappa (Cohen, 1960). Undetermined is a decision that agrees with no label."""
        tp, fp, fn, tn, *_ = cells = self.get_cells()
        total = sum(cells)
        chance = (tp + fp) * (tp + self.false_negatives) + (fn + tn) * (fp + self.true_negatives)
        return compute_proportion(total * (tp + tn) - chance, total**2 - chance)

    def get_cells(self) -> tuple[int, ...]:
        """Return the counts of cases and non-cases that are positive, negative and undetermined."""
        tp, fp = self.true_positives, self.false_positives
        return tp, fp, self.false_negatives, self.true_negatives, 0, 0

    def get_fractions(self) -> dict[str, tuple[int, int]]:
        """Return the numerator and denominator of each rate, by name."""
        tp, fp, fn, tn, *_ = self.get_cells()
        case_count, non_case_count = tp + self.false_negatives, fp + self.true_negatives
        return {
            "accuracy": (tp + tn, case_count + non_case_count),
            "sensitivity": (tp, case_count),
            "specificity": (tn, non_case_count),
            "miss_rate": (self.false_negatives, case_count),
            "false_alarm_rate": (fp, non_case_count),
            "positive_predictive_value": (tp, tp + fp),
            "negative_predictive_value": (tn, tn + fn),
        }

    def compute_rates(self) -> dict[str, float | None]:
        """Compute each rate and kappa, by name."""
        fractions = self.get_fractions().items()
        rates = {name: compute_proportion(*fraction) for name, fraction in fractions}
        return rates | {"kappa": self.kappa}

    def compute_intervals(self) -> dict[str, Interval]:
        """Compute the confidence interval of each rate and of kappa, by name."""
        fractions = self.get_fractions().items()
        intervals = {name: compute_rate_interval(*fraction) for name, fraction in fractions}
        return intervals | {"kappa": self._compute_kappa_interval()}

    def compute_predictive_values(self, prevalence: float) -> tuple[float | None, float | None]:
        """Compute the positive and negative predictive values at `prevalence`, by Bayes' rule.

        The table must have both cases and non-cases.
        """
        cells = np.reshape(self.get_cells(), (3, 2))
        joint = cells / cells.sum(axis=0) * (prevalence, 1 - prevalence)
        (tp, fp), (fn, tn), _ = joint.tolist()
        return compute_proportion(tp, tp + fp), compute_proportion(tn, tn + fn)

    def _compute_kappa_interval(self) -> Interval:
        """Compute a delta-method interval of kappa = (p_observed - p_chance) / (1 - p_chance).

        Each decided cell gets a pseudocount of 1, so that an empty one still contributes variance.
        The interval is extended to contain the unsmoothed estimate.
        """
        kappa = self.kappa
        if kappa is None:
            return -1.0, 1.0
        counts = np.reshape(self.get_cells(), (3, 2)) + np.array([[1], [1], [0]])
        joint = counts / counts.sum()
        decision_marginal, label_marginal = joint[:2].sum(axis=1), joint.sum(axis=0)
        chance = decision_marginal @ label_marginal
        smoothed_kappa = (joint.trace() - chance) / (1 - chance)
        chance_gradient = np.append(label_marginal, 0)[:, None] + decision_marginal
        gradient = (np.eye(3, 2) - (1 - smoothed_kappa) * chance_gradient) / (1 - chance)
        variance = (joint * (gradient - (joint * gradient).sum()) ** 2).sum() / counts.sum()
        limits = smoothed_kappa + Z_95 * np.sqrt(variance) * np.array([-1, 1])
        low, high = np.clip(limits, -1, 1).tolist()
        return min(low, kappa), max(high, kappa)


class SessionMatrix(ConfusionMatrix):
    """A confusion matrix with undetermined rows, which no rate counts as correct.

    `false_negatives` and `true_negatives` count every row that is not positive, so they include
    the undetermined rows.
    """

    undetermined_cases: int
    undetermined_non_cases: int

    def get_cells(self) -> tuple[int, ...]:
        tp, fp, fn, tn, *_ = super().get_cells()
        cases, non_cases = self.undetermined_cases, self.undetermined_non_cases
        return tp, fp, fn - cases, tn - non_cases, cases, non_cases

    def get_fractions(self) -> dict[str, tuple[int, int]]:
        undetermined_count = self.undetermined_cases + self.undetermined_non_cases
        fraction = undetermined_count, sum(self.get_cells())
        return super().get_fractions() | {"undetermined_rate": fraction}


def compute_placements(labels: Mask, scores: Floats) -> tuple[Floats, Floats]:
    """Compute the placement values of cases and of non-cases (DeLong et al., 1988).

    Returns:
        For each case, the proportion of non-cases with a lower score; and for each non-case, the
        proportion of cases with a higher score. Ties count half. Each array's mean is the AUC.
    """
    cases, non_cases = scores[labels], scores[~labels]
    return _compute_mid_ecdf(cases, non_cases), 1 - _compute_mid_ecdf(non_cases, cases)


def compute_auc(labels: Mask, scores: Floats) -> float | None:
    """Compute the area under the ROC curve, or return None if `labels` has only one class."""
    if labels.all() or not labels.any():
        return None
    return float(_compute_mid_ecdf(scores[labels], scores[~labels]).mean())


def compute_delong_error(placements: Sequence[Floats]) -> float:
    """Compute the standard error sqrt(var(V_cases) / m + var(V_non_cases) / n) of an AUC.

    Given the differences between two sets of placements, it is that of the AUCs' difference.
    """
    return float(np.sqrt(sum(values.var(ddof=1) / len(values) for values in placements)))


def compute_delong_interval(placements: Sequence[Floats]) -> Interval:
    """Compute the normal interval of the AUC from its placements, clipped to [0, 1]."""
    auc, margin = float(placements[0].mean()), Z_95 * compute_delong_error(placements)
    return max(auc - margin, 0.0), min(auc + margin, 1.0)


def compute_auc_interval(labels: Mask, scores: Floats) -> Interval:
    """Compute DeLong's interval of the AUC, or (0, 1) if a class has fewer than two rows."""
    if min(labels.sum(), (~labels).sum()) < 2:
        return 0.0, 1.0
    return compute_delong_interval(compute_placements(labels, scores))


def compute_roc_curve(labels: Mask, scores: Floats) -> tuple[Floats, Floats, Floats]:
    """Compute the ROC curve of the decision `score >= cut`.

    Returns:
        The distinct scores in descending order, and the sensitivity and false-alarm rate with
        each as the cut.
    """
    cuts, cut_indices = np.unique(scores, return_inverse=True)
    true_positives = np.bincount(cut_indices, labels)[::-1].cumsum()
    false_positives = np.bincount(cut_indices, ~labels)[::-1].cumsum()
    return (
        cuts[::-1],
        true_positives / max(true_positives[-1], 1),
        false_positives / max(false_positives[-1], 1),
    )


def find_decision_cut(labels: Mask, scores: Floats, min_sensitivity: float | None = None) -> float:
    """Return the cut that maximizes Youden's index, or the highest that has `min_sensitivity`.

    `score >= cut` is positive. The cut is midway to the next lower score, so that rounding
    cannot change a decision.
    """
    cuts, sensitivities, false_alarm_rates = compute_roc_curve(labels, scores)
    if min_sensitivity is None:
        index = int(np.argmax(sensitivities - false_alarm_rates))
    else:
        index = int(np.argmax(sensitivities >= min_sensitivity))
    return float(cuts[index : index + 2].mean())


def _compute_mid_ecdf(values: Floats, reference: Floats) -> Floats:
    """Compute P(reference < value) + P(reference = value) / 2 for each of `values`."""
    ordered = np.sort(reference)
    left, right = ordered.searchsorted(values, "left"), ordered.searchsorted(values, "right")
    return (left + right) / (2 * len(ordered))
