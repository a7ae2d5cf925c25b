"""`askless calibrate --parameters`."""

import json
from pathlib import Path

import pytest

from tests.synthetic import PHQ9_ITEMS

COMMAND = "calibrate -i phq9 --cutoff 10 --parameters bank.csv"


@pytest.fixture(autouse=True)
def parameter_file(working_directory):
    rows = [f"{item_id},1.0,0.5,1.5,2.5" for item_id in PHQ9_ITEMS]
    Path("bank.csv").write_text("\n".join(["item,a,b1,b2,b3", *rows]))


def read_options():
    return json.loads(Path("calibration.json").read_text())["request"]["options"]


def test_flags_answer_open_questions(run_cli):
    result = run_cli(f"{COMMAND} --parameter-model partial_credit --parameter-scaling normal")
    assert read_options()["model"] == "partial_credit"
    assert read_options()["parameters"][PHQ9_ITEMS[0]] == {"a": 1.7, "b": [0.5, 1.5, 2.5]}
    assert "synthetic respondents" in result.stdout


def test_terminal_is_asked_until_answer_is_valid(run_cli, monkeypatch):
    monkeypatch.setattr("askless.cli.parameter_files._is_interactive", lambda: True)
    run_cli(f"{COMMAND} responses.csv", stdin="graded\nyes\nlogistic\n")
    assert read_options()["parameters"][PHQ9_ITEMS[0]]["a"] == 1


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--parameter-model graded", "--parameter-scaling logistic or --parameter-scaling normal"),
        ("--parameter-form intercept", "form is threshold, not intercept"),
        ("--engine lscat", "not lscat"),
        ("--parameters missing.csv", "missing.csv"),
    ],
)
def test_unusable_flags_are_rejected(run_cli, flags, message):
    assert message in run_cli(f"{COMMAND} {flags}", exit_code=1).stderr
    assert not Path("calibration.json").exists()
