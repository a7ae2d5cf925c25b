"""The errors of schedules."""

from askless.core.errors import NotFoundError, ServiceError


class ScheduleNotFoundError(NotFoundError):
    """No schedule that the caller may read has this id."""

    code = "schedule_not_found"


class AssessmentNotFoundError(NotFoundError):
    """No assessment that the caller may read has this id."""

    code = "assessment_not_found"


class ScheduleOverError(ServiceError):
    """The schedule has finished or was ended."""

    status = 409
    code = "schedule_over"
