"""Result models that several studies share."""

from typing import Any, Generic, TypeVar

from pydantic import ConfigDict, SerializerFunctionWrapHandler, model_serializer

from askless_engines.config.request import CalibrationRequest
from askless_engines.data.instrument import Instrument
from askless_engines.frozen import Frozen, Omittable
from askless_engines.runtime.performance import CalibrationPerformance


class Recommendation(Frozen):
    """What publishing a study calibrates."""

    instrument: Omittable[Instrument] = None
    """A new instrument. Without one, `request` is calibrated on the study's dataset."""
    request: CalibrationRequest
    performance: Omittable[CalibrationPerformance] = None
    """The cross-validated performance of `request`, if the study calibrated it."""


class OutcomeSummary(Frozen):
    """An outcome column, and the numbers of rows that were used and excluded for it."""

    outcome: str
    rows: int
    respondents: int
    cases: int | None
    """The number of rows that are cases, or None for a continuous outcome."""
    blank_outcomes: int
    adaptive_rows: int


OutcomeResult = TypeVar("OutcomeResult", bound=OutcomeSummary)


class MultiOutcomeResult(Frozen, Generic[OutcomeResult]):
    """A result for each outcome. The JSON repeats the first one's keys at its top level."""

    # Validation skips the repeated keys.
    model_config = ConfigDict(extra="ignore")

    outcomes: dict[str, OutcomeResult]

    @model_serializer(mode="wrap")
    def _repeat_first_outcome(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        fields = serialize(self)
        return {**next(iter(fields["outcomes"].values()), {}), **fields}
