"""Evaluate FHIRPath with fhirpathpy, restricted to pure functions and to a bounded amount of work.

Its own entry points ignore syntax errors and allow every function, so this uses its parser and
engine directly.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from decimal import Decimal
from typing import Any

from antlr4 import CommonTokenStream, InputStream, ParseTreeWalker
from antlr4.error.ErrorListener import ErrorListener
from fhirpathpy.engine import do_eval
from fhirpathpy.engine.invocations import invocation_registry
from fhirpathpy.engine.util import get_data
from fhirpathpy.models import models
from fhirpathpy.parser.ASTPathListener import ASTPathListener
from fhirpathpy.parser.generated.FHIRPathLexer import FHIRPathLexer
from fhirpathpy.parser.generated.FHIRPathParser import FHIRPathParser

from askless.fhir.terminology import WEIGHTS, Json
from askless.instruments.importing.formulas import FormulaError, check_formula_size

_MAX_STEPS = 100_000  # function calls and operations, in one evaluation
_MAX_RESULT_SIZE = 10_000  # of a collection or a string
_MAX_NUMBER = 10**15
# The clock and the log are impure, and the cost of the others cannot be bounded.
_FORBIDDEN_FUNCTIONS = frozenset(
    {"now", "today", "timeOfDay", "trace", "matches", "replaceMatches", "replace", "power", "exp"}
)
_AGGREGATES = ("sum", "avg", "min", "max")
_WEIGHT_FUNCTIONS = ("weight", "ordinal")
_LINK_ID_FILTER = "whereLinkId"
# These evaluate their argument on each element of their input.
_ITERATING_FUNCTIONS = ("where", "select", "repeat", "exists", "all")
_ITEM_SELECTOR = re.compile(
    r"%resource(?:\.item|\.repeat\(item\)|\.descendants\(\))+\.where\(linkId *= *'([^'\\]*)'\)"
)

Collection = list[Any]


class _RaisingListener(ErrorListener):  # type: ignore[misc]
    def syntaxError(self, _parser: Any, _token: Any, line: int, column: int, *_: Any) -> None:
        raise FormulaError(f"its syntax is invalid at line {line}, column {column + 1}")


class ParsedExpression:
    def __init__(self, text: str) -> None:
        check_formula_size(text)
        self.tree = _parse_tree(text)
        nodes = list(_iterate_nodes(self.tree))
        variable_uses = [
            node["children"][0]["text"].strip("`") if "children" in node else ""
            for node in nodes
            if node["type"] == "ExternalConstant"
        ]
        self.variable_names = set(variable_uses) - {""}
        self.only_link_id = _find_only_link_id(text, self.tree, variable_uses)
        """The one item of the response on which the result depends, if that is certain."""
        self.strings = {node["text"][1:-1] for node in nodes if node["type"] == "StringLiteral"}
        supported = {*invocation_registry, *_WEIGHT_FUNCTIONS} - _FORBIDDEN_FUNCTIONS
        for name in (node["children"][0]["text"] for node in nodes if node["type"] == "Functn"):
            if name not in supported:
                raise FormulaError(f"the function {name[:40]}() is not supported")
        for node in nodes:
            _optimize_link_id_filter(node)


class Interpreter:
    """Evaluates expressions, with SDC's `weight()` and `ordinal()`."""

    def __init__(self, primitive_weights: Mapping[object, set[float | None]]) -> None:
        """`primitive_weights` has the weights of options that are integers or strings."""
        self._primitive_weights = primitive_weights
        self._step_count = 0
        entries: dict[str, Any] = dict(invocation_registry)
        entries |= {name: {"fn": self._get_weights} for name in _WEIGHT_FUNCTIONS}
        entries[_LINK_ID_FILTER] = {"fn": _filter_by_link_id, "arity": {1: ["String"]}}
        self._functions = {
            name: entry | {"fn": self._limit_function(name, entry["fn"])}
            for name, entry in entries.items()
        }

    def evaluate_expression(
        self, expression: ParsedExpression, focus: Any, variables: Mapping[str, Any]
    ) -> Collection:
        self._step_count = 0
        context = {
            "dataRoot": [focus],
            "vars": {"context": focus, **variables},
            "model": models["r4"],
            "userInvocationTable": self._functions,
        }
        try:
            return list(do_eval(context, [focus], expression.tree))
        except FormulaError:
            raise
        except Exception as error:  # fhirpathpy raises plain exceptions
            raise FormulaError(f"it cannot be evaluated ({str(error)[:100]})") from None

    def _limit_function(self, name: str, function: Callable[..., Any]) -> Callable[..., Any]:
        def call_function(context: Json, *arguments: Any) -> Any:
            self._count_step()
            if name in _AGGREGATES:  # These take plain numbers only.
                arguments = (list(map(get_data, arguments[0])),)
            outer_focus = context.get("$this", context["dataRoot"])
            result = function(context, *map(self._limit_argument, arguments))
            # fhirpathpy leaves a function's last `$this` behind, where the next argument reads it.
            context["$this"] = outer_focus
            _check_result_size(result)
            return result

        return call_function

    def _limit_argument(self, argument: Any) -> Any:
        """Count each call of an argument that is an expression, as in `select` and `repeat`."""
        if not callable(argument):
            return argument

        def call_argument(focus: Any) -> Any:
            result = argument(focus)
            self._count_step(1 + len(result) // 10)
            return result

        return call_argument

    def _count_step(self, count: int = 1) -> None:
        self._step_count += count
        if self._step_count > _MAX_STEPS:
            raise FormulaError(f"it takes over {_MAX_STEPS:,} steps to evaluate")

    def _get_weights(self, _context: Json, nodes: Collection) -> Collection:
        weights = (self._get_weight(get_data(node)) for node in nodes)
        return [Decimal(str(weight)) for weight in weights if weight is not None]

    def _get_weight(self, value: Any) -> float | None:
        if isinstance(value, dict):
            extensions = [each for each in value.get("extension", ()) if each["url"] in WEIGHTS]
            return extensions[0]["valueDecimal"] if extensions else None
        weights = set() if isinstance(value, bool) else self._primitive_weights.get(value, set())
        if len(weights) > 1:
            raise FormulaError(f"it takes the weight of {value!r}, which differs between items")
        return next(iter(weights), None)


def _parse_tree(text: str) -> Json:
    lexer = FHIRPathLexer(InputStream(text))
    parser = FHIRPathParser(CommonTokenStream(lexer))
    for recognizer in (lexer, parser):
        recognizer.removeErrorListeners()
        recognizer.addErrorListener(_RaisingListener())
    listener = ASTPathListener()
    try:
        ParseTreeWalker().walk(listener, parser.entireExpression().expression())
    except RecursionError:
        raise FormulaError("it has too many operators in a row") from None
    tree: Json = listener.parentStack[0]["children"][0]
    return tree


def _find_only_link_id(text: str, tree: Json, variable_uses: list[str]) -> str | None:
    """Return a `linkId` if the expression reads the response only by selecting that item."""
    link_ids: list[str] = _ITEM_SELECTOR.findall(text)
    response_uses = [name for name in variable_uses if name != "questionnaire"]
    is_selective = response_uses == ["resource"] * len(link_ids) and not _reads_focus(tree)
    return link_ids[0] if is_selective and len(set(link_ids)) == 1 else None


def _reads_focus(tree: Json) -> bool:
    """Return whether any path in `tree` starts at the focus, as `item.answer` does."""
    pending = [tree]
    while pending:
        node = pending.pop()
        if node["type"] == "InvocationTerm" and _get_function_name(node["children"][0]) != "iif":
            return True
        if _get_function_name(node) not in _ITERATING_FUNCTIONS:
            pending += node.get("children", ())
    return False


def _get_function_name(node: Json) -> str | None:
    is_call = node["type"] == "FunctionInvocation"
    return str(node["children"][0]["children"][0]["text"]) if is_call else None


def _optimize_link_id_filter(node: Json) -> None:
    """Replace `where(linkId = 'x')` with a native filter. Most of a formula's time goes there."""
    match node:
        case {"type": "Functn", "children": [{"text": "where"} as name, {"children": [test]}]}:
            match test:
                case {
                    "terminalNodeText": ["="],
                    "children": [
                        {"text": "linkId"},
                        {"children": [{"type": "LiteralTerm"}]} as term,
                    ],
                } if term["text"].startswith("'"):
                    name["text"], node["children"][1]["children"] = _LINK_ID_FILTER, [term]


def _filter_by_link_id(_context: Json, nodes: Collection, link_id: str) -> Collection:
    pairs = zip(nodes, map(get_data, nodes), strict=True)
    return [
        node for node, data in pairs if isinstance(data, dict) and data.get("linkId") == link_id
    ]


def _iterate_nodes(tree: Json) -> Iterator[Json]:
    pending = [tree]
    while pending:
        yield (node := pending.pop())
        pending += node.get("children", ())


def _check_result_size(result: Any) -> None:
    value = get_data(result[0]) if isinstance(result, list) and len(result) == 1 else result
    is_long = isinstance(value, list | str) and len(value) > _MAX_RESULT_SIZE
    if is_long or (isinstance(value, int | Decimal) and not -_MAX_NUMBER <= value <= _MAX_NUMBER):
        raise FormulaError("an intermediate result is too large")
