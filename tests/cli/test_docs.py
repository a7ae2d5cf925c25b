"""The command-line, researcher's and Python pages match the product."""

import re

import typer

from askless.cli import app
from tests.manual import PROJECT_ROOT


def iter_command_names(command, name="askless"):
    if not hasattr(command, "list_commands"):
        yield name
        return
    for child_name in command.list_commands(None):
        yield from iter_command_names(command.get_command(None, child_name), f"{name} {child_name}")


def test_documented_commands_match_actual_commands():
    page = (PROJECT_ROOT / "docs/reference/command-line.md").read_text()
    documented = re.findall(r"^\| `(askless(?: [a-z_]+)+)", page, re.MULTILINE)
    assert sorted(documented) == sorted(iter_command_names(typer.main.get_command(app)))
