"""Each local command from start to exit, on 1,000 and 100,000 synthetic PHQ-9 responses."""

import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from tempfile import TemporaryDirectory

from benchmarks.harness import Result, measure_call

ROW_COUNTS = (1_000, 100_000)
FILE_COMMANDS = {
    "calibrate": "calibrate rows.csv -i phq9 --cutoff 10 --force",
    "simulate": "simulate calibration.json rows.csv",
    "simulate --save": "simulate calibration.json rows.csv --save report --force",
    "study scales": "study scales rows.csv -i phq9",
}


def run_benchmark() -> Iterator[Result]:
    with TemporaryDirectory() as directory:
        measure = partial(_measure_command, directory)
        yield measure("--help", "--help", max_seconds=0.3)
        yield measure("try, to its result", "try phq9")
        for row_count in ROW_COUNTS:
            size = f"{row_count:,} rows"
            yield measure(f"sample, {size}", f"sample rows.csv --rows {row_count} --force")
            for name, arguments in FILE_COMMANDS.items():
                yield measure(f"{name}, {size}", arguments)


def _measure_command(
    directory: str, name: str, arguments: str, max_seconds: float | None = None
) -> Result:
    command = [sys.executable, "-m", "askless", *arguments.split()]
    seconds, process = measure_call(
        subprocess.run, command, cwd=directory, input=b"0\n" * 9, capture_output=True
    )
    is_correct = process.returncode == 0
    return Result(f"askless {name}", seconds, max_value=max_seconds, is_correct=is_correct)
