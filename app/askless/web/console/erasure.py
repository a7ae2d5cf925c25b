"""Pages that erase a dataset or a subject, after a confirmation that lists what is affected."""

from fastapi import Request, Response

from askless.audit.service import record_audit_entries
from askless.context import Context
from askless.datasets.service import get_dataset, list_descendant_ids
from askless.erasure import service
from askless.erasure.errors import UnacknowledgedAlertsError
from askless.erasure.schemas import Erased, SubjectErasure
from askless.schedules.deletion import count_subject_schedules
from askless.sessions.deletion import list_alerted_session_ids
from askless.sites.service import list_site_titles
from askless.tabular.formatting import format_count
from askless.web.forms import choices
from askless.web.forms.controls import Control
from askless.web.forms.form import Form, FormData, build_field_error, parse_form
from askless.web.rendering import redirect_to, render_form, render_page
from askless.web.routing import AdminPage, create_page_router
from askless_engines.data.instrument import Name

router = create_page_router()


@router.get("/datasets/{dataset_id}/erase")
async def confirm_dataset_erasure(
    request: Request, context: AdminPage, dataset_id: Name
) -> Response:
    dataset = await context.read(get_dataset, dataset_id)
    descendant_ids = await context.read(list_descendant_ids, dataset_id)
    copies = await context.read(choices.get_dataset_names, descendant_ids)
    return render_page(request, "console/erase_dataset.html", dataset=dataset, copies=copies)


@router.post("/datasets/{dataset_id}/erase")
async def submit_dataset_erasure(
    request: Request, context: AdminPage, dataset_id: Name
) -> Response:
    erased = await context.offload(service.erase_dataset, dataset_id)
    return redirect_to(
        request, "/admin/datasets", f"Erased {format_count(len(erased.datasets), 'dataset')}."
    )


@router.get("/erasure")
async def show_subject_form(request: Request, context: AdminPage) -> Response:
    return render_page(request, "console/erase_subject.html", form=await _build_form(context, {}))


@router.post("/erasure")
async def submit_subject_erasure(request: Request, context: AdminPage) -> Response:
    form = await _build_form(context, await parse_form(request))
    with form.capture_errors(
        subject_at_several_sites="site", subject_in_several_systems="subject_system"
    ):
        erasure = SubjectErasure(**form.parse_values())
        if form.get_text("confirmed") and (erased := await _try_erasure(context, form, erasure)):
            return await _render_result(request, context, erased)
        key = await context.read(service.find_subject, erasure)
        sessions = await context.read(service.list_subject_sessions, key)
        if not (key or erasure.as_respondent):
            raise build_field_error(
                {"subject": "No session or schedule has this reference. It must match exactly."}
            )
        session_ids = [session.id for session in sessions]
        await context.write(record_audit_entries, "session.list", session_ids)
        return render_form(
            request,
            "console/confirm_erasure.html",
            form,
            sessions=sessions,
            schedule_count=await context.read(count_subject_schedules, key) if key else 0,
            alerted_ids=await context.read(list_alerted_session_ids, session_ids),
        )
    return render_form(request, "console/erase_subject.html", form)


async def _try_erasure(context: Context, form: Form, erasure: SubjectErasure) -> Erased | None:
    """Erase the subject, or return None with a form error if an alert prevents it."""
    try:
        return await context.offload(service.erase_subject, erasure)
    except UnacknowledgedAlertsError:
        message = "Have a clinician acknowledge the alert, or confirm that it may be erased."
        form.errors["erase_unacknowledged_alerts"] = message
        return None


async def _render_result(request: Request, context: Context, erased: Erased) -> Response:
    counts = (
        format_count(erased.sessions, "session"),
        format_count(erased.dataset_rows, "dataset row"),
    )
    schedules = f"{format_count(erased.schedules, 'schedule')}, " if erased.schedules else ""
    flash = f"Erased {schedules}{' and '.join(counts)}."
    if not erased.remaining_rows:
        return redirect_to(request, "/admin/erasure", flash)
    dataset_ids = [entry.dataset for entry in erased.remaining_rows]
    dataset_names = await context.read(choices.get_dataset_names, dataset_ids)
    return render_page(
        request,
        "console/erasure_result.html",
        result=flash,
        erased=erased,
        dataset_names=dataset_names,
    )


async def _build_form(context: Context, data: FormData) -> Form:
    controls = [
        Control("subject", "Subject reference", "Exactly as on their sessions.", required=True),
        Control(
            "site",
            "Site",
            "Needed if several sites use this reference.",
            choices=await context.read(list_site_titles),
        ),
        Control(
            "subject_system",
            "Identifier system",
            "Needed if several systems use this reference. Type none for sessions without one.",
        ),
        Control(
            "as_respondent",
            "Also erase their rows in uploaded datasets",
            "Every row whose respondent column holds this reference, whichever file it came from.",
            "flag",
        ),
        Control("erase_unacknowledged_alerts", "Erase the unacknowledged alerts too", kind="flag"),
    ]
    return Form(controls, data)
