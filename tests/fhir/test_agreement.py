"""The FHIR loop beside the REST loop, on real respondents."""

import pytest

from tests.fhir.form_filler import (
    add_answer,
    build_empty_response,
    create_fixed_calibration,
    get_answers,
    get_pending_link_id,
    request_next_question,
)
from tests.harness import assert_success
from tests.reference import reference_responses

ROWS = 200


@pytest.fixture
def backend():
    return "sqlite"


def test_fhir_and_rest_loops_agree_across_republication(admin):
    """Half begin before the new publication and end after it. The rest begin after it."""
    responses = reference_responses("nhanes/phq9_validation.csv")
    rows = [
        {
            item: None if option < 0 else option
            for item, option in zip(responses.instrument.item_ids, row, strict=True)
        }
        for row in responses.answers[:ROWS].tolist()
    ]

    def start_both_loops(row):
        return advance_both_loops(
            row, admin.start_session(), request_next_question(admin, build_empty_response(admin))
        )

    def advance_both_loops(row, session, response):
        assert get_pending_link_id(response) == session["item"]["id"]
        value = row[get_pending_link_id(response)]
        return (
            row,
            assert_success(admin.submit_response(session, value)),
            request_next_question(admin, add_answer(response, value)),
        )

    passes = [start_both_loops(row) for row in rows[: ROWS // 2]]
    admin.publish_screener("phq9", create_fixed_calibration(admin, "phq9", [5]))
    passes += [start_both_loops(row) for row in rows[ROWS // 2 :]]
    seen = set()
    for row, session, response in passes:
        while session["item"]:
            row, session, response = advance_both_loops(row, session, response)
        told, decision = get_answers(response), session["decision"]
        assert (response["status"], told["result"]) == ("completed", decision["result"])
        assert told.get("probability") == decision["probability"]
        assert (told["needs_review"], "alert" in told) == (
            session["needs_review"],
            bool(session["alerts"]),
        )
        seen.add((session["calibration"], decision["result"] == "eligible"))
    assert len(seen) == 4
