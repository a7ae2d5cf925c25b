"""Select a short form, and estimate its performance by cross-validation."""

from itertools import combinations

import numpy as np

from askless_engines.core.arrays import Ints, Mask
from askless_engines.core.progress import Progress, ignore_progress
from askless_engines.data.responses import Responses
from askless_engines.report import Report
from askless_engines.stats.metrics import ConfusionMatrix, compute_proportion
from askless_engines.studies.short_form.cross_validation import (
    FALSE_ALARM_GRID,
    CrossValidatedSelection,
    PooledAuc,
    TargetSensitivity,
    compute_mean_roc,
    cross_validate_selection,
)
from askless_engines.studies.short_form.options import ShortFormOptions
from askless_engines.studies.short_form.recommendation import build_recommendation
from askless_engines.studies.short_form.report import build_report
from askless_engines.studies.short_form.results import (
    FormComparison,
    FormName,
    GroupComparison,
    ReferralRates,
    RocCurves,
    SelectionStability,
    ShortFormResult,
)
from askless_engines.studies.short_form.sample import ShortFormSample
from askless_engines.studies.short_form.verdict import assess_short_form


def run(
    responses: Responses, options: ShortFormOptions, progress: Progress = ignore_progress
) -> Report:
    """Select a form from all rows, and report the out-of-fold performance of the procedure."""
    sample = ShortFormSample.from_responses(responses, options)
    validated = cross_validate_selection(sample, options, progress)
    result = _build_result(sample, validated, options, len(responses) - len(sample))
    report = build_report(result, validated.selection, responses.instrument, options)
    confusion = _build_confusion_matrix(sample, validated, options.min_sensitivity)
    return report.model_copy(update={"verdict": assess_short_form(result, confusion, options)})


def _build_result(
    sample: ShortFormSample,
    validated: CrossValidatedSelection,
    options: ShortFormOptions,
    excluded_row_count: int,
) -> ShortFormResult:
    selection, form = validated.selection, validated.selection.form
    cutoff = validated.cutoffs[options.min_sensitivity]
    confusion = _build_confusion_matrix(sample, validated, options.min_sensitivity)
    comparisons = {
        name: comparison
        for name in validated.totals
        if name != "short_form" and (comparison := _compare_forms(sample, validated, name))
    }
    with_full_form = comparisons["full_form"]
    recommendation = None
    if _is_above_chance(with_full_form):
        recommendation = build_recommendation(sample.responses.instrument, form, cutoff)
    return ShortFormResult(
        respondents=int(sample.is_compared.sum()),
        cases=int(sample.is_case.sum()),
        blank_share=sample.blank_share,
        clusters=[
            _get_item_ids(sample, sample.candidate_items[cluster])
            for cluster in selection.clustering.clusters
        ],
        eigengaps=selection.clustering.eigengaps.tolist(),
        items=_get_item_ids(sample, form.items),
        turned_items=_get_item_ids(sample, form.items[form.is_reversed]),
        cutoff=cutoff,
        training_auc=float(selection.source.training_aucs[len(form) - 1]),
        auc=with_full_form.auc,
        full_form_auc=with_full_form.rival_auc,
        **confusion.compute_rates(),
        intervals={
            "auc": with_full_form.intervals["auc"],
            "full_form_auc": with_full_form.intervals["rival_auc"],
            **confusion.compute_intervals(),
        },
        comparisons=comparisons,
        roc=_compute_roc_curves(sample, validated, has_rival="rival" in comparisons),
        pairwise=_compare_groups(sample, validated),
        referrals=_list_referral_rates(sample, validated, options.prevalences),
        stability=_measure_stability(sample, validated),
        rows_left_out=excluded_row_count,
        recommendation=recommendation,
    )


def _is_above_chance(comparison: FormComparison) -> bool:
    """Return whether the short form's AUC exceeds 0.5 by √2 times its interval's margin.

    Folds share training rows. With uninformative items, that can double the AUC's variance.
    """
    margin = comparison.auc - comparison.intervals["auc"][0]
    return bool(comparison.auc - 0.5 > margin * 2**0.5)


def _compare_forms(
    sample: ShortFormSample, validated: CrossValidatedSelection, name: FormName
) -> FormComparison | None:
    """Test the short form against form `name`, or return None if too few rows have its total."""
    is_case, is_control = _get_scored_classes(sample, validated, name)
    short, other = (
        PooledAuc.from_folds(validated.folds, totals, is_case, is_control)
        for totals in (validated.totals["short_form"], validated.totals[name])
    )
    if short is None or other is None:
        return None
    test = short.run_delong_test(other)
    return FormComparison(
        respondents=short.row_count,
        auc=short.value,
        rival_auc=other.value,
        difference=test.difference,
        p_value=test.p_value,
        intervals={"auc": short.interval, "rival_auc": other.interval, "difference": test.interval},
    )


