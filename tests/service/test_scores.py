"""Scores, gates and several targets, through the REST API."""

import json
import re
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.clock import expire_sessions
from tests.harness import assert_error_response, assert_success
from tests.service.test_exports import export_sessions
from tests.shapes import (
    IF_EXPOSED,
    SCALES,
    SHAPES,
    build_instrument,
    build_item,
    build_items,
    generate_distress_csv,
    publish_shape,
)


@pytest.fixture
def backend():
    return "sqlite"


@pytest.fixture
def gated_alert(admin):
    """Publish `risk`, whose alerting item `harm` is behind the gate `exposed`."""
    items = [
        build_item("exposed", range(2), scored=False),
        build_item("harm", range(2), alert_values=[1], enable_when=IF_EXPOSED),
        *build_items(3, range(2)),
    ]
    assert_success(admin.post("/v1/instruments", json=build_instrument("risk", items)))
    admin.publish_fixed_screener("risk", target={"cutoffs": [3]})


def list_asked_items(session):
    return [response["item"] for response in session["responses"]]


@pytest.mark.parametrize("name", SHAPES)
def test_sessions_agree_with_reference_scorer(admin, name):
    shape, calibration = SHAPES[name], publish_shape(admin, name)
    admin.publish_screener("full", calibration["id"], full_form_share=1)
    items = shape.instrument["items"]
    choices = [st.sampled_from([option["value"] for option in item["options"]]) for item in items]
    is_low = name == "wellbeing"

    @settings(
        max_examples=5 if name == "distress" else 12,
        deadline=None,
        derandomize=True,
        suppress_health_check=list(HealthCheck),
    )
    @given(st.tuples(*choices))
    def check_answers(values):
        answers = {item["id"]: value for item, value in zip(items, values, strict=True)}
        adaptive, full = (
            admin.complete_session(admin.start_session(screener), **answers)["decision"]["results"]
            for screener in (name, "full")
        )
        expected_scores = shape.compute_scores(values)
        assert [each["score_id"] for each in adaptive] == list(expected_scores)
        for short, complete, score in zip(adaptive, full, expected_scores.values(), strict=True):
            cutoff = shape.cutoffs[short["score_id"]]
            is_positive = score <= cutoff if is_low else score >= cutoff
            expected_result = "eligible" if is_positive else "not_eligible"
            assert short["result"] == complete["result"] == expected_result
            assert short["score_range"][0] <= float(score) <= short["score_range"][1]
            assert complete["score"] == float(score)

    check_answers()


def test_documented_example_gives_documented_results(admin):
    page = (Path(__file__).parents[2] / "docs/reference/instruments.md").read_text()
    instrument, request = map(json.loads, re.findall(r"```json\n(.*?)```", page, re.DOTALL)[:2])
    assert_success(admin.post("/v1/instruments", json=instrument))
    admin.publish_fixed_screener("rest", targets=request["targets"])
    session = admin.complete_session(admin.start_session("rest"))
    assert list_asked_items(session) == ["wakes", "fresh"]
    results = session["decision"]["results"]
    assert [(each["score"], each["severity"], each["result"]) for each in results] == [
        (0, None, "not_eligible"),
        (0, "Poor", "eligible"),
    ]
    assert (session["decision"]["score_id"], session["decision"]["result"]) == (
        "energy",
        "eligible",
    )


def test_severity_requires_range_within_one_band(admin):
    publish_shape(admin, "wellbeing")
    decision = admin.complete_session(admin.start_session("wellbeing"), 5)["decision"]
    assert (decision["score_range"], decision["severity"]) == ([60, 100], "Good")
    decision = admin.complete_session(admin.start_session("wellbeing"), 0)["decision"]
    assert (decision["score_range"], decision["severity"]) == ([0, 40], None)


def test_prorated_score_settles_no_cutoff(admin):
    publish_shape(admin, "wellbeing")
    decision = admin.complete_session(admin.start_session("wellbeing"), 2, q0=None)["decision"]
    assert (decision["prorated_score"], decision["score"]) == (40, None)
    assert (decision["result"], decision["score_range"]) == ("undetermined", [32, 52])
    session = admin.complete_session(admin.start_session("wellbeing"), 2, q0=None, q1=None)
    assert session["decision"]["prorated_score"] is None


def test_undetermined_target_beside_positive_needs_review(admin):
    publish_shape(admin, "distress")
    declines = {f"q{index}": None for index in range(0, 21, 3)}
    session = admin.complete_session(admin.start_session("distress"), 3, **declines)
    decision = session["decision"]
    assert [each["result"] for each in decision["results"]] == ["undetermined", *["eligible"] * 2]
    assert (decision["score_id"], session["review_reasons"]) == ("worry", ["undetermined"])
    trace = assert_success(admin.get(f"/v1/sessions/{session['id']}/trace"))
    assert re.findall(r"(\w+): The", trace["explanation"]) == ["Gloom", "Worry", "Strain"]


