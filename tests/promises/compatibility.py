"""List the changes to an interface that would break a program written against an earlier one.

Additions are compatible, and so is any change to a description or an example.
"""

LOWER_BOUNDS = ("minimum", "exclusiveMinimum", "minLength", "minItems", "minProperties")
UPPER_BOUNDS = ("maximum", "exclusiveMaximum", "maxLength", "maxItems", "maxProperties")


class SchemaComparator:
    """Compare JSON schemas of two documents.

    An input schema must accept all that it accepted. An output schema must keep its required
    properties, and may not become nullable.
    """

    def __init__(self, old_document, new_document, *, is_input):
        self._old_document, self._new_document = old_document, new_document
        self._is_input = is_input
        self._visited = set()

    def compare(self, old, new, path):
        if not (isinstance(old, dict) and isinstance(new, dict)):
            if old is True and new is False and self._is_input:
                yield f"{path}: no longer accepted"
            return
        new_variants = _list_variants(new)
        if not self._is_input and _is_nullable(new) and not _is_nullable(old):
            yield f"{path}: now nullable"
        if self._is_input and "default" in old and old["default"] != new.get("default"):
            yield f"{path}: default {old['default']!r} is now {new.get('default')!r}"
        for variant in _list_variants(old):
            matches = [each for each in new_variants if _is_same_type(variant, each)]
            changes = [list(self._compare_variant(variant, each, path)) for each in matches]
            yield from min(changes, key=len, default=[f"{path}: lost type {_get_type(variant)}"])

    def _compare_variant(self, old, new, path):
        if reference := old.get("$ref"):
            if reference not in self._visited:  # schemas can be recursive
                self._visited.add(reference)
                old = _resolve_reference(self._old_document, reference)
                new = _resolve_reference(self._new_document, reference)
                name = reference.rpartition("/")[2]
                if old.get("title") != new.get("title"):  # generated clients name a class after it
                    yield f"{name}: title changed"
                yield from self.compare(old, new, name)
            return
        for value in _list_choices(old):
            if _list_choices(new) and value not in _list_choices(new):
                yield f"{path}: lost value {value!r}"
        if self._is_input:
            yield from _compare_constraints(old, new, path)
        yield from self._compare_members(old, new, path)

    def _compare_members(self, old, new, path):
        old_required, new_required = set(old.get("required", ())), set(new.get("required", ()))
        changed = new_required - old_required if self._is_input else old_required - new_required
        for name in sorted(changed):
            yield f"{path}.{name}: {'now' if self._is_input else 'no longer'} required"
        for name, schema in old.get("properties", {}).items():
            if name in new.get("properties", {}):
                yield from self.compare(schema, new["properties"][name], f"{path}.{name}")
            else:
                yield f"{path}.{name}: removed"
        for key in ("items", "additionalProperties"):
            yield from self.compare(old.get(key, True), new.get(key, True), f"{path}[]")
        pairs = zip(old.get("prefixItems", ()), new.get("prefixItems", ()), strict=False)
        for index, pair in enumerate(pairs):
            yield from self.compare(*pair, f"{path}[{index}]")


def _list_variants(schema):
    union = schema.get("anyOf") or schema.get("oneOf")
    return [leaf for each in union for leaf in _list_variants(each)] if union else [schema]


def _list_choices(schema):
    return [schema["const"]] if "const" in schema else schema.get("enum", [])


def _get_type(schema):
    return schema.get("$ref") or schema.get("type")


def _is_same_type(old, new):
    """An untyped schema may gain a type: that only documents what was already sent."""
    return _get_type(old) in (None, _get_type(new))


def _is_nullable(schema):
    return any(_get_type(variant) in ("null", None) for variant in _list_variants(schema))


def _resolve_reference(document, reference):
    for key in reference.split("/")[1:]:
        document = document[key]
    return document


