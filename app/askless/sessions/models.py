"""The stored form of a session."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal, TypedDict

from askless.calibrations.loaded import StoredStep
from askless.languages.tags import select_help_language
from askless_engines.runtime.results import Decision

Status = Literal["in_progress", "completed", "expired", "voided"]
ReviewReason = Literal["alert", "alert_item_declined", "alert_item_unanswered", "undetermined"]


class StoredResponse(TypedDict):
    """One answer. An unscored one, which never counted, has `withdrawn_at` equal to `at`."""

    item: str
    value: int | None  # None declines
    at: str
    by: str
    step: StoredStep  # the step that this response led to
    withdrawn_at: str | None


class StoredNote(TypedDict):
    by: str
    at: str
    note: str | None


class ExtraItem(TypedDict):
    """An answered item of a QuestionnaireResponse that is no part of the instrument."""

    link_id: str
    text: str | None
    loinc: str | None
    answer: list[dict[str, Any]]


class Provenance(TypedDict, total=False):
    """Elements of the QuestionnaireResponse that a session was stored from, as they were sent."""

    status: str
    pass_id: str  # from the contained Questionnaire
    identifier: dict[str, Any]
    authored: str
    author: dict[str, Any]
    encounter: dict[str, Any]
    extra_items: list[ExtraItem]


@dataclass(slots=True, kw_only=True)
class ResponseLog:
    """The part of a session that determines its result."""

    first_step: StoredStep
    response_history: list[StoredResponse] = field(default_factory=list)

    @property
    def responses(self) -> list[StoredResponse]:
        """The responses that count towards the result, in order."""
        return [response for response in self.response_history if not response["withdrawn_at"]]

    @property
    def values(self) -> dict[str, int | None]:
        """The value of each counted response by item id, in order."""
        return {response["item"]: response["value"] for response in self.responses}

    @property
    def step(self) -> StoredStep:
        """The step that the last counted response led to."""
        for response in self.response_history[::-1]:
            if not response["withdrawn_at"]:
                return response["step"]
        return self.first_step

    @property
    def stored_decision(self) -> dict[str, Any]:
        """The JSON form of the decision of a completed session."""
        decision = self.step["decision"]
        assert decision is not None, "only a completed session has a decision"
        return decision


@dataclass(slots=True, kw_only=True)
class Session(ResponseLog):
    """A row of `sessions`. Each field has the key of its column."""

    id: str
    site: str
    screener: str
    calibration_id: str
    subject: str | None = None
    subject_system: str | None = None
    search_key: str | None = None
    language: str  # the one that is shown
    requested_language: str | None = None  # None if it is `language`
    translation_id: str | None = None  # None for the instrument's own text
    full_form: bool = False
    full_form_requested: bool = False
    return_url: str | None = None
    status: Status = "in_progress"
    review_reasons: list[ReviewReason] = field(default_factory=list)
    reviewed_reasons: list[ReviewReason] = field(default_factory=list)
    awaiting_review: bool = False
    reviews: list[StoredNote] = field(default_factory=list)
    voiding: StoredNote | None = None
    replaced_by: str | None = None
    in_series: bool = False
    follows: str | None = None
    idempotency_digest: str | None = None
    provenance: Provenance | None = None
    authored_at: datetime | None = None
    created_at: datetime
    active_at: datetime
    expires_at: datetime
    open_until: datetime | None = None  # a scheduled session does not expire before this
    ended_at: datetime | None = None

    @property
    def pending_item(self) -> str | None:
        return self.step["item"] if self.status == "in_progress" else None

    @property
    def decision(self) -> Decision | None:
        """The decision of a completed session. No other status has one."""
        if self.status != "completed":
            return None
        return Decision.model_validate(self.stored_decision)

    @property
    def help_language(self) -> str:
        return select_help_language(self.requested_language or self.language, self.language)

    @property
    def is_sampled_full_form(self) -> bool:
        """Whether it can measure error rates. Staff request a full form for selected patients."""
        return self.full_form and not self.full_form_requested

    @property
    def has_alert(self) -> bool:
        return "alert" in self.review_reasons

    @property
    def is_amendment(self) -> bool:
        return (self.provenance or {}).get("status") == "amended"

    @property
    def needs_review(self) -> bool:
        return bool(self.review_reasons)

    @property
    def has_unreviewed_reasons(self) -> bool:
        """Whether a reason awaits a review. An alert is cleared by its acknowledgement instead."""
        return bool(set(self.review_reasons) - {"alert", *self.reviewed_reasons})
