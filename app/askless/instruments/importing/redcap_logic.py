"""Bind a REDCap form's calculations and branching logic to the answers of its items."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from askless.instruments.importing.building import sanitize_id
from askless.instruments.importing.formulas import (
    Answers,
    DisplayRule,
    Formula,
    FormulaError,
    Result,
)
from askless.instruments.importing.redcap_dictionary import Field, clean_text
from askless.instruments.importing.redcap_syntax import Expression, compile_expression, parse_value

SAMPLE_COUNT = 1_000
_FIELD_NAME = re.compile(r"\[(\w+)")


class _Program(NamedTuple):
    """An expression, and the calculated fields that it needs, in dependency order."""

    expression: Expression
    steps: list[tuple[str, Expression]]
    question_names: frozenset[str]


class FormLogic:
    def __init__(self, fields: Sequence[Field]) -> None:
        self._formulas = {field.name: field.formula for field in fields if field.formula}
        self._codes = {
            field.name: {
                value: parse_value(code)
                for value, (code, _) in zip(field.values, field.choices, strict=True)
            }
            for field in fields
            if field.is_question
        }
        self._item_ids = {name: sanitize_id(name) for name in self._codes}
        self._compile_expression = cache(compile_expression)

    def uses_questions(self, text: str) -> bool:
        """Return whether `text`, valid or not, names a question, directly or through a formula."""
        names, pending = set[str](), [text]
        while pending:
            new_names = set(_FIELD_NAME.findall(pending.pop())) - names
            names |= new_names
            pending += [self._formulas[name] for name in new_names & self._formulas.keys()]
        return not names.isdisjoint(self._codes)

    def build_formula(self, field: Field) -> Formula:
        evaluate = self._build_function(field.formula or "")
        is_numeric = field.field_type == "calc" or self._gives_numbers(evaluate)
        title = clean_text(field.label) or None
        return Formula(field.name, evaluate, SAMPLE_COUNT, title, is_numeric)

    def build_rule(self, logic: str) -> DisplayRule:
        names: frozenset[str] = frozenset()
        with suppress(FormulaError):  # `evaluate` raises it again
            names = self._compile_program(logic).question_names
        evaluate = self._build_function(logic)
        item_ids = frozenset(map(self._item_ids.__getitem__, names))
        return DisplayRule(item_ids, lambda answers: bool(evaluate(answers)))

    def _gives_numbers(self, evaluate: Callable[[Answers], Result]) -> bool:
        """Return whether a @CALCTEXT gives numbers, judging by the lowest and highest values."""
        extremes = (
            {self._item_ids[name]: select(codes) for name, codes in self._codes.items()}
            for select in (min, max)
        )
        try:
            results = list(map(evaluate, extremes))
        except FormulaError:
            return True  # It may be the total, so no other may be assumed.
        return not any(isinstance(each, str) for each in results) and results != [None, None]

    def _build_function(self, text: str) -> Callable[[Answers], Result]:
        get_program = cache(lambda: self._compile_program(text))

        def evaluate_answers(answers: Answers) -> Result:
            program = get_program()
            fields = {
                name: self._codes[name][answers[self._item_ids[name]]]
                for name in program.question_names
                if self._item_ids[name] in answers
            }
            for name, expression in program.steps:
                fields[name] = expression(fields)
            return program.expression(fields)

        return evaluate_answers

    def _compile_program(self, text: str) -> _Program:
        expression, direct_names = self._compile_expression(text)
        dependencies: dict[str, frozenset[str]] = {}
        pending = sorted(direct_names)
        while pending:
            if (name := pending.pop()) not in dependencies:
                dependencies[name] = self._find_dependencies(name)
                pending += sorted(dependencies[name])
        try:
            order = list(TopologicalSorter(dependencies).static_order())
        except CycleError as error:
            raise FormulaError(f"the formula {error.args[1][0]!r} depends on itself") from None
        steps = [
            (name, self._compile_expression(self._formulas[name])[0])
            for name in order
            if name not in self._codes
        ]
        return _Program(expression, steps, frozenset(self._codes.keys() & dependencies))

    def _find_dependencies(self, name: str) -> frozenset[str]:
        if name in self._codes:
            return frozenset()
        if name not in self._formulas:
            raise FormulaError(f"it uses [{name[:80]}], which is not an item of this form")
        return self._compile_expression(self._formulas[name])[1]
