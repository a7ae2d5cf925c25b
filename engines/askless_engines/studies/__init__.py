"""Studies: analyses of a dataset that each produce a `Report`.

Each kind of study is a package with at least these modules:

- `options`: the request model, which is cheap to import.
- `study`: `run(responses, options, progress)`, which returns the report.
- `results`: the model whose JSON is `report.result`.
- `report`: the summary, tables and figures of that model.

The modules at this level are shared by several kinds.
"""
