"""The errors of EHR registration and launch."""

from askless.core.errors import NotFoundError, ServiceError


class EhrNotFoundError(NotFoundError):
    """No EHR is registered under that name."""

    code = "ehr_not_found"


class EhrExistsError(ServiceError):
    """Another EHR has the name or the base URL."""

    status = 409
    code = "ehr_exists"


class EhrReadOnlyError(ServiceError):
    """The EHR comes from the settings, or the change would detach it from its sessions."""

    status = 409
    code = "ehr_read_only"


class LaunchExpiredError(ServiceError):
    """The launch has ended, belongs to another account, or does not cover the page."""

    status = 401
    code = "launch_expired"

    def __init__(self, detail: str = "Open Askless again from the patient's chart.") -> None:
        super().__init__(detail)
        self.args = (detail,)
