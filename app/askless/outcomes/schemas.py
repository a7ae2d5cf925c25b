"""The request and the reply of the outcomes report. Each description defines its measure."""

from collections.abc import Iterator
from datetime import date
from typing import NamedTuple, Self

from pydantic import BaseModel, Field, model_validator

from askless.core.fields import Day
from askless_engines.data.instrument import Name
from askless_engines.frozen import Frozen

DISCLAIMER = "These are descriptive counts. They are no certified quality measure."


class OutcomesRequest(Frozen):
    site: Name | None = None
    """Default every site that the caller may read."""
    since: Day | None = None
    """The first day, in each site's time zone."""
    until: Day | None = None
    """The last day, in each site's time zone."""
    follow_up_days: int = Field(365, ge=1, le=3650)
    """How long after the baseline a session counts as a follow-up, even past `until`."""

    @model_validator(mode="after")
    def _validate_period(self) -> Self:
        for day in filter(None, (self.since, self.until)):
            if not 1900 <= day.year < 3000:
                raise ValueError(f"`since` and `until` must be from 1900 to 2999, got {day}")
        if self.since and self.until and self.since > self.until:
            raise ValueError(f"`since` is {self.since}, which is after `until`")
        return self


class Measure(BaseModel):
    count: int = Field(examples=[12])
    denominator: int = Field(examples=[40])
    uncertain: int = Field(
        description="Those in `denominator` whose answers do not settle it. None is in `count`.",
        examples=[0],
    )

    @property
    def rate(self) -> float | None:
        return self.count / self.denominator if self.denominator else None


class ScoreOutcomes(BaseModel):
    instrument: str = Field(examples=["phq9"])
    score_id: str = Field(examples=["total"])
    title: str = Field(examples=["Patient Health Questionnaire (PHQ-9)"])
    screened: int = Field(
        title="Screened",
        description="Subjects who completed the instrument in the period. Their first such "
        "session is the baseline.",
        examples=[40],
    )
    positive: Measure | None = Field(
        title="Positive",
        description="Of the screened whose screener has a cutoff on the score: the baseline "
        "screened positive.",
    )
    followed_up: Measure = Field(
        title="Followed up",
        description="Of the screened: they completed the instrument again within the follow-up "
        "days. The last such session is compared with the baseline.",
    )
    positive_followed_up: Measure | None = Field(
        title="Positive and followed up", description="Of the positive: they were followed up."
    )
    improved: Measure | None = Field(
        title="Reliably improved",
        description="Of the followed up: the score is better by at least its reliable change.",
    )
    unchanged: Measure | None = Field(
        title="No reliable change",
        description="Of the followed up: the score moved by less than its reliable change.",
    )
    deteriorated: Measure | None = Field(
        title="Reliably deteriorated",
        description="Of the followed up: the score is worse by at least its reliable change.",
    )
    response: Measure | None = Field(
        title="Response",
        description="Of the followed up whose PHQ-9 or GAD-7 baseline was certainly 10 or more: "
        "the score fell by half or more.",
    )
    remission: Measure | None = Field(
        title="Remission",
        description="Of the followed up whose PHQ-9 or GAD-7 baseline was certainly 10 or more: "
        "the score is under 5.",
    )


class AlertOutcomes(BaseModel):
    raised: int = Field(title="Raised", description="Alerts raised in the period.", examples=[3])
    acknowledged: Measure = Field(
        title="Acknowledged", description="Of the raised: they have been acknowledged by now."
    )
    median_minutes: float | None = Field(
        title="Median minutes to acknowledge",
        description="Of the acknowledged: the median time from raising to acknowledging.",
    )
    max_minutes: float | None = Field(
        title="Maximum minutes to acknowledge",
        description="Of the acknowledged: the longest time from raising to acknowledging.",
    )


class SiteOutcomes(BaseModel):
    site: str = Field(examples=["default"])
    time_zone: str = Field(examples=["America/Chicago"])
    sessions_without_subject: int = Field(
        title="Sessions without a subject",
        description="Completed in the period with no subject, and so in no count of subjects.",
    )
    scores: list[ScoreOutcomes]
    alerts: AlertOutcomes


class OutcomesReport(BaseModel):
    since: date | None
    until: date | None
    follow_up_days: int = Field(examples=[365])
    sites: list[SiteOutcomes]
    definitions: dict[str, str] = Field(
        description="The numerator and denominator of each measure.",
        examples=[{"raised": "Alerts raised in the period."}],
    )
    disclaimer: str = DISCLAIMER


class MeasureRow(NamedTuple):
    """A field of the report, for the page and the CSV file."""

    name: str
    title: str
    definition: str
    value: float
    measure: Measure | None  # None for a value without a denominator


def iter_measure_rows(outcomes: BaseModel) -> Iterator[MeasureRow]:
    """Yield the fields of `outcomes` that have a title and a value."""
    for name, field in type(outcomes).model_fields.items():
        if field.title and (value := getattr(outcomes, name)) is not None:
            measure = value if isinstance(value, Measure) else None
            count = measure.count if measure else value
            yield MeasureRow(name, field.title, str(field.description), count, measure)


def get_definitions() -> dict[str, str]:
    return {
        name: str(field.description)
        for model in (ScoreOutcomes, AlertOutcomes, SiteOutcomes)
        for name, field in model.model_fields.items()
        if field.title
    }
