"""CART (Breiman et al., 1984), with the defaults and the pruning rule of R's rpart.

There are no surrogate splits. A row with a missing predictor is excluded from the evaluation of
splits on that predictor, and stops at a node that splits on it.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np

from askless_engines.builtin.tree.bins import BinnedPredictors
from askless_engines.builtin.tree.criteria import Criterion, Statistics
from askless_engines.builtin.tree.histograms import TOLERANCE, BestSplit, TrainingSet
from askless_engines.builtin.tree.structure import TreeNode, TreeStructure
from askless_engines.core.arrays import Floats, Ints

_MIN_SPLIT_ROWS = 20


def grow_tree(
    predictors: BinnedPredictors, criterion: Criterion, cp: float, max_depth: int
) -> tuple[TreeStructure, Floats]:
    """Grow and prune a tree.

    A subtree is kept if it reduces the loss by more than `cp` * (loss at the root) per split. As
    in rpart, this is decided in one depth-first pass that visits the child with the lower mean
    first, and skips nodes whose bound is too low. Exact cost-complexity pruning would give a
    different tree for the same `cp`.

    Args:
        predictors: The training rows.
        criterion: Holds the targets of the same rows.
        cp: rpart's complexity parameter.
        max_depth: The maximum number of splits on a path.

    Returns:
        The tree, and the criterion's statistics at each node, shape (node_count, statistic_count).
    """
    rows = np.arange(len(predictors))
    root_statistics = criterion.summarize_rows(rows)
    root_loss = criterion.compute_loss(root_statistics, root_statistics)
    builder = _TreeBuilder(split_penalty=(cp + TOLERANCE) * root_loss)
    training = TrainingSet(predictors, criterion)
    root = _NodeSample(training, rows, partial(training.build_histogram, rows))
    builder.add_subtree(root, max_depth, root_loss)
    return TreeStructure.from_nodes(builder.nodes), np.array(builder.node_statistics)


class _NodeSample(NamedTuple):
    training: TrainingSet
    rows: Ints
    get_histogram: Callable[[], Floats]  # On demand, because a leaf needs none.


class _Subtree(NamedTuple):
    collapsed_loss: float  # The loss if the subtree were replaced by a leaf.
    loss: float
    split_count: int
    complexity: float  # The reduction in loss per split.


def _merge_subtrees(
    collapsed_loss: float, missing_loss: float, low: _Subtree, high: _Subtree
) -> _Subtree:
    """Combine the two children of a split.

    A child with a lower complexity than the combined subtree would be pruned before it, and so
    counts as a leaf. `missing_loss` is the loss of the rows that stop at the split.
    """

    def combine_children(first: _Subtree, second: _Subtree) -> _Subtree:
        loss = missing_loss + first.loss + second.loss
        split_count = 1 + first.split_count + second.split_count
        return _Subtree(collapsed_loss, loss, split_count, (collapsed_loss - loss) / split_count)

    children = sorted([high, low], key=lambda child: child.complexity)
    for index, child in enumerate(children):
        if child.complexity < combine_children(*children).complexity:
            children[index] = child._replace(loss=child.collapsed_loss, split_count=0)
    return combine_children(*children)


@dataclass(eq=False)
class _TreeBuilder:
    """Appends nodes depth first, and removes those of a pruned subtree."""

    split_penalty: float  # The reduction in loss that each split must exceed.
    nodes: list[TreeNode] = field(default_factory=list)
    node_statistics: list[Statistics] = field(default_factory=list)

    def add_subtree(self, sample: _NodeSample, max_depth: int, max_complexity: float) -> _Subtree:
        """Append the pruned subtree for `sample`. Its ancestors set the bound `max_complexity`."""
        training, rows, get_histogram = sample
        index, statistics = len(self.nodes), training.criterion.summarize_rows(rows)
        self.nodes.append(TreeNode())
        self.node_statistics.append(statistics)
        loss = training.criterion.compute_loss(statistics, statistics)
        leaf = _Subtree(loss, loss, split_count=0, complexity=self.split_penalty)
        bound = min(loss, max_complexity)
        if max_depth == 0 or len(rows) < _MIN_SPLIT_ROWS or bound <= self.split_penalty:
            return leaf
        if training.is_sparse(rows):
            training, rows = training.compact(rows), np.arange(len(rows))
            get_histogram = partial(training.build_histogram, rows)
        if (split := training.find_best_split(rows, histogram := get_histogram())) is None:
            return leaf

        low_sample, high_sample = _split_sample(training, histogram, split)
        low = self.add_subtree(low_sample, max_depth - 1, bound - self.split_penalty)
        # The first child's result tightens the bound for the second.
        estimate = max(loss - low.collapsed_loss, (loss - low.loss) / (low.split_count + 1))
        bound = min(max_complexity, estimate)
        low_index, high_index = index + 1, len(self.nodes)
        high = self.add_subtree(high_sample, max_depth - 1, bound - self.split_penalty)

        missing_statistics = training.criterion.summarize_rows(split.missing_rows)
        missing_loss = training.criterion.compute_loss(missing_statistics, statistics)
        subtree = _merge_subtrees(loss, missing_loss, low, high)
        if subtree.complexity <= self.split_penalty:
            del self.nodes[index + 1 :], self.node_statistics[index + 1 :]
            return leaf
        below, above = (low_index, high_index) if split.is_increasing else (high_index, low_index)
        self.nodes[index] = TreeNode(split.predictor, split.threshold, below, above)
        return subtree


def _split_sample(
    training: TrainingSet, histogram: Floats, split: BestSplit
) -> tuple[_NodeSample, _NodeSample]:
    """Return the low and the high child. The larger one's histogram overwrites `histogram`."""
    smaller_rows, larger_rows = sorted([split.low_rows, split.high_rows], key=len)
    smaller_histogram: Floats | None = None

    def get_smaller_histogram() -> Floats:
        nonlocal smaller_histogram
        if smaller_histogram is None:
            smaller_histogram = training.build_histogram(smaller_rows)
            # Subtracted at once, because the smaller child's descendants overwrite it.
            np.subtract(histogram, smaller_histogram, out=histogram)
        return smaller_histogram

    def get_larger_histogram() -> Floats:
        get_smaller_histogram()
        if len(split.missing_rows):
            np.subtract(histogram, training.build_histogram(split.missing_rows), out=histogram)
        return histogram

    smaller = _NodeSample(training, smaller_rows, get_smaller_histogram)
    larger = _NodeSample(training, larger_rows, get_larger_histogram)
    return (smaller, larger) if smaller_rows is split.low_rows else (larger, smaller)
