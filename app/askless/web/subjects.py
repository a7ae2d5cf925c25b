"""The search for a subject, and the subject's page with their history."""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import Annotated

from cryptography.fernet import InvalidToken
from fastapi import Form, Request, Response

from askless.audit.service import record_audit_entries
from askless.calibrations.loaded import get_loaded_calibration
from askless.core.fields import Line
from askless.database.paging import Page
from askless.database.transaction import Transaction
from askless.schedules.schemas import Schedule
from askless.schedules.service import list_enrolled_subjects, list_subject_schedules
from askless.sessions.history import group_by_score, list_history_entries
from askless.sessions.schemas import NO_SYSTEM, SessionFilter, StaffSession
from askless.sessions.subjects import SubjectKey, list_similar_subjects
from askless.sessions.worklist import list_sessions
from askless.sites.service import get_time_zone
from askless.web.charts import Chart, build_chart
from askless.web.forms.state import get_cipher
from askless.web.launch_state import add_launch_id, get_current_launch
from askless.web.rendering import redirect_to, render_page
from askless.web.routing import LaunchablePage, create_page_router
from askless_engines.data.instrument import Name

router = create_page_router("/subjects")


@dataclass(slots=True)
class SubjectPage:
    key: SubjectKey | None = None  # None unless the search matches exactly one subject
    other_keys: list[SubjectKey] = field(default_factory=list)
    charts: list[Chart] = field(default_factory=list)
    schedules: list[Schedule] = field(default_factory=list)
    sessions: Page[StaffSession] | None = None


@router.get("")
async def show_search(request: Request, context: LaunchablePage, query: str = "") -> Response:
    """Show the results of an encrypted `query`, or an empty form if another sign-in made it."""
    filters = decrypt_query(request, query)
    page = await context.read(load_subject_page, filters) if filters.subject else SubjectPage()
    enrolled = SessionFilter(**page.key._asdict()) if page.key else filters
    enrol_url = f"/schedules/new?query={encrypt_query(request, enrolled)}"
    return render_page(
        request, "clinic/subjects.html", filters=filters, page=page, enrol_url=enrol_url
    )


@router.post("")
async def submit_search(
    request: Request,
    _context: LaunchablePage,
    subject: Annotated[Line, Form()],
    subject_system: Annotated[Line | None, Form()] = None,
    site: Annotated[Name | None, Form()] = None,
    cursor: Annotated[Name | None, Form()] = None,
) -> Response:
    filters = SessionFilter(
        subject=subject, subject_system=subject_system, site=site, cursor=cursor
    )
    return redirect_to(request, _build_search_url(request, filters))


def build_subject_url(request: Request, key: SubjectKey) -> str:
    """Return the address of a subject's page, which only the request's sign-in can open."""
    return _build_search_url(request, SessionFilter(**key._asdict()))


def encrypt_query(request: Request, filters: SessionFilter) -> str:
    """Encrypt `filters`, which keeps the subject out of browser histories and logs."""
    return get_cipher(request).encrypt(filters.model_dump_json().encode()).decode()


def decrypt_query(request: Request, query: str) -> SessionFilter:
    """Return the filters of `query`. During a launch, the subject is always its patient."""
    filters, launch = SessionFilter(), get_current_launch(request)
    with suppress(InvalidToken, ValueError):
        filters = SessionFilter.model_validate_json(get_cipher(request).decrypt(query))
    return filters.model_copy(update=launch.subject_fields) if launch else filters


def load_subject_page(tx: Transaction, filters: SessionFilter) -> SubjectPage:
    subject = str(filters.subject)
    keys = list_similar_subjects(tx, subject) | list_enrolled_subjects(tx, subject)
    key = _find_match(keys, filters)
    page = SubjectPage(key, sorted(keys - {key}, key=str))
    if key is None:
        return page
    entries, zone = list_history_entries(tx, key), get_time_zone(tx, key.site)
    page.charts = [
        build_chart(get_loaded_calibration(tx, group[0].calibration), group, zone)
        for group in group_by_score(entries)
    ]
    page.schedules = list_subject_schedules(tx, key)
    system = key.subject_system or NO_SYSTEM
    page.sessions = list_sessions(
        tx,
        SessionFilter(
            subject=key.subject, subject_system=system, site=key.site, cursor=filters.cursor
        ),
    )
    unlisted_ids = {each.session for each in entries} - {each.id for each in page.sessions.items}
    record_audit_entries(tx, "session.list", unlisted_ids)
    return page


def _build_search_url(request: Request, filters: SessionFilter) -> str:
    return add_launch_id(request, f"/subjects?query={encrypt_query(request, filters)}")


def _find_match(keys: set[SubjectKey], filters: SessionFilter) -> SubjectKey | None:
    """Return the only exact match, or else the only one that differs in letter case.

    A link from another page has the site. It names one subject, so it gets no other spelling.
    """
    subject = str(filters.subject)
    if filters.site:
        key = SubjectKey(filters.site, subject, filters.subject_system)
        return key if key in keys else None
    matches = [key for key in keys if key.subject == subject] or [
        key for key in keys if key.subject.casefold() == subject.casefold()
    ]
    return matches[0] if len(matches) == 1 else None
