"""The documented accuracy of estimates, and agreement with published traces, mirt and mirtCAT."""

import numpy as np
import pandas as pd
import pytest

from askless_engines.evaluation.simulation import simulate
from askless_engines.runtime.calibration import Calibration
from tests.engines.latent.mirt_values import MIRT_VALUES, load_case_responses
from tests.harness import assert_success
from tests.reference import (
    build_numbered_instrument,
    get_reference_path,
    read_graded_parameters,
    reference_responses,
)

CALIBRATION_FILE = "nhanes/phq9_calibration.csv"
VALIDATION_FILE = "nhanes/phq9_validation.csv"
PROMIS_FILE = "banks/promis28.csv"
USUAL_STOPPING = {"max_standard_error": 0.3, "min_items": 4, "max_items": 12}
# From benchmarks/mirtcat_theta.R. By complete row: the item indices, theta and its standard error.
MIRTCAT_SESSIONS = {
    "fisher": {
        0: ([14, 18, 6, 11, 16, 27], -0.570836, 0.267729),
        150: ([14, 18, 6, 11, 16, 24], -0.851114, 0.331242),
        250: ([14, 18, 9, 2, 1, 0], 0.333519, 0.199071),
        300: ([14, 20, 0, 9, 2, 1], 0.414804, 0.206101),
        400: ([14, 20, 0, 2, 1, 9], 1.703936, 0.182794),
        500: ([14, 9, 18, 16, 1, 6], -0.193292, 0.232739),
    },
    "posterior_weighted_information": {
        150: ([14, 18, 6, 11, 16, 27], -0.835726, 0.328118),
        450: ([14, 18, 6, 11, 24, 16], -0.667767, 0.286182),
        500: ([14, 9, 18, 16, 6, 11], -0.262311, 0.234586),
        550: ([14, 9, 0, 2, 1, 18], 0.030111, 0.215488),
    },
}


def calibrate_bank(admin, instrument_id, stopping, **options):
    """Calibrate a theta target on published parameters, with no dataset."""
    options["parameters"] = read_graded_parameters(f"irt/{instrument_id}_parameters.csv")
    request = {"engine": "irt", "target": {"estimate": "theta"}, "stopping": stopping}
    calibration = admin.run_job(
        "/v1/calibrations", request | {"instrument": instrument_id, "options": options}
    )
    assert calibration["status"] == "ready", calibration["error"]
    return calibration


def export_calibration(admin, calibration):
    exported = assert_success(admin.get(f"/v1/calibrations/{calibration['id']}/export"))
    return Calibration.model_validate(exported)


@pytest.fixture(scope="module")
def promis_dataset(upload_reference):
    return upload_reference(PROMIS_FILE)


@pytest.fixture(scope="module")
def promis_responses():
    responses = reference_responses(PROMIS_FILE)
    return responses.take(responses.full_form)


def test_builtin_phq9_estimates_shortened_sessions(admin, upload_reference, run_simulation):
    calibration = {"id": assert_success(admin.get("/v1/screeners/phq9"))["calibration"]}
    errors = run_simulation(calibration, upload_reference(VALIDATION_FILE))["estimate"]["shortened"]
    assert errors["mae"] <= 0.95
    assert errors["coverage"] >= 0.95
    assert errors["mean_width"] <= 4.5


def test_phq9_reaches_standard_error_of_one(admin, upload_reference, run_simulation):
    request = {"target": {"estimate": "sum"}, "stopping": {"max_standard_error": 1}}
    calibration = admin.run_calibration(upload_reference(CALIBRATION_FILE), **request)
    result = run_simulation(calibration, upload_reference(VALIDATION_FILE))
    assert result["exposure"]["phq9"] == 1
    assert result["items"]["mean"] <= 5.6
    assert result["rmse"] <= 0.8
    assert calibration["performance"]["rmse"] == pytest.approx(result["rmse"], abs=0.05)


def test_sessions_reproduce_published_traces(admin):
    options_by_item = {f"item_{number}": range(1, 6) for number in range(1, 16)}
    instrument = build_numbered_instrument(options_by_item, "depression15")
    assert_success(admin.post("/v1/instruments", json=instrument.model_dump(mode="json")))
    stopping = {"max_standard_error": 0.3, "min_items": 4, "max_items": 8}
    calibration = calibrate_bank(
        admin, "depression15", stopping, selection="posterior_weighted_information"
    )
    admin.publish_screener("depression15", calibration["id"])
    traces = pd.read_csv(get_reference_path("irt/depression15_traces.csv")).groupby("trace")
    assert len(traces) == 2
    for _, expected in traces:
        values = dict(zip(expected["item"], expected["value"].tolist(), strict=True))
        session = admin.complete_session(admin.start_session("depression15"), **values)
        assert [each["item"] for each in session["responses"]] == list(values)
        trace = assert_success(admin.get(f"/v1/sessions/{session['id']}/trace"))["steps"]
        estimates = pd.DataFrame([step["estimate"] for step in trace])
        assert list(estimates["theta"]) == pytest.approx(list(expected["theta"]), abs=1e-5)
        errors = list(estimates["standard_error"] / 10)
        assert errors == pytest.approx(list(expected["standard_error"]), abs=1e-5)
        decision = session["decision"]
        assert (decision["result"], decision["estimate"]) == (None, trace[-1]["estimate"])
        assert decision["estimate"]["value"] == pytest.approx(50 + 10 * expected["theta"].iloc[-1])


