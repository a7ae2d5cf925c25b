import json
from dataclasses import replace

import numpy as np
import pytest

from askless_engines.builtin.tree.structure import TreeNode, TreeStructure
from askless_engines.calibration.pipeline import calibrate
from askless_engines.config.request import CalibrationRequest
from askless_engines.core.arrays import UNASKED
from askless_engines.core.errors import InputError
from askless_engines.data.instrument import EMPTY_INSTRUMENT
from askless_engines.data.responses import Responses
from askless_engines.drawing import to_svg
from askless_engines.runtime.stepper import Stepper
from askless_engines.studies.trees.designs import compute_unit_scores, count_path_items
from askless_engines.studies.trees.options import TreesOptions
from askless_engines.studies.trees.stability import collect_splits
from askless_engines.studies.trees.study import run
from tests.reference import build_numbered_instrument

ITEM_IDS = [f"q{number}" for number in range(9)]
INSTRUMENT = build_numbered_instrument(
    dict.fromkeys(ITEM_IDS, range(4)),
    **{name: {"scale": f"S{index // 3}"} for index, name in enumerate(ITEM_IDS)},
)
TREE_METHODS = ["tree", "tree_balanced", "tree_overweighted", "tree_smote"]


def generate_dataset(rows=1200):
    """Generate `risk` from q0 alone and `noise` at random, with 2% of the answers missing."""
    rng = np.random.default_rng(0)
    answers = rng.integers(4, size=(rows, len(ITEM_IDS))).astype(np.int8)
    risk = rng.random(rows) < np.where(answers[:, 0] == 3, 0.3, 0.005)
    answers[rng.random(answers.shape) < 0.02] = UNASKED
    noise = np.where(np.arange(rows) < 10, np.nan, rng.permutation(risk))
    return Responses(INSTRUMENT, answers, {"risk": risk.astype(float), "noise": noise})


def build_fast_options(**options):
    return TreesOptions(**{"resamples": 4, "forest_size": 20, "folds": 3} | options)


@pytest.fixture(scope="module")
def progress_values():
    return []


@pytest.fixture(scope="module")
def report(progress_values):
    return run(
        generate_dataset(),
        build_fast_options(outcome=["risk", "noise"], cp=0.03),
        progress_values.append,
    )


def test_compares_eight_trees_and_five_benchmarks(report):
    crossed = [*TREE_METHODS, "forest", "balanced_forest"]
    expected = {*crossed, *(f"{name}_scales" for name in crossed), "irt_score"}
    assert set(report.result["methods"]) == expected


@pytest.mark.parametrize("name", TREE_METHODS[1:])
def test_class_balancing_increases_sensitivity(report, name):
    methods = report.result["methods"]
    assert methods["tree"]["sensitivity"] < 0.3 < 0.8 < methods[name]["sensitivity"]
    assert methods[name]["items"]["mean"] < 2 < methods[f"{name}_scales"]["items"]["mean"]


def test_shuffled_outcome_is_at_chance_without_recommendation(report):
    noise = report.result["outcomes"]["noise"]
    for metrics in noise["methods"].values():
        assert metrics["auc"] == pytest.approx(0.5, abs=0.09)
        assert metrics["sensitivity"] + metrics["specificity"] == pytest.approx(1, abs=0.15)
    assert "recommendation" not in noise
    assert noise["blank_outcomes"] == 10


def test_smote_tree_is_stable_only_with_signal(report):
    risk, noise = (
        outcome["stability"]["tree_smote"] for outcome in report.result["outcomes"].values()
    )
    assert risk["use"]["q0"] == 1
    assert risk["altered"] < 0.3 < 0.6 < noise["altered"]
    assert noise["agreement"] < 0.5 < 0.9 < risk["agreement"]


def test_recommendation_reproduces_reported_performance(report):
    recommendation = report.result["recommendation"]
    calibration = calibrate(generate_dataset(), CalibrationRequest(**recommendation["request"]))
    step = Stepper(calibration).step_one
    assert step((UNASKED,) * 9).item == 0
    assert step((3, *[1] * 8)).decision.result == "eligible"
    assert calibration.performance.model_dump(mode="json") == recommendation["performance"]


