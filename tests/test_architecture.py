"""Rules on imports that the import-linter contracts cannot express."""

import grimp


def test_tables_are_private_to_their_package():
    graph = grimp.build_graph("askless", cache_dir=None)
    table_modules = [module for module in graph.modules if module.endswith(".tables")]
    violations = [
        (importer, module)
        for module in table_modules
        for importer in graph.find_modules_that_directly_import(module)
        if importer.rpartition(".")[0] != module.rpartition(".")[0]
    ]
    assert table_modules
    assert violations == []
