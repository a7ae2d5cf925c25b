"""A QuestionnaireResponse as clients send it."""

import re
import secrets
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    TypeAdapter,
    ValidationError,
)

from askless.fhir.elements import (
    Array,
    Coding,
    Element,
    Extension,
    Identifier,
    LabeledReference,
    Model,
    Reference,
    ShortString,
    parse_valid_elements,
)
from askless.fhir.errors import InvalidResourceError
from askless.fhir.terminology import CALIBRATIONS, DISPLAY_NAMES, PASSES, REQUESTED_LANGUAGE, Json
from askless.http.errors import validate_model
from askless.http.json_trees import list_json_objects
from askless.sessions.models import ExtraItem, Provenance
from askless_engines.data.instrument import Language

MIN_YEAR, MAX_YEAR = 1900, 9000
_DATE_TIME = re.compile(r"\d{4}(-\d\d(-\d\d(T.+)?)?)?")
_LEAP_SECOND = re.compile(r"(?<=T\d\d:\d\d):60")


def _normalize_language_tag(tag: Any) -> Any:
    if not isinstance(tag, str):
        return tag
    language, *rest = tag.replace("_", "-").split("-")
    return "-".join([language.lower(), *rest])


LanguageTag = Annotated[Language, BeforeValidator(_normalize_language_tag)]
_LANGUAGE_ADAPTER = TypeAdapter[str](LanguageTag)


def parse_date_time(text: str) -> datetime:
    """Return a FHIR dateTime in UTC.

    A date with no time is noon, which falls on that date in nearly every zone. A year or a month
    alone is its first day.
    """
    if "T" not in text:
        year, month, day = [*text.split("-"), "01", "01"][:3]
        text = f"{year}-{month}-{day}T12:00"
    parsed = datetime.fromisoformat(_LEAP_SECOND.sub(":59", text))
    return parsed.astimezone(UTC) if parsed.tzinfo else parsed.replace(tzinfo=UTC)


def _validate_date_time(text: str) -> str:
    with suppress(ValueError, OverflowError):
        if _DATE_TIME.fullmatch(text) and MIN_YEAR <= parse_date_time(text).year <= MAX_YEAR:
            return text
    raise ValueError("Give a FHIR dateTime, such as 2027-01-31T09:30:00+01:00 or 2027-01-31")


DateTime = Annotated[ShortString, AfterValidator(_validate_date_time)]


class Answer(Element):
    model_config = ConfigDict(extra="allow")  # an extra item may have another type of value

    value_coding: Coding | None = None
    item: "Array[AnsweredItem]" = ()


class AnsweredItem(Element):
    link_id: ShortString
    definition: ShortString | None = None
    text: str | None = None
    answer: Array[Answer] = ()
    item: "Array[AnsweredItem]" = ()


class AskedItem(Element):
    link_id: ShortString
    code: Array[Coding] = ()
    item: "Array[AskedItem]" = ()


class Form(Model):
    """The contained Questionnaire."""

    url: ShortString | None = None
    derived_from: list[ShortString] = Field([], max_length=1)
    extension: Array[Extension] = ()
    language: LanguageTag | None = None
    identifier: Array[Identifier] = ()
    item: Array[AskedItem] = ()

    def get_identifier(self, system: str) -> str | None:
        return next((each.value for each in self.identifier if each.system == system), None)


class ContainedResource(Model):
    identifier: Array[Identifier] = ()


class QuestionnaireResponse(Model):
    resource_type: Literal["QuestionnaireResponse"]
    status: Literal["in-progress", "completed", "amended", "entered-in-error", "stopped"]
    questionnaire: ShortString | None = None
    language: LanguageTag | None = None
    identifier: Identifier | None = None
    subject: Reference | None = None
    encounter: LabeledReference | None = None
    authored: DateTime | None = None
    author: LabeledReference | None = None
    contained: Array[Json] = ()
    item: Array[AnsweredItem] = ()


class Parameter(Model):
    name: str
    resource: Json | None = None


class Parameters(Model):
    parameter: Array[Parameter] = ()


