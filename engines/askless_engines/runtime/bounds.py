"""The error bounds of a request, and their comparison with measured error counts."""

from typing import Literal, NamedTuple

from askless_engines.report.formatting import format_estimate, format_limit
from askless_engines.runtime.performance import ErrorRates
from askless_engines.stats.metrics import compute_rate_interval, compute_upper_limit

ErrorName = Literal["miss_rate", "false_alarm_rate"]
# The maximum of each error rate, or None where it has no bound.
ErrorBounds = dict[ErrorName, float | None]

# `1 - min_sensitivity` is not exact in floating point.
_TOLERANCE = 1e-12
_TEMPLATES: dict[ErrorName, str] = {
    "miss_rate": "misses {} of cases",
    "false_alarm_rate": "wrongly flags {} of non-cases",
}


class BoundCheck(NamedTuple):
    """One error rate at one cutoff, with its bound."""

    name: ErrorName
    error_count: int
    sample_size: int
    bound: float | None
    cutoff: float | None
    """None unless the target has several cutoffs."""
    score_id: str | None = None
    """None unless the request has `targets`."""

    @classmethod
    def from_rates(
        cls,
        rates: ErrorRates,
        name: ErrorName,
        bound: float | None,
        cutoff: float | None = None,
        score_id: str | None = None,
    ) -> "BoundCheck":
        """Build the check from the counts of `rates`, not from its stored rates."""
        error_count, sample_size = rates.build_matrix().get_fractions()[name]
        return cls(name, error_count, sample_size, bound, cutoff, score_id)

    @property
    def rate(self) -> float:
        return self.error_count / max(self.sample_size, 1)

    @property
    def is_exceeded(self) -> bool:
        return self.bound is not None and self.rate > self.bound + _TOLERANCE

    @property
    def is_clearly_exceeded(self) -> bool:
        """Whether the whole 95% interval of the rate is above the bound."""
        low, _ = compute_rate_interval(self.error_count, self.sample_size)
        return self.bound is not None and low > self.bound + _TOLERANCE

    @property
    def has_enough_rows(self) -> bool:
        """Whether zero errors in a sample of this size would show that the bound holds."""
        return self.bound is None or float(compute_upper_limit(0, self.sample_size)) <= self.bound

    def describe_rate(self) -> str:
        """Return a sentence with the rate, its interval and its bound."""
        score = "" if self.score_id is None else f"on {self.score_id} "
        cutoff = "" if self.cutoff is None else f"at cutoff {self.cutoff} "
        words = f"{score}{cutoff}it"
        subject = words[0].upper() + words[1:]
        if not self.sample_size:
            group = "cases" if self.name == "miss_rate" else "non-cases"
            return f"{subject} was tested on no {group}."
        interval = compute_rate_interval(self.error_count, self.sample_size)
        clause = _TEMPLATES[self.name].format(format_estimate(self.rate, *interval))
        if self.bound is None:
            return f"{subject} {clause}."
        comparison = "over" if self.is_exceeded else "within"
        return f"{subject} {clause}, which is {comparison} the limit of {format_limit(self.bound)}."
