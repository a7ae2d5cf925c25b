"""Writes synthetic responses in every format, for tests and benchmarks."""

import io
from string import ascii_uppercase
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
import pandas as pd
import pyreadstat
from openpyxl import Workbook

from askless.instruments.builtin import builtin_instrument

PHQ9 = builtin_instrument("phq9")
IDS = list(PHQ9.item_ids)
TEXTS = [item.text for item in PHQ9.items]
LABELS = [option.label for option in PHQ9.items[0].options]


def generate_answers(rows, seed=0):
    """Return PHQ-9 answers that depend on one latent severity per row."""
    random = np.random.default_rng(seed)
    severity = random.normal(size=(rows, 1)) + random.normal(size=(rows, len(IDS)))
    return np.digitize(severity, [0, 0.9, 1.6])


def write_workbook(path, sheets):
    book = Workbook(write_only=True)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)


def write_numeric_workbook(frame, path):
    """Write the rows' XML directly, because openpyxl takes minutes for a million rows."""
    template = io.BytesIO()
    write_workbook(template, {"Data": [list(frame)]})
    letters = ascii_uppercase[: frame.shape[1]]
    cells = "".join(f'<c r="{c}{{0}}"><v>{{{n}}}</v></c>' for n, c in enumerate(letters, 1))
    row = f'<row r="{{0}}">{cells}</row>'
    rows = "".join(row.format(n, *values) for n, values in enumerate(frame.to_numpy().tolist(), 2))
    end = b"</sheetData>"
    with ZipFile(template) as source, ZipFile(path, "w", ZIP_DEFLATED, compresslevel=1) as book:
        for name in source.namelist():
            book.writestr(name, source.read(name).replace(end, rows.encode() + end))


WRITERS = {
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "tsv": lambda frame, path: frame.to_csv(path, index=False, sep="\t"),
    "xlsx": write_numeric_workbook,
    "sav": lambda frame, path: pyreadstat.write_sav(frame, path, row_compress=True),
    "dta": lambda frame, path: frame.to_stata(path, write_index=False),
    "xpt": lambda frame, path: pyreadstat.write_xport(frame, path),
    "json": lambda frame, path: frame.to_json(path, orient="records"),
    "jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
}


def write_answers(directory, answers, kind):
    path = directory / f"responses-{len(answers)}.{kind}"
    WRITERS[kind](pd.DataFrame(answers, columns=IDS), path)
    return path
