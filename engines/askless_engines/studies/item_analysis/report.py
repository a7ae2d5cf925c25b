"""The summary, tables and figures of the `item_analysis` study."""

from collections.abc import Iterator

import numpy as np

from askless_engines.core.arrays import Floats
from askless_engines.report import Chart, Figure, Heatmap, Report, Series, Table
from askless_engines.studies.item_analysis.dif import MIN_MEANINGFUL_EFFECT
from askless_engines.studies.item_analysis.local_dependence import MAX_EXCESS_Q3
from askless_engines.studies.item_analysis.results import ItemAnalysisResult, ItemDif
from askless_engines.studies.item_analysis.sample import MIN_GROUP_SIZE, MIN_RESPONDENTS
from askless_engines.studies.report import format_names

_MODEL_LABELS = {"graded": "graded response", "partial_credit": "generalised partial credit"}
_MIN_TABLE_PAIRS = 10
_MAX_TABLE_PAIRS = 200
_MAX_FIGURE_ITEMS = 60
_SMALL_SAMPLE_SIZE = 500


def build_report(result: ItemAnalysisResult, q3_matrix: Floats, group: str | None) -> Report:
    """Build the report of `result`."""
    tables = {"item_fit": _build_fit_table(result), "local_dependence": _build_pair_table(result)}
    figures: dict[str, Figure] = {}
    if result.dif:
        tables["dif"] = _build_dif_table(result)
        figures["dif"] = _build_dif_chart(result.dif)
    if result.local_dependence and len(result.item_fit) <= _MAX_FIGURE_ITEMS:
        figures["q3"] = _build_q3_heatmap([each.item for each in result.item_fit], q3_matrix)
    summary = (
        f"A {_MODEL_LABELS[result.model]} model was fitted to {len(result.item_fit)} items and "
        f"{result.respondents:,} people.",
        _summarize_fit(result),
        _summarize_dependence(result),
        *_summarize_dif(result, group),
        *_iter_warnings(result),
    )
    return Report(result=result, summary=summary, tables=tables, figures=figures)


def _summarize_fit(result: ItemAnalysisResult) -> str:
    if result.complete_respondents < MIN_RESPONDENTS:
        return (
            f"Item fit was not tested: S-X2 takes {MIN_RESPONDENTS} people who answered every "
            f"item, and there are {result.complete_respondents}."
        )
    tested = [each for each in result.item_fit if each.s_x2 is not None]
    if not tested:
        return "Item fit was not tested: there are too few distinct sum scores for S-X2."
    flagged = sorted((each for each in tested if each.flagged), key=lambda each: -(each.rmsea or 0))
    if not flagged:
        return f"Item fit: none of the {len(tested)} items tested departs from the model (S-X2)."
    return (
        f"Item fit: S-X2 flags {len(flagged)} of {len(tested)} items, worst first: "
        f"{format_names([each.item for each in flagged])}. The largest RMSEA is "
        f"{flagged[0].rmsea:.3f}; a large sample flags misfit that is too small to matter."
    )


def _summarize_dependence(result: ItemAnalysisResult) -> str:
    pairs = result.local_dependence
    if not pairs:
        return "Local dependence was not tested: too few people answered any two items."
    flagged = [" with ".join(pair.items) for pair in pairs if pair.flagged]
    if not flagged:
        return f"Local dependence: no pair is flagged. The largest Q3 is {pairs[0].q3:.2f}."
    return (
        f"Local dependence: Q3 flags {format_names(flagged)}. Asking both items of such a pair "
        "overstates precision, so consider keeping one."
    )


def _summarize_dif(result: ItemAnalysisResult, group: str | None) -> Iterator[str]:
    if group is None:
        yield "DIF was not tested, because no group column was given."
        return
    if not result.dif:
        yield f"DIF was not tested: no item has {MIN_GROUP_SIZE} answers in each of two groups."
        return
    ranked = sorted(result.dif, key=lambda each: -each.effect_size)
    meaningful = [each.item for each in ranked if each.meaningful]
    negligible = [each.item for each in ranked if each.flagged and not each.meaningful]
    sizes = ", ".join(f"{name}: {size:,} people" for name, size in result.groups.items())
    if meaningful:
        yield (
            f"DIF by {group} ({sizes}) is large enough to matter in {format_names(meaningful)}. "
            "People at the same trait level answer differently by group there."
        )
    else:
        yield f"DIF by {group} ({sizes}): no item is flagged with an effect that matters."
    if negligible:
        yield (
            f"DIF is significant but small, with an effect size under {MIN_MEANINGFUL_EFFECT}, in "
            f"{format_names(negligible)}."
        )
    tested_ids = {each.item for each in result.dif}
    if untested := [each.item for each in result.item_fit if each.item not in tested_ids]:
        yield f"Too few answers by group to test DIF: {format_names(untested)}."


