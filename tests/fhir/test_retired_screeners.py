"""A retired screener starts no loop, and loses no answer that was already given."""

import pytest

from tests.fhir.form_filler import (
    NEXT_QUESTION_PATH,
    STORE_PATH,
    add_answer,
    assert_error_outcome,
    build_empty_response,
    complete_loop,
    list_resources,
    post_resource,
    request_next_question,
)
from tests.harness import assert_success


@pytest.fixture
def backend():
    return "sqlite"


def test_running_loops_finish_and_new_ones_are_rejected(service, admin, clinic):
    blank = request_next_question(clinic, build_empty_response(clinic))
    patient = service.create_client(clinic.start_session()["token"])
    assert_success(admin.delete("/v1/screeners/phq9"))
    for message in (build_empty_response(clinic), blank):
        reply = post_resource(clinic, NEXT_QUESTION_PATH, message)
        assert_error_outcome(reply, 409, "screener_retired")
    finished = complete_loop(clinic, add_answer(blank, 3), 3)
    subject = {"subject": {"reference": "Patient/7"}}
    assert_success(post_resource(clinic, STORE_PATH, finished | subject), 201)
    assert complete_loop(patient, build_empty_response(patient), 3)["status"] == "completed"
    assert len(list_resources(admin, "alerts")) == 2


def test_retired_questionnaire_resolves_but_is_not_offered(admin, clinic):
    assert_success(admin.delete("/v1/screeners/phq9"))
    questionnaire = assert_success(clinic.get("/fhir/Questionnaire/phq9"))
    assert questionnaire["status"] == "retired"
    for params, expected in (({}, ["gad7"]), ({"url": questionnaire["url"]}, ["phq9"])):
        bundle = assert_success(clinic.get("/fhir/Questionnaire", params=params))
        assert [entry["resource"]["name"] for entry in bundle["entry"]] == expected
