"""Estimates, and targets that only estimate, in every interface of the service."""

import pytest

from tests.fhir.form_filler import build_empty_response, complete_loop, get_answers
from tests.harness import assert_error_response, assert_success
from tests.reference import build_numbered_instrument
from tests.service.test_exports import IMPORT_PATH, export_sessions
from tests.synthetic import PHQ9_ITEMS, format_as_csv, generate_phq9_answers
from tests.web.clients import create_form_client

PHQ9_TOTAL_CODE = "44261-6"


@pytest.fixture
def backend():
    return "sqlite"


def get_trace(api, session):
    return assert_success(api.get(f"/v1/sessions/{session['id']}/trace"))


def test_shortened_session_has_estimate_in_every_interface(service, admin):
    session = admin.complete_session(admin.start_session())
    decision = session["decision"]
    estimate, (lowest, highest) = decision["estimate"], decision["score_range"]
    assert (decision["score"], estimate["metric"]) == (None, "sum")
    assert (
        lowest <= estimate["interval"][0] <= estimate["value"] <= estimate["interval"][1] < highest
    )
    assert decision["results"][0]["estimate"] == decision["scores"][0]["estimate"] == estimate

    trace = get_trace(admin, session)
    assert trace["estimate"] == trace["steps"][-1]["estimate"] == estimate
    assert trace["steps"][-1]["estimates"] == {"total": estimate}
    assert trace["steps"][0]["estimate"]["standard_error"] > estimate["standard_error"]
    (row,) = export_sessions(admin)
    assert (row["score"], float(row["estimate_value"])) == ("", estimate["value"])
    browser = create_form_client(service, "admin")
    assert f"Estimated score {estimate['value']:.1f}" in browser.get("/worklist").text
    page = browser.get(f"/sessions/{session['id']}").text
    assert f"<dt>Estimated score</dt><dd>{estimate['value']:.1f}</dd>" in page
    assert "<dt>Score</dt>" not in page

    done = complete_loop(admin, build_empty_response(admin))
    assert get_answers(done)["score:total:estimate"] == estimate["value"]
    assert PHQ9_TOTAL_CODE not in str(done)


def test_estimate_is_withheld_after_decline_and_from_patient(service, admin):
    started = admin.start_session()
    patient = service.create_client(started["token"])
    first = assert_success(patient.submit_response(started, 0))
    assert "estimate" not in str(first)
    session = admin.complete_session(assert_success(admin.submit_response(first, None)))
    assert session["decision"]["estimate"] is None
    has_estimates = [bool(step["estimate"]) for step in get_trace(admin, session)["steps"]]
    assert has_estimates[:3] == [True, False, False]
    page = create_form_client(service, "admin").get(f"/sessions/{session['id']}").text
    assert "<dt>Possible full score</dt><dd>0 to 9</dd>" in page
    assert "<dt>Estimated score" not in page


