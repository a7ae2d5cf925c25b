"""The designs that the `trees` study compares, and their cross-validation on common folds."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from askless_engines.builtin.tree.bins import BinnedPredictors, bin_predictors
from askless_engines.builtin.tree.estimators import ClassificationTree, grow_classifier
from askless_engines.builtin.tree.item_sets import (
    ItemSetScorer,
    build_item_sets,
    list_available_units,
)
from askless_engines.builtin.tree.schema import Unit
from askless_engines.builtin.tree.structure import LEAF, TreeStructure
from askless_engines.core.arrays import Floats, Ints, Mask
from askless_engines.core.progress import Progress
from askless_engines.data.instrument import EMPTY_INSTRUMENT, Instrument
from askless_engines.data.responses import Responses
from askless_engines.evaluation.performance import summarize_lengths
from askless_engines.stats.splits import Split, split_k_fold
from askless_engines.studies.outcomes import LabeledSample
from askless_engines.studies.trees.options import TreesOptions
from askless_engines.studies.trees.results import DesignPerformance
from askless_engines.supervised.fitting import fit_method
from askless_engines.supervised.metrics import compute_classification_metrics
from askless_engines.supervised.specification import LABELS, MethodName, ModelSpecification
from askless_engines.supervised.trees import TREE_BALANCES
from askless_engines.supervised.validation import map_methods_over_samples

# Trees within this distance of the best AUC are treated as equally accurate.
_AUC_TOLERANCE = 0.01


class Design(NamedTuple):
    """A method, and whether its predictors are item scores or scale scores."""

    method: MethodName
    unit: Unit

    @property
    def key(self) -> str:
        """The design's name in the result."""
        return self.method if self.unit == "items" else f"{self.method}_scales"

    @property
    def label(self) -> str:
        return f"{LABELS[self.method]} on {self.unit}"

    @property
    def is_tree(self) -> bool:
        return self.method in TREE_BALANCES


class BinnedSample(NamedTuple):
    """A sample with the predictors of each unit, which every fold and resample shares."""

    responses: Responses
    outcome: Mask
    predictors: dict[Unit, BinnedPredictors]

    @classmethod
    def from_sample(cls, sample: LabeledSample) -> Self:
        units = list_available_units(sample.responses.instrument)
        predictors = {
            unit: bin_predictors(compute_unit_scores(sample.responses, unit)) for unit in units
        }
        return cls(sample.responses, sample.outcome, predictors)


class _FoldPredictions(NamedTuple):
    """Arrays with an entry for each test row."""

    scores: Floats
    decisions: Mask
    lengths: Ints


def list_tree_designs(instrument: Instrument) -> list[Design]:
    """List each class-balancing method of a single tree, on each unit that `instrument` has."""
    return [
        Design(method, unit)
        for unit in list_available_units(instrument)
        for method in TREE_BALANCES
    ]


def list_benchmark_designs(instrument: Instrument) -> list[Design]:
    """List the designs that use every item: two forests on each unit, and an IRT score."""
    methods: tuple[MethodName, ...] = ("forest", "balanced_forest")
    forests = [
        Design(method, unit) for unit in list_available_units(instrument) for method in methods
    ]
    return [*forests, Design("irt_score", "items")]


def cross_validate_designs(
    sample: BinnedSample, options: TreesOptions, designs: list[Design], progress: Progress
) -> dict[Design, DesignPerformance]:
    """Measure each design on pooled out-of-fold predictions, because a fold may have no cases."""
    respondents = sample.responses.respondent_indices
    splits = split_k_fold(sample.outcome, respondents, options.folds, options.seed)
    predictions = map_methods_over_samples(
        partial(_predict_fold, sample, options), designs, splits, progress
    )
    row_order = np.argsort(np.concatenate([split.test for split in splits]))

    def measure_pooled_folds(folds: list[_FoldPredictions]) -> DesignPerformance:
        scores = np.concatenate([fold.scores for fold in folds])[row_order]
        decisions = np.concatenate([fold.decisions for fold in folds])[row_order]
        lengths = np.concatenate([fold.lengths for fold in folds])[row_order]
        metrics = compute_classification_metrics(sample.outcome, scores, decisions, respondents)
        return DesignPerformance(**dict(metrics), items=summarize_lengths(lengths))

    return dict(zip(designs, map(measure_pooled_folds, predictions), strict=True))


