"""Static checks of every template, which also cover the branches that no test renders."""

from functools import cache

import pytest
from jinja2 import nodes

from askless.web.rendering import templates


@cache
def parse_template(name):
    return templates.parse(templates.loader.get_source(templates, name)[0])


def list_imports(name):
    """Map each alias that a template or its parents import to the imported template's name."""
    tree = parse_template(name)
    imports = {}
    for parent in tree.find_all(nodes.Extends):
        imports |= list_imports(parent.template.value)
    return imports | {node.target: node.template.value for node in tree.find_all(nodes.Import)}


@pytest.mark.parametrize("name", templates.list_templates())
def test_filters_and_imported_macros_exist(name):
    tree, imports = parse_template(name), list_imports(name)
    assert {node.name for node in tree.find_all(nodes.Filter)} <= set(templates.filters)
    for node in tree.find_all(nodes.Getattr):
        if isinstance(node.node, nodes.Name) and node.node.name in imports:
            macros = parse_template(imports[node.node.name]).find_all(nodes.Macro)
            assert node.attr in {macro.name for macro in macros}
