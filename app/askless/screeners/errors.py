"""The errors of screeners."""

from askless.core.errors import NotFoundError, ServiceError


class ScreenerNotFoundError(NotFoundError):
    """There is no such screener."""

    code = "screener_not_found"


class SkipsAlertingItemsError(ServiceError):
    """An alerting item can be skipped, or a self-harm item has no alert."""

    status = 422
    code = "skips_alerting_items"


class UnmetBoundsError(ServiceError):
    """The calibration breaks its own error bounds, or can decide nobody."""

    status = 409
    code = "unmet_bounds"


class ScreenerRetiredError(ServiceError):
    """The screener is retired, and starts no new session."""

    status = 409
    code = "screener_retired"


class PendingPublicationNotFoundError(NotFoundError):
    """No publication has waited for this calibration."""

    code = "publication_not_found"
