from dataclasses import replace
from typing import get_args

import numpy as np
import pytest
from joblib import parallel_config
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import mean_absolute_error, r2_score, root_mean_squared_error

from askless_engines.core.arrays import UNASKED
from askless_engines.stats.metrics import ConfusionMatrix, compute_auc
from askless_engines.supervised.base import TrainingData
from askless_engines.supervised.features import FeatureEncoder
from askless_engines.supervised.fitting import fit_method
from askless_engines.supervised.learners import LEARNERS
from askless_engines.supervised.metrics import (
    compute_classification_metrics,
    compute_regression_metrics,
)
from askless_engines.supervised.specification import (
    BASELINES,
    CLASSES_ONLY,
    LABELS,
    MethodName,
    ModelSpecification,
    Selection,
    Validation,
)
from askless_engines.supervised.validation import cross_validate, make_splits
from tests.studies.synthetic import build_plain_table, generate_responses

ITEMS = tuple(f"q{index}" for index in range(6))
PREDICTIVE_METHODS = [method for method in LABELS if method not in BASELINES]


@pytest.fixture(autouse=True)
def _sequential_backend():
    with parallel_config("sequential"):
        yield


def get_case_mask(responses):
    return responses.columns["case"] == 1


def predict_held_out(specification, responses, outcome, **validation):
    splits = make_splits(Validation(**validation), outcome, responses.respondent_indices, 0)
    return cross_validate([specification], responses, outcome, splits)[0]


def sample_noise_columns(rows, column_count, seed=0):
    values = np.random.default_rng(seed).normal(size=(column_count, rows))
    return {f"x{index}": column for index, column in enumerate(values)}


def test_lscat_warm_start_forgets_rows_that_it_no_longer_has():
    responses = generate_responses(400, item_count=30)
    cases = np.random.default_rng(0).random(400) < 0.3
    training = TrainingData(
        ModelSpecification("lscat", responses.instrument.item_ids), responses, cases
    )
    model = LEARNERS["lscat"].fit(training)
    inner_training = replace(training, hyperparameters=model.warm_start).select_rows(np.arange(200))
    inner_model = LEARNERS["lscat"].fit(inner_training)
    held_out = responses.take(slice(200, None))
    assert compute_auc(cases[200:], model.score(held_out)) > 0.8
    assert compute_auc(cases[200:], inner_model.score(held_out)) == pytest.approx(0.5, abs=0.1)


def test_every_method_has_label_and_learner():
    assert list(LABELS) == list(LEARNERS) == list(get_args(MethodName))


@pytest.mark.parametrize("method", PREDICTIVE_METHODS)
def test_classifier_detects_signal_with_missing_answers(method):
    train, test = generate_responses(400), generate_responses(400, seed=1)
    train.answers[::7, 2] = test.answers[::5, 4] = UNASKED
    scores, decisions = fit_method(
        ModelSpecification(method, ITEMS), train, get_case_mask(train)
    ).predict(test)
    assert compute_auc(get_case_mask(test), scores) > 0.82
    assert ConfusionMatrix.from_labels(get_case_mask(test), decisions).kappa > 0.45


@pytest.mark.parametrize("method", [m for m in PREDICTIVE_METHODS if m not in CLASSES_ONLY])
def test_regressor_predicts_in_outcome_units(method):
    train, test = generate_responses(400), generate_responses(400, seed=1)
    fitted = fit_method(ModelSpecification(method, ITEMS), train, train.columns["severity"])
    assert r2_score(test.columns["severity"], fitted.score(test)) > 0.6


@pytest.mark.parametrize("method", LABELS)
def test_random_outcome_gives_chance_performance(method):
    responses = generate_responses(800)
    shuffled = np.random.default_rng(0).random(800) < 0.15
    predictions = predict_held_out(
        ModelSpecification(method, ITEMS, tree_count=30), responses, shuffled, folds=3
    )
    assert compute_auc(shuffled, predictions.scores) == pytest.approx(0.5, abs=0.09)
    assert ConfusionMatrix.from_labels(shuffled, predictions.decisions).kappa == pytest.approx(
        0, abs=0.09
    )


@pytest.mark.parametrize("cases", [0, 1, 2, 5])
@pytest.mark.parametrize("method", LABELS)
def test_few_cases_give_finite_scores(method, cases):
    responses = generate_responses(30)
    specification = ModelSpecification(method, ITEMS, cut="youden", tree_count=10)
    scores = fit_method(specification, responses, np.arange(30) < cases).score(responses)
    assert np.isfinite(scores).all()


