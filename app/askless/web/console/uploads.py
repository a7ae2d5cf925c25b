"""The page that previews a file, edits its mapping and saves it as a dataset."""

from typing import Any

from fastapi import Request, Response
from starlette.datastructures import UploadFile

from askless.context import Context
from askless.core.fields import Line
from askless.datasets.reading.mapping import Mapping
from askless.datasets.schemas import DatasetView, Upload
from askless.datasets.service import get_instrument_or_empty
from askless.http.uploads import MAX_UPLOAD_BYTES, save_upload
from askless.web.console.upload_preview import Preview, preview_or_store
from askless.web.forms import choices
from askless.web.forms import mapping as mapping_form
from askless.web.forms.controls import Control
from askless.web.forms.form import Form, FormData, get_uploaded_file, parse_form
from askless.web.rendering import redirect_to, render_page_in_thread
from askless.web.routing import AdminPage, create_page_router
from askless_engines.data.instrument import Instrument, Name
from askless_engines.frozen import Frozen

router = create_page_router("/datasets/new/upload")

PLAIN_TABLE = "(none)"


class _UploadFields(Frozen):
    instrument: Name | None
    name: Line | None = None


@router.get("")
async def show_upload(request: Request, context: AdminPage, instrument: str = "") -> Response:
    return await _render_page(request, await _build_form(context, {"instrument": [instrument]}))


@router.post("", max_body_size=MAX_UPLOAD_BYTES)
async def upload_dataset(request: Request, context: AdminPage) -> Response:
    form = await _build_form(context, await parse_form(request))
    with form.capture_errors():
        fields = _parse_fields(form)
        instrument = await context.read(get_instrument_or_empty, fields.instrument)
        result = await _submit_file(context, form, fields, await get_uploaded_file(request))
        if isinstance(result, DatasetView):
            return redirect_to(request, f"/admin/datasets/{result.id}", "The dataset is saved.")
        return await _render_page(request, form, **_build_preview_context(result, instrument))
    return await _render_page(request, form)


async def _build_form(context: Context, data: FormData) -> Form:
    instruments = {
        **await context.read(choices.list_instrument_choices),
        PLAIN_TABLE: "None: a plain table, for studies only",
    }
    controls = [
        Control("instrument", "Instrument that was answered", choices=instruments, required=True),
        Control("name", "Name for the dataset", "The file's name, unless you give another."),
    ]
    return Form(controls, data)


def _parse_fields(form: Form) -> _UploadFields:
    values = form.parse_values()
    instrument = None if values["instrument"] == PLAIN_TABLE else values["instrument"]
    return _UploadFields(**values | {"instrument": instrument})


async def _submit_file(
    context: Context, form: Form, fields: _UploadFields, file: UploadFile
) -> Preview | DatasetView:
    mapping = mapping_form.parse_mapping(form.data)
    source, approval = form.get_text("source"), form.get_text("approval")
    async with save_upload(file) as saved_file:
        upload = Upload(saved_file, fields.instrument, mapping)
        return await context.offload(preview_or_store, upload, source, approval, fields.name)


def _build_preview_context(preview: Preview, instrument: Instrument) -> dict[str, Any]:
    details, numberings = preview.error.details if preview.error else {}, None
    if preview.summary:
        matches = {item.item: item.column for item in preview.summary.items}
        arguments: dict[str, Any] = {"columns": preview.summary.columns, "matches": matches}
    else:
        arguments = {key: details[key] for key in ("columns", "matches", "problems", "sheets")}
    if any(problem["code"] == "possible_offset" for problem in details.get("problems", ())):
        unshifted = Mapping(**details["confirming_mapping"])
        numberings = mapping_form.compare_numberings(preview.mapping, unshifted)
    editor = mapping_form.MappingForm(instrument, preview.mapping, **arguments)
    return {"preview": preview, "editor": editor, "numberings": numberings}


async def _render_page(request: Request, form: Form, **values: Any) -> Response:
    values = {"preview": None, "form": form, "mapping_form": mapping_form} | values
    return await render_page_in_thread(request, "console/upload.html", form.status, **values)
