"""Read a file of published item parameters, and open it in the calibration form."""

from fastapi import Request, Response

from askless.calibrations.published.reader import MAX_PARAMETER_FILE_BYTES, read_parameter_file
from askless.database.transaction import Transaction
from askless.datasets.service import get_dataset
from askless.http.uploads import save_upload
from askless.instruments.service import get_instrument, reject_archived_instrument
from askless.web.forms import choices
from askless.web.forms.controls import Control
from askless.web.forms.form import (
    Form,
    FormData,
    build_field_error,
    get_uploaded_file,
    parse_form,
    parse_query,
)
from askless.web.forms.published_parameters import PublishedCalibrationForm
from askless.web.rendering import render_form
from askless.web.routing import AdminPage, create_page_router
from askless_engines.data.instrument import Name

router = create_page_router("/calibrations/new/parameters")


@router.get("")
async def show_parameter_form(request: Request, context: AdminPage) -> Response:
    form = await context.read(_build_form, parse_query(request))
    return render_form(request, "console/calibration_parameters.html", form)


@router.post("", max_body_size=2 * MAX_PARAMETER_FILE_BYTES)
async def upload_parameter_file(request: Request, context: AdminPage) -> Response:
    form = await context.read(_build_form, await parse_form(request))
    with form.capture_errors(invalid_parameters="file"):
        instrument = await context.read(get_instrument, form.validate_field("instrument", Name))
        await context.read(reject_archived_instrument, instrument.id)
        dataset = None
        if form.get_text("dataset"):
            dataset = await context.read(get_dataset, form.validate_field("dataset", Name))
            if dataset.instrument != instrument.id:
                raise build_field_error({"dataset": f"Choose a dataset of {instrument.id}."})
        async with save_upload(await get_uploaded_file(request)) as file:
            table = await context.compute(read_parameter_file, file, instrument)
        calibration_form = PublishedCalibrationForm(instrument, dataset, table)
        return render_form(request, calibration_form.template_name, calibration_form)
    return render_form(request, "console/calibration_parameters.html", form)


def _build_form(tx: Transaction, data: FormData) -> Form:
    instruments = choices.list_instrument_choices(tx)
    controls = [
        Control("instrument", "Instrument", choices=instruments, required=True),
        Control(
            "dataset",
            "Responses to measure it on",
            "Optional. The parameters are not refitted. With responses, a cutoff can stop early "
            "within error limits.",
            choices=choices.list_dataset_choices(tx),
        ),
    ]
    return Form(controls, data)
