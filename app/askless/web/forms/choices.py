"""Choices for form controls, and display names, built from stored records."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import TypeVar

from askless.calibrations.service import list_calibrations
from askless.context import Context
from askless.database.paging import Page, Paging
from askless.database.transaction import Transaction
from askless.datasets.errors import DatasetNotFoundError
from askless.datasets.reading.summary import KeptAccount
from askless.datasets.schemas import DatasetView
from askless.datasets.service import get_dataset, list_datasets
from askless.instruments.schemas import InstrumentFilter
from askless.instruments.service import list_instruments
from askless.screeners.schemas import ScreenerFilter, ScreenerView
from askless.screeners.service import list_screener_rows, list_screeners
from askless.sites.service import list_site_titles
from askless.tabular.formatting import truncate_text
from askless.tabular.text import cell_to_text
from askless.web.forms.controls import Choices, Control
from askless.web.labels import ROLE_LABELS, format_calibration_name
from askless_engines.data.instrument import Instrument, localize_text

T = TypeVar("T")
P = TypeVar("P", bound=Paging)

_RECENT_PAGE = Paging(limit=200)


def iter_all_items(
    tx: Transaction, list_page: Callable[[Transaction, P], Page[T]], paging: P
) -> Iterator[T]:
    """Yield the items of every page of a paginated query."""
    while True:
        page = list_page(tx, paging)
        yield from page.items
        if page.next is None:
            return
        paging = paging.model_copy(update={"cursor": page.next})


def list_instrument_choices(tx: Transaction) -> Choices:
    return {
        instrument.id: f"{localize_text(instrument.title)} [{instrument.id}]"
        for instrument in iter_all_items(tx, list_instruments, InstrumentFilter())
    }


def format_dataset_label(dataset: DatasetView) -> str:
    return f"{dataset.name} ({dataset.instrument or 'plain table'}, {dataset.rows:,} rows)"


def list_dataset_choices(tx: Transaction, instrument_id: str | None = None) -> Choices:
    """Return the most recent datasets, filtered by `instrument_id` unless it is None."""
    return {
        dataset.id: format_dataset_label(dataset)
        for dataset in list_datasets(tx, _RECENT_PAGE).items
        if instrument_id in (None, dataset.instrument)
    }


def get_dataset_names(tx: Transaction, dataset_ids: Iterable[str | None]) -> dict[str, str]:
    """Map each id to its dataset's name, omitting None and erased datasets."""
    names = {}
    for dataset_id in dict.fromkeys(filter(None, dataset_ids)):
        with suppress(DatasetNotFoundError):
            names[dataset_id] = get_dataset(tx, dataset_id).name
    return names


def list_calibration_choices(tx: Transaction, instrument_id: str | None) -> Choices:
    """Return the most recent calibrations of `instrument_id` that are ready."""
    return {
        summary.id: f"{format_calibration_name(summary)}, {summary.created_at:%d %b %Y %H:%M} UTC"
        for summary in list_calibrations(tx, _RECENT_PAGE).items
        if summary.status == "ready" and summary.instrument == instrument_id
    }


def list_all_screeners(tx: Transaction, *, include_retired: bool = False) -> list[ScreenerView]:
    """Return every screener. With a partial list, publishing a new name could replace one."""
    return list(iter_all_items(tx, list_screeners, ScreenerFilter(include_retired=include_retired)))


def list_screener_choices(tx: Transaction) -> Choices:
    """Return every screener, since a retired one still has sessions."""
    return {row.name: row.name for row in list_screener_rows(tx, include_retired=True)}


def build_item_choices(instrument: Instrument) -> Choices:
    return {
        item.id: f"{item.id}: {truncate_text(localize_text(item.text))}"
        for item in instrument.items
    }


def build_column_choices(dataset: DatasetView | None) -> Choices:
    """Return the kept columns of `dataset`, each labelled with its values."""
    return {kept.column: _format_column_label(kept) for kept in dataset.kept} if dataset else {}


def _format_column_label(kept: KeptAccount) -> str:
    values = ", ".join(
        " = ".join(filter(None, (cell_to_text(entry.value), entry.label))) for entry in kept.values
    )
    return f"{kept.column} ({truncate_text(values, 40)})" if values else kept.column


async def build_access_controls(context: Context) -> list[Control]:
    """Return the role and site controls, which accounts and API keys share."""
    sites = await context.read(list_site_titles)
    return [
        Control("role", "Role", choices=ROLE_LABELS, default="clinic", required=True),
        Control("site", "Site", choices=sites, default=context.caller.site, required=True),
    ]
