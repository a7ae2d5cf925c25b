"""One-line messages for the errors that a user can correct."""

import sqlite3
from itertools import islice

import typer
from pydantic import ValidationError
from sqlalchemy.exc import DBAPIError

from askless.core.errors import ServiceError
from askless.database.connection import DATABASE_ERRORS
from askless.http.errors import build_validation_error
from askless.parameters.parsing import format_field_errors
from askless_engines.core.errors import InputError

_MAX_FIELD_ERRORS = 3


def format_expected_error(error: Exception) -> str | None:
    """Return the message for `error`, or None if it should propagate, as a bug does."""
    match error:
        case ServiceError() | InputError():
            return str(error)
        case typer.BadParameter():
            return error.format_message()
        case ValidationError():
            return format_validation_error(error)
        case BrokenPipeError():
            return None  # Typer exits without a message, as `| head` expects
        case OSError():
            prefix = "" if error.filename is None else f"{error.filename}: "
            return f"{prefix}{error.strerror or error}."
        case MemoryError():
            return "There is not enough memory. Use fewer rows, items or resamples."
    if isinstance(error, (DBAPIError, *DATABASE_ERRORS)):
        return _format_database_error(error)
    return None


def format_validation_error(error: ValidationError) -> str:
    """Format the first field errors. A setting is named by its environment variable."""
    messages = []
    for field_path, message in get_field_errors(error).items():
        name = field_path
        if error.title == "Settings":
            name = f"ASKLESS_{field_path.partition('.')[0].upper()}"
        messages.append(f"{name}: {message}" if name else message)
    return " ".join(messages)


def get_field_errors(error: ValidationError) -> dict[str, str]:
    """Return the first messages by field path, without the input values, which may be passwords."""
    messages = format_field_errors(build_validation_error(error.errors()).extras["errors"])
    return dict(islice(messages.items(), _MAX_FIELD_ERRORS))


def _format_database_error(error: Exception) -> str:
    driver_error = getattr(error, "orig", error)
    # Drop the address that precedes the cause: if it is malformed, it can contain the password.
    cause = str(driver_error).partition("\n")[0].rpartition(": ")[2].strip()
    is_sqlite = isinstance(driver_error, sqlite3.Error)
    setting = "ASKLESS_DATA_DIR" if is_sqlite else "ASKLESS_DATABASE_URL"
    return f"The database is unavailable ({cause}). Check {setting}."
