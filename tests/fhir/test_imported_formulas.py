"""FHIRPath formulas and conditions are reproduced exactly, or left out with their cause."""

import pytest

from askless.fhir.importer import import_questionnaire
from askless.fhir.importing.fhirpath import Interpreter, ParsedExpression
from tests.fhir.form_filler import CORE
from tests.fhir.questionnaires import (
    SDC,
    build_choice,
    build_expression,
    build_form,
    build_formula,
    build_options,
)
from tests.instruments.reference_scoring import (
    assert_same_scores,
    assert_unscored,
    list_bands,
    list_conditions,
)

WEIGHTS = "%resource.item.answer.value.weight()"
ITEMS = [build_choice(link_id, answerOption=build_options(0, 1, 2)) for link_id in "abc"]


def select_answer(link_id):
    return f"%resource.item.where(linkId = '{link_id}').answer.value"


A, B, C = (f"{select_answer(link_id)}.weight()" for link_id in "abc")


def import_items(*items, **elements):
    return import_questionnaire(build_form(*items, **elements), None)


def build_condition(question, operator="=", code="c1"):
    return {"question": question, "operator": operator, "answerCoding": {"code": code}}


FORMULAS = {
    f"{A} + {C}": lambda a, b, c: a + c,
    f"{A} + (2 - {B}) + {C} * 3": lambda a, b, c: a + 2 - b + 3 * c,
    f"{WEIGHTS}.sum() * 4": lambda *values: 4 * sum(values),
    f"{WEIGHTS}.avg()": lambda *values: sum(values) / 3,
    f"{WEIGHTS}.aggregate($total + $this, 0)": lambda *values: sum(values),
    f"{WEIGHTS}.where($this >= 2).count()": lambda *values: values.count(2),
    f"{A}.combine({B}).sum()": lambda a, b, c: a + b,
    f"iif({select_answer('a')}.code = 'c0', 1, 0) + {B}": lambda a, b, c: (a == 0) + b,
    "%resource.repeat(item).answer.valueCoding.ordinal().sum()": lambda *values: sum(values),
    "%resource.descendants().where(linkId in ('b' | 'c')).answer.valueCoding"
    f".extension('{CORE}ordinalValue').value.sum()": lambda a, b, c: b + c,
}


@pytest.mark.parametrize("formula", FORMULAS, ids=range(len(FORMULAS)))
def test_formula_is_reproduced(formula):
    assert_same_scores(import_items(*ITEMS, build_formula(formula)).instrument, FORMULAS[formula])


def test_variables_look_up_weights_in_the_questionnaire():
    lookup = (
        "%questionnaire.item.where(linkId = '{0}').answerOption.where(valueCoding.code = "
        "%resource.item.where(linkId = '{0}').answer.valueCoding.code).extension.valueDecimal"
    )
    variables = [build_expression(CORE + "variable", lookup.format(n), name=n) for n in "ac"]
    formula = build_formula("iif(%a.exists() or %c.exists(), iif(%a.exists(), %a, 0) + %c, {})")
    instrument = import_items(*ITEMS, formula, extension=variables).instrument
    assert_same_scores(instrument, lambda a, b, c: a + c)


def test_calculated_items_become_scores_and_bands():
    instrument = import_items(
        *ITEMS,
        build_formula(f"iif({select_answer('all')} >= 4, 'High', 'Low')", "level", "string"),
        build_formula(f"{A} + {B}", "part"),
        build_formula(f"{select_answer('part')} + {C}", "all"),
    ).instrument
    assert [(s.id, s.items) for s in instrument.scores] == [
        ("all", ("a", "b", "c")),
        ("part", ("a", "b")),
    ]
    assert list_bands(instrument.scores[0]) == [(0, "Low"), (4, "High")]


