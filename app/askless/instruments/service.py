"""Stored instruments. They are immutable: an edit is stored under a new id."""

from collections.abc import Iterator

from sqlalchemy import select

from askless.audit.service import record_audit_entry
from askless.core.clock import get_current_time
from askless.database.names import reject_case_conflict
from askless.database.paging import Page, fetch_page
from askless.database.transaction import Transaction
from askless.instruments.builtin import add_builtin_bands
from askless.instruments.errors import (
    InstrumentArchivedError,
    InstrumentExistsError,
    InstrumentNotFoundError,
    ScoringChangedError,
)
from askless.instruments.schemas import InstrumentFilter
from askless.instruments.tables import instruments
from askless_engines.data.instrument import DEFAULT_SCORE_ID, Instrument, Score

_IS_ARCHIVED = instruments.c.archived_at.is_not(None)


def create_instrument(tx: Transaction, instrument: Instrument) -> Instrument:
    """Store `instrument`. The operation is idempotent, so a retry is safe."""
    instrument = add_builtin_bands(instrument)
    if instrument.replaces:
        get_instrument(tx, instrument.replaces)
    reject_case_conflict(tx, "instrument", instruments.c.id, instrument.id)
    document = instrument.model_dump(mode="json")
    if tx.insert_if_absent(
        instruments, id=instrument.id, document=document, created_at=get_current_time()
    ):
        record_audit_entry(tx, "instrument.create", instrument.id)
    elif get_instrument(tx, instrument.id) != instrument:
        raise InstrumentExistsError(
            f"Another instrument has the id {instrument.id!r}, and instruments never change. "
            f"Give yours a new id, and set `replaces` to {instrument.id!r} if it is an edit.",
        )
    return instrument


def get_instrument(tx: Transaction, instrument_id: str) -> Instrument:
    query = select(instruments.c.document).where(instruments.c.id == instrument_id)
    document = tx.execute(query).scalar()
    if document is None:
        raise InstrumentNotFoundError(instrument_id)
    return Instrument.model_validate(document)


def instrument_exists(tx: Transaction, instrument_id: str) -> bool:
    return tx.execute(select(instruments.c.id).filter_by(id=instrument_id)).first() is not None


def list_instrument_ids(tx: Transaction) -> list[str]:
    return list(tx.execute(select(instruments.c.id)).scalars())


def list_instruments(tx: Transaction, filters: InstrumentFilter) -> Page[Instrument]:
    return fetch_page(
        tx,
        select(instruments).where(_IS_ARCHIVED if filters.archived else ~_IS_ARCHIVED),
        instruments.c.id,
        filters,
        lambda row: Instrument.model_validate(row.document),
        ascending=True,
    )


def archive_instrument(tx: Transaction, instrument_id: str) -> None:
    """Withdraw an instrument from lists and new work. Screeners that run it are not affected."""
    get_instrument(tx, instrument_id)
    update = instruments.update().filter_by(id=instrument_id).where(~_IS_ARCHIVED)
    if tx.execute(update.values(archived_at=get_current_time())).rowcount:
        record_audit_entry(tx, "instrument.archive", instrument_id)


def restore_instrument(tx: Transaction, instrument_id: str) -> None:
    get_instrument(tx, instrument_id)
    update = instruments.update().filter_by(id=instrument_id).where(_IS_ARCHIVED)
    if tx.execute(update.values(archived_at=None)).rowcount:
        record_audit_entry(tx, "instrument.restore", instrument_id)


def is_instrument_archived(tx: Transaction, instrument_id: str) -> bool:
    return tx.count_rows((instruments.c.id == instrument_id) & _IS_ARCHIVED) > 0


def reject_archived_instrument(tx: Transaction, instrument_id: str) -> None:
    if is_instrument_archived(tx, instrument_id):
        raise InstrumentArchivedError(
            f"Instrument {instrument_id!r} is archived. Restore it, or use another instrument."
        )


def list_version_ids(tx: Transaction, instrument_id: str) -> list[str]:
    """Return `instrument_id`, then the ids of the versions that it replaces, newest first."""
    replaced_id = get_instrument(tx, instrument_id).replaces
    return [instrument_id, *(list_version_ids(tx, replaced_id) if replaced_id else ())]


def create_edited_instrument(tx: Transaction, instrument: Instrument) -> Instrument:
    """Store an instrument from the editor, which prefills the codes of the one that it replaces."""
    if instrument.replaces and not instrument_exists(tx, instrument.id):
        _validate_score_codes(instrument, get_instrument(tx, instrument.replaces))
    return create_instrument(tx, instrument)


def _validate_score_codes(instrument: Instrument, original: Instrument) -> None:
    """Reject changed scoring under the same code: a health record would treat them as one score."""
    original_scoring = {code: scoring for _, code, scoring in _list_coded_scores(original)}
    for field, code, scoring in _list_coded_scores(instrument):
        if original_scoring.get(code, scoring) != scoring:
            raise ScoringChangedError(
                f"`{field}` {code!r} identifies a score of {original.id!r}, but "
                f"{instrument.id!r} is scored differently. Remove `{field}`.",
                {"field": field},
            )


def _list_coded_scores(instrument: Instrument) -> Iterator[tuple[str, str, object]]:
    """Yield each field that has a score's LOINC code, the code, and how that score is computed."""
    scores = {f"scores.{index}.loinc": score for index, score in enumerate(instrument.scores)}
    scores["total_loinc"] = Score(id=DEFAULT_SCORE_ID, loinc=instrument.total_loinc)
    for field, score in scores.items():
        if score.loinc:
            items = sorted(
                (item.scores, item.enable_when.values if item.enable_when else ())
                for item in instrument.items
                if item.scored and (score.items is None or item.id in score.items)
            )
            yield field, score.loinc, (score.method, score.multiplier, score.offset, items)
