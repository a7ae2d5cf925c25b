"""The errors of studies."""

from askless.core.errors import NotFoundError, ServiceError


class StudyNotFoundError(NotFoundError):
    """There is no such study."""

    code = "study_not_found"


class NothingToPublishError(ServiceError):
    """The study has no `recommendation`."""

    status = 409
    code = "nothing_to_publish"


class StudyNotReadyError(ServiceError):
    """The study's `status` is not `ready`."""

    status = 409
    code = "study_not_ready"


class ValidationOverlapError(ServiceError):
    """`validation_dataset` shares rows with `dataset`."""

    status = 422
    code = "validation_is_calibration"


class ClusterUnavailableError(ServiceError):
    """The Dask cluster cannot be reached."""

    status = 503
    code = "no_cluster"
