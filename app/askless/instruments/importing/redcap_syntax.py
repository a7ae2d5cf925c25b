"""Parse and evaluate REDCap's calculations and branching logic.

A blank makes arithmetic blank, is skipped by `sum`, `mean`, `min` and `max`, and equals only ''.
"""

import math
import operator
import re
import statistics
from collections.abc import Callable, Iterator, Mapping, Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_UP, Decimal
from functools import cache, partial
from typing import Any

from lark import Lark, Token, Transformer, UnexpectedInput, v_args

from askless.instruments.importing.formulas import FormulaError, Result, check_formula_size

Fields = Mapping[str, Result]  # by name; a blank field is None or absent
Expression = Callable[[Fields], Result]

# Repetition keeps a long sum flat, so only parentheses deepen the tree.
_GRAMMAR = r"""
?start: disjunction
?disjunction: conjunction (_OR conjunction)*
?conjunction: comparison (_AND comparison)*
?comparison: terms (COMPARATOR terms)?
?terms: factors (SIGN factors)*
?factors: signed (TIMES signed)*
?signed: SIGN? power
?power: atom (CARET atom)?
?atom: NUMBER -> number
    | STRING -> string
    | BOOLEAN -> boolean
    | FIELD -> field
    | NAME "(" disjunction ("," disjunction)* ")" -> call
    | "(" disjunction ")"

_OR.2: /or\b/i | "||"
_AND.2: /and\b/i | "&&"
BOOLEAN.2: /(true|false)\b/i
COMPARATOR: "<=" | ">=" | "<>" | "!=" | "==" | "=" | "<" | ">"
SIGN: "+" | "-"
TIMES: "*" | "/"
CARET: "^"
NUMBER: /[0-9]+\.?[0-9]*|\.[0-9]+/
STRING: /"[^"]*"|'[^']*'/
FIELD: /(\[[^\[\]]+\])+/
NAME: /[a-z_]+/i
%ignore /\s+/
%ignore /(#|\/\/)[^\n]*/
"""
_NUMBER = re.compile(r"\s*-?(?:[0-9]+\.?[0-9]*|\.[0-9]+)\s*")
_COMPARATORS: dict[str, Callable[[Any, Any], bool]] = {
    "=": operator.eq,
    "==": operator.eq,
    "<>": operator.ne,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_OPERATORS: dict[str, Callable[[float, float], float]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "^": math.pow,
}
_AGGREGATES: dict[str, Callable[[list[float]], float]] = {
    "sum": math.fsum,
    "mean": statistics.fmean,
    "median": statistics.median,
    "min": min,
    "max": max,
}


def _round_number(mode: str, number: float, decimals: float = 0) -> float:
    return float(Decimal(f"{number:.15g}").quantize(Decimal(1).scaleb(-int(decimals)), mode))


_SCALAR_FUNCTIONS: dict[str, Callable[..., float]] = {
    "abs": abs,
    "sqrt": math.sqrt,
    "round": partial(_round_number, ROUND_HALF_UP),
    "roundup": partial(_round_number, ROUND_CEILING),
    "rounddown": partial(_round_number, ROUND_FLOOR),
}
_PREDICATES: dict[str, Callable[[Result], bool]] = {
    "isblankormissingcode": lambda value: value is None,
    "isnumber": lambda value: isinstance(value, float),
    "isinteger": lambda value: isinstance(value, float) and value.is_integer(),
}


def compile_expression(text: str) -> tuple[Expression, frozenset[str]]:
    """Return the function that `text` denotes and the fields that it uses, without brackets."""
    check_formula_size(text)
    try:
        tree = _build_parser().parse(text)
    except UnexpectedInput as error:
        raise FormulaError(f"its syntax is invalid at character {error.pos_in_stream}") from None
    for call in tree.find_data("call"):
        _check_call(str(call.children[0]).lower(), len(call.children) - 1)
    names = frozenset(str(node.children[0])[1:-1] for node in tree.find_data("field"))
    try:
        return _Compiler().transform(tree), names
    except RecursionError:
        raise FormulaError("it is nested too deeply") from None


def parse_value(text: str) -> Result:
    """Return a code or a string literal as a number if it is one: REDCap compares '1' with 1."""
    return float(text) if _NUMBER.fullmatch(text) else text or None


@cache
def _build_parser() -> Lark:
    return Lark(_GRAMMAR, parser="lalr")


def _check_call(name: str, argument_count: int) -> None:
    if name == "if":
        is_valid = argument_count == 3
    elif name in _SCALAR_FUNCTIONS or name in _PREDICATES:
        is_valid = argument_count <= (2 if name.startswith("round") else 1)
    elif not (is_valid := name in _AGGREGATES):
        raise FormulaError(f"the function {name[:40]}() is not supported")
    if not is_valid:
        raise FormulaError(f"it calls {name}() with {argument_count} arguments")


def _apply_function(function: Callable[..., float], *arguments: Result) -> Result:
    """Apply `function` to numbers. The result is blank if one is not, or if it is undefined."""
    if not all(isinstance(each, float) for each in arguments):
        return None
    try:
        return function(*arguments)
    except (ArithmeticError, ValueError):
        return None


def _compare_values(symbol: str, left: Result, right: Result) -> bool:
    if left is not None and type(left) is type(right):
        return _COMPARATORS[symbol](left, right)
    return symbol in ("=", "==", "<>", "!=") and _COMPARATORS[symbol](left, right)


def _evaluate_all(expressions: Sequence[Expression], fields: Fields) -> Iterator[Result]:
    return (expression(fields) for expression in expressions)


@v_args(inline=True)
class _Compiler(Transformer[Token, Expression]):
    """Converts each node to a function of the fields. Lark finds a method by its rule's name."""

    def number(self, token: str) -> Expression:
        value = float(token)
        return lambda _fields: value

    def string(self, token: str) -> Expression:
        value = parse_value(token[1:-1])
        return lambda _fields: value

    def boolean(self, token: str) -> Expression:
        return self.number("1" if token.lower() == "true" else "0")

    def field(self, token: str) -> Expression:
        name = token[1:-1]
        return lambda fields: fields.get(name)

    def disjunction(self, *operands: Expression) -> Expression:
        return lambda fields: float(any(_evaluate_all(operands, fields)))

    def conjunction(self, *operands: Expression) -> Expression:
        return lambda fields: float(all(_evaluate_all(operands, fields)))

    def comparison(self, left: Expression, symbol: str, right: Expression) -> Expression:
        symbol = str(symbol)
        return lambda fields: float(_compare_values(symbol, left(fields), right(fields)))

    def signed(self, sign: str, operand: Expression) -> Expression:
        return self.terms(self.number("0"), sign, operand)

    def terms(self, first: Expression, *rest: Any) -> Expression:
        """Apply the alternating operators and operands of `rest` from left to right."""
        steps = list(zip(map(_OPERATORS.__getitem__, rest[::2]), rest[1::2], strict=True))

        def evaluate_terms(fields: Fields) -> Result:
            result = first(fields)
            for function, operand in steps:
                result = _apply_function(function, result, operand(fields))
            return result

        return evaluate_terms

    factors = power = terms

    def call(self, token: str, *arguments: Expression) -> Expression:
        name = token.lower()
        if name == "if":
            condition, if_true, if_false = arguments
            return lambda fields: (if_true if condition(fields) else if_false)(fields)
        if name in _PREDICATES:
            return lambda fields: float(_PREDICATES[name](arguments[0](fields)))
        if name in _SCALAR_FUNCTIONS:
            function = _SCALAR_FUNCTIONS[name]
            return lambda fields: _apply_function(function, *_evaluate_all(arguments, fields))

        def evaluate_aggregate(fields: Fields) -> Result:
            numbers = [each for each in _evaluate_all(arguments, fields) if isinstance(each, float)]
            return _apply_function(partial(_AGGREGATES[name], numbers)) if numbers else None

        return evaluate_aggregate
