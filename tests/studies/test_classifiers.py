import json
from dataclasses import replace

import numpy as np
import pytest
from joblib import parallel_config

from askless_engines.core.errors import InputError
from askless_engines.drawing import to_svg
from askless_engines.studies.classifiers.options import ClassifiersOptions
from askless_engines.studies.classifiers.study import run
from askless_engines.supervised.specification import CLASSES_ONLY, LABELS
from tests.reference import reference_responses
from tests.studies.synthetic import build_plain_table, generate_responses

RNG = np.random.default_rng(0)
X, NOISE = RNG.normal(size=(2, 120))
CASE = X + NOISE > 0


def run_classifiers(responses, outcome="case", methods=("logistic",), **options):
    return run(responses, ClassifiersOptions(outcome=outcome, methods=methods, **options))


def test_reproduces_untuned_tutorial_metrics():
    published = {
        "random": (0.574, 0),
        "majority": (0.692, 0),
        "svc": (0.654, 0.264),
        "knn": (0.615, -0.048),
        "logistic": (0.731, 0.428),
        "sgd": (0.692, 0.278),  # the tutorial's .325 needs scaling before the folds
        "forest": (0.808, 0.564),  # as scikit-learn draws from version 1.9
    }
    methods = run_classifiers(
        reference_responses("banks/parent_training.csv"),
        "improvement",
        tuple(published),
        validation={"scheme": "leave_one_out"},
        standardize=("social_functioning", "parental_use"),
        seed=48151,
    ).result["methods"]
    actual = {name: (round(m["accuracy"], 3), round(m["kappa"], 3)) for name, m in methods.items()}
    assert actual == published


def test_default_study_runs_every_method():
    progress_values = []
    report = run(
        generate_responses(150), ClassifiersOptions(outcome="case"), progress_values.append
    )
    assert list(json.loads(json.dumps(report.result, allow_nan=False))["methods"]) == list(LABELS)
    for metrics in report.result["methods"].values():
        for name in ("accuracy", "kappa", "sensitivity", "specificity", "auc"):
            low, high = metrics["intervals"][name]
            assert low <= metrics[name] <= high
    assert report.tables["methods"].rows[0][1] == LABELS[report.result["best"]]
    assert all("<svg" in to_svg(figure) for figure in report.figures.values())
    assert progress_values == sorted(progress_values)
    assert progress_values[-1] == 1


def test_parallel_and_sequential_reports_are_equal():
    options = {"outcome": "case", "methods": ("forest", "sgd", "tree_smote")}
    with parallel_config("loky", inner_max_num_threads=1):
        parallel_report = run_classifiers(generate_responses(80), **options)
    assert parallel_report == run_classifiers(generate_responses(80), **options)


def test_kept_column_is_a_predictor_only_when_named():
    responses = generate_responses(150)
    default, named = run_classifiers(responses), run_classifiers(responses, covariates=["severity"])
    assert default.result["predictors"] == list(responses.instrument.item_ids)
    assert list(default.result["left_out"]) == ["severity"]
    assert named.result["predictors"][-1] == "severity"
    assert named.summary[0].startswith("Column severity alone predicts case almost perfectly")


def test_identifier_columns_are_excluded():
    table = build_plain_table(
        record=np.arange(1000, 1360, 3),
        name=[f"person {row}" for row in range(120)],
        empty=np.full(120, np.nan),
        x=X,
        case=np.arange(120) < 40,
    )
    report = run_classifiers(table)
    assert report.result["predictors"] == ["x"]
    assert report.summary[0].startswith("No method clearly predicts case")


def test_leaking_column_is_a_predictor_only_when_named():
    table = build_plain_table(x=X, referred=CASE, case=CASE)
    assert run_classifiers(table).result["left_out"] == {"referred": "all but repeats case"}
    assert run_classifiers(table, covariates=["referred"]).result["methods"]["logistic"]["auc"] == 1


def test_supports_text_predictors_and_outcomes():
    table = build_plain_table(
        site=np.where(X > 0, "North", "South").tolist(), case=np.where(CASE, "Yes", "no").tolist()
    )
    accuracy = run_classifiers(table, positive="yes").result["methods"]["logistic"]["accuracy"]
    assert accuracy == pytest.approx(((X > 0) == CASE).mean())


