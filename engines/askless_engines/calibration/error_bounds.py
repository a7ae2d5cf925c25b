"""Tunes the default rule: the least conservative thresholds that meet both error bounds.

A bound is met when the one-sided 95% Clopper-Pearson limit of the error rate is within it.
Where no error count could meet it, the request may ask for an extrapolated threshold instead.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from math import ceil, log

import numpy as np

from askless_engines.calibration.extrapolation import extrapolate_uncertainty
from askless_engines.calibration.tuning import THRESHOLD_GRID, TuningData
from askless_engines.config.request import CalibrationRequest, Stopping
from askless_engines.config.rule import Rule, Thresholds
from askless_engines.core.arrays import Floats, Ints, Mask
from askless_engines.evaluation.simulation import EvaluationSet
from askless_engines.report.formatting import format_limit
from askless_engines.stats.metrics import compute_upper_limit

# Error types, which index the first axis of the search's arrays.
_FALSE_ALARMS, _MISSES = 0, 1
_MAX_SAMPLE_SIZE = 10**9
_SEARCH_STRIDE = 32
_SIGNIFICANCE_LEVEL = 0.05


def tune_error_bounds(data: TuningData, stopping: Stopping) -> Rule:
    """Find the least conservative rule that meets the bounds of `stopping` at every cutoff."""
    allowed_rates = _compute_allowed_rates(data.all_labels, stopping)
    max_indices = np.where(allowed_rates < 0, 0, len(THRESHOLD_GRID) - 1)
    if stopping.is_extrapolated:
        for error_type, column in np.argwhere(allowed_rates < 0).tolist():
            for_misses = error_type == _MISSES
            uncertainty = extrapolate_uncertainty(data, stopping, column, for_misses=for_misses)
            max_indices[error_type, column] = bisect_right(THRESHOLD_GRID, uncertainty) - 1
        # An extrapolated threshold must also make no error on the sample.
        allowed_rates[(allowed_rates < 0) & (max_indices > 0)] = 0
    search = _ThresholdSearch(data, stopping, allowed_rates, max_indices)
    grid_indices = search.find_grid_indices()
    if stopping.max_items is not None and search.exceeds_miss_bound(grid_indices):
        # Undetermined cases alone exceed the bound, and stricter thresholds would only add to
        # them. Bound the cases that are classified negative instead.
        grid_indices = replace(search, counts_undetermined=False).find_grid_indices()
    return search.build_rule(grid_indices)


def list_small_groups(labels: Mask, stopping: Stopping) -> list[tuple[int, int]]:
    """List the size, and the size that the exact bound needs, of each group that is too small.

    The groups are the cases and the non-cases of each cutoff.
    """
    groups = [(labels, stopping.max_miss_rate)]
    if not stopping.finish_positives:  # Otherwise there are no false alarms to bound.
        groups.append((~labels, stopping.max_false_alarm_rate))
    return [
        (size, min_size)
        for is_member, bound in groups
        for size in is_member.sum(axis=0).tolist()
        if bound and size < (min_size := _compute_min_sample_size(bound))
    ]


def build_bound_notes(rule: Rule, labels: Mask, request: CalibrationRequest) -> list[str]:
    """Explain each threshold of `rule` that never stops a session."""
    stopping, notes = request.stopping, []
    cutoffs = [(target, cutoff) for target in request.all_targets for cutoff in target.cutoffs]
    for (target, cutoff), thresholds, is_case in zip(
        cutoffs, rule.thresholds, labels.T, strict=True
    ):
        case_count, name = int(is_case.sum()), f" on {target.score}" if target.score else ""
        reaching, other = ("below", "above") if target.direction else ("above", "below")
        case_scores, other_scores = f"at or {reaching} {cutoff}{name}", f"{other} {cutoff}{name}"
        if thresholds.negative_below == 0:
            cause = _explain_unmet_bound(case_count, case_scores, "miss", stopping.max_miss_rate)
            notes.append(f"{cause}, so a session ends {other_scores} only when that is certain.")
        if thresholds.positive_above == 1 and not stopping.finish_positives:
            non_case_count, bound = len(labels) - case_count, stopping.max_false_alarm_rate
            cause = _explain_unmet_bound(non_case_count, other_scores, "false-alarm", bound)
            scores = target.describe_score(cutoff)
            notes.append(f"{cause}, so a session ends at {scores} only when certain.")
    if stopping.is_extrapolated and not list_small_groups(labels, stopping):
        notes.append("The sample is large enough for the exact bound, so that was used instead.")
    return notes


@dataclass(frozen=True, eq=False)
class _ThresholdSearch:
    """A coordinate search over indices into `THRESHOLD_GRID`.

    Its arrays have shape (2, cutoff_count), by error type and cutoff.
    """

    data: TuningData
    stopping: Stopping
    allowed_rates: Floats
    max_indices: Ints
    counts_undetermined: bool = True
    """Whether an undetermined case counts as a miss."""

    def find_grid_indices(self) -> Ints:
        """Tighten each threshold that exceeds its allowed rate, until none does.

        Tightening one threshold lengthens sessions, which gives the others more chances to err,
        so all are checked again after any change.
        """
        grid_indices = self.max_indices.copy()
        while True:
            previous = grid_indices.copy()
            for coordinate in np.ndindex(grid_indices.shape):
                is_failing = partial(self._is_failing_at, grid_indices, coordinate)
                start = int(grid_indices[coordinate])
                grid_indices[coordinate] = _find_max_passing_index(start, is_failing)
            if (grid_indices == previous).all():
                return grid_indices

    def exceeds_miss_bound(self, grid_indices: Ints) -> bool:
        """Return whether misses exceed the allowed rate at a cutoff that has enough cases."""
        rule = self.build_rule(grid_indices)
        columns = np.flatnonzero(self.allowed_rates[_MISSES] >= 0).tolist()
        return any(self._is_failing(rule, _MISSES, column) for column in columns)

    def build_rule(self, grid_indices: Ints) -> Rule:
        thresholds = tuple(map(_build_thresholds, *grid_indices.tolist()))
        return Rule(thresholds=thresholds, max_items=self.stopping.max_items)

    def _is_failing_at(self, grid_indices: Ints, coordinate: tuple[int, ...], index: int) -> bool:
        candidate = grid_indices.copy()
        candidate[coordinate] = index
        return self._is_failing(self.build_rule(candidate), *coordinate)

    def _is_failing(self, rule: Rule, error_type: int, column: int) -> bool:
        # The final model must pass too: many rows share one probability, so a small difference
        # from the fold models can move them all across a threshold.
        return any(
            self._compute_error_rate(evaluation_set, rule, error_type, column)
            > self.allowed_rates[error_type, column]
            for evaluation_set in self._evaluation_sets
        )

    @cached_property
    def _evaluation_sets(self) -> list[EvaluationSet]:
        """Both sets, the cheaper first, because a rule that fails there needs no second replay.

        At equal cost the fold models come first: the curve has already replayed them further.
        """
        return sorted(
            (self.data.out_of_fold, self.data.final_model),
            key=lambda each: sum(part.simulation.row_count for part in each.parts),
        )

    def _compute_error_rate(
        self, evaluation_set: EvaluationSet, rule: Rule, error_type: int, column: int
    ) -> float:
        results, is_case = evaluation_set.simulate_rule(rule), evaluation_set.labels[:, column]
        if error_type == _FALSE_ALARMS:
            is_error = results.positive[~is_case, column]
        elif self.counts_undetermined:
            is_error = ~results.positive[is_case, column]
        else:
            is_error = results.negative[is_case, column]
        return np.count_nonzero(is_error) / max(len(is_error), 1)


def _find_max_passing_index(start: int, is_failing: Callable[[int], bool]) -> int:
    """Return the largest passing index up to `start`, or 0. Failure is assumed to be monotonic.

    Low indices give long sessions, which are slow to simulate, so this steps down before bisecting.
    """
    index, failing_index = start, start + 1
    while index and is_failing(index):
        failing_index, index = index, max(index - _SEARCH_STRIDE, 0)
    return index + bisect_left(range(index + 1, failing_index), True, key=is_failing)


@cache
def _build_thresholds(false_alarm_index: int, miss_index: int) -> Thresholds:
    return Thresholds(
        negative_below=THRESHOLD_GRID[miss_index],
        positive_above=1 - THRESHOLD_GRID[false_alarm_index],
    )


def _compute_allowed_rates(labels: Mask, stopping: Stopping) -> Floats:
    """Compute the largest observed rates that meet the bounds, with shape (2, cutoff_count)."""
    groups = (~labels, stopping.max_false_alarm_rate), (labels, stopping.max_miss_rate)
    return np.array(
        [
            [_compute_allowed_rate(int(count), bound or 0) for count in is_member.sum(axis=0)]
            for is_member, bound in groups
        ]
    )


def _compute_allowed_rate(sample_size: int, bound: float) -> float:
    """Return the rate midway between the last error count that meets `bound` and the next.

    It is negative if even zero errors do not meet the bound.
    """

    def exceeds_bound(error_count: int) -> bool:
        return float(compute_upper_limit(error_count, sample_size)) > bound

    min_failing_count = bisect_left(range(sample_size), True, key=exceeds_bound)
    return (min_failing_count - 0.5) / max(sample_size, 1)


def _compute_min_sample_size(bound: float) -> int:
    """Return the smallest n at which (1 - bound) ** n is at most the significance level."""
    return ceil(min(log(_SIGNIFICANCE_LEVEL) / np.log1p(-bound), _MAX_SAMPLE_SIZE))


def _explain_unmet_bound(
    sample_size: int, score_range: str, error_name: str, bound: float | None
) -> str:
    if not bound:
        return f"No sample can show a {error_name} rate of 0"
    rate = f"a {error_name} rate within {format_limit(bound)}"
    min_sample_size = _compute_min_sample_size(bound)
    if sample_size < min_sample_size:
        return (
            f"Only {sample_size:,} respondents score {score_range}, "
            f"and it takes {min_sample_size:,} to show {rate}"
        )
    return f"No threshold on the model's probability kept {rate}"
