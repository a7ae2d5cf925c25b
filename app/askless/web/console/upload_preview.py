"""The preview of an upload before it is saved. It runs outside the serving process.

The file is sent again with every step, so the page carries digests of what it last showed.
"""

import hashlib
from dataclasses import dataclass
from typing import Any

from askless.core.caller import Caller
from askless.database.database import Database
from askless.datasets.ingestion import preview_upload, store_upload
from askless.datasets.reading.mapping import Mapping
from askless.datasets.reading.summary import Account
from askless.datasets.schemas import DatasetView, Upload
from askless.tabular.errors import FileImportError
from askless.tabular.text import cell_to_text


@dataclass(frozen=True)
class Preview:
    """Either the `summary` of what would be stored, or an `error` and the mapping to try next."""

    source: str
    """The instrument and a digest of the file."""
    mapping: Mapping
    summary: Account | None = None
    error: FileImportError | None = None
    skippable_rows: tuple[int, ...] = ()
    """Rows that prevent the import. They may be real answers, so the user must opt to skip them."""

    @property
    def approval(self) -> str:
        """The token that the page submits to save exactly what this preview showed."""
        return _compute_approval(self.source, self.mapping)


def preview_or_store(
    database: Database, caller: Caller, upload: Upload, source: str, approval: str, name: str | None
) -> Preview | DatasetView:
    """Store the upload if `approval` is that of its preview, and otherwise preview it."""
    actual_source = _compute_source(upload)
    if actual_source != source:  # one file's mapping does not apply to another file
        upload = upload._replace(mapping=Mapping())
    elif approval == _compute_approval(source, upload.mapping):
        return store_upload(database, caller, upload, name)
    try:
        return Preview(actual_source, upload.mapping, preview_upload(database, caller, upload))
    except FileImportError as error:
        if "mapping" not in error.details:
            raise
        suggestion, skipped = Mapping(**error.details["mapping"]), upload.mapping.skip_rows
        rows = {row for problem in error.details["problems"] for row in problem.get("rows", ())}
        rows = rows.union(suggestion.skip_rows).difference(skipped)
        mapping = suggestion.replace_fields(skip_rows=skipped)
        return Preview(actual_source, mapping, error=error, skippable_rows=tuple(sorted(rows)))


def _compute_source(upload: Upload) -> str:
    with upload.file.path.open("rb") as file:
        return f"{upload.instrument}:{hashlib.file_digest(file, 'sha256').hexdigest()}"


def _compute_approval(source: str, mapping: Mapping) -> str:
    return hashlib.sha256(
        f"{source}{_to_canonical_text(mapping.model_dump())}".encode()
    ).hexdigest()


def _to_canonical_text(value: Any) -> str:
    """Return a text that does not depend on the order of the form's rows."""
    if isinstance(value, dict):
        return repr(sorted((name, _to_canonical_text(child)) for name, child in value.items()))
    return repr(sorted(map(cell_to_text, value))) if isinstance(value, tuple) else repr(value)
