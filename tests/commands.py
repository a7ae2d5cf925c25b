"""The `askless` command in a subprocess, as an operator runs it."""

import os
import re
import subprocess
import sys
from contextlib import contextmanager
from tempfile import TemporaryFile
from typing import NamedTuple

from askless.core.processes import kill_process_tree

ASKLESS_COMMAND = (sys.executable, "-m", "askless")


def build_environment(settings=None):
    """Return this process's environment, with the non-default `settings` as variables."""
    overrides = settings.model_dump(mode="json", exclude_defaults=True) if settings else {}
    return os.environ | {
        f"ASKLESS_{name.upper()}": ",".join(value) if isinstance(value, list) else str(value)
        for name, value in overrides.items()
    }


def run_askless(*arguments, settings=None, **options):
    """Run a command until it exits, and capture its output."""
    command = [*ASKLESS_COMMAND, *map(str, arguments)]
    return subprocess.run(
        command,
        env=build_environment(settings),
        capture_output=True,
        text=True,
        check=False,
        **options,
    )


@contextmanager
def start_askless(*arguments, settings, log=subprocess.DEVNULL):
    """Start a command in a new process group, as a shell does, and kill it when the block ends."""
    with subprocess.Popen(
        [*ASKLESS_COMMAND, *map(str, arguments)],
        env=build_environment(settings),
        stdout=subprocess.PIPE,
        stderr=log,
        text=True,
        process_group=0,
    ) as process:
        try:
            yield process
        finally:
            if process.returncode is None:
                kill_process_tree(process.pid)


class ServerProcess(NamedTuple):
    url: str
    process: subprocess.Popen


def parse_server_url(line):
    """Return the URL in the first line that `askless serve` prints, or None."""
    match = re.search(r"http://[^,\s]+", line)
    return match and match[0]


@contextmanager
def start_server(settings, *arguments, log=None):
    """Start `askless serve` on a free port, and wait for its URL. `log` is an open file."""
    with (
        TemporaryFile("w+") as default_log,
        start_askless(
            "serve", "--port", 0, *arguments, settings=settings, log=log or default_log
        ) as process,
    ):
        url = parse_server_url(process.stdout.readline())
        if url is None:
            default_log.seek(0)
            raise RuntimeError(f"The server did not start.\n{default_log.read()}")
        yield ServerProcess(url, process)
