"""The released commit, as the other side of a benchmark."""

import compileall
import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from benchmarks.harness import MissingRequirementError

RELEASED_COMMIT = "1402de8"
RELEASED_NAME = "The released commit"
_SOURCE_DIRECTORIES = ("app", "engines", "migrations")


@contextmanager
def use_released_commit() -> Iterator[None]:
    """Make the processes that start in this block run the released source, on today's libraries."""
    with TemporaryDirectory() as directory:
        archive = Path(directory, "source.tar")
        command = ["git", "archive", "--output", archive, RELEASED_COMMIT, *_SOURCE_DIRECTORIES]
        try:
            subprocess.run(command, cwd=Path(__file__).parents[1], check=True, capture_output=True)
        except (OSError, subprocess.CalledProcessError) as error:
            message = f"run it in a git clone that has commit {RELEASED_COMMIT}"
            raise MissingRequirementError(message) from error
        shutil.unpack_archive(archive, directory, filter="data")
        # As in an installed wheel, so that no side's time includes compiling.
        compileall.compile_dir(directory, quiet=1)
        paths = (str(Path(directory, name)) for name in _SOURCE_DIRECTORIES)
        with patch.dict(os.environ, PYTHONPATH=os.pathsep.join(paths)):
            yield
