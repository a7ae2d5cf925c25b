"""Responses from a local file, read exactly as an upload is."""

import json
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from askless.cli.documents import read_mapping
from askless.cli.terminal import print_stderr, show_progress
from askless.datasets.reading.mapping import Mapping
from askless.datasets.reading.summary import Account
from askless.tabular.errors import FileImportError
from askless_engines.config.request import Target
from askless_engines.core.errors import InputError
from askless_engines.data.instrument import Instrument
from askless_engines.data.responses import Responses

_COLUMN_FIELDS = ("outcome", "by", "group", "predictors", "covariates", "rival_column")


@dataclass(frozen=True)
class ResponseFile:
    path: Path
    mapping: str | None
    flag: str = "--mapping"

    def load_responses(
        self, instrument: Instrument, *requests: dict[str, Any], target: Target | None = None
    ) -> Responses:
        """Read the file, keeping the columns that the requests name as well as the mapping's."""
        from askless.calibrations.outcomes import (
            reject_missing_outcome_codes,
            validate_outcome_column,
        )
        from askless.datasets.reading.reader import read_responses

        requested = [
            name
            for r in requests
            for name in _list_requested_columns(r)
            if name not in instrument.item_ids
        ]
        original = read_mapping(self.mapping, self.flag)
        _require_columns(instrument, original, requests)
        mapping = original.model_copy(
            update={"keep": tuple(dict.fromkeys([*original.keep, *requested]))}
        )
        if self.path.is_dir():
            raise InputError("file_not_found", f"{self.path} is a directory. Name a file.")
        if not self.path.is_file():
            raise InputError("file_not_found", f"There is no file {self.path}.")
        try:
            with show_progress("Reading"):
                responses, summary = read_responses(self.path, self.path.name, instrument, mapping)
        except FileImportError as error:
            raise self._describe_unknown_column(error, requested) or self._describe_error(
                error, mapping
            ) from error
        for request in requests:
            reject_missing_outcome_codes(summary, request)
        if target:
            validate_outcome_column(summary, target)
        self._print_summary(summary)
        return responses

    def _describe_unknown_column(
        self, error: FileImportError, requested: list[str]
    ) -> InputError | None:
        """Return an error for an unknown column that a flag names, which no mapping can fix."""
        problems, header = (error.details.get(key, ()) for key in ("problems", "columns"))
        for problem in problems:
            if problem["code"] == "unknown_column" and problem.get("column") in requested:
                closest = get_close_matches(problem["column"], header, 1)
                advice = f' Did you mean "{closest[0]}"?' if closest else ""
                return InputError(error.code, f"{self.path}: {problem['message']}{advice}")
        return None

    def _describe_error(self, error: FileImportError, mapping: Mapping) -> InputError:
        message = error.message.replace("listed as problems", "not shown")
        message = message.replace("`mapping`", self.flag).replace(", which `changes` lists", "")
        result = InputError(error.code, f"{self.path}: {message}")
        for suggestion in map(error.details.get, ("mapping", "confirming_mapping")):
            if suggestion and suggestion != mapping.as_json():
                result.add_note(f"{self.flag} {shlex.quote(json.dumps(suggestion))}")
        return result

    def _print_summary(self, summary: Account) -> None:
        complete = f", {summary.complete_rows:,} of them complete" if summary.items else ""
        print_stderr(f"Read {summary.rows:,} rows from {self.path}{complete}.")
        for rows in summary.left_out:
            print_stderr(
                f"Left out {rows.count:,} (first: row {rows.first_row:,}): {rows.description}"
            )
        for note in summary.notes:
            print_stderr(note)
        for warning in summary.warnings:
            print_stderr(f"Warning: {warning}", "yellow")


def _require_columns(
    instrument: Instrument, mapping: Mapping, requests: tuple[dict[str, Any], ...]
) -> None:
    if not (instrument.items or mapping.keep or any(r.get("predictors") for r in requests)):
        raise InputError(
            "nothing_kept",
            "Give --instrument. For a plain table, name its columns in the mapping's `keep`.",
        )


def _list_requested_columns(request: dict[str, Any]) -> Iterator[str]:
    for names in map((request | request.get("target", {})).get, _COLUMN_FIELDS):
        yield from [names] if isinstance(names, str) else names or ()
