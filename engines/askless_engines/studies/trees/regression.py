"""Regression trees that predict the full score from a few items (Yan, Lewis and Stocking, 2004).

In every `responses` argument, each row has all scored items answered.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from askless_engines.builtin.tree.bins import BinnedPredictors, bin_predictors
from askless_engines.builtin.tree.estimators import RegressionTree, grow_regressor
from askless_engines.builtin.tree.item_sets import list_available_units
from askless_engines.builtin.tree.schema import Unit
from askless_engines.core.arrays import Floats
from askless_engines.core.progress import Progress
from askless_engines.data.projection import ScoreProjection
from askless_engines.data.responses import Responses
from askless_engines.evaluation.performance import summarize_lengths
from askless_engines.stats.splits import Split, split_k_fold
from askless_engines.studies.trees.designs import compute_unit_scores, count_path_items
from askless_engines.studies.trees.options import TreesOptions
from askless_engines.studies.trees.results import RegressionTreePerformance, ScoreRegression
from askless_engines.supervised.base import compute_strata
from askless_engines.supervised.metrics import compute_regression_metrics
from askless_engines.supervised.validation import map_methods_over_samples

MIN_RESPONDENTS = 40  # With two folds, fewer would leave too few training rows for one split.
DEPTHS = (1, 2, 3, 4, 6, 8)
_EXAMPLE_DEPTH = 3


class RegressionAnalysis(NamedTuple):
    """The cross-validated result, and an example tree on items, fitted to all rows."""

    result: ScoreRegression
    example_tree: RegressionTree
    example_depth: int


def analyze_score_regression(
    responses: Responses, options: TreesOptions, progress: Progress
) -> RegressionAnalysis:
    """Cross-validate a tree of each depth in `DEPTHS`, on each unit."""
    depths = sorted({min(depth, options.max_depth) for depth in DEPTHS})
    units = list_available_units(responses.instrument)
    predictors = {unit: bin_predictors(compute_unit_scores(responses, unit)) for unit in units}
    totals = _compute_totals(responses)
    splits = split_k_fold(
        compute_strata(totals), responses.respondent_indices, options.folds, options.seed
    )

    def fit_fold(unit: Unit, split: Split) -> RegressionTree:
        return _fit_tree(predictors[unit].take(split.train), totals[split.train], max(depths))

    # Without pruning, a shallower tree is the top of the deepest one.
    fold_trees = map_methods_over_samples(fit_fold, units, splits, progress)
    performances = [
        _measure_trees(
            responses, totals, predictors[unit], zip(splits, trees, strict=True), unit, depth
        )
        for unit, trees in zip(units, fold_trees, strict=True)
        for depth in depths
    ]
    example_depth = min(_EXAMPLE_DEPTH, options.max_depth)
    return RegressionAnalysis(
        result=ScoreRegression(
            rows=len(responses), score_sd=float(totals.std()), trees=performances
        ),
        example_tree=_fit_tree(predictors["items"], totals, example_depth),
        example_depth=example_depth,
    )


def _measure_trees(
    responses: Responses,
    totals: Floats,
    predictors: BinnedPredictors,
    folds: Iterable[tuple[Split, RegressionTree]],
    unit: Unit,
    max_depth: int,
) -> RegressionTreePerformance:
    """Measure each fold's tree, limited to `max_depth`, on the fold's test rows."""
    predictions = np.zeros(len(responses))
    lengths = np.zeros(len(responses), dtype=np.int64)
    for (_, rows), tree in folds:
        structure = tree.structure.limit_depth(max_depth)
        final_nodes = structure.find_terminal_nodes(predictors.take(rows).decode_values())
        predictions[rows] = tree.node_means[final_nodes]
        lengths[rows] = count_path_items(structure, responses.take(rows), unit, final_nodes)
    metrics = compute_regression_metrics(totals, predictions, responses.respondent_indices)
    return RegressionTreePerformance(
        **dict(metrics), unit=unit, max_depth=max_depth, items=summarize_lengths(lengths)
    )


def _fit_tree(predictors: BinnedPredictors, totals: Floats, max_depth: int) -> RegressionTree:
    """Fit a tree without pruning, so that the result shows the error at each length."""
    return grow_regressor(predictors, totals, cp=0, max_depth=max_depth)


def _compute_totals(responses: Responses) -> Floats:
    projection = ScoreProjection(responses.instrument)
    return projection.to_scores(projection.compute_points(responses.answers))
