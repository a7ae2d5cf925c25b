"""Derive parameters from a request model's JSON Schema, so that a new field needs no UI code."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import BaseModel

Kind = Literal["text", "number", "code", "flag", "object"]
Schema = Mapping[str, Any]


@dataclass(frozen=True)
class Parameter:
    name: str
    """The field's dotted path in the request, such as `stopping.max_items`."""
    description: str
    kind: Kind
    """A `code` is parsed as a number if it is numeric, and otherwise as text."""
    is_proportion: bool
    """Whether it is a real number whose limits are within 0 and 1."""
    is_list: bool
    enum_values: tuple[str, ...]
    """The allowed values, or empty if the field is not an enumeration."""
    accepts_list: bool
    """Whether a list of names is accepted instead of one of `enum_values`."""
    default: Any
    required: bool


def list_parameters(model: type[BaseModel]) -> list[Parameter]:
    """Return a parameter for each field of `model`, with nested models flattened."""
    schema = model.model_json_schema()
    return list(_SchemaReader(schema.get("$defs", {})).iter_parameters(schema))


@dataclass(frozen=True)
class _SchemaReader:
    definitions: Schema

    def iter_parameters(
        self, schema: Schema, prefix: str = "", is_parent_required: bool = True
    ) -> Iterator[Parameter]:
        for key, field in schema.get("properties", {}).items():
            required = is_parent_required and key in schema.get("required", ())
            variants = self._resolve_variants(field)
            if nested := next((variant for variant in variants if "properties" in variant), None):
                yield from self.iter_parameters(nested, f"{prefix}{key}.", required)
            elif not any("const" in variant for variant in variants):  # it leaves no choice
                yield self._build_parameter(prefix + key, field, required)

    def _build_parameter(self, name: str, field: Schema, required: bool) -> Parameter:
        variants = self._resolve_variants(field)
        array = next((variant for variant in variants if variant.get("type") == "array"), {})
        accepts_list = bool(array) and any("enum" in variant for variant in variants)
        is_list = bool(array) and not accepts_list
        if is_list:
            variants = self._resolve_variants(array.get("items", {}))
        enum_values = (value for variant in variants for value in variant.get("enum", ()))
        return Parameter(
            name=name,
            description=" ".join(field.get("description", "").split()),
            kind=_infer_kind({variant.get("type") for variant in variants}),
            is_proportion=any(map(_is_proportion, variants)),
            is_list=is_list,
            enum_values=tuple(map(str, enum_values)),
            accepts_list=accepts_list,
            default=field.get("default"),
            required=required,
        )

    def _resolve_variants(self, field: Schema) -> list[Schema]:
        """Return the schemas that `field` can match, with `$ref` and `anyOf` expanded."""
        if "$ref" in field:
            return self._resolve_variants(self.definitions[field["$ref"].rpartition("/")[2]])
        if "anyOf" in field:
            members = field["anyOf"]
            return [variant for member in members for variant in self._resolve_variants(member)]
        return [field]


def _is_proportion(schema: Schema) -> bool:
    minimum = schema.get("minimum", schema.get("exclusiveMinimum", -math.inf))
    maximum = schema.get("maximum", schema.get("exclusiveMaximum", math.inf))
    return bool(schema.get("type") == "number" and minimum >= 0 and maximum <= 1)


def _infer_kind(json_types: set[str | None]) -> Kind:
    if "boolean" in json_types:
        return "flag"
    if json_types & {"integer", "number"}:
        return "code" if "string" in json_types else "number"
    return "object" if "object" in json_types and "string" not in json_types else "text"
