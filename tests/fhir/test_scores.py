"""Scores, gates and several targets in `$next-question` and in stored responses."""

import pytest

from tests.fhir.form_filler import (
    STORE_PATH,
    add_answer,
    build_empty_response,
    complete_loop,
    get_answers,
    get_questions,
    post_resource,
    request_next_question,
)
from tests.harness import assert_success
from tests.shapes import SCALES, SHAPES, publish_shape


@pytest.fixture
def backend():
    return "sqlite"


def store_form(api, name, values):
    """Store a completed response of a shape, and return its session."""
    items = [
        {"linkId": item, "answer": [{"valueCoding": coding}]}
        for item, value in values.items()
        for coding in [{"system": f"urn:askless:option:{item}", "code": str(value)}]
    ]
    response = build_empty_response(api, name, status="completed", item=items)
    return api.get_session(assert_success(post_resource(api, STORE_PATH, response)))


def test_loop_reports_each_score_and_accepts_its_reply(admin):
    publish_shape(admin, "distress", stopping={"finish_positives": True})
    worried = {f"q{index}": 2 for index in range(1, 21, 3)}
    done = complete_loop(admin, build_empty_response(admin, "distress"), **worried)
    answers = get_answers(done)
    assert answers["result"] == "eligible"
    assert [answers[f"score:{name}:score"] for name in SCALES] == [0, 28, 0]
    results = [answers[f"score:{name}:result"] for name in SCALES]
    assert results == ["not_eligible", "eligible", "not_eligible"]
    assert get_questions(done)["score:worry:severity"]["text"] == "Worry: Severity"
    assert request_next_question(admin, done) == done


def test_mean_score_is_decimal(admin):
    publish_shape(admin, "average", stopping={"finish_positives": True})
    done = complete_loop(admin, build_empty_response(admin, "average"), 1, q0=3)
    assert (get_answers(done)["score"], get_questions(done)["score"]["type"]) == (3.5, "decimal")


def test_closing_gate_in_loop_discards_answers_behind_it(admin):
    publish_shape(admin, "trauma")
    done = complete_loop(admin, build_empty_response(admin, "trauma"), 1)
    assert get_answers(done)["result"] == "eligible"
    answers = get_answers(request_next_question(admin, add_answer(done, 0, "exposed")))
    assert (answers["result"], answers["score"], "q0" in answers) == ("not_eligible", 0, False)


def test_stored_blank_behind_closed_gate_is_not_declined(admin):
    publish_shape(admin, "drinking")
    session = store_form(admin, "drinking", {"often": 1, "heavy": 2})
    assert session["responses"] == [{"item": "often", "value": 1}, {"item": "heavy", "value": 2}]
    assert (session["full_form"], session["decision"]["score"]) == (True, 1)
    session = store_form(admin, "drinking", {"often": 2, "heavy": 2})
    assert (session["decision"]["result"], session["needs_review"]) == ("undetermined", True)


def test_stored_answer_behind_closed_gate_alerts_without_counting(admin):
    instrument = SHAPES["trauma"].instrument
    gate, first, *others = instrument["items"]
    items = [gate, first | {"alert_values": [1]}, *others]
    assert_success(admin.post("/v1/instruments", json=instrument | {"items": items}))
    admin.publish_fixed_screener("trauma", target={"cutoffs": [1]})
    session = store_form(admin, "trauma", {"exposed": 0, "q0": 1})
    assert (session["decision"]["score"], session["review_reasons"]) == (0, ["alert"])


def test_rescaled_builtin_total_has_no_loinc_code(admin):
    instrument = assert_success(admin.get("/v1/instruments/gad7"))
    scores = [{"id": "percent", "multiplier": 5, "loinc": instrument["total_loinc"]}]
    assert_success(admin.post("/v1/instruments", json=instrument | {"id": "g", "scores": scores}))
    admin.publish_fixed_screener("g", target={"cutoffs": [105]})
    done = complete_loop(admin, build_empty_response(admin, "g"), 3)
    assert get_answers(done)["score"] == 105
    assert instrument["total_loinc"] not in str(done)


def test_score_whose_items_are_all_disabled_is_an_observation(admin):
    publish_shape(admin, "trauma")
    session = store_form(admin, "trauma", {"exposed": 0})
    observation = assert_success(admin.get(f"/fhir/Observation/{session['id']}-score-0"))
    assert observation["valueQuantity"]["value"] == 0
