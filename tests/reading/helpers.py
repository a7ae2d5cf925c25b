"""Builders of synthetic files, and a reader that treats them as uploads."""

import csv
import io

import numpy as np
import pytest

from askless.datasets.reading.mapping import Mapping
from askless.datasets.reading.reader import read_responses
from askless.tabular.errors import FileImportError
from askless_engines.data.instrument import Instrument
from tests.reading.writers import IDS, PHQ9, generate_answers

ANSWERS = generate_answers(40).tolist()
TABLE = [IDS, *ANSWERS]


def format_csv(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def build_table(answers, header=IDS):
    return [list(header), *np.asarray(answers).tolist()]


def prepend_column(name, cells, table=TABLE):
    return [[cell, *row] for cell, row in zip([name, *cells], table, strict=True)]


def replace_cell(row, column, value, table=TABLE):
    changed = [list(each) for each in table]
    changed[row][column] = value
    return changed


def build_instrument(options, items=("a", "b", "c"), **fields):
    listed = [{"value": value, "label": label} for value, label in options.items()]
    items = [{"id": name, "text": f"About {name}", "options": listed, **fields} for name in items]
    return Instrument.model_validate({"id": "made", "title": "Made", "items": items})


class FileReader:
    """`content` is rows, text, bytes or a path. Keyword arguments are the mapping."""

    def __init__(self, directory):
        self.directory = directory

    def save_file(self, content, name="responses.csv"):
        content = format_csv(content) if isinstance(content, list) else content
        content = content.encode() if isinstance(content, str) else content
        if not isinstance(content, bytes):
            return content
        (self.directory / name).write_bytes(content)
        return self.directory / name

    def read_file(self, content, instrument=PHQ9, **mapping):
        path = self.save_file(content)
        return read_responses(path, path.name, instrument, Mapping.model_validate(mapping))

    def read_answers(self, content, instrument=PHQ9, **mapping):
        return self.read_file(content, instrument, **mapping)[0].answers.tolist()

    def read_summary(self, content, instrument=PHQ9, **mapping):
        return self.read_file(content, instrument, **mapping)[1]

    def read_error(self, content, instrument=PHQ9, **mapping):
        with pytest.raises(FileImportError) as raised:
            self.read_file(content, instrument, **mapping)
        return raised.value

    def read_suggested(self, content, code, instrument=PHQ9, **mapping):
        """Assert that the file is refused with `code`, and read it with the suggested mapping."""
        error = self.read_error(content, instrument, **mapping)
        assert (error.code, error.details["mapping_fixes"]) == (code, True)
        return self.read_answers(content, instrument, **error.details["mapping"])


def count_exclusions(summary):
    return {each.reason: each.count for each in summary.left_out}
