"""Each paper's study, run through the API on public data."""

import numpy as np
import pandas as pd
import pytest

from tests.harness import assert_success
from tests.reference import get_reference_path

PROMIS = "banks/promis28.csv"


@pytest.fixture(scope="module")
def promis(upload_reference):
    return upload_reference(PROMIS, keep=("cesd_16",))


@pytest.fixture(scope="module")
def shuffled(admin, promis):
    frame = pd.read_csv(get_reference_path(PROMIS))
    frame["cesd_16"] = np.random.default_rng(0).permutation(frame["cesd_16"])
    return admin.create_dataset(frame.to_csv(index=False), "promis28", {"keep": ["cesd_16"]})


@pytest.mark.spawn  # one study starts its workers from a new interpreter, as in production
def test_classifiers_reproduce_tutorial_metrics(admin):
    path = get_reference_path("banks/parent_training.csv")
    published = {"majority": (0.692, 0), "svc": (0.654, 0.264), "knn": (0.615, -0.048)}
    methods = admin.run_study(
        "classifiers",
        dataset=admin.create_dataset(path, None, {"keep": list(pd.read_csv(path))}),
        outcome="improvement",
        methods=list(published),
        validation={"scheme": "leave_one_out"},
        standardize=["social_functioning", "parental_use"],
    )["result"]["methods"]
    actual = {name: (round(m["accuracy"], 3), round(m["kappa"], 3)) for name, m in methods.items()}
    assert actual == published


def test_every_method_is_at_chance_on_shuffled_outcome(admin, shuffled):
    methods = admin.run_study("classifiers", dataset=shuffled, outcome="cesd_16")["result"][
        "methods"
    ]
    assert len(methods) == 17
    # The standard error of an AUC is .025 here.
    assert [name for name, method in methods.items() if abs(method["auc"] - 0.5) > 0.08] == []
    assert [name for name, method in methods.items() if abs(method["kappa"]) > 0.11] == []


def test_lscat_needs_at_most_70_percent_of_curtailment_items(admin, upload_reference):
    halves = [
        upload_reference("banks/tmas50.csv", start, None, 2, row_filter=all) for start in (0, 1)
    ]
    engines = admin.run_study(
        "engines",
        dataset=halves[0],
        validation_dataset=halves[1],
        target={"cutoffs": [41]},
        engines=["lscat", "curtailment"],
    )["result"]["engines"]
    items = {name: engines[name]["items_for_error"]["0.02"] for name in ("lscat", "curtailment")}
    assert items["lscat"] <= 0.7 * items["curtailment"]


def test_engines_recommendation_is_published_in_one_step(admin, upload_reference):
    dataset = upload_reference("nhanes/phq9_calibration.csv")
    study = admin.run_study("engines", dataset=dataset, target={"cutoffs": [10]})
    queued = assert_success(
        admin.post(f"/v1/studies/{study['id']}/publish", json={"screener": "best"}), 202
    )
    assert admin.wait_for_job(f"/v1/calibrations/{queued['id']}")["status"] == "ready"
    session = admin.complete_session(admin.start_session("best"))
    assert (session["calibration"], session["responses"][-1]["item"]) == (queued["id"], "phq9")


def test_trees_study_runs_on_rare_outcome(admin, upload_reference):
    dataset = upload_reference("banks/spi135.csv", 0, 1_500, keep=("emergency_visits",))
    options = {"outcome": "emergency_visits", "forest_size": 10, "resamples": 2, "folds": 3}
    study = admin.run_study("trees", dataset=dataset, **options)
    path = f"/v1/studies/{study['id']}"
    assert "SMOTE" in admin.get(f"{path}/tables/{study['tables'][0]}.csv").text
    assert admin.get(f"{path}/figures/{study['figures'][-1]}.svg").text.startswith("<svg")


def test_short_form_of_at_most_ten_items_is_near_full_form_auc(admin, promis):
    study = admin.run_study("short_form", dataset=promis, outcome="cesd_16")
    result = study["result"]
    assert len(result["items"]) <= 10
    assert result["auc"] >= result["full_form_auc"] - 0.02
    request = {"screener": "short", "instrument_id": "promis-short"}
    published = assert_success(admin.post(f"/v1/studies/{study['id']}/publish", json=request), 202)
    assert published["instrument"] == "promis-short"
    session = admin.complete_session(admin.start_session("short"), 5)
    assert {response["item"] for response in session["responses"]} <= set(result["items"])
    assert session["decision"]["result"] == "eligible"


def test_short_form_is_at_chance_on_shuffled_outcome(admin, shuffled):
    result = admin.run_study("short_form", dataset=shuffled, outcome="cesd_16")["result"]
    assert result["auc"] == pytest.approx(0.5, abs=0.09)


def test_consistency_is_half_at_cut_and_near_one_at_low_theta(admin, promis):
    # `iterations` affects only the sampling error.
    options = {"outcome": "cesd_16", "method": "forest", "iterations": 10}
    study = admin.run_study("consistency", dataset=promis, **options)
    conditional = study["result"]["measurement"]["conditional"]
    assert (len(conditional), min(conditional)) == (41, pytest.approx(0.5, abs=0.03))
    assert conditional[0] > 0.99


def test_simulated_sum_score_consistency_matches_exact(admin, promis):
    study = admin.run_study("consistency", dataset=promis, outcome="cesd_16", method="sum_score")
    simulated = study["result"]["measurement"]
    assert simulated["conditional"] == pytest.approx(simulated["exact"]["conditional"], abs=0.03)
    assert simulated["weighted_mean"] == pytest.approx(
        simulated["exact"]["weighted_mean"], abs=0.003
    )


def test_promis_bank_is_unidimensional_and_reliable(admin, promis):
    result = admin.run_study("scales", dataset=promis)["result"]["instrument"]
    assert (result["factors"], result["omega"] > 0.95) == (1, True)
