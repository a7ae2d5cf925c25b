"""Terminal output. Text from a file or a user is never interpreted as markup or escape codes."""

import json
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.progress import Progress as ProgressDisplay
from rich.text import Text

from askless_engines.core.progress import Progress

# Control characters, lone surrogates, and bidirectional formatting characters.
_UNSAFE_CHARACTER = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff\u202a-\u202e\u2066-\u2069]")
_UNWRAPPED_WIDTH = 10_000


def escape_text(text: str) -> str:
    """Return `text` on one line, with each unsafe character as a backslash escape."""
    line = re.sub(r"\s*[\t\r\n]\s*", " ", text)
    return _UNSAFE_CHARACTER.sub(lambda match: match[0].encode("unicode_escape").decode(), line)


def build_text(text: str, style: str = "") -> Text:
    """Return `text`, escaped, as an object that Rich does not parse for markup."""
    return Text(escape_text(text), style)


def create_console(*, stderr: bool = False) -> Console:
    """Return a console that wraps lines in a terminal, but not in a file or a pipe."""
    is_terminal = (sys.stderr if stderr else sys.stdout).isatty()
    return Console(stderr=stderr, width=None if is_terminal else _UNWRAPPED_WIDTH)


def print_stdout(text: str = "", style: str = "") -> None:
    """Print a line of a result. Standard output carries nothing else."""
    create_console().print(build_text(text, style))


def print_stderr(text: str = "", style: str = "") -> None:
    create_console(stderr=True).print(build_text(text, style))


def print_bullet(text: str) -> None:
    """Print a list item to standard output, with a hanging indent."""
    console = create_console()
    for index, line in enumerate(build_text(text).wrap(console, console.width - 2)):
        console.print(Text("- " if index == 0 else "  ") + line)


def print_json(document: Any) -> None:
    print(json.dumps(document, indent=2))


@contextmanager
def show_progress(label: str) -> Iterator[Progress]:
    """Show a progress bar until the block ends, if standard error is a terminal."""
    with ProgressDisplay(
        TextColumn(label),
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
        console=create_console(stderr=True),
        transient=True,
        disable=not sys.stderr.isatty(),
        refresh_per_second=4,
    ) as display:
        task_id = display.add_task(label, total=None)
        yield lambda fraction: display.update(task_id, total=1, completed=fraction)