def select_best_tree(performances: Mapping[Design, DesignPerformance]) -> Design:
    """Select the design with the lowest mean length among those near the best AUC.

    The criterion is AUC, not the paper's kappa, because a calibration chooses its own threshold.
    """
    aucs = {design: performance.auc or 0.5 for design, performance in performances.items()}
    min_auc = max(aucs.values()) - _AUC_TOLERANCE
    candidates = [design for design, auc in aucs.items() if auc >= min_auc]
    return min(candidates, key=lambda design: performances[design].items.mean)


def fit_tree(
    sample: BinnedSample, options: TreesOptions, design: Design, rows: Ints | slice
) -> ClassificationTree:
    """Fit the tree of `design` to `rows`. Class weights and SMOTE also use only those rows."""
    return grow_classifier(
        sample.predictors[design.unit].take(rows),
        sample.outcome[rows],
        TREE_BALANCES[design.method],
        cp=options.cp,
        max_depth=options.max_depth,
        seed=options.seed,
    )


def compute_unit_scores(responses: Responses, unit: Unit) -> Floats:
    """Compute a tree's predictors, with shape (rows, items or scales) and NaN where missing."""
    instrument = responses.instrument
    return ItemSetScorer.from_instrument(
        instrument, build_item_sets(instrument, unit)
    ).compute_final_scores(responses.answers)


def count_path_items(
    structure: TreeStructure, responses: Responses, unit: Unit, final_nodes: Ints
) -> Ints:
    """Count the distinct items that each row answered from the root to its `final_nodes` entry."""
    predictor_items = build_item_sets(responses.instrument, unit)
    # For each node, the items of its own split and of its ancestors' splits.
    is_on_path = np.zeros((len(structure.predictor), len(responses.instrument.items)), dtype=bool)
    for index, node in enumerate(structure):
        if node.predictor != LEAF:
            is_on_path[index, predictor_items[node.predictor]] = True
            is_on_path[[node.below, node.above]] = is_on_path[index]
    return np.asarray((is_on_path[final_nodes] & (responses.answers >= 0)).sum(axis=1))


def _predict_fold(
    sample: BinnedSample, options: TreesOptions, design: Design, split: Split
) -> _FoldPredictions:
    predict = _predict_with_tree if design.is_tree else _predict_with_benchmark
    return predict(sample, options, design, split)


def _predict_with_tree(
    sample: BinnedSample, options: TreesOptions, design: Design, split: Split
) -> _FoldPredictions:
    tree, test = fit_tree(sample, options, design, split.train), sample.responses.take(split.test)
    features = sample.predictors[design.unit].take(split.test).decode_values()
    final_nodes = tree.structure.find_terminal_nodes(features)
    return _FoldPredictions(
        scores=tree.node_probabilities[final_nodes, 1],
        decisions=tree.node_classes[final_nodes] == 1,
        lengths=count_path_items(tree.structure, test, design.unit, final_nodes),
    )


def _predict_with_benchmark(
    sample: BinnedSample, options: TreesOptions, design: Design, split: Split
) -> _FoldPredictions:
    table = sample.responses if design.unit == "items" else _build_scale_table(sample)
    specification = ModelSpecification(
        design.method,
        predictors=table.instrument.item_ids or tuple(table.columns),
        balance=False,
        tree_count=options.forest_size,
        seed=options.seed,
    )
    model = fit_method(specification, table.take(split.train), sample.outcome[split.train])
    scores, decisions = model.predict(table.take(split.test))
    lengths = (sample.responses.answers[split.test] >= 0).sum(axis=1)
    return _FoldPredictions(scores, decisions, lengths)


def _build_scale_table(sample: BinnedSample) -> Responses:
    """Return the same rows as a plain table with a column for each scale's score."""
    responses, scale_scores = sample.responses, sample.predictors["scales"].decode_values()
    columns = {str(index): column for index, column in enumerate(scale_scores.T)}
    return replace(
        responses, instrument=EMPTY_INSTRUMENT, answers=responses.answers[:, :0], columns=columns
    )
