"""Reading and validation of a filled translation sheet. It runs in a child process."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import chardet

from askless.instruments.translations.sheets import MAX_SHEET_BYTES, Sheet, SheetRow
from askless.languages.phrases import PLACEHOLDER
from askless.languages.tags import get_base_tag, normalize_tag
from askless.tabular.errors import FileImportError, FileProblem
from askless.tabular.files import open_tables
from askless.tabular.formatting import format_count, quote_list, quote_text
from askless.tabular.limits import check_limit
from askless.tabular.saved_file import SavedFile
from askless.tabular.table import RowOptions, Table
from askless.tabular.text import fold_text, has_letters, normalize_key
from askless_engines.report.formatting import escape_formula

_MAX_TEXT_LENGTH = 4_000  # that of `Phrase`
_MAX_ROW_COUNT = 60_000  # above 500 items of 101 options
_MAX_PROBLEM_COUNT = 100
_COLUMN_NAMES = ("key", "source", "translation")
_LANGUAGE_IN_HEADER = re.compile(r"translation[\s_(]+([a-z]{2,3}(?:-[a-z0-9]{2,8}){0,2})\)?")
# A spreadsheet writes "?" for each character that the file's encoding lacks.
_LOST_CHARACTERS = re.compile(r"\?\?|\w\?\w|^\?$|\ufffd")
_SPREADSHEET_ERROR = re.compile(r"#(NAME\?|VALUE!|REF!|N/A|ERROR!)")
_SAVE_ADVICE = "Save the sheet as .xlsx or as CSV UTF-8."


class FilledRow(NamedTuple):
    number: int
    key: str
    source: str
    translation: str


class FilledSheet(NamedTuple):
    language: str
    rows: list[FilledRow]


def read_filled_sheet(file: SavedFile, expected_language: str | None) -> FilledSheet:
    check_limit(file.path.stat().st_size, MAX_SHEET_BYTES, "bytes")
    table = _select_table(open_tables(file.path, file.name, _count_column_names))
    language, rows = _get_language(table, expected_language), _load_rows(table)
    _reject_ambiguous_encoding(file, table, language)
    return FilledSheet(language, rows)


def validate_sheet(filled_rows: list[FilledRow], sheet: Sheet) -> dict[str, str]:
    """Return the translations by key, or raise with every way the rows depart from `sheet`."""
    texts = {row.key: row.translation for row in filled_rows if row.translation}
    for row in sheet.rows:
        if row.default_key in texts:
            texts.setdefault(row.key, texts[row.default_key])
    problems = [*_check_rows(filled_rows, sheet), *_check_completeness(filled_rows, texts, sheet)]
    if problems:
        raise FileImportError.from_problems(problems[:_MAX_PROBLEM_COUNT], "Nothing was changed.")
    check_limit(sum(map(len, texts.values())), MAX_SHEET_BYTES, "characters of translation")
    return texts


def _get_column_name(title: str) -> str:
    return "translation" if _find_language(title) else normalize_key(title)


def _find_language(title: str) -> str | None:
    match = _LANGUAGE_IN_HEADER.fullmatch(fold_text(title))
    return normalize_tag(match[1]) if match else None


def _count_column_names(titles: Iterable[str]) -> int:
    return len(set(map(_get_column_name, titles)).intersection(_COLUMN_NAMES))


def _select_table(tables: list[Table]) -> Table:
    """Return the one table that has each column once."""
    candidates = [
        table
        for table in tables
        if all([*map(_get_column_name, table.names)].count(name) == 1 for name in _COLUMN_NAMES)
    ]
    if len(candidates) != 1:
        raise FileImportError(
            "not_a_translation_sheet",
            'The file needs exactly one sheet with the columns "key", "source" and "translation", '
            f"but has {len(candidates)}. Download the sheet, and fill it in.",
        )
    return candidates[0]


def _get_language(table: Table, expected: str | None) -> str:
    """Return the language in the header, which must be `expected` if both are given."""
    language = next(filter(None, map(_find_language, table.names)), expected)
    if language is None:
        message = 'The header must name the language, as in "translation (fr)".'
        raise FileImportError("not_a_translation_sheet", message)
    if expected not in (None, language):
        message = f"The sheet is for the language {language}, not {expected}."
        raise FileImportError("sheet_mismatch", f"{message} Nothing was changed.")
    return language


def _load_rows(table: Table) -> list[FilledRow]:
    names = list(map(_get_column_name, table.names))
    indices = [names.index(name) for name in _COLUMN_NAMES]
    body = table.load(indices, RowOptions(pad_short_rows=True))
    check_limit(len(body.row_numbers), _MAX_ROW_COUNT, "rows")
    columns = (body.columns[index].map_texts(_restore_text, object) for index in indices)
    rows = map(FilledRow, body.row_numbers.tolist(), *columns)
    return [row for row in rows if row.key or row.translation]


def _restore_text(cell: str) -> str:
    """Undo the formula escape of a CSV download, and Windows line ends."""
    text = cell[1:] if escape_formula(cell[1:]) == cell else cell
    return text.replace("\r\n", "\n")


def _reject_ambiguous_encoding(file: SavedFile, table: Table, language: str) -> None:
    """Raise if a plausible encoding gives other text, since a patient would read the wrong one."""
    content = file.path.read_bytes()
    decodings = [content.decode(encoding, "replace") for encoding in table.encodings]
    if len(set(decodings)) <= 1:
        return
    # The sheet names its language, which can confirm the most likely encoding.
    detected = chardet.detect(content, max_bytes=len(content))
    is_same_text = content.decode(detected["encoding"] or "ascii", "replace") == decodings[0]
    if not (is_same_text and detected["language"] == get_base_tag(language)):
        message = f"The file's encoding could be {quote_list(table.encodings[:3], ' or ')}."
        raise FileImportError("invalid_encoding", f"{message} {_SAVE_ADVICE}")


def _check_rows(filled_rows: list[FilledRow], sheet: Sheet) -> Iterator[FileProblem]:
    expected_rows = {row.key: row for row in sheet.rows}
    first_rows: dict[str, FilledRow] = {}
    for row in filled_rows:
        expected, first = expected_rows.get(row.key), first_rows.setdefault(row.key, row)
        code, fault = "sheet_mismatch", None
        if expected is None:
            fault = f"is not a row of the sheet for instrument {sheet.instrument_id}."
        elif row.translation != first.translation:
            fault = f"repeats row {first.number} with another translation."
        elif _has_other_source(row, expected):
            fault = f"has the source {quote_text(row.source)}, not {quote_text(expected.source)}."
        elif row.translation:
            code, fault = "invalid_translation", _describe_fault(row.translation, expected)
        if fault:
            message = f"Row {row.number} (key {quote_text(row.key)}) {fault}"
            yield FileProblem(code, message, first_row=row.number)


def _has_other_source(row: FilledRow, expected: SheetRow) -> bool:
    # A spreadsheet saves a label such as "1-2" as a date. Its row needs no translation.
    is_used = bool(row.translation) or has_letters(expected.source)
    return is_used and normalize_key(row.source) != normalize_key(expected.source)


def _describe_fault(translation: str, expected: SheetRow) -> str | None:
    if len(translation) > _MAX_TEXT_LENGTH:
        return f"has {len(translation):,} characters. The limit is {_MAX_TEXT_LENGTH:,}."
    if _SPREADSHEET_ERROR.fullmatch(translation):
        return f"holds the spreadsheet error {translation}. Type the translation as text."
    if _LOST_CHARACTERS.search(translation) and not _LOST_CHARACTERS.search(expected.source):
        return f"has lost characters: {quote_text(translation)}. {_SAVE_ADVICE}"
    if expected.is_phrase and set(PLACEHOLDER.findall(translation)) != expected.placeholders:
        names = " and ".join(f"{{{name}}}" for name in sorted(expected.placeholders))
        return f"must have {names or 'no word in braces'}, as its source does."
    return None


def _check_completeness(
    filled_rows: list[FilledRow], texts: dict[str, str], sheet: Sheet
) -> Iterator[FileProblem]:
    required = (row.key for row in sheet.rows if row.is_required and not row.default_key)
    if keys := [key for key in required if key not in texts]:
        numbers = {row.key: row.number for row in filled_rows}
        message = (
            f"No translation is given in {format_count(len(keys), 'row')}: {quote_list(keys)}."
        )
        yield FileProblem(
            "incomplete_translation", message, count=len(keys), first_row=numbers.get(keys[0])
        )
