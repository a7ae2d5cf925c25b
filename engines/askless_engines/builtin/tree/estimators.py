"""Classification and regression trees on numeric predictors.

`predictors` has shape (row_count, predictor_count), with NaN for missing values. Several trees
on subsets of the same rows can share one `BinnedPredictors` instead.
"""

from dataclasses import dataclass

import numpy as np

from askless_engines.builtin.tree.bins import BinnedPredictors, bin_predictors
from askless_engines.builtin.tree.cart import grow_tree
from askless_engines.builtin.tree.criteria import Gini, SquaredError
from askless_engines.builtin.tree.schema import DEFAULT_CP, MAX_DEPTH, Balance
from askless_engines.builtin.tree.smote import oversample_classes
from askless_engines.builtin.tree.structure import TreeStructure
from askless_engines.core.arrays import Floats, Ints, Mask


@dataclass(frozen=True, eq=False)
class ClassificationTree:
    """A fitted classification tree.

    Attributes:
        structure: The splits.
        node_sizes: The training rows at each node, shape (node_count,). Oversampled counts are
            scaled back to the original class sizes.
        node_probabilities: P(class | node) at the original prevalence, shape
            (node_count, class_count).
        node_classes: The class with the largest weight at each node, shape (node_count,).
    """

    structure: TreeStructure
    node_sizes: Floats
    node_probabilities: Floats
    node_classes: Ints

    def predict_probabilities(self, predictors: Floats) -> Floats:
        """Return class probabilities, shape (row_count, class_count)."""
        return self.node_probabilities[self.structure.find_terminal_nodes(predictors)]

    def predict_classes(self, predictors: Floats) -> Ints:
        """Return class indices, shape (row_count,)."""
        return self.node_classes[self.structure.find_terminal_nodes(predictors)]


@dataclass(frozen=True, eq=False)
class RegressionTree:
    """A fitted regression tree, with the row count and mean target of each node."""

    structure: TreeStructure
    node_sizes: Floats
    node_means: Floats

    def predict(self, predictors: Floats) -> Floats:
        """Return the mean target of each row's terminal node, shape (row_count,)."""
        return self.node_means[self.structure.find_terminal_nodes(predictors)]


def grow_classifier(
    predictors: Floats | BinnedPredictors,
    labels: Ints | Mask,
    balance: Balance = "unweighted",
    *,
    cp: float = DEFAULT_CP,
    max_depth: int = MAX_DEPTH,
    seed: int = 0,
    class_count: int = 2,
) -> ClassificationTree:
    """Grow a classification tree by Gini impurity.

    Args:
        predictors: The training rows.
        labels: Zero-based class indices, shape (row_count,).
        balance: How classes are weighted or oversampled.
        cp: The complexity parameter; see `grow_tree`.
        max_depth: The maximum number of splits on a path.
        seed: Used only by SMOTE.
        class_count: The number of classes, including any that `labels` lacks.
    """
    predictors, labels = bin_predictors(predictors), labels.astype(np.int64)
    original_counts = np.bincount(labels, minlength=class_count)
    if balance == "smote":
        predictors, labels = oversample_classes(predictors, labels, seed)
    training_counts = np.maximum(np.bincount(labels, minlength=class_count), 1)
    class_weights = _compute_class_weights(training_counts, balance)
    structure, node_counts = grow_tree(predictors, Gini(labels, class_weights), cp, max_depth)

    rescaled_counts = node_counts * original_counts / training_counts
    node_sizes = rescaled_counts.sum(axis=1)
    prior = _compute_pseudocounts(original_counts, balance)
    return ClassificationTree(
        structure=structure,
        node_sizes=node_sizes,
        node_probabilities=(rescaled_counts + prior) / (node_sizes[:, None] + prior.sum()),
        node_classes=np.argmax(node_counts * class_weights, axis=1),
    )


def grow_regressor(
    predictors: Floats | BinnedPredictors,
    targets: Floats,
    *,
    cp: float = DEFAULT_CP,
    max_depth: int = MAX_DEPTH,
) -> RegressionTree:
    """Grow a regression tree by squared error. `targets` has shape (row_count,)."""
    mean = targets.mean()  # Centering avoids cancellation in the sums of squares.
    criterion = SquaredError(targets - mean)
    structure, statistics = grow_tree(bin_predictors(predictors), criterion, cp, max_depth)
    counts, sums = statistics[:, 0], statistics[:, 1]
    return RegressionTree(structure, node_sizes=counts, node_means=mean + sums / counts)


def _compute_pseudocounts(class_counts: Ints, balance: Balance) -> Floats:
    """Return a Dirichlet prior at the prevalence, so that 0 in 7 is less certain than 0 in 700.

    An unweighted tree gets a total of one row, which cannot change a majority. Other trees seek
    out leaves with no rare case, so their stronger prior holds half a row of the rarest class.
    """
    if balance == "unweighted":
        return class_counts / int(class_counts.sum())
    return class_counts / int(2 * class_counts[class_counts > 0].min())


def _compute_class_weights(class_counts: Ints, balance: Balance) -> Floats:
    """Return the weight of one row of each class, shape (class_count,)."""
    class_indices = np.arange(len(class_counts))
    if balance == "unweighted":
        return np.ones(len(class_counts))
    # The product of the other counts is proportional to 1 / count, and is an integer, so that
    # equal class totals compare as equal.
    weights = np.array(
        [np.delete(class_counts, index).prod(dtype=float) for index in class_indices]
    )
    if balance == "overweighted":
        weights[class_indices != class_counts.argmax()] *= 2
    return weights
