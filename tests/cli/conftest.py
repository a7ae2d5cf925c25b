"""Fixtures that run commands in this process, in a temporary working directory."""

import shlex

import numpy as np
import pytest
from typer.testing import CliRunner

from askless.cli import app
from tests.synthetic import PHQ9_ITEMS, format_as_csv, generate_phq9_answers


@pytest.fixture
def backend():
    return "sqlite"


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    """Enter `tmp_path`, and write `responses.csv`: synthetic answers, an outcome and a group."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ASKLESS_DATA_DIR", str(tmp_path / "data"))
    answers, rng = generate_phq9_answers(400), np.random.default_rng(0)
    diagnosis = answers.sum(axis=1) + rng.normal(0, 3, 400) > 9
    sex = rng.integers(2, size=400)
    text = format_as_csv(
        np.column_stack([answers, diagnosis, sex]), [*PHQ9_ITEMS, "diagnosis", "sex"]
    )
    (tmp_path / "responses.csv").write_text(text)


@pytest.fixture
def run_cli():
    """Return a function that runs a shell-quoted command line and asserts its exit code."""

    def run_command_line(command_line, exit_code=0, stdin=None):
        result = CliRunner().invoke(app, shlex.split(command_line), stdin, catch_exceptions=False)
        assert result.exit_code == exit_code, result.output
        return result

    return run_command_line