@dataclass(frozen=True, slots=True)
class Message:
    response: QuestionnaireResponse
    form: Form
    sent: Json  # a reply echoes the elements that are not read
    sent_form: Json
    subject: Identifier | None  # it has a value
    extra_items: dict[str, ExtraItem] = field(default_factory=dict)  # by linkId
    # What `read_values` returned, by calibration id. `dataclasses.replace` resets it.
    cached_values: dict[str, dict[str, int | None]] = field(default_factory=dict, init=False)

    @property
    def canonical(self) -> str | None:
        """Aidbox gives `url` in place of `derivedFrom`, and LHC-Forms drops `contained`."""
        if self.sent_form:
            return next(iter(self.form.derived_from), self.form.url)
        return self.response.questionnaire

    @property
    def language(self) -> str:
        """The requested language. A reply states the one shown, and keeps this in an extension."""
        if self.response.language and self.response.language != self.form.language:
            return self.response.language
        for extension in self.form.extension:
            if extension.url == REQUESTED_LANGUAGE:
                with suppress(ValidationError):
                    return _LANGUAGE_ADAPTER.validate_python(extension.value_code)
        return self.form.language or "en"

    @property
    def external_language(self) -> str | None:
        """The language in which another system says that it showed the questions."""
        if self.form.get_identifier(CALIBRATIONS):
            return None
        return self.response.language or self.form.language

    @property
    def is_complete(self) -> bool:
        """Whether the client says that the patient will answer nothing more."""
        return self.response.status in ("completed", "amended")

    @property
    def identifier(self) -> Identifier | None:
        identifier = self.response.identifier
        return identifier if identifier and identifier.value else None

    @property
    def authored_at(self) -> datetime | None:
        return parse_date_time(self.response.authored) if self.response.authored else None

    @property
    def has_authored_time(self) -> bool:
        return "T" in (self.response.authored or "")

    @property
    def provenance(self) -> Provenance:
        provenance = Provenance(status=self.response.status)
        if pass_id := self.form.get_identifier(PASSES):
            provenance["pass_id"] = pass_id
        if self.identifier:
            provenance["identifier"] = self.identifier.model_dump(exclude_none=True)
        if self.response.authored:
            provenance["authored"] = self.response.authored
        if author := _dump_reference(self.response, self.response.author):
            provenance["author"] = author
        if encounter := _dump_reference(self.response, self.response.encounter):
            provenance["encounter"] = encounter
        if self.extra_items or self.response.status == "amended":  # which may remove them
            provenance["extra_items"] = list(self.extra_items.values())
        return provenance

    def iter_answered_items(self) -> Iterator[AnsweredItem]:
        return _iter_nested_items(self.response.item)


def read_message(body: Json) -> Message:
    sent = _unwrap_parameters(body) if body.get("resourceType") == "Parameters" else body
    response = validate_model(QuestionnaireResponse, sent)
    if response.status == "entered-in-error":
        raise InvalidResourceError(
            "This response is marked entered-in-error. Void its session instead."
        )
    sent_form = _find_contained_form(response)
    return Message(
        response, validate_model(Form, sent_form), sent, sent_form, _read_subject(response)
    )


def read_alert_subject(sent: Json) -> Identifier | None:
    """Return whatever tells staff whom to contact, from a response that may be invalid.

    A display name gets a system of its own, since two patients can share a name.
    """
    subject = sent.get("subject")
    subject = subject if isinstance(subject, dict) else {"reference": subject}
    reference = subject.get("reference")
    if isinstance(reference, str) and reference[:1] not in ("", "#"):
        return Identifier.model_construct(value=reference)
    contained = list_json_objects(sent.get("contained"))
    targets = [subject, *(each for each in contained if f"#{each.get('id')}" == reference)]
    for identifier in list_json_objects([each.get("identifier") for each in targets]):
        if isinstance(value := identifier.get("value"), str | int) and value != "":
            return Identifier.model_construct(system=identifier.get("system"), value=str(value))
    if display := subject.get("display"):
        system = f"{DISPLAY_NAMES}:{secrets.token_hex(8)}"
        return Identifier.model_construct(system=system, value=str(display))
    return None


def _read_subject(response: QuestionnaireResponse) -> Identifier | None:
    """Return the subject's literal reference, or else its identifier with the system.

    A reference such as `#patient` is the same for everyone, so the contained resource is read.
    """
    subject = response.subject or Reference()
    if subject.reference and not subject.reference.startswith("#"):
        return Identifier(value=subject.reference)
    identifiers = (
        (subject.identifier,)
        if subject.identifier
        else (
            validate_model(
                ContainedResource, _find_contained(response, subject.reference)
            ).identifier
        )
    )
    return next((each for each in identifiers if each.value), None)


def _dump_reference(response: QuestionnaireResponse, reference: LabeledReference | None) -> Json:
    """Contained resources are not stored, so a reference to one becomes its identifier."""
    if reference and (reference.reference or "").startswith("#"):
        target = parse_valid_elements(
            ContainedResource, _find_contained(response, reference.reference)
        )
        identifier = reference.identifier or next(iter(target.identifier), None)
        reference = LabeledReference(identifier=identifier, display=reference.display)
    elements = reference.model_dump(exclude_none=True) if reference else {}
    return {name: value for name, value in elements.items() if value}


def _unwrap_parameters(body: Json) -> Json:
    parameters = validate_model(Parameters, body).parameter
    resources = [each.resource for each in parameters if each.name == "questionnaire-response"]
    if len(resources) != 1 or resources[0] is None:
        raise InvalidResourceError(
            "Give one parameter named `questionnaire-response`, with a resource."
        )
    return resources[0]


def _find_contained_form(response: QuestionnaireResponse) -> Json:
    if not (response.questionnaire or "").startswith("#"):
        forms = (each for each in response.contained if each.get("resourceType") == "Questionnaire")
        return next(forms, {})
    form = _find_contained(response, response.questionnaire)
    if form.get("resourceType") != "Questionnaire":
        raise InvalidResourceError(
            f"`questionnaire` is {response.questionnaire!r}, but no such Questionnaire is "
            "contained. Put back the one from the last reply."
        )
    return form


def _find_contained(response: QuestionnaireResponse, reference: str | None) -> Json:
    requested = (reference or "").removeprefix("#")
    return next(
        (each for each in response.contained if requested and each.get("id") == requested), {}
    )


def _iter_nested_items(items: Array[AnsweredItem]) -> Iterator[AnsweredItem]:
    for item in items:
        yield item
        yield from _iter_nested_items(item.item)
        for answer in item.answer:
            yield from _iter_nested_items(answer.item)
