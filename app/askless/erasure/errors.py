"""The errors of erasure."""

from askless.core.errors import ServiceError


class UnacknowledgedAlertsError(ServiceError):
    """The subject has an unacknowledged alert, in the listed `sessions`."""

    status = 409
    code = "unacknowledged_alerts"