def test_no_recommendation_when_calibrated_tree_has_no_split():
    """Only the 11 cases answer 3. A leaf takes 7 rows, and the screener's half has 5 or 6."""
    cases, answers = np.arange(100) < 11, np.zeros((100, 9), dtype=np.int8)
    answers[cases, 0] = 3
    responses = Responses(INSTRUMENT, answers, {"risk": cases.astype(float)})
    report = run(responses, build_fast_options(outcome="risk", benchmarks=False, folds=10))
    assert report.result["methods"]["tree_balanced"]["auc"] > 0.7
    assert "recommendation" not in report.result


def test_report_is_json_serializable_and_renders(report, progress_values):
    assert json.loads(json.dumps(report.result, allow_nan=False))["outcome"] == "risk"
    assert ">q0<" in to_svg(report.figures["tree_of_items"])
    assert {"kappa", "kappa_2", "tree_of_scales", "regression_tree"} <= set(report.figures)
    assert progress_values == pytest.approx(sorted(progress_values))
    assert progress_values[-1] == pytest.approx(1)


def test_regression_error_decreases_with_depth():
    regression = run(generate_dataset(), build_fast_options(max_depth=4)).result["regression"]
    trees = [tree for tree in regression["trees"] if tree["unit"] == "scales"]
    errors = [tree["rmse"] for tree in trees]
    assert errors == sorted(errors, reverse=True)
    assert errors[-1] < 0.6 * regression["score_sd"]
    assert [trees[0]["items"]["mean"], trees[-1]["items"]["max"]] == [3, 9]


@pytest.mark.parametrize("count", [1, 2, 5])
def test_very_few_cases_produce_a_warning(count):
    responses = replace(
        generate_dataset(100), columns={"rare": (np.arange(100) < count).astype(float)}
    )
    report = run(responses, build_fast_options(outcome="rare"))
    assert report.result["cases"] == count
    assert any("rough" in line for line in report.summary)


def test_repeated_rows_do_not_leak_across_folds():
    rows = np.tile(np.arange(10, 310), 8)
    repeated = replace(generate_dataset().take(rows), respondents=rows.astype(str).astype(object))
    options = build_fast_options(outcome="noise", benchmarks=False, resamples=0)
    assert run(repeated, options).result["methods"]["tree_balanced"]["auc"] < 0.6


def test_same_seed_gives_same_report():
    options = build_fast_options(outcome="risk", benchmarks=False, resamples=1)
    assert run(generate_dataset(300), options) == run(generate_dataset(300), options)


def test_path_length_counts_distinct_answered_items():
    structure = TreeStructure.from_nodes(
        [
            TreeNode(0, 50, 1, 2),
            TreeNode(),
            TreeNode(0, 80, 3, 4),
            TreeNode(),
            TreeNode(1, 50, 5, 6),
        ]
        + [TreeNode()] * 2
    )
    answers = np.zeros((4, 9), dtype=np.int8)
    answers[:, 0] = [0, 2, 3, UNASKED]
    responses = Responses(INSTRUMENT, answers)
    final_nodes = structure.find_terminal_nodes(compute_unit_scores(responses, "items"))
    assert count_path_items(structure, responses, "items", final_nodes).tolist() == [1, 1, 2, 0]
    assert collect_splits(structure) == {("", 0), ("a", 0), ("aa", 1)}


@pytest.mark.parametrize(
    ("responses", "options", "code"),
    [
        (generate_dataset(30), build_fast_options(outcome="risk"), "too_few_rows"),
        (generate_dataset(30), build_fast_options(), "too_few_rows"),
        (generate_dataset(), build_fast_options(outcome="absent"), "unknown_column"),
        (
            Responses(EMPTY_INSTRUMENT, np.zeros((50, 0), np.int8)),
            build_fast_options(),
            "instrument_required",
        ),
        (
            Responses(INSTRUMENT, np.zeros((10**6, 9), np.int8)),
            build_fast_options(outcome=["a", "b"], resamples=200),
            "study_too_large",
        ),
    ],
)
def test_invalid_input_raises_error_code(responses, options, code):
    with pytest.raises(InputError) as error:
        run(responses, options)
    assert error.value.code == code
