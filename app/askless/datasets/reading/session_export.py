"""Askless's own export of sessions, whose rows are adaptive and linked to their sessions."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from askless.core.clock import ID_PATTERN
from askless.core.secrets import compute_respondent_id
from askless.datasets.reading.answers import Rules
from askless.datasets.reading.mapping import MappingError
from askless.datasets.reading.matching import ColumnMatches
from askless.tabular.errors import FileProblem
from askless.tabular.formatting import quote_list
from askless.tabular.table import Table, TableBody
from askless.tabular.text import fold_text, normalize_key
from askless_engines.data.responses import Responses

# Returns those of the given session ids that have been erased.
ErasedSessionFinder = Callable[[list[str]], set[str]]

NO_ANSWER_RULES: Rules = dict.fromkeys(("notasked", "unanswered", "declined"))
_SIGNATURE = frozenset({"needsreview", "reviewreasons", "calibration", "fullform", "status"})
_METADATA = ("session", "site", "subject", "subjectsystem", "status", "fullform", "screener")


def find_export_columns(table: Table) -> dict[str, int]:
    """Return the indices of an export's metadata columns by key, or {} for any other file."""
    indices = {normalize_key(name): index for index, name in reversed(list(enumerate(table.names)))}
    sample = table.headers[indices["session"]].sample if "session" in indices else ()
    has_ids = 2 * sum(bool(ID_PATTERN.fullmatch(text)) for text in sample) > len(sample)
    is_export = has_ids or _SIGNATURE.issubset(indices)
    return {key: indices[key] for key in _METADATA if key in indices and is_export}


def exclude_sessions(
    body: TableBody, indices: dict[str, int], find_erased: ErasedSessionFinder | None, is_wide: bool
) -> TableBody:
    """Exclude all but the last row of each session if `is_wide`, then erased and voided ones."""
    if "session" in indices:
        cells, rows = body.columns[indices["session"]], np.arange(len(body.row_numbers))
        last_rows = np.zeros(len(cells.texts), int)
        np.maximum.at(last_rows, cells.codes, rows)
        is_repeated = (last_rows[cells.codes] != rows) & cells.map_texts(ID_PATTERN.fullmatch)
        body = body.exclude_rows(is_repeated & is_wide, "repeated")
        erased = find_erased(list(cells.texts)) if find_erased else set()
        is_erased = body.columns[indices["session"]].map_texts(erased.__contains__)
        body = body.exclude_rows(is_erased, "erased")
    if "status" in indices:
        statuses = body.columns[indices["status"]].map_texts(fold_text, object)
        body = body.exclude_rows(statuses == "voided", "voided")
    return body


def link_sessions(responses: Responses, body: TableBody, indices: dict[str, int]) -> Responses:
    """Add each row's session id and adaptive flag, and a digest of its subject as respondent."""
    texts = {key: body.columns[index].map_texts(str, object) for key, index in indices.items()}
    if "session" in texts:
        ids = [text if ID_PATTERN.fullmatch(text) else None for text in texts["session"]]
        responses = replace(responses, sources=np.array(ids, object))
    if responses.respondents is None and {"site", "subject"} <= texts.keys():
        systems = texts.get("subjectsystem", [None] * len(responses))
        ids = list(map(compute_respondent_id, texts["site"], texts["subject"], systems))
        responses = replace(responses, respondents=np.array(ids, object))
    # A session that was not drawn for the full form would bias the error bounds.
    return replace(responses, adaptive=texts.get("fullform", np.full(len(responses), "")) != "1")


def check_screeners(body: TableBody, indices: dict[str, int], matches: ColumnMatches) -> None:
    """Raise `MappingError` if the rows are of several screeners, unless that column is kept.

    An export has one column for each item id, whichever instruments use that id.
    """
    index = indices.get("screener")
    if index is None or index in matches.kept.values() or not matches.instrument.items:
        return
    if len(names := sorted(set(body.columns[index].map_texts(str, object)))) > 1:
        message = (
            f"The answers are from the screeners {quote_list(names)}, which may be different "
            "instruments with the same item ids. Export one screener alone. If they are all this "
            "instrument, list the column `screener` in `keep`."
        )
        problem = FileProblem("several_screeners", message, matches.names[index])
        raise MappingError([problem], matches.mapping)
