import json

import pytest

from askless.fhir.importer import import_questionnaire
from askless.fhir.questions import build_question
from askless.http.errors import InvalidRequestError
from askless.instruments.builtin import builtin_instrument
from askless_engines.core.errors import InputError
from askless_engines.data.instrument import Instrument
from tests.fhir.form_filler import (
    CORE,
    assert_error_outcome,
    build_empty_response,
    complete_loop,
    create_fixed_calibration,
    get_answers,
    post_resource,
)
from tests.fhir.questionnaires import (
    build_choice,
    build_form,
    build_formula,
    build_options,
    build_weight,
)
from tests.harness import assert_success
from tests.reference import get_reference_path

PHQ9 = builtin_instrument("phq9")


def import_items(*items, **elements):
    return import_questionnaire(build_form(*items, **elements), None).instrument


def test_loinc_phq9_imports_with_alert_and_runs(admin):
    items = [build_question(item, "en") | {"linkId": f"/{item.loinc}"} for item in PHQ9.items]
    total = {"linkId": "total", "type": "decimal"}
    total["code"] = [{"system": "http://loinc.org", "code": "44261-6"}]
    resource = build_form(
        *items, build_choice("difficulty", answerOption=build_options(None, None)), total
    )
    reply = post_resource(admin, "/fhir/Questionnaire?id=theirs", resource)
    messages = " ".join(issue["details"]["text"] for issue in assert_success(reply, 201)["issue"])
    assert all(
        part in messages for part in ("alert: 44260-8", "'total' is left", "'difficulty' has no")
    )
    instrument = assert_success(admin.get(reply.links["alternate"]["url"]))
    assert (instrument["total_loinc"], instrument["items"][8]["alert_values"]) == (
        "44261-6",
        [1, 2, 3],
    )
    admin.publish_screener("theirs", create_fixed_calibration(admin, "theirs", [10]))
    assert get_answers(complete_loop(admin, build_empty_response(admin, "theirs"), 1))["alert"]
    assert_success(post_resource(admin, "/fhir/Questionnaire?id=theirs", resource))
    assert_error_outcome(post_resource(admin, "/fhir/Questionnaire?id=phq9", resource), 409)
    assert_error_outcome(
        post_resource(admin, "/fhir/Questionnaire", build_form(build_choice(repeats=True))),
        422,
        "cannot_be_scored",
    )
    assert_error_outcome(
        post_resource(admin, "/fhir/Questionnaire", {"resourceType": "Patient"}), 400
    )


def test_weights_are_read_from_every_location():
    codings = [
        {"code": f"c{n}", "display": f"Option {n}"} | build_weight(n, "itemWeight") for n in (3, 1)
    ]
    composed = {
        "resourceType": "ValueSet",
        "id": "c",
        "compose": {"include": [{"concept": codings}]},
    }
    expanded = {"resourceType": "ValueSet", "id": "e", "expansion": {"contains": codings}}
    instrument = import_items(
        build_choice("a", answerOption=build_options(3, 1)),
        build_choice("b", answerOption=[{"valueCoding": coding} for coding in codings]),
        build_choice("c", answerOption=[], answerValueSet="#c"),
        build_choice("d", answerOption=[], answerValueSet="#e"),
        build_choice("e", type="integer", answerOption=[{"valueInteger": 3}, {"valueInteger": 1}]),
        build_formula("%resource.item.where(linkId != '/1-2').answer.value.weight().sum()"),
        contained=[composed, expanded],
    )
    assert [item.scores for item in instrument.items] == [(3, 1)] * 5


def test_group_and_display_text_are_preserved():
    groups = [
        {"linkId": "g1", "type": "group", "text": "At home:", "item": [build_choice("a")]},
        {"linkId": "g2", "type": "group", "text": "At work:", "item": [build_choice("b")]},
    ]
    instrument = import_items({"linkId": "i", "type": "display", "text": "Last week."}, *groups)
    assert instrument.instructions == "Last week."
    assert [item.text for item in instrument.items] == ["At home: Low?", "At work: Low?"]


def test_partial_panel_has_no_codes_and_warns_of_no_alerts():
    result = import_questionnaire(
        build_form(*(build_question(item, "en") for item in PHQ9.items[:8])), None
    )
    assert (result.instrument.loinc, result.instrument.total_loinc) == (None, None)
    assert "No answer raises an alert" in result.warnings[0]


def test_alerting_item_is_detected_by_code():
    item = build_choice(code=[{"code": "44260-8"}], answerOption=build_options(1, 2, 3, 4))
    assert import_items(item).items[0].alert_values == (2, 3, 4)


