"""Export and import of a calibration as one JSON file, for moving it between installations."""

from pydantic import ValidationError

from askless.audit.service import record_audit_entry
from askless.calibrations.schemas import CalibrationView
from askless.calibrations.service import add_calibration, load_calibration
from askless.context import Context
from askless.core.caller import Caller
from askless.core.errors import ServiceError
from askless.database.database import Database
from askless.database.transaction import Transaction
from askless.instruments.service import instrument_exists
from askless_engines.core.errors import InputError
from askless_engines.data.instrument import Instrument
from askless_engines.runtime.calibration import (
    Calibration,
    add_performance_digest,
    discard_stale_performance,
)
from askless_engines.runtime.performance import CalibrationPerformance
from askless_engines.runtime.provenance import parse_estimate_performance, validate_performance
from askless_engines.runtime.stepper import Stepper
from askless_engines.runtime.targets import get_runtime_strategy
from askless_engines.runtime.validation import format_error, validate_request

# An unknown field's name comes from the file, and can have any length.
_MAX_CAUSE_LENGTH = 200


class InvalidCalibrationError(ServiceError):
    """The calibration is damaged, or in an unknown format."""

    status = 422
    code = "invalid_calibration"


async def export_calibration(context: Context, calibration_id: str) -> Calibration:
    """Return a ready calibration, and record the export in the audit log."""
    calibration = await context.read(load_calibration, calibration_id)
    await context.write(record_audit_entry, "calibration.export", calibration_id)
    # Release 0.1.0 stored no digest, but what it measured is of this model and rule.
    is_measured = calibration.provenance == "measured"
    return add_performance_digest(calibration) if is_measured else calibration


def import_calibration(
    database: Database, caller: Caller, content: bytes, instrument_id: str | None = None
) -> CalibrationView:
    """Validate and store an exported calibration.

    Call it outside the serving process, which a large or malformed file would block.

    Args:
        instrument_id: A new id for its instrument, for when a different one already has that id.
    """
    calibration = _parse_calibration(content)
    Stepper(calibration)  # It must fail at import, and not in a session.
    _validate_performance(calibration)
    calibration = discard_stale_performance(calibration)
    _validate_report(calibration)
    with database.begin_write(caller) as tx:
        updates = {
            "instrument": _assign_instrument_ids(tx, calibration.instrument, instrument_id),
            "request": validate_request(calibration.request, calibration.instrument),
            "provenance": "imported" if calibration.performance_digest else "unverified",
        }
        return add_calibration(tx, calibration.model_copy(update=updates))


def _parse_calibration(content: bytes) -> Calibration:
    try:
        return Calibration.model_validate_json(content)
    except ValidationError as error:
        cause = format_error(error)[:_MAX_CAUSE_LENGTH]
        raise InvalidCalibrationError(
            f"This is not a calibration that this version of Askless exports ({cause}). "
            "Export it again.",
        ) from None


def _validate_performance(calibration: Calibration) -> None:
    is_estimate = not get_runtime_strategy(calibration.request.target).classifies
    if not calibration.performance or (
        is_estimate and parse_estimate_performance(calibration.performance)
    ):
        return
    try:
        validate_performance(CalibrationPerformance.model_validate(calibration.performance))
    except ValueError as error:
        cause = format_error(error)[:_MAX_CAUSE_LENGTH]
        raise InvalidCalibrationError(
            f"This calibration's `performance` is invalid ({cause}). Export it again."
        ) from None


def _validate_report(calibration: Calibration) -> None:
    """Build its report, so that it fails at import and not in a page."""
    from askless_engines.calibration.report import describe

    try:
        describe(calibration)
    except InputError:
        raise
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise InvalidCalibrationError(
            "No report can be built from this calibration's `performance` and `model`. "
            "Export it again.",
        ) from error


def _assign_instrument_ids(
    tx: Transaction, instrument: Instrument, instrument_id: str | None
) -> Instrument:
    """Return `instrument` under `instrument_id`, with `replaces` cleared if it is unknown here."""
    replaces = instrument.replaces
    if replaces and not instrument_exists(tx, replaces):
        replaces = None
    updates = {"id": instrument_id or instrument.id, "replaces": replaces}
    return instrument.model_copy(update=updates)
