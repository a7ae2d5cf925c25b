"""Describes a factor mixture for someone who knows the instrument and not the method."""

import numpy as np

from askless_engines.builtin.factor_mixture.schema import MixtureParameters, StoredMixture
from askless_engines.core.arrays import Floats
from askless_engines.data.instrument import Instrument
from askless_engines.report import Heatmap, Report, Table

_MAX_PAIRS = 10


def describe_mixture(
    stored: StoredMixture, instrument: Instrument, slopes: Floats, intercept: float
) -> Report:
    """Report the components and the most related items.

    The sum score, or an outcome's log odds, is `intercept + slopes @ values`.
    """
    parameters = stored.to_parameters()
    totals = intercept + parameters.means @ slopes
    order = np.argsort(totals)
    names = tuple(f"Group {number}" for number in range(1, len(order) + 1))
    if stored.risk is None:
        column, cells = "Mean score", totals.round(1)
    else:
        column, cells = "Typical risk", (1 + np.tanh(totals / 2)) / 2
    columns = "Group", "Share of respondents", column
    groups = Table(
        title="Groups",
        note="The model sees respondents as a mix of these groups, each with its own answers.",
        columns=columns,
        rows=tuple(
            zip(names, parameters.weights[order].tolist(), cells[order].tolist(), strict=True)
        ),
        percent=columns[1:2] if stored.risk is None else columns[1:],
    )
    profiles = Heatmap(
        title="Group profiles",
        note="The mean score that each group gives each item.",
        rows=instrument.item_ids,
        columns=names,
        values=parameters.means[order].T.round(2).tolist(),
        value_label="Mean item score",
    )
    summary = (
        f"The model has {len(names)} group{'s' * (len(names) > 1)} of respondents, and "
        f"{stored.factor_count} factor{'s' * (stored.factor_count > 1)} for what items have in "
        "common within a group."
    )
    return Report(
        summary=(summary,),
        tables={"groups": groups, "related_items": _build_pair_table(parameters, instrument)},
        figures={"group_profiles": profiles},
    )


def _build_pair_table(parameters: MixtureParameters, instrument: Instrument) -> Table:
    """List the pairs of items with the largest absolute correlation within a component."""
    rows, columns = np.triu_indices(len(instrument.items), 1)
    correlations = (parameters.loadings @ parameters.loadings.T)[rows, columns]
    return Table(
        title="Most related items",
        note="Even within a group, one answer predicts the other, so asking both adds little.",
        columns=("Item", "Related item", "Correlation within a group"),
        rows=[
            (
                instrument.items[rows[pair]].describe(),
                instrument.items[columns[pair]].describe(),
                round(float(correlations[pair]), 2),
            )
            for pair in np.argsort(-np.abs(correlations), kind="stable")[:_MAX_PAIRS]
        ],
    )
