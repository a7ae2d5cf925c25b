"""Import a file as a draft instrument, and open it in the editor."""

import codecs
from contextlib import suppress
from typing import Any

from fastapi import Request, Response
from pydantic import TypeAdapter

from askless.context import Context
from askless.fhir.importer import import_questionnaire
from askless.http.bodies import MAX_DOCUMENT_BYTES
from askless.http.uploads import MAX_UPLOAD_BYTES, save_upload
from askless.instruments import from_files
from askless.instruments.schemas import ImportedInstrument
from askless.tabular.saved_file import SavedFile
from askless.web.console.instruments import render_editor
from askless.web.forms.controls import Control
from askless.web.forms.form import Form, build_field_error, get_uploaded_file, parse_form
from askless.web.forms.instrument import InstrumentForm
from askless.web.rendering import render_form
from askless.web.routing import AdminPage, create_page_router

router = create_page_router("/instruments/new/file")

_CONTROLS = (
    Control("source", "What kind of file is it?", default="responses"),
    Control("form", "Form", "Leave it blank to choose from a list."),
)
_DRAFT_ID = "draft"
_JSON_OBJECT_ADAPTER = TypeAdapter(dict[str, Any])


@router.get("")
async def show_import_form(request: Request, _context: AdminPage) -> Response:
    return render_form(request, "console/instrument_file.html", Form(_CONTROLS))


@router.post("", max_body_size=MAX_UPLOAD_BYTES)
async def import_instrument_file(request: Request, context: AdminPage) -> Response:
    form = Form(_CONTROLS, await parse_form(request))
    with form.capture_errors(unknown_form="form"):
        async with save_upload(await get_uploaded_file(request)) as file:
            imported = await _import_draft(context, form, file)
        editor = InstrumentForm.from_instrument(imported.instrument)
        editor.data |= {"drafted": ["on"], "warning": imported.warnings}
        if imported.instrument.id == _DRAFT_ID:
            editor.data["id"] = []
        return await render_editor(request, editor, expanded_id="item-0")
    if form_names := form.error_details.get("forms"):
        choices = {name: name for name in form_names}
        form.controls["form"] = Control("form", "Form", choices=choices, required=True)
        form.errors["form"] = "Choose one of the dictionary's forms."
    return render_form(request, "console/instrument_file.html", form)


async def _import_draft(context: Context, form: Form, file: SavedFile) -> ImportedInstrument:
    match form.get_text("source"):
        case "redcap":
            form_name = form.get_text("form").strip() or None
            return await context.compute(from_files.read_redcap_form, file, form_name, _DRAFT_ID)
        case "fhir":
            if (resource := _read_json_object(file)).get("resourceType") != "Questionnaire":
                raise build_field_error(
                    {"file": "This file is not a FHIR Questionnaire. Check its kind."}
                )
            return await context.compute(import_questionnaire, resource, _DRAFT_ID)
        case "askless":
            return await context.compute(
                from_files.read_exported_instrument, _read_json_object(file)
            )
    return await context.compute(from_files.read_draft, file, _DRAFT_ID)


def _read_json_object(file: SavedFile) -> dict[str, Any]:
    if file.path.stat().st_size > MAX_DOCUMENT_BYTES:
        raise build_field_error(
            {"file": f"A file of this kind may hold {MAX_DOCUMENT_BYTES >> 20} MB."}
        )
    with suppress(ValueError):
        return _JSON_OBJECT_ADAPTER.validate_json(
            file.path.read_bytes().removeprefix(codecs.BOM_UTF8)
        )
    raise build_field_error({"file": "This file is not a JSON object. Check its kind."})