def _compute_roc_curves(
    sample: ShortFormSample, validated: CrossValidatedSelection, *, has_rival: bool
) -> RocCurves:
    def compute_curve(name: FormName) -> list[float]:
        is_case, is_control = _get_scored_classes(sample, validated, name)
        return list(compute_mean_roc(validated.folds, validated.totals[name], is_case, is_control))

    return RocCurves(
        false_alarm_rate=FALSE_ALARM_GRID.tolist(),
        short_form=compute_curve("short_form"),
        full_form=compute_curve("full_form"),
        rival=compute_curve("rival") if has_rival else None,
    )


def _compare_groups(
    sample: ShortFormSample, validated: CrossValidatedSelection
) -> list[GroupComparison]:
    """Compute the short form's AUC for each pair of outcome groups, if there are more than two."""
    groups, totals = sample.groups, validated.totals["short_form"]
    if len(groups) <= 2:
        return []
    by_descending_mean = sorted(groups, key=lambda name: -totals[groups[name]].mean())
    return [
        GroupComparison(higher=higher, lower=lower, auc=auc.value, intervals={"auc": auc.interval})
        for higher, lower in combinations(by_descending_mean, 2)
        if (auc := PooledAuc.from_folds(validated.folds, totals, groups[higher], groups[lower]))
    ]


def _list_referral_rates(
    sample: ShortFormSample, validated: CrossValidatedSelection, prevalences: tuple[float, ...]
) -> list[ReferralRates]:
    """Compute each cutoff's rates at the sample's prevalence, then at each of `prevalences`."""
    sample_prevalence = float(sample.is_case[sample.is_compared].mean())
    return [
        _compute_referral_rates(
            _build_confusion_matrix(sample, validated, target), target, cutoff, prevalence
        )
        for prevalence in dict.fromkeys((sample_prevalence, *prevalences))
        for target, cutoff in validated.cutoffs.items()
    ]


def _compute_referral_rates(
    confusion: ConfusionMatrix, target: TargetSensitivity, cutoff: int, prevalence: float
) -> ReferralRates:
    case_count = confusion.true_positives + confusion.false_negatives
    specificity = confusion.true_negatives / (confusion.true_negatives + confusion.false_positives)
    true_referrals = prevalence * confusion.true_positives / case_count
    false_referrals = (1 - prevalence) * (1 - specificity)
    return ReferralRates(
        wanted_sensitivity=target,
        cutoff=cutoff,
        prevalence=prevalence,
        sensitivity=confusion.true_positives / case_count,
        specificity=specificity,
        true_referrals=true_referrals,
        false_referrals=false_referrals,
        missed=prevalence - true_referrals,
        cleared=1 - prevalence - false_referrals,
        false_per_true=compute_proportion(false_referrals, true_referrals),
    )


def _measure_stability(
    sample: ShortFormSample, validated: CrossValidatedSelection
) -> SelectionStability:
    selection, form = validated.selection, validated.selection.form
    clustering, ranking = selection.clustering, selection.source.ranking
    frequencies = ranking.compute_top_k_frequency(len(form))[ranking.order[: len(form)]]
    overlaps = [np.isin(form.items, other.items).mean() for other in validated.fold_forms]
    return SelectionStability(
        clusters=[float(clustering.stability[cluster].mean()) for cluster in clustering.clusters],
        items=dict(zip(_get_item_ids(sample, form.items), frequencies.tolist(), strict=True)),
        fold_items=[_get_item_ids(sample, other.items) for other in validated.fold_forms],
        fold_overlap=float(np.mean(overlaps)),
    )


def _build_confusion_matrix(
    sample: ShortFormSample, validated: CrossValidatedSelection, target: TargetSensitivity
) -> ConfusionMatrix:
    rows = sample.is_compared
    return ConfusionMatrix.from_labels(sample.is_case[rows], validated.decisions[target][rows])


def _get_scored_classes(
    sample: ShortFormSample, validated: CrossValidatedSelection, name: FormName
) -> tuple[Mask, Mask]:
    """Return the cases and the controls that have a total on form `name`."""
    has_total = sample.is_compared & ~np.isnan(validated.totals[name])
    return has_total & sample.is_case, has_total & ~sample.is_case


def _get_item_ids(sample: ShortFormSample, indices: Ints) -> list[str]:
    item_ids = sample.responses.instrument.item_ids
    return [item_ids[index] for index in indices]
