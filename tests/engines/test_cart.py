import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from askless_engines.builtin.tree.bins import bin_predictors
from askless_engines.builtin.tree.estimators import grow_classifier, grow_regressor
from askless_engines.builtin.tree.neighbors import find_nearest_rows
from askless_engines.builtin.tree.smote import oversample_classes
from askless_engines.builtin.tree.structure import LEAF
from askless_engines.stats.metrics import ConfusionMatrix
from tests.reference import reference_responses

BALANCES = ["unweighted", "balanced", "overweighted", "smote"]


def load_complete_scores(name):
    responses = reference_responses(name)
    scores = responses.scoring.get_item_scores(responses.answers)
    return scores[~np.isnan(scores).any(axis=1)]


def sample_rare_cases(row_count=2000, seed=0):
    """Sample cases at a rate of 20% where the first predictor is 3, and 1% elsewhere."""
    rng = np.random.default_rng(seed)
    predictors = rng.integers(4, size=(row_count, 3)).astype(float)
    return predictors, rng.random(row_count) < np.where(predictors[:, 0] == 3, 0.2, 0.01)


def find_best_split_exhaustively(predictors, values, weights):
    """Try every threshold. On 0 and 1, squared error is half of Gini impurity."""

    def compute_impurity(rows):
        return weights[rows] @ (values[rows] - np.average(values[rows], weights=weights[rows])) ** 2

    gains = {}
    for index, column in enumerate(predictors.T):
        unique_values = np.unique(column[~np.isnan(column)])
        for threshold in (unique_values[:-1] + unique_values[1:]) / 2:
            below, above = column < threshold, column > threshold
            if min(below.sum(), above.sum()) >= 7:
                gain = (
                    compute_impurity(below | above)
                    - compute_impurity(below)
                    - compute_impurity(above)
                )
                gains[index, threshold] = round(gain, 9)
    return max(gains, key=gains.get)


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.integers(0, 10**6), st.sampled_from([0, 1, 6]), st.booleans())
def test_splits_match_exhaustive_search(seed, decimals, regression):
    rng = np.random.default_rng(seed)
    predictors = rng.normal(size=(90, 3)).round(decimals)
    values = predictors[:, 0] - predictors[:, 1] + rng.normal(size=90)
    predictors[rng.random(predictors.shape) < 0.1] = np.nan
    if regression:
        weights, tree = np.ones(90), grow_regressor(predictors, values, cp=0)
    else:
        values = values > 0.7
        weights = 1 / np.bincount(values)[values.astype(int)]
        tree = grow_classifier(predictors, values, "balanced", cp=0)

    node_rows, structure = {0: np.ones(90, dtype=bool)}, tree.structure
    for node in np.flatnonzero(structure.predictor != LEAF):
        rows, split = node_rows[node], (structure.predictor[node], structure.threshold[node])
        assert rows.sum() == tree.node_sizes[node] >= 20
        assert split == find_best_split_exhaustively(predictors[rows], values[rows], weights[rows])
        node_rows[structure.below[node]] = rows & (predictors[:, split[0]] < split[1])
        node_rows[structure.above[node]] = rows & (predictors[:, split[0]] > split[1])


@pytest.mark.parametrize(("cp", "nodes"), [(0.49, 3), (0.5, 1)])
def test_cp_is_a_strict_threshold(cp, nodes):
    predictors = np.repeat([[0.0], [1.0]], [80, 20], axis=0)
    cases = np.repeat([False, True, False, True], [75, 5, 5, 15])  # 20 errors become 10
    assert len(grow_classifier(predictors, cases, cp=cp).node_sizes) == nodes


def test_zero_gain_split_is_kept_for_its_subtree():
    predictors = np.repeat([[0.0, 0], [0, 1], [1, 0], [1, 1]], [50, 50, 30, 20], axis=0)
    cases = predictors.all(axis=1)
    assert len(grow_classifier(predictors, cases, max_depth=1).node_sizes) == 1
    assert (grow_classifier(predictors, cases).predict_classes(predictors) == cases).all()


@pytest.mark.parametrize(
    ("cp", "depth", "kappa"), [(0.007, 5, 0.826), (0.0015, 6, 0.854)], ids=["short", "long"]
)
def test_phq9_trees_match_published_kappa(cp, depth, kappa):
    train = load_complete_scores("nhanes/phq9_calibration.csv")
    test = load_complete_scores("nhanes/phq9_validation.csv")[:10_000]
    tree = grow_classifier(train, train.sum(axis=1) >= 5, cp=cp, max_depth=depth)
    matrix = ConfusionMatrix.from_labels(test.sum(axis=1) >= 5, tree.predict_classes(test) == 1)
    assert matrix.kappa == pytest.approx(kappa, abs=0.0005)


def test_pruning_matches_rpart():
    # rpart gives 7 nodes here, where exact cost-complexity pruning gives 13.
    scores = load_complete_scores("banks/tmas50.csv")
    assert (
        len(grow_classifier(scores, scores.sum(axis=1) >= 41, "balanced", cp=0.02).node_sizes) == 7
    )


def test_missing_value_gets_internal_node_rate():
    predictors, cases = sample_rare_cases()
    tree = grow_classifier(predictors, cases, "balanced")
    assert tree.predict_probabilities(np.array([[np.nan, 0, 0]]))[0, 1] == pytest.approx(
        cases.mean()
    )


