"""Single decision trees, grown by the tree engine's CART, and random forests (Breiman, 2001).

A forest uses scikit-learn's trees, and its bootstrap samples for a given seed. The loop over trees
is written here because, on a few hundred rows, scikit-learn's spends most of its time cloning and
validating estimators.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn import config_context
from sklearn.tree import DecisionTreeRegressor

from askless_engines.builtin.tree.estimators import grow_classifier, grow_regressor
from askless_engines.builtin.tree.schema import Balance
from askless_engines.core.arrays import Floats, Ints, Mask
from askless_engines.supervised.base import ScoringModel, TrainingData
from askless_engines.supervised.specification import MethodName

TREE_BALANCES: dict[MethodName, Balance] = {
    "tree": "unweighted",
    "tree_balanced": "balanced",
    "tree_overweighted": "overweighted",
    "tree_smote": "smote",
}

# An out-of-bag score needs this many trees, and this fraction of each class needs such a score.
_MIN_OUT_OF_BAG_TREES = 5
_MIN_OUT_OF_BAG_FRACTION = 0.75
# Bounds the memory of a forest on a very large dataset.
_MAX_BOOTSTRAP_SIZE = 50_000

Float32Array = NDArray[np.float32]


def fit_tree(training: TrainingData, features: Floats, balance: Balance) -> ScoringModel[Floats]:
    """Fit one CART tree to `features`, which may contain NaN."""
    outcome, hyperparameters = training.outcome, training.hyperparameters
    if training.is_regression:
        return ScoringModel(grow_regressor(features, outcome, **hyperparameters).predict)
    tree = grow_classifier(
        features, outcome, balance, seed=training.specification.seed, **hyperparameters
    )

    def compute_scores(inputs: Floats) -> Floats:
        """Return the predicted class, plus half the node's case rate minus the prevalence."""
        excess_rates = np.round(tree.predict_probabilities(inputs)[:, 1] - outcome.mean(), 12)
        return np.asarray(tree.predict_classes(inputs) + excess_rates / 2)

    return ScoringModel(compute_scores, cut=0.5)


def fit_forest(training: TrainingData, features: Floats) -> ScoringModel[Floats]:
    """Fit a random forest whose bootstrap samples are as large as the training set."""
    is_balanced = training.specification.balance and not training.is_regression
    row_probabilities = _compute_balanced_probabilities(training.outcome) if is_balanced else None
    return _fit_bagged_trees(training, features, row_probabilities, len(features))


def fit_balanced_forest(training: TrainingData, features: Floats) -> ScoringModel[Floats]:
    """Fit a random forest that undersamples each class to the minority's size, on average."""
    minority_count = int(np.bincount(training.outcome).min())
    row_probabilities = _compute_balanced_probabilities(training.outcome)
    return _fit_bagged_trees(training, features, row_probabilities, 2 * minority_count)


def _compute_balanced_probabilities(cases: Mask) -> Floats:
    """Return sampling probabilities for the rows that sum to 0.5 in each class."""
    return np.asarray(np.where(cases, 0.5 / cases.sum(), 0.5 / (~cases).sum()))


def _fit_bagged_trees(
    training: TrainingData, features: Floats, row_probabilities: Floats | None, sample_size: int
) -> ScoringModel[Floats]:
    """Average trees grown on bootstrap samples."""
    features32 = np.asfortranarray(features, np.float32)  # A split search reads one column.
    sample_size = min(sample_size, _MAX_BOOTSTRAP_SIZE)
    respondent_indices = training.responses.respondent_indices
    trees, out_of_bag_masks = [], []
    with config_context(assume_finite=True):  # Otherwise each tree's weights are checked.
        for tree, counts in _grow_trees(training, features32, row_probabilities, sample_size):
            trees.append(tree)
            # A row is out of bag only if the sample has no row of the same respondent.
            out_of_bag_masks.append(
                np.bincount(respondent_indices, counts)[respondent_indices] == 0
            )

    def compute_scores(inputs: Floats) -> Floats:
        inputs32 = inputs.astype(np.float32)
        return np.asarray(sum(_predict_leaf_means(tree, inputs32) for tree in trees) / len(trees))

    def compute_out_of_bag_scores() -> Floats | None:
        sums, counts = np.zeros(len(features)), np.sum(out_of_bag_masks, axis=0)
        for tree, is_out_of_bag in zip(trees, out_of_bag_masks, strict=True):
            sums += is_out_of_bag * _predict_leaf_means(tree, features32)
        # Rare cases under balanced sampling, and respondents with many rows, are seldom out of bag.
        has_score, cases = counts >= _MIN_OUT_OF_BAG_TREES, training.outcome
        if min(has_score[cases].mean(), has_score[~cases].mean()) < _MIN_OUT_OF_BAG_FRACTION:
            return None
        return np.where(has_score, sums / np.maximum(counts, 1), np.nan)

    return ScoringModel(compute_scores, cut=0.5, get_tuning_scores=compute_out_of_bag_scores)


def _grow_trees(
    training: TrainingData,
    features: Float32Array,
    row_probabilities: Floats | None,
    sample_size: int,
) -> Iterator[tuple[Any, Ints]]:
    """Yield each scikit-learn tree, and how often its bootstrap sample contains each row.

    A regression tree also serves for classification: on 0 and 1, squared error is proportional to
    Gini impurity.
    """
    row_count, targets = len(features), training.outcome.astype(np.float64)
    random_state = np.random.RandomState(training.specification.seed)
    estimator = DecisionTreeRegressor(
        max_features=1 / 3 if training.is_regression else "sqrt",
        random_state=random_state,
        **training.hyperparameters,
    )
    for seed in random_state.randint(2**31 - 1, size=training.specification.tree_count).tolist():
        # As in scikit-learn, the sample and the tree each start from the tree's seed.
        random_state.seed(seed)
        sampled_rows = random_state.choice(row_count, sample_size, p=row_probabilities)
        sample_counts = np.bincount(sampled_rows, minlength=row_count)
        random_state.seed(seed)
        estimator.fit(features, targets, sample_counts, check_input=False)
        yield estimator.tree_, sample_counts


def _predict_leaf_means(tree: Any, features: Float32Array) -> Floats:
    return np.asarray(tree.value[:, 0, 0][tree.apply(features)])