@pytest.mark.parametrize("method", [m for m in LABELS if m != "random"])
def test_prediction_is_independent_of_batch(method):
    train, test = generate_responses(120), generate_responses(40, seed=1)
    test.answers[::3, 1] = UNASKED
    fitted = fit_method(
        ModelSpecification(method, ITEMS, tree_count=10), train, get_case_mask(train)
    )
    assert fitted.score(test.take(slice(4))) == pytest.approx(fitted.score(test)[:4], abs=1e-6)


def test_held_out_labels_do_not_affect_predictions():
    responses = generate_responses(90)
    cases = get_case_mask(responses)
    (split,) = make_splits(Validation(scheme="holdout"), cases, responses.respondent_indices, 0)
    flipped = cases.copy()
    flipped[split.test] ^= True
    wrapper = Selection(method="wrapper", count=3)
    specification = ModelSpecification("knn", ITEMS, cut="youden", tune=True, selection=wrapper)
    original, with_flipped_labels = (
        cross_validate([specification], responses, y, [split])[0] for y in (cases, flipped)
    )
    assert (original.scores.tolist(), original.choices) == (
        with_flipped_labels.scores.tolist(),
        with_flipped_labels.choices,
    )
    assert original.decisions.tolist() == with_flipped_labels.decisions.tolist()


def test_feature_selection_does_not_leak():
    """Selecting ten predictors before splitting would give an AUC above 0.8."""
    columns, cases = sample_noise_columns(100, 400), np.arange(100) % 2 == 0
    specification = ModelSpecification(
        "logistic", tuple(columns), selection=Selection(method="filter")
    )
    assert (
        compute_auc(
            cases, predict_held_out(specification, build_plain_table(**columns), cases).scores
        )
        < 0.65
    )


@pytest.mark.parametrize("scheme", ["k_fold", "holdout", "leave_one_out"])
def test_repeated_rows_do_not_leak(scheme):
    respondent_indices = np.repeat(np.arange(150), 4)
    columns = {
        name: column[respondent_indices] for name, column in sample_noise_columns(150, 4).items()
    }
    table, cases = build_plain_table(respondent_indices, **columns), respondent_indices % 2 == 0
    predictions = predict_held_out(
        ModelSpecification("knn", tuple(columns)), table, cases, scheme=scheme
    )
    assert (predictions.decisions == cases[predictions.rows]).mean() < 0.7


@pytest.mark.parametrize("method", ["majority", "tree", "relaxed_lasso"])
def test_leave_one_out_does_not_leak_prevalence(method):
    cases = np.arange(14) < 4
    table = build_plain_table(x=np.arange(14) % 2)
    predictions = predict_held_out(
        ModelSpecification(method, ("x",)), table, cases, scheme="leave_one_out"
    )
    assert compute_auc(cases, predictions.scores) == 0.5


def test_wrapper_skips_redundant_predictor():
    columns = sample_noise_columns(300, 8)
    cases = 2 * columns["x3"] + columns["x5"] > 0
    table = build_plain_table(**columns, copy=columns["x3"])

    def select_predictors(method):
        specification = ModelSpecification(
            "logistic", tuple(table.columns), selection=Selection(method=method, count=2)
        )
        return set(fit_method(specification, table, cases).choices.predictors)

    assert select_predictors("filter") == {"x3", "copy"}
    assert "x5" in select_predictors("wrapper")


def test_tuning_increases_neighbors_for_noisy_outcome():
    columns = sample_noise_columns(600, 2)
    cases = columns["x0"] + 2 * columns.pop("x1") > 0
    fitted = fit_method(
        ModelSpecification("knn", ("x0",), tune=True), build_plain_table(**columns), cases
    )
    assert fitted.choices.hyperparameters["neighbours"] > 5


def test_forest_matches_scikit_learn():
    columns = sample_noise_columns(200, 5)
    features = np.column_stack(list(columns.values()))
    cases, table = features[:, :3].sum(axis=1) > 1, build_plain_table(**columns)
    specification = ModelSpecification("forest", tuple(columns), standardize=(), seed=3)
    actual = fit_method(specification, table.take(slice(100)), cases[:100]).score(table)
    reference = RandomForestClassifier(class_weight="balanced", random_state=3)
    expected = reference.fit(features[:100], cases[:100]).predict_proba(features)[:, 1]
    # Rounding breaks a few ties between equal splits differently.
    assert np.abs(actual - expected).mean() < 0.01


