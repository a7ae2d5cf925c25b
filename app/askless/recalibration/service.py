"""Creation of a dataset from a screener's sessions and earlier datasets."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime
from itertools import combinations

import numpy as np

from askless.calibrations.errors import InstrumentMismatchError
from askless.calibrations.loaded import get_loaded_calibration
from askless.core.caller import Caller
from askless.database.database import Database
from askless.database.transaction import Transaction
from askless.datasets.deletion import apply_concurrent_erasures
from askless.datasets.overlap import find_shared_sources, includes_unlinked_export
from askless.datasets.reading.answers import OptionIndex
from askless.datasets.reading.summary import summarize_responses
from askless.datasets.schemas import DatasetView, Origin
from askless.datasets.service import get_dataset
from askless.datasets.storage import load_responses, store_dataset
from askless.instruments.service import get_instrument, list_version_ids
from askless.recalibration.errors import (
    NoSessionsError,
    OptionsChangedError,
    OverlappingDatasetsError,
)
from askless.recalibration.schemas import SessionsRequest
from askless.screeners.service import get_screener_row
from askless.sessions.models import Session
from askless.sessions.queries import SessionSelection, convert_to_responses, iter_sessions
from askless_engines.data.instrument import Instrument, Item, localize_text
from askless_engines.data.responses import Responses, pool

_IDS_PER_QUERY = 10_000


def create_session_dataset(
    database: Database, caller: Caller, request: SessionsRequest
) -> DatasetView:
    from askless_engines.data.inspection import inspect_responses

    with database.begin_read(caller) as tx:
        current = get_loaded_calibration(
            tx, get_screener_row(tx, request.screener).calibration_id
        ).instrument
        instrument = get_instrument(tx, request.instrument or current.id)
        ended = _load_ended_sessions(tx, request)
        parts = [p for p in _convert_sessions(tx, ended) if _is_version(tx, p, instrument)]
        if not parts:
            period = f"of {request.screener!r} in that period"
            raise NoSessionsError(f"No ended session {period} answers {instrument.id}.")
        unrelated_count = len(ended) - sum(map(len, parts))
        _require_disjoint_pool(tx, request, min(session.created_at for session in ended))
        parts += [_load_pooled_dataset(tx, dataset_id, instrument) for dataset_id in request.pool]
        parents = [get_dataset(tx, dataset_id) for dataset_id in request.pool]
    for part in parts:
        _require_compatible_options(part.instrument, instrument)
    responses = _deduplicate_sessions(pool([part.to_instrument(instrument) for part in parts]))
    responses = inspect_responses(responses)
    notes = _build_notes(responses, unrelated_count)
    summary = summarize_responses(responses, parents).model_copy(update={"notes": notes})
    selection = request.model_dump(include={"screener", "since", "until"})
    origin = Origin(kind="sessions", parents=request.pool, **selection)
    name = request.name or f"Sessions of {request.screener}"
    dataset = store_dataset(database, caller, name, origin, responses, summary)
    return apply_concurrent_erasures(database, caller, dataset)


def _load_ended_sessions(tx: Transaction, request: SessionsRequest) -> list[Session]:
    """Return the requested sessions that have ended with at least one answer."""
    selection = SessionSelection(
        screener=request.screener, statuses=("completed", "expired"), period=request
    )
    return [
        session
        for session in iter_sessions(tx, selection)
        if any(value is not None for value in session.values.values())
    ]


def _convert_sessions(tx: Transaction, selected: Iterable[Session]) -> list[Responses]:
    """Return the sessions as one `Responses` per calibration."""
    by_calibration: dict[str, list[Session]] = defaultdict(list)
    for session in selected:
        by_calibration[session.calibration_id].append(session)
    return [
        convert_to_responses(get_loaded_calibration(tx, key), group)
        for key, group in by_calibration.items()
    ]


def _require_disjoint_pool(
    tx: Transaction, request: SessionsRequest, first_started_at: datetime
) -> None:
    """Reject shared rows that have no session id to deduplicate them by."""
    for first_id, second_id in combinations(request.pool, 2):
        if "upload" in find_shared_sources(tx, first_id, second_id):
            detail = f"Datasets {first_id} and {second_id} share rows, which would count twice."
            raise OverlappingDatasetsError(f"{detail} Pool one.")
    for dataset_id in request.pool:
        if includes_unlinked_export(tx, dataset_id, uploaded_after=first_started_at):
            detail = (
                f"Dataset {dataset_id} holds exported sessions without their ids, which could "
                "count twice. Upload the export again with its `session` column."
            )
            raise OverlappingDatasetsError(detail)


def _load_pooled_dataset(tx: Transaction, dataset_id: str, instrument: Instrument) -> Responses:
    responses = load_responses(tx, dataset_id)
    if not _is_version(tx, responses, instrument):
        detail = f"Dataset {dataset_id} does not answer a version of {instrument.id}."
        raise InstrumentMismatchError(detail)
    return _use_session_respondents(tx, responses)


def _use_session_respondents(tx: Transaction, responses: Responses) -> Responses:
    """Take each linked row's respondent from its session: a spreadsheet may alter `subject`."""
    if responses.sources is None:
        return responses
    session_ids = list(filter(None, responses.sources))
    by_session: dict[str, str | None] = {}
    for start in range(0, len(session_ids), _IDS_PER_QUERY):
        batch = SessionSelection(ids=session_ids[start : start + _IDS_PER_QUERY])
        for part in _convert_sessions(tx, iter_sessions(tx, batch)):
            assert part.sources is not None
            assert part.respondents is not None
            by_session.update(zip(part.sources, part.respondents, strict=True))
    stored = [None] * len(responses) if responses.respondents is None else responses.respondents
    pairs = zip(responses.sources, stored, strict=True)
    respondents = [by_session.get(source) or respondent for source, respondent in pairs]
    return replace(responses, respondents=np.array(respondents, dtype=object))


