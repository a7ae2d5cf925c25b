"""Run benchmarks and print a Markdown table."""

import argparse
import importlib
import os
import pkgutil
import platform
import sys
from pathlib import Path

from benchmarks.harness import TABLE_HEADER, MissingRequirementError

# Each module `bench_NAME` has a `run_benchmark()` that yields `Result`s.
_MODULE_PREFIX = "bench_"
_THREAD_COUNT_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "LOKY_MAX_CPU_COUNT",
)


def main() -> int:
    arguments = _parse_arguments()
    # Set before NumPy loads. R and the servers that a benchmark starts inherit them.
    os.environ.update(dict.fromkeys(_THREAD_COUNT_VARIABLES, str(arguments.threads)))
    print(
        f"Python {platform.python_version()} on {platform.system()} {platform.machine()}, "
        f"{os.cpu_count()} cores, {arguments.threads} thread(s) on each side\n\n{TABLE_HEADER}"
    )
    successes = [_run_and_print(name) for name in arguments.names]
    return 0 if all(successes) else 1


def _parse_arguments() -> argparse.Namespace:
    names = [
        module.name.removeprefix(_MODULE_PREFIX)
        for module in pkgutil.iter_modules([str(Path(__file__).parent)])
        if module.name.startswith(_MODULE_PREFIX)
    ]
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", default=names, help=f"default: {', '.join(names)}")
    parser.add_argument("--threads", type=int, default=1, help="for both sides (default: 1)")
    arguments = parser.parse_args()
    if unknown_names := sorted(set(arguments.names) - set(names)):
        parser.error(f"unknown benchmark {', '.join(unknown_names)}; expected {', '.join(names)}")
    return arguments


def _run_and_print(name: str) -> bool:
    """Print a benchmark's results, and return whether it ran and met every target."""
    meets_targets = True
    try:
        module = importlib.import_module(f"benchmarks.{_MODULE_PREFIX}{name}")
        for result in module.run_benchmark():
            print(result.format_row(), flush=True)
            meets_targets &= result.meets_target
    except MissingRequirementError as error:
        print(f"{name} did not run: {error}", file=sys.stderr)
        return False
    return meets_targets


if __name__ == "__main__":
    sys.exit(main())
