"""Creating and reading studies, and publishing their recommendations."""

from itertools import product
from typing import Any

from sqlalchemy import select

from askless.audit.service import record_audit_entry
from askless.calibrations.outcomes import reject_missing_outcome_codes
from askless.calibrations.schemas import CalibrationView, NewCalibration
from askless.calibrations.service import create_calibration, load_calibration
from askless.database.paging import AnyRow, Page, Paging, fetch_page
from askless.database.transaction import Transaction
from askless.datasets.service import get_dataset, get_instrument_or_empty
from askless.instruments.service import create_instrument
from askless.jobs import service as job_service
from askless.screeners.publishing import (
    publish_when_ready,
    require_bounds_met,
    require_self_harm_alerts,
)
from askless.studies.data_leakage import mark_in_sample, require_disjoint_datasets
from askless.studies.errors import NothingToPublishError, StudyNotFoundError, StudyNotReadyError
from askless.studies.schemas import Adoption, NewStudy, StudySummary, StudyView
from askless.studies.tables import studies
from askless_engines.report import Report
from askless_engines.studies.results import Recommendation

_OUTDATED_RATES_WARNING = (
    "Run this study again: the accuracy, specificity and kappa below count non-cases who got no "
    "result as right, so they are too high."
)
_SUMMARY_QUERY = job_service.join_job_status(
    select(
        *studies.c["id", "options"],
        studies.c.options["kind"].as_string().label("kind"),
        studies.c.dataset_id.label("dataset"),
        studies.c.validation_dataset_id.label("validation_dataset"),
        studies.c.calibration_id.label("calibration"),
    )
)


def create_study(tx: Transaction, request: NewStudy) -> StudyView:
    """Check the datasets and calibration that `request` names, and enqueue the study."""
    options = request.model_dump(mode="json", exclude_unset=True) | {"kind": request.kind}
    dataset_id = options.pop("dataset")
    validation_id = options.pop("validation_dataset", None)
    calibration_id = options.pop("calibration", None)
    datasets = [get_dataset(tx, each) for each in (dataset_id, validation_id) if each]
    if validation_id:
        require_disjoint_datasets(tx, dataset_id, validation_id)
    requests = [options]
    if calibration_id:
        requests.append(load_calibration(tx, calibration_id).request.model_dump())
    for dataset, each in product(datasets, requests):
        reject_missing_outcome_codes(dataset, each)
    study_id = job_service.enqueue_job(tx, "study")
    tx.insert(
        studies,
        id=study_id,
        dataset_id=dataset_id,
        validation_dataset_id=validation_id,
        calibration_id=calibration_id,
        options=options,
    )
    record_audit_entry(tx, "study.create", study_id)
    return get_study(tx, study_id)


def get_study(tx: Transaction, study_id: str) -> StudyView:
    """Return a study's request and job status, and its results once it is ready."""
    row = _get_row(tx, study_id)
    if not row.report:
        return StudyView(**row._asdict())
    report = _read_report(tx, row)
    return StudyView(
        **row._asdict(),
        verdict=report.get("verdict"),
        result=report["result"],
        summary=report["summary"],
        tables=list(report["tables"]),
        figures=list(report["figures"]),
    )


def get_study_report(tx: Transaction, study_id: str) -> Report:
    """Return the full report, or raise `StudyNotReadyError`."""
    row = _get_ready_row(tx, study_id)
    return Report.model_validate(_read_report(tx, row))


def list_studies(tx: Transaction, paging: Paging) -> Page[StudySummary]:
    """Return a page of studies, without their reports."""
    return fetch_page(
        tx, _SUMMARY_QUERY, studies.c.id, paging, lambda row: StudySummary(**row._asdict())
    )


def cancel_study(tx: Transaction, study_id: str) -> StudyView:
    """Cancel a study that is queued or running."""
    job_service.cancel_job(tx, "study", _get_row(tx, study_id).id)
    return get_study(tx, study_id)


def get_recommendation(tx: Transaction, study_id: str) -> Recommendation:
    """Return what a ready study recommends, or raise `NothingToPublishError`."""
    recommendation = _get_ready_row(tx, study_id).report["result"].get("recommendation")
    if not recommendation:
        raise NothingToPublishError(f"Study {study_id} has no `recommendation`.")
    return Recommendation.model_validate(recommendation)


def calibrate_recommendation(
    tx: Transaction, study_id: str, instrument_id: str | None = None
) -> CalibrationView:
    """Calibrate a study's recommendation. A short form needs no fitting, and is ready at once.

    Args:
        instrument_id: The id of a short form, in place of the one that the study suggests.
    """
    recommendation = get_recommendation(tx, study_id)
    fields, short_form = dict(recommendation.request), recommendation.instrument
    if short_form is None:
        dataset_id = _get_row(tx, study_id).dataset
        return create_calibration(tx, NewCalibration(**fields, dataset=dataset_id))
    instrument_id = instrument_id or short_form.id
    create_instrument(tx, short_form.model_copy(update={"id": instrument_id}))
    return create_calibration(tx, NewCalibration(**fields, instrument=instrument_id))


def publish_recommendation(tx: Transaction, study_id: str, request: Adoption) -> CalibrationView:
    """Calibrate a study's recommendation, and publish it as `request.screener` once it is ready."""
    calibration = calibrate_recommendation(tx, study_id, request.instrument_id)
    if not request.allow_skipped_alerts:
        # The dataset's instrument is checked, since a short form may have dropped the item.
        source_id = get_dataset(tx, _get_row(tx, study_id).dataset).instrument
        require_self_harm_alerts(get_instrument_or_empty(tx, source_id))
    # A short form's own calibration is exact. Only the study has its errors against the outcome.
    if (verdict := get_study(tx, study_id).verdict) and not request.accept_unmet_bounds:
        require_bounds_met(verdict)
    record_audit_entry(tx, "study.publish", study_id)
    publish_when_ready(tx, request.screener, calibration, request)
    return calibration


def _get_row(tx: Transaction, study_id: str) -> AnyRow:
    query = _SUMMARY_QUERY.add_columns(studies.c.report).where(studies.c.id == study_id)
    row = tx.execute(query).first()
    if row is None:
        raise StudyNotFoundError(study_id)
    return row


def _get_ready_row(tx: Transaction, study_id: str) -> AnyRow:
    row = _get_row(tx, study_id)
    if row.status != "ready":
        raise StudyNotReadyError(f"This study is {row.status}. Use one that is ready.")
    return row


def _read_report(tx: Transaction, row: AnyRow) -> dict[str, Any]:
    """Return the stored report of a finished study as JSON, with any data leakage marked."""
    report: dict[str, Any] = row.report
    if row.kind == "simulation":
        return mark_in_sample(tx, _mark_outdated_rates(report), row.calibration, row.dataset)
    return report


def _mark_outdated_rates(report: dict[str, Any]) -> dict[str, Any]:
    """Add a warning to a simulation of release 0.1.0 that had undetermined sessions."""
    result = report["result"]
    if "undetermined_rate" in result or not any(result.get("undetermined", {}).values()):
        return report
    return report | {"summary": [_OUTDATED_RATES_WARNING, *report["summary"]]}
