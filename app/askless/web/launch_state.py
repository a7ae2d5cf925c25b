"""The launch that a request belongs to. It fixes the page's subject, and links carry it on."""

from collections.abc import Mapping

from fastapi import Request

from askless.database.transaction import Transaction
from askless.ehr.errors import LaunchExpiredError
from askless.ehr.launches import Launch, get_launch
from askless.schedules.service import is_assessment_of_subject, is_schedule_of_subject
from askless.sessions.subjects import SubjectKey, is_alert_of_subject, is_session_of_subject
from askless.web.forms.form import FormData, parse_form

LAUNCH_PARAMETER = "launch_id"
_SUBJECT_CHECKS = {  # by path parameter
    "session_id": is_session_of_subject,
    "alert_id": is_alert_of_subject,
    "schedule_id": is_schedule_of_subject,
    "assessment_id": is_assessment_of_subject,
}


def load_launch(tx: Transaction, launch_id: str, path_parameters: Mapping[str, str]) -> Launch:
    """Return a launch, unless one of `path_parameters` is the id of another subject's record."""
    launch = get_launch(tx, launch_id)
    key = SubjectKey(**launch.subject_fields)
    for name in _SUBJECT_CHECKS.keys() & path_parameters.keys():
        record_id = path_parameters[name]
        if not (record_id.isalnum() and _SUBJECT_CHECKS[name](tx, record_id, key)):
            detail = "This record is not in the chart that Askless was opened from."
            raise LaunchExpiredError(detail)
    return launch


def get_current_launch(request: Request) -> Launch | None:
    return getattr(request.state, "launch", None)


async def parse_subject_form(request: Request) -> FormData:
    """Return the form's fields. During a launch, the subject is always its patient."""
    data = await parse_form(request)
    if launch := get_current_launch(request):
        data |= {name: [value] for name, value in launch.subject_fields.items()}
    return data


def add_launch_id(request: Request, url: str) -> str:
    """Return a local `url` within the request's launch, if it has one."""
    if get_current_launch(request) is None:
        return url
    separator = "&" if "?" in url else "?"
    return f"{url}{separator}{LAUNCH_PARAMETER}={request.query_params[LAUNCH_PARAMETER]}"
