"""Reading of a response file, or its rejection with the mapping that would probably fix it."""

import json
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from askless.datasets.reading import layouts, messages, respondents, session_export
from askless.datasets.reading.answers import AnswerColumn
from askless.datasets.reading.column_checks import check_columns
from askless.datasets.reading.kept_columns import KeptColumn
from askless.datasets.reading.mapping import Mapping, MappingError
from askless.datasets.reading.matching import ColumnMatches, build_match_counter
from askless.datasets.reading.summary import Account, get_filled_mask, summarize_responses
from askless.datasets.reading.value_checks import check_offset, check_score_coding, check_values
from askless.tabular.errors import FileImportError, FileProblem
from askless.tabular.files import open_tables
from askless.tabular.formatting import quote_list
from askless.tabular.rows import load_body
from askless.tabular.table import Table, TableBody
from askless.tabular.text import fold_text
from askless_engines.data.inspection import inspect_responses
from askless_engines.data.instrument import Instrument
from askless_engines.data.responses import Responses

_MAX_ATTEMPTS = 8
_MAX_PROBLEMS = 2_000
_MAX_CHANGES = 30


def read_responses(
    path: Path,
    filename: str,
    instrument: Instrument,
    mapping: Mapping,
    find_erased: session_export.ErasedSessionFinder | None = None,
) -> tuple[Responses, Account]:
    """Read the file that the user named `filename`. A plain table takes `EMPTY_INSTRUMENT`."""
    reader = _Reader(path, filename, instrument, mapping, find_erased)
    try:
        return reader.read_file(mapping)
    except MappingError as error:
        raise reader.build_error(error) from None


