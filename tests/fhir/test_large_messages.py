"""A large message is processed in threads, with the same results as a small one."""

import sys

import pytest

from askless.core.gil import SHORT_SWITCH_SECONDS, shorten_switch_interval
from askless.http.bodies import MAX_INLINE_BYTES
from tests.fhir.form_filler import (
    NEXT_QUESTION_PATH,
    STORE_PATH,
    build_empty_response,
    build_phq_items,
    get_answers,
    post_resource,
)
from tests.harness import assert_status, assert_success

NARRATIVE = {"status": "generated", "div": f"<div>{'x' * MAX_INLINE_BYTES}</div>"}


def build_message(client, **elements):
    values = {f"phq{number}": 1 for number in range(1, 10)}
    return build_empty_response(client, item=build_phq_items(**values)) | elements


@pytest.mark.parametrize(
    ("credential", "path"),
    [("key", NEXT_QUESTION_PATH), ("token", NEXT_QUESTION_PATH), ("key", STORE_PATH)],
)
def test_large_message_equals_small_one(service, clinic, credential, path):
    def send_message(**elements):
        secret = clinic.start_session()["token"] if credential == "token" else clinic.secret
        message = build_message(clinic, **elements)
        return assert_success(post_resource(service.create_client(secret), path, message))

    expected, reply = send_message(), send_message(text=NARRATIVE)
    assert reply["status"] == expected["status"] == "completed"
    assert get_answers(reply) == get_answers(expected)


def test_invalid_large_message_still_alerts(service, clinic):
    session = clinic.start_session()
    message = build_message(clinic, text=NARRATIVE)
    message["item"].append({"linkId": "unknown", "answer": [{"valueInteger": 1}]})
    response = post_resource(service.create_client(session["token"]), NEXT_QUESTION_PATH, message)
    assert_status(response, 400)
    assert [alert["item"] for alert in clinic.get_session(session)["alerts"]] == ["phq9"]


def test_switch_interval_is_restored_after_last_block():
    default_seconds = sys.getswitchinterval()
    with shorten_switch_interval():
        with shorten_switch_interval():
            pass
        assert sys.getswitchinterval() == pytest.approx(SHORT_SWITCH_SECONDS, rel=0.05)
    assert sys.getswitchinterval() == default_seconds
