"""Request and response models of studies. The class names are OpenAPI schema names."""

from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from askless.core.clock import EXAMPLE_ID
from askless.jobs.schemas import JobView
from askless.screeners.schemas import PublicationOptions
from askless_engines.data.instrument import Name
from askless_engines.frozen import Frozen
from askless_engines.report.verdict import Verdict
from askless_engines.studies.classifiers.options import ClassifiersOptions
from askless_engines.studies.consistency.options import SUBJECT_ERROR_MESSAGE, ConsistencyOptions
from askless_engines.studies.engines.options import EnginesOptions
from askless_engines.studies.item_analysis.options import ItemAnalysisOptions
from askless_engines.studies.scales.options import ScalesOptions
from askless_engines.studies.short_form.options import ShortFormOptions
from askless_engines.studies.simulation.options import SimulationOptions
from askless_engines.studies.trees.options import TreesOptions


class DatasetReference(Frozen):
    dataset: Name = Field(examples=[EXAMPLE_ID])


class SimulationStudy(SimulationOptions, DatasetReference):
    calibration: Name = Field(examples=[EXAMPLE_ID])


class EnginesStudy(EnginesOptions, DatasetReference):
    validation_dataset: Name | None = None


class TreesStudy(TreesOptions, DatasetReference):
    pass


class ClassifiersStudy(ClassifiersOptions, DatasetReference):
    pass


class ShortFormStudy(ShortFormOptions, DatasetReference):
    pass


class ScalesStudy(ScalesOptions, DatasetReference):
    pass


class ItemAnalysisStudy(ItemAnalysisOptions, DatasetReference):
    pass


class ConsistencyStudy(ConsistencyOptions, DatasetReference):
    calibration: Name | None = None

    @model_validator(mode="after")
    def _validate_subject(self) -> Self:
        if (self.calibration is None) == (self.method is None):
            given = "neither" if self.calibration is None else "both"
            raise ValueError(f"{SUBJECT_ERROR_MESSAGE}: got {given}")
        return self


NewStudy = Annotated[
    SimulationStudy
    | EnginesStudy
    | TreesStudy
    | ClassifiersStudy
    | ShortFormStudy
    | ScalesStudy
    | ItemAnalysisStudy
    | ConsistencyStudy,
    Field(discriminator="kind"),
]


class StudySummary(JobView):
    kind: str = Field(examples=["simulation"])
    dataset: str = Field(examples=[EXAMPLE_ID])
    validation_dataset: str | None
    calibration: str | None = Field(examples=[EXAMPLE_ID])
    options: dict[str, Any]


class StudyView(StudySummary):
    verdict: Verdict | None = Field(
        None, description="Whether the tested or recommended screener meets its error bounds."
    )
    result: dict[str, Any] | None = None
    summary: list[str] = Field([], description="The findings in plain sentences.")
    tables: list[str] = Field([], description="Each is at `tables/NAME.csv`.")
    figures: list[str] = Field([], description="Each is at `figures/NAME.svg`.")


class Adoption(PublicationOptions):
    screener: Name = Field(examples=["mood"])
    instrument_id: Name | None = None
    """For a short form: the new instrument's id, in place of the one that the study suggests."""
