from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from askless.core.clock import EXAMPLE_ID
from askless.core.fields import Line
from askless.jobs.schemas import JobView
from askless_engines.config.request import (
    AutoCalibrationRequest,
    CalibrationRequest,
    Stopping,
    Target,
)
from askless_engines.data.instrument import Name
from askless_engines.frozen import Frozen
from askless_engines.report.verdict import Verdict
from askless_engines.runtime.comparisons import BoundComparison, EngineCandidate
from askless_engines.runtime.provenance import Provenance


def _make_target_optional(schema: dict[str, Any]) -> None:
    """Document that `targets` may stand in for `target`."""
    schema["required"].remove("target")
    schema["properties"]["target"]["examples"] = [{"cutoffs": [10]}]


class NewCalibration(AutoCalibrationRequest):
    model_config = ConfigDict(json_schema_extra=_make_target_optional)

    dataset: Name | None = Field(None, examples=[EXAMPLE_ID])
    instrument: Name | None = None
    """Instead of `dataset`, for the `fixed` engine, or for `irt` with `parameters`."""
    name: Line | None = None
    """What to call it in lists. It must differ from the name of every other calibration."""

    @model_validator(mode="after")
    def _validate_source(self) -> Self:
        if not (self.dataset or self.instrument):
            raise ValueError(
                "Give a `dataset`, or an `instrument` for the `fixed` engine or for `parameters`"
            )
        return self

    @property
    def request(self) -> CalibrationRequest:
        """The fields that the engines take, without the ids and the name."""
        return CalibrationRequest(**self.model_dump(exclude={"dataset", "instrument", "name"}))


class CalibrationRename(Frozen):
    name: Line | None = Field(examples=["Adults, spring sample"])
    """Null removes the name."""


class CalibrationSummary(JobView):
    name: str | None = Field(examples=["Adults, spring sample"])
    instrument: str = Field(examples=["phq9"])
    dataset: str | None = Field(examples=[EXAMPLE_ID])
    engine: str = Field(
        description="`auto` is replaced by the chosen engine once it is ready.", examples=["lscat"]
    )
    target: Target
    targets: list[Target] = Field(description="Every target. `target` repeats the first.")
    stopping: Stopping = Field(examples=[{"max_miss_rate": 0.02, "max_false_alarm_rate": 0.005}])
    always_ask: list[str] = Field(examples=[["phq9"]])
    seed: int
    options: dict[str, Any]
    performance: dict[str, Any] | None = Field(
        None, description="Cross-validated, and shaped like a simulation's result."
    )
    provenance: Provenance | None = Field(
        None,
        description="Where `performance` came from; null without it. `imported` figures are tied "
        "to the model and rule by a digest, and `unverified` ones are not.",
    )


class CalibrationView(CalibrationSummary):
    verdict: Verdict | None = Field(
        None, description="Whether it meets its error bounds. Null until it is ready."
    )
    always_ask_wording: list[str] = Field([], description="The wording of each `always_ask` item.")
    engine_comparison: list[EngineCandidate] | None = Field(
        None, description="If `auto` chose the engine: those that it considered."
    )
    bound_comparison: BoundComparison | None = Field(
        None, description="If the sample is too small for the exact bound: each method's length."
    )
    notes: list[str] = []
    rule: dict[str, Any] | None = None
    model: dict[str, Any] | None = None


class EngineView(BaseModel):
    name: str = Field(examples=["fixed"])
    description: str = Field(examples=["Asks in order, and stops only when certain."])
    predicts_outcomes: bool
    options: dict[str, Any] = Field(description="The JSON Schema of its options.")
