"""The summary, tables and figures of the `scales` study."""

from collections.abc import Iterator

from askless_engines.data.instrument import Instrument
from askless_engines.report import Cell, Chart, Figure, Report, Series, Table
from askless_engines.studies.report import format_names
from askless_engines.studies.scales.one_factor import MAX_RMSEA, MIN_CFI
from askless_engines.studies.scales.results import ScaleAnalysis, ScalesResult
from askless_engines.studies.scales.sample import MIN_ITEMS, MIN_RESPONDENTS

_MIN_ACCEPTABLE_OMEGA = 0.7
_SMALL_SAMPLE_SIZE = 200
_INSTRUMENT_LABEL = "Whole instrument"
_STATISTIC_LABELS = {"omega": "Omega", "rmsea": "RMSEA", "cfi": "CFI", "tli": "TLI"}

# A list, not a dict, because a scale's name may equal `_INSTRUMENT_LABEL`.
_LabeledAnalyses = list[tuple[str, ScaleAnalysis]]


def build_report(result: ScalesResult, instrument: Instrument) -> Report:
    """Build the report of `result`."""
    analyses = [(_INSTRUMENT_LABEL, result.instrument), *result.scales.items()]
    figures: dict[str, Figure] = {
        "scree": _build_scree_chart(result.instrument),
        "loadings": _build_loadings_chart(result.instrument),
    }
    if result.scales:
        figures["omega"] = _build_omega_chart(result.scales)
    return Report(
        result=result,
        summary=(
            *_summarize_instrument(result.instrument),
            *_summarize_scales(result.scales),
            *_iter_warnings(result, instrument),
        ),
        tables={
            "scales": _build_scales_table(analyses),
            "loadings": _build_loadings_table(analyses),
            "eigenvalues": _build_eigenvalues_table(analyses),
        },
        figures=figures,
    )


def _summarize_instrument(analysis: ScaleAnalysis) -> Iterator[str]:
    first, second = analysis.eigenvalues[:2]
    yield (
        f"Parallel analysis finds {analysis.factors} factor{'' if analysis.factors == 1 else 's'} "
        f"in the {len(analysis.items)} items, from {analysis.respondents:,} people. "
        f"The first two eigenvalues are {first:.2f} and {second:.2f}."
    )
    fit = analysis.fit
    yield fit.sentence if fit else "Testing one factor's fit takes at least four items."
    low, high = analysis.intervals["omega"]
    warning = " Omega assumes one factor, so read it with care." if fit and not fit.fits else ""
    yield (
        f"The sum score's reliability (omega) is {analysis.omega:.2f}, with a 95% interval of "
        f"{low:.2f} to {high:.2f}.{warning}"
    )


def _summarize_scales(scales: dict[str, ScaleAnalysis]) -> Iterator[str]:
    if not scales:
        return
    omegas = [scale.omega for scale in scales.values()]
    yield f"Omega runs from {min(omegas):.2f} to {max(omegas):.2f} among the scales."
    unreliable = [name for name, scale in scales.items() if scale.omega < _MIN_ACCEPTABLE_OMEGA]
    if unreliable:
        yield f"Scales with an omega under {_MIN_ACCEPTABLE_OMEGA}: {format_names(unreliable)}."
    tested = [name for name, scale in scales.items() if scale.one_factor_fits is not None]
    misfitting = [name for name in tested if not scales[name].one_factor_fits]
    if tested:
        yield f"One factor fits {len(tested) - len(misfitting)} of {len(tested)} scales tested."
    if misfitting:
        yield f"Scales that one factor does not fit: {format_names(misfitting)}."


def _iter_warnings(result: ScalesResult, instrument: Instrument) -> Iterator[str]:
    negative_items = [
        item_id
        for analysis in result.scales.values() or [result.instrument]
        for item_id, (_, high) in analysis.loading_intervals.items()
        if high < 0
    ]
    if negative_items:
        yield (
            "Items that run against the others, and may need `reverse` changed: "
            f"{instrument.describe_items(negative_items)}."
        )
    if result.constant_items:
        yield (
            "Items left out because nobody's answers differ: "
            f"{instrument.describe_items(result.constant_items)}."
        )
    if result.skipped_scales:
        yield (
            f"Scales left out for having under {MIN_ITEMS} usable items or {MIN_RESPONDENTS} "
            f"people: {format_names(result.skipped_scales)}."
        )
    if result.rows_left_out:
        yield (
            "Rows left out, as blank, a person's repeats or adaptive sessions: "
            f"{result.rows_left_out:,}."
        )
    if result.instrument.respondents < _SMALL_SAMPLE_SIZE:
        yield f"With under {_SMALL_SAMPLE_SIZE} people, a misfit or a further factor can go unseen."


