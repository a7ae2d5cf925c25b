"""Terminal output: users' text is escaped, and an expected error is one line."""

import json
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from rich.console import Console

from askless.cli import reports
from askless.screeners.builtin import builtin_calibration
from askless_engines.report import Report, Table
from tests.commands import run_askless

UNSAFE_TEXT = "[bold]x[/nope] :smile: \x1b[2J\x9b1m\u202e"
ESCAPED_TEXT = r"[bold]x[/nope] :smile: \x1b[2J\x9b1m\u202e"


def test_help_imports_no_large_library():
    command = [sys.executable, "-X", "importtime", "-m", "askless", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"numpy", "pydantic", "sqlalchemy", "fastapi", "rich"}


def test_markup_and_escape_codes_are_not_interpreted(run_cli):
    calibration = builtin_calibration("phq9").model_dump(mode="json") | {"notes": [UNSAFE_TEXT]}
    calibration["instrument"]["title"] = UNSAFE_TEXT
    for item in calibration["instrument"]["items"]:
        item["text"] = item["options"][3]["label"] = UNSAFE_TEXT
    Path("unsafe.json").write_text(json.dumps(calibration))
    interview = run_cli("try unsafe.json", stdin="3\n" * 9)
    assert f"{ESCAPED_TEXT}: {ESCAPED_TEXT}" in interview.stdout
    simulation = run_cli("simulate unsafe.json responses.csv")
    assert "[bold]x[/nope]" in simulation.stdout
    json_simulation = run_cli("simulate unsafe.json responses.csv --json")
    failure = run_cli(f"simulate phq9 '{UNSAFE_TEXT}'", 1)
    for result in (interview, simulation, json_simulation, failure):
        assert not set(result.output) & set("\x1b\x9b\u202e")


def test_wide_table_is_split_without_wrapping_numbers(monkeypatch, capsys):
    monkeypatch.setattr(reports, "create_console", lambda: Console(width=40))
    numbers = range(1_000_000, 1_000_012)
    table = Table(title="Wide", columns=[*"ABCDEFGHIJKLMN"], rows=[("all", "knn", *numbers)])
    reports.print_report(Report(tables={"wide": table}))
    output = capsys.readouterr().out
    assert all(f"{number:,}" in output for number in numbers)
    assert output.count("knn") == 6, "each part must repeat the label columns"
    assert max(map(len, output.splitlines())) <= 40


@pytest.mark.parametrize(
    ("command_line", "expected_message"),
    [
        ("simulate phq9 absent.csv", "There is no file absent.csv"),
        ("simulate absent.json responses.csv", "one built in: phq9, gad7"),
        ("simulate responses.csv phq9", "The calibration responses.csv is not JSON"),
        ("simulate phq9 responses.csv --mapping absent.json", "absent.json: No such file"),
        ("simulate phq9 responses.csv --mapping '{\"kep\": []}'", "not a valid mapping: kep"),
        ("simulate phq9 responses.csv --by absent", "absent"),
        ("simulate phq9 responses.csv --prevalence 12", "--prevalence: This should be less than 1"),
        ("try .", "Is a directory"),
        ("try {}", "not a valid calibration: instrument: This is needed"),
        (
            "calibrate responses.csv -i phq9",
            "Give either --cutoffs or --outcome, or else --estimate.",
        ),
        ("calibrate -i phq9 --cutoff 1e12", "--cutoffs: This should be less than"),
        ("calibrate -i phq9 --cutoff 10 --max-items 0", "--max-items: This should be greater"),
        ("calibrate responses.csv -i phq9 --outcome diagnosi", 'Did you mean "diagnosis"?'),
        ("calibrate . -i phq9 --cutoff 10", "is a directory"),
        ("study classifiers responses.csv -i phq9", "--outcome: This is needed."),
        ("calibrate responses.csv -i phq9 --cutoff 99", "Nobody can reach the cutoff 99"),
        ("calibrate -i phq9 --cutoff 10", "needs a dataset"),
        ("calibrate -i phq9 --cutoff 10 --engine magic", "magic"),
        ("study magic responses.csv", "no study 'magic'. The kinds of study are simulation"),
        ("study simulation responses.csv", "Give the --calibration"),
        ("study scales responses.csv", "Give --instrument"),
        ("keys create --role admin --site 'a b'", "site: Use only letters"),
        ("accounts reset nobody", "nobody"),
        ("backup absent/copy.db", ""),
    ],
)
def test_expected_error_is_one_line(run_cli, command_line, expected_message):
    result = run_cli(command_line, 1)
    (message,) = result.output.splitlines()
    assert message.startswith("Error: ")
    assert expected_message in message


@pytest.mark.parametrize(
    "command_line",
    [
        "restore absent.db",
        "calibrate -i phq9 --cutoff ten",
        "calibrate -i phq9 --cutoff 10 --options classes",
        "calibrate -i phq9 --cutoff 10 --request '{\"target\": 5}'",
    ],
)
def test_invalid_argument_error_is_one_line(run_cli, command_line):
    (message,) = run_cli(command_line, 2).output.splitlines()
    assert message.startswith("Error: Invalid value for ")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("ASKLESS_WORKER_JOBS", "hunter2"),
        ("ASKLESS_DATABASE_URL", "hunter2"),
        ("ASKLESS_DATABASE_URL", "postgresql://me:a@b:hunter2@127.0.0.1/db"),
    ],
)
def test_invalid_setting_error_omits_value(run_cli, monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    (message,) = run_cli("keys create --role admin", 1).output.splitlines()
    assert message.startswith(f"Error: {name}: ")
    assert "hunter2" not in message


def test_database_error_is_one_line_without_password(monkeypatch):
    with socket.socket() as bound_socket:
        bound_socket.bind(("127.0.0.1", 0))  # not listening, so connections are refused
        url = f"postgresql://me:hunter2@127.0.0.1:{bound_socket.getsockname()[1]}/db"
        monkeypatch.setenv("ASKLESS_DATABASE_URL", url)
        result = run_askless("serve", "--port", 0, timeout=120)
    assert result.returncode == 1
    assert result.stderr == (
        "Error: The database is unavailable (Connection refused). Check ASKLESS_DATABASE_URL.\n"
    )
