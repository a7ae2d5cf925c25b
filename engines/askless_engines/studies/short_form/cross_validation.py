"""Cross-validation of the selection procedure.

Each fold selects its own form, and totals on different forms are not comparable. Respondents are
therefore compared only within their fold, and those comparisons are pooled.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.special import ndtr

from askless_engines.core.arrays import Floats, Ints, Mask
from askless_engines.core.progress import Progress, split_progress
from askless_engines.stats.metrics import (
    Z_95,
    Interval,
    compute_delong_error,
    compute_delong_interval,
    compute_placements,
    compute_roc_curve,
)
from askless_engines.stats.splits import Split, split_k_fold
from askless_engines.studies.short_form.options import ShortFormOptions
from askless_engines.studies.short_form.results import FormName
from askless_engines.studies.short_form.sample import ShortFormSample
from askless_engines.studies.short_form.selection import (
    Form,
    FormSelection,
    is_lower_in_cases,
    select_form,
)

# Cosine spacing gives the ROC curve more points near both ends, where it matters most.
FALSE_ALARM_GRID = (1 - np.cos(np.linspace(0, np.pi, 101))) / 2

# The minimum sensitivity that a cutoff is set for, or None to maximize Youden's index.
TargetSensitivity = float | None


@dataclass(frozen=True, eq=False)
class CrossValidatedSelection:
    """The form selected from all rows, and each row's results on a form selected without it.

    Attributes:
        selection: From all rows.
        cutoffs: Of `selection.form`.
        folds: The test rows of each fold.
        totals: Each row's out-of-fold total on each form. A missing rival score is NaN.
        decisions: Whether each row screens positive on its fold's short form.
    """

    selection: FormSelection
    cutoffs: dict[TargetSensitivity, int]
    folds: list[Ints]
    fold_forms: list[Form]
    totals: dict[FormName, Floats]
    decisions: dict[TargetSensitivity, Mask]


class DelongTest(NamedTuple):
    difference: float
    interval: Interval
    p_value: float


@dataclass(frozen=True, eq=False)
class PooledAuc:
    """An AUC from within-fold placement values (DeLong et al., 1988)."""

    placements: tuple[Floats, Floats]  # of the positive rows, and of the negative rows

    @classmethod
    def from_folds(
        cls, folds: Sequence[Ints], totals: Floats, is_positive: Mask, is_negative: Mask
    ) -> Self | None:
        """Estimate P(a positive row's total > a negative row's total), with ties counted half.

        Returns:
            None if fewer than two folds contain both groups.
        """
        fold_placements = [
            compute_placements(is_positive[rows], totals[rows])
            for rows in _select_comparable_rows(folds, is_positive, is_negative)
        ]
        if len(fold_placements) < 2:
            return None
        positives, negatives = map(np.concatenate, zip(*fold_placements, strict=True))
        return cls((positives, negatives))

    @property
    def value(self) -> float:
        return float(self.placements[0].mean())

    @property
    def interval(self) -> Interval:
        return compute_delong_interval(self.placements)

    @property
    def row_count(self) -> int:
        return sum(map(len, self.placements))

    def run_delong_test(self, other: Self) -> DelongTest:
        """Run DeLong's two-sided paired test against `other`, an AUC on the same rows."""
        pairs = zip(self.placements, other.placements, strict=True)
        standard_error = compute_delong_error([first - second for first, second in pairs])
        difference, margin = self.value - other.value, Z_95 * standard_error
        if standard_error:
            p_value = float(2 * ndtr(-abs(difference) / standard_error))
        else:
            p_value = 1.0 if difference == 0 else 0.0
        return DelongTest(difference, (difference - margin, difference + margin), p_value)


class _FoldPredictions(NamedTuple):
    totals: dict[FormName, Floats]
    decisions: dict[TargetSensitivity, Mask]


