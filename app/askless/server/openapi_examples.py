"""Each operation's examples, derived from its schemas and the `examples` of their fields."""

from typing import Any

Json = dict[str, Any]

# The value of a string field that has no example. A test rejects it.
PLACEHOLDER = "string"

_EXAMPLE_BY_FORMAT = {"date-time": "2027-01-04T09:30:00Z", "binary": "upload.csv"}
_EXAMPLE_BY_TYPE = {"string": PLACEHOLDER, "integer": 0, "number": 0, "boolean": False}


def add_examples(operation: Json, schemas: Json) -> None:
    """Add an example to each path parameter, body and reply that has none."""
    parts = [each for each in operation.get("parameters", ()) if each["in"] == "path"]
    for message in (operation.get("requestBody", {}), *operation["responses"].values()):
        parts += message.get("content", {}).values()
    for part in parts:
        if "example" not in part:
            part["example"] = build_example(part["schema"], schemas)


def build_example(schema: Json, schemas: Json) -> Any:
    """Return the schema's first example, or else a value built from its parts.

    An object has its required and constant properties, and the optional ones that have examples.
    An array has one element. A nullable value is null unless it has an example.

    Args:
        schemas: The document's named schemas, for resolving references.
    """
    if values := schema.get("examples") or schema.get("enum"):
        return values[0]
    if "const" in schema:
        return schema["const"]
    if "$ref" in schema:
        return build_example(schemas[schema["$ref"].rpartition("/")[2]], schemas)
    if variants := schema.get("anyOf") or schema.get("oneOf"):
        return None if {"type": "null"} in variants else build_example(variants[0], schemas)
    if schema.get("type") == "object":
        return {
            name: build_example(field, schemas)
            for name, field in schema.get("properties", {}).items()
            if name in schema.get("required", ()) or "examples" in field or "const" in field
        }
    if schema.get("type") == "array":
        return [
            build_example(item, schemas) for item in schema.get("prefixItems") or [schema["items"]]
        ]
    if schema.get("format") in _EXAMPLE_BY_FORMAT:
        return _EXAMPLE_BY_FORMAT[schema["format"]]
    return _EXAMPLE_BY_TYPE[schema.get("type", "string")]
