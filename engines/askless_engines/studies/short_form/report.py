"""The summary, tables and figures of the `short_form` study."""

from collections.abc import Iterator

import numpy as np

from askless_engines.data.instrument import Instrument, localize_text
from askless_engines.report import Cell, Chart, Figure, Heatmap, Report, Series, Table
from askless_engines.report.formatting import format_limit, format_percentage
from askless_engines.studies.report import build_roc_chart, drop_empty_tables, format_auc
from askless_engines.studies.short_form.clustering import (
    Clustering,
    choose_cluster_count,
    compute_eigengap_threshold,
)
from askless_engines.studies.short_form.options import ShortFormOptions
from askless_engines.studies.short_form.results import (
    FormComparison,
    FormName,
    RocCurves,
    ShortFormResult,
)
from askless_engines.studies.short_form.selection import FormSelection

_MAX_UNREPORTED_MISSING_RATE = 0.01
_SIGNIFICANCE_LEVEL = 0.05
# A chart with more lines is unreadable.
_MAX_CURVES = 6
_FORM_LABELS: dict[FormName, str] = {
    "short_form": "Short form",
    "full_form": "Full form",
    "rival": "Rival form",
}
_REFERRAL_RATE_LABELS = {
    "prevalence": "Prevalence",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "true_referrals": "True referrals",
    "false_referrals": "False referrals",
    "missed": "Missed",
    "cleared": "Rightly cleared",
}


def build_report(
    result: ShortFormResult,
    selection: FormSelection,
    instrument: Instrument,
    options: ShortFormOptions,
) -> Report:
    """Build the report of `result`. `selection` supplies the rankings and the training AUCs."""
    figures: dict[str, Figure] = {
        "roc": _build_roc_chart(result.roc),
        "auc_by_length": _build_length_chart(selection),
        "eigengaps": _build_eigengap_chart(result),
    }
    if len(result.clusters) > 1:
        figures["clusters"] = _build_cluster_heatmap(result, selection.clustering)
    return Report(
        result=result,
        summary=(
            *_summarize_performance(result, options),
            *_summarize_items(result, instrument),
            *_summarize_sample(result),
        ),
        tables=drop_empty_tables(
            items=_build_items_table(result, selection, instrument),
            comparisons=_build_comparisons_table(result),
            pairwise=_build_pairwise_table(result),
            referrals=_build_referrals_table(result),
            ranking=_build_ranking_table(result, selection),
        ),
        figures=figures,
    )


def _summarize_performance(result: ShortFormResult, options: ShortFormOptions) -> Iterator[str]:
    if result.recommendation is None:
        yield (
            "No short form is recommended: on people who had no part in choosing it, "
            "the best one was not clearly better than guessing."
        )
    yield (
        f"A form with {len(result.items)} of {sum(map(len, result.clusters))} items has "
        f"{format_auc(result.auc, result.intervals['auc'])} on people who had no part in choosing "
        f"it; the full form has {result.full_form_auc:.3f}. AUC is the chance that a case "
        "outscores a non-case."
    )
    yield (
        f"With a cutoff of {result.cutoff} it finds {format_percentage(result.sensitivity)} "
        f"of cases and wrongly refers {format_percentage(result.false_alarm_rate)} of the others."
    )
    if options.rival_items or options.rival_column:
        yield _describe_rival_comparison(result.comparisons.get("rival"))


def _describe_rival_comparison(comparison: FormComparison | None) -> str:
    if comparison is None:
        return "Too few people have a score on the rival form to test the short form against it."
    if comparison.p_value >= _SIGNIFICANCE_LEVEL:
        relation = "not clearly different from"
    else:
        relation = "better than" if comparison.difference > 0 else "worse than"
    return (
        f"It is {relation} the rival form: AUC {comparison.auc:.3f} against "
        f"{comparison.rival_auc:.3f} (p = {comparison.p_value:.2g})."
    )