def _is_version(tx: Transaction, responses: Responses, instrument: Instrument) -> bool:
    """Return whether the responses answer a version of `instrument`."""
    answered = responses.instrument
    return (
        bool(answered.items)
        and list_version_ids(tx, answered.id)[-1] == list_version_ids(tx, instrument.id)[-1]
    )


def _require_compatible_options(old: Instrument, new: Instrument) -> None:
    """Reject renumbered options: answers carry over by value, so old scores would shift."""
    old_items = {item.id: item for item in old.items}
    changed_ids = [
        item.id
        for item in new.items
        if item.id in old_items and not _preserves_options(old_items[item.id], item)
    ]
    if changed_ids:
        raise OptionsChangedError(
            f"Instrument {new.id} renumbers or drops options that {old.id} offers for "
            f"{', '.join(changed_ids[:10])}, so old answers would change their meaning. Keep the "
            "old values, or give such items new ids, which leaves them blank in old rows.",
        )


def _preserves_options(old: Item, new: Item) -> bool:
    """Return whether every old value remains, and no label has moved to another value."""
    if not set(old.values) <= set(new.values):
        return False
    new_options = OptionIndex(new)
    indices = (
        (option, new_options.find_label(localize_text(option.label))) for option in old.options
    )
    return all(index is None or new.values[index] == option.value for option, index in indices)


def _deduplicate_sessions(responses: Responses) -> Responses:
    """Keep the first row of each session, and every row without one."""
    assert responses.sources is not None
    first_indices: dict[str | int, int] = {}
    for index, source in enumerate(responses.sources):
        first_indices.setdefault(source or index, index)
    return responses.take(np.array([*first_indices.values()]))


def _build_notes(responses: Responses, unrelated_count: int) -> tuple[str, ...]:
    full_form_note = (
        f"{responses.full_form.sum():,} rows come from people who were given the full form "
        "whatever they answered. Only they can show that error bounds hold."
    )
    unrelated_note = f"{unrelated_count:,} sessions of another instrument were left out."
    return (unrelated_note, full_form_note) if unrelated_count else (full_form_note,)
