"""FHIR over HTTP, one request at a time: real PHQ-9 respondents, and a form of 500 items."""

from collections import defaultdict
from collections.abc import Iterator
from statistics import median

import httpx

from benchmarks.harness import Result, measure_call
from benchmarks.services import create_settings, load_respondents, run_askless_server
from tests.fhir.form_filler import (
    NEXT_QUESTION_PATH,
    STORE_PATH,
    add_answer,
    build_empty_response,
    create_fixed_calibration,
    get_pending_link_id,
    post_resource,
    request_next_question,
)
from tests.harness import ApiClient, assert_success

RESPONDENT_COUNT = 200
LONG_FORM_ITEM_COUNT = 500
# The long form's options are 0 to 4. With this answer to each item, only the last one decides.
MIDDLE_OPTION = 2


def run_benchmark() -> Iterator[Result]:
    with create_settings() as settings, run_askless_server(settings) as server:
        yield from _measure_phq9(server.admin)
        yield _measure_long_form_import(server.admin)
        yield from _measure_long_form_answers(server.admin)


def _measure_phq9(admin: ApiClient) -> Iterator[Result]:
    seconds_by_name = defaultdict(list)

    def send_resource(name: str, path: str, resource: dict, **headers: str) -> dict:
        seconds, response = measure_call(post_resource, admin, path, resource, **headers)
        seconds_by_name[name].append(seconds)
        return assert_success(response)

    for respondent in load_respondents(0, RESPONDENT_COUNT):
        token_headers = {"Authorization": f"Bearer {admin.start_session()['token']}"}
        for credential, headers in {"token": token_headers, "key": {}}.items():
            name, resource = f"$next-question, {credential}", build_empty_response(admin)
            resource = send_resource(name, NEXT_QUESTION_PATH, resource, **headers)
            while link_id := get_pending_link_id(resource):
                resource = add_answer(resource, respondent[link_id])
                resource = send_resource(name, NEXT_QUESTION_PATH, resource, **headers)
        send_resource("storing a response", STORE_PATH, resource)
    for name, durations in seconds_by_name.items():
        yield Result(f"FHIR {name}, PHQ-9", median(durations) * 1000, "ms", note="median")


def import_long_form(admin: ApiClient) -> httpx.Response:
    options = [{"valueInteger": value} for value in range(5)]
    items = [
        {"linkId": f"i{n}", "text": f"Question {n}", "type": "choice", "answerOption": options}
        for n in range(LONG_FORM_ITEM_COUNT)
    ]
    questionnaire = {"resourceType": "Questionnaire", "id": "long", "item": items}
    return post_resource(admin, "/fhir/Questionnaire", questionnaire)


def _measure_long_form_import(admin: ApiClient) -> Result:
    seconds, response = measure_call(import_long_form, admin)
    assert_success(response)
    name = f"FHIR import, {LONG_FORM_ITEM_COUNT} items"
    return Result(name, seconds, note="includes starting a child process")


def complete_long_form(admin: ApiClient) -> dict:
    """Publish the imported long form, and return a response that answers all of it."""
    cutoff = MIDDLE_OPTION * LONG_FORM_ITEM_COUNT
    admin.publish_screener("long", create_fixed_calibration(admin, "long", [cutoff]))
    earlier_items = [_build_answered_item(f"i{n}") for n in range(LONG_FORM_ITEM_COUNT - 1)]
    resource = request_next_question(admin, build_empty_response(admin, "long", item=earlier_items))
    return add_answer(resource, MIDDLE_OPTION)


def _measure_long_form_answers(admin: ApiClient) -> Iterator[Result]:
    resource = complete_long_form(admin)
    paths = {"$next-question": NEXT_QUESTION_PATH, "storing a response": STORE_PATH}
    for name, path in paths.items():
        seconds, response = measure_call(post_resource, admin, path, resource)
        yield Result(
            f"FHIR {name}, {LONG_FORM_ITEM_COUNT} answers",
            seconds * 1000,
            "ms",
            is_correct=assert_success(response)["status"] == "completed",
        )


def _build_answered_item(link_id: str) -> dict:
    coding = {"system": f"urn:askless:option:{link_id}", "code": str(MIDDLE_OPTION)}
    return {"linkId": link_id, "answer": [{"valueCoding": coding}]}
