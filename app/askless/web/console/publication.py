"""Pages that publish a calibration or a study's recommendation, or cancel a waiting publication.

A rollback publishes an earlier calibration, and restoring a screener publishes its last one.
"""

from fastapi import Request, Response

from askless.calibrations.loaded import get_loaded_calibration
from askless.calibrations.service import get_calibration
from askless.context import Context
from askless.database.transaction import Transaction
from askless.datasets.service import get_dataset, get_instrument_or_empty
from askless.monitoring.flags import list_calibration_flags
from askless.screeners.comparison import Candidate
from askless.screeners.pending import cancel_pending_publication
from askless.screeners.publishing import check_publication, publish_screener
from askless.screeners.schemas import Publication
from askless.studies import service as study_service
from askless.studies.schemas import Adoption
from askless.web.forms import choices
from askless.web.forms.form import FormData, parse_form
from askless.web.forms.publication import PublishForm, list_alert_risks, list_bound_risks
from askless.web.rendering import redirect_to, render_form
from askless.web.routing import AdminPage, create_page_router
from askless_engines.data.instrument import Name
from askless_engines.runtime.calibration import find_skippable_alerts
from askless_engines.runtime.verdict import assess_calibration

router = create_page_router()


@router.get("/calibrations/{calibration_id}/publish")
async def show_publish_form(
    request: Request, context: AdminPage, calibration_id: Name, screener: Name | None = None
) -> Response:
    form = await context.read(_build_calibration_form, calibration_id)
    form.set_values({"screener": screener if screener in form.replacements else None})
    return await _render_calibration_form(request, context, calibration_id, form)


@router.post("/calibrations/{calibration_id}/publish")
async def publish_calibration(
    request: Request, context: AdminPage, calibration_id: Name
) -> Response:
    form = await context.read(_build_calibration_form, calibration_id, await parse_form(request))
    with form.capture_errors(name_conflict="name"):
        name, options = form.parse_screener_name(), form.parse_options()
        publication = Publication(calibration=calibration_id, **dict(options))
        await context.prepare(check_publication, publication)
        await context.write(publish_screener, name, publication)
        return _redirect_to_screener(request, name)
    return await _render_calibration_form(request, context, calibration_id, form)


@router.post("/calibrations/{calibration_id}/cancel-publication")
async def cancel_publication(
    request: Request, context: AdminPage, calibration_id: Name
) -> Response:
    await context.write(cancel_pending_publication, calibration_id)
    return redirect_to(request, f"/admin/calibrations/{calibration_id}")


@router.get("/studies/{study_id}/publish")
async def show_recommendation_form(
    request: Request, context: AdminPage, study_id: Name
) -> Response:
    form = await context.read(_build_recommendation_form, study_id)
    return await _render_recommendation_form(request, context, study_id, form)


@router.post("/studies/{study_id}/publish")
async def publish_recommendation(request: Request, context: AdminPage, study_id: Name) -> Response:
    form = await context.read(_build_recommendation_form, study_id, await parse_form(request))
    with form.capture_errors(name_conflict="name"):
        adoption = Adoption(screener=form.parse_screener_name(), **dict(form.parse_options()))
        calibration = await context.write(study_service.publish_recommendation, study_id, adoption)
        if calibration.status == "ready":
            return _redirect_to_screener(request, adoption.screener)
        return redirect_to(request, f"/admin/calibrations/{calibration.id}")
    return await _render_recommendation_form(request, context, study_id, form)


@router.post("/studies/{study_id}/calibrate")
async def calibrate_recommendation(
    request: Request, context: AdminPage, study_id: Name
) -> Response:
    calibration = await context.write(study_service.calibrate_recommendation, study_id)
    return redirect_to(request, f"/admin/calibrations/{calibration.id}")


def _redirect_to_screener(request: Request, name: str) -> Response:
    return redirect_to(request, f"/admin/screeners/{name}", "Published. New sessions use it now.")


def _build_calibration_form(
    tx: Transaction, calibration_id: str, data: FormData | None = None
) -> PublishForm:
    calibration = get_loaded_calibration(tx, calibration_id).calibration
    risks = list_bound_risks(assess_calibration(calibration))
    risks += list_alert_risks(calibration.instrument, find_skippable_alerts(calibration))
    return PublishForm(tx, Candidate.from_calibration(calibration), risks, data)


async def _render_calibration_form(
    request: Request, context: Context, calibration_id: str, form: PublishForm
) -> Response:
    calibration = await context.read(get_calibration, calibration_id)
    dataset_names = await context.read(choices.get_dataset_names, [calibration.dataset])
    return render_form(
        request,
        "console/publish.html",
        form,
        calibration=calibration,
        dataset_names=dataset_names,
        flags=await context.read(list_calibration_flags, calibration_id),
    )


def _build_recommendation_form(
    tx: Transaction, study_id: str, data: FormData | None = None
) -> PublishForm:
    recommendation = study_service.get_recommendation(tx, study_id)
    study = study_service.get_study(tx, study_id)
    source = get_instrument_or_empty(tx, get_dataset(tx, study.dataset).instrument)
    request, performance = recommendation.request, recommendation.performance
    candidate = Candidate(recommendation.instrument or source, request, performance, study.verdict)
    risks = list_bound_risks(study.verdict) if study.verdict else []
    return PublishForm(tx, candidate, risks + list_alert_risks(source), data)


async def _render_recommendation_form(
    request: Request, context: Context, study_id: str, form: PublishForm
) -> Response:
    study = await context.read(study_service.get_study, study_id)
    recommendation = await context.read(study_service.get_recommendation, study_id)
    return render_form(
        request,
        "console/publish_recommendation.html",
        form,
        study=study,
        recommendation=recommendation,
    )
