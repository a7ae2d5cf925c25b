"""`sample`, `calibrate`, `simulate` and `study`, on files."""

import json
from pathlib import Path

import pytest

from askless_engines.runtime.calibration import Calibration
from askless_engines.studies.catalog import STUDIES
from tests.commands import run_askless
from tests.harness import assert_success
from tests.synthetic import PHQ9_ITEMS, format_as_csv, generate_phq9_answers

CALIBRATE_COMMAND = "calibrate responses.csv -i phq9 --cutoff 10 --options '{\"classes\": 3}'"
FAST_STUDY_FLAGS = {
    "simulation": "--calibration phq9 --by sex",
    "engines": "-i phq9 --cutoff 10 --engines curtailment,tree --validation-file other.csv",
    "trees": "-i phq9 --outcome diagnosis --no-benchmarks --resamples 0 --folds 2",
    "classifiers": "-i phq9 --outcome diagnosis --methods sum_score --validation-scheme holdout",
    "short_form": "-i phq9 --outcome diagnosis --resamples 10 --folds 2",
    "item_analysis": "-i phq9 --group sex --model partial_credit",
    "scales": "-i phq9 --shuffles 20",
    "consistency": "-i phq9 --outcome diagnosis --method sum_score --iterations 10 --draws 100",
}


def load_calibration_file(name="calibration.json"):
    return Calibration.model_validate_json(Path(name).read_bytes())


def test_subprocesses_sample_calibrate_and_screen_without_database(tmp_path):
    sample = run_askless("sample", "--rows", 500)
    assert "synthetic" in sample.stderr
    Path("sample.csv").write_text(sample.stdout)
    result = run_askless("calibrate", "sample.csv", "-i", "phq9", "--cutoff", 10, "--json")
    assert json.loads(result.stdout)["result"]["respondents"] == 500
    assert "Screen positive" in run_askless("try", "calibration.json", input="3\n" * 9).stdout
    assert not (tmp_path / "data").exists()


def test_sample_file_matches_standard_output(run_cli):
    run_cli("sample a.csv --rows 7 --seed 1")
    assert Path("a.csv").read_bytes() == run_cli("sample --rows 7 --seed 1").stdout_bytes
    assert len(Path("a.csv").read_text().splitlines()) == 8


def test_flags_override_individual_request_fields(run_cli):
    request = {"engine": "tree", "target": {"cutoffs": [5]}, "stopping": {"max_items": 6}}
    Path("request.json").write_text(json.dumps(request))
    flags = "--cutoffs 5,10 --labels 'low,\"mild, or so\",high' --finish-positives --always-ask ''"
    run_cli(f"calibrate responses.csv -i phq9 --request request.json {flags}")
    actual = load_calibration_file().request
    assert (actual.engine, actual.target.cutoffs, actual.always_ask) == ("tree", (5, 10), ())
    assert actual.target.labels == ("low", "mild, or so", "high")
    assert (actual.stopping.max_items, actual.stopping.finish_positives) == (6, True)


def test_outcome_column_is_kept_without_mapping(run_cli):
    run_cli("calibrate responses.csv -i phq9 --outcome diagnosis --engine tree")
    result = json.loads(run_cli("simulate calibration.json responses.csv --json").stdout)["result"]
    assert result["auc"] > 0.8
    assert result["in_sample"]


@pytest.mark.parametrize(
    ("case", "non_case", "missing_code"), [(1, 0, 9), (1, 2, 9), ("Yes", "No", "Refused")]
)
def test_calibrate_rejects_missing_code_in_outcome(run_cli, case, non_case, missing_code):
    rows = [
        [*row, case if sum(row) >= 10 else non_case] for row in generate_phq9_answers(300).tolist()
    ]
    for name, value in {"coded.csv": missing_code, "blank.csv": ""}.items():
        Path(name).write_text(format_as_csv(rows + [[3] * 9 + [value]] * 5, [*PHQ9_ITEMS, "dx"]))
    command = f"calibrate -i phq9 --engine tree --outcome dx --positive {case}"

    error = run_cli(f"{command} coded.csv", 1).stderr.splitlines()[-1]
    assert error.startswith(f'Error: Column "dx" has "{missing_code}"')
    assert not Path("calibration.json").exists()

    mapping = json.dumps({"missing": {"dx": [missing_code]}})
    run_cli(f"{command} coded.csv --mapping '{mapping}'")
    run_cli(f"{command} blank.csv --output expected.json")
    assert load_calibration_file() == load_calibration_file("expected.json")


