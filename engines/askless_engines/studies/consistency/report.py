"""The summary, tables and figures of the `consistency` study."""

from collections.abc import Iterator, Sequence

import numpy as np

from askless_engines.report import Cell, Chart, Figure, Report, Series, Table
from askless_engines.report.formatting import format_percentage
from askless_engines.stats.metrics import Z_95
from askless_engines.studies.consistency.results import (
    ConsistencyResult,
    MeasurementConsistency,
    RetestConsistency,
    SamplingConsistency,
    SimulatedConsistency,
)

_GLOSSARY = (
    "Kappa is agreement beyond chance, from 0 for none to 1 for all. "
    "The ± is the 95% margin of the simulation, not of the dataset."
)
# The summary gives the range of theta in which consistency is at most this.
_LOW_CONSISTENCY = 0.9


def build_report(result: ConsistencyResult, label: str, notes: Sequence[str]) -> Report:
    """Build the report of `result`. `label` names the subject, and `notes` extend the summary."""
    tables = {"consistency": _build_overview_table(result, label)}
    figures: dict[str, Figure] = {}
    if result.measurement:
        tables["conditional"] = _build_conditional_table(result.measurement, label)
        figures["conditional"] = _build_conditional_chart(result.measurement, label)
    if result.sampling:
        figures["agreement"] = _build_agreement_chart(result.sampling)
    return Report(
        result=result,
        summary=(*_summarize_result(result, label), *notes, _GLOSSARY),
        tables=tables,
        figures=figures,
    )


def _summarize_result(result: ConsistencyResult, label: str) -> Iterator[str]:
    if result.measurement:
        yield from _summarize_measurement(result.measurement, label)
    if sampling := result.sampling:
        yield (
            f"Trained on two different samples of {result.training_rows:,} rows, it gives the same "
            f"person the same result {_format_rate(sampling.mean, sampling.monte_carlo_error)} "
            f"of the time ({_format_kappa(sampling.kappa)})."
        )
    performance = result.performance
    if (
        performance
        and performance.sensitivity is not None
        and performance.false_alarm_rate is not None
    ):
        yield (
            f"Consistent need not mean right: on the {result.test_rows:,} test rows it finds "
            f"{format_percentage(performance.sensitivity)} of cases and wrongly refers "
            f"{format_percentage(performance.false_alarm_rate)} of the others."
        )


def _summarize_measurement(measurement: MeasurementConsistency, label: str) -> Iterator[str]:
    """Describe the simulation, starting with a warning unless one factor fits."""
    fit = measurement.one_factor
    if not (fit and fit.fits):
        yield (
            f"{fit.sentence if fit else 'Whether one factor fits could not be checked.'} The "
            "figures for answering twice assume one factor, so do not rely on them here. Those "
            "for training twice assume nothing of the kind."
        )
    rate = _format_rate(measurement.weighted_mean, measurement.monte_carlo_error.weighted_mean)
    yield (
        f"{label}: someone who answered twice would get the same result {rate} of the time "
        f"({_format_kappa(measurement.kappa)})."
    )
    if full_form := measurement.full_form:
        yield (
            f"For the full form it is {format_percentage(full_form.weighted_mean)} "
            f"({_format_kappa(full_form.kappa)})."
        )
    yield _describe_minimum(measurement)
    if fit and fit.fits:
        yield fit.sentence


def _describe_minimum(measurement: MeasurementConsistency) -> str:
    """Say where consistency is lowest, or warn that the theta range excludes the cut."""
    theta, conditional = np.array(measurement.theta), np.array(measurement.conditional)
    positive_rates = np.array(measurement.positive_share)
    if (positive_rates < 0.5).all() or (positive_rates > 0.5).all():
        return (
            "The likelier result is the same at every level of the trait that was checked, which "
            "flatters consistency. Widen `theta_min` and `theta_max` to take in the cut."
        )
    low_theta = theta[conditional <= max(_LOW_CONSISTENCY, conditional.min())]
    return (
        f"Results are least steady between {low_theta[0]:.1f} and {low_theta[-1]:.1f} standard "
        f"deviations from the mean of the trait, and fall to {conditional.min():.0%} at "
        f"{theta[conditional.argmin()]:.1f}. Any test falls to about 50% right at its cut."
    )


