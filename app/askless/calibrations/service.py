"""Creating, reading and cancelling calibrations."""

from dataclasses import dataclass
from threading import Lock
from typing import Any

from cachetools import LRUCache, cached
from sqlalchemy import select

from askless.audit.service import record_audit_entry
from askless.calibrations.errors import (
    CalibrationNotFoundError,
    CalibrationNotReadyError,
    InstrumentMismatchError,
)
from askless.calibrations.names import reject_used_calibration_name
from askless.calibrations.outcomes import validate_outcome_column
from askless.calibrations.schemas import (
    CalibrationSummary,
    CalibrationView,
    EngineView,
    NewCalibration,
)
from askless.calibrations.tables import calibrations
from askless.database.paging import AnyRow, Page, Paging, fetch_page
from askless.database.transaction import Transaction
from askless.datasets.service import get_dataset, get_instrument_or_empty
from askless.instruments.service import (
    create_instrument,
    get_instrument,
    reject_archived_instrument,
)
from askless.jobs import service as job_service
from askless_engines.config.request import CalibrationRequest
from askless_engines.core.errors import InputError
from askless_engines.registry import list_engine_choices
from askless_engines.report import Report
from askless_engines.runtime.calibration import Calibration, calibrate_fixed
from askless_engines.runtime.provenance import parse_estimate_performance, parse_performance
from askless_engines.runtime.validation import build_model_from_options, validate_request
from askless_engines.runtime.verdict import assess_calibration

_SUMMARY_QUERY = job_service.join_job_status(
    select(
        *calibrations.c["id", "name", "request", "provenance"],
        calibrations.c.instrument_id.label("instrument"),
        calibrations.c.dataset_id.label("dataset"),
        calibrations.c.document["performance"].label("performance"),
    )
)


@dataclass(frozen=True, slots=True)
class QueuedCalibration:
    """The inputs of a calibration's job."""

    request: CalibrationRequest
    instrument_id: str
    dataset_id: str | None


def create_calibration(tx: Transaction, new: NewCalibration) -> CalibrationView:
    """Queue a calibration, or store it at once if it has neither a dataset nor a model.

    Every check that needs no response rows runs here, so that it fails the request and not the job.
    """
    instrument = get_instrument_or_empty(tx, _resolve_instrument_id(tx, new))
    reject_archived_instrument(tx, instrument.id)
    reject_used_calibration_name(tx, new.name)
    if new.dataset is None and build_model_from_options(new.request, instrument) is None:
        return add_calibration(tx, calibrate_fixed(instrument, new.request), new.name)
    request = validate_request(new.request, instrument)
    if new.dataset is not None:
        validate_outcome_column(get_dataset(tx, new.dataset), new.target)
    calibration_id = job_service.enqueue_job(tx, "calibration")
    tx.insert(
        calibrations,
        id=calibration_id,
        name=new.name,
        instrument_id=instrument.id,
        dataset_id=new.dataset,
        request=request.model_dump(mode="json"),
    )
    record_audit_entry(tx, "calibration.create", calibration_id)
    return get_calibration(tx, calibration_id)


def switch_bound_method(tx: Transaction, calibration_id: str) -> CalibrationView:
    """Queue the same calibration under the other bound method of its `bound_comparison`."""
    calibration = load_calibration(tx, calibration_id)
    dataset_id = get_calibration_dataset_id(tx, calibration_id)
    if (comparison := calibration.bound_comparison) is None or dataset_id is None:
        raise InputError(
            "unsupported_stopping",
            "This calibration has no other `bound_method` to run on its dataset.",
        )
    fields = calibration.request.model_dump()
    fields["stopping"]["bound_method"] = comparison.other_method
    if comparison.other_engine != calibration.request.engine:
        fields |= {"engine": comparison.other_engine, "options": {}}
    return create_calibration(tx, NewCalibration(**fields, dataset=dataset_id))


def add_calibration(
    tx: Transaction, calibration: Calibration, name: str | None = None
) -> CalibrationView:
    """Store a calibration that is already computed, with its instrument."""
    instrument = create_instrument(tx, calibration.instrument)
    calibration = calibration.model_copy(update={"instrument": instrument})
    reject_archived_instrument(tx, calibration.instrument.id)
    calibration_id = job_service.record_completed_job(tx, "calibration")
    document = calibration.model_dump(mode="json")
    tx.insert(
        calibrations,
        id=calibration_id,
        name=name,
        instrument_id=calibration.instrument.id,
        request=document["request"],
        document=document,
        provenance=calibration.provenance,
    )
    record_audit_entry(tx, "calibration.create", calibration_id)
    return get_calibration(tx, calibration_id)


