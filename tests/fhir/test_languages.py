"""FHIR resources state the language of their text."""

from askless.sites.service import DEFAULT_HELP
from tests.fhir.form_filler import (
    add_answer,
    build_empty_response,
    get_questions,
    request_next_question,
)
from tests.harness import assert_success
from tests.translations import GARDEN, publish_instrument, translate_instrument


def get_languages(response):
    return response["language"], response["contained"][0]["language"]


def test_loop_states_fallback_and_keeps_help_language(admin, clinic):
    publish_instrument(admin, GARDEN)
    reply = request_next_question(clinic, build_empty_response(clinic, "garden", language="es"))
    assert get_languages(reply) == ("en", "en")
    reply = request_next_question(clinic, add_answer(reply, 1))
    assert get_questions(reply)["help"]["text"] == DEFAULT_HELP["es"]


def test_loop_and_record_use_uploaded_translation(admin, clinic):
    translate_instrument(admin, "gad7", "fr")
    loop = request_next_question(clinic, build_empty_response(clinic, "gad7", language="fr-CA"))
    session = clinic.start_session("gad7", language="fr")
    record = assert_success(clinic.get(f"/fhir/QuestionnaireResponse/{session['id']}"))
    for response in (loop, record):
        assert get_languages(response) == ("fr", "fr")
        assert get_questions(response)["gad1"]["text"] == "Essai été item:gad1"
        decline = get_questions(response)["gad1"]["answerOption"][-1]["valueCoding"]
        assert decline["display"] == "Essai été page:decline"


def test_form_from_another_system_keeps_its_language(clinic):
    answer = {"valueCoding": {"system": "http://loinc.org", "code": "LA6568-5"}}
    answers = [{"linkId": f"gad{n}", "answer": [answer]} for n in range(1, 8)]
    response = {
        "resourceType": "QuestionnaireResponse",
        "questionnaire": f"{clinic.base_url.join('/fhir')}/Questionnaire/gad7",
        "status": "completed",
        "language": "es",
        "item": answers,
    }
    stored = assert_success(clinic.post("/fhir/QuestionnaireResponse", json=response), 201)
    assert get_languages(stored) == ("es", "en")
    assert clinic.get_session(stored)["language"] == "es"