TWO_WEIGHTS = {"valueCoding": {"display": "Often"} | build_weight(1)} | build_weight(2)
INVALID_FORMS = {
    "two weights": [build_choice(answerOption=[*build_options(0), TWO_WEIGHTS])],
    "no wording": [build_choice(answerOption=[{"valueCoding": {"code": "x"}}] * 2)],
    "not fetched": [build_choice(answerOption=[], answerValueSet="http://example.org/ValueSet/1")],
    "it repeats": [{"linkId": "g", "type": "group", "repeats": True, "item": [build_choice()]}],
    "type open-choice": [build_choice(type="open-choice")],
    "so it must be asked": [build_choice(), build_choice("b", text="Suicidal?", repeats=True)],
    "has no text": [build_choice(text=None)],
    "modifier": [build_choice(modifierExtension=[{"url": "http://example.org/x"}])],
    "more than once": [build_choice(), build_choice()],
    "less than or equal": [build_choice(answerOption=build_options(0, 1e300))],
    "at most 500": [build_choice(f"i{n}") for n in range(501)],
}


@pytest.mark.parametrize("cause", INVALID_FORMS)
def test_invalid_form_is_rejected_with_cause(cause):
    with pytest.raises((InputError, InvalidRequestError), match=cause):
        import_items(*INVALID_FORMS[cause])


UNSCORED_FORMS = {
    "lack `itemWeight`": [build_choice(answerOption=build_options(None, None))],
    "only some options": [build_choice(answerOption=build_options(0, 1, None))],
    'may include "days"': [build_choice(), {"linkId": "days", "type": "integer", "text": "Days?"}],
    "but has no weights": [
        build_choice(),
        build_question(PHQ9.items[8], "en") | {"answerOption": build_options(None, None)},
    ],
    "undefined environment variable: a": [build_choice(), build_formula("%a + (1 - %b)")],
}


@pytest.mark.parametrize("cause", UNSCORED_FORMS)
def test_form_without_known_scoring_is_unscored_with_cause(cause):
    result = import_questionnaire(build_form(*UNSCORED_FORMS[cause]), None)
    assert not any(item.scored for item in result.instrument.items)
    assert cause in " ".join(result.warnings)


@pytest.mark.parametrize("weights", [(0, 0.5), (0, 0, 1), (2, 1.25, 2), (0, 1, 99)])
def test_fractional_repeated_and_large_weights_are_option_scores(weights):
    assert (
        import_items(build_choice(answerOption=build_options(*weights))).items[0].scores == weights
    )


def test_expansion_weights_are_read_from_properties_and_composition():
    url = (
        "http://hl7.org/fhir/5.0/StructureDefinition/extension-ValueSet.expansion.contains.property"
    )
    parts = [{"url": "code", "valueCode": "itemWeight"}, {"url": "value", "valueDecimal": 4}]
    contains = [
        {"code": "x", "display": "X", "extension": [{"url": url, "extension": parts}]},
        {"code": "y", "display": "Y", "property": [{"code": "itemWeight", "valueDecimal": 2}]},
        {"code": "z", "display": "Z"},
    ]
    value_set = {
        "resourceType": "ValueSet",
        "id": "v",
        "compose": {"include": [{"concept": [{"code": "z"} | build_weight(1)]}]},
        "expansion": {"contains": contains},
    }
    item = build_choice(answerOption=[], answerValueSet="#v")
    assert import_items(item, contained=[value_set]).items[0].scores == (4, 2, 1)


def build_translations(**contents):
    parts = (
        [{"url": "lang", "valueCode": tag}, {"url": "content", "valueString": content}]
        for tag, content in contents.items()
    )
    return {"extension": [{"url": CORE + "translation", "extension": each} for each in parts]}


def test_translations_are_imported():
    options = build_options(0, 1)
    options[0]["valueCoding"]["_display"] = build_translations(es="Nunca")
    item = build_choice(answerOption=options, _text=build_translations(es="¿Bajo?", pt_br="Baixo?"))
    group = {"linkId": "g", "type": "group", "text": "At home:", "item": [item]}
    group["_text"] = build_translations(es="En casa:")
    instrument = import_items(
        group, build_choice("b"), title="Mood", _title=build_translations(pt_br="Humor")
    )
    assert instrument.title == {"en": "Mood", "pt-BR": "Humor"}
    assert instrument.items[0].text == {"en": "At home: Low?", "es": "En casa: ¿Bajo?"}
    assert instrument.items[0].options[0].label == {"en": "Option 0", "es": "Nunca"}
    assert import_items(build_choice(text="¿Bajo?"), language="es").items[0].text == {
        "es": "¿Bajo?"
    }


@pytest.mark.parametrize(
    ("name", "scored_count", "warning"),
    [
        ("phq9", 9, "'69722-7' has no weights"),
        ("audit_c", 0, 'lacks a formula, so its total may include "/68517-2"'),
        ("hunger_vital_sign", 0, "options lack `itemWeight`"),
        ("taps", 0, "options lack `itemWeight`"),
    ],
)
def test_us_core_form_has_true_scoring_or_none(admin, name, scored_count, warning):
    resource = json.loads(get_reference_path(f"fhir/us_core_{name}.json").read_text())
    reply = post_resource(admin, "/fhir/Questionnaire?id=theirs", resource)
    issues = assert_success(reply, 201)["issue"]
    assert any(warning in issue["details"]["text"] for issue in issues)
    items = Instrument(**assert_success(admin.get("/v1/instruments/theirs"))).items
    assert [item.scores for item in items if item.scored] == [(0, 1, 2, 3)] * scored_count
