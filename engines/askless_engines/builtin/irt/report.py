"""The report of an item response model: its parameters, precision and scoring table."""

from collections.abc import Sequence

import numpy as np

from askless_engines.builtin.irt.schema import StoredIrt
from askless_engines.core.arrays import Floats
from askless_engines.core.estimation import T_SCORE_MEAN, T_SCORE_SD
from askless_engines.data.instrument import Instrument
from askless_engines.data.projection import ScoreProjection
from askless_engines.latent.item_response import ItemResponseModel
from askless_engines.latent.sum_scores import compute_sum_distribution
from askless_engines.latent.theta import THETA_NODES, THETA_WEIGHTS
from askless_engines.report import Chart, Heatmap, Report, Series, Table
from askless_engines.stats.mixtures import compute_mixture_moments

_HEATMAP_THETA = np.linspace(-3, 3, 13)
# A standard error of 0.316 is a reliability of 0.9.
_RELIABLE_INFORMATION = 10
_MAX_CHART_STANDARD_ERROR = 10
_MAX_TABLE_ROWS = 1_001
_MAX_HEATMAP_ITEMS = 100


def describe_model(stored: StoredIrt, instrument: Instrument) -> Report:
    """Report the model. The curves are those of the scored items."""
    model = stored.item_model
    is_scored = np.array([item.scored for item in instrument.items])
    information = model.compute_information(THETA_NODES)[is_scored].sum(axis=0)
    parameters = {
        item_id: {"a": item.a, "b": list(item.b)}
        for item_id, item in zip(instrument.item_ids, model.items, strict=True)
        if item.a or item.flag
    }
    return Report(
        result={"parameters": parameters},
        summary=(_describe_source(stored), _describe_reliable_range(information)),
        tables={"item_parameters": _build_parameter_table(stored, instrument)},
        figures=_build_precision_charts(information) | _build_item_heatmaps(model, instrument),
    )


def describe_scoring(model: ItemResponseModel, projection: ScoreProjection) -> Report:
    """Tabulate the EAP estimate given the sum alone, unless there are too many sums."""
    min_points, max_points = sum(map(min, projection.points)), sum(map(max, projection.points))
    if max_points - min_points >= _MAX_TABLE_ROWS:
        return Report()
    probabilities = model.compute_probabilities(THETA_NODES)
    joint = compute_sum_distribution(probabilities, projection.points).T * THETA_WEIGHTS
    (offsets,) = np.nonzero(joint.sum(axis=1))
    posterior = joint[offsets] / joint[offsets].sum(axis=1, keepdims=True)
    means, variances = compute_mixture_moments(posterior, THETA_NODES, 0)
    rows = zip(
        (projection.to_score(min_points + offset) for offset in offsets.tolist()),
        _to_t_scores(means).round(2).tolist(),
        (T_SCORE_SD * np.sqrt(variances)).round(2).tolist(),
        means.round(3).tolist(),
        strict=True,
    )
    table = Table(
        title="Sum score to T-score",
        note="For scoring a complete form by hand. A session's T-score uses the pattern of "
        "answers, so it is more precise and can differ.",
        columns=("Score", "T-score", "Standard error", "Theta"),
        rows=sorted(rows),
    )
    return Report(tables={"sum_to_t_score": table})


def _describe_source(stored: StoredIrt) -> str:
    name = "graded response" if stored.graded else "generalised partial credit"
    if stored.log_likelihood is None:
        return (
            f"The {name} model has published parameters, which were not refitted. A T-score of "
            "50 is the mean of the population that they were calibrated on."
        )
    return f"The {name} model was fitted to this sample, whose mean is a T-score of 50."


def _describe_reliable_range(information: Floats) -> str:
    t_scores = _to_t_scores(THETA_NODES)[information >= _RELIABLE_INFORMATION]
    if not len(t_scores):
        return "The full form does not reach a reliability of 0.9 at any T-score."
    gaps = np.flatnonzero(np.diff(t_scores) > 1.5) + 1
    ranges = " and ".join(f"{run[0]:.0f} to {run[-1]:.0f}" for run in np.split(t_scores, gaps))
    return f"The full form has a reliability of 0.9 or more at T-scores of {ranges}."


def _build_parameter_table(stored: StoredIrt, instrument: Instrument) -> Table:
    columns = ["Item", "a", "b", "Warning"]
    rows = []
    for item_id, item in zip(instrument.item_ids, stored.item_model.items, strict=True):
        if not (item.a or item.flag):  # It is outside the model.
            continue
        row = [item_id, round(item.a, 3), _format_numbers(item.b), item.flag]
        if errors := stored.standard_errors.get(item_id):
            row += [round(errors.a, 3), _format_numbers(errors.b)]
        elif stored.standard_errors:
            row += [None, None]
        rows.append(row)
    event = (
        "a higher answer becomes likelier than not"
        if stored.graded
        else "an answer becomes likelier than the one below it"
    )
    return Table(
        title="Item parameters",
        note="An item with a higher a tells people apart more sharply. Each b is the level, in "
        f"standard deviations, at which {event}.",
        columns=columns + (["SE of a", "SE of b"] if stored.standard_errors else []),
        rows=rows,
    )


def _build_precision_charts(information: Floats) -> dict[str, Chart]:
    t_scores = _to_t_scores(THETA_NODES).tolist()
    standard_errors = T_SCORE_SD / np.sqrt(np.maximum(information, 1e-12))
    visible_errors = [
        error if error <= _MAX_CHART_STANDARD_ERROR else None for error in standard_errors.tolist()
    ]
    return {
        "test_information": Chart(
            title="Test information",
            note="What the full form tells about theta. 10 is a reliability of 0.9.",
            x_label="T-score",
            y_label="Information",
            series=(Series(label="Full form", x=t_scores, y=information.tolist()),),
        ),
        "standard_error": Chart(
            title="Standard error",
            note="10 divided by the square root of the information. Where there is no line, the "
            "answers tell less than the population's own spread of 10 points.",
            x_label="T-score",
            y_label="Standard error in T-score points",
            series=(Series(label="Full form", x=t_scores, y=visible_errors),),
            y_range=(0, _MAX_CHART_STANDARD_ERROR),
        ),
    }


def _build_item_heatmaps(model: ItemResponseModel, instrument: Instrument) -> dict[str, Heatmap]:
    if len(instrument.items) > _MAX_HEATMAP_ITEMS:
        return {}
    heatmap = Heatmap(
        title="Item information",
        note="What each item tells about theta, by T-score.",
        rows=instrument.item_ids,
        columns=[f"{t_score:.0f}" for t_score in _to_t_scores(_HEATMAP_THETA)],
        values=model.compute_information(_HEATMAP_THETA).round(2).tolist(),
        value_label="Information",
    )
    return {"item_information": heatmap}


def _to_t_scores(theta: Floats) -> Floats:
    return T_SCORE_MEAN + T_SCORE_SD * theta


def _format_numbers(numbers: Sequence[float]) -> str:
    return ", ".join(f"{number:.3f}" for number in numbers)
