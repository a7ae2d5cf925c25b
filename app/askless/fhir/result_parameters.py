"""The search parameters of QuestionnaireResponse and Observation."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Annotated, Literal, NamedTuple

from pydantic import Field, StringConstraints

from askless.fhir.attribution import PATIENT_REFERENCE
from askless.fhir.errors import InvalidResourceError
from askless.fhir.messages import MAX_YEAR, MIN_YEAR
from askless.fhir.search import SearchParameters
from askless.fhir.terminology import Json
from askless.sessions.search import SubjectPattern

MAX_ALTERNATIVES = 50

# A repeated parameter must match each time. Commas separate alternatives.
Values = Annotated[
    list[Annotated[str, StringConstraints(min_length=1, max_length=1_000, pattern=r"^[^\x00]*$")]],
    Field(max_length=5),
]

_DATE = re.compile(
    r"(?P<prefix>eq|ge|gt|le|lt)?(?P<year>\d{4})(-(?P<month>\d\d)(-(?P<day>\d\d)"
    r"(T(?P<time>\d\d:\d\d(?P<second>:\d\d(?P<fraction>\.\d+)?)?)(?P<zone>Z|[+-]\d\d:\d\d)?)?)?)?"
)
_ESCAPED = re.compile(r"\\(.)")


class ResultSearch(SearchParameters):
    """Any other parameter is rejected, since ignoring it could return another patient's results."""

    patient: Values = Field([], description="An id, `Patient/ID` or an absolute reference.")
    subject: Values = Field([], description="The same as `patient`.")
    patient_identifier: Values = Field(
        [], alias="patient:identifier", description="`SYSTEM|VALUE`."
    )
    subject_identifier: Values = Field([], alias="subject:identifier")
    code: Values = Field([], description="`CODE` or `SYSTEM|CODE` of an Observation.")
    date: Values = Field(
        [], description="When it was answered, after `eq`, `ge`, `gt`, `le` or `lt`."
    )
    status: Values = Field([], description="By default, any but `entered-in-error`.")
    sort: Literal["date", "-date"] | None = Field(None, alias="_sort")

    def list_dates(self) -> list[str]:
        return self.date

    def list_subject_groups(self) -> list[list[SubjectPattern]]:
        return [
            *(
                [
                    pattern
                    for each in split_alternatives(value)
                    for pattern in _parse_reference(each)
                ]
                for value in (*self.patient, *self.subject)
            ),
            *(
                [_parse_identifier(each) for each in split_alternatives(value)]
                for value in (*self.patient_identifier, *self.subject_identifier)
            ),
        ]


class ObservationSearch(ResultSearch):
    category: Values = []


class ResponseSearch(ResultSearch):
    authored: Values = Field([], description="The same as `date`.")
    questionnaire: Values = Field([], description="A screener's `url`.")

    def list_dates(self) -> list[str]:
        return [*self.date, *self.authored]


class Token(NamedTuple):
    system: str | None  # None matches any system, and an empty one only its absence
    code: str  # an empty one matches any code

    def is_match(self, coding: Json) -> bool:
        has_system = self.system in (None, coding.get("system", ""))
        return has_system and self.code in ("", coding.get("code"))


class DateRange(NamedTuple):
    start: datetime | None  # inclusive
    end: datetime | None  # exclusive


def split_alternatives(value: str) -> list[str]:
    """Split at unescaped commas. The parts keep their escapes."""
    alternatives = re.findall(r"(?:\\.|[^,])+", value)
    if not 1 <= len(alternatives) <= MAX_ALTERNATIVES:
        raise InvalidResourceError(f"A search parameter takes 1 to {MAX_ALTERNATIVES} values.")
    return alternatives


def parse_token_groups(values: Iterable[str]) -> list[list[Token]]:
    return [[_parse_token(each) for each in split_alternatives(value)] for value in values]


def matches_token_groups(groups: list[list[Token]], codings: list[Json]) -> bool:
    return all(any(t.is_match(coding) for t in group for coding in codings) for group in groups)


def parse_date_range(values: Iterable[str]) -> DateRange:
    """Return the times that meet every date parameter. A value with no zone is in UTC."""
    ranges = [_parse_date(value) for value in values]
    return DateRange(
        max((each.start for each in ranges if each.start), default=None),
        min((each.end for each in ranges if each.end), default=None),
    )


def _parse_token(text: str) -> Token:
    *system, code = (_ESCAPED.sub(r"\1", part) for part in re.split(r"(?<!\\)\|", text, maxsplit=1))
    return Token(system[0] if system else None, code)


def _parse_identifier(text: str) -> SubjectPattern:
    system, value = _parse_token(text)
    return SubjectPattern(value, system or None, matches_any_system=system is None)


def _parse_reference(text: str) -> list[SubjectPattern]:
    """Return each form in which a reference can be stored. A bare id is no other server's."""
    reference = text if "/" in text or ":" in text else f"Patient/{text}"
    patterns = [SubjectPattern(reference, None)]
    if (match := PATIENT_REFERENCE.fullmatch(reference)) and match["base"]:
        patterns.append(SubjectPattern(match["relative"], match["base"]))
    return patterns


def _parse_date(text: str) -> DateRange:
    match = _DATE.fullmatch(text.replace(" ", "+"))  # an unescaped plus sign arrives as a space
    if match and MIN_YEAR <= int(match["year"]) <= MAX_YEAR:
        with suppress(ValueError):
            start, end = _parse_interval(match)
            return {
                "eq": DateRange(start, end),
                "ge": DateRange(start, None),
                "gt": DateRange(end, None),
                "le": DateRange(None, end),
                "lt": DateRange(None, start),
            }[match["prefix"] or "eq"]
    raise InvalidResourceError(
        f"The date {text[:50]!r} is invalid. Give one like 2027-01, ge2027-01-31 or "
        "lt2027-01-31T09:30:00Z. The prefixes are eq, ge, gt, le and lt."
    )


def _parse_interval(match: re.Match[str]) -> tuple[datetime, datetime]:
    """Return the start and end of the interval that a date's precision implies."""
    day = f"{match['year']}-{match['month'] or '01'}-{match['day'] or '01'}"
    text = f"{day}T{match['time'] or '00:00'}{match['zone'] or 'Z'}"
    start = datetime.fromisoformat(text).astimezone(UTC)
    if match["time"]:
        decimal_count = min(len(match["fraction"] or ".") - 1, 6)
        return start, start + timedelta(seconds=10**-decimal_count if match["second"] else 60)
    if match["day"]:
        return start, start + timedelta(days=1)
    if match["month"]:
        return start, (start + timedelta(days=31)).replace(day=1)
    return start, start.replace(year=start.year + 1)
