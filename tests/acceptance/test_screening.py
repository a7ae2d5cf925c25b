"""Session length and error bounds with default settings, on held-out respondents."""

from dataclasses import replace

import pytest

from askless.screeners.builtin import builtin_calibration
from askless_engines.calibration.pipeline import calibrate
from askless_engines.config.request import AutoCalibrationRequest
from askless_engines.evaluation.simulation import simulate
from askless_engines.studies.catalog import run_study
from scripts import validation_figures
from tests.acceptance.screeners import fit_screener, split_complete_rows
from tests.harness import assert_success
from tests.reference import reference_responses

CALIBRATION_FILE = "nhanes/phq9_calibration.csv"
VALIDATION_FILE = "nhanes/phq9_validation.csv"
ENGINES = ["lscat", "curtailment", "tree"]


def meets_error_bounds(result):
    return result["miss_rate"] <= 0.02 and result["false_alarm_rate"] <= 0.005


def simulate_phq9_screener(*cutoffs, **request):
    screener = fit_screener(reference_responses(CALIBRATION_FILE), *cutoffs, **request)
    return validation_figures.run_simulation(screener, reference_responses(VALIDATION_FILE))


@pytest.fixture
def builtin_phq9(admin):
    return {"id": assert_success(admin.get("/v1/screeners/phq9"))["calibration"]}


def test_default_stopping_halves_phq9(admin, upload_reference, run_simulation):
    calibration = admin.run_calibration(upload_reference(CALIBRATION_FILE))
    result = run_simulation(calibration, upload_reference(VALIDATION_FILE))
    assert (calibration["always_ask"], result["exposure"]["phq9"]) == (["phq9"], 1)
    assert result["items"]["mean"] <= 4.3
    assert meets_error_bounds(result)


@pytest.mark.parametrize(
    "request_fields",
    [
        {"target": {"cutoffs": [5]}},
        {"target": {"cutoffs": [5, 10, 15, 20]}, "engine": "lscat"},
        {"target": {"cutoffs": [10]}, "engine": "tree"},
        {"target": {"outcome": "case"}, "engine": "lscat", "stopping": {"max_items": 6}},
    ],
)
def test_fit_screener_matches_calibrate(request_fields):
    """The tests that use `fit_screener` rely on this."""
    training = reference_responses(CALIBRATION_FILE).take(slice(3000))
    is_case = training.answers[:, :2].sum(axis=1) >= 3
    training = replace(training, columns={"case": is_case.astype(float)})
    expected = calibrate(training, AutoCalibrationRequest(**request_fields))
    actual = fit_screener(training, **request_fields)
    assert (actual.model, actual.rule) == (expected.model, expected.rule)


@pytest.mark.parametrize("cutoff", [5, 10, 15, 20])
@pytest.mark.parametrize("engine", ENGINES)
def test_error_bounds_hold_for_every_engine_and_cutoff(engine, cutoff):
    assert meets_error_bounds(simulate_phq9_screener(cutoff, engine=engine))


@pytest.mark.parametrize("engine", ENGINES)
def test_small_sample_gives_longer_sessions_and_note(
    admin, upload_reference, run_simulation, engine
):
    calibration = admin.run_calibration(upload_reference(CALIBRATION_FILE, 0, 300), engine=engine)
    result = run_simulation(calibration, upload_reference(VALIDATION_FILE))
    assert meets_error_bounds(result)
    assert result["items"]["mean"] > 4.3
    assert any("149" in note for note in calibration["notes"])


def test_builtin_phq9_meets_length_and_error_targets(
    upload_reference, run_simulation, builtin_phq9
):
    result = run_simulation(builtin_phq9, upload_reference(VALIDATION_FILE))
    assert result["items"]["mean"] <= 4.7
    assert result["miss_rate"] <= 0.015
    assert result["false_alarm_rate"] == 0


def test_builtin_phq9_meets_miss_rate_in_clinical_subgroup(
    upload_reference, run_simulation, builtin_phq9
):
    """The subgroup is the rows whose `saw_professional` is 1."""
    dataset_id = upload_reference(
        "nhanes/phq9_outcomes.csv", row_filter=lambda cells: cells[11] == "1"
    )
    assert run_simulation(builtin_phq9, dataset_id)["miss_rate"] <= 0.02


def test_tmas50_mean_length_is_within_20_items():
    training, validation = split_complete_rows("banks/tmas50.csv")
    screener = fit_screener(training, 41, engine="lscat")
    result = validation_figures.run_simulation(screener, validation)
    assert result["items"]["mean"] <= 20
    assert meets_error_bounds(result)


def test_simulation_matches_live_sessions(admin, upload_reference, run_simulation, builtin_phq9):
    responses = reference_responses(VALIDATION_FILE).take(slice(300))
    item_ids = responses.instrument.item_ids
    simulation = simulate(builtin_calibration("phq9"), responses)
    lengths = []
    for row, values in enumerate(responses.answers.tolist()):
        session = admin.complete_session(
            admin.start_session(), **dict(zip(item_ids, values, strict=True))
        )
        lengths.append(len(session["responses"]))
        expected_item_ids = [item_ids[index] for index in simulation.get_asked_items(row)]
        assert [each["item"] for each in session["responses"]] == expected_item_ids
        decision = simulation.build_decision(row).model_dump(mode="json")
        pairs = zip(decision.pop("results"), session["decision"]["results"], strict=True)
        for expected, actual in [(decision, session["decision"]), *pairs]:
            expected["probability"] = pytest.approx(expected["probability"])
            assert {key: actual[key] for key in expected} == expected
    study = run_simulation(builtin_phq9, upload_reference(VALIDATION_FILE, 0, 300))
    assert study["items"]["mean"] == pytest.approx(sum(lengths) / 300)


def test_lscat_band_accuracy(admin, upload_reference, run_simulation):
    request = {"engine": "lscat", "stopping": {"certainty": 0.99}, "always_ask": []}
    result = run_simulation(
        admin.run_calibration(upload_reference(CALIBRATION_FILE), [5, 10, 15, 20], **request),
        upload_reference(VALIDATION_FILE),
    )
    assert result["band_accuracy"] >= 0.993
    assert result["items"]["mean"] <= 5.4


@pytest.mark.parametrize("engine", [*ENGINES, "irt"])
def test_error_bounds_hold_at_each_band_cutoff(engine):
    by_cutoff = simulate_phq9_screener(5, 10, 15, 20, engine=engine)["cutoffs"]
    assert [meets_error_bounds(each) for each in by_cutoff] == [True] * 4


@pytest.mark.parametrize("engine", ["lscat", "factor_mixture"])
def test_six_items_predict_suicide_attempt(engine):
    rows = reference_responses("banks/yrbs86.csv")
    training, validation = validation_figures.split_alternate_rows(rows)
    request = {"target": {"outcome": "attempt"}, "stopping": {"certainty": 1, "max_items": 6}}
    screener = fit_screener(training, engine=engine, **request)
    options = {"kind": "simulation", "prevalence": 0.02}
    result = run_study(validation, options, calibration=screener).result
    assert result["auc"] >= 0.825
    assert result["items"]["max"] <= 6