@dataclass
class _Reader:
    """Attributes that are set outside `__post_init__` are those of the latest `read_file`."""

    path: Path
    filename: str
    instrument: Instrument
    original: Mapping
    find_erased: session_export.ErasedSessionFinder | None

    def __post_init__(self) -> None:
        self.counter = build_match_counter(self.instrument, self.original)
        # With these caches, trying a suggestion about values does not parse the file again.
        self.open = lru_cache(1)(partial(open_tables, self.path, self.filename, self.counter))
        self.load = lru_cache(2)(load_body)

    def read_file(self, mapping: Mapping) -> tuple[Responses, Account]:
        try:
            self._select_table(mapping)
            if (pivoted := layouts.pivot_long_table(self.table, self.matches)) is not self.table:
                self._match_columns(pivoted, mapping)
            check_columns(self.matches)
            return self._read_rows(mapping)
        except FileImportError as error:
            if error.code != "ragged_rows":
                raise
            problems = [FileProblem(**problem) for problem in error.details["problems"]]
            # Some programs omit trailing blanks, but then many rows are short.
            if any(problem.value == "fewer" and (problem.count or 0) > 3 for problem in problems):
                mapping = mapping.replace_fields(pad_short_rows=True)
            raise MappingError(problems, mapping) from None

    def build_error(self, error: MappingError) -> FileImportError:
        """Try each suggestion in turn, because fixing one problem may reveal the next."""
        problems, confirmation, is_fixed = {p.message: p for p in error.problems}, None, False
        for _ in range(_MAX_ATTEMPTS):
            confirmation = confirmation or error.confirmation
            if is_fixed or error.suggestion == self.matches.mapping:
                break
            try:
                is_fixed = bool(self.read_file(error.suggestion))
            except MappingError as next_error:
                error = next_error
                problems |= {problem.message: problem for problem in error.problems}
        matches, body = self.matches, TableBody(np.empty(0, int), {})
        with suppress(FileImportError, MappingError):
            if matches.mapping != self.original:
                unskipped = matches.mapping.replace_fields(skip_rows=self.original.skip_rows)
                body = self._load_columns(unskipped)
        changes = list(messages.describe_changes(self.original, matches, body))
        matched = {item_id: matches.names[own[0]] for item_id, own in matches.items.items()}
        return FileImportError.from_problems(
            list(problems.values())[:_MAX_PROBLEMS],
            " ".join(_build_advice(problems.values(), changes, is_fixed, confirmation)),
            mapping=matches.mapping.as_json(),
            changes=changes,
            confirming_mapping=confirmation and confirmation.as_json(),
            mapping_fixes=is_fixed,
            columns=matches.names,
            sheets=self.sheets,
            matches=dict.fromkeys(self.instrument.item_ids) | matched,
        )

    def _select_table(self, mapping: Mapping) -> None:
        """Select the named sheet, or else the only one that fits best."""
        tables = self.open(mapping.encoding)
        self.sheets = [table.sheet for table in tables if table.sheet is not None]
        named = [t for t in tables if fold_text(t.sheet or "") == fold_text(mapping.sheet or "")]
        scores = {}
        for table in named or tables:
            match_count = self.counter(title for h in table.headers for title in h.titles)
            scores[table] = any(h.sample for h in table.headers), match_count, len(table.names) > 2
        best = [table for table, score in scores.items() if score == max(scores.values())]
        self._match_columns(best[0], mapping)
        names = quote_list(table.sheet or "" for table in best)
        code, message = "ambiguous_sheets", f"Several sheets could hold the responses: {names}."
        if is_unknown := mapping.sheet and self.sheets and not named:
            code, message = "unknown_sheet", f"No sheet with cells is named {mapping.sheet!r}."
        if is_unknown or len(best) > 1:
            problem = FileProblem(code, message, candidates=self.sheets)
            raise MappingError([problem], mapping.replace_fields(sheet=best[0].sheet))

    def _match_columns(self, table: Table, mapping: Mapping) -> None:
        self.table, self.matches = table, ColumnMatches(table.headers, self.instrument, mapping)
        self.export = session_export.find_export_columns(table)

    def _load_columns(self, mapping: Mapping, other_indices: Collection[int] = ()) -> TableBody:
        """Load the columns in use and `other_indices`, without the rows that are not responses."""
        indices = {*self.matches.used_indices, *self.export.values(), *other_indices}
        indices.update(layouts.find_redcap_columns(self.table))
        # A sample of respondents shows repeat visits, and unique identifiers are slow to load.
        sampled = frozenset(respondents.find_candidates(self.matches)) - indices
        options = mapping.row_options._replace(sampled_indices=sampled)
        # Rows cannot be counted without a column.
        body = self.load(self.table, tuple(sorted(indices | sampled)) or (0,), options)
        if self.export:
            is_wide = bool(self.instrument.items)
            return session_export.exclude_sessions(body, self.export, self.find_erased, is_wide)
        return layouts.exclude_totals(body, self.matches.item_indices - self.matches.options.keys())

    def _read_rows(self, mapping: Mapping) -> tuple[Responses, Account]:
        body, matches = self._load_columns(mapping), self.matches
        columns = self._build_answer_columns(body)
        if not self.export:
            check_score_coding(columns, mapping)
        check_values(columns, body.row_numbers, mapping)
        answers = layouts.merge_columns(columns, body, matches)
        if not self.export:
            load = partial(self._load_columns, mapping)
            layouts.check_split_items(answers, matches, self.original.columns, load)
            check_offset(columns, mapping)
        responses = self._add_other_columns(Responses(self.instrument, answers), body)
        if self.export:
            responses = session_export.link_sessions(responses, body, self.export)
        if not (has_answer := np.asarray(get_filled_mask(responses).any(axis=1))).any():
            raise MappingError([FileProblem("no_rows", "No row has an answer.")], mapping)
        responses, body = responses.take(has_answer), body.exclude_rows(~has_answer, "no_answers")
        warnings = list(respondents.check_repeats(responses, body, matches))
        notes = list(messages.build_notes(self.table, self.sheets, columns))
        if self.export:
            session_export.check_screeners(body, self.export, matches)
            notes.append("These are sessions. Only full-form sessions can show error bounds.")
            if responses.sources is None or None in responses.sources:
                warnings.append("Some rows have no session id, so erasure cannot reach them.")
        responses = inspect_responses(responses, mapping.independent_rows)
        summary = summarize_responses(responses)
        summary = messages.describe_source(summary, self.table, body, matches, columns)
        warnings[:0] = messages.build_warnings(summary, columns)
        warnings += messages.build_gate_warnings(responses)
        return responses, summary.model_copy(update={"notes": (*notes,), "warnings": (*warnings,)})

    def _build_answer_columns(self, body: TableBody) -> list[AnswerColumn]:
        matches, rules, columns = self.matches, self.matches.build_rules(self.matches.mapping), []
        for item in self.instrument.items:
            for index in (indices := matches.items.get(item.id, [])):
                own = (session_export.NO_ANSWER_RULES if self.export else {}) | rules[index]
                if is_option := index in matches.options:
                    siblings = [body.columns[other] for other in indices if other != index]
                    own |= layouts.build_option_rules(item, matches.options[index], siblings)
                header, cells = matches.headers[index], body.columns[index]
                columns.append(AnswerColumn(item, header, cells, own, not is_option))
        # Value labels on one column are evidence for the unlabelled columns with the same options.
        conflicting = [column.item.options for column in columns if column.has_conflicting_labels]
        unlabelled = {c for c in columns if c.item.options in conflicting and not c.answer_labels}
        return [replace(c, allows_bare_numbers=False) if c in unlabelled else c for c in columns]

    def _add_other_columns(self, responses: Responses, body: TableBody) -> Responses:
        table, matches, mapping = self.table, self.matches, self.matches.mapping
        rules, kept, ids = matches.build_rules(mapping), {}, None
        for name, index in matches.kept.items():
            if self.instrument.items and (redcap_indices := layouts.find_redcap_columns(table)):
                body = layouts.fill_from_base_rows(body, redcap_indices, index)
            kept[name] = KeptColumn(table, body, index, rules[index], mapping).read_values()
        if (i := matches.respondent) is not None:
            ids = KeptColumn(table, body, i, rules[i], mapping).read_respondents()
        return replace(responses, columns=kept, respondents=ids)


def _build_advice(
    problems: Collection[FileProblem], changes: Sequence[str], is_fixed: bool, other: Mapping | None
) -> Iterator[str]:
    if changes:
        more = "; and more, which `changes` lists" if changes[_MAX_CHANGES:] else ""
        yield f"The suggested `mapping` {'; '.join(changes[:_MAX_CHANGES])}{more}."
    advice = "Correct the file, or explain it in `mapping`."
    yield "It reads the file, but check it against your codebook first." if is_fixed else advice
    if other and any(problem.code == "possible_offset" for problem in problems):
        values = json.dumps({"values": other.values}, ensure_ascii=False)
        values = values if len(values) < 200 else "each code's own value in `values`"
        yield f"If the numbers are correct as they are, state that with {values}."
    if any(problem.code in ("unmatched_item", "conflicting_evidence") for problem in problems):
        yield "In `columns`, give each item's column, or null if the file lacks it."
