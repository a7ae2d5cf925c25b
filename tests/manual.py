"""Access to the manual's pages, for the tests and scripts that run its examples."""

import os
import re
import subprocess
import sys
from pathlib import Path

PROJECT_ROOT = Path(__file__).parents[1]
BIN_DIRECTORY = Path(sys.executable).parent


def read_code_blocks(page, language):
    """Return the fenced blocks of `language` in `page`, a path from the project's root."""
    return re.findall(rf"```{language}\n(.*?)```", (PROJECT_ROOT / page).read_text(), re.DOTALL)


def build_environment(data_directory):
    """Return an environment in which `askless` is on the path and uses `data_directory`."""
    path = f"{BIN_DIRECTORY}{os.pathsep}{os.environ['PATH']}"
    return os.environ | {"ASKLESS_DATA_DIR": str(data_directory), "PATH": path}


def run_bash_examples(page, address, data_directory):
    """Run the `bash` blocks of `page` as one script against `address`, and return its output."""
    script = "".join(read_code_blocks(page, "bash")).replace("localhost:8000", address)
    return subprocess.check_output(
        ["bash", "-euo", "pipefail", "-c", script.replace(".venv/bin/", "")],
        cwd=data_directory,
        env=build_environment(data_directory),
        text=True,
        timeout=600,
    )
