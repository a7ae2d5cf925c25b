"""Pages that run a study and show its report."""

from fastapi import Request, Response

from askless.calibrations.service import get_calibration
from askless.database.transaction import Transaction
from askless.datasets.service import find_validation_part, get_dataset, get_instrument_or_empty
from askless.http.bodies import MAX_DOCUMENT_BYTES
from askless.http.downloads import build_table_response, render_figure_response
from askless.http.path_parameters import FigureName, TableName
from askless.http.routing import PagingQuery
from askless.studies import service
from askless.studies.errors import StudyNotFoundError
from askless.web.console import reports
from askless.web.forms import choices
from askless.web.forms.controls import Choices
from askless.web.forms.form import FormData, parse_form
from askless.web.forms.study import REQUEST_MODELS, StudyForm, list_percent_names
from askless.web.rendering import redirect_to, render_form, render_page
from askless.web.routing import AdminPage, create_page_router
from askless_engines.data.instrument import Name
from askless_engines.studies.catalog import STUDIES

router = create_page_router("/studies")


@router.get("")
async def show_studies(request: Request, context: AdminPage, paging: PagingQuery) -> Response:
    page = await context.read(service.list_studies, paging)
    dataset_names = await context.read(
        choices.get_dataset_names, [study.dataset for study in page.items]
    )
    kinds = {study.kind for study in page.items}
    return render_page(
        request,
        "console/studies.html",
        page=page,
        dataset_names=dataset_names,
        percent_names={kind: list_percent_names(kind) for kind in kinds},
    )


@router.get("/new")
async def show_study_form(
    request: Request,
    context: AdminPage,
    kind: Name | None = None,
    dataset: Name | None = None,
    calibration: Name | None = None,
    like: Name | None = None,
) -> Response:
    if not (kind and dataset):
        datasets, suggested_id = await context.read(_list_datasets, calibration)
        return render_page(
            request,
            "console/study_kinds.html",
            kinds=STUDIES,
            datasets=datasets,
            dataset=dataset or suggested_id,
        )
    form = await context.read(_build_study_form, kind, dataset)
    form.set_values({"calibration": calibration})
    if like:
        study = await context.read(service.get_study, like)
        form.set_values(
            study.options | study.model_dump(include={"calibration", "validation_dataset"})
        )
    return _render_study_form(request, form)


@router.post("/new", max_body_size=MAX_DOCUMENT_BYTES)
async def start_study(request: Request, context: AdminPage, kind: Name, dataset: Name) -> Response:
    form = await context.read(_build_study_form, kind, dataset, await parse_form(request))
    with form.capture_errors():
        study = await context.write(service.create_study, form.build_request())
        return redirect_to(request, f"/admin/studies/{study.id}")
    return _render_study_form(request, form)


@router.get("/{study_id}")
async def show_study(request: Request, context: AdminPage, study_id: Name) -> Response:
    study = await context.read(service.get_study, study_id)
    report = None
    if study.status == "ready":
        report = await context.prepare(reports.render_study_report, study_id)
    elif study.status == "running":
        context.runtime.figure_renderer.start_process()
    dataset_ids = [study.dataset, study.validation_dataset]
    dataset_names = await context.read(choices.get_dataset_names, dataset_ids)
    return render_page(
        request,
        "console/study.html",
        study=study,
        dataset_names=dataset_names,
        report=report,
        percent_names=list_percent_names(study.kind),
    )


@router.post("/{study_id}/cancel")
async def cancel_study(request: Request, context: AdminPage, study_id: Name) -> Response:
    await context.write(service.cancel_study, study_id)
    return redirect_to(request, f"/admin/studies/{study_id}")


@router.get("/{study_id}/tables/{name}.csv")
async def download_study_table(context: AdminPage, study_id: Name, name: TableName) -> Response:
    return build_table_response(await context.read(service.get_study_report, study_id), name)


@router.get("/{study_id}/figures/{name}.svg")
async def download_study_figure(
    context: AdminPage, study_id: Name, name: FigureName, layout: reports.FigureLayout = "wide"
) -> Response:
    report = await context.prepare(service.get_study_report, study_id)
    return await render_figure_response(context, report, name, narrow=layout == "narrow")


def _list_datasets(tx: Transaction, calibration_id: str | None) -> tuple[Choices, str | None]:
    """Return the datasets that a study can use, and the id of the one to suggest, if any."""
    if calibration_id is None:
        datasets = choices.list_dataset_choices(tx)
        return datasets, next(iter(datasets), None)
    calibration = get_calibration(tx, calibration_id)
    datasets = choices.list_dataset_choices(tx, calibration.instrument)
    part = find_validation_part(tx, calibration.dataset) if calibration.dataset else None
    if part is None:
        return datasets, None
    return {part.id: choices.format_dataset_label(part), **datasets}, part.id


def _build_study_form(
    tx: Transaction, kind: str, dataset_id: str, data: FormData | None = None
) -> StudyForm:
    if kind not in REQUEST_MODELS:
        raise StudyNotFoundError(kind)
    dataset = get_dataset(tx, dataset_id)
    datasets = choices.list_dataset_choices(tx, dataset.instrument)
    record_choices = {
        "calibration": choices.list_calibration_choices(tx, dataset.instrument),
        "validation_dataset": {key: name for key, name in datasets.items() if key != dataset_id},
    }
    return StudyForm(
        kind, dataset, get_instrument_or_empty(tx, dataset.instrument), record_choices, data
    )


def _render_study_form(request: Request, form: StudyForm) -> Response:
    description = STUDIES[form.kind].__doc__
    return render_form(request, "console/study_form.html", form, description=description)