def _format_rate(rate: float, standard_error: float) -> str:
    return f"{format_percentage(rate)} (± {format_percentage(Z_95 * standard_error)})"


def _format_kappa(kappa: float | None) -> str:
    if kappa is None:
        return "but only because everyone gets the same result"
    return f"kappa {kappa:.2f}"


def _get_reference_curves(measurement: MeasurementConsistency) -> dict[str, RetestConsistency]:
    """Return the curves that the subject is compared with, by label."""
    curves = {"Full form": measurement.full_form, "Sum score, exact": measurement.exact}
    return {label: curve for label, curve in curves.items() if curve}


def _build_overview_table(result: ConsistencyResult, label: str) -> Table:
    rows: list[tuple[Cell, ...]] = []
    if sampling := result.sampling:
        agreement = sampling.mean, sampling.monte_carlo_error, sampling.kappa
        rows.append(("Trained twice", label, *agreement, sampling.sd, None))
    if measurement := result.measurement:
        for name, curve in {label: measurement, **_get_reference_curves(measurement)}.items():
            error = None
            if isinstance(curve, SimulatedConsistency):
                error = curve.monte_carlo_error.weighted_mean
            consistency = curve.weighted_mean, error, curve.kappa
            rows.append(("Answered twice", name, *consistency, None, curve.mean))
    rate_columns = ("Same result", "Monte Carlo error")
    detail_columns = ("SD between pairs", "Unweighted")
    return Table(
        title="How often the result is the same",
        columns=("When", "Test", *rate_columns, "Kappa", *detail_columns),
        rows=tuple(rows),
        percent=(*rate_columns, *detail_columns),
        note="For answering twice, each level of the trait in the range checked counts by how "
        "common it is; Unweighted counts them alike. Kappa allows for agreement by chance, which "
        "is high when cases are rare. Monte Carlo error shrinks with more iterations and draws.",
    )


def _build_conditional_table(measurement: MeasurementConsistency, label: str) -> Table:
    columns = {
        label: measurement.conditional,
        **{name: curve.conditional for name, curve in _get_reference_curves(measurement).items()},
        "Monte Carlo error": measurement.monte_carlo_error.conditional,
        "Screen positive": measurement.positive_share,
    }
    return Table(
        title="Same result on answering twice, at each level of the trait",
        columns=("Level", *columns),
        rows=tuple(zip(measurement.theta, *columns.values(), strict=True)),
        percent=tuple(columns),
        note=f"Levels are standard deviations from the mean. The last two columns: {label}.",
    )


def _build_conditional_chart(measurement: MeasurementConsistency, label: str) -> Chart:
    margins = Z_95 * np.array(measurement.monte_carlo_error.conditional)
    low, high = np.clip(measurement.conditional + np.array([-margins, margins]), 0, 1).tolist()
    subject = Series(
        label=label, x=measurement.theta, y=measurement.conditional, low=low, high=high
    )
    # Dashed, because they often coincide with the subject's curve.
    references = [
        Series(label=name, x=measurement.theta, y=curve.conditional, mark="dashed")
        for name, curve in _get_reference_curves(measurement).items()
    ]
    return Chart(
        title="Same result on answering twice",
        note="The curve falls to about 50% at a cut, where the result is a coin toss. "
        "The narrower the dip, the fewer people it affects.",
        x_label="Level of the trait (standard deviations from the mean)",
        y_label="Same result",
        series=(subject, *references),
        y_percent=True,
    )


def _build_agreement_chart(sampling: SamplingConsistency) -> Chart:
    histogram = sampling.distribution
    return Chart(
        title="Same result on training twice",
        note=f"Over all {sampling.pairs:,} pairs of {sampling.iterations:,} models, each "
        "trained on its own bootstrap sample.",
        x_label="People who get the same result from both models",
        y_label="Share of pairs",
        series=(Series(label="Pairs", mark="bars", x=histogram.agreement, y=histogram.share),),
        x_percent=True,
        y_percent=True,
        guides={"Mean": sampling.mean},
    )
