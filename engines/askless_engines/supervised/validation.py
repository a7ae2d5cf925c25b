"""Cross-validate methods on shared splits, and estimate the cost before fitting anything."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from askless_engines.core.arrays import Floats, Ints, Mask
from askless_engines.core.parallel import map_in_parallel
from askless_engines.core.progress import Progress, ignore_progress
from askless_engines.data.responses import Responses
from askless_engines.stats.splits import Split, split_holdout, split_k_fold, split_leave_one_out
from askless_engines.supervised.base import Outcome, compute_strata
from askless_engines.supervised.fitting import (
    Predictions,
    TrainingChoices,
    count_max_fits,
    fit_method,
)
from askless_engines.supervised.specification import (
    BASELINES,
    MethodName,
    ModelSpecification,
    Validation,
)

Method = TypeVar("Method")
Sample = TypeVar("Sample")
Result = TypeVar("Result")

# Methods that compare every row with every other row.
PAIRWISE_METHODS: frozenset[MethodName] = frozenset({"svc", "knn"})

_MAX_FIT_COUNT = 100_000
_MAX_OPERATIONS = 5_000_000_000
# Above this row count, the cost of a pairwise method grows quadratically.
_PAIRWISE_ROW_COUNT = 2_000
# A search over latent classes costs about this many fits of another method.
_LSCAT_COST_FACTOR = 25


@dataclass(frozen=True, eq=False)
class HeldOutPredictions:
    """Predictions from models that were fitted without any row of the same respondent.

    Attributes:
        rows: The indices of the tested rows, in increasing order.
        scores: The score of each tested row.
        decisions: The decision for each tested row.
        choices: The predictors and hyperparameters chosen in each split.
    """

    rows: Ints
    scores: Floats
    decisions: Mask
    choices: tuple[TrainingChoices, ...]


class Workload(NamedTuple):
    """`repetition_count` calls of `fit_method`, each on `row_count` rows."""

    specification: ModelSpecification
    repetition_count: int
    row_count: int


class _SplitResult(NamedTuple):
    predictions: Predictions
    choices: TrainingChoices


def make_splits(
    validation: Validation, outcome: Outcome, respondent_indices: Ints, seed: int
) -> list[Split]:
    """Split the rows by `validation.scheme`, keeping each respondent's rows on one side."""
    if validation.scheme == "leave_one_out":
        return split_leave_one_out(respondent_indices)
    strata = compute_strata(outcome)
    if validation.scheme == "holdout":
        return [split_holdout(strata, respondent_indices, validation.test_share, seed)]
    return split_k_fold(strata, respondent_indices, validation.folds, seed)


def cross_validate(
    specifications: Sequence[ModelSpecification],
    responses: Responses,
    outcome: Outcome,
    splits: Sequence[Split],
    progress: Progress = ignore_progress,
) -> list[HeldOutPredictions]:
    """Fit and test every specification on the same splits, in parallel. Return one result each."""
    fit_and_test = partial(_fit_and_test, responses, outcome)
    results = map_methods_over_samples(fit_and_test, specifications, splits, progress)
    test_rows = np.concatenate([split.test for split in splits])
    return [_merge_splits(test_rows, split_results) for split_results in results]


def map_methods_over_samples(
    function: Callable[[Method, Sample], Result],
    methods: Sequence[Method],
    samples: Sequence[Sample],
    progress: Progress,
) -> list[list[Result]]:
    """Call `function` on every pair in parallel. Return the results indexed [method][sample]."""
    # Sample-major order interleaves slow and fast methods, so that progress is steady.
    tasks = [(method, sample) for sample in samples for method in methods]
    results = map_in_parallel(lambda task: function(*task), tasks, progress)
    return [results[index :: len(methods)] for index in range(len(methods))]


def estimate_relative_cost(workloads: Iterable[Workload], feature_count: int) -> float:
    """Estimate the cost of `workloads` as a fraction of the limit on fits or on operations."""
    total_fit_count = total_operations = 0
    for specification, repetition_count, row_count in workloads:
        fit_count = repetition_count * count_max_fits(specification)
        cost_factor = _get_cost_factor(specification.method, row_count)
        total_fit_count += fit_count
        total_operations += fit_count * row_count * feature_count * cost_factor
    return max(total_fit_count / _MAX_FIT_COUNT, total_operations / _MAX_OPERATIONS)


def _fit_and_test(
    responses: Responses, outcome: Outcome, specification: ModelSpecification, split: Split
) -> _SplitResult:
    fitted = fit_method(specification, responses.take(split.train), outcome[split.train])
    return _SplitResult(fitted.predict(responses.take(split.test)), fitted.choices)


def _merge_splits(test_rows: Ints, results: list[_SplitResult]) -> HeldOutPredictions:
    """Concatenate the splits' predictions, and sort them by row index."""
    order = np.argsort(test_rows)
    return HeldOutPredictions(
        rows=test_rows[order],
        scores=np.concatenate([result.predictions.scores for result in results])[order],
        decisions=np.concatenate([result.predictions.decisions for result in results])[order],
        choices=tuple(result.choices for result in results),
    )


def _get_cost_factor(method: MethodName, row_count: int) -> int:
    """Return the cost of one fit per row and feature, relative to a typical method."""
    if method in BASELINES:
        return 0
    if method in PAIRWISE_METHODS:
        return max(row_count // _PAIRWISE_ROW_COUNT, 1)
    return _LSCAT_COST_FACTOR if method == "lscat" else 1
