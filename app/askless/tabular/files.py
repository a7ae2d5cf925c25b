"""Detection of a file's format from its first bytes, decompression and text decoding."""

import codecs
import gzip
import io
import re
import zipfile
import zlib
from dataclasses import replace
from pathlib import Path, PurePosixPath

import chardet

from askless.tabular.errors import FileImportError
from askless.tabular.formats.delimited import open_delimited
from askless.tabular.formats.records import open_records
from askless.tabular.limits import MAX_FILE_BYTES, check_limit
from askless.tabular.table import MatchCounter, Table

_ZIP, _GZIP, _XLS = b"PK\x03\x04", b"\x1f\x8b", b"\xd0\xcf\x11\xe0"
_STATISTICAL_SIGNATURES = {
    "sav": re.compile(rb"\$FL[23]"),
    "dta": re.compile(rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01"),
    "xpt": re.compile(rb"HEADER RECORD\*{7}"),
}
_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_JSON_START = re.compile(r'\s*(\{\s*"|\[\s*[\[{])')
# zipfile raises NotImplementedError for an unsupported compression method.
_READ_ERRORS = (zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError, NotImplementedError)
# chardet scores a few accented words in a table of numbers below this, and is then often wrong.
_MIN_ENCODING_CONFIDENCE = 0.03


def open_tables(
    path: Path,
    filename: str,
    count_matches: MatchCounter,
    encoding: str | None = None,
    zip_member: str | None = None,
) -> list[Table]:
    """Return the file's table, or one per sheet.

    Args:
        encoding: If None, it is detected.
        zip_member: The name of the file to read from an archive that has others too.
    """
    check_limit(path.stat().st_size, MAX_FILE_BYTES, "bytes")
    try:
        data, filename = _decompress_file(path.read_bytes(), filename.lower(), zip_member)
        tables = _open_data(data, filename, count_matches, encoding)
    except FileImportError:
        raise
    except (ValueError, *_READ_ERRORS):
        message = "The file is damaged or truncated. Export it again."
        raise FileImportError("unreadable_file", message) from None
    if not tables:
        raise FileImportError("no_rows", "The file is empty.")
    return tables


def _open_data(data: bytes, name: str, counter: MatchCounter, encoding: str | None) -> list[Table]:
    if data.startswith((_ZIP, _XLS)):
        from askless.tabular.formats.workbook import open_workbook

        return open_workbook(data, counter)
    for file_format, signature in _STATISTICAL_SIGNATURES.items():
        if signature.match(data):
            from askless.tabular.formats.statistical import open_statistical

            return open_statistical(data, file_format, encoding)
    encodings = (encoding,) if encoding else _detect_encodings(data)
    codec = "utf-8-sig" if codecs.lookup(encodings[0]).name == "utf-8" else encodings[0]
    stream = io.TextIOWrapper(io.BytesIO(data), codec, newline="")
    try:
        is_json = name.endswith(_JSON_SUFFIXES) or _JSON_START.match(stream.read(1_000))
        stream.seek(0)
        tables = (open_records if is_json else open_delimited)(stream, counter)
    except UnicodeError:
        message = f"The file is not valid {encodings[0]}. Set `encoding`, or save it as UTF-8."
        raise FileImportError("invalid_encoding", message) from None
    return [replace(table, encodings=encodings) for table in tables]


def _detect_encodings(data: bytes) -> tuple[str, ...]:
    """Return the most likely encoding, then the others that the bytes do not rule out."""
    era = chardet.EncodingEra.MODERN_WEB
    results = chardet.detect_all(data, True, encoding_era=era, max_bytes=len(data) + 1)
    confidence = results[0]["confidence"]
    names = [r["encoding"] for r in results if r["encoding"] and r["confidence"] * 2 >= confidence]
    if not names:
        formats = "CSV, TSV, Excel, SPSS, Stata, SAS transport, JSON or JSON Lines"
        raise FileImportError("unreadable_file", f"The file is not {formats}. Export it as one.")
    # Older Mac and DOS programs write these two, which are not among the detector's candidates.
    return (*names, *(["mac_roman", "cp850"] if confidence < _MIN_ENCODING_CONFIDENCE else []))


def _decompress_file(data: bytes, filename: str, zip_member: str | None) -> tuple[bytes, str]:
    """Return the content and name of the one file in a .gz or .zip, or else the arguments."""
    if data.startswith(_GZIP):
        with gzip.open(io.BytesIO(data)) as member:
            data, filename = member.read(MAX_FILE_BYTES + 1), filename.removesuffix(".gz")
    elif data.startswith(_ZIP):
        archive = zipfile.ZipFile(io.BytesIO(data))
        if any(entry.flag_bits & 1 for entry in archive.infolist()):
            raise FileImportError("unreadable_file", "The archive has a password. Unpack it first.")
        if "xl/workbook.xml" in archive.namelist():
            return data, filename
        names = [entry.filename for entry in archive.infolist() if not entry.is_dir()]
        names = [name for name in names if not PurePosixPath(name).name.startswith(".")]
        names = [name for name in names if PurePosixPath(name).name == zip_member] or names
        if len(names) != 1:
            message = "The file is neither an .xlsx workbook nor an archive of one file."
            raise FileImportError("unreadable_file", f"{message} Upload one .xlsx or CSV file.")
        with archive.open(names[0]) as member:
            data, filename = member.read(MAX_FILE_BYTES + 1), names[0].lower()
    check_limit(len(data), MAX_FILE_BYTES, "bytes when unpacked")
    return data, filename
