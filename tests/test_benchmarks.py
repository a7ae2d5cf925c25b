"""The benchmarks load without pytest, and a result is judged against its target."""

import subprocess
import sys

import pytest

from benchmarks.harness import Result
from tests.manual import PROJECT_ROOT


def test_every_benchmark_imports_without_pytest():
    names = [path.stem for path in (PROJECT_ROOT / "benchmarks").glob("bench_*.py")]
    assert names
    statements = [
        "import sys",
        "sys.modules['pytest'] = None",  # makes `import pytest` fail
        *(f"from benchmarks.{name} import run_benchmark" for name in names),
    ]
    subprocess.run([sys.executable, "-c", "\n".join(statements)], cwd=PROJECT_ROOT, check=True)


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"peer_value": 6, "min_ratio": 3}, True),
        ({"peer_value": 5, "min_ratio": 3}, False),
        ({"peer_value": 6, "min_ratio": 3, "higher_is_better": True}, False),
        ({"peer_value": 6, "min_ratio": 3, "is_correct": False}, False),
        ({"max_value": 2}, True),
        ({"max_value": 1}, False),
    ],
)
def test_result_meets_target(fields, expected):
    assert Result("Fit", 2, **fields).meets_target is expected