def test_multiple_outcomes_are_not_predictors_and_use_their_own_rows():
    table = build_plain_table(
        x=X, case=CASE, amount=np.where(np.arange(120) < 20, np.nan, X + NOISE)
    )
    report = run_classifiers(table, ("case", "amount"), ("logistic", "tree_smote"))
    case, amount = report.result["outcomes"].values()
    assert report.result["predictors"] == ["x"]
    assert report.result["methods"] == case["methods"]
    assert (case["task"], case["rows"], case["blank_outcomes"]) == ("classification", 120, 0)
    assert (amount["task"], amount["rows"], amount["blank_outcomes"]) == ("regression", 100, 20)
    assert amount["methods"]["logistic"]["rmse"] == pytest.approx(NOISE[20:].std(), abs=0.1)
    assert list(amount["skipped"]) == ["tree_smote"]
    assert {"methods", "regression"} <= set(report.tables)


def test_default_regression_skips_classification_methods():
    result = run_classifiers(generate_responses(80), "severity", methods=None).result
    assert set(result["methods"]) == set(LABELS) - CLASSES_ONLY
    assert result["methods"][result["best"]]["mae"] < 0.6 * result["methods"]["majority"]["mae"]


def test_reports_selection_and_tuning_frequencies():
    table = build_plain_table(x=X, other=RNG.normal(size=120), case=CASE)
    report = run_classifiers(table, tune=True, selection={"method": "filter", "count": 1})
    metrics = report.result["methods"]["logistic"]
    assert metrics["selected"] == {"x": 1}
    assert sum(metrics["tuned"].values()) == pytest.approx(1)


@pytest.mark.parametrize("scheme", ["k_fold", "holdout", "leave_one_out"])
def test_single_case_produces_a_warning(scheme):
    responses = replace(
        generate_responses(14), columns={"case": (np.arange(14) == 3).astype(float)}
    )
    methods = ("random", "sum_score", "relaxed_lasso", "knn", "tree_smote")
    report = run_classifiers(responses, methods=methods, validation={"scheme": scheme}, tune=True)
    assert json.dumps(report.result, allow_nan=False)
    assert any("has only 1 row" in line for line in report.summary)


LARGE_COLUMN = np.arange(20_001) % 7


@pytest.mark.parametrize(
    ("columns", "options", "code"),
    [
        ({"x": X}, {}, "unknown_column"),
        ({"case": CASE}, {}, "no_predictors"),
        ({"x": X, "case": CASE}, {"predictors": ["x", "case"]}, "outcome_as_predictor"),
        ({"x": X, "case": CASE}, {"predictors": ["y"]}, "unknown_column"),
        ({"x": X, "case": CASE}, {"standardize": ["y"]}, "not_a_predictor"),
        ({"x": X, "case": CASE}, {"methods": ["sum_score"]}, "unsuited_method"),
        ({"x": X, "case": NOISE}, {"methods": ["logistic", "random"]}, "unsuited_method"),
        ({"x": X, "case": np.where(X > 2, 9, CASE)}, {}, "ambiguous_outcome"),
        ({"x": X, "case": CASE + 2}, {}, "outcome_has_one_class"),
        ({"x": X, "case": ["a", "b"] * 60}, {"task": "regression"}, "outcome_not_an_amount"),
        ({"x": X[:9], "case": CASE[:9]}, {}, "too_few_rows"),
        ({"x": list(map(str, X)), "case": CASE}, {"predictors": ["x"]}, "too_many_categories"),
        ({"x": LARGE_COLUMN, "case": LARGE_COLUMN % 2}, {"methods": ["svc"]}, "unsuited_method"),
        (
            {"x": LARGE_COLUMN, "case": LARGE_COLUMN % 2},
            {"validation": {"scheme": "leave_one_out"}},
            "study_too_large",
        ),
        (
            {"x": LARGE_COLUMN[:1000], "case": LARGE_COLUMN[:1000] % 2},
            {"validation": {"scheme": "leave_one_out"}, "methods": None, "tune": True},
            "study_too_large",
        ),
    ],
)
def test_invalid_input_raises_error_code(columns, options, code):
    with pytest.raises(InputError) as error:
        run_classifiers(build_plain_table(**columns), **options)
    assert error.value.code == code