def cross_validate_selection(
    sample: ShortFormSample, options: ShortFormOptions, progress: Progress
) -> CrossValidatedSelection:
    """Select a form from all rows, then repeat the selection and test it in each fold."""
    all_rows = np.arange(len(sample))
    splits = split_k_fold(sample.strata, all_rows, options.folds, options.seed)
    training_sets = [all_rows, *(split.train for split in splits)]
    stages = split_progress(progress, len(training_sets))
    selection, *fold_selections = (
        select_form(sample, options, rows, np.random.default_rng([options.seed, index]), stage)
        for index, (rows, stage) in enumerate(zip(training_sets, stages, strict=True))
    )
    fold_forms = [fold_selection.form for fold_selection in fold_selections]
    predictions = [
        _predict_fold(sample, options, form, split)
        for form, split in zip(fold_forms, splits, strict=True)
    ]
    folds = [split.test for split in splits]
    row_order = np.argsort(np.concatenate(folds))
    scores = sample.impute_scores(all_rows)[sample.is_compared]
    return CrossValidatedSelection(
        selection=selection,
        cutoffs=_find_cutoffs(selection.form, scores, sample.is_case[sample.is_compared], options),
        folds=folds,
        fold_forms=fold_forms,
        totals={
            name: np.concatenate([fold.totals[name] for fold in predictions])[row_order]
            for name in predictions[0].totals
        },
        decisions={
            target: np.concatenate([fold.decisions[target] for fold in predictions])[row_order]
            for target in predictions[0].decisions
        },
    )


def compute_mean_roc(
    folds: Sequence[Ints], totals: Floats, is_case: Mask, is_control: Mask
) -> Floats:
    """Compute the folds' mean sensitivity at each false-alarm rate in `FALSE_ALARM_GRID`."""
    curves = []
    for rows in _select_comparable_rows(folds, is_case, is_control):
        _, sensitivities, false_alarm_rates = compute_roc_curve(is_case[rows], totals[rows])
        curves.append(
            np.interp(FALSE_ALARM_GRID, np.r_[0, false_alarm_rates], np.r_[0, sensitivities])
        )
    return np.asarray(np.mean(curves, axis=0))


def _predict_fold(
    sample: ShortFormSample, options: ShortFormOptions, form: Form, split: Split
) -> _FoldPredictions:
    """Score the test rows. Imputation, keying and cutoffs depend only on the training rows."""
    scores = sample.impute_scores(split.train)
    train_rows = sample.select_compared(split.train)
    train_scores, train_cases = scores[train_rows], sample.is_case[train_rows]
    test_scores = scores[split.test]

    def compute_reference_totals(items: Ints) -> Floats:
        reference = Form.from_total_keying(form.scoring, items, train_scores, train_cases)
        return reference.compute_totals(test_scores)

    totals: dict[FormName, Floats] = {
        "short_form": form.compute_totals(test_scores),
        "full_form": compute_reference_totals(sample.candidate_items),
    }
    if sample.rival_items is not None:
        totals["rival"] = compute_reference_totals(sample.rival_items)
    if sample.rival_scores is not None:
        scored_rows = train_rows[~np.isnan(sample.rival_scores[train_rows])]
        is_reversed = is_lower_in_cases(
            sample.rival_scores[scored_rows], sample.is_case[scored_rows]
        )
        totals["rival"] = sample.rival_scores[split.test] * (-1 if is_reversed else 1)
    cutoffs = _find_cutoffs(form, train_scores, train_cases, options)
    decisions = {target: totals["short_form"] >= cutoff for target, cutoff in cutoffs.items()}
    return _FoldPredictions(totals, decisions)


def _find_cutoffs(
    form: Form, scores: Floats, is_case: Mask, options: ShortFormOptions
) -> dict[TargetSensitivity, int]:
    """Find the recommended cutoff, followed by one for each of `options.sensitivities`."""
    targets = (options.min_sensitivity, *sorted(options.sensitivities))
    return {target: form.find_cutoff(scores, is_case, target) for target in targets}


def _select_comparable_rows(folds: Sequence[Ints], first: Mask, second: Mask) -> list[Ints]:
    """Return the rows of the two groups, for each fold that contains both."""
    in_either = first | second
    return [rows[in_either[rows]] for rows in folds if first[rows].any() and second[rows].any()]
