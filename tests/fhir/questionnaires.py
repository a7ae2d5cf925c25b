"""Builders of Questionnaires to import."""

from tests.fhir.form_filler import CORE

SDC = "http://hl7.org/fhir/uv/sdc/StructureDefinition/sdc-questionnaire-"


def build_weight(value, kind="ordinalValue"):
    return {"extension": [{"url": CORE + kind, "valueDecimal": value}]}


def build_options(*weights):
    return [
        {"valueCoding": {"code": f"c{n}", "display": f"Option {n}"}}
        | ({} if w is None else build_weight(w))
        for n, w in enumerate(weights)
    ]


def build_choice(link_id="a", **elements):
    return {
        "linkId": link_id,
        "text": "Low?",
        "type": "choice",
        "answerOption": build_options(0, 1),
    } | elements


def build_expression(url, expression, **fields):
    return {"url": url, "valueExpression": {"expression": expression, **fields}}


def build_formula(expression, link_id="sum", item_type="decimal"):
    extension = build_expression(SDC + "calculatedExpression", expression)
    return {"linkId": link_id, "type": item_type, "extension": [extension]}


def build_form(*items, **elements):
    return {"resourceType": "Questionnaire", "id": "mine", "item": list(items)} | elements