@pytest.mark.parametrize("copies", [1, 3, 12])
def test_forest_cut_uses_out_of_bag_respondents(copies):
    """In-bag scores separate the classes perfectly, which would put the cut near 0.5."""
    columns = sample_noise_columns(400, 6)
    cases = columns["x0"] + 1.5 * columns.pop("x5") > 2.3
    respondent_indices = np.repeat(np.arange(400), copies)
    table = replace(
        build_plain_table(**columns).take(respondent_indices), respondents=respondent_indices
    )
    specification = ModelSpecification(
        "forest", tuple(columns), cut="youden", balance=False, tree_count=60
    )
    assert fit_method(specification, table, cases[respondent_indices]).cut < 0.25


def test_balanced_sampling_cut_with_rare_cases():
    columns, test_columns = sample_noise_columns(1000, 3), sample_noise_columns(2000, 3, seed=1)
    specification = ModelSpecification("forest", tuple(columns), cut="youden", tree_count=40)
    fitted = fit_method(specification, build_plain_table(**columns), columns["x0"] > 1.9)
    table = ConfusionMatrix.from_labels(
        test_columns["x0"] > 1.9, fitted.predict(build_plain_table(**test_columns)).decisions
    )
    assert min(table.compute_rates()["sensitivity"], table.compute_rates()["specificity"]) > 0.9


def test_relaxed_lasso_recovers_unshrunk_coefficients():
    columns = sample_noise_columns(60, 6)
    fitted = fit_method(
        ModelSpecification("relaxed_lasso", tuple(columns)),
        build_plain_table(**columns),
        3 * columns["x2"] + 1,
    )
    test_columns = sample_noise_columns(10, 6, seed=1)
    assert fitted.score(build_plain_table(**test_columns)) == pytest.approx(
        3 * test_columns["x2"] + 1
    )


def test_sum_score_respects_reversed_and_unscored_items():
    responses = generate_responses(200, q4={"reverse": True}, q5={"scored": False})
    answers = responses.answers
    fitted = fit_method(ModelSpecification("sum_score", ITEMS), responses, get_case_mask(responses))
    assert fitted.score(responses) == pytest.approx(answers[:, :4].sum(axis=1) + 3 - answers[:, 4])


def test_sum_score_detects_negative_association():
    responses = generate_responses(200)
    non_cases = ~get_case_mask(responses)
    assert (
        compute_auc(
            non_cases,
            fit_method(ModelSpecification("sum_score", ITEMS), responses, non_cases).score(
                responses
            ),
        )
        > 0.9
    )


def test_irt_score_drops_diverged_item():
    responses = generate_responses(1500)
    responses.answers[:, 3] = np.random.default_rng(5).choice(4, 1500, p=[0.85, 0.05, 0.05, 0.05])
    fitted = fit_method(ModelSpecification("irt_score", ITEMS), responses, get_case_mask(responses))
    changed = replace(responses, answers=responses.answers.copy())
    changed.answers[:, 3] = 0
    assert fitted.choices.dropped == ("q3",)
    assert fitted.score(changed) == pytest.approx(fitted.score(responses))


def test_encoder_uses_training_statistics():
    train = build_plain_table(
        age=[10, 30, np.nan], male=[0, 1, 1], site=["North", "north", "South"]
    )
    test = build_plain_table(age=[np.nan, 120], male=[1, np.nan], site=["SOUTH", "West"])
    features = FeatureEncoder.fit(train, ("age", "male", "site"), standardize=None).transform(test)
    std = np.std([10, 30, 20])
    assert features == pytest.approx(np.array([[0, 1, 0, 1], [100 / std, 2 / 3, 0, 0]]))


def test_regression_metrics_match_scikit_learn():
    targets, error = sample_noise_columns(50, 2).values()
    metrics = compute_regression_metrics(targets, targets + error, np.arange(50))
    expected = {"mae": mean_absolute_error, "rmse": root_mean_squared_error, "r_squared": r2_score}
    for name, metric in expected.items():
        low, high = metrics.intervals[name]
        assert low < getattr(metrics, name) == pytest.approx(metric(targets, targets + error))
        assert getattr(metrics, name) < high


def test_repeated_rows_do_not_narrow_intervals():
    scores, noise = sample_noise_columns(40, 2).values()
    targets, repeated_rows = scores + noise > 0, np.repeat(np.arange(40), 2)
    expected = compute_classification_metrics(targets, scores, scores > 0, np.arange(40))
    assert (
        compute_classification_metrics(
            targets[repeated_rows], scores[repeated_rows], scores[repeated_rows] > 0, repeated_rows
        )
        == expected
    )
