import json
from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest

from askless_engines.calibration.pipeline import calibrate
from askless_engines.config.request import CalibrationRequest, Target
from askless_engines.core.errors import InputError
from askless_engines.drawing import to_svg
from askless_engines.evaluation.simulation import simulate
from askless_engines.evaluation.targets import measure_performance
from askless_engines.registry import engine_names
from askless_engines.runtime.calibration import find_skippable_alerts
from askless_engines.studies.engines import fit_cache
from askless_engines.studies.engines.benchmarks import iter_fixed_forms
from askless_engines.studies.engines.options import EnginesOptions
from askless_engines.studies.engines.results import TradeoffPoint
from askless_engines.studies.engines.samples import build_samples
from askless_engines.studies.engines.study import run
from askless_engines.studies.engines.targets import get_comparison_strategy
from askless_engines.studies.engines.tradeoff import interpolate_error, interpolate_length
from tests.studies.synthetic import build_plain_table, generate_responses

ALERTING = {"q5": {"alert_values": [3]}}
TRAIN, TEST = generate_responses(1500, **ALERTING), generate_responses(700, seed=1, **ALERTING)
CUTOFF, OUTCOME = {"cutoffs": [10]}, {"outcome": "case"}
TEST_LABELS = TEST.answers.sum(axis=1, keepdims=True) >= 10


def run_engines(responses=TRAIN, validation=TEST, target=CUTOFF, **options):
    return run(responses, EnginesOptions(target=target, **options), validation=validation)


def calibrate_and_simulate(request):
    calibration = calibrate(TRAIN, request)
    return calibration, measure_performance(
        simulate(calibration, TEST).results, TEST_LABELS, request.target
    ).model_dump(mode="json")


@pytest.fixture(scope="module")
def report():
    return run_engines(always_ask=[], mean_items=3)


def test_compares_every_engine_and_renders_figures(report):
    result = json.loads(json.dumps(report.result, allow_nan=False))
    assert tuple(result["engines"]) == engine_names()
    assert result["respondents"] == {"calibration": 1500, "validation": 700}
    assert all("<svg" in to_svg(figure) for figure in report.figures.values())
    for engine in result["engines"].values():
        assert sum(group["respondents"] for group in engine["by_score"]) == 700
        assert list(engine["items_for_error"]) == ["0.1", "0.05", "0.02", "0.01", "0.005"]


@pytest.mark.parametrize("engine", ["lscat", "curtailment", "tree"])
def test_engine_performance_matches_calibration_at_same_length(report, engine):
    request = CalibrationRequest(
        engine=engine, target=CUTOFF, stopping={"mean_items": 3}, always_ask=[]
    )
    actual, expected = report.result["engines"][engine], calibrate_and_simulate(request)[1]
    assert (actual["items"], actual["kappa"]) == (expected["items"], expected["kappa"])
    assert actual["error"] == pytest.approx(1 - expected["accuracy"])


def test_recommendation_has_error_bounds_and_alerting_items(report):
    request = CalibrationRequest(**report.result["recommendation"]["request"])
    calibration, expected = calibrate_and_simulate(request)
    assert calibration.request.stopping.max_miss_rate == 0.02
    assert find_skippable_alerts(calibration) == ()
    reported = report.result["engines"][request.engine]["default_stopping"]
    assert (reported["items"], reported["miss_rate"]) == (expected["items"], expected["miss_rate"])


@pytest.mark.parametrize(
    ("engine", "target", "options"),
    [("curtailment", CUTOFF, {}), ("lscat", OUTCOME, {"classes": 1})],
)
def test_reusing_replays_does_not_change_report(monkeypatch, engine, target, options):
    arguments = {"responses": TRAIN.take(slice(300)), "target": target, "engines": [engine]}
    arguments["options"] = {engine: options}
    actual = run_engines(**arguments)
    monkeypatch.setattr(fit_cache, "_MAX_RETAINED_CELLS", 0)
    assert actual == run_engines(**arguments)


def test_adaptive_error_is_below_fixed_form_and_base_rate(report):
    short, base_rate = report.result["benchmarks"].values()
    rate = TEST_LABELS.mean()
    assert len(short["form"]) == 3
    assert base_rate["error"] == pytest.approx(2 * rate * (1 - rate))
    assert report.result["engines"]["lscat"]["error"] < short["error"] < base_rate["error"]


