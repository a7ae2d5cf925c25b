"""The `--parameters` file of `askless calibrate`, and the questions that it leaves open."""

import sys
from pathlib import Path
from typing import Any

import typer

from askless.calibrations.published.questions import QUESTIONS
from askless.calibrations.published.reader import read_parameter_file
from askless.calibrations.published.table import ENGINE_NAME, ConventionName, Conventions
from askless.cli.terminal import print_stderr
from askless.tabular.saved_file import SavedFile
from askless_engines.core.errors import InputError
from askless_engines.data.instrument import Instrument


def add_file_parameters(
    request: dict[str, Any], path: Path, instrument: Instrument, given: Conventions
) -> dict[str, Any]:
    """Return `request` for the `irt` engine, with the file's parameters in its options."""
    options = request.get("options") or {}
    if (engine := request.get("engine", ENGINE_NAME)) != ENGINE_NAME:
        raise InputError("invalid_options", f"--parameters is for the irt engine, not {engine}.")
    if "parameters" in options:
        raise InputError("invalid_options", "Give --parameters or `options.parameters`, not both.")
    table = read_parameter_file(SavedFile(path, path.name), instrument)
    print_stderr(table.describe_rows())
    answers = {"model": options.get("model")} | given.model_dump(exclude_none=True)
    unknown = table.resolve_conventions(Conventions(**answers)).list_unknown()
    if unknown and not _is_interactive():
        raise _build_unanswered_error(path, unknown)
    answers |= {name: _ask_question(name) for name in unknown}
    options = options | table.to_options(Conventions(**answers))
    return request | {"engine": ENGINE_NAME, "options": options}


def _is_interactive() -> bool:
    return sys.stdin.isatty()


def _ask_question(name: ConventionName) -> str:
    question = QUESTIONS[name]
    print_stderr(f"{question.text} {question.hint}")
    for value, label in question.choices.items():
        print_stderr(f"  {value}: {label}")
    answer = ""
    while answer not in question.choices:
        answer = typer.prompt(" or ".join(question.choices), err=True).strip().lower()
    return answer


def _build_unanswered_error(path: Path, unknown: list[ConventionName]) -> InputError:
    error = InputError("invalid_parameters", f"{path} does not say how to read its numbers.")
    for name in unknown:
        question = QUESTIONS[name]
        flags = " or ".join(f"--parameter-{name} {value}" for value in question.choices)
        error.add_note(f"{question.text} {question.hint} Add {flags}.")
    return error
