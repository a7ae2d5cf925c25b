"""The stateless loop, and the habits of the clients that drive it."""

from copy import deepcopy

import pytest

from tests.fhir.form_filler import (
    ADAPTIVE,
    CORE,
    NEXT_QUESTION_PATH,
    PHQ_CODES,
    STORE_PATH,
    add_answer,
    assert_error_outcome,
    build_empty_response,
    build_phq_items,
    complete_loop,
    create_fixed_calibration,
    get_answers,
    get_contained_form,
    get_pending_link_id,
    get_questions,
    list_resources,
    post_resource,
    publish_fixed,
    request_next_question,
)
from tests.harness import assert_success


@pytest.fixture
def backend():
    return "sqlite"


def test_loop_ends_with_hidden_results_and_stores_nothing(admin):
    audited, response = (
        list_resources(admin, "audit"),
        request_next_question(admin, build_empty_response(admin)),
    )
    while get_pending_link_id(response):
        before, response = (
            get_contained_form(response)["item"],
            request_next_question(admin, add_answer(response, 0)),
        )
        assert get_contained_form(response)["item"][: len(before)] == before
    results = [item for item in get_contained_form(response)["item"] if item.get("readOnly")]
    assert [item["linkId"] for item in results] == [
        "needs_review",
        "result",
        "probability",
        "score:total:lowest",
        "score:total:highest",
        "score:total:estimate",
        "score:total:standard_error",
        "score:total:estimate_low",
        "score:total:estimate_high",
    ]
    hidden = [{"url": f"{CORE}questionnaire-hidden", "valueBoolean": True}]
    assert all(item["extension"] == hidden for item in results)
    assert (response["status"], get_answers(response)["result"]) == ("completed", "not_eligible")
    assert request_next_question(admin, response) == response
    assert (list_resources(admin, "sessions"), list_resources(admin, "audit")) == ([], audited)


def test_question_has_instructions_codes_and_weights(clinic):
    instructions, question = get_contained_form(
        request_next_question(clinic, build_empty_response(clinic, "gad7"))
    )["item"]
    assert instructions["text"].startswith("Over the last 2 weeks")
    assert question["code"] == [{"system": "http://loinc.org", "code": "69725-0"}]
    codes = [option["valueCoding"]["code"] for option in question["answerOption"]]
    assert codes == [*PHQ_CODES, "asked-declined"]
    weights = {
        each["url"]: each["valueDecimal"] for each in question["answerOption"][2]["extension"]
    }
    assert weights == {f"{CORE}itemWeight": 2, f"{CORE}ordinalValue": 2}


def test_parameters_are_unwrapped(clinic):
    start = build_empty_response(clinic, authored="2026-01-01T10:00:00Z")
    parameter = {"name": "questionnaire-response", "resource": start}
    assert request_next_question(
        clinic, {"resourceType": "Parameters", "parameter": [parameter]}
    ) == request_next_question(clinic, start)


def test_adaptive_extension_url_works_directly_and_as_base(clinic):
    url = assert_success(clinic.get("/fhir/Questionnaire/gad7"))["extension"][0]["valueUrl"]
    for target in (
        url,
        f"{url}/Questionnaire/$next-question",
        f"{url}/Questionnaire/%24next-question",
    ):
        assert (
            get_pending_link_id(
                assert_success(post_resource(clinic, target, build_empty_response(clinic, "gad7")))
            )
            == "gad1"
        )


def test_aidbox_message_is_accepted(clinic):
    start = build_empty_response(clinic, "gad7")
    form = get_contained_form(start)
    form["url"] = form.pop("derivedFrom")[0]
    form["extension"] = [{"url": ADAPTIVE, "valueUri": f"{clinic.base_url}/fhir"}]
    parameter = {"name": "questionnaire-response", "resource": start}
    done = get_contained_form(
        complete_loop(clinic, {"resourceType": "Parameters", "parameter": [parameter]})
    )
    assert (done["extension"], done["derivedFrom"]) == (form["extension"], [form["url"]])
    assert not {"url", "version"} & done.keys()


