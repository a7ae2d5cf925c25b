"""The errors of sessions and alerts."""

from askless.core.errors import NotFoundError, ServiceError


class TabletLockedError(ServiceError):
    """The token's shared device has locked. Staff must hand the session over again."""

    status = 401
    code = "tablet_locked"


class SessionNotFoundError(NotFoundError):
    """There is no such session that the caller can access."""

    code = "session_not_found"


class AlertNotFoundError(NotFoundError):
    """There is no such alert that the caller can access."""

    code = "alert_not_found"


class AlreadyAnsweredError(ServiceError):
    """The item has another response. Withdraw that first."""

    status = 409
    code = "already_answered"


class IdempotencyKeyReusedError(ServiceError):
    """The idempotency key was sent with a different request."""

    status = 409
    code = "idempotency_key_reused"


class ItemNotAnsweredError(ServiceError):
    """The item has no response."""

    status = 409
    code = "item_not_answered"


class ItemNotPendingError(ServiceError):
    """Another item is pending."""

    status = 409
    code = "item_not_pending"


class SessionChangedError(ServiceError):
    """The session has a review reason that is not in `seen_reasons`."""

    status = 409
    code = "session_changed"


class SessionOverError(ServiceError):
    """The session is no longer in progress."""

    status = 409
    code = "session_over"


class TooManyWithdrawalsError(ServiceError):
    """The session has reached its limit of withdrawn responses."""

    status = 409
    code = "too_many_withdrawals"


class SessionErasedError(ServiceError):
    """The idempotency key's session was erased during the request. Try again."""

    status = 503
    code = "session_erased"


class ReturnUrlNotAllowedError(ServiceError):
    """The origin of `return_url` is not in the site's `return_origins`."""

    status = 422
    code = "return_url_not_allowed"


class SubjectAtSeveralSitesError(ServiceError):
    """Several sites have this subject. Set `site`."""

    status = 409
    code = "subject_at_several_sites"


class SubjectInSeveralSystemsError(ServiceError):
    """Several identifier systems have this subject. Set `subject_system`."""

    status = 409
    code = "subject_in_several_systems"
