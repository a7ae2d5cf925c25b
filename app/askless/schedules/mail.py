"""The e-mails to a patient: an assessment's link, one reminder, and the way to stop them.

A message names the site. It holds no subject, instrument, answer or result.
"""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from sqlalchemy import case, func, select

from askless.audit.service import record_audit_entries
from askless.core.clock import get_current_time
from askless.database.paging import AnyRow
from askless.database.transaction import Transaction
from askless.languages.service import get_translator
from askless.languages.translator import Translator
from askless.notifications.mail import Mail, MailChannel, get_link_base
from askless.notifications.outbox import Claim, DeliveryResult, insert_notification
from askless.schedules.tables import assessments, schedules
from askless.sessions.lifecycle import issue_additional_link
from askless.sites.service import get_site, get_time_zone

MailType = Literal["assessment.due", "assessment.reminder"]

_TITLE_KEYS = {"assessment.due": "mail_title", "assessment.reminder": "mail_reminder_title"}
_SELECT_ASSESSMENT = select(
    *assessments.c["id", "status", "session_ids", "closes_at"],
    *schedules.c["email", "language", "stop_code"],
    schedules.c.status.label("schedule_status"),
).join(schedules)


@dataclass(frozen=True, slots=True, kw_only=True)
class PatientMail(Mail):
    assessment_id: str


class Subscription(NamedTuple):
    translator: Translator
    is_stopped: bool


class PatientMailChannel(MailChannel[PatientMail]):
    """It is apart from the on-call channel, so that a backlog of links delays no alert."""

    name = "patient_mail"

    def prepare_message(self, tx: Transaction, claim: Claim) -> PatientMail | None:
        """Issue a token for this attempt, so that the outbox never stores one."""
        has_id = assessments.c.id == claim.event["data"]["assessment"]
        row = tx.execute(_SELECT_ASSESSMENT.where(has_id)).first()
        if row is None or row.status != "open":
            return None
        if not row.email or row.schedule_status != "active":
            is_unsent = has_id & (assessments.c.email_status == "queued")
            update = assessments.update().where(is_unsent).filter_by(status="open")
            tx.execute(update.values(email_status=None, task="send_link"))
            return None
        base_url = get_link_base(tx.settings)
        if (started := issue_additional_link(tx, row.session_ids, base_url)) is None:
            return None
        translate = get_translator(tx, row.language).translate
        site_title, stop_url = get_site(tx, claim.site).title, f"{base_url}/stop/{row.stop_code}"
        closes_at = row.closes_at.astimezone(get_time_zone(tx, claim.site))
        text = translate("mail_text", site=site_title, time=f"{closes_at:%Y-%m-%d %H:%M %Z}")
        return PatientMail(
            claim.notification_id,
            row.email,
            translate(_TITLE_KEYS[claim.event["type"]], site=site_title),
            f"{text}\n\n{started.url}\n\n{translate('mail_stop')}\n{stop_url}\n",
            stop_url,
            assessment_id=row.id,
        )

    def record_result(self, tx: Transaction, message: PatientMail, result: DeliveryResult) -> None:
        """Put a link that could not be sent on the worklist once, until a retry succeeds."""
        keeps_task = assessments.c.status != "open"
        if result.error:  # staff may have sent the link since the first failure
            keeps_task |= assessments.c.email_status == "failed"
        task = case((keeps_task, assessments.c.task), else_="send_link" if result.error else None)
        update = assessments.update().filter_by(id=message.assessment_id)
        tx.execute(update.values(email_status="failed" if result.error else "sent", task=task))


def enqueue_patient_mail(
    tx: Transaction, schedule: AnyRow, assessment_id: str, session_id: str, mail_type: MailType
) -> bool:
    """Queue an e-mail if the schedule has an address and a server is set, and say if it did."""
    if not (schedule.email and tx.settings.smtp_host):
        return False
    data = {"schedule": schedule.id, "assessment": assessment_id, "site": schedule.site}
    insert_notification(tx, PatientMailChannel.name, mail_type, schedule.site, data, session_id)
    return True


def find_subscription(tx: Transaction, stop_code: str) -> Subscription | None:
    row = tx.execute(select(schedules).filter_by(stop_code=stop_code)).first()
    return Subscription(get_translator(tx, row.language), row.email is None) if row else None


def stop_mail(tx: Transaction, stop_code: str) -> None:
    """Delete an address from all its subject's schedules. They go on, through the worklist."""
    row = tx.execute(select(schedules).filter_by(stop_code=stop_code)).first()
    if row is None or row.email is None:
        return
    names = ("search_key", "site", "subject", "subject_system")
    update = schedules.update().filter_by(**{name: getattr(row, name) for name in names})
    update = update.where(func.lower(schedules.c.email) == row.email.lower())
    update = update.values(email=None, email_stopped_at=get_current_time())
    stopped_ids = tx.execute(update.returning(schedules.c.id)).scalars().all()
    record_audit_entries(tx, "schedule.stop_email", stopped_ids)
