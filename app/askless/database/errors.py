"""The errors of opening and using the database."""

from askless.core.errors import ServiceError


class NewerSchemaError(ServiceError):
    """A newer version of Askless wrote the database."""

    status = 409
    code = "newer_schema"


class SqliteTooOldError(ServiceError):
    """Python's SQLite library is older than the minimum version."""

    status = 500
    code = "sqlite_too_old"


class DatabaseUnavailableError(ServiceError):
    """The database is unavailable. Try again."""

    status = 503
    code = "database_unavailable"


class NameConflictError(ServiceError):
    """The name matches an existing one when letter case is ignored."""

    status = 409
    code = "name_conflict"
