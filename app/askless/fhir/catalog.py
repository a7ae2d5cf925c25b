"""Screeners as adaptive Questionnaires: read, search, and resolution of canonical URLs."""

import re
from collections import defaultdict

from pydantic import Field

from askless.calibrations.loaded import LoadedCalibration, get_loaded_calibration
from askless.core.secrets import compute_digest
from askless.database.paging import AnyRow
from askless.database.transaction import Transaction
from askless.fhir.canonicals import format_canonical, format_questionnaire_id
from askless.fhir.elements import ShortString
from askless.fhir.errors import InvalidResourceError
from askless.fhir.full_questionnaire import build_full_questionnaire
from askless.fhir.matching import ItemCodes
from askless.fhir.messages import Message
from askless.fhir.questions import parse_link_id
from askless.fhir.search import SearchParameters, build_bundle
from askless.fhir.terminology import (
    ADAPTIVE,
    CALIBRATIONS,
    SDC,
    VERSION_ALGORITHMS,
    Json,
    build_coding,
    drop_empty_fields,
)
from askless.instruments.service import list_instrument_ids
from askless.instruments.translations.service import get_translated_instrument
from askless.instruments.translations.texts import list_complete_languages
from askless.languages.service import get_translator
from askless.screeners.errors import ScreenerNotFoundError
from askless.screeners.service import list_screener_rows, was_published
from askless.sessions.queries import find_token_session
from askless_engines.data.instrument import localize_text

# A version is a calibration's id, and later ids sort later as text.
_ALPHABETICAL_ORDER = build_coding("http://hl7.org/fhir/version-algorithm", "alpha")
# Any host, because replicas and proxies know the service by several names.
_CANONICAL = re.compile(r"(?:.*/fhir/)?Questionnaire/(?P<id>[^/|]+)(?:\|(?P<version>.+))?")


class Search(SearchParameters):
    """Other parameters are ignored, as FHIR advises."""

    ignores_unknown = True

    id: ShortString | None = Field(None, alias="_id")
    url: ShortString | None = None
    name: ShortString | None = Field(
        None, description="The start of a screener's name, in any case."
    )
    exact_name: ShortString | None = Field(None, alias="name:exact")

    def is_match(self, name: str) -> bool:
        requested = _CANONICAL.fullmatch(self.url or "")
        return (
            (not self.id or format_questionnaire_id(name) in self.id.split(","))
            and (
                not self.url
                or (requested is not None and requested["id"] == format_questionnaire_id(name))
            )
            and name.lower().startswith(tuple((self.name or "").lower().split(",")))
            and self.exact_name in (None, name)
        )


def get_instrument_questionnaire_id(tx: Transaction, instrument_id: str) -> str:
    """Return the id under which an instrument is read, which no screener's id shadows now."""
    plain_id = format_questionnaire_id(instrument_id)
    return _format_fallback_id(instrument_id) if _find_by_id(tx, plain_id) else plain_id


def read_questionnaire(tx: Transaction, requested: str, base: str) -> Json:
    """Return the screener with this id or else, for an administrator, the instrument."""
    if row := _find_by_id(tx, requested):
        return _build_questionnaire(tx, row, base)
    for instrument_id in list_instrument_ids(tx) if tx.caller.role == "admin" else ():
        if requested in (
            format_questionnaire_id(instrument_id),
            _format_fallback_id(instrument_id),
        ):
            return _read_instrument(tx, instrument_id, requested)
    raise ScreenerNotFoundError(requested)


def search_questionnaires(tx: Transaction, search: Search, base: str) -> Json:
    # A form filler resolves a running session's questionnaire by `url`, even once it is retired.
    is_lookup = bool(search.id or search.url)
    rows = [row for row in _list_visible_screeners(tx) if is_lookup or not row.retired_at]
    matches = [row for row in rows if search.is_match(row.name)]
    remaining = [row for row in matches if row.name > search.after]
    page_rows = remaining[: search.page_size]
    return build_bundle(
        f"{base}/Questionnaire",
        search,
        (_build_questionnaire(tx, row, base) for row in page_rows),
        next_cursor=page_rows[-1].name if 0 < len(page_rows) < len(remaining) else None,
        total=len(matches),
    )


