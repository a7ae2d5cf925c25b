"""A benchmark's result, timing, and the reference data. It must not import NumPy at load time."""

import os
import time
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:  # NumPy reads the thread counts when it loads, and `main` sets them later
    from askless_engines.data.responses import Responses

T = TypeVar("T")

PHQ9_FILE = "nhanes/phq9_calibration.csv"
TMAS50_FILE = "banks/tmas50.csv"
SPI135_FILE = "banks/spi135.csv"
TABLE_HEADER = (
    "| Work | Askless | Peer | Its figure | Ratio | Target | Met | Note |\n"
    "|---|---|---|---|---|---|---|---|"
)


class MissingRequirementError(Exception):
    """Reference data or a peer program is missing. The message says how to provide it."""


@dataclass(frozen=True)
class Result:
    """One measurement of Askless, with the peer's if it has one."""

    name: str
    value: float
    unit: str = "s"
    _: KW_ONLY
    peer_name: str = ""
    peer_value: float | None = None
    min_ratio: float | None = None
    """The target, as a lower bound on `ratio`."""
    max_value: float | None = None
    """The target without a peer, as an upper bound on `value`."""
    higher_is_better: bool = False
    is_correct: bool = True
    """Whether the output was right. A wrong output meets no target, however fast it was."""
    note: str = ""

    @property
    def ratio(self) -> float | None:
        """The factor by which Askless outperforms the peer."""
        if self.peer_value is None:
            return None
        if self.higher_is_better:
            return self.value / self.peer_value
        return self.peer_value / self.value

    @property
    def meets_target(self) -> bool:
        meets_ratio = self.min_ratio is None or (self.ratio or 0) >= self.min_ratio
        meets_limit = self.max_value is None or self.value <= self.max_value
        return self.is_correct and meets_ratio and meets_limit

    def format_row(self) -> str:
        """Return a row of the Markdown table that `TABLE_HEADER` begins."""
        unit = f" {self.unit}"
        limit = _format_number(self.max_value, f"{unit} at most")
        target = _format_number(self.min_ratio, "x") or limit
        status = "yes" if target else ""
        cells = [
            self.name,
            _format_number(self.value, unit),
            self.peer_name,
            _format_number(self.peer_value, unit),
            _format_number(self.ratio, "x"),
            target,
            status if self.meets_target else "NO",
            self.note,
        ]
        return f"| {' | '.join(cells)} |"


def measure_call(function: Callable[..., T], /, *args: object, **kwargs: object) -> tuple[float, T]:
    """Call `function` once, and return the wall-clock seconds and its return value."""
    start_time = time.perf_counter()
    value = function(*args, **kwargs)
    return time.perf_counter() - start_time, value


def measure_cpu(function: Callable[..., T], /, *args: object) -> tuple[float, T]:
    """Call `function` once, and return this process's CPU seconds and its return value."""
    start_time = time.process_time()
    value = function(*args)
    return time.process_time() - start_time, value


def load_reference(name: str, *, complete_only: bool = False) -> "Responses":
    """Load a reference file such as `banks/tmas50.csv`, or only its complete rows."""
    if not os.environ.get("ASKLESS_REFERENCE_DATA"):
        raise MissingRequirementError("set ASKLESS_REFERENCE_DATA to the reference data directory")
    from tests.reference import reference_responses

    responses = reference_responses(name)
    return responses.take(responses.full_form) if complete_only else responses


def _format_number(value: float | None, suffix: str) -> str:
    if value is None:
        return ""
    return (f"{value:,.0f}" if value >= 100 else f"{value:.3g}") + suffix
