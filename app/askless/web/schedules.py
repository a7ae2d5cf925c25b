"""Pages that enrol a subject, change a schedule, and act on its assessments."""

from datetime import datetime, time
from typing import Literal

from fastapi import Request, Response
from pydantic import TypeAdapter

from askless.core.clock import get_current_time
from askless.core.fields import Day
from askless.database.transaction import Transaction
from askless.http.routing import get_public_url
from askless.languages.tags import format_language
from askless.schedules import service, tasks
from askless.schedules.schemas import Schedule, ScheduleRequest
from askless.screeners.service import list_screener_languages
from askless.sessions.subjects import SubjectKey, resolve_site
from askless.sites.service import get_time_zone, list_site_titles
from askless.web.forms.controls import CHOICE_REQUIRED_MESSAGE, Control
from askless.web.forms.form import Form, FormData, JsonObject, build_field_error
from askless.web.forms.state import write_once
from askless.web.launch_state import parse_subject_form
from askless.web.rendering import redirect_to, render_form
from askless.web.routing import LaunchablePage, StaffPage, create_page_router
from askless.web.session_start import get_start_options, render_handover
from askless.web.subjects import build_subject_url, decrypt_query
from askless_engines.data.instrument import Name

router = create_page_router()

_HOURS = {str(hour): f"{hour:02}:00" for hour in range(24)}
_TIMING_CONTROLS = (
    Control("first_day", "First day", "Leave it blank to start now.", "date"),
    Control("hour", "Time on that day", "By the site's clock.", choices=_HOURS, default="9"),
    Control("every_days", "Days between assessments", kind="number", default=14, required=True),
    Control("count", "Number of assessments", kind="number", default=6, required=True),
    Control("window_days", "Days to answer", "Default 7, or until the next.", "number"),
)
_DAY = TypeAdapter[Day](Day)


@router.get("/schedules/new")
async def show_enrolment_form(
    request: Request, context: LaunchablePage, query: str = ""
) -> Response:
    form = await context.read(_build_form)
    form.set_values(decrypt_query(request, query).model_dump())
    return render_form(request, "clinic/enrol.html", form)


@router.post("/schedules/new")
async def enrol_subject(request: Request, context: LaunchablePage) -> Response:
    form = await context.read(_build_form, await parse_subject_form(request))
    with form.capture_errors(screener_retired="screeners", screener_not_found="screeners"):
        schedule = await write_once(request, context, _create_schedule, form.parse_values())
        return _redirect_to_subject(request, schedule, "The schedule is saved.")
    return render_form(request, "clinic/enrol.html", form)


@router.post("/schedules/{schedule_id}/{action}")
async def change_schedule(
    request: Request,
    context: LaunchablePage,
    schedule_id: Name,
    action: Literal["pause", "resume", "end"],
) -> Response:
    if action == "end":
        schedule = await context.write(service.end_schedule, schedule_id)
    else:
        schedule = await context.write(service.set_paused, schedule_id, action == "pause")
    return _redirect_to_subject(request, schedule, f"The schedule is {schedule.status}.")


@router.post("/assessments/{assessment_id}/link")
async def show_assessment_link(
    request: Request, context: LaunchablePage, assessment_id: Name
) -> Response:
    started = await write_once(
        request, context, tasks.issue_assessment_link, assessment_id, get_public_url(request)
    )
    return await render_handover(request, context, started, "link")


@router.post("/assessments/{assessment_id}/seen")
async def acknowledge_missed(request: Request, context: StaffPage, assessment_id: Name) -> Response:
    await context.write(tasks.mark_missed_seen, assessment_id)
    return redirect_to(request, "/worklist", "The missed assessment is marked as seen.")


def _redirect_to_subject(request: Request, schedule: Schedule, flash: str) -> Response:
    key = SubjectKey(schedule.site, schedule.subject, schedule.subject_system)
    return redirect_to(request, build_subject_url(request, key), flash)


def _build_form(tx: Transaction, data: FormData | None = None) -> Form:
    options = get_start_options(tx)
    titles = {name: title for name, title in list_site_titles(tx).items() if name in options.sites}
    controls = [
        Control("subject", "Subject", "Your reference for the patient.", required=True),
        Control("subject_system", "Identifier system"),
        Control("site", "Site", choices=titles, default=options.default_site, required=True),
        Control(
            "screeners", "Screeners", is_list=True, choices=options.screener_titles, required=True
        ),
        *_TIMING_CONTROLS,
        Control(
            "language", "Language", choices=options.language_names, default="en", required=True
        ),
        Control(
            "email",
            "Patient's e-mail address",
            "With their consent, Askless sends each link and one reminder. Leave it blank to send "
            "the links yourself.",
        ),
        Control(
            "full_form",
            "Ask every question",
            "It gives an exact score, which measuring change needs.",
            "flag",
            default=True,
        ),
    ]
    return Form(controls, data)


def _create_schedule(tx: Transaction, values: JsonObject) -> Schedule:
    first_day, hour = values.pop("first_day", None), values.pop("hour", "9")
    request = ScheduleRequest(**values)
    if request.language not in list_screener_languages(tx, request.screeners):
        message = f"Not every question exists in {format_language(request.language)}."
        raise build_field_error({"language": message})
    if first_day:
        zone = get_time_zone(tx, resolve_site(tx, request.site))
        starts_at = _parse_start(first_day, hour, get_current_time().astimezone(zone))
        request = request.model_copy(update={"starts_at": starts_at})
    return service.create_schedule(tx, request)


def _parse_start(first_day: str, hour: str, local_now: datetime) -> datetime:
    if hour not in _HOURS:
        raise build_field_error({"hour": CHOICE_REQUIRED_MESSAGE})
    try:
        starts_at = datetime.combine(_DAY.validate_python(first_day), time(int(hour)))
    except ValueError as error:
        raise build_field_error({"first_day": "Give a date like 2027-01-31."}) from error
    if not 0 <= (starts_at.date() - local_now.date()).days <= 3650:
        raise build_field_error({"first_day": "Choose a day from today to ten years ahead."})
    return starts_at