def _match_screener_by_codes(tx: Transaction, message: Message, rows: list[AnyRow]) -> AnyRow:
    """Return the screener of which the response holds more than half the items, by LOINC code.

    Of several with those items, an active one comes first, then one named after its instrument.
    """
    item_codes = ItemCodes(message)
    codes = {code for sent in message.iter_answered_items() for code in item_codes.list_codes(sent)}
    rows_by_rank = defaultdict(list)
    for row in rows if codes else ():
        instrument = get_loaded_calibration(tx, row.calibration_id).instrument
        match_count = sum(item.loinc in codes for item in instrument.items)
        absent_count = len(instrument.items) - match_count
        if match_count > absent_count:
            rank = match_count, -absent_count, not row.retired_at, row.name == instrument.id
            rows_by_rank[rank].append(row)
    if not rows_by_rank:
        raise InvalidResourceError(
            "The contained Questionnaire's `derivedFrom`, or else `questionnaire`, names no "
            "screener of this service, and the items' LOINC codes match none. Give the `url` that "
            "a Questionnaire search returns."
        )
    best_rows = rows_by_rank[max(rows_by_rank)]
    if len(best_rows) > 1:
        raise InvalidResourceError(
            f"The items match the screeners {', '.join(row.name for row in best_rows)}. "
            "Set `questionnaire` to the `url` of one."
        )
    return best_rows[0]


def resolve_calibration(tx: Transaction, message: Message) -> tuple[str, LoadedCalibration]:
    """Return a message's screener, and its pinned or else its live calibration."""
    rows, version = _list_visible_screeners(tx), (message.canonical or "").partition("|")[2]
    row = next((row for row in rows if is_canonical_of(message.canonical, row.name)), None)
    if row is None:  # the canonical and its version are another system's
        row, version = _match_screener_by_codes(tx, message, rows), ""
    elif version and _has_foreign_link_ids(tx, message, row):
        # Another system's form can have a screener's name, and a version of its own.
        version = version if was_published(tx, row.name, version) else ""
    calibration_id = message.form.get_identifier(CALIBRATIONS) or version or row.calibration_id
    if calibration_id != row.calibration_id and not was_published(tx, row.name, calibration_id):
        raise InvalidResourceError(
            f"Screener {row.name!r} has never published the calibration {calibration_id!r}."
        )
    return row.name, get_loaded_calibration(tx, calibration_id)


def is_canonical_of(canonical: str | None, screener: str) -> bool:
    match = _CANONICAL.fullmatch(canonical or "")
    return match is not None and _has_name_or_id(screener, match["id"])


def _has_foreign_link_ids(tx: Transaction, message: Message, row: AnyRow) -> bool:
    """Return whether a message has items, and none of them has one of the screener's linkIds."""
    item_ids = {parse_link_id(sent.link_id) for sent in message.iter_answered_items()}
    calibration = get_loaded_calibration(tx, row.calibration_id)
    return bool(item_ids) and item_ids.isdisjoint(calibration.items)


def _has_name_or_id(screener: str, requested: str) -> bool:
    return requested in (screener, format_questionnaire_id(screener))


def _list_visible_screeners(tx: Transaction) -> list[AnyRow]:
    """Return every screener for a key, and only its session's for a token."""
    rows = list_screener_rows(tx, include_retired=True)
    if tx.caller.role != "patient":
        return rows
    session = find_token_session(tx)
    return [row for row in rows if session and row.name == session.screener]


def _find_by_id(tx: Transaction, requested: str) -> AnyRow | None:
    rows = _list_visible_screeners(tx)
    return next((row for row in rows if _has_name_or_id(row.name, requested)), None)


def _format_fallback_id(instrument_id: str) -> str:
    return f"instrument.{compute_digest(instrument_id)[:16]}"


def _read_instrument(tx: Transaction, instrument_id: str, questionnaire_id: str) -> Json:
    instrument = get_translated_instrument(tx, instrument_id)
    decline_label = {
        language: get_translator(tx, language).translate("decline")
        for language in list_complete_languages(instrument)
    }
    return build_full_questionnaire(instrument, questionnaire_id, decline_label)


def _build_questionnaire(tx: Transaction, row: AnyRow, base: str) -> Json:
    """Return a search hit. It has no LOINC panel code, which would imply every item."""
    instrument = get_loaded_calibration(tx, row.calibration_id).instrument
    return drop_empty_fields(
        resourceType="Questionnaire",
        id=format_questionnaire_id(row.name),
        meta={"profile": [f"{SDC}StructureDefinition/sdc-questionnaire-adapt-srch"]},
        extension=[
            {"url": ADAPTIVE, "valueUrl": base},
            *({"url": url, "valueCoding": _ALPHABETICAL_ORDER} for url in VERSION_ALGORITHMS),
        ],
        url=format_canonical(base, row.name),
        version=row.calibration_id,
        name=row.name,
        title=localize_text(instrument.title),
        status="retired" if row.retired_at else "active",
        subjectType=["Patient"],
        date=row.published_at.isoformat(),
        copyright=instrument.notice and localize_text(instrument.notice),
    )
