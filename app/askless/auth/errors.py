"""The errors of keys, roles and rate limits."""

from askless.core.errors import NotFoundError, ServiceError


class ForbiddenError(ServiceError):
    """The caller's role or site does not allow this."""

    status = 403
    code = "forbidden"


class KeyNotFoundError(NotFoundError):
    """There is no such key."""

    code = "key_not_found"


class TooManyRequestsError(ServiceError):
    """Too many requests a minute, with this key or with none."""

    status = 429
    code = "too_many_requests"
