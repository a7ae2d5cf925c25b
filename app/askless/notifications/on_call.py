"""A site's on-call e-mail addresses, and the alerts that are sent to them.

A message has a link to the worklist. It names no subject, instrument, answer or result.
"""

from dataclasses import replace

from sqlalchemy import bindparam, select

from askless.audit.service import record_audit_entry
from askless.core.settings import Settings
from askless.database.transaction import Transaction
from askless.notifications.errors import MailNotConfiguredError, NoOnCallAddressError
from askless.notifications.mail import Mail, MailChannel, get_link_base
from askless.notifications.outbox import (
    IS_PENDING,
    MAIL_TEST_EVENT_TYPE,
    Claim,
    DeliveryResult,
    insert_notification,
    retry_notifications,
)
from askless.notifications.schemas import OnCallRequest, OnCallView
from askless.notifications.tables import notifications, on_call_addresses
from askless.sites.service import get_site

# The title and the first paragraph, by event type.
_TEXTS = {
    "alert.raised": (
        "An alert needs attention at {site}",
        "An alert was raised at {site}. Please sign in and acknowledge it now.",
    ),
    "alert.unacknowledged": (
        "An alert is still waiting at {site}",
        "Nobody has acknowledged an alert at {site}. Please sign in and acknowledge it now.",
    ),
    MAIL_TEST_EVENT_TYPE: (
        "Test of on-call e-mail at {site}",
        "This is a test. Alerts at {site} are sent to this address.",
    ),
}
_SELECT_ADDRESSES = (
    select(on_call_addresses.c.address)
    .where(on_call_addresses.c.site == bindparam("site"))
    .order_by(on_call_addresses.c.address)
)
_ADDRESS = notifications.c.event["data"]["address"].as_string()


class OnCallChannel(MailChannel[Mail]):
    name = "on_call"

    def prepare_message(self, tx: Transaction, claim: Claim) -> Mail | None:
        address = claim.event["data"]["address"]
        if address not in _list_addresses(tx, claim.site):
            return None
        site_title = get_site(tx, claim.site).title
        title, text = (each.format(site=site_title) for each in _TEXTS[claim.event["type"]])
        body = f"{text}\n\n{get_link_base(tx.settings)}/worklist\n"
        return Mail(claim.notification_id, address, title, body)

    async def send_message(self, message: Mail, settings: Settings) -> DeliveryResult:
        """Keep retrying a bad address too, so that the worklist reports it until it is removed."""
        return replace(await super().send_message(message, settings), is_permanent=False)


def get_on_call(tx: Transaction, site: str) -> OnCallView:
    get_site(tx, site)
    return OnCallView(site=site, addresses=_list_addresses(tx, site))


def set_on_call(tx: Transaction, site: str, request: OnCallRequest) -> OnCallView:
    """Replace the addresses of `site`, and make its pending messages due now."""
    get_site(tx, site)
    if request.addresses:
        require_mail(tx.settings)
    tx.acquire_advisory_lock(f"on call {site}")
    tx.execute(on_call_addresses.delete().filter_by(site=site))
    for address in set(request.addresses):
        tx.insert(on_call_addresses, site=site, address=address)
    delete = notifications.delete().filter_by(channel=OnCallChannel.name, site=site)
    tx.execute(delete.where(IS_PENDING, _ADDRESS.not_in(request.addresses)))
    retry_notifications(tx, OnCallChannel.name, site)
    record_audit_entry(tx, "site.set_on_call", site, addresses=len(set(request.addresses)))
    return get_on_call(tx, site)


def send_test_mail(tx: Transaction, site: str) -> None:
    """Queue a test message to each on-call address of `site`, for one attempt."""
    addresses = get_on_call(tx, site).addresses
    if not addresses:
        raise NoOnCallAddressError(f"The site {site!r} has no on-call address. Save one first.")
    for address in addresses:
        data = {"site": site, "address": address}
        insert_notification(tx, OnCallChannel.name, MAIL_TEST_EVENT_TYPE, site, data)
    record_audit_entry(tx, "site.test_on_call", site)


def enqueue_alert_mail(
    tx: Transaction, event_type: str, site: str, session_id: str, alert_id: str
) -> None:
    """Queue a message for each address, so that one that fails is retried alone.

    A reminder skips an address that still waits for a message of the session. Otherwise the end
    of an outage would deliver every reminder at once.
    """
    addresses = set(_list_addresses(tx, site))
    if addresses and event_type == "alert.unacknowledged":
        waiting = select(_ADDRESS).filter_by(channel=OnCallChannel.name, session_id=session_id)
        addresses -= set(tx.execute(waiting.where(IS_PENDING)).scalars())
    for address in sorted(addresses):
        data = {"session": session_id, "site": site, "alert": alert_id, "address": address}
        insert_notification(tx, OnCallChannel.name, event_type, site, data, session_id)


def require_mail(settings: Settings) -> None:
    if not settings.smtp_host:
        raise MailNotConfiguredError("Askless cannot send e-mail until ASKLESS_SMTP_HOST is set.")


def _list_addresses(tx: Transaction, site: str) -> list[str]:
    return list(tx.execute(_SELECT_ADDRESSES, {"site": site}).scalars())
