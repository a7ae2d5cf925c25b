"""A calibration with the engine `auto`, against one with `lscat` in release 0.1.0.

Each side runs in a new process on alternate rows, and reports the CPU time of `calibrate`.
"""

import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.harness import SPI135_FILE, MissingRequirementError, Result, load_reference

RELEASE_COMMIT = "1402de8"
PROJECT_ROOT = Path(__file__).parents[1]
CUTOFF = 557
_SCRIPT = """
import pathlib, sys, time, numpy
from askless_engines import CalibrationRequest, Instrument, Responses, calibrate
instrument = Instrument.model_validate_json(pathlib.Path("instrument.json").read_text())
responses = Responses(instrument, numpy.load("answers.npy"))
request = CalibrationRequest(engine=sys.argv[1], target={"cutoffs": [int(sys.argv[2])]})
start_time = time.process_time()
calibration = calibrate(responses, request)
print(time.process_time() - start_time, calibration.performance["items"]["mean"])
"""


def run_benchmark() -> Iterator[Result]:
    responses = load_reference(SPI135_FILE).take(slice(0, None, 2))
    with TemporaryDirectory() as name:
        directory = Path(name)
        np.save(directory / "answers.npy", responses.answers)
        definition = responses.instrument.model_dump_json(exclude_defaults=True)
        (directory / "instrument.json").write_text(definition)
        _extract_release(directory)
        seconds, length = _measure_calibration(PROJECT_ROOT, "auto", directory)
        peer_seconds, peer_length = _measure_calibration(directory, "lscat", directory)
    yield Result(
        f"`auto` calibration, {responses.instrument.id}",
        seconds,
        peer_name="`lscat` in 0.1.0",
        peer_value=peer_seconds,
        min_ratio=1,
        note=f"CPU time; {length:.1f} items against {peer_length:.1f}",
    )


def _extract_release(directory: Path) -> None:
    command = ["git", "-C", str(PROJECT_ROOT), "archive", RELEASE_COMMIT, "engines"]
    archive = subprocess.run(command, capture_output=True)
    if archive.returncode:
        raise MissingRequirementError(f"use a git clone that has commit {RELEASE_COMMIT}")
    subprocess.run(["tar", "-x"], input=archive.stdout, cwd=directory, check=True)


def _measure_calibration(root: Path, engine: str, directory: Path) -> tuple[float, float]:
    """Return the CPU seconds and the mean length, with the engines package under `root`."""
    command = [sys.executable, "-c", _SCRIPT, engine, str(CUTOFF)]
    environment = os.environ | {"PYTHONPATH": str(root / "engines")}
    seconds, length = subprocess.check_output(command, cwd=directory, env=environment).split()
    return float(seconds), float(length)