def test_reply_echoes_unread_elements(clinic):
    start = build_empty_response(
        clinic, id="mine", subject={"reference": "#p"}, questionnaire="#form"
    )
    get_contained_form(start).update(
        id="form", extension=[{"url": "http://example.org/x", "valueString": "y"}]
    )
    start["contained"].insert(0, {"resourceType": "Patient", "id": "p"})
    done = complete_loop(clinic, start)
    assert [each["id"] for each in done["contained"]] == ["form", "p"]
    assert get_contained_form(done)["extension"] == start["contained"][1]["extension"]
    assert (done["id"], done["subject"], done["questionnaire"]) == (
        "mine",
        start["subject"],
        "#form",
    )


def test_pinned_calibration_survives_republication(admin):
    response = request_next_question(admin, build_empty_response(admin, "gad7"))
    admin.publish_screener("gad7", create_fixed_calibration(admin, "gad7", [3]))
    rebuilt = build_empty_response(
        admin, contained=response["contained"], item=add_answer(response, 1)["item"]
    )
    assert get_answers(complete_loop(admin, rebuilt, 1))["result"] == "not_eligible"
    assert (
        get_answers(complete_loop(admin, build_empty_response(admin, "gad7"), 1))["result"]
        == "eligible"
    )


def test_pinned_calibration_must_have_been_published(admin):
    first = assert_success(admin.get("/fhir/Questionnaire/gad7"))["version"]
    admin.publish_screener("gad7", create_fixed_calibration(admin, "gad7", [3]))
    assert (
        get_answers(complete_loop(admin, build_empty_response(admin, f"gad7|{first}"), 1))["result"]
        == "not_eligible"
    )
    for pin in (
        create_fixed_calibration(admin, "gad7", [4]),
        assert_success(admin.get("/v1/screeners/phq9"))["calibration"],
        "\0",
    ):
        forged = request_next_question(admin, build_empty_response(admin, "gad7"))
        get_contained_form(forged)["identifier"][0]["value"] = pin
        for path in (NEXT_QUESTION_PATH, STORE_PATH):
            assert "never published" in assert_error_outcome(
                post_resource(admin, path, forged), 400
            )
            assert "never published" in assert_error_outcome(
                post_resource(admin, path, build_empty_response(admin, f"gad7|{pin}")), 400
            )


def test_client_weights_and_results_are_ignored(clinic):
    response = request_next_question(clinic, build_empty_response(clinic, "gad7"))
    while get_pending_link_id(response):
        response = add_answer(response, 0)
        coding = response["item"][-1]["answer"][0]["valueCoding"]
        coding["display"] = "Nearly every day"
        coding["extension"] = [{"url": f"{CORE}ordinalValue", "valueDecimal": 3}]
        response["item"].append({"linkId": "result", "answer": [{"valueString": "eligible"}]})
        response = request_next_question(clinic, response | {"status": "completed"})
    assert get_answers(response)["result"] == "not_eligible"


def test_unanswered_question_is_asked_again(clinic):
    first = request_next_question(clinic, build_empty_response(clinic))
    assert (
        request_next_question(clinic, first | {"item": [{"linkId": get_pending_link_id(first)}]})
        == first
    )


def test_answers_may_be_nested_and_unordered(clinic):
    done = complete_loop(clinic, build_empty_response(clinic), 2)
    group = {"linkId": "group", "item": done["item"][::-1]}
    assert request_next_question(clinic, done | {"item": [group]}) == done


def test_changed_answer_is_replayed(admin, clinic):
    admin.publish_fixed_screener("gad7", target={"cutoffs": [10]})
    done = complete_loop(clinic, build_empty_response(clinic, "gad7"), 3)
    changed = request_next_question(clinic, add_answer(done, 0, "gad1"))
    assert (get_pending_link_id(changed), "result" in get_questions(changed)) == ("gad5", False)


@pytest.mark.usefixtures("risk")
def test_replies_after_alert_have_alert_and_help(admin, clinic):
    assert_success(admin.put("/v1/sites/north", json={"help": {"en": "Call us", "es": "Llámenos"}}))
    response = request_next_question(clinic, build_empty_response(clinic, "risk", language="es-MX"))
    assert (list(get_questions(response)), get_questions(response)["harm"]["text"]) == (
        ["harm"],
        "¿Daño?",
    )
    while get_pending_link_id(response):
        response = request_next_question(clinic, add_answer(response, 1))
        assert (get_answers(response)["alert"], get_answers(response)["needs_review"]) == (
            True,
            True,
        )
        assert get_questions(response)["help"] == {
            "linkId": "help",
            "text": "Llámenos",
            "type": "display",
        }


