"""Reading a command's JSON inputs: instruments, calibrations, mappings and requests."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from askless.cli.terminal import print_stderr
from askless.datasets.reading.mapping import Mapping
from askless.instruments.builtin import BUILTIN_INSTRUMENTS, builtin_instrument
from askless.instruments.self_harm import find_unalerted_self_harm_items
from askless.screeners.builtin import BUILTIN_SCREENERS, builtin_calibration
from askless_engines.core.errors import InputError
from askless_engines.data.instrument import Instrument
from askless_engines.runtime.calibration import Calibration

M = TypeVar("M", bound=BaseModel)

MAX_JSON_BYTES = 64 * 2**20


def read_instrument(source: str) -> Instrument:
    """Read an instrument from a built-in name, inline JSON or a file."""
    instrument = _load_document(source, Instrument, BUILTIN_INSTRUMENTS, builtin_instrument)
    _warn_about_missing_alerts(instrument)
    return instrument


def read_calibration(source: str) -> Calibration:
    """Read a calibration from a built-in screener's name, inline JSON or a file."""
    calibration = _load_document(source, Calibration, BUILTIN_SCREENERS, builtin_calibration)
    _warn_about_missing_alerts(calibration.instrument)
    return calibration


def read_mapping(source: str | None, flag: str) -> Mapping:
    """Read the value of `flag` as a mapping. None gives the default mapping."""
    return _validate_document(Mapping, read_json(source or "{}", flag), flag)


def read_json(source: str, label: str) -> dict[str, Any]:
    """Read a JSON object from inline JSON or a file. Error messages call it `label`."""
    content = source if source.lstrip().startswith("{") else _read_file(Path(source))
    try:
        document = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise InputError("invalid_json", f"{label} is not JSON: {error}.") from error
    if not isinstance(document, dict):
        detail = f"{label} must be a JSON object, got {type(document).__name__}."
        raise InputError("invalid_json", detail)
    return document


def _warn_about_missing_alerts(instrument: Instrument) -> None:
    for item_id in find_unalerted_self_harm_items(instrument):
        print_stderr(
            f"Warning: item {item_id} is about suicide or self-harm, but raises no alert. "
            "Give it `alert_values`, or publishing will need `allow_skipped_alerts`.",
            "yellow",
        )


def _read_file(path: Path) -> bytes:
    with path.open("rb") as file:
        content = file.read(MAX_JSON_BYTES + 1)
    if len(content) > MAX_JSON_BYTES:
        detail = f"{path} exceeds the limit of {MAX_JSON_BYTES // 2**20} MB."
        raise InputError("file_too_large", detail)
    return content


def _load_document(
    source: str, model: type[M], builtin_names: Sequence[str], load_builtin: Callable[[str], M]
) -> M:
    if source in builtin_names:
        return load_builtin(source)
    try:
        document = read_json(source, f"The {model.__name__.lower()} {source}")
    except FileNotFoundError as error:
        names = ", ".join(builtin_names)
        detail = f"There is no file {source}. Name a file, or one built in: {names}."
        raise InputError("file_not_found", detail) from error
    return _validate_document(model, document, source)


def _validate_document(model: type[M], document: dict[str, Any], label: str) -> M:
    try:
        return model.model_validate(document)
    except ValidationError as error:
        from askless.cli.errors import format_validation_error  # it imports the web framework

        kind = model.__name__.lower()
        detail = f"{label} is not a valid {kind}: {format_validation_error(error)}"
        raise InputError("invalid_document", detail) from error
