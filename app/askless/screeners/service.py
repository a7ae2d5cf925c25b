"""Reading screeners and their history, and setting their full-form share."""

from collections.abc import Sequence

from sqlalchemy import bindparam, select

from askless.audit.service import record_audit_entry
from askless.calibrations.loaded import get_loaded_calibration
from askless.calibrations.wording import choose_language, list_languages
from askless.database.paging import AnyRow, Page, Paging, fetch_page
from askless.database.transaction import Transaction
from askless.instruments.errors import InstrumentNotFoundError
from askless.instruments.service import get_instrument
from askless.instruments.translations.service import get_translated_instrument
from askless.screeners.builtin import BUILTIN_SCREENERS
from askless.screeners.errors import ScreenerNotFoundError, ScreenerRetiredError
from askless.screeners.schemas import PublicationView, ScreenerFilter, ScreenerView
from askless.screeners.tables import publications, screeners
from askless_engines.data.instrument import Instrument

_SELECT_BY_NAME = select(screeners).where(screeners.c.name == bindparam("name"))
_SELECT_ACTIVE = select(screeners).where(screeners.c.retired_at.is_(None))


def set_full_form_share(tx: Transaction, name: str, share: float) -> None:
    """Set only the share. Republishing instead could undo a concurrent publication."""
    get_screener_row(tx, name)
    tx.execute(screeners.update().filter_by(name=name).values(full_form_share=share))
    record_audit_entry(tx, "screener.change", name)


def get_screener_row(tx: Transaction, name: str) -> AnyRow:
    row = tx.execute(_SELECT_BY_NAME, {"name": name}).first()
    if row is None:
        raise ScreenerNotFoundError(name)
    return row


def require_active_screener(row: AnyRow) -> None:
    """Raise `ScreenerRetiredError` if the screener in `row` starts no new session."""
    if row.retired_at:
        raise ScreenerRetiredError(
            f"Screener {row.name!r} is retired. Choose another, or publish it again."
        )


def get_screener(tx: Transaction, name: str) -> ScreenerView:
    return _build_view(tx, get_screener_row(tx, name))


def list_screeners(tx: Transaction, filters: ScreenerFilter) -> Page[ScreenerView]:
    return fetch_page(
        tx,
        select(screeners) if filters.include_retired else _SELECT_ACTIVE,
        screeners.c.name,
        filters,
        lambda row: _build_view(tx, row),
        ascending=True,
    )


def list_screener_rows(tx: Transaction, *, include_retired: bool = False) -> list[AnyRow]:
    """Return the screeners by name, in an order that does not depend on the collation."""
    query = select(screeners) if include_retired else _SELECT_ACTIVE
    return sorted(tx.execute(query), key=lambda row: row.name)


def was_published(tx: Transaction, name: str, calibration_id: str) -> bool:
    """Return whether a screener has ever pointed to a calibration."""
    query = select(publications.c.calibration_id).where(publications.c.screener == name)
    return calibration_id in set(tx.execute(query).scalars())


def list_screener_instruments(tx: Transaction) -> dict[str, Instrument]:
    """Map each active screener's name to its instrument: the built-in ones first, then by name."""
    rows = list_screener_rows(tx)
    instruments = {
        row.name: get_loaded_calibration(tx, row.calibration_id).instrument for row in rows
    }
    return {
        name: instruments[name] for name in BUILTIN_SCREENERS if name in instruments
    } | instruments


def list_screener_languages(tx: Transaction, names: Sequence[str]) -> list[str]:
    """List the languages in which the whole instrument of every screener in `names` exists."""
    calibration_ids = (get_screener_row(tx, name).calibration_id for name in names)
    first, *others = (
        list_languages(tx, get_loaded_calibration(tx, each)) for each in calibration_ids
    )
    return [tag for tag in first if all(tag in languages for languages in others)]


def select_screener_language(tx: Transaction, names: Sequence[str], requested: str) -> str | None:
    """Return the language of one link for the screeners in `names`, or None if they share none."""
    languages = list_screener_languages(tx, names)
    return choose_language(requested, languages) if languages else None


def get_visible_instrument(
    tx: Transaction, instrument_id: str, *, include_translations: bool = False
) -> Instrument:
    """Return an instrument. A clinic finds only those of screeners, including retired ones."""
    if tx.caller.role != "admin":
        rows = list_screener_rows(tx, include_retired=True)
        calibrations = (get_loaded_calibration(tx, row.calibration_id) for row in rows)
        if all(each.instrument.id != instrument_id for each in calibrations):
            raise InstrumentNotFoundError(instrument_id)
    load = get_translated_instrument if include_translations else get_instrument
    return load(tx, instrument_id)


def list_publications(tx: Transaction, name: str, paging: Paging) -> Page[PublicationView]:
    """List the publications of the screener `name`, newest first."""
    query = select(publications, publications.c.calibration_id.label("calibration"))
    return fetch_page(
        tx,
        query.where(publications.c.screener == get_screener_row(tx, name).name),
        publications.c.id,
        paging,
        lambda row: PublicationView.model_validate(row, from_attributes=True),
    )


def _build_view(tx: Transaction, row: AnyRow) -> ScreenerView:
    loaded = get_loaded_calibration(tx, row.calibration_id)
    calibration = loaded.calibration
    return ScreenerView(
        name=row.name,
        title=calibration.instrument.title,
        calibration=row.calibration_id,
        instrument=calibration.instrument.id,
        languages=list_languages(tx, loaded),
        engine=calibration.request.engine,
        target=calibration.request.target,
        targets=calibration.request.all_targets,
        full_form_share=row.full_form_share,
        published_at=row.published_at,
        retired_at=row.retired_at,
    )
