"""No input is overwritten, and no computed result is lost."""

import json
import re
import tempfile
from pathlib import Path

import pytest

from askless_engines.calibration import pipeline
from askless_engines.runtime.calibration import Calibration

CALIBRATE_COMMAND = "calibrate responses.csv -i phq9 --cutoff 10 --engine curtailment"


@pytest.mark.parametrize(
    "output_flags",
    ["-o responses.csv", "-o link.csv", "-o mapping.json", "--save .", "-o a --save a"],
)
def test_force_does_not_overwrite_inputs(run_cli, tmp_path, output_flags):
    Path("link.csv").symlink_to("responses.csv")
    Path("mapping.json").write_text("{}")
    original_contents = {file: file.read_bytes() for file in tmp_path.iterdir()}
    run_cli(f"{CALIBRATE_COMMAND} --mapping mapping.json --force {output_flags}", 1)
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == original_contents


def test_existing_output_requires_force(run_cli):
    Path("calibration.json").write_text("earlier")
    assert "--force" in run_cli(CALIBRATE_COMMAND, 1).stderr
    assert Path("calibration.json").read_text() == "earlier"
    run_cli(f"{CALIBRATE_COMMAND} --force")
    assert json.loads(Path("calibration.json").read_text())["format"] == 2


@pytest.mark.parametrize(
    "output_flags", ["-o responses.csv/a", "--save responses.csv", "-o . --force"]
)
def test_unwritable_path_is_rejected_before_fitting(run_cli, output_flags):
    assert run_cli(f"{CALIBRATE_COMMAND} {output_flags}", 1).stderr.startswith("Error: ")


def test_result_goes_to_fallback_file_if_path_changes(run_cli, tmp_path, monkeypatch):
    calibrate = pipeline.calibrate

    def calibrate_with_concurrent_write(*arguments):
        Path("calibration.json").write_text("another run's")
        return calibrate(*arguments)

    monkeypatch.setattr(pipeline, "calibrate", calibrate_with_concurrent_write)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    fallback_path = re.search(r"It is in (\S+) instead", run_cli(CALIBRATE_COMMAND, 1).stderr)[1]
    assert Calibration.model_validate_json(Path(fallback_path).read_bytes()).performance
    assert Path("calibration.json").read_text() == "another run's"


def test_report_is_printed_if_saving_fails(run_cli):
    Path("out").mkdir()
    Path("out/tables").touch()
    result = run_cli("simulate phq9 responses.csv --save out --force --json", 1)
    assert json.loads(result.stdout) == json.loads(Path("out/report.json").read_text())
