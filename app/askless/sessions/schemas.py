"""The requests and replies of the session routes."""

from datetime import datetime
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    HttpUrl,
    StrictBool,
    model_validator,
)
from pydantic.json_schema import SkipJsonSchema

from askless.core.clock import EXAMPLE_ID
from askless.core.fields import Line, Note, Period
from askless.database.paging import Paging
from askless.sessions.models import ReviewReason, Status
from askless_engines.data.instrument import Language, Name, Value
from askless_engines.frozen import Frozen
from askless_engines.runtime.estimates import Estimate
from askless_engines.runtime.results import Reason, Result

MAX_SERIES_LENGTH = 4
NO_SYSTEM = "none"

_EXAMPLE_LABELS = ("Not at all", "Several days", "More than half the days", "Nearly every day")
_EXAMPLE_ITEM = {
    "id": "phq2",
    "text": "Feeling down, depressed, or hopeless",
    "options": [{"value": value, "label": label} for value, label in enumerate(_EXAMPLE_LABELS)],
}


class Handover(Frozen):
    tablet: StrictBool = False
    """The patient answers on a shared device, so the token locks after a few idle minutes."""


def _require_unique(screeners: tuple[str, ...]) -> tuple[str, ...]:
    if len(set(screeners)) < len(screeners):
        raise ValueError("Name each screener once")
    return screeners


ScreenerNames = Annotated[
    tuple[Name, ...],
    Field(min_length=1, max_length=MAX_SERIES_LENGTH),
    AfterValidator(_require_unique),
]


def _normalize_system(system: str | None) -> str | None:
    """Store `NO_SYSTEM` as None. Otherwise no filter or erasure could tell the two apart."""
    return None if system == NO_SYSTEM else system


SubjectSystem = Annotated[Line | None, AfterValidator(_normalize_system)]


def _make_screener_optional(schema: dict[str, Any]) -> None:
    del schema["required"]


class SessionRequest(Handover):
    model_config = ConfigDict(json_schema_extra=_make_screener_optional)

    screener: Name = Field(examples=["phq9"])
    """Give this or `screeners`."""
    screeners: ScreenerNames | None = None
    """Several screeners, which one link asks in this order. Each gets its own session."""
    subject: Line | None = Field(None, examples=["chart-1042"])
    """The clinic's own reference for the patient."""
    subject_system: SubjectSystem = None
    """The namespace of `subject`. Equal subjects in different systems are different patients."""
    language: Language = "en"
    """If the instrument lacks it, the session has another. The reply's `language` says which."""
    site: Name | None = None
    """Default the caller's. Only an administrator can name another."""
    full_form: StrictBool = False
    """Ask every item, which gives an exact score."""
    return_url: HttpUrl | None = None
    """The patient's last page links here. Its origin must be in the site's `return_origins`."""

    @model_validator(mode="before")
    @classmethod
    def _select_first_screener(cls, data: Any) -> Any:
        if not isinstance(data, dict) or not (names := data.get("screeners")):
            return data
        if data.get("screener") is not None:
            raise ValueError("Give `screener` or `screeners`, not both")
        return data | {"screener": names[0] if isinstance(names, list | tuple) else names}

    def split_by_screener(self) -> list["SessionRequest"]:
        """Return the request of each session, in order."""
        if self.screeners is None:
            return [self]
        return [self.model_copy(update={"screener": name}) for name in self.screeners]


class ItemResponse(Frozen):
    item: Name = Field(examples=["phq2"])
    value: Value | None = Field(examples=[0])
    """One of the item's option values. Null declines the item."""


class StaffNote(Frozen):
    note: Note | None = Field(None, examples=["Agreed a safety plan with the patient."])
    """What was done, or why."""


class SessionFilter(Paging, Period):
    awaiting_review: bool | None = None
    status: Status | None = None
    screener: Name | None = None
    subject: Line | None = None
    subject_system: Line | None = None
    """`none` selects no system."""
    site: Name | None = None


class AlertFilter(Paging):
    acknowledged: bool | None = None


class OfferedOption(BaseModel):
    value: int
    label: str


class PendingItem(BaseModel):
    id: str
    text: str
    options: list[OfferedOption]


class GivenResponse(BaseModel):
    item: str = Field(examples=["phq2"])
    value: int | None = Field(description="Null if the patient declined.", examples=[0])


class Alert(BaseModel):
    id: str = Field(examples=[EXAMPLE_ID])
    session_id: str = Field(examples=[EXAMPLE_ID])
    item: str = Field(examples=["phq9"])
    value: int = Field(examples=[1])
    raised_at: datetime
    withdrawn: bool = Field(description="The patient took the answer back. The alert stands.")
    acknowledged_at: datetime | None
    acknowledged_by: str | None
    note: str | None


class SignedNote(BaseModel):
    by: str
    at: datetime
    note: str | None


