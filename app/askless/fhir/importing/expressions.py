"""Evaluate a Questionnaire's expressions on the QuestionnaireResponse of a set of answers."""

import random
from collections import defaultdict
from collections.abc import Sequence
from decimal import Decimal
from functools import cache
from typing import Any, NamedTuple

from fhirpathpy.engine.nodes import ResourceNode
from fhirpathpy.engine.util import get_data

from askless.fhir.importing.definitions import Definition, Element, Expression, Questionnaire
from askless.fhir.importing.fhirpath import Collection, Interpreter, ParsedExpression
from askless.fhir.importing.questions import NUMERIC_TYPES, Question
from askless.fhir.terminology import CORE, FHIRPATH, Json
from askless.instruments.importing.formulas import MAX_FORMULA_DEPTH, Answers, FormulaError, Result

_VARIABLE = f"{CORE}variable"
_MAX_RANDOM_NUMBER = 12

Path = tuple[Definition, ...]  # an item's ancestors and the item; empty for the form itself


class _Step(NamedTuple):
    """An expression to evaluate: a variable, a calculated item, or the final one."""

    expression: ParsedExpression
    path: Path
    variables: dict[str, int]
    """For each variable that it uses: the index of the step that defines it."""
    question: Question | None
    """The calculated item that the result answers."""


class Program(NamedTuple):
    steps: list[_Step]
    """In dependency order. The last gives the result."""

    @property
    def strings(self) -> set[str]:
        """The string literals, which include the `linkId` of each item that it names."""
        return {text for step in self.steps for text in step.expression.strings}