@pytest.mark.usefixtures("risk")
def test_alert_survives_changed_answer(clinic):
    alerted = request_next_question(
        clinic, add_answer(request_next_question(clinic, build_empty_response(clinic, "risk")), 1)
    )
    done = complete_loop(clinic, add_answer(alerted | {"item": []}, 0, "harm"))
    assert (get_answers(done)["harm"], get_answers(done)["alert"]) == ("0", True)


def test_off_path_alerting_answer_is_kept(clinic):
    response = request_next_question(
        clinic, build_empty_response(clinic, item=build_phq_items(phq9=2))
    )
    assert get_pending_link_id(response) not in (None, "phq9")
    assert (get_answers(response)["phq9"], get_answers(response)["alert"]) == (PHQ_CODES[2], True)


@pytest.mark.usefixtures("risk")
def test_decline_survives_rebuilt_response(clinic):
    declined = request_next_question(
        clinic,
        add_answer(request_next_question(clinic, build_empty_response(clinic, "risk")), None),
    )
    marked = build_empty_response(clinic, "risk", item=declined["item"])
    for response in (declined | {"item": []}, marked):
        assert get_pending_link_id(request_next_question(clinic, response)) == "q0"
        done = get_answers(complete_loop(clinic, response))
        assert (done["needs_review"], "alert" in done, "harm" in done) == (True, False, False)


def test_reversed_item_and_reserved_link_id(admin):
    options = [{"value": value, "label": str(value)} for value in (1, 2, 3)]
    items = [{"id": "result", "text": "Calm?", "options": options, "reverse": True}]
    publish_fixed(admin, "odd", items, [3])
    done = complete_loop(admin, build_empty_response(admin, "odd"))
    *offered, _ = get_questions(done)["item:result"]["answerOption"]
    assert [option["extension"][0]["valueDecimal"] for option in offered] == [3, 2, 1]
    assert (get_answers(done)["result"], get_answers(done)["score"]) == ("eligible", 3)


def test_invalid_response_gets_400(clinic):
    (item,) = build_phq_items(phq2=1)
    foreign = [{"valueCoding": {"system": "http://example.org", "code": PHQ_CODES[1]}}]
    causes = {
        "resourceType": {"resourceType": "Patient"},
        "questionnaire-response": {"resourceType": "Parameters"},
        "status": {"status": "complete"},
        "entered-in-error": {"status": "entered-in-error"},
        "no such Questionnaire": {"contained": []},
        "names no screener": build_empty_response(clinic, "unknown"),
        "no item 'gad1'": {"item": build_phq_items(gad1=1)},
        "more than once": {"item": [item, item]},
        "Give one answer": {"item": [item | {"answer": item["answer"] * 2}]},
        "system http://loinc.org": {"item": [item | {"answer": foreign}]},
        "takes a valueCoding": {"item": [item | {"answer": [{"valueInteger": 1}]}]},
        "100,000 values": {"item": [{"linkId": "x", "answer": [{}] * 100}] * 1000},
        "at most 1000": {"item": [{"linkId": "x"}] * 1001},
    }
    for cause, change in causes.items():
        for path in (NEXT_QUESTION_PATH, STORE_PATH):
            assert cause in assert_error_outcome(
                post_resource(clinic, path, build_empty_response(clinic) | change), 400
            )
    assert list_resources(clinic, "sessions") == []


def generate_corruptions(node, invalid_value):
    """Every copy of `node` that has one element replaced."""
    yield invalid_value
    keys = node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ()
    for key in keys:
        for replacement in generate_corruptions(node[key], invalid_value):
            copy = deepcopy(node)
            copy[key] = replacement
            yield copy


@pytest.mark.usefixtures("risk")
@pytest.mark.parametrize("invalid_value", [None, "\0", 7, [{}]], ids=str)
def test_corrupted_message_never_causes_server_error(clinic, invalid_value):
    start = build_empty_response(clinic, "risk", subject={"reference": "Patient/1"}, language="en")
    response = request_next_question(clinic, add_answer(request_next_question(clinic, start), 1))
    for question in get_contained_form(response)["item"]:
        question.pop("answerOption", None)
    clinic.event_hooks["response"].clear()  # what we do not read comes back as it was sent
    replies = (
        post_resource(clinic, path, each)
        for each in generate_corruptions(response, invalid_value)
        for path in (NEXT_QUESTION_PATH, STORE_PATH)
    )
    assert {reply.status_code for reply in replies} == {200, 201, 400}
