"""The registered EHRs: those in `ASKLESS_EHRS`, and those that were added in the console."""

from sqlalchemy import select

from askless.audit.service import list_changes, record_audit_entry
from askless.core.ehrs import Ehr, normalize_base_url
from askless.database.transaction import Transaction
from askless.ehr.errors import EhrExistsError, EhrNotFoundError, EhrReadOnlyError
from askless.ehr.tables import ehrs
from askless.notifications.outbox import retry_notifications
from askless.notifications.urls import validate_url
from askless.sites.service import get_site

CHANNEL_NAME = "ehr"  # in the outbox

_SELECT_EHRS = select(ehrs).order_by(ehrs.c.name)


def list_ehrs(tx: Transaction) -> list[Ehr]:
    """Return every EHR. One in the settings hides a stored one with its name or base URL."""
    configured = tx.settings.ehrs
    stored = (Ehr(**row._asdict()) for row in tx.execute(_SELECT_EHRS))
    return [*configured, *(ehr for ehr in stored if not any(map(ehr.conflicts_with, configured)))]


def get_ehr(tx: Transaction, name: str) -> Ehr:
    ehr = next((ehr for ehr in list_ehrs(tx) if ehr.name == name), None)
    if ehr is None:
        raise EhrNotFoundError(name)
    return ehr


def find_ehr_by_url(tx: Transaction, base_url: str, site: str | None = None) -> Ehr | None:
    """Return the EHR with an untrusted `base_url`, if it belongs to `site` or that is None."""
    try:
        base_url = normalize_base_url(base_url)
    except ValueError:
        return None
    matches = (ehr for ehr in list_ehrs(tx) if ehr.base_url == base_url)
    return next((ehr for ehr in matches if site in (None, ehr.site)), None)


def create_ehr(tx: Transaction, ehr: Ehr) -> None:
    """Register an EHR. The operation is idempotent."""
    validate_url(ehr.base_url, tx.settings)
    get_site(tx, ehr.site)
    tx.acquire_advisory_lock("ehrs")
    if ehr in (registered := list_ehrs(tx)):
        return
    if any(map(ehr.conflicts_with, registered)) or not tx.insert_if_absent(ehrs, **vars(ehr)):
        raise EhrExistsError(
            f"An EHR with the name {ehr.name!r} or the base URL {ehr.base_url} is registered."
        )
    retry_site_writes(tx, ehr.site)
    record_audit_entry(tx, "ehr.create", ehr.name, base_url=ehr.base_url, site=ehr.site)


def update_ehr(tx: Transaction, ehr: Ehr) -> None:
    """Change a registration, and make its pending writes due now."""
    stored = _get_stored_ehr(tx, ehr.name)
    if (ehr.base_url, ehr.site) != (stored.base_url, stored.site):
        raise EhrReadOnlyError("`base_url` and `site` cannot change: sessions refer to them.")
    tx.execute(ehrs.update().filter_by(name=ehr.name).values(vars(ehr)))
    retry_site_writes(tx, ehr.site)
    if changes := list_changes(stored.model_dump(mode="json"), ehr.model_dump(mode="json")):
        record_audit_entry(tx, "ehr.change", ehr.name, **changes)


def remove_ehr(tx: Transaction, name: str) -> None:
    """Delete a registration. Its pending writes fail until it returns or they are discarded."""
    _get_stored_ehr(tx, name)
    tx.execute(ehrs.delete().filter_by(name=name))
    record_audit_entry(tx, "ehr.remove", name)


def _get_stored_ehr(tx: Transaction, name: str) -> Ehr:
    ehr = get_ehr(tx, name)
    if ehr in tx.settings.ehrs:
        raise EhrReadOnlyError(f"EHR {name!r} is set in ASKLESS_EHRS. Change it there.")
    return ehr


def retry_site_writes(tx: Transaction, site: str) -> None:
    """Make the pending writes due. Two attempts at once could create a resource twice."""
    retry_notifications(tx, CHANNEL_NAME, site, includes_claimed=False)