def _compare_constraints(old, new, path):
    for key in LOWER_BOUNDS:
        if key in new and new[key] > old.get(key, float("-inf")):
            yield f"{path}: {key} rose to {new[key]}"
    for key in UPPER_BOUNDS:
        if key in new and new[key] < old.get(key, float("inf")):
            yield f"{path}: {key} fell to {new[key]}"
    for key in ("pattern", "format"):
        if key in new and new[key] != old.get(key):
            yield f"{path}: {key} is now {new[key]!r}"
    if _list_choices(new) and not _list_choices(old):
        yield f"{path}: now limited to {_list_choices(new)}"


def compare_openapi(old, new):
    inputs = SchemaComparator(old, new, is_input=True)
    outputs = SchemaComparator(old, new, is_input=False)
    for name in old["components"]["schemas"].keys() - new["components"]["schemas"].keys():
        yield f"{name}: schema removed"
    for path, operations in old["paths"].items():
        for method, operation in operations.items():
            if current := new["paths"].get(path, {}).get(method):
                yield from _compare_operation(operation, current, inputs, outputs)
            else:
                yield f"{method} {path}: removed"


def _compare_operation(old, new, inputs, outputs):
    name = old["operationId"]
    for key in ("operationId", "tags"):
        if old.get(key) != new.get(key):
            yield f"{name}: {key} changed"
    if "x-roles" in new and not set(old.get("x-roles", ["anyone"])) <= set(new["x-roles"]):
        yield f"{name}: lost a role"
    yield from inputs.compare(_merge_inputs(old), _merge_inputs(new), name)
    yield from outputs.compare(_merge_responses(old), _merge_responses(new), name)


def _merge_inputs(operation):
    """Return one object schema with a property for each parameter and body media type."""
    parameters = {f"{each['in']}:{each['name']}": each for each in operation.get("parameters", ())}
    if body := operation.get("requestBody"):
        parameters["body"] = body | {"schema": _merge_content(body)}
    return {
        "properties": {name: each["schema"] for name, each in parameters.items()},
        "required": [name for name, each in parameters.items() if each.get("required")],
    }


def _merge_responses(operation):
    responses = operation["responses"].items()
    return {"properties": {status: _merge_content(response) for status, response in responses}}


def _merge_content(message):
    content = message.get("content", {}).items()
    return {"properties": {media_type: each.get("schema", {}) for media_type, each in content}}


def compare_settings(old, new):
    return SchemaComparator(old, new, is_input=True).compare(old, new, "settings")


def compare_commands(old, new):
    for command, old_parameters in old.items():
        if command not in new:
            yield f"{command}: removed"
            continue
        for name in old_parameters.keys() - new[command].keys():
            yield f"{command} {name}: removed"
        for name, parameter in new[command].items():
            previous = old_parameters.get(name, parameter | {"required": False})
            for change in _compare_flag(previous, parameter):
                yield f"{command} {name}: {change}"


def _compare_flag(old, new):
    if new["required"] and not old["required"]:
        yield "now required"
    if old["repeatable"] and not new["repeatable"]:
        yield "no longer repeatable"
    if old["takes_value"] != new["takes_value"]:
        yield "takes_value changed"
    if old["default"] not in (None, new["default"]):
        yield "default changed"
    if new["choices"] and not set(old["choices"] or ["any"]) <= set(new["choices"]):
        yield "lost a choice"


def compare_parameters(old, new):
    """Compare Python signatures: every call that was valid must bind the same arguments."""
    old_required = {each["name"] for each in old if each["required"]}
    for each in new:
        if each["required"] and each["name"] not in old_required:
            yield f"{each['name']}: now required"
    for index, each in enumerate(old):
        if each["kind"] == "KEYWORD_ONLY":
            is_kept = any(other["name"] == each["name"] for other in new)
        elif each["kind"] == "POSITIONAL_OR_KEYWORD":
            is_kept = index < len(new) and new[index] | {"required": each["required"]} == each
        else:  # callers cannot name it
            is_kept = any(other["kind"] == each["kind"] for other in new)
        if not is_kept:
            yield f"{each['name']}: removed or moved"
