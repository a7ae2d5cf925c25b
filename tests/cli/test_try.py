"""`askless try`."""

import json
from pathlib import Path

import pytest

from askless.instruments.builtin import builtin_instrument
from askless.sites.service import DEFAULT_HELP
from tests.harness import assert_success


def to_input_lines(keys):
    return "".join(f"{key}\n" for key in keys)


@pytest.fixture
def alert_first_screener(run_cli):
    """Return the path of a calibration whose first item can raise an alert."""
    instrument = builtin_instrument("phq9").model_dump()
    instrument["items"] = instrument["items"][::-1]
    Path("reversed.json").write_text(json.dumps(instrument))
    run_cli("calibrate -i reversed.json --engine fixed --cutoff 10")
    return "calibration.json"


@pytest.mark.parametrize("keys", ["000000000", "333333333", "001000000", "ddddddddd", "12d0d1210"])
def test_result_matches_service(run_cli, clinic, keys):
    output = json.loads(run_cli("try phq9 --json", stdin=to_input_lines(keys)).stdout)
    session, remaining_keys = clinic.start_session(), iter(keys)
    while session["item"]:
        key = next(remaining_keys)
        session = assert_success(clinic.submit_response(session, None if key == "d" else int(key)))
    assert len(output.pop("alerts")) == len(session["alerts"])
    assert output == {name: session[name] for name in output}


def test_alert_prints_help_immediately_and_review_first(run_cli, alert_first_screener):
    result = run_cli(f"try {alert_first_screener}", stdin=to_input_lines("100000000"))
    assert result.stdout.startswith("Needs review\n- An answer raised an alert.")
    assert "Screen negative" in result.stdout
    assert result.stderr.index(DEFAULT_HELP["en"]) < result.stderr.index("\n2. ")


def test_alert_remains_after_going_back(run_cli, alert_first_screener):
    output = json.loads(
        run_cli(f"try {alert_first_screener} --json", stdin=to_input_lines("2b000000000")).stdout
    )
    assert output["alerts"] == [{"item": "phq9", "value": 2, "withdrawn": True}]
    assert output["responses"][0] == {"item": "phq9", "value": 0}
    assert output["review_reasons"] == ["alert"]


@pytest.mark.parametrize("keys", ["1q", "1"])
def test_quitting_reports_alert_without_result(run_cli, alert_first_screener, keys):
    stdout = run_cli(f"try {alert_first_screener}", 1, to_input_lines(keys)).stdout
    assert stdout.startswith("Needs review")
    assert "No result" in stdout


def test_invalid_input_repeats_prompt(run_cli):
    stdin = to_input_lines(["b", "", "9", "1.0", "x", " 3 ", *"333333"])
    output = json.loads(run_cli("try gad7 --json", stdin=stdin).stdout)
    assert {response["value"] for response in output["responses"]} == {3}


def test_help_is_printed_for_final_alert_with_json(run_cli):
    result = run_cli("try phq9 --json", stdin=to_input_lines("333333333"))
    assert DEFAULT_HELP["en"] in result.stderr
