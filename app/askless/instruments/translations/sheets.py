"""The rows of a translation sheet, and writing them as a file."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from askless.instruments.errors import NothingToTranslateError
from askless.instruments.translations.texts import Texts, get_source_language, list_text_fields
from askless.languages.phrases import PHRASES, PLACEHOLDER
from askless.languages.tags import get_base_tag, get_text_direction
from askless.languages.translator import Translator
from askless_engines.data.instrument import Instrument, localize_text
from askless_engines.report.formatting import format_csv

SheetFormat = Literal["xlsx", "csv"]

MAX_SHEET_BYTES = 4 * 2**20
MAX_SHEET_UPLOAD_BYTES = MAX_SHEET_BYTES + 2**16  # with the multipart envelope
MEDIA_TYPES: dict[SheetFormat, str] = {
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
    "csv": "text/csv",
}
PHRASE_PREFIX = "page:"
_READING_ORDERS = {"ltr": 1, "rtl": 2}


@dataclass(frozen=True, slots=True)
class SheetRow:
    key: str
    source: str
    translation: str | None
    is_required: bool = True
    default_key: str | None = None  # the row whose translation applies if this one is blank

    @property
    def is_phrase(self) -> bool:
        return self.key.startswith(PHRASE_PREFIX)

    @property
    def placeholders(self) -> set[str]:
        return set(PLACEHOLDER.findall(self.source)) if self.is_phrase else set()

    @property
    def note(self) -> str:
        """The advice for the translator."""
        if self.default_key:
            return f"If blank, the same as {self.default_key}"
        if self.placeholders:
            return "Keep the words in braces unchanged"
        return "" if self.is_required else "Optional"


@dataclass(frozen=True, slots=True)
class Sheet:
    instrument_id: str
    language: str
    rows: Sequence[SheetRow]


def build_sheet(instrument: Instrument, uploaded: Texts, translator: Translator) -> Sheet:
    """Return the sheet for the translator's language, with the translations that exist."""
    rows = [
        *_iter_instrument_rows(instrument, uploaded, translator.language),
        *_iter_phrase_rows(translator),
    ]
    if not rows:
        raise NothingToTranslateError(
            f"`language` is {translator.language!r}, in which instrument {instrument.id!r} is "
            "written. To change its wording, edit the instrument."
        )
    return Sheet(instrument.id, translator.language, rows)


def write_sheet(sheet: Sheet, sheet_format: SheetFormat) -> bytes:
    translations = {row.key: row.translation for row in sheet.rows}
    cells = [("key", "source", f"translation ({sheet.language})", "note")]
    for row in sheet.rows:
        # Left blank, so that a correction of the first option list reaches its repeats.
        is_repeat = row.default_key and row.translation == translations[row.default_key]
        cells.append((row.key, row.source, "" if is_repeat else row.translation or "", row.note))
    if sheet_format == "csv":
        return format_csv(cells).encode("utf-8-sig")  # Excel needs the byte order mark
    return _write_workbook(cells, sheet.language)


def _iter_instrument_rows(
    instrument: Instrument, uploaded: Texts, language: str
) -> Iterator[SheetRow]:
    source_language = get_source_language(instrument)
    if language == source_language:
        return
    for field in list_text_fields(instrument):
        source = localize_text(field.text, source_language)
        translation = uploaded.get(field.key) or field.find_translation(language, source_language)
        yield SheetRow(field.key, source, translation, field.is_required, field.default_key)


def _iter_phrase_rows(translator: Translator) -> Iterator[SheetRow]:
    if get_base_tag(translator.language) != "en":
        for key, phrase in PHRASES.items():
            yield SheetRow(PHRASE_PREFIX + key, phrase["en"], translator.find_phrase(key))


def _write_workbook(cells: Sequence[Sequence[str]], language: str) -> bytes:
    """Write every cell as text, so that a spreadsheet reads no formula, date or link in it."""
    import xlsxwriter

    output = io.BytesIO()
    with xlsxwriter.Workbook(output, {"in_memory": True}) as workbook:
        text_style = {"num_format": "@", "text_wrap": True, "valign": "top"}
        reading_order = {"reading_order": _READING_ORDERS[get_text_direction(language)]}
        worksheet = workbook.add_worksheet("Translation")
        for index, width in enumerate((24, 60, 60, 36)):
            style = text_style | reading_order if index == 2 else text_style
            worksheet.set_column(index, index, width, workbook.add_format(style))
        worksheet.set_row(0, None, workbook.add_format({"bold": True}))
        worksheet.freeze_panes(1, 0)
        for row_index, row in enumerate(cells):
            for column_index, cell in enumerate(row):
                if cell:
                    worksheet.write_string(row_index, column_index, cell)
    return output.getvalue()