def test_engine_that_violates_bounds_on_validation_is_not_recommended():
    unrelated = replace(TEST, answers=np.random.default_rng(0).permuted(TEST.answers, axis=0))
    report = run_engines(validation=unrelated, engines=["curtailment", "fixed"])
    assert report.result["recommendation"]["request"]["engine"] == "fixed"
    assert any(line.startswith("Ruled out") and "Curtailment" in line for line in report.summary)


def test_no_recommendation_for_shuffled_outcome():
    shuffled = {"case": np.random.default_rng(0).permutation(TRAIN.columns["case"])}
    report = run_engines(
        replace(TRAIN, columns=shuffled).take(slice(400)), None, {"outcome": "case"}
    )
    assert "recommendation" not in report.result


def test_outcome_uses_balanced_error():
    result = run_engines(TRAIN.take(slice(600)), target={"outcome": "case"}).result
    lscat = result["engines"]["lscat"]
    assert list(result["engines"]) == ["lscat", "factor_mixture", "tree"]
    assert lscat["error"] == pytest.approx((lscat["miss_rate"] + lscat["false_alarm_rate"]) / 2)
    assert lscat["error"] < 0.2
    assert result["recommendation"]["request"]["always_ask"] == ["q5"]


def test_multiple_cutoffs_use_band_error():
    result = run_engines(target={"cutoffs": [5, 10]}, engines=["curtailment"]).result
    for screener in (result["engines"]["curtailment"], *result["benchmarks"].values()):
        assert screener["error"] == pytest.approx(1 - screener["band_accuracy"])
    assert "q5" in result["benchmarks"]["short_form"]["form"]


def test_holdout_split_groups_rows_by_respondent():
    respondents = np.repeat(np.arange(300), 2)
    samples = build_samples(
        replace(TRAIN.take(respondents), respondents=respondents), None, Target(**CUTOFF), 0
    )
    assert (len(samples.train), len(samples.test)) == (400, 100)
    assert set(samples.train.respondents).isdisjoint(samples.test.respondents)


def test_forward_selection_finds_best_fixed_form():
    train = generate_responses(3000)
    labels = train.columns["case"][:, None] == 1
    strategy = get_comparison_strategy(Target(outcome="case"))
    forms = list(iter_fixed_forms(train, labels, train, [], strategy))

    def compute_correlation(items):
        return np.corrcoef(train.answers[:, items].sum(axis=1), labels[:, 0])[0, 1]

    assert set(forms[2].items) == set(max(combinations(range(6), 3), key=compute_correlation))


def test_tradeoff_curve_is_interpolated():
    curve = [
        TradeoffPoint(items=items, error=error, miss_rate=0, false_alarm_rate=0)
        for items, error in [(2, 0.08), (4, 0.04), (8, 0.008)]
    ]
    expected = {0.1: 2, 0.05: 3.5, 0.02: 6.5, 0.01: 7.75, 0.005: None}
    actual = {level: interpolate_length(curve, level) for level in expected}
    assert actual == pytest.approx(expected)
    assert interpolate_error(curve, 3) == pytest.approx(0.06)
    assert interpolate_error(curve, 1) is None


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        ({"validation": TRAIN}, "validation_is_calibration"),
        ({"validation": generate_responses(100, item_count=7)}, "instrument_mismatch"),
        ({"validation": TEST.take(slice(20))}, "too_few_rows"),
        ({"validation": TEST.take(~TEST_LABELS[:, 0])}, "target_has_one_class"),
        ({"responses": TRAIN.take(slice(90)), "validation": None}, "too_few_rows"),
        ({"responses": TRAIN.take(slice(40))}, "too_few_rows"),
        ({"responses": build_plain_table(x=[1, 2]), "validation": None}, "instrument_required"),
        ({"target": {"cutoffs": [19]}}, "cutoff_out_of_range"),
        ({"engines": ["oracle"]}, "unknown_engine"),
        ({"engines": ["curtailment"], "target": {"outcome": "case"}}, "unsupported_target"),
        ({"options": {"tre": {"cp": 0}}}, "invalid_options"),
        ({"always_ask": ["q0", "q1"], "mean_items": 1}, "too_few_items"),
    ],
)
def test_invalid_input_raises_error_code(arguments, code):
    with pytest.raises(InputError) as error:
        run_engines(**arguments)
    assert error.value.code == code
