"""Flags are generated from the request models, and users' scripts depend on their names."""

import re
import subprocess
import sys

import pytest

RELEASED_FLAGS = {
    "calibrate": (
        "output engine cutoffs labels outcome positive max-miss-rate max-false-alarm-rate "
        "certainty mean-items max-items finish-positives min-sensitivity always-ask seed options"
    ),
    "study simulation": "calibration by prevalence seed",
    "study engines": (
        "validation-file validation-mapping cutoffs labels outcome positive engines mean-items "
        "always-ask seed options"
    ),
    "study trees": ("outcome positive folds max-depth cp resamples benchmarks forest-size seed"),
    "study classifiers": (
        "outcome positive task methods predictors covariates validation-scheme validation-folds "
        "validation-test-share tune selection-method selection-count standardize cut seed"
    ),
    "study short_form": (
        "outcome positive negative items max-items tolerance clusters resamples folds "
        "min-sensitivity rival-items rival-column prevalences sensitivities seed"
    ),
    "study scales": "shuffles seed",
    "study consistency": (
        "calibration outcome positive method items cut trees iterations draws theta-min theta-max "
        "seed"
    ),
}


@pytest.mark.parametrize("command", RELEASED_FLAGS)
def test_released_flags_still_exist(run_cli, command):
    help_text = run_cli(f"{command} --help").stdout
    flags = re.findall(r"^  (?:-\w, )?--([a-z-]+)", help_text, re.MULTILINE)
    assert set(flags) >= set(RELEASED_FLAGS[command].split())


def test_local_command_does_not_import_web_package():
    arguments = "calibrate -i gad7 --cutoff 10 --engine fixed"
    command = [sys.executable, "-X", "importtime", "-m", "askless", *arguments.split()]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "askless.cli.flags" in result.stderr
    assert "askless.web" not in result.stderr


def test_version_flag_prints_version(run_cli):
    assert re.fullmatch(r"askless \d\S+\n", run_cli("--version").stdout)
