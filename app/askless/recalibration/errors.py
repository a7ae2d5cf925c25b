"""The errors of building a dataset from sessions."""

from askless.core.errors import ServiceError


class NoSessionsError(ServiceError):
    """No session of the screener ended in the period."""

    status = 422
    code = "no_sessions"


class OptionsChangedError(ServiceError):
    """The instrument renumbers or drops options that the old rows use."""

    status = 422
    code = "options_changed"


class OverlappingDatasetsError(ServiceError):
    """Pooled datasets may share rows, which would count twice."""

    status = 422
    code = "overlapping_datasets"