def test_calibration_file_round_trips_through_service(run_cli, admin):
    run_cli(CALIBRATE_COMMAND)
    imported = admin.post(
        "/v1/calibrations/import", json=load_calibration_file().model_dump(mode="json")
    )
    exported = admin.get(f"/v1/calibrations/{assert_success(imported, 201)['id']}/export")
    Path("exported.json").write_bytes(exported.content)
    assert load_calibration_file("exported.json") == load_calibration_file()
    assert "It asks" in run_cli("simulate exported.json responses.csv").stdout


@pytest.mark.parametrize("kind", STUDIES)
def test_every_study_kind_prints_findings(run_cli, kind):
    Path("other.csv").write_text(format_as_csv(generate_phq9_answers(200, seed=1)))
    output = run_cli(f"study {kind} responses.csv {FAST_STUDY_FLAGS[kind]}").stdout
    assert output.rpartition("Findings\n")[2].startswith("- ")


def test_calibrate_prints_verdict(run_cli):
    output = run_cli("calibrate -i phq9 --engine fixed --cutoff 10 --max-items 3").stdout
    assert "Verdict: It gives nobody a result" in output
    assert "What to do next: Do not publish it." in output


def test_plain_table_needs_only_predictors(run_cli):
    flags = "--outcome diagnosis --predictors phq1,phq2,sex --methods logistic --json"
    report = json.loads(run_cli(f"study classifiers responses.csv {flags}").stdout)
    assert report["result"]["methods"]["logistic"]["auc"] > 0.8


def test_save_writes_report_and_usable_recommendation(run_cli):
    flags = f"{FAST_STUDY_FLAGS['short_form']} --save out --json"
    report = json.loads(run_cli(f"study short-form responses.csv {flags}").stdout)
    assert json.loads(Path("out/report.json").read_text()) == report
    assert {file.stem for file in Path("out/tables").glob("*.csv")} == set(report["tables"])
    assert {file.stem for file in Path("out/figures").glob("*.svg")} == set(report["figures"])
    run_cli("calibrate -i out/recommended-instrument.json --request out/recommended-request.json")
    run_cli("simulate phq9 responses.csv --save out --force")
    assert not list(Path("out").glob("recommended-*"))
    assert set(report["result"]["items"]) <= set(load_calibration_file().instrument.item_ids)


def test_import_error_suggests_shell_quoted_mapping(run_cli):
    header = ["it's Q1", *(f"phq{number}" for number in range(2, 10))]
    Path("coded.csv").write_text(format_as_csv(generate_phq9_answers(400) + 1, header))
    command = "simulate phq9 coded.csv --json"
    mapping_flag = '--mapping \'{"columns": {"phq1": "it\\u0027s Q1"}}\''
    error, suggestion = run_cli(f"{command} {mapping_flag}", 1).stderr.splitlines()
    assert error.startswith("Error: coded.csv: ")
    expected = run_cli("simulate phq9 responses.csv --json")
    assert run_cli(f"{command} {suggestion}").stdout == expected.stdout


def test_ambiguous_offset_suggests_both_mappings(run_cli):
    Path("ambiguous.csv").write_text(format_as_csv(generate_phq9_answers(400).clip(max=2) + 1))
    command = "simulate phq9 ambiguous.csv --json"
    _, shifted, unshifted = run_cli(command, 1).stderr.splitlines()
    assert run_cli(f"{command} {shifted}").stdout != run_cli(f"{command} {unshifted}").stdout
