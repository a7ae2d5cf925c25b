"""Pages that show datasets, split them and create one from sessions."""

from fastapi import Request, Response

from askless.context import Context
from askless.datasets import service
from askless.datasets.schemas import DatasetView, SplitRequest
from askless.datasets.splitting import split_dataset
from askless.http.downloads import CsvResponse, build_download_headers
from askless.http.routing import PagingQuery
from askless.recalibration.schemas import SessionsRequest
from askless.recalibration.service import create_session_dataset
from askless.screeners.sample import generate_sample_csv
from askless.web.forms import choices
from askless.web.forms.choices import build_column_choices
from askless.web.forms.controls import PERIOD_CONTROLS, Control
from askless.web.forms.form import Form, FormData, parse_form
from askless.web.rendering import redirect_to, render_form, render_page
from askless.web.routing import AdminPage, create_page_router
from askless_engines.data.instrument import Name

router = create_page_router("/datasets")


@router.get("")
async def show_datasets(request: Request, context: AdminPage, paging: PagingQuery) -> Response:
    page = await context.read(service.list_datasets, paging)
    return render_page(request, "console/datasets.html", page=page)


@router.get("/sample/phq9.csv")
async def download_sample(context: AdminPage) -> Response:
    return CsvResponse(
        await context.compute(generate_sample_csv),
        headers=build_download_headers("synthetic-phq9.csv"),
    )


@router.get("/new/sessions")
async def show_sessions_form(request: Request, context: AdminPage, screener: str = "") -> Response:
    form = await _build_sessions_form(context, {"screener": [screener]})
    return render_form(request, "console/dataset_from_sessions.html", form)


@router.post("/new/sessions")
async def submit_sessions_form(request: Request, context: AdminPage) -> Response:
    form = await _build_sessions_form(context, await parse_form(request))
    with form.capture_errors(overlapping_datasets="pool", instrument_mismatch="pool"):
        dataset = await context.offload(
            create_session_dataset, SessionsRequest(**form.parse_values())
        )
        return redirect_to(request, f"/admin/datasets/{dataset.id}", "The dataset is saved.")
    return render_form(request, "console/dataset_from_sessions.html", form)


@router.get("/{dataset_id}")
async def show_dataset(request: Request, context: AdminPage, dataset_id: Name) -> Response:
    dataset = await context.read(service.get_dataset, dataset_id)
    return render_page(
        request,
        "console/dataset.html",
        dataset=dataset,
        instrument=await context.read(service.get_instrument_or_empty, dataset.instrument),
        dataset_names=await context.read(choices.get_dataset_names, dataset.origin.parents),
    )


@router.get("/{dataset_id}/split")
async def show_split_form(request: Request, context: AdminPage, dataset_id: Name) -> Response:
    dataset = await context.read(service.get_dataset, dataset_id)
    return render_page(
        request, "console/split.html", dataset=dataset, form=_build_split_form(dataset)
    )


@router.post("/{dataset_id}/split")
async def submit_split(request: Request, context: AdminPage, dataset_id: Name) -> Response:
    dataset = await context.read(service.get_dataset, dataset_id)
    form = _build_split_form(dataset, await parse_form(request))
    with form.capture_errors():
        parts = await context.offload(
            split_dataset, dataset_id, SplitRequest(**form.parse_values())
        )
        flash = "Split in two. Calibrate on this part, then test the result on the other."
        return redirect_to(request, f"/admin/datasets/{parts.calibration.id}", flash)
    return render_form(request, "console/split.html", form, dataset=dataset)


def _build_split_form(dataset: DatasetView, data: FormData | None = None) -> Form:
    share = SplitRequest().validation_share
    controls = [
        Control(
            "validation_share",
            "Held back for validation (%)",
            "From 5 to 95.",
            "percent",
            default=share,
        ),
        Control(
            "target.outcome",
            "Outcome to balance",
            "Both parts get the same share of its cases. By default scores are balanced.",
            choices=build_column_choices(dataset),
        ),
        Control("target.positive", "Value that marks a case", kind="code"),
        Control("seed", "Seed", "The same seed gives the same split.", "number", default=0),
    ]
    return Form([control for control in controls if dataset.kept or "." not in control.name], data)


async def _build_sessions_form(context: Context, data: FormData) -> Form:
    controls = [
        Control(
            "screener",
            "Screener",
            choices=await context.read(choices.list_screener_choices),
            required=True,
        ),
        *PERIOD_CONTROLS,
        Control(
            "pool",
            "Earlier datasets to add",
            "They must answer a version of the same instrument.",
            is_list=True,
            choices=await context.read(choices.list_dataset_choices),
        ),
        Control(
            "instrument",
            "Version of the instrument",
            "By default the screener's own. Items that a newer version adds are left blank.",
            choices=await context.read(choices.list_instrument_choices),
        ),
        Control("name", "Name for the dataset", "Optional."),
    ]
    return Form(controls, data)
