"""Scores, gates and several targets on the command line."""

import json
import re
import shlex
from pathlib import Path

import pytest

from tests.shapes import SHAPES


@pytest.fixture
def try_shape(run_cli):
    """Return a function that calibrates a shape with flags, types keys and returns the output."""

    def run_commands(name, flags, keys):
        Path("shape.json").write_text(json.dumps(SHAPES[name].instrument))
        run_cli(f"calibrate -i shape.json --engine fixed --force {flags}")
        return run_cli("try calibration.json", stdin="\n".join(keys) + "\n").stdout

    return run_commands


def test_targets_flag_takes_array_or_repeats(try_shape):
    first, *others = SHAPES["distress"].targets
    flags = " ".join(f"--targets {shlex.quote(json.dumps(each))}" for each in (first, others))
    output = try_shape("distress", f"{flags} --finish-positives", "1" * 21)
    assert output.startswith("Screen positive\n\nGloom · Screen positive\n")
    assert "Strain · Screen negative" in output
    assert output.count("Score: 14.\nSeverity: Raised.\n") == 3


def test_low_direction_is_worded_as_or_less(try_shape):
    output = try_shape("wellbeing", "--score percent --cutoff 50.5", "00000")
    assert output.startswith("Screen positive\n")
    assert "A score of 50.5 or less screens positive." in output


def test_going_back_to_gate_closes_it(try_shape):
    output = try_shape("trauma", "--cutoff 3", "11bb0")
    assert "Score: 0.\nAsked 1 of 6 questions." in output


def test_estimate_target_prints_estimate_without_result(run_cli):
    flags = "--engine lscat --estimate sum --max-standard-error 2"
    run_cli(f"calibrate responses.csv -i phq9 {flags}")
    output = run_cli("try calibration.json", stdin="0\n" * 9).stdout
    assert output.startswith("Completed\n")
    assert re.search(r"^Estimated score: [\d.]+\n95% interval: 0 to \d+\.$", output, re.M)