UNSUPPORTED_FORMULAS = {
    f"{A} * {B} + {C}": "not a sum or mean",
    f"{WEIGHTS}.max()": "not a sum or mean",
    f"({A} | {B} | {C}).sum()": "not a sum or mean",  # a union drops equal weights
    f"{A} + iif({select_answer('days')} > 3, 1, 0)": "not a sum or mean",
    f"{A} + {B} )": "syntax is invalid",
    f"{A} + {B}.trace('x')": "trace() is not supported",
    "(" * 51 + "1" + ")" * 51: "the limit is 50",
    "1 + " * 20_000 + "1": "the limit is 50,000",
    "1 + " * 1_500 + "1": "too many operators",
    "1.repeat($this + 1).count()": "steps to evaluate",
    "'ab'.repeat($this & $this).count()": "too large",
}


@pytest.mark.parametrize("formula", UNSUPPORTED_FORMULAS, ids=range(len(UNSUPPORTED_FORMULAS)))
def test_unsupported_formula_leaves_items_unscored(formula):
    days = {"linkId": "days", "type": "integer", "text": "Days?"}
    result = import_items(*ITEMS, days, build_formula(formula))
    assert_unscored(result, UNSUPPORTED_FORMULAS[formula])


def test_conditions_of_items_groups_and_parents_become_gates():
    expression = build_expression(SDC + "enableWhenExpression", f"{A} > 1")
    any_of = [build_condition("a"), build_condition("a", code="c2")]
    group = {"linkId": "g", "type": "group", "enableWhen": [build_condition("a", "!=")]}
    is_true = {"question": "yes", "operator": "=", "answerBoolean": True}
    instrument = import_items(
        ITEMS[0],
        build_choice("b", enableWhen=any_of, enableBehavior="any", item=[build_choice("child")]),
        group | {"item": [build_choice("c")]},
        build_choice("d", extension=[expression]),
        {"linkId": "yes", "type": "boolean", "text": "Any?"},
        build_choice("e", enableWhen=[is_true]),
    ).instrument
    assert list_conditions(instrument) == [
        *(None, ("a", (1, 2)), ("b", (0, 1)), ("a", (0, 2)), ("a", (2,))),
        *(None, ("yes", (1,))),
    ]


def test_disabled_item_adds_nothing_whatever_its_lowest_weight():
    gated = build_choice("b", answerOption=build_options(1, 2), enableWhen=[build_condition("a")])
    instrument = import_items(ITEMS[0], gated).instrument
    assert_same_scores(instrument, lambda a, b: a + (b if a == 1 else 0))


def test_condition_on_two_items_is_left_out_with_its_score():
    conditions = [build_condition("a"), build_condition("b")]
    result = import_items(
        *ITEMS[:2], build_choice("c", enableWhen=conditions, enableBehavior="all")
    )
    assert list_conditions(result.instrument) == [None] * 3
    assert_unscored(result, "'c' is asked of everyone")


@pytest.mark.parametrize(
    ("expression", "link_id"),
    [
        (A, "a"),
        (f"iif({A}.exists(), {A}, 0)", "a"),
        (f"%questionnaire.item.answerOption.where(valueCoding = {select_answer('a')})", "a"),
        (f"{A} + {B}", None),
        (f"{A} + {WEIGHTS}.sum()", None),
        (f"{A} + %other", None),
        (f"{A} + %context.item.count()", None),
        (f"{A} + item.answer.count()", None),
        (f"{A}.combine(item.answer.value.weight())", None),
        (f"iif(where(item.answer.exists()).exists(), {A}, 0)", None),
    ],
    ids=range(10),
)
def test_only_link_id_requires_that_nothing_else_is_read(expression, link_id):
    assert ParsedExpression(expression).only_link_id == link_id


def test_variable_of_one_item_is_evaluated_once_for_each_option(monkeypatch):
    evaluate, link_ids = Interpreter.evaluate_expression, []

    def record_evaluation(self, expression, *arguments):
        link_ids.append(expression.only_link_id)
        return evaluate(self, expression, *arguments)

    monkeypatch.setattr(Interpreter, "evaluate_expression", record_evaluation)
    variables = [
        build_expression(CORE + "variable", expression, name=name)
        for name, expression in zip("abc", (A, B, C), strict=True)
    ]
    result = import_items(*ITEMS, build_formula("%a + 2 * %b + %c"), extension=variables)
    assert_same_scores(result.instrument, lambda a, b, c: a + 2 * b + c)
    assert list(map(link_ids.count, "abc")) == [3, 3, 3]