def test_score_without_target_is_reported_and_exported(admin):
    assert_success(admin.post("/v1/instruments", json=SHAPES["distress"].instrument))
    stopping = {"finish_positives": True}
    target = {"score": "worry", "cutoffs": [10]}
    admin.publish_fixed_screener("distress", target=target, stopping=stopping)
    decision = admin.complete_session(admin.start_session("distress"), 1, q2=3)["decision"]
    assert [each["score_id"] for each in decision["results"]] == ["worry"]
    assert [each["score"] for each in decision["scores"]] == [14, 14, 18]
    admin.complete_session(admin.start_session("gad7"), 3)
    for layout in ("wide", "long"):
        first, *_, last = export_sessions(admin, layout=layout)
        assert [first[f"{name}:score"] for name in SCALES] == ["14", "14", "18"]
        assert [first[f"{name}:result"] for name in SCALES] == ["", "eligible", ""]
        assert (first["score_id"], first["severity_band"]) == ("worry", "Raised")
        assert (last["score"], last["severity_band"], last["worry:score"]) == ("21", "Severe", "")


@pytest.mark.usefixtures("gated_alert")
def test_alert_stands_when_its_gate_is_closed_again(admin):
    session = assert_success(admin.submit_response(admin.start_session("risk"), 1, "exposed"))
    assert_success(admin.submit_response(session, 1, "harm"))
    session = assert_success(admin.delete(f"/v1/sessions/{session['id']}/responses/exposed"))
    session = admin.complete_session(session, 0)
    assert "harm" not in list_asked_items(session)
    assert session["decision"]["result"] == "not_eligible"
    assert (session["review_reasons"], session["alerts"][0]["withdrawn"]) == (["alert"], True)


@pytest.mark.usefixtures("gated_alert")
def test_answer_behind_closed_gate_is_rejected_but_alerts(admin):
    session = assert_success(admin.submit_response(admin.start_session("risk"), 0, "exposed"))
    response = admin.submit_response(session, 1, "harm")
    assert (response.status_code, bool(response.json()["help"])) == (409, True)
    assert admin.get_session(session)["review_reasons"] == ["alert"]


@pytest.mark.usefixtures("gated_alert")
@pytest.mark.parametrize(
    ("gate_value", "expected_reasons"),
    [(0, []), (1, ["alert_item_unanswered"]), (None, ["alert_item_declined"])],
)
def test_review_of_abandoned_session_follows_gate(service, admin, gate_value, expected_reasons):
    session = admin.start_session("risk")
    assert_success(admin.submit_response(session, gate_value, "exposed"))
    expire_sessions(service)
    session = admin.get_session(session)
    assert (session["status"], session["review_reasons"]) == ("expired", expected_reasons)


def test_blank_behind_closed_gate_is_complete_in_upload(admin):
    instrument = SHAPES["trauma"].instrument
    assert_success(admin.post("/v1/instruments", json=instrument))
    rows = [
        "exposed,q0,q1,q2,q3,q4",
        "0,,,,,",
        "0,1,,,,",
        "1,1,1,0,1,0",
        "1,1,,0,0,0",
        ",1,1,1,1,1",
    ]
    summary = assert_success(admin.post_dataset("\n".join(rows), "trauma"))
    assert (summary["rows"], summary["complete_rows"]) == (5, 3)
    assert summary["scores"] == [{"score": 0, "count": 2}, {"score": 3, "count": 1}]
    assert [item["missing"] for item in summary["items"]] == [1, 1, 2, 1, 1, 1]
    assert any(each.startswith('In 2 rows, answers to "q0", "q1"') for each in summary["warnings"])


def test_upload_of_shared_scores_is_rejected_until_confirmed(admin):
    assert_success(admin.post("/v1/instruments", json=SHAPES["attention"].instrument))
    content = "q0,q1,q2,q3,q4,q5\n1,1,1,1,0,1\n0,0,1,0,0,0\n"
    error = assert_error_response(admin.post_dataset(content, "attention"), 422, "possible_offset")
    assert not error["mapping_fixes"]
    summary = assert_success(admin.post_dataset(content, "attention", error["confirming_mapping"]))
    assert summary["mean_score"] == 0


def test_upload_of_distinct_scores_gets_their_mapping(admin):
    instrument = build_instrument("weighted", build_items(2, range(1, 5), scores=[0, 0.5, 2, 5]))
    assert_success(admin.post("/v1/instruments", json=instrument))
    content = "q0,q1\n0,0.5\n2,5\n2,0\n"
    error = assert_error_response(admin.post_dataset(content, "weighted"), 422, "possible_offset")
    summary = assert_success(admin.post_dataset(content, "weighted", error["mapping"]))
    assert [each["score"] for each in summary["scores"]] == [0.5, 2, 7]