class SessionScore(BaseModel):
    """One score of the instrument, as far as the answers determine it."""

    score_id: str = Field(examples=["total"])
    title: str = Field(examples=["Total score"])
    score: int | float | None = Field(description="Exact: only when the answers determine it.")
    score_range: tuple[int | float, int | float] = Field(
        description="The full scores still possible."
    )
    prorated_score: int | float | None = Field(
        description="For a finished form with up to the score's `max_missing` declined items."
    )
    severity: str | None = Field(
        description="The instrument's band, if all of `score_range` lies in one."
    )
    estimate: Estimate | None = Field(
        description="The model's estimate, with a 95% interval. It is no score. Null without a "
        "model, or after a declined item."
    )
    localized_title: str | None = Field(
        default=None, description="`title` in the session's language, if that differs."
    )
    localized_severity: str | None = Field(
        default=None, description="`severity` in the session's language, if that differs."
    )


class _Classification(BaseModel):
    result: Result | None = Field(description="Null if the target only estimates a score.")
    band: int | None = Field(description="How many cutoffs are reached; null when unsettled.")
    band_label: str | None
    probability: float | None = Field(description="Of `eligible`.")
    reason: Reason


class SessionResult(SessionScore, _Classification):
    """The result of one target, with its score."""

    is_outcome: SkipJsonSchema[bool] = Field(False, exclude=True)

    @property
    def shows_score(self) -> bool:
        """False for a partial sum of an outcome's predictors, which may mean nothing."""
        return not self.is_outcome or self.score is not None


class SessionDecision(SessionResult):
    """Its own fields repeat the first result that is `eligible`, else `undetermined`, else any."""

    results: list[SessionResult] = Field(description="One for each target.")
    scores: list[SessionScore] = Field(description="One for each score of the instrument.")


class SessionProgress(BaseModel):
    answered: int = Field(
        description="For a token, 0 after the reply that ends the session.", examples=[0]
    )
    max_remaining: int = Field(description="The most items that can still be asked.", examples=[9])


class PatientSession(BaseModel):
    """What a session's token sees."""

    id: str
    status: Status
    language: str
    instructions: str | None
    item: PendingItem | None
    responses: list[GivenResponse] = Field(description="Empty once the session is over.")
    progress: SessionProgress
    help: str | None = Field(
        description="Show it at once. Set after an alerting answer, and for all once completed."
    )


class StaffSession(BaseModel):
    needs_review: bool = Field(description="Show this first: it is independent of the result.")
    review_reasons: list[ReviewReason] = Field(examples=[[]])
    reviewed_reasons: list[ReviewReason] = Field(description="Those that a review has covered.")
    awaiting_review: bool = Field(description="It needs review, and nobody has recorded one.")
    alerts: list[Alert] = Field(examples=[[]])
    id: str = Field(examples=[EXAMPLE_ID])
    status: Status
    screener: str = Field(examples=["phq9"])
    calibration: str = Field(examples=[EXAMPLE_ID])
    site: str = Field(examples=["default"])
    subject: str | None = Field(examples=["chart-1042"])
    subject_system: str | None
    language: str = Field(description="That of the questions.", examples=["en"])
    requested_language: str = Field(examples=["en"])
    full_form: bool = Field(description="It asks every item, by request or by a random draw.")
    instructions: str | None
    item: PendingItem | None = Field(examples=[_EXAMPLE_ITEM])
    responses: list[GivenResponse] = Field(examples=[[]])
    progress: SessionProgress
    help: str | None = Field(description="After an alerting answer: text for the patient.")
    decision: SessionDecision | None
    reviews: list[SignedNote] = Field(examples=[[]])
    voiding: SignedNote | None
    replaced_by: str | None = Field(
        description="The session that holds a later version of its answers."
    )
    authored_at: datetime | None = Field(description="When a form stored over FHIR was answered.")
    created_at: datetime
    expires_at: datetime | None = Field(examples=["2027-01-07T09:30:00Z"])
    ended_at: datetime | None


class StartedSession(StaffSession):
    series: list[str] = Field(
        description="The sessions that the link asks, in order.", examples=[[EXAMPLE_ID]]
    )
    token: str = Field(
        description="Answers this session alone. Shown once.", examples=["ask_token_EXAMPLE"]
    )
    url: str = Field(
        description="The patient's page.", examples=["http://127.0.0.1:8000/p/ask_token_EXAMPLE"]
    )


class TraceStep(GivenResponse):
    at: datetime
    probability: float | None = Field(
        description="Of `eligible`, after this response: the highest among the targets.",
        examples=[0.007],
    )
    estimate: Estimate | None = Field(description="Of the first target, after this response.")
    estimates: dict[str, Estimate] = Field(description="Of every target, by score id.")
    withdrawn_at: datetime | None


class Trace(BaseModel):
    needs_review: bool
    review_reasons: list[ReviewReason] = Field(examples=[[]])
    prior_probability: float | None = Field(examples=[0.09])
    steps: list[TraceStep]
    estimate: Estimate | None = Field(description="That of the decision.")
    results: list[SessionResult] = Field(description="Those of the decision.", examples=[[]])
    explanation: str = Field(examples=["The patient has not finished."])
