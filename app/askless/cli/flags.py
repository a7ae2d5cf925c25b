"""Translation between the fields of an API request model and command-line flags."""

import csv
import json
import re
from collections.abc import Callable, Collection, Iterable
from typing import Any

import typer
from pydantic import BaseModel, ValidationError
from typer.core import TyperOption

from askless.cli.documents import read_json
from askless.parameters.introspection import Parameter, list_parameters
from askless.parameters.parsing import parse_code, parse_number
from askless.tabular.formatting import truncate_text
from askless.tabular.text import cell_to_text
from askless_engines.config.request import AUTO_ENGINE
from askless_engines.registry import engine_names

# The key in `Context.meta` of the parsed flag values, by field path.
_VALUES_KEY = "askless.flags"
# Parts of a request whose name is left out of their fields' flags.
_UNPREFIXED_PARTS = ("target", "stopping")
_ALIASES = {"--cutoffs": ["--cutoff"]}
_METAVARS = {"text": "NAME", "number": "NUMBER", "code": "VALUE", "object": "JSON"}


def build_flags(model: type[BaseModel]) -> list[TyperOption]:
    """Return a flag for each field of `model`, including nested fields."""
    return [_FieldFlag(parameter) for parameter in list_parameters(model)]


def build_request(context: typer.Context, request_json: str | None) -> dict[str, Any]:
    """Return the JSON object of `--request`, with each field that a flag sets overridden."""
    request = read_json(request_json or "{}", "--request")
    for field_path, value in context.meta.get(_VALUES_KEY, {}).items():
        _set_field(request, field_path, value)
    return request


def format_flag_errors(error: ValidationError, flags: Collection[str]) -> str:
    """Format a request's validation errors, naming a field by its flag if it is in `flags`."""
    from askless.cli.errors import get_field_errors

    messages = (
        _build_error_prefix(field_path, flags) + message
        for field_path, message in get_field_errors(error).items()
    )
    return replace_field_names(" ".join(messages), flags)


def replace_field_names(message: str, flags: Collection[str]) -> str:
    """Replace each backquoted field name in `message` by its flag, if it is in `flags`."""

    def replace_match(match: re.Match[str]) -> str:
        flag = _to_flag_name(match[1])
        return flag if flag in flags else match[0]

    return re.sub(r"`([a-z_.]+)`", replace_match, message)


class _FieldFlag(TyperOption):
    """A flag that stores its parsed value in `Context.meta`, for `build_request`."""

    def __init__(self, parameter: Parameter) -> None:
        self.parameter = parameter
        name, is_boolean = _to_flag_name(parameter.name), parameter.kind == "flag"
        declaration = f"{name}/--no-{name.removeprefix('--')}" if is_boolean else name
        super().__init__(
            param_decls=[declaration, *_ALIASES.get(name, ())],
            is_flag=is_boolean,
            multiple=parameter.is_list,
            metavar=None if is_boolean else _build_metavar(parameter),
            help=_build_help(parameter),
            expose_value=False,
            callback=self._store_value,
        )

    def _store_value(self, context: typer.Context, _option: object, raw_value: Any) -> None:
        if raw_value in (None, ()):
            return
        try:
            value = self._parse_value(raw_value)
        except (ValueError, csv.Error) as error:
            raise typer.BadParameter(str(error)) from error
        context.meta.setdefault(_VALUES_KEY, {})[self.parameter.name] = value

    def _parse_value(self, raw_value: Any) -> Any:
        parse = _PARSERS[self.parameter.kind]
        if self.parameter.is_list and self.parameter.kind == "object":
            values = map(parse, raw_value)  # each is one object, or an array of them
            return [
                each for value in values for each in (value if isinstance(value, list) else [value])
            ]
        if self.parameter.is_list:
            return [parse(element) for element in _split_lists(raw_value)]
        return parse(raw_value)


def _to_flag_name(field_path: str) -> str:
    """Convert a field path to a flag, such as `stopping.max_items` to `--max-items`."""
    part, _, nested_path = field_path.partition(".")
    if nested_path and part in _UNPREFIXED_PARTS:
        field_path = nested_path
    return "--" + re.sub("[._]", "-", field_path)


def _build_error_prefix(field_path: str, flags: Collection[str]) -> str:
    # An error in an element of a list, such as `target.cutoffs.0`, belongs to the list's flag.
    flag = _to_flag_name(re.sub(r"\.\d+(\..*)?$", "", field_path))
    if flag in flags:
        return f"{flag}: "
    return "" if field_path in ("", *_UNPREFIXED_PARTS) else f"{field_path}: "


def _set_field(request: dict[str, Any], field_path: str, value: Any) -> None:
    """Set the field at a dotted path, creating the objects that contain it."""
    *parent_names, field_name = field_path.split(".")
    parent = request
    for name in parent_names:
        child = parent.get(name) or {}
        if not isinstance(child, dict):
            message = f"`{name}` must be an object, got {truncate_text(json.dumps(child))}."
            raise typer.BadParameter(message, param_hint="--request")
        parent[name] = child
        parent = child
    parent[field_name] = value


def _split_lists(raw_values: Iterable[str]) -> list[str]:
    """Split each occurrence of a flag as a CSV row, so that a quoted element can have a comma."""
    rows = csv.reader(raw_values, skipinitialspace=True)
    return [element for row in rows for element in row if element.strip()]


def _parse_json(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        example = '{"name": 1}'
        message = f"Expected a JSON object such as '{example}', got {truncate_text(text)!r}."
        raise ValueError(message) from error


_PARSERS: dict[str, Callable[[Any], Any]] = {
    "text": str.strip,
    "number": parse_number,
    "code": parse_code,
    "flag": bool,
    "object": _parse_json,
}


def _build_metavar(parameter: Parameter) -> str:
    metavar = _METAVARS[parameter.kind]
    return f"{metavar},..." if parameter.is_list and parameter.kind != "object" else metavar


def _build_help(parameter: Parameter) -> str:
    parts = [parameter.description] if parameter.description else []
    choices = engine_names() if parameter.name in ("engine", "engines") else parameter.enum_values
    if parameter.default == AUTO_ENGINE and parameter.name == "engine":
        choices = (AUTO_ENGINE, *engine_names())
    if choices:
        parts.append(f"Choose from: {', '.join(choices)}.")
    if default := _format_default(parameter):
        parts.append(f"[default: {default}]")
    elif parameter.required:
        parts.append("[required]")
    return " ".join(parts)


def _format_default(parameter: Parameter) -> str:
    """Return the default as it would be typed, or "" if there is none to show."""
    if parameter.kind == "flag":
        return "on" if parameter.default else ""
    if parameter.default in (None, {}):
        return ""
    values = parameter.default if parameter.is_list else [parameter.default]
    return ",".join(map(cell_to_text, values))
