"""Statistics of simulated sessions.

Throughout, `labels` holds the true labels, with the shape of `results.positive`.
"""

import numpy as np

from askless_engines.core.arrays import Answers, Floats, Ints, Mask
from askless_engines.data.instrument import Instrument
from askless_engines.data.projection import ScoreProjection
from askless_engines.evaluation.replay import ItemOrder, SessionResults
from askless_engines.runtime.performance import (
    ErrorRates,
    Intervals,
    LengthSummary,
    Performance,
    RiskGroup,
    ScoreGroup,
    UndeterminedCounts,
)
from askless_engines.stats.metrics import (
    Z_95,
    ConfusionMatrix,
    SessionMatrix,
    compute_rate_interval,
)

_MAX_SCORE_GROUPS = 40
_RISK_GROUP_COUNT = 10


def measure_classification(results: SessionResults, labels: Mask) -> Performance:
    """Compute the session lengths, and the error rates against the first column of `labels`."""
    lengths, rates = summarize_lengths(results.lengths), measure_error_rates(results, labels, 0)
    margin = Z_95 * (lengths.sd or 0.0) / len(labels) ** 0.5
    length_interval = lengths.mean - margin, lengths.mean + margin
    return Performance.from_base(
        rates,
        respondents=len(labels),
        items=lengths,
        intervals=Intervals.from_base(rates.intervals, items=length_interval),
    )


def measure_error_rates(results: SessionResults, labels: Mask, column: int) -> ErrorRates:
    """Compute the error rates for one column of `labels`. An undetermined case is a miss."""
    is_case, is_positive = labels[:, column], results.positive[:, column]
    is_undetermined = ~is_positive & ~results.negative[:, column]
    undetermined = UndeterminedCounts(
        positives=int((is_undetermined & is_case).sum()),
        negatives=int((is_undetermined & ~is_case).sum()),
    )
    counts = ConfusionMatrix.from_labels(is_case, is_positive).model_dump()
    matrix = SessionMatrix(
        **counts,
        undetermined_cases=undetermined.positives,
        undetermined_non_cases=undetermined.negatives,
    )
    return ErrorRates(
        **matrix.compute_rates(),
        **counts,
        undetermined=undetermined,
        intervals=Intervals(**matrix.compute_intervals()),
    )


def summarize_lengths(lengths: Ints) -> LengthSummary:
    return LengthSummary(
        mean=float(lengths.mean()),
        sd=float(lengths.std(ddof=1)) if len(lengths) > 1 else 0.0,
        min=int(lengths.min()),
        max=int(lengths.max()),
    )


def compute_exposure(item_order: ItemOrder, instrument: Instrument) -> dict[str, float]:
    """Return the proportion of sessions that asked each item, by item id."""
    return dict(zip(instrument.item_ids, (item_order > 0).mean(axis=0).tolist(), strict=True))


def summarize_by_score(
    results: SessionResults, labels: Mask, projection: ScoreProjection, answers: Answers
) -> tuple[ScoreGroup, ...]:
    """Group sessions by full score, in at most `_MAX_SCORE_GROUPS` bins of equal width."""
    points = projection.compute_points(answers)
    width = -(-int(np.ptp(points) + 1) // _MAX_SCORE_GROUPS)
    bin_starts = points - (points - points.min()) % width
    is_error = np.asarray(np.where(labels, ~results.positive, ~results.negative).any(axis=1))
    groups = {
        projection.to_score_range(start, start + width - 1): bin_starts == start
        for start in np.unique(bin_starts).tolist()
    }
    return tuple(
        ScoreGroup(
            score=low,
            through=high,
            respondents=int(rows.sum()),
            items=float(results.lengths[rows].mean()),
            errors=int(is_error[rows].sum()),
        )
        for (low, high), rows in sorted(groups.items())
    )


def summarize_by_risk(is_case: Mask, probabilities: Floats) -> tuple[RiskGroup, ...]:
    """Compare predicted with observed risk by decile. Equal probabilities share a group."""
    ranks = np.sort(probabilities).searchsorted(probabilities)
    deciles = _RISK_GROUP_COUNT * ranks // max(len(is_case), 1)
    return tuple(
        RiskGroup(
            respondents=int(rows.sum()),
            predicted=float(probabilities[rows].mean()),
            observed=float(is_case[rows].mean()),
            interval=compute_rate_interval(int(is_case[rows].sum()), int(rows.sum())),
        )
        for rows in (deciles == decile for decile in np.unique(deciles))
    )
