"""The result of the `short_form` study. Performance is out-of-fold unless stated otherwise."""

from typing import Literal

from askless_engines.frozen import Frozen, Omittable
from askless_engines.stats.metrics import Interval
from askless_engines.studies.results import Recommendation

FormName = Literal["short_form", "full_form", "rival"]


class FormComparison(Frozen):
    """DeLong's paired test of the short form against another, on rows that have both totals."""

    respondents: int
    auc: float
    rival_auc: float
    difference: float
    """`auc` minus `rival_auc`."""
    p_value: float
    intervals: dict[str, Interval]
    """95% intervals of `auc`, `rival_auc` and `difference`."""


class RocCurves(Frozen):
    """Each form's mean sensitivity over the folds, at each `false_alarm_rate`."""

    false_alarm_rate: list[float]
    short_form: list[float]
    full_form: list[float]
    rival: Omittable[list[float]] = None


class GroupComparison(Frozen):
    """The short form's AUC between two outcome groups, named by their mean totals."""

    higher: str
    lower: str
    auc: float
    intervals: dict[str, Interval]


class ReferralRates(Frozen):
    """The expected results of one cutoff at one prevalence.

    The fields from `true_referrals` to `cleared` are proportions of everyone screened.
    """

    wanted_sensitivity: float | None
    """The sensitivity that the cutoff was set for, or None for Youden's index."""
    cutoff: int
    prevalence: float
    sensitivity: float
    specificity: float
    true_referrals: float
    false_referrals: float
    missed: float
    cleared: float
    false_per_true: float | None


class SelectionStability(Frozen):
    clusters: list[float]
    """Each cluster's mean Jaccard index with its counterparts in the bootstrap samples."""
    items: dict[str, float]
    """The proportion of bootstrap samples that rank each selected item within the form's length."""
    fold_items: list[list[str]]
    """The item ids of each fold's form."""
    fold_overlap: float
    """The mean proportion of the selected items that a fold's form contains."""


class ShortFormResult(Frozen):
    respondents: int
    cases: int
    blank_share: float
    """The proportion of the candidate items' answers that were imputed."""
    clusters: list[list[str]]
    eigengaps: list[float]
    items: list[str]
    """The selected item ids, best first."""
    turned_items: list[str]
    """The selected items that are keyed opposite to the instrument."""
    cutoff: int
    """The lowest total that screens positive."""
    training_auc: float
    """In-sample, and therefore optimistic."""
    auc: float
    full_form_auc: float
    accuracy: float
    sensitivity: float
    specificity: float
    miss_rate: float
    false_alarm_rate: float
    positive_predictive_value: float | None
    negative_predictive_value: float | None
    kappa: float | None
    intervals: dict[str, Interval]
    """95% intervals of the fields from `auc` to `kappa`."""
    comparisons: dict[FormName, FormComparison]
    roc: RocCurves
    pairwise: list[GroupComparison]
    """Empty unless the outcome has 3 to 10 values."""
    referrals: list[ReferralRates]
    stability: SelectionStability
    rows_left_out: int
    recommendation: Omittable[Recommendation] = None
    """Absent unless `auc` is clearly above 0.5."""
