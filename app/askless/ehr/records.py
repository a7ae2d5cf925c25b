"""The queue of writes to EHRs, and the record of what each session has in its EHR."""

from collections.abc import Sequence
from typing import Any, TypedDict

from sqlalchemy import select

from askless.audit.service import record_audit_entry
from askless.database.transaction import Transaction
from askless.ehr.service import CHANNEL_NAME, find_ehr_by_url, list_ehrs, retry_site_writes
from askless.ehr.tables import ehr_records
from askless.notifications.backlog import delete_pending_notifications
from askless.notifications.outbox import insert_notification

EVENT_TYPE = "session.changed"


class WrittenResource(TypedDict):
    content: dict[str, Any]  # as last sent, with our own ids in its references
    remote_id: str | None  # None until the EHR has named it
    is_confirmed: bool  # false if it is unknown whether the EHR has `content`


WrittenResources = dict[str, WrittenResource]  # by our own reference, `TYPE/ID`


def enqueue_write(tx: Transaction, session_id: str, site: str, base_url: str) -> None:
    """Queue a write if the site's EHR at `base_url` takes them, or already holds the session.

    In the second case write-back may be off. The write then fails visibly, as the chart is stale.
    """
    ehr = find_ehr_by_url(tx, base_url, site)
    if (ehr and ehr.write_back) or tx.count_rows(ehr_records.c.session_id == session_id):
        data = {"session": session_id, "site": site}
        insert_notification(tx, CHANNEL_NAME, EVENT_TYPE, site, data, session_id)


def retry_writes(tx: Transaction) -> None:
    for site in {ehr.site for ehr in list_ehrs(tx)}:
        retry_site_writes(tx, site)


def discard_write(tx: Transaction, session_id: str) -> None:
    if delete_pending_notifications(tx, CHANNEL_NAME, session_id):
        record_audit_entry(tx, "session.discard_write", session_id)


def load_written_resources(tx: Transaction, session_ids: Sequence[str]) -> WrittenResources:
    """Return what was written for any of the sessions, oldest session first."""
    query = select(ehr_records.c.resources).where(ehr_records.c.session_id.in_(session_ids))
    records = tx.execute(query.order_by(ehr_records.c.session_id)).scalars()
    return {reference: each for record in records for reference, each in record.items()}


def save_written_resources(
    tx: Transaction, session_ids: Sequence[str], resources: WrittenResources
) -> None:
    """Replace the records of the sessions with one, which the first session owns."""
    tx.execute(ehr_records.delete().where(ehr_records.c.session_id.in_(session_ids)))
    if resources:
        tx.insert(ehr_records, session_id=session_ids[0], resources=resources)
