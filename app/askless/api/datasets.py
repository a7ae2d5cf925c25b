"""The REST routes of datasets: upload, preview and split."""

from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import Depends, File, Form, UploadFile
from pydantic import ValidationError

from askless.calibrations.errors import TARGET_CODES
from askless.core.fields import Line
from askless.database.paging import Page
from askless.datasets import ingestion, service, splitting
from askless.datasets.errors import READER_CODES, TooFewRowsError
from askless.datasets.reading.mapping import Mapping
from askless.datasets.reading.summary import Account
from askless.datasets.schemas import DatasetView, SplitRequest, SplitView, Upload
from askless.http.bodies import MAX_DOCUMENT_BYTES
from askless.http.declarations import declare_errors, describe_text_response
from askless.http.downloads import CsvResponse, build_download_headers
from askless.http.errors import build_validation_error
from askless.http.path_parameters import DatasetId
from askless.http.routing import Admin, PagingQuery, create_api_router
from askless.http.uploads import MAX_UPLOAD_BYTES, save_upload
from askless.instruments.errors import InstrumentArchivedError, InstrumentNotFoundError
from askless.jobs.errors import ResourceLimitError
from askless.screeners.sample import generate_sample_csv
from askless.tabular.errors import FILE_CODES
from askless_engines.data.instrument import Name

router = create_api_router("/v1/datasets", "Datasets")


async def _parse_upload_form(
    file: UploadFile,
    instrument: Annotated[
        Name | None, Form(description="Omitted for a plain table.", examples=["phq9"])
    ] = None,
    mapping: Annotated[
        UploadFile | str | None,
        File(description="JSON, or a file of it.", examples=['{"missing": [7, 9]}']),
    ] = None,
) -> AsyncIterator[Upload]:
    text = mapping if mapping is None or isinstance(mapping, str) else await mapping.read(2**20)
    try:
        parsed = Mapping.model_validate_json(text or "{}")
    except ValidationError as error:
        errors = ({**each, "loc": ("mapping", *each["loc"])} for each in error.errors())
        raise build_validation_error(errors) from error
    async with save_upload(file) as saved_file:
        yield Upload(saved_file, instrument, parsed)


UploadForm = Annotated[Upload, Depends(_parse_upload_form, scope="function")]


@router.post("", status_code=201, max_body_size=MAX_UPLOAD_BYTES)
@declare_errors(
    InstrumentNotFoundError, InstrumentArchivedError, READER_CODES, FILE_CODES, ResourceLimitError
)
async def create_dataset(
    context: Admin, upload: UploadForm, name: Annotated[Line | None, Form()] = None
) -> DatasetView:
    """Store only the file's items, and the mapping's `keep` and `respondent` columns."""
    return await context.offload(ingestion.store_upload, upload, name)


@router.post("/preview", max_body_size=MAX_UPLOAD_BYTES)
@declare_errors(
    InstrumentNotFoundError, InstrumentArchivedError, READER_CODES, FILE_CODES, ResourceLimitError
)
async def preview_dataset(context: Admin, upload: UploadForm) -> Account:
    """Return the import summary of an upload. Nothing is stored."""
    return await context.offload(ingestion.preview_upload, upload)


@router.get("")
async def list_datasets(context: Admin, paging: PagingQuery) -> Page[DatasetView]:
    return await context.read(service.list_datasets, paging)


@router.get("/{dataset_id}")
async def get_dataset(context: Admin, dataset_id: DatasetId) -> DatasetView:
    return await context.read(service.get_dataset, dataset_id)


@router.post("/{dataset_id}/split", status_code=201, max_body_size=MAX_DOCUMENT_BYTES)
@declare_errors(TooFewRowsError, InstrumentArchivedError, TARGET_CODES, ResourceLimitError)
async def split_dataset(
    context: Admin, dataset_id: DatasetId, request: SplitRequest = SplitRequest()
) -> SplitView:
    """Create two datasets by a stratified, seeded split. A respondent's rows stay in one part."""
    return await context.offload(splitting.split_dataset, dataset_id, request)


@router.get(
    "/sample/phq9.csv",
    response_class=CsvResponse,
    responses=describe_text_response("text/csv", "phq1,phq2,phq3,...\r\n0,0,1,...\r\n"),
)
@declare_errors(ResourceLimitError)
async def get_sample(context: Admin) -> CsvResponse:
    """Return synthetic PHQ-9 responses, drawn from the built-in model, for trying an upload."""
    text = await context.compute(generate_sample_csv)
    return CsvResponse(text, headers=build_download_headers("synthetic-phq9.csv"))
