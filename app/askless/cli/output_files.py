"""Writing results to files, without overwriting an input or losing a computed result."""

import json
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from tempfile import NamedTemporaryFile, TemporaryFile

from askless.cli.terminal import print_stderr, show_progress
from askless_engines.core.errors import InputError
from askless_engines.drawing import to_svg
from askless_engines.report import Report
from askless_engines.report.formatting import to_csv

_REPORT_FILE_NAME = "report.json"


class OutputPathError(InputError):
    """A path that must not or cannot be written."""

    def __init__(self, message: str) -> None:
        super().__init__("cannot_save", message)


class OutputWriter:
    """Validates output paths before a computation, and writes to them after it.

    Args:
        inputs: The command's input arguments. Those that name a file are never overwritten. The
            others, such as inline JSON and built-in names, are ignored.
        force: Whether other existing files may be overwritten.
    """

    def __init__(self, inputs: Iterable[Path | str | None] = (), *, force: bool) -> None:
        # `Path.exists` would raise on inline JSON that is too long for a file name.
        self._input_paths = [Path(path) for path in inputs if path and os.path.exists(path)]  # noqa: PTH110
        self._force = force

    def validate_file(self, path: Path) -> None:
        """Raise `OutputPathError` unless a file may be written at `path`."""
        if path.exists():
            if self._is_input(path):
                raise OutputPathError(f"{path} is an input. Name another file.")
            if not path.is_file():
                raise OutputPathError(f"{path} is not a regular file. Name a file.")
            if not self._force:
                raise OutputPathError(f"{path} exists. Name another file, or give --force.")
        _check_writable(path.parent)

    def validate_directory(self, directory: Path | None, output_file: Path | None = None) -> None:
        """Raise `OutputPathError` unless a report may be saved in `directory`, if it is given.

        Args:
            output_file: A file that the command also writes, which the report must not replace.
        """
        if directory is None:
            return
        if output_file and _has_conflict(directory, output_file):
            raise OutputPathError(
                f"--output {output_file} conflicts with --save {directory}. Change one."
            )
        if directory.exists():
            entries = [entry for entry in directory.iterdir() if entry.exists()]
            if any(map(self._is_input, entries)):
                raise OutputPathError(f"{directory} contains an input. Name another directory.")
            if entries and not self._force:
                raise OutputPathError(
                    f"{directory} is not empty. Name another directory, or give --force."
                )
        _check_writable(directory)

    def save_result(self, path: Path, text: str) -> None:
        """Write `text` to `path`. On failure, write it elsewhere and say where in an error."""
        try:
            self._write_file(path, text)
        except (OSError, OutputPathError) as error:
            cause = getattr(error, "strerror", None) or "the path changed during the run"
            location = _write_fallback_file(text, path.suffix)
            detail = f"Cannot save {path} ({cause}). It is {location} instead."
            raise InputError("not_saved", detail) from error

    def save_report(self, directory: Path, report: Report) -> None:
        """Write `report.json` first, because the other files can all be derived from it."""
        self.save_result(directory / _REPORT_FILE_NAME, report.model_dump_json(indent=2))
        recommendation = report.result.get("recommendation") or {}
        for name in ("request", "instrument"):
            path = directory / f"recommended-{name}.json"
            if document := recommendation.get(name):
                self._write_file(path, json.dumps(document, indent=2))
            elif self._force:  # an earlier study's would pass for this one's
                path.unlink(missing_ok=True)
        for name, table in report.tables.items():
            self._write_file(directory / "tables" / f"{name}.csv", to_csv(table))
        with show_progress("Drawing") as progress:
            for drawn_count, (name, figure) in enumerate(report.figures.items(), 1):
                self._write_file(directory / "figures" / f"{name}.svg", to_svg(figure))
                progress(drawn_count / len(report.figures))
        print_stderr(f"Saved the report, its tables and its figures in {directory}.")

    def _is_input(self, path: Path) -> bool:
        return any(map(path.samefile, self._input_paths))

    def _write_file(self, path: Path, text: str) -> None:
        """Write a temporary file and rename it, so that `path` never has partial content."""
        path.parent.mkdir(parents=True, exist_ok=True)
        temporary_path = path.with_name(f".askless-{os.getpid()}")
        try:
            temporary_path.write_bytes(text.encode())
            self.validate_file(path)
            temporary_path.replace(path)
        finally:
            temporary_path.unlink(missing_ok=True)


def _has_conflict(directory: Path, output_file: Path) -> bool:
    """Return whether `output_file` is `directory` itself, or the report file in it."""
    directory, resolved_file = directory.resolve(), output_file.resolve()
    is_report_file = output_file.name == _REPORT_FILE_NAME and resolved_file.parent == directory
    return resolved_file == directory or is_report_file


def _check_writable(directory: Path) -> None:
    """Raise `OutputPathError` unless `directory`, or its nearest existing ancestor, is writable."""
    existing_path = next(path for path in (directory, *directory.parents) if path.exists())
    try:
        TemporaryFile(dir=existing_path).close()
    except OSError as error:
        raise OutputPathError(f"Cannot write in {existing_path} ({error.strerror}).") from error


def _write_fallback_file(text: str, suffix: str) -> str:
    """Write `text` to a temporary file, or else print it. Return a phrase that says where."""
    with suppress(OSError):
        with NamedTemporaryFile(prefix="askless-", suffix=suffix, delete=False) as file:
            file.write(text.encode())
        return f"in {file.name}"
    print(text)
    return "on standard output"
