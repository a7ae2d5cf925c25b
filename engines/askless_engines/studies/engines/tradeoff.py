"""The curve of error against mean length, and linear interpolation along it.

Many respondents share a path, so a rule's mean length changes in steps. A point between two rules
is what assigning each respondent to one of them at random would achieve.
"""

from collections.abc import Iterable
from itertools import pairwise

import numpy as np

from askless_engines.studies.engines.results import (
    ScreenerPerformance,
    TradeoffPerformance,
    TradeoffPoint,
)

ERROR_LEVELS = (0.1, 0.05, 0.02, 0.01, 0.005)
# A rule's mean length on the test rows differs slightly from that on the calibration rows, so a
# length down to this fraction of the curve's first point still counts as reached.
_MIN_LENGTH_RATIO = 0.95


def add_tradeoff(
    performance: ScreenerPerformance,
    alternatives: Iterable[ScreenerPerformance],
    mean_items: float,
) -> TradeoffPerformance:
    """Extend `performance` with the curve of `alternatives`, given from least conservative."""
    curve = _build_curve(alternatives)
    return TradeoffPerformance.from_base(
        performance,
        curve=curve,
        items_for_error={f"{level:g}": interpolate_length(curve, level) for level in ERROR_LEVELS},
        error_at_length=interpolate_error(curve, mean_items),
    )


def interpolate_error(curve: list[TradeoffPoint], mean_items: float) -> float | None:
    """Return the error at `mean_items`, or None if the curve starts above that length.

    Beyond the last point, the error is constant.
    """
    if mean_items < _MIN_LENGTH_RATIO * curve[0].items:
        return None
    lengths, errors = [point.items for point in curve], [point.error for point in curve]
    return float(np.interp(mean_items, lengths, errors))


def interpolate_length(curve: list[TradeoffPoint], max_error: float) -> float | None:
    """Return the mean length at which the error first falls to `max_error`, or None if never."""
    if curve[0].error <= max_error:
        return curve[0].items
    for previous, point in pairwise(curve):
        if point.error <= max_error:
            fraction = (previous.error - max_error) / (previous.error - point.error)
            return previous.items + fraction * (point.items - previous.items)
    return None


def _build_curve(performances: Iterable[ScreenerPerformance]) -> list[TradeoffPoint]:
    """Keep the last point of each length, and stop consuming at the first point without errors."""
    points = {}
    for performance in performances:
        points[performance.items.mean] = TradeoffPoint(
            items=performance.items.mean,
            error=performance.error,
            miss_rate=performance.miss_rate,
            false_alarm_rate=performance.false_alarm_rate,
        )
        if performance.error == 0:
            break
    return [points[length] for length in sorted(points)]