def get_queued_calibration(tx: Transaction, calibration_id: str) -> QueuedCalibration:
    row = tx.execute(select(calibrations).filter_by(id=calibration_id)).one()
    request = CalibrationRequest.model_validate(row.request)
    return QueuedCalibration(request, row.instrument_id, row.dataset_id)


def store_calibration_result(
    tx: Transaction, calibration_id: str, document: dict[str, Any]
) -> None:
    """Store a job's `Calibration`, already dumped as JSON so that the transaction is short."""
    # The request is stored again because fitting can add to `always_ask`, and resolves `auto`.
    update = calibrations.update().filter_by(id=calibration_id)
    tx.execute(update.values(document=document, request=document["request"]))


def get_calibration(tx: Transaction, calibration_id: str) -> CalibrationView:
    """Return a calibration's request and job status, and its results once it is ready."""
    row = _get_row(tx, calibration_id)
    fields = _flatten_row(row)
    items = get_instrument(tx, row.instrument).items
    fields["always_ask_wording"] = [
        item.describe() for item in items if item.id in fields["always_ask"]
    ]
    if row.document:
        fields |= {key: row.document[key] for key in ("notes", "rule", "model")}
        calibration = _parse_document(row)
        fields["verdict"] = assess_calibration(calibration)
        fields["engine_comparison"] = calibration.engine_comparison
        fields["bound_comparison"] = calibration.bound_comparison
    return CalibrationView(**fields)


def load_calibration(tx: Transaction, calibration_id: str) -> Calibration:
    """Return the stored calibration, or raise `CalibrationNotReadyError`."""
    row = _get_row(tx, calibration_id)
    if row.status != "ready":
        raise CalibrationNotReadyError(f"This calibration is {row.status}. Use one that is ready.")
    return _parse_document(row)


def get_calibration_dataset_id(tx: Transaction, calibration_id: str) -> str | None:
    """Return the id of the dataset that a calibration was fitted to, or None if there is none."""
    return tx.execute(select(calibrations.c.dataset_id).filter_by(id=calibration_id)).scalar()


def list_calibrations(tx: Transaction, paging: Paging) -> Page[CalibrationSummary]:
    return fetch_page(tx, _SUMMARY_QUERY, calibrations.c.id, paging, _build_summary)


def cancel_calibration(tx: Transaction, calibration_id: str) -> CalibrationView:
    job_service.cancel_job(tx, "calibration", _get_row(tx, calibration_id).id)
    return get_calibration(tx, calibration_id)


# A page requests each figure separately. A ready calibration never changes.
@cached(LRUCache[str, Report](4), key=lambda _tx, calibration_id: calibration_id, lock=Lock())
def build_calibration_report(tx: Transaction, calibration_id: str) -> Report:
    """Build a report from the stored calibration alone."""
    from askless_engines.calibration.report import describe

    return describe(load_calibration(tx, calibration_id))


def list_engines() -> list[EngineView]:
    """Return `auto`, and the built-in and plug-in engines."""
    return [
        EngineView(
            name=name,
            description=engine.description,
            predicts_outcomes=engine.predicts_outcomes,
            options=engine.options.model_json_schema(),
        )
        for name, engine in list_engine_choices().items()
    ]


def _resolve_instrument_id(tx: Transaction, new: NewCalibration) -> str | None:
    """Return the id of the dataset's instrument, or the requested id if there is no dataset."""
    if new.dataset is None:
        return new.instrument
    instrument_id = get_dataset(tx, new.dataset).instrument
    if new.instrument not in (None, instrument_id):
        raise InstrumentMismatchError(
            f"`instrument` is {new.instrument!r}, but the dataset's is {instrument_id!r}. "
            "Omit `instrument`.",
        )
    return instrument_id


def _get_row(tx: Transaction, calibration_id: str) -> AnyRow:
    query = _SUMMARY_QUERY.add_columns(calibrations.c.document)
    row = tx.execute(query.where(calibrations.c.id == calibration_id)).first()
    if row is None:
        raise CalibrationNotFoundError(calibration_id)
    return row


def _parse_document(row: AnyRow) -> Calibration:
    return Calibration.model_validate(row.document | {"provenance": row.provenance})


def _build_summary(row: AnyRow) -> CalibrationSummary:
    return CalibrationSummary(**_flatten_row(row))


def _flatten_row(row: AnyRow) -> dict[str, Any]:
    """Return the row's columns together with the fields of its stored request.

    `performance` is null if the stored one is invalid, which release 0.1.0 did not check.
    """
    performance = parse_performance(row.performance) or parse_estimate_performance(row.performance)
    return {
        **row._asdict(),
        **row.request,
        "targets": row.request.get("targets") or [row.request["target"]],
        "performance": performance.model_dump(mode="json") if performance else None,
        "provenance": row.provenance if performance else None,
    }
