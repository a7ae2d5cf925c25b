"""The errors of queued jobs and offloaded work."""

from askless.core.errors import ServiceError


class AlreadyFinishedError(ServiceError):
    """The job has finished, so it cannot be cancelled."""

    status = 409
    code = "already_finished"


class ResourceLimitError(ServiceError):
    """Processing exceeded the time or memory limit, or its process crashed."""

    status = 422
    code = "too_demanding"


class QueueFullError(ServiceError):
    """Too many jobs are queued."""

    status = 429
    code = "queue_full"
