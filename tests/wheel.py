"""Builds the project's wheel, so that a test can run what users install."""

import subprocess
import sys
import zipfile
from pathlib import Path


def install_wheel(directory):
    """Unpack a new wheel under `directory`, and return the path to put on `PYTHONPATH`."""
    command = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "-d", directory]
    subprocess.run(command, cwd=Path(__file__).parents[1], check=True)
    site_packages = directory / "site"
    with zipfile.ZipFile(next(directory.glob("*.whl"))) as wheel:
        wheel.extractall(site_packages)
    return site_packages