def _summarize_items(result: ShortFormResult, instrument: Instrument) -> Iterator[str]:
    unscored_ids = [item_id for item_id in instrument.always_ask if item_id not in result.items]
    if unscored_ids:
        items = instrument.describe_items(unscored_ids)
        yield f"Not scored but still always asked, with any alerts: {items}."
    if result.turned_items:
        items = instrument.describe_items(result.turned_items)
        yield f"Scored the other way round, because cases score low: {items}."
    cluster_count = len(result.clusters)
    clusters = f"{cluster_count} clusters" if cluster_count > 1 else "a single cluster"
    yield (
        f"The items form {clusters}. Forms chosen from part of the people kept "
        f"{result.stability.fold_overlap:.0%} of the chosen items; a low share means that other "
        "items would do about as well."
    )


def _summarize_sample(result: ShortFormResult) -> Iterator[str]:
    sentence = f"The figures rest on {result.respondents:,} people, {result.cases:,} of them cases."
    if result.rows_left_out:
        sentence += (
            f" Rows left out: {result.rows_left_out:,} (no outcome, an adaptive session, "
            "or a person's further rows)."
        )
    yield sentence
    if result.blank_share > _MAX_UNREPORTED_MISSING_RATE:
        yield (
            f"{result.blank_share:.0%} of the answers were blank, "
            "and each counted as its item's middle answer."
        )


def _build_items_table(
    result: ShortFormResult, selection: FormSelection, instrument: Instrument
) -> Table:
    fold_items = result.stability.fold_items

    def build_row(index: int, item_id: str) -> tuple[Cell, ...]:
        text = localize_text(instrument.items[instrument.get_item_index(item_id)].text)
        is_reversed = "yes" if item_id in result.turned_items else "no"
        auc = float(selection.source.training_aucs[index])
        fold_frequency = sum(item_id in items for items in fold_items) / len(fold_items)
        return item_id, text, is_reversed, auc, result.stability.items[item_id], fold_frequency

    return Table(
        title="The chosen items, best first",
        columns=("Item", "Text", "Turned round", "AUC so far", "Resamples", "Folds"),
        rows=tuple(build_row(index, item_id) for index, item_id in enumerate(result.items)),
        percent=("Resamples", "Folds"),
        note="AUC so far is that of the items up to here, on the people who chose them, so it "
        "flatters. Resamples is how often the item ranked high enough in a bootstrap sample, and "
        "Folds how often it was chosen when the whole procedure ran on part of the people.",
    )


def _build_comparisons_table(result: ShortFormResult) -> Table:
    return Table(
        title="The short form against others, on held-out people",
        columns=("Form", "People", "Its AUC", "Short form's AUC", "Difference", "Low", "High", "p"),
        rows=tuple(
            (
                _FORM_LABELS[name],
                comparison.respondents,
                comparison.rival_auc,
                comparison.auc,
                comparison.difference,
                *comparison.intervals["difference"],
                comparison.p_value,
            )
            for name, comparison in result.comparisons.items()
        ),
        note="A positive difference favours the short form. Low and High are its 95% interval, "
        "and p is from DeLong's paired test.",
    )


def _build_pairwise_table(result: ShortFormResult) -> Table:
    return Table(
        title="How well the short form tells each group from each other",
        columns=("Higher group", "Lower group", "AUC", "Low", "High"),
        rows=tuple(
            (pair.higher, pair.lower, pair.auc, *pair.intervals["auc"]) for pair in result.pairwise
        ),
        note="On held-out people. Low and High are the 95% interval.",
    )


def _build_referrals_table(result: ShortFormResult) -> Table:
    def format_target(sensitivity: float | None) -> str:
        return (
            "Best balance" if sensitivity is None else f"Find {format_limit(sensitivity)} of cases"
        )

    return Table(
        title="True and false referrals",
        columns=("Aim", "Cutoff", *_REFERRAL_RATE_LABELS.values(), "False per true referral"),
        rows=tuple(
            (
                format_target(rates.wanted_sensitivity),
                rates.cutoff,
                *(getattr(rates, field) for field in _REFERRAL_RATE_LABELS),
                rates.false_per_true,
            )
            for rates in result.referrals
        ),
        percent=tuple(_REFERRAL_RATE_LABELS.values()),
        note="Sensitivity and specificity are what held-out people got when the cutoff was set "
        "with that aim. Referred, missed and cleared are shares of everyone screened, in a "
        "population with that prevalence. The first row is the recommended cutoff.",
    )