def test_default_rule_beats_usual_practice(admin, run_simulation, promis_dataset, promis_responses):
    usual = run_simulation(
        calibrate_bank(admin, "promis28", USUAL_STOPPING, selection="fisher"), promis_dataset
    )
    assert (usual["items"]["mean"], usual["rmse"]) == pytest.approx((6.27, 2.35), abs=0.005)
    calibration = calibrate_bank(admin, "promis28", {})
    default = run_simulation(calibration, promis_dataset)
    assert default["items"]["mean"] <= usual["items"]["mean"]
    assert default["rmse"] <= 2.21

    simulation = simulate(export_calibration(admin, calibration), promis_responses)
    (sample,) = simulation.collect_estimates()
    errors = 10 * (sample.posterior.means - sample.references)
    assert np.sqrt(np.mean(errors[sample.references >= 0.5] ** 2)) <= 2.0


@pytest.mark.usefixtures("promis_dataset")
@pytest.mark.parametrize("selection", MIRTCAT_SESSIONS)
def test_sessions_match_mirtcat(admin, promis_responses, selection):
    stopping = {"min_items": 6, "max_items": 6}
    calibration = calibrate_bank(admin, "promis28", stopping, selection=selection)
    admin.publish_screener("promis28", calibration["id"])
    item_ids = promis_responses.instrument.item_ids
    for row, (item_indices, theta, standard_error) in MIRTCAT_SESSIONS[selection].items():
        values = dict(zip(item_ids, (promis_responses.answers[row] + 1).tolist(), strict=True))
        session = admin.complete_session(admin.start_session("promis28"), **values)
        assert [item_ids.index(each["item"]) for each in session["responses"]] == item_indices
        estimate = session["decision"]["estimate"]
        assert estimate["theta"] == pytest.approx(theta, abs=1e-5)
        assert estimate["standard_error"] / 10 == pytest.approx(standard_error, abs=1e-5)


@pytest.fixture(scope="module")
def upload_anxiety(admin):
    """Return a function that uploads answers to the 12 anxiety items, with their `age` group."""
    responses = load_case_responses("anxiety12")
    instrument = responses.instrument.model_copy(update={"id": "anxiety12"})
    assert_success(admin.post("/v1/instruments", json=instrument.model_dump(mode="json")))

    def upload_answers(answers=responses.answers, groups=responses.columns["age"]):
        frame = pd.DataFrame(answers + 1, columns=instrument.item_ids).assign(age=groups)
        return admin.create_dataset(frame.to_csv(index=False), instrument.id, {"keep": ["age"]})

    return upload_answers


def test_parameters_and_item_analysis_match_mirt(admin, upload_anxiety):
    dataset_id, expected = upload_anxiety(), MIRT_VALUES["anxiety12_graded"]
    calibration = admin.run_calibration(dataset_id, target={"estimate": "theta"})
    parameters = [[item["a"], *item["b"]] for item in calibration["model"]["parameters"].values()]
    assert np.array(parameters) == pytest.approx(np.array(expected["parameters"]), abs=0.005)

    result = admin.run_study("item_analysis", dataset=dataset_id)["result"]
    assert [item["degrees_of_freedom"] for item in result["item_fit"]] == expected["s_x2_df"]
    s_x2 = [item["s_x2"] for item in result["item_fit"]]
    assert s_x2 == pytest.approx(expected["s_x2"], abs=0.05)
    get_index = [item["item"] for item in result["item_fit"]].index
    pairs = sorted(result["local_dependence"], key=lambda pair: [*map(get_index, pair["items"])])
    assert [pair["q3"] for pair in pairs] == pytest.approx(expected["q3"], abs=0.001)


@pytest.mark.parametrize(("shift", "expected"), [(0, []), (1, ["R5"])])
def test_shuffled_groups_flag_only_planted_dif(admin, upload_anxiety, shift, expected):
    responses = load_case_responses("anxiety12")
    groups = np.random.default_rng(0).permutation(responses.columns["age"])
    answers = responses.answers.copy()
    answers[groups == 1, 4] = np.minimum(answers[groups == 1, 4] + shift, 4)
    study = admin.run_study("item_analysis", dataset=upload_anxiety(answers, groups), group="age")
    assert len(study["result"]["dif"]) == 12
    assert [entry["item"] for entry in study["result"]["dif"] if entry["flagged"]] == expected