def _build_scales_table(analyses: _LabeledAnalyses) -> Table:
    columns = ["Scale", "Items", "People", "Factors", "One factor fits"]
    for label in _STATISTIC_LABELS.values():
        columns += [label, f"{label} interval"]
    return Table(
        title="Reliability and fit",
        columns=tuple(columns),
        rows=tuple(_build_scale_row(label, analysis) for label, analysis in analyses),
        note="Factors is the number of traits that parallel analysis finds. Omega is the share of "
        f"the sum score's variance that is not noise; {_MIN_ACCEPTABLE_OMEGA} is a usual minimum. "
        f"One factor fits when RMSEA is at most {MAX_RMSEA} and CFI at least {MIN_CFI}; under "
        "four items it cannot be tested. Intervals are 95%.",
    )


def _build_scale_row(label: str, analysis: ScaleAnalysis) -> tuple[Cell, ...]:
    fits = {True: "yes", False: "no", None: None}[analysis.one_factor_fits]
    cells: list[Cell] = [label, len(analysis.items), analysis.respondents, analysis.factors, fits]
    for statistic in _STATISTIC_LABELS:
        interval = analysis.intervals.get(statistic)
        cells.append(getattr(analysis, statistic))
        cells.append(f"{interval[0]:.3f} to {interval[1]:.3f}" if interval else None)
    return tuple(cells)


def _build_loadings_table(analyses: _LabeledAnalyses) -> Table:
    return Table(
        title="Loadings",
        columns=("Scale", "Item", "Loading", "Low", "High"),
        rows=tuple(
            (label, item_id, loading, *analysis.loading_intervals[item_id])
            for label, analysis in analyses
            for item_id, loading in analysis.loadings.items()
        ),
        note="A loading is an item's correlation with the common factor, here with its 95% "
        "interval. An item near 0 adds little, and a negative one runs against the others.",
    )


def _build_eigenvalues_table(analyses: _LabeledAnalyses) -> Table:
    """Tabulate the eigenvalues of the retained factors and of the next two."""
    return Table(
        title="Parallel analysis",
        columns=("Scale", "Factor", "Eigenvalue", "By chance"),
        rows=tuple(
            (label, index + 1, eigenvalue, analysis.chance_eigenvalues[index])
            for label, analysis in analyses
            for index, eigenvalue in enumerate(analysis.eigenvalues[: analysis.factors + 2])
        ),
        note="An eigenvalue is how many items' worth of variance a factor holds. A factor counts "
        "while it is above what 95% of shuffled datasets give.",
    )


def _build_scree_chart(analysis: ScaleAnalysis) -> Chart:
    point_count = min(max(analysis.factors + 5, 10), len(analysis.items))
    factor_numbers = tuple(range(1, point_count + 1))
    return Chart(
        title="Parallel analysis of the whole instrument",
        note="Factors above the dashed line are stronger than chance.",
        x_label="Factor",
        y_label="Eigenvalue",
        series=(
            Series(label="Answers", x=factor_numbers, y=analysis.eigenvalues[:point_count]),
            Series(
                label="Shuffled answers",
                mark="dashed",
                x=factor_numbers,
                y=analysis.chance_eigenvalues[:point_count],
            ),
        ),
    )


def _build_loadings_chart(analysis: ScaleAnalysis) -> Chart:
    low, high = zip(*analysis.loading_intervals.values(), strict=True)
    bars = Series(
        label=_INSTRUMENT_LABEL,
        mark="bars",
        x=tuple(analysis.loadings),
        y=tuple(analysis.loadings.values()),
        low=low,
        high=high,
    )
    return Chart(
        title="Loadings on one factor",
        note="Each item's correlation with the common factor, with its 95% interval.",
        x_label="Item",
        y_label="Loading",
        series=(bars,),
    )


def _build_omega_chart(scales: dict[str, ScaleAnalysis]) -> Chart:
    low, high = zip(*(scale.intervals["omega"] for scale in scales.values()), strict=True)
    omegas = [scale.omega for scale in scales.values()]
    return Chart(
        title="Reliability of each scale",
        note=f"Omega with its 95% interval; {_MIN_ACCEPTABLE_OMEGA} is a usual minimum.",
        x_label="Scale",
        y_label="Omega",
        y_range=(0, 1),
        series=(Series(label="Omega", mark="bars", x=tuple(scales), y=omegas, low=low, high=high),),
    )
