"""Publishing and retiring screeners, and the checks that a publication must pass."""

from dataclasses import replace

from askless.audit.service import record_audit_entry
from askless.calibrations.loaded import get_loaded_calibration
from askless.calibrations.schemas import CalibrationSummary
from askless.core.caller import Caller
from askless.core.clock import generate_id, get_current_time
from askless.core.errors import ServiceError
from askless.database.names import reject_case_conflict
from askless.database.transaction import Transaction
from askless.instruments.self_harm import find_unalerted_self_harm_items
from askless.screeners import pending
from askless.screeners.errors import SkipsAlertingItemsError, UnmetBoundsError
from askless.screeners.schemas import Publication, PublicationOptions, ScreenerView
from askless.screeners.service import get_screener, get_screener_row
from askless.screeners.tables import publications, screeners
from askless_engines.data.instrument import Instrument
from askless_engines.runtime.calibration import Calibration, find_skippable_alerts
from askless_engines.runtime.verdict import Verdict, assess_calibration


def check_publication(tx: Transaction, publication: Publication) -> Verdict:
    """Return the calibration's verdict, or raise the reason why it cannot be published.

    This loads the calibration into the cache. A route calls it first, so that its write is short.
    """
    calibration = get_loaded_calibration(tx, publication.calibration)
    calibration.compute_step({})  # a calibration that cannot run fails here, not in a session
    if not publication.allow_skipped_alerts:
        _require_alerts_asked(calibration.calibration)
        require_self_harm_alerts(calibration.instrument)
    verdict = assess_calibration(calibration.calibration)
    if not publication.accept_unmet_bounds:
        require_bounds_met(verdict)
    return verdict


def publish_screener(tx: Transaction, name: str, publication: Publication) -> ScreenerView:
    """Point the screener `name` at a calibration, and restore it if it was retired.

    Sessions in progress keep their own calibration. Every check precedes the first write.
    """
    verdict = check_publication(tx, publication)
    _claim_screener(tx, name)
    _set_screener_calibration(tx, name, publication.calibration)
    if publication.full_form_share is not None:
        update = screeners.update().filter_by(name=name)
        tx.execute(update.values(full_form_share=publication.full_form_share))
    details = publication.model_dump(exclude_defaults=True)
    record_audit_entry(tx, "screener.publish", name, **details, verdict=verdict.status)
    return get_screener(tx, name)


def publish_when_ready(
    tx: Transaction, name: str, calibration: CalibrationSummary, options: PublicationOptions
) -> None:
    """Publish a calibration that this transaction created, now or when its job completes."""
    if calibration.status == "ready":
        publish_screener(tx, name, _build_publication(calibration.id, options))
    else:
        _claim_screener(tx, name)
        pending.add_pending_publication(tx, name, calibration.id, options)


def complete_pending_publication(
    tx: Transaction, calibration_id: str, calibration: Calibration
) -> None:
    """Publish a calibration that has become ready, as the author of the request that waits for it.

    A rejected publication keeps its cause, and does not fail the calibration.
    """
    pending.lock_publications(tx)
    row = pending.find_pending_row(tx, calibration_id)
    if row is None or row.outcome:
        return
    options = PublicationOptions(**row.options)
    if find_skippable_alerts(calibration):  # its author could not have known, so could not accept
        options = options.model_copy(update={"allow_skipped_alerts": False})
    author_tx = replace(tx, caller=Caller(row.author_id, row.author_name, "admin"))
    try:
        publish_screener(author_tx, row.screener, _build_publication(calibration_id, options))
    except ServiceError as error:
        pending.set_outcome(tx, calibration_id, "rejected", error.detail)
    else:
        pending.set_outcome(tx, calibration_id, "published")


def retire_screener(tx: Transaction, name: str) -> ScreenerView:
    """Stop a screener from starting sessions. Those in progress finish."""
    _claim_screener(tx, get_screener_row(tx, name).name)
    update = screeners.update().filter_by(name=name, retired_at=None)
    if tx.execute(update.values(retired_at=get_current_time())).rowcount:
        record_audit_entry(tx, "screener.retire", name)
    return get_screener(tx, name)


def require_self_harm_alerts(instrument: Instrument) -> None:
    """Reject an instrument in which an item about suicide or self-harm has no alert values."""
    if item_ids := find_unalerted_self_harm_items(instrument):
        raise SkipsAlertingItemsError(
            f"Instrument {instrument.id!r} asks about suicide or self-harm in "
            f"{instrument.describe_items(item_ids)}, but no answer there raises an alert. "
            "Calibrate a version that has `alert_values`, or set `allow_skipped_alerts`.",
        )


def _require_alerts_asked(calibration: Calibration) -> None:
    if item_ids := find_skippable_alerts(calibration):
        items = calibration.instrument.describe_items(item_ids)
        raise SkipsAlertingItemsError(
            f"This calibration can end without asking {items}, which can raise an alert. "
            "Calibrate with it in `always_ask`, or set `allow_skipped_alerts`.",
        )


def require_bounds_met(verdict: Verdict) -> None:
    """Raise `UnmetBoundsError` if `verdict` blocks publication."""
    if verdict.blocks_publication:
        raise UnmetBoundsError(
            f"{verdict.headline}. {verdict.summary} {verdict.next_step} "
            "To publish it anyway, set `accept_unmet_bounds`."
        )


def _claim_screener(tx: Transaction, name: str) -> None:
    """Make this transaction the latest decision about the screener `name`."""
    pending.lock_publications(tx)
    reject_case_conflict(tx, "screener", screeners.c.name, name)
    pending.supersede_pending_publications(tx, name)


def _set_screener_calibration(tx: Transaction, name: str, calibration_id: str) -> None:
    """Create or update the screener, and add to its history unless nothing changes."""
    target = {"calibration_id": calibration_id, "published_at": get_current_time()}
    is_new = tx.insert_if_absent(screeners, name=name, full_form_share=0, **target)
    differs = (screeners.c.calibration_id != calibration_id) | screeners.c.retired_at.is_not(None)
    update = screeners.update().where(screeners.c.name == name, differs)
    if is_new or tx.execute(update.values(retired_at=None, **target)).rowcount:
        tx.insert(
            publications, id=generate_id(), screener=name, published_by=tx.caller.name, **target
        )


def _build_publication(calibration_id: str, options: PublicationOptions) -> Publication:
    fields = options.model_dump(include=set(PublicationOptions.model_fields))
    return Publication(calibration=calibration_id, **fields)
