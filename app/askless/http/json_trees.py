"""Walks parsed JSON level by level, so that deep nesting needs no recursion."""

from typing import Any

CONTAINER_TYPES = (dict, list)


def list_json_objects(document: Any) -> list[dict[str, Any]]:
    """Return every object in a parsed JSON document, outermost first."""
    objects, level = [], list_child_containers([[document]])
    while level:
        objects += [container for container in level if type(container) is dict]
        level = list_child_containers(level)
    return objects


def list_child_containers(containers: list[Any]) -> list[Any]:
    """Return the next nesting level in one pass, which is faster than recursion."""
    return [
        child
        for parent in containers
        for child in (parent.values() if type(parent) is dict else parent)
        if type(child) in CONTAINER_TYPES
    ]
