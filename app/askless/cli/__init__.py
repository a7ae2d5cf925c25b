"""The `askless` command.

Commands import their dependencies when they run, so that `--help` loads no large library.
"""

import io
import os
import sys
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from askless.cli import admin_commands, local_commands, server_commands, study_commands


class _ErrorReportingGroup(TyperGroup):
    """Prints an expected error as one line, instead of a traceback."""

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except Exception as error:
            if _is_handled_by_typer(error):
                raise
            from askless.cli.errors import format_expected_error
            from askless.cli.terminal import escape_text

            message = format_expected_error(error)
            if message is None:
                raise
            for line in (f"Error: {message}", *getattr(error, "__notes__", ())):
                print(escape_text(line), file=sys.stderr)
            raise typer.Exit(getattr(error, "exit_code", 1)) from error


def _is_handled_by_typer(error: Exception) -> bool:
    """Return whether `error` is an exit, or a usage error that Typer prints with the usage text."""
    is_from_typer = isinstance(error, typer.Exit | typer.Abort | typer.TyperException)
    return is_from_typer and not isinstance(error, typer.BadParameter)


app = typer.Typer(
    cls=_ErrorReportingGroup,
    help="Adaptive screening: ask only until the full questionnaire's result is known.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.add_typer(server_commands.app)
app.add_typer(local_commands.app)
app.add_typer(study_commands.app)
app.add_typer(admin_commands.app)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        print(f"askless {version('askless')}")
        raise typer.Exit


_VERSION_OPTION = typer.Option(
    "--version", callback=_print_version, help="Print the version and exit."
)


@app.callback()
def _define_global_options(_version: Annotated[bool, _VERSION_OPTION] = False) -> None:
    pass


def main() -> None:
    # The matrices are small, and on a loaded machine BLAS threads busy-wait, which makes a fit ten
    # times slower. Studies use every core through processes instead.
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Otherwise a character that the terminal cannot encode would lose a computed result.
        sys.stdout.reconfigure(errors="backslashreplace")
    app(prog_name="askless")