@pytest.mark.usefixtures("worker")
def test_estimate_target_is_calibrated_published_and_monitored(service, admin):
    browser = create_form_client(service, "admin")
    dataset = admin.create_dataset(format_as_csv(generate_phq9_answers(400), PHQ9_ITEMS))
    fields = {"aim": "estimate", "rule": "bounds", "engine": "irt", "always_ask": "phq9"}
    fields |= {"target.estimate": "theta", "stopping.max_standard_error": "0.5"}
    path = browser.submit(f"/admin/calibrations/new?dataset={dataset}", **fields).headers[
        "location"
    ]
    calibration = admin.wait_for_job(path.replace("admin", "v1"))
    assert (calibration["target"]["estimate"], calibration["error"]) == ("theta", None)
    assert calibration["performance"]["metric"] == "t_score"

    comparison_path = f"/v1/screeners/phq9/comparison?calibration={calibration['id']}"
    rows = assert_success(admin.get(comparison_path))["rows"]
    assert (rows["positive"]["is_changed"], rows["miss_rate"]["proposed"]) == (
        True,
        "Does not apply",
    )
    assert "Estimated T-score" in rows["positive"]["proposed"]
    assert rows["estimate"]["proposed"].endswith("T-score points on average")
    document = assert_success(admin.get(f"/v1/calibrations/{calibration['id']}/export"))
    imported = assert_success(admin.post(IMPORT_PATH, json=document))
    assert imported["performance"] == calibration["performance"]
    damaged = document | {"performance": document["performance"] | {"coverage": 2}}
    assert_error_response(admin.post(IMPORT_PATH, json=damaged), 422, "invalid_calibration")

    admin.publish_screener("theta", calibration["id"])
    session = admin.complete_session(admin.start_session("theta", subject="7"), 2)
    decision, estimate = session["decision"], session["decision"]["estimate"]
    assert (decision["result"], decision["band"], session["review_reasons"]) == (
        None,
        None,
        ["alert"],
    )
    assert estimate["value"] == pytest.approx(50 + 10 * estimate["theta"])
    admin.publish_screener("theta", calibration["id"], full_form_share=1)
    for value in (0, 1):
        full = admin.complete_session(admin.start_session("theta", subject=f"P{value}"), value)
    history_path = browser.submit("/subjects", subject="P1", site="default").headers["location"]
    report = assert_success(admin.get("/v1/screeners/theta/monitoring"))["result"]
    assert (report["completed"], report["positive_rate"], report["errors"]) == (3, None, None)
    assert report["estimate"]["live"]["respondents"] == 2
    row = export_sessions(admin)[0]
    assert (row["result"], row["estimate_metric"]) == ("", "t_score")
    observation = assert_success(admin.get(f"/fhir/Observation/{session['id']}"))
    assert observation["valueCodeableConcept"] == {"text": "Needs review. Completed"}
    done = complete_loop(admin, build_empty_response(admin, "theta"), 2)
    assert ("result" in get_answers(done), done["status"]) == (False, "completed")

    expected_texts = {
        f"/sessions/{session['id']}": "neither positive nor negative",
        "/worklist": "Estimated T-score",
        history_path: f"Estimated T-score: {full['decision']['estimate']['value']:.1f}",
        path: "At a standard error of 0.5",
        f"{path}/publish": "it only estimates the score",
        "/admin/calibrations": "Estimated T-score",
        f"/admin/calibrations/new?dataset={dataset}&like={calibration['id']}": 'value="0.5"',
        "/admin/screeners/theta": "Interval coverage",
        "/admin/screeners/theta/watch": "Accuracy of the estimate",
    }
    chart = browser.get(history_path).text
    expected_y = 88 - 78 * (full["decision"]["estimate"]["value"] - 10) / 80
    assert f'cy="{round(expected_y, 2)}%"' in chart
    assert "Estimated T-score, with its 95% interval" in chart
    for page_path, text in expected_texts.items():
        assert text in browser.get(page_path).text, page_path


@pytest.mark.usefixtures("worker")
def test_trace_has_estimate_of_each_target(service, admin):
    item_ids = [f"q{index}" for index in range(9)]
    instrument = build_numbered_instrument(dict.fromkeys(item_ids, range(4)))
    scores = [
        {"id": "mood", "title": "Mood", "items": item_ids[:4]},
        {"id": "body", "title": "Body", "items": item_ids[4:], "method": "mean"},
    ]
    document = instrument.model_dump(mode="json") | {"scores": scores}
    assert_success(admin.post("/v1/instruments", json=document))
    content = format_as_csv(generate_phq9_answers(200), item_ids)
    request = {
        "dataset": admin.create_dataset(content, instrument.id),
        "engine": "factor_mixture",
        "targets": [{"score": score_id, "estimate": "sum"} for score_id in ("body", "mood")],
        "stopping": {"max_items": 4},
    }
    admin.publish_screener("both", admin.run_job("/v1/calibrations", request)["id"])
    session = admin.complete_session(admin.start_session("both"), 1)
    expected = {each["score_id"]: each["estimate"] for each in session["decision"]["results"]}
    steps = get_trace(admin, session)["steps"]
    assert (steps[-1]["estimates"], steps[-1]["estimate"]) == (expected, expected["body"])
    assert all(list(step["estimates"]) == ["body", "mood"] for step in steps)

    page = create_form_client(service, "admin").get(f"/sessions/{session['id']}").text
    assert f'"Estimated score, Mood">{expected["mood"]["value"]:.1f} (95%' in page
    # A mean has fractional limits, and one decimal could round its estimate past them.
    assert f'"Estimated score, Body">{expected["body"]["value"]:.2f} (95%' in page
    assert f"<dt>Estimated score</dt><dd>{expected['body']['value']:.2f}</dd>" in page

    declined = assert_success(admin.submit_response(admin.start_session("both"), None))
    assert get_trace(admin, declined)["steps"][0]["estimates"] == {}