class FormEvaluator:
    def __init__(self, resource: Json, form: Questionnaire, questions: Sequence[Question]) -> None:
        self._resource = resource
        self._form = form
        self._questions = questions
        self._parse = cache(ParsedExpression)
        self._random = random.Random(0)
        self._results: dict[tuple[ParsedExpression, str], Collection] = {}
        weights = defaultdict(set)
        for choice in (c for each in questions if not each.omission_cause for c in each.choices):
            weights[choice.answer.get("valueInteger", choice.answer.get("valueString"))].add(
                choice.weight
            )
        self._interpreter = Interpreter(weights)

    def compile_program(self, expression: Expression, path: Path) -> Program:
        """Order the variables and calculated items that `expression`, on the item `path`, needs."""
        steps: list[_Step] = []
        self._add_step(expression, path, steps, {}, 0)
        return Program(steps)

    def evaluate_program(self, program: Program, answers: Answers) -> Result:
        response, items = self._build_response(answers)
        results: list[Collection] = []
        for step in program.steps:
            variables: Json = {name: results[index] for name, index in step.variables.items()}
            variables |= {"resource": response, "questionnaire": self._resource}
            focus = response
            if step.path:
                item = items[step.path[-1].link_id]
                focus = ResourceNode.create_node(item, "QuestionnaireResponse.item")
            results.append(self._evaluate_step(step, focus, variables, items))
            if step.question:
                items[step.question.link_id]["answer"] = [
                    _build_calculated_answer(step.question, get_data(each)) for each in results[-1]
                ]
        return _convert_result(results[-1])

    def _evaluate_step(
        self, step: _Step, focus: Any, variables: Json, items: dict[str, Json]
    ) -> Collection:
        """Evaluate `step`. One that reads a single item is evaluated once for each answer to it."""
        expression = step.expression
        if expression.only_link_id is None:
            return self._interpreter.evaluate_expression(expression, focus, variables)
        key = expression, repr(items.get(expression.only_link_id))
        if key not in self._results:
            self._results[key] = self._interpreter.evaluate_expression(expression, focus, variables)
        return self._results[key]

    def _add_step(
        self,
        expression: Expression,
        path: Path,
        steps: list[_Step],
        indices: dict[int, int | None],
        depth: int,
    ) -> int:
        """Append the steps of `expression` unless they exist, and return the index of its own.

        Args:
            indices: By the identity of each expression: its step, or None while it is pending.
        """
        if (index := indices.get(id(expression))) is not None:
            return index
        if depth > MAX_FORMULA_DEPTH:
            raise FormulaError(f"its variables are nested over {MAX_FORMULA_DEPTH} deep")
        if expression.language != FHIRPATH:
            raise FormulaError(f"it is written in {expression.language!r}, not in FHIRPath")
        indices[id(expression)] = None
        parsed = self._parse(expression.expression)
        for each in self._questions:
            is_named = not parsed.strings.isdisjoint(parent.link_id for parent in each.path)
            if each.calculation and is_named and id(each.calculation) not in indices:
                self._add_step(each.calculation, each.path, steps, indices, depth + 1)
        variables = {
            name: self._add_step(*found, steps, indices, depth + 1)
            for name in sorted(parsed.variable_names)
            if (found := self._find_variable(name, path, expression))
        }
        question = next((each for each in self._questions if each.calculation is expression), None)
        steps.append(_Step(parsed, path, variables, question))
        indices[id(expression)] = len(steps) - 1
        return len(steps) - 1

    def _find_variable(
        self, name: str, path: Path, user: Expression
    ) -> tuple[Expression, Path] | None:
        """Return the innermost variable `name` that is in scope, and the item that defines it."""
        for length in range(len(path), -1, -1):
            element: Element = path[length - 1] if length else self._form
            for variable in element.find_expressions(_VARIABLE):
                if variable.name == name and variable is not user:
                    return variable, path[:length]
        return None

    def _build_response(self, answers: Answers) -> tuple[Json, dict[str, Json]]:
        """Build a QuestionnaireResponse, and return it with its items by `linkId`."""
        response: Json = {"resourceType": "QuestionnaireResponse", "status": "completed"}
        items: dict[str, Json] = {}
        for question in self._questions:
            parent = response
            for definition in question.path:
                if definition.link_id not in items:
                    items[definition.link_id] = {"linkId": definition.link_id}
                    container = parent["answer"][0] if "answer" in parent else parent
                    container.setdefault("item", []).append(items[definition.link_id])
                parent = items[definition.link_id]
            if answer := self._select_answer(question, answers):
                parent["answer"] = [dict(answer)]
        return response, items

    def _select_answer(self, question: Question, answers: Answers) -> Json | None:
        """Return the answer to `question`.

        One that is left out gets a random answer, so a formula that uses it fails verification.
        """
        if not question.omission_cause:
            value = answers.get(question.item_id)
            return None if value is None else question.choices_by_value[value].answer
        if not question.is_asked or self._random.random() < 0.5:
            return None
        if question.choices:
            return self._random.choice(question.choices).answer
        number = self._random.randrange(_MAX_RANDOM_NUMBER)
        if question.is_free_text:
            return {"valueString": f"text {number}"}
        if question.definition.type in NUMERIC_TYPES:
            return _build_calculated_answer(question, number)
        weight = {"url": f"{CORE}itemWeight", "valueDecimal": number}
        return {"valueCoding": {"code": str(number), "extension": [weight]}, "extension": [weight]}


def _build_calculated_answer(question: Question, value: Any) -> Json:
    kind = question.definition.type
    if kind == "quantity":
        return {"valueQuantity": {"value": value}}
    if isinstance(value, dict):
        return {"valueCoding": value}
    return {f"value{kind.title() if kind in (*NUMERIC_TYPES, 'boolean') else 'String'}": value}


def _convert_result(collection: Collection) -> Result:
    match list(map(get_data, collection)):
        case []:
            return None
        case [bool(value)]:
            return "Yes" if value else "No"
        case [int() | Decimal() as number]:
            return float(number)
        case [str(text)] | [{"display": str(text)}]:
            return text
    raise FormulaError("its result is not one number or one text")
