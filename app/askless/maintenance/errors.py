"""The errors of backup and restore."""

from askless.core.errors import ServiceError


class MissingDirectoryError(ServiceError):
    """The backup's directory does not exist."""

    status = 404
    code = "no_folder"


class EmptyDatabaseError(ServiceError):
    """The database has nothing to back up."""

    status = 404
    code = "no_store"


class BackupExistsError(ServiceError):
    """A file exists at the backup's path."""

    status = 409
    code = "backup_exists"


class DatabaseNotEmptyError(ServiceError):
    """The database to restore into holds data."""

    status = 409
    code = "store_not_empty"


class InvalidBackupError(ServiceError):
    """The file is not a complete backup."""

    status = 422
    code = "not_a_backup"
