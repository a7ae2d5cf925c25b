"""Bind a Questionnaire's calculated items and conditions to the answers of its items."""

import operator
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from typing import Any

from askless.fhir.importing.definitions import Definition, EnableWhen, Expression
from askless.fhir.importing.expressions import FormEvaluator, Path, Program
from askless.fhir.importing.questions import NUMERIC_TYPES, Question
from askless.fhir.importing.texts import to_text
from askless.fhir.terminology import SDC, Json
from askless.instruments.importing.formulas import Answers, DisplayRule, Formula, FormulaError
from askless_engines.data.instrument import DEFAULT_SCORE_ID

# FHIRPath is slow to evaluate: one total can take over ten milliseconds.
_SAMPLE_COUNT = 200
_ENABLE_WHEN_EXPRESSION = f"{SDC}StructureDefinition/sdc-questionnaire-enableWhenExpression"
_COMPARATORS: dict[str, Callable[[Any, Any], bool]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


class FormLogic:
    def __init__(self, evaluator: FormEvaluator, questions: Sequence[Question]) -> None:
        self._evaluator = evaluator
        self._questions = {question.link_id: question for question in questions}

    def build_formula(self, question: Question, expression: Expression) -> Formula:
        get_program = cache(lambda: self._compile_program(expression, question.path))
        return Formula(
            question.link_id,
            lambda answers: self._evaluator.evaluate_program(get_program(), answers),
            _SAMPLE_COUNT,
            title=to_text(question.text),
            is_numeric=question.definition.type in NUMERIC_TYPES,
        )

    def build_rule(self, question: Question) -> DisplayRule | None:
        """Return the rule that the conditions of `question` and of its ancestors amount to."""
        rules = []
        for length, definition in enumerate(question.path, 1):
            path = question.path[:length]
            if definition.enable_when:
                rules.append(self._build_enable_when_rule(definition))
            for expression in definition.find_expressions(_ENABLE_WHEN_EXPRESSION):
                rules.append(self._build_expression_rule(expression, path))
            # A question under another is asked once that has an answer.
            if length < len(question.path) and definition.type != "group":
                exists = {"question": definition.link_id, "operator": "exists"}
                rules.append(self._build_comparison(EnableWhen.model_validate(exists)))
        return _combine_rules(rules, all) if rules else None

    def _compile_program(self, expression: Expression, path: Path) -> Program:
        program = self._evaluator.compile_program(expression, path)
        for link_id in sorted(program.strings & self._questions.keys()):
            question = self._questions[link_id]
            is_total = question.definition is path[-1]
            if not (question.is_asked or question.calculation or is_total):
                raise FormulaError(f"it uses {link_id!r}, which is hidden or has no formula")
        return program

    def _build_enable_when_rule(self, definition: Definition) -> DisplayRule:
        rules = list(map(self._build_comparison, definition.enable_when))
        return _combine_rules(rules, all if definition.enable_behavior == "all" else any)

    def _build_comparison(self, condition: EnableWhen) -> DisplayRule:
        question = self._questions.get(condition.question)

        def evaluate_answers(answers: Answers) -> bool:
            if question is None or question.omission_cause:
                raise FormulaError(f"it uses {condition.question!r}, which is not an item")
            value = answers.get(question.item_id)
            answer = None if value is None else question.choices_by_value[value].answer
            return _compare_answer(answer, condition)

        item_ids = [question.item_id] if question and not question.omission_cause else []
        return DisplayRule(frozenset(item_ids), evaluate_answers)

    def _build_expression_rule(self, expression: Expression, path: Path) -> DisplayRule:
        get_program = cache(lambda: self._compile_program(expression, path))
        named: list[Question] = []
        with suppress(FormulaError):  # `evaluate` raises it again
            strings = get_program().strings
            named = [each for link_id, each in self._questions.items() if link_id in strings]

        def evaluate_answers(answers: Answers) -> bool:
            program = get_program()
            for each in named:
                if each.omission_cause:
                    raise FormulaError(f"it uses {each.link_id!r}, which is not an item")
            # It can also read items that it does not name, which are blank in `answers`.
            results = {
                self._evaluator.evaluate_program(program, {**others, **answers}) == "Yes"
                for others in self._list_other_answers(named)
            }
            if len(results) > 1:
                raise FormulaError("it depends on more than one item")
            return results.pop()

        return DisplayRule(
            frozenset(q.item_id for q in named if not q.omission_cause), evaluate_answers
        )

    def _list_other_answers(self, named: Sequence[Question]) -> list[Answers]:
        """Return no answers, the lowest values and the highest, for the items not in `named`."""
        others = [q for q in self._questions.values() if not q.omission_cause and q not in named]
        extremes = (
            {q.item_id: select(q.choices_by_value) for q in others} for select in (min, max)
        )
        return [{}, *extremes]


def build_weight_sum(questions: Sequence[Question]) -> Formula:
    """Return the sum of the answers' weights, which is blank if an answer has none."""

    def evaluate_answers(answers: Answers) -> float | None:
        answered = (each for each in questions if each.item_id in answers)
        weights = [each.choices_by_value[answers[each.item_id]].weight for each in answered]
        return None if None in weights else sum(weight or 0 for weight in weights)

    return Formula(DEFAULT_SCORE_ID, evaluate_answers, _SAMPLE_COUNT)


def _combine_rules(
    rules: Sequence[DisplayRule], combine: Callable[[list[bool]], bool]
) -> DisplayRule:
    item_ids = frozenset[str]().union(*(rule.item_ids for rule in rules))
    return DisplayRule(item_ids, lambda answers: combine([r.evaluate(answers) for r in rules]))


def _compare_answer(answer: Json | None, condition: EnableWhen) -> bool:
    """Apply an `enableWhen`. In R4, "!=" means that no answer is equal, so a blank satisfies it."""
    if condition.operator == "exists":
        return (answer is not None) == (condition.answer_boolean is not False)
    if answer is None:
        return condition.operator == "!="
    if condition.operator in ("=", "!="):
        return _is_equal(answer, condition) == (condition.operator == "=")
    bound = (
        condition.answer_decimal if condition.answer_integer is None else condition.answer_integer
    )
    if condition.operator not in _COMPARATORS or bound is None or "valueInteger" not in answer:
        raise FormulaError(f"the operator {condition.operator!r} does not apply to its answer")
    return _COMPARATORS[condition.operator](answer["valueInteger"], bound)


def _is_equal(answer: Json, condition: EnableWhen) -> bool:
    if (expected := condition.answer_coding) is not None:
        coding = answer.get("valueCoding", {})
        systems = {coding.get("system"), expected.system} - {None}
        key = "code" if expected.code else "display"
        return len(systems) < 2 and coding.get(key) == (expected.code or expected.display)
    expected_values: dict[str, list[object]] = {
        "valueBoolean": [condition.answer_boolean],
        "valueInteger": [condition.answer_integer, condition.answer_decimal],
        "valueString": [condition.answer_string],
    }
    return any(key in answer and answer[key] in each for key, each in expected_values.items())
