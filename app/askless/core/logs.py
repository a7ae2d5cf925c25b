"""Structured logs that cannot contain user input."""

import logging
import os
import sys
import threading
import traceback
import warnings
from contextlib import suppress
from typing import Any

import orjson
import structlog
from structlog.typing import EventDict, WrappedLogger

from askless.core.clock import get_current_time

log: structlog.stdlib.BoundLogger = structlog.get_logger("askless")

_STDOUT, _STDERR = 1, 2


def configure_logs(*, discard_other_output: bool = False) -> None:
    """Write our records and libraries' warnings to standard error, one JSON object per line.

    Set `discard_other_output` in a process that handles users' rows. It silences everything else
    that the process and its children print, including native code and joblib's workers.
    """
    writer = _LineWriter(os.dup(_STDERR))
    if discard_other_output:
        for descriptor in (_STDOUT, _STDERR):
            os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
        sys.excepthook = lambda _type, error, _frames: log.error("process failed", exc_info=error)
    processors: list[structlog.typing.Processor] = [
        structlog.contextvars.merge_contextvars,
        structlog.stdlib.add_log_level,
        _add_timestamp,
        _describe_exception,
        structlog.processors.JSONRenderer(orjson.dumps),
    ]
    structlog.configure(
        processors, logger_factory=lambda *_: writer, cache_logger_on_first_use=True
    )
    logging.basicConfig(handlers=[_LibraryLogHandler()], level=logging.WARNING, force=True)
    warnings.showwarning = _log_warning
    threading.excepthook = lambda failure: log.error("thread failed", exc_info=failure.exc_value)


class _LineWriter:
    """A logger that drops a line if the write fails, so that a full disk stops no request."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor

    def write_line(self, line: bytes) -> None:
        with suppress(OSError):
            os.write(self._descriptor, line + b"\n")

    debug = info = warning = error = exception = critical = write_line


class _LibraryLogHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        """Log the first line of the format string. Its arguments may be user input."""
        template = record.msg.partition("\n")[0] if isinstance(record.msg, str) else ""
        write = log.error if record.levelno >= logging.ERROR else log.warning
        write(template, logger=record.name, exc_info=record.exc_info)


def _log_warning(
    message: object, category: type, filename: str, lineno: int, *_: Any, **__: Any
) -> None:
    log.warning(category.__name__, location=f"{filename}:{lineno}")


def _add_timestamp(_logger: WrappedLogger, _level: str, event: EventDict) -> EventDict:
    event["timestamp"] = get_current_time()  # orjson formats it faster than structlog's TimeStamper
    return event


def _describe_exception(_logger: WrappedLogger, _level: str, event: EventDict) -> EventDict:
    """Keep the exception's type and stack frames. Its message may quote an answer or a subject."""
    error = event.pop("exc_info", None)
    if error is True:
        error = sys.exception()
    elif isinstance(error, tuple):
        error = error[1]
    if error:
        frames = traceback.extract_tb(error.__traceback__)
        event["error"] = type(error).__name__
        if cause := getattr(error, "orig", None):  # the database driver's exception
            event["cause"] = getattr(cause, "sqlite_errorname", type(cause).__name__)
        event["traceback"] = [f"{frame.filename}:{frame.lineno} {frame.name}" for frame in frames]
    return event
