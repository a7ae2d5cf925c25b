"""The errors of requests to an EHR or an identity provider."""

from datetime import timedelta

from askless.core.errors import ServiceError


class UpstreamError(ServiceError):
    """The other server was unreachable, rejected a request, or sent an invalid response."""

    status = 502
    code = "upstream_failed"
    retry_after = timedelta(0)