def test_upload_summary_is_in_units_of_score(admin):
    assert_success(admin.post("/v1/instruments", json=SHAPES["average"].instrument))
    summary = assert_success(admin.post_dataset("q0,q1,q2\n1,5,0\n5,1,2\n2,3,1\n", "average"))
    assert [entry["score"] for entry in summary["scores"]] == [1, 2.5, 5]
    assert summary["mean_score"] == pytest.approx(8.5 / 3)


def test_gated_full_forms_measure_errors_and_make_dataset(admin):
    admin.publish_screener("trauma", publish_shape(admin, "trauma")["id"], full_form_share=1)
    lengths = [
        len(admin.complete_session(admin.start_session("trauma"), value)["responses"])
        for value in (0, 1)
    ]
    assert lengths == [1, 6]
    report = assert_success(admin.get("/v1/screeners/trauma/monitoring"))["result"]
    assert (report["full_forms"]["measured"], report["errors"]["live"]["accuracy"]) == (2, 1)
    dataset = assert_success(admin.post("/v1/datasets/from-sessions", json={"screener": "trauma"}))
    assert (dataset["complete_rows"], dataset["mean_score"]) == (2, 2.5)


@pytest.mark.usefixtures("worker")
def test_fitted_targets_are_compared_and_monitored_separately(admin):
    shape = SHAPES["distress"]
    publish_shape(admin, "distress")
    dataset = admin.create_dataset(generate_distress_csv(), "distress")
    request = {"engine": "lscat", "options": {"classes": 3}, "stopping": {"certainty": 0.9}}
    calibration = admin.run_calibration(dataset, target=None, targets=shape.targets[1:], **request)
    assert [target["score"] for target in calibration["targets"]] == ["worry", "strain"]

    path = f"/v1/screeners/distress/comparison?calibration={calibration['id']}"
    rows = assert_success(admin.get(path))["rows"]
    assert rows["cutoffs"]["current"] == "gloom: 14. worry: 10. strain: 19"
    assert rows["positive"]["proposed"] == (
        "a full score of 10 or more on worry, or a full score of 19 or more on strain"
    )
    assert re.fullmatch(r"\S+% on worry; \S+% on strain", rows["miss_rate"]["proposed"])

    admin.publish_screener("distress", calibration["id"], full_form_share=1)
    for value in (0, 1, 3):
        admin.complete_session(admin.start_session("distress"), value)
    report = assert_success(admin.get("/v1/screeners/distress/monitoring"))
    errors = report["result"]["errors"]
    assert [each["score_id"] for each in errors["targets"]] == ["worry", "strain"]
    assert [each["calibrated"]["miss_rate"] for each in errors["targets"]] == [
        each["miss_rate"] for each in calibration["performance"]["targets"]
    ]
    table_rows = report["tables"]["errors"]["rows"]
    case_counts = {row[0]: row[-1] for row in table_rows if row[1] == "Live"}
    assert (case_counts["Missed cases on worry"], case_counts["Missed cases on strain"]) == (2, 1)


def test_invalid_targets_are_rejected(admin):
    for target, code in [
        ({"score": "x"}, "unknown_score"),
        ({"direction": "low"}, "invalid_target"),
    ]:
        request = {"instrument": "phq9", "engine": "fixed", "target": {"cutoffs": [5], **target}}
        assert_error_response(admin.post("/v1/calibrations", json=request), 422, code)


def test_upload_correlates_items_within_their_score(admin):
    scores = [{"id": "ease", "items": ["q0", "q1"]}, {"id": "ache", "items": ["q2", "q3", "q4"]}]
    instrument = build_instrument("opposed", build_items(5, range(4)), *scores)
    assert_success(admin.post("/v1/instruments", json=instrument))
    rows = "".join(f"{n},{n},{3 - n},{3 - n},{3 - n}\n" for n in (0, 1, 2, 3, 1))
    summary = assert_success(admin.post_dataset(f"q0,q1,q2,q3,q4\n{rows}", "opposed"))
    assert [item["rest_correlation"] for item in summary["items"]] == [1] * 5


def test_column_of_other_branch_does_not_fill_gated_item(admin):
    publish_shape(admin, "trauma")
    rows = ["1,1,0,1,0,1,", "0,,,,,,0", "1,0,0,1,1,0,", "0,,,,,,1"] * 5
    content = "\n".join(["exposed,q0,q1,q2,q3,q4,worried", *rows])
    summary = assert_success(admin.post_dataset(content, "trauma"))
    assert (summary["complete_rows"], summary["mean_score"]) == (20, 1.25)
