"""The outbox's channel that writes sessions to their patients' EHRs.

A notification only says that a session has changed. Each attempt sends the difference between the
session as it is then and what was written. Only the oldest pending notification of a response is
attempted, so an older state can never overwrite a newer one.
"""

from contextlib import suppress
from dataclasses import dataclass, field

import anyio

from askless.audit.service import record_audit_entry
from askless.core.ehrs import Ehr
from askless.core.settings import Settings
from askless.database.transaction import Transaction
from askless.ehr.client import open_ehr_client
from askless.ehr.records import (
    WrittenResource,
    WrittenResources,
    load_written_resources,
    save_written_resources,
)
from askless.ehr.service import CHANNEL_NAME, find_ehr_by_url
from askless.ehr.signing import SigningKey, get_signing_key
from askless.ehr.writer import ResourceWriter
from askless.fhir.attribution import is_ehr_patient
from askless.fhir.terminology import Json
from askless.fhir.write_plans import plan_writes
from askless.notifications.backlog import has_earlier_notification
from askless.notifications.outbox import Channel, Claim, DeliveryResult
from askless.oauth.errors import UpstreamError
from askless.sessions.errors import SessionNotFoundError
from askless.sessions.replacements import list_version_ids, open_latest_version
from askless.sessions.storage import enqueue_write_back

ATTEMPT_TIMEOUT_SECONDS = 45  # within the outbox's claim. The next attempt resumes


@dataclass(frozen=True, slots=True)
class WriteRequest:
    ehr: Ehr
    key: SigningKey
    version_ids: list[str]  # the latest first
    changes: dict[str, Json] = field(repr=False)
    written: WrittenResources = field(repr=False)  # the attempt updates it


# A string says why the session cannot be written now.
Message = WriteRequest | str


class WriteBackChannel(Channel[Message]):
    name = CHANNEL_NAME

    def prepare_message(self, tx: Transaction, claim: Claim) -> Message | None:
        try:
            session = open_latest_version(tx, claim.session_id or "")
        except SessionNotFoundError:  # erased since the claim
            return None
        version_ids = list_version_ids(tx, session)
        if has_earlier_notification(tx, self.name, claim, version_ids):
            return None
        written = load_written_resources(tx, version_ids)
        if not (changes := plan_writes(tx, session, written)):
            return None
        ehr = find_ehr_by_url(tx, session.subject_system or "", session.site)
        if ehr is None or not ehr.write_back:
            return "The session's EHR is not registered, or its write-back is off."
        if not is_ehr_patient(session):
            return "The session's `subject` is not of the form Patient/ID."
        # If the worker dies, any of the changes may have reached the EHR.
        save_written_resources(tx, version_ids, _mark_unconfirmed(written, changes))
        return WriteRequest(ehr, get_signing_key(tx, ehr.algorithm), version_ids, changes, written)

    async def send_message(self, message: Message, settings: Settings) -> DeliveryResult:
        if isinstance(message, str):
            return DeliveryResult(message)
        try:
            with anyio.fail_after(ATTEMPT_TIMEOUT_SECONDS):
                await _send_changes(message, settings)
        except TimeoutError:
            return DeliveryResult(f"The write took longer than {ATTEMPT_TIMEOUT_SECONDS} seconds.")
        except UpstreamError as error:
            return DeliveryResult(error.detail, error.retry_after)
        return DeliveryResult()

    def record_result(self, tx: Transaction, message: Message, result: DeliveryResult) -> None:
        """Store the attempt's progress, and queue again if the session changed during it."""
        if isinstance(message, str):
            return
        with suppress(SessionNotFoundError):  # erased during the attempt
            session = open_latest_version(tx, message.version_ids[0])
            save_written_resources(tx, [session.id, *message.version_ids], message.written)
            if result.error is None:
                record_audit_entry(tx, "session.write_back", session.id, ehr=message.ehr.name)
                if plan_writes(tx, session, message.written):
                    enqueue_write_back(tx, session)


async def _send_changes(request: WriteRequest, settings: Settings) -> None:
    async with open_ehr_client(request.ehr, request.key, settings) as client:
        token = await client.fetch_backend_token(await client.fetch_configuration())
        writer = ResourceWriter(client, token.access_token, request.written)
        for reference, content in request.changes.items():
            await writer.write_resource(reference, content)


def _mark_unconfirmed(written: WrittenResources, changes: dict[str, Json]) -> WrittenResources:
    remote_ids = {reference: entry["remote_id"] for reference, entry in written.items()}
    return written | {
        reference: WrittenResource(
            content=content, remote_id=remote_ids.get(reference), is_confirmed=False
        )
        for reference, content in changes.items()
    }