def _build_ranking_table(result: ShortFormResult, selection: FormSelection) -> Table:
    stability = selection.clustering.stability
    rows: list[tuple[Cell, ...]] = []
    for index, cluster in enumerate(selection.clustering.clusters):
        ranking = selection.item_sets[index].ranking
        mean_scores = ranking.mrmr_scores.mean(axis=0).tolist()
        item_ids, item_stability = result.clusters[index], stability[cluster].tolist()
        for rank, item in enumerate(ranking.order, 1):
            rows.append((index + 1, rank, item_ids[item], mean_scores[item], item_stability[item]))
    return Table(
        title="Every item, ranked within its cluster",
        columns=("Cluster", "Rank", "Item", "Mean mRMR score", "Cluster stability"),
        rows=tuple(rows),
        percent=("Cluster stability",),
        note="The mRMR score is what an item says about the outcome, less what it repeats of "
        "better items. Stability is how far its cluster stays the same across bootstrap samples.",
    )


def _build_roc_chart(roc: RocCurves) -> Chart:
    curves = [
        Series(label=label, x=(0, *roc.false_alarm_rate), y=(0, *sensitivities))
        for name, label in _FORM_LABELS.items()
        if (sensitivities := getattr(roc, name))
    ]
    return build_roc_chart("Cases found against false alarms", curves)


def _build_length_chart(selection: FormSelection) -> Chart:
    """Plot AUC against length, for the selected form's item set and the best of the others."""
    labels = [*_build_cluster_labels(len(selection.clustering.clusters)), "Best of every cluster"]
    plotted = sorted(
        selection.item_sets,
        key=lambda item_set: (item_set is not selection.source, -item_set.training_aucs.max()),
    )[:_MAX_CURVES]
    return Chart(
        title="AUC against length",
        note="Items are added best first. These are the people who chose them, so the AUCs "
        "flatter; they serve only to choose the length.",
        x_label="Items",
        y_label="Training AUC",
        series=tuple(
            Series(
                label=label,
                x=tuple(range(1, len(item_set.training_aucs) + 1)),
                y=item_set.training_aucs.tolist(),
            )
            for item_set, label in zip(selection.item_sets, labels, strict=False)
            if item_set in plotted
        ),
        guides={"Chosen": len(selection.form)},
    )


def _build_eigengap_chart(result: ShortFormResult) -> Chart:
    eigengaps, cluster_count = np.array(result.eigengaps), len(result.clusters)
    threshold = compute_eigengap_threshold(eigengaps)
    if choose_cluster_count(eigengaps) != cluster_count:
        conclusion = f"Here the study's options set the number to {cluster_count}."
    elif cluster_count == 1:
        conclusion = "None reaches it, so the items form one cluster."
    else:
        conclusion = f"The items form {cluster_count} clusters."
    counts = tuple(range(1, len(eigengaps) + 1))
    line_ends = 0.5, len(eigengaps) + 0.5
    return Chart(
        title="How many clusters the items form",
        note=f"The rightmost bar that reaches the dashed line gives the number. {conclusion}",
        x_label="Clusters",
        y_label="Mean eigengap",
        series=(
            Series(label="Eigengap", mark="bars", x=counts, y=result.eigengaps),
            Series(label="Needed to count", mark="dashed", x=line_ends, y=(threshold, threshold)),
        ),
        guides={f"Chosen: {cluster_count}": cluster_count},
    )


def _build_cluster_heatmap(result: ShortFormResult, clustering: Clustering) -> Heatmap:
    clusters = clustering.clusters
    consensus = clustering.consensus[np.concatenate(clusters)]
    mean_consensus = np.column_stack([consensus[:, cluster].mean(axis=1) for cluster in clusters])
    return Heatmap(
        title="How firmly each item belongs to its cluster",
        note="How often a bootstrap sample put the item together with each cluster's items.",
        rows=tuple(item_id for cluster in result.clusters for item_id in cluster),
        columns=_build_cluster_labels(len(clusters)),
        values=mean_consensus.round(3).tolist(),
        value_label="Share of samples",
    )


def _build_cluster_labels(cluster_count: int) -> tuple[str, ...]:
    return tuple(f"Cluster {number}" for number in range(1, cluster_count + 1))
