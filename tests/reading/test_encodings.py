"""Kept text is stored as it was written, or the file is refused."""

import pytest
from pydantic import ValidationError

from askless.datasets.reading.mapping import Mapping
from askless.tabular.errors import FileImportError
from tests.reading.helpers import ANSWERS, TABLE, format_csv, prepend_column
from tests.reading.writers import LABELS, TEXTS

WORDED_TABLE = [
    [text.replace("\N{EM DASH}", "-") for text in TEXTS],
    *([LABELS[v] for v in row] for row in ANSWERS),
]
SAMPLES = [
    ("cp1252", ["España", "Perú"]),
    ("cp1252", ["männlich", "weiblich"]),
    ("cp1250", ["Plzeň", "Třebíč"]),
    ("cp1251", ["да", "нет"]),
    ("cp932", ["男", "女"]),
    ("mac_roman", ["dépression", "anxiété"]),
    ("mac_roman", ["Clínica de São José", "Niño"]),
    ("cp850", ["Müller", "Köln"]),
]


def encode_table(texts, encoding, table=TABLE):
    return format_csv(prepend_column("dx", texts * 20, table)).encode(encoding)


@pytest.mark.parametrize(("encoding", "texts"), SAMPLES)
@pytest.mark.parametrize("table", [TABLE, WORDED_TABLE], ids=["numbers", "labels"])
def test_kept_text_is_never_garbled(reader, encoding, texts, table):
    data = encode_table(texts, encoding, table)
    assert reader.read_answers(data) == ANSWERS
    try:
        result = reader.read_file(data, keep=["dx"])[0].columns["dx"][:2].tolist()
    except FileImportError as error:
        result = error.code
    assert result in (texts, "ambiguous_encoding")
    responses, summary = reader.read_file(data, keep=["dx"], encoding=encoding)
    assert (responses.columns["dx"][:2].tolist(), summary.encoding) == (texts, encoding)


def test_ambiguous_encoding_suggests_windows_1252(reader):
    data = encode_table(["Sí", "No"], "cp1252")
    error = reader.read_error(data, keep=["dx"])
    assert '"Sí" in Windows-1252' in error.message
    assert reader.read_file(data, **error.details["mapping"])[0].columns["dx"][0] == "Sí"
    assert "Sí" not in reader.read_error(data, respondent="dx").message


@pytest.mark.parametrize("table", [TABLE, WORDED_TABLE], ids=["numbers", "labels"])
def test_invalid_byte_in_utf8_is_not_replaced(reader, table):
    data = encode_table(["José", "Zoë"], "utf-8", table).replace("Zoë".encode(), b"Zo\xeb", 1)
    assert reader.read_error(data, keep=["dx"], encoding="utf-8").code == "invalid_encoding"
    assert reader.read_error(data, keep=["dx"]).code in ("invalid_encoding", "ambiguous_encoding")


@pytest.mark.parametrize("encoding", ["klingon", "hex", "", "utf-8\0"])
def test_unknown_encoding_is_invalid(encoding):
    with pytest.raises(ValidationError):
        Mapping(encoding=encoding)
