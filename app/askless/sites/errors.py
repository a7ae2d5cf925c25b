"""The errors of sites."""

from askless.core.errors import NotFoundError, ServiceError


class SiteNotFoundError(NotFoundError):
    """There is no such site."""

    code = "site_not_found"


class SiteExistsError(ServiceError):
    """Another site has this name."""

    status = 409
    code = "site_exists"
