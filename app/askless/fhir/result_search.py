"""Reading and searching the resources of sessions.

Resources are built from their sessions and never stored. SQL selects by site, patient and date,
and the other parameters filter what is built.
"""

from collections.abc import Callable, Generator
from contextlib import closing, suppress
from datetime import UTC, datetime
from typing import NamedTuple

from askless.audit.service import record_audit_entries
from askless.core.clock import ID_PATTERN
from askless.database.transaction import Transaction
from askless.fhir.catalog import is_canonical_of
from askless.fhir.errors import InvalidResourceError
from askless.fhir.observations import RETRACTED, list_observations
from askless.fhir.responses import STATUSES
from askless.fhir.result_parameters import (
    ObservationSearch,
    ResponseSearch,
    ResultSearch,
    Token,
    matches_token_groups,
    parse_date_range,
    parse_token_groups,
    split_alternatives,
)
from askless.fhir.results import SURVEY_CATEGORY, build_observation, build_questionnaire_response
from askless.fhir.search import build_bundle
from askless.fhir.terminology import Json, build_coding
from askless.sessions.detail import read_session
from askless.sessions.errors import SessionNotFoundError
from askless.sessions.models import Session
from askless.sessions.search import (
    Position,
    SearchOrder,
    SessionSearch,
    get_position,
    iter_matching_sessions,
)

# Bounds the time of one request. A page that reaches it is short, and has a `next` link.
MAX_SCANNED_SESSIONS = 200

_OBSERVATION_STATUS_SYSTEM = "http://hl7.org/fhir/observation-status"
_RESPONSE_STATUS_SYSTEM = "http://hl7.org/fhir/questionnaire-answers-status"
_ORDERS: dict[str | None, SearchOrder] = {
    None: "newest_stored",
    "-date": "newest_answered",
    "date": "oldest_answered",
}


class _Cursor(NamedTuple):
    position: Position
    offset: int  # among the session's matching resources

    def format_text(self) -> str:
        return f"{self.position.session_id}_{self.offset}_{self.position.answered_at.isoformat()}"


def read_observation(tx: Transaction, observation_id: str) -> Json:
    session = read_session(tx, observation_id.partition("-")[0])
    if observation_id == session.id:
        return build_observation(tx, session)
    for observation in list_observations(tx, session):
        if observation["id"] == observation_id:
            return observation
    raise SessionNotFoundError(observation_id)


def search_observations(tx: Transaction, search: ObservationSearch, base: str) -> Json:
    codes, statuses = parse_token_groups(search.code), parse_token_groups(search.status)
    is_survey = matches_token_groups(parse_token_groups(search.category), SURVEY_CATEGORY["coding"])

    def list_matches(session: Session) -> list[Json]:
        return [
            each
            for each in (list_observations(tx, session) if is_survey else ())
            if _has_code(each, codes)
            and _has_status(_OBSERVATION_STATUS_SYSTEM, each["status"], statuses)
        ]

    return _search_sessions(tx, search, list_matches, f"{base}/Observation")


def search_responses(tx: Transaction, search: ResponseSearch, base: str) -> Json:
    codes, statuses = parse_token_groups(search.code), parse_token_groups(search.status)
    canonical_groups = [split_alternatives(value) for value in search.questionnaire]

    def list_matches(session: Session) -> list[Json]:
        is_match = (
            _has_status(_RESPONSE_STATUS_SYSTEM, STATUSES[session.status], statuses)
            and all(any(_is_form_of(url, session) for url in urls) for urls in canonical_groups)
            and (not codes or any(_has_code(o, codes) for o in list_observations(tx, session)))
        )
        return [build_questionnaire_response(tx, session, base)] if is_match else []

    return _search_sessions(tx, search, list_matches, f"{base}/QuestionnaireResponse")


def _search_sessions(
    tx: Transaction,
    search: ResultSearch,
    list_matches: Callable[[Session], list[Json]],
    collection_url: str,
) -> Json:
    """Return one page. It has a `total` only if it holds every match."""
    resources: list[Json] = []
    session_ids, next_cursor = set(), None
    with closing(_iter_matches(tx, search, list_matches)) as matches:
        for cursor, resource in matches:
            if resource is None or len(resources) == search.page_size:
                next_cursor = cursor.format_text()
                break
            resources.append(resource)
            session_ids.add(cursor.position.session_id)
    record_audit_entries(tx, "session.list", session_ids)
    return build_bundle(
        collection_url,
        search,
        resources,
        next_cursor=next_cursor if search.page_size else None,
        total=None if next_cursor or search.after else len(resources),
    )


def _iter_matches(
    tx: Transaction, search: ResultSearch, list_matches: Callable[[Session], list[Json]]
) -> Generator[tuple[_Cursor, Json | None], None, None]:
    """Yield each match with its cursor. At the scan limit, yield the next cursor with None."""
    start = _parse_cursor(search.after) if search.after else None
    dates = parse_date_range(search.list_dates())
    session_search = SessionSearch(
        subject_groups=search.list_subject_groups(),
        answered_from=dates.start,
        answered_before=dates.end,
        order=_ORDERS[search.sort],
        start=start.position if start else None,
    )
    sessions = iter_matching_sessions(tx, session_search, MAX_SCANNED_SESSIONS + 1)
    for index, session in enumerate(sessions):
        position = get_position(session)
        if index == MAX_SCANNED_SESSIONS:
            yield _Cursor(position, 0), None
            return
        first_offset = start.offset if start and start.position.session_id == session.id else 0
        for offset, resource in enumerate(list_matches(session)[first_offset:], first_offset):
            yield _Cursor(position, offset), resource


def _parse_cursor(text: str) -> _Cursor:
    with suppress(ValueError):
        session_id, offset, time = text.split("_")
        answered_at = datetime.fromisoformat(time)
        if ID_PATTERN.fullmatch(session_id) and answered_at.tzinfo == UTC and int(offset) >= 0:
            return _Cursor(Position(answered_at, session_id), int(offset))
    raise InvalidResourceError("`_after` is invalid. Follow the `next` link as it is given.")


def _has_code(observation: Json, codes: list[list[Token]]) -> bool:
    return matches_token_groups(codes, observation["code"]["coding"])


def _has_status(system: str, status: str, statuses: list[list[Token]]) -> bool:
    if not statuses:
        return status != RETRACTED
    return matches_token_groups(statuses, [build_coding(system, status)])


def _is_form_of(canonical: str, session: Session) -> bool:
    version = canonical.partition("|")[2]
    return is_canonical_of(canonical, session.screener) and version in ("", session.calibration_id)