def _iter_warnings(result: ItemAnalysisResult) -> Iterator[str]:
    names_by_message = {
        "These fall as the other items rise, so they may need reversing": [
            each.item for each in result.item_fit if each.a < 0
        ],
        "These have diverged slopes, as duplicates do, so the tests are unreliable": [
            each.item for each in result.item_fit if each.warning == "runaway"
        ],
        "Left out, because their answers do not vary": result.constant_items,
        f"Groups left out, with under {MIN_GROUP_SIZE} people": result.small_groups,
    }
    for message, names in names_by_message.items():
        if names:
            yield f"{message}: {format_names(names)}."
    if result.rows_left_out:
        yield f"Rows left out as blank, adaptive or repeated: {result.rows_left_out:,}."
    if result.respondents < _SMALL_SAMPLE_SIZE:
        yield f"With under {_SMALL_SAMPLE_SIZE} people, these tests miss all but large faults."


def _build_fit_table(result: ItemAnalysisResult) -> Table:
    return Table(
        title="Item fit",
        note="S-X2 compares observed and expected answers at each sum score. An item is flagged "
        "if its adjusted p is under 0.05. RMSEA is the size of the misfit.",
        columns=("Item", "a", "S-X2", "df", "p", "Adjusted p", "RMSEA", "Finding"),
        rows=[
            (
                each.item,
                each.a,
                each.s_x2,
                each.degrees_of_freedom,
                each.p_value,
                each.adjusted_p_value,
                each.rmsea,
                "Misfit" if each.flagged else None,
            )
            for each in result.item_fit
        ],
    )


def _build_pair_table(result: ItemAnalysisResult) -> Table:
    pairs = [
        pair
        for index, pair in enumerate(result.local_dependence)
        if pair.flagged or index < _MIN_TABLE_PAIRS
    ]
    return Table(
        title="Local dependence",
        note="Q3 is the correlation of two items once the trait is accounted for. These pairs have "
        f"the largest. One is flagged if it exceeds the mean by {MAX_EXCESS_Q3}, and by more than "
        "chance would.",
        columns=("Item", "Other item", "Q3", "Above the mean by", "Finding"),
        rows=[
            (
                *pair.items,
                pair.q3,
                pair.q3 - (result.mean_q3 or 0),
                "Dependent" if pair.flagged else None,
            )
            for pair in pairs[:_MAX_TABLE_PAIRS]
        ],
    )


def _build_dif_table(result: ItemAnalysisResult) -> Table:
    reference, *others = result.groups
    return Table(
        title="Differential item functioning",
        note="Uniform DIF shifts a group's answers at every trait level, and non-uniform DIF "
        "changes their slope. A difference is in item points at equal trait level, against "
        f"group {reference}.",
        columns=(
            *("Item", "Effect size", "Adjusted p", "Uniform p", "Non-uniform p"),
            *(f"Difference, group {name}" for name in others),
            "Finding",
        ),
        rows=[
            (
                each.item,
                each.effect_size,
                each.adjusted_p_value,
                each.uniform_p_value,
                each.nonuniform_p_value,
                *map(each.score_differences.get, others),
                "DIF" if each.meaningful else "Small DIF" if each.flagged else None,
            )
            for each in result.dif
        ],
    )


def _build_dif_chart(results: list[ItemDif]) -> Chart:
    ranked = sorted(results, key=lambda each: -each.effect_size)[:_MAX_FIGURE_ITEMS]
    item_ids, effect_sizes = [each.item for each in ranked], [each.effect_size for each in ranked]
    return Chart(
        title="DIF effect sizes",
        note=f"The gain in McFadden's pseudo R squared. It matters from {MIN_MEANINGFUL_EFFECT}.",
        x_label="Item",
        y_label="Effect size",
        series=(Series(label="Effect size", mark="bars", x=item_ids, y=effect_sizes),),
        y_range=(0, 1.1 * max(MIN_MEANINGFUL_EFFECT, *effect_sizes)),
    )


def _build_q3_heatmap(item_ids: list[str], matrix: Floats) -> Heatmap:
    return Heatmap(
        title="Residual correlations",
        note="A block of high values points to a second trait.",
        rows=item_ids,
        columns=item_ids,
        values=[[None if np.isnan(q3) else round(q3, 2) for q3 in row] for row in matrix.tolist()],
        value_label="Q3",
    )
