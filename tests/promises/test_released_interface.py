"""Programs written against a release still work. `scripts/freeze_release.py` takes snapshots."""

import gzip
import json
from copy import deepcopy
from pathlib import Path

import pytest

from scripts import public_interface
from tests.promises import compatibility
from tests.synthetic import PHQ9_ITEMS, format_as_csv, generate_phq9_answers

SNAPSHOTS = sorted(Path(__file__).with_name("released").glob("*.interface.json.gz"))
# Deliberate breaking changes, as the comparison words them. Each has an upgrade step in the
# changelog.
ACCEPTED_CHANGES = {
    "NewCalibration.engine: default 'lscat' is now 'auto'",
    "Target.cutoffs[]: lost type integer",
    "import_calibration.body.application/json.format: default 1 is now 2",
    "SessionDecision.result: now nullable",
}


@pytest.fixture(scope="module", params=SNAPSHOTS, ids=lambda path: path.name.partition(".i")[0])
def released(request):
    return json.loads(gzip.decompress(request.param.read_bytes()))


def assert_compatible(changes):
    assert sorted(set(changes) - ACCEPTED_CHANGES) == []


def test_openapi_document_is_backward_compatible(released):
    current = public_interface.describe_openapi()
    assert_compatible(compatibility.compare_openapi(released["openapi"], current))


def test_commands_are_backward_compatible(released):
    current = public_interface.describe_commands()
    assert_compatible(compatibility.compare_commands(released["commands"], current))


def test_settings_are_backward_compatible(released):
    current = public_interface.describe_settings()
    assert_compatible(compatibility.compare_settings(released["settings"], current))


def test_python_names_are_backward_compatible(released):
    assert_compatible(
        f"{name} {change}"
        for name, parameters in released["python"].items()
        for change in compatibility.compare_parameters(
            parameters, public_interface.describe_parameters(name)
        )
    )


def test_released_python_examples_run(released, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("responses.csv").write_text(format_as_csv(generate_phq9_answers(300), PHQ9_ITEMS))
    namespace = {}
    for example in released["examples"]:
        exec(example, namespace)
    assert namespace["step"].decision.result == "not_eligible"
    assert namespace["account"].rows == 300
    assert isinstance(namespace["report"].result, dict)
    assert json.loads(json.dumps(namespace["report"].result))


def replace_value(document, path, value):
    """Return a copy of `document` with `value` at `path`, or without that key if it is None."""
    parent = document = deepcopy(document)
    *parents, key = path.split(" > ")
    for name in parents:
        parent = parent[name]
    if value is None:
        del parent[key]
    else:
        parent[key] = value
    return document


REQUEST = "components > schemas > SessionRequest"
RESPONSE = "components > schemas > JobError"


@pytest.mark.parametrize(
    ("part", "path", "value", "is_breaking"),
    [
        ("openapi", "paths > /v1/sessions > post", None, True),
        ("openapi", "paths > /v1/sessions > post > operationId", "create", True),
        ("openapi", "paths > /v1/sessions > post > x-roles", ["admin"], True),
        ("openapi", "paths > /v1/sessions > post > responses > 201", None, True),
        ("openapi", "paths > /v1/sessions > get > parameters", [], True),
        ("openapi", "paths > /v1/sessions > post > description", "Reworded.", False),
        ("openapi", f"{REQUEST} > properties > subject", None, True),
        ("openapi", f"{REQUEST} > properties > subject", {"type": "integer"}, True),
        ("openapi", f"{REQUEST} > properties > screener > maxLength", 1, True),
        ("openapi", f"{REQUEST} > required", ["screener", "subject"], True),
        ("openapi", f"{REQUEST} > properties > added", {"type": "string"}, False),
        ("openapi", f"{RESPONSE} > required", ["code"], True),
        ("openapi", f"{RESPONSE} > properties > code > anyOf", [{"type": "null"}], True),
        ("openapi", f"{RESPONSE} > required", ["code", "detail", "added"], False),
        ("commands", "askless backup", None, True),
        ("commands", "askless serve > --port", None, True),
        ("commands", "askless serve > --port > default", "80", True),
        ("commands", "askless serve > --port > required", True, True),
        ("commands", "askless added", {}, False),
        ("settings", "properties > retention_days", None, True),
        ("settings", "properties > worker_jobs > default", 3, True),
        ("settings", "properties > worker_jobs > maximum", 128, False),
    ],
)
def test_comparison_detects_only_breaking_changes(released, part, path, value, is_breaking):
    compare = getattr(compatibility, f"compare_{part}")
    changes = list(compare(released[part], replace_value(released[part], path, value)))
    assert bool(changes) == is_breaking, changes


def test_signature_comparison_detects_only_breaking_changes(released):
    parameters = released["python"]["askless_engines:calibrate"]
    added = {"name": "added", "kind": "KEYWORD_ONLY", "required": False}
    assert not list(compatibility.compare_parameters(parameters, [*parameters, added]))
    for changed in (
        parameters[:-1],
        parameters[::-1],
        [parameters[0] | {"name": "renamed"}, *parameters[1:]],
        [*parameters, added | {"required": True}],
    ):
        assert list(compatibility.compare_parameters(parameters, changed))