@pytest.mark.parametrize("balance", BALANCES[1:])
def test_balancing_preserves_true_case_rate(balance):
    predictors, cases = sample_rare_cases()
    has_max_score = predictors[:, 0] == 3
    tree = grow_classifier(predictors, cases, balance, max_depth=1)
    assert not grow_classifier(predictors, cases).predict_classes(predictors).any()
    assert (tree.predict_classes(predictors) == has_max_score).all()
    assert tree.predict_probabilities(predictors[has_max_score])[0, 1] == pytest.approx(
        cases[has_max_score].mean(), abs=0.01
    )


def test_overweighting_halves_the_decision_odds():
    predictors = np.repeat([[0.0], [1.0], [2.0]], 1000, axis=0)
    cases = np.concatenate([np.arange(1000) < count for count in (10, 70, 220)])
    levels = np.array([[0.0], [1.0], [2.0]])
    assert grow_classifier(predictors, cases, "balanced").predict_classes(levels).tolist() == [
        0,
        0,
        1,
    ]
    assert grow_classifier(predictors, cases, "overweighted").predict_classes(levels).tolist() == [
        0,
        1,
        1,
    ]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("balance", BALANCES)
@pytest.mark.parametrize("count", [0, 1, 2, 5])
def test_degenerate_data_gives_valid_tree(balance, count):
    predictors = np.column_stack([sample_rare_cases(60)[0], np.full(60, np.nan), np.ones(60)])
    tree = grow_classifier(predictors, np.arange(60) < count, balance)
    assert tree.node_probabilities[0, 1] == pytest.approx(count / 60)
    assert tree.predict_probabilities(predictors).sum(axis=1) == pytest.approx(1)


def test_smote_interpolates_within_each_class():
    predictors = np.array([[0.0, 0], [1, np.nan], [2, 4], [3, 1], [4, 2], [7, 3], [9, 3]])
    labels = np.array([0, 0, 0, 0, 0, 1, 1])
    binned, classes = oversample_classes(bin_predictors(predictors), labels, seed=0)
    rows = binned.decode_values()
    assert np.bincount(classes).tolist() == [35, 35]
    assert set(rows[classes == 0, 0]) == {0, 1, 2, 3, 4}
    assert set(rows[classes == 1, 0]) == {7, 9}
    assert np.isnan(rows[:, 1]).sum() == 7
    assert len(np.unique(np.nan_to_num(rows), axis=0)) > len(predictors)


@pytest.mark.parametrize(("distinct_count", "row_count"), [(1, 6), (3, 8), (40, 300), (2000, 1200)])
def test_nearest_rows_match_exhaustive_search(distinct_count, row_count):
    rng = np.random.default_rng(0)
    points = rng.normal(size=(distinct_count, 4))[rng.integers(distinct_count, size=row_count)]
    distances = cdist(points, points)
    expected = np.sort(distances, axis=1)[:, 1:6]
    actual = np.take_along_axis(distances, find_nearest_rows(points, 5), axis=1)
    np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_equally_near_rows_are_ordered_by_index():
    points = np.array([[0.0, 0], [1, 0], [0, -1], [-1, 0], [0, 1]])
    assert find_nearest_rows(points, 3)[0].tolist() == [1, 2, 3]


def generate_predictors_with_blanks(rng):
    """Return five-point and continuous predictors, and one with no value."""
    predictors = np.hstack([rng.integers(5, size=(600, 3)), rng.normal(2, size=(600, 2))])
    targets = predictors.sum(axis=1) + rng.normal(size=600)
    predictors[rng.random(predictors.shape) < 0.05] = np.nan
    return np.column_stack([predictors, np.full(600, np.nan)]), targets


def test_binning_preserves_values():
    predictors, _ = generate_predictors_with_blanks(np.random.default_rng(0))
    np.testing.assert_array_equal(bin_predictors(predictors).decode_values(), predictors)


@pytest.mark.parametrize("balance", ["balanced", "smote"])
def test_shared_binning_does_not_leak_other_rows(balance):
    predictors, targets = generate_predictors_with_blanks(np.random.default_rng(1))
    rows = np.flatnonzero(predictors[:, 0] != 2)[:300]
    shared, separate = (
        grow_classifier(each, targets[rows] > 12, balance, cp=0.001)
        for each in (bin_predictors(predictors).take(rows), predictors[rows])
    )
    assert len(shared.node_sizes) > 5
    assert list(shared.structure) == list(separate.structure)


@pytest.mark.parametrize("max_depth", [1, 2, 4])
def test_limited_tree_equals_shallow_tree(max_depth):
    predictors, targets = generate_predictors_with_blanks(np.random.default_rng(2))
    deep = grow_regressor(predictors, targets, cp=0, max_depth=8)
    shallow = grow_regressor(predictors, targets, cp=0, max_depth=max_depth)
    nodes = deep.structure.limit_depth(max_depth).find_terminal_nodes(predictors)
    assert deep.node_means[nodes] == pytest.approx(shallow.predict(predictors))


def test_regression_tree_is_stable_for_large_targets():
    predictors = np.repeat([[0.0], [1.0]], 10, axis=0)
    tree = grow_regressor(predictors, 1e9 + np.arange(20.0))
    assert (tree.predict(np.array([[0.0], [1.0], [np.nan]])) - 1e9).tolist() == [4.5, 14.5, 9.5]


def test_leaf_probability_is_shrunk_by_prior():
    predictors = np.repeat([[0.0], [1.0]], [200, 800], axis=0)
    tree = grow_classifier(predictors, np.arange(1000) >= 980, "balanced")
    assert tree.predict_probabilities(np.zeros((1, 1)))[0, 1] == pytest.approx(0.5 / (200 + 25))
