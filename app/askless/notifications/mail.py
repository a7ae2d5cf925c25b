"""E-mail: building a message, and one delivery attempt over SMTP."""

import ssl
from dataclasses import dataclass, field
from email.header import Header
from email.mime.text import MIMEText
from email.utils import format_datetime
from functools import cache
from typing import TypeVar

import aiosmtplib
import anyio

from askless.core.clock import get_current_time
from askless.core.settings import Settings
from askless.notifications.outbox import Channel, DeliveryResult

DELIVERY_TIMEOUT_SECONDS = 30
_MAILBOX_ERROR_CODES = (550, 551, 553)  # RFC 5321, section 4.2.3
_BAD_ADDRESS_STATUS_PREFIX = "5.1."  # RFC 3463, section 3.2


@dataclass(frozen=True, slots=True)
class Mail:
    notification_id: str
    recipient: str = field(repr=False)
    title: str
    body: str = field(repr=False)
    unsubscribe_url: str | None = field(default=None, repr=False)


MailMessage = TypeVar("MailMessage", bound=Mail)


class MailChannel(Channel[MailMessage]):
    """The base of the channels that send e-mail."""

    async def send_message(self, message: MailMessage, settings: Settings) -> DeliveryResult:
        """Send `message`. An error holds no text of the server's, which may quote an address."""
        if not settings.smtp_host:
            return DeliveryResult("ASKLESS_SMTP_HOST is not set for the worker.")
        try:
            with anyio.fail_after(DELIVERY_TIMEOUT_SECONDS):
                await _submit_mail(message, settings)
        except TimeoutError:
            return DeliveryResult(
                f"The mail server did not respond within {DELIVERY_TIMEOUT_SECONDS} seconds."
            )
        except aiosmtplib.SMTPRecipientsRefused as error:
            return _describe_rejection(error.recipients[0])
        except aiosmtplib.SMTPResponseException as error:
            return DeliveryResult(f"The mail server answered {error.code}.")
        except Exception as error:
            return DeliveryResult(f"The mail server could not be used ({type(error).__name__}).")
        return DeliveryResult()


def get_link_base(settings: Settings) -> str:
    """Return the start of every link in an e-mail. A worker has no request to take it from."""
    return str(settings.public_url).rstrip("/")


def build_mime_message(mail: Mail, sender: str) -> MIMEText:
    """Return `mail` as plain text. Its Message-ID is the same for every attempt."""
    message = MIMEText(mail.body, "plain", "utf-8")
    # Encoding keeps a title that contains `=?` from being decoded as an RFC 2047 encoded word.
    is_plain = mail.title.isascii() and mail.title.isprintable() and "=?" not in mail.title
    message["Subject"] = mail.title if is_plain else Header(mail.title, "utf-8").encode()
    message["From"], message["To"] = sender, mail.recipient
    message["Date"] = format_datetime(get_current_time())
    message["Message-ID"] = f"<{mail.notification_id}@{sender.rpartition('@')[2]}>"
    message["Auto-Submitted"] = "auto-generated"
    if mail.unsubscribe_url:  # RFC 8058
        message["List-Unsubscribe"] = f"<{mail.unsubscribe_url}>"
        message["List-Unsubscribe-Post"] = "List-Unsubscribe=One-Click"
    return message


async def _submit_mail(mail: Mail, settings: Settings) -> None:
    sender, password = str(settings.smtp_from), settings.smtp_password
    await aiosmtplib.send(
        build_mime_message(mail, sender).as_bytes(),
        sender=sender,
        recipients=[mail.recipient],
        hostname=settings.smtp_host,
        port=settings.smtp_port,
        username=settings.smtp_username,
        password=password.get_secret_value() if password else None,
        use_tls=settings.smtp_security == "tls",
        start_tls=settings.smtp_security == "starttls",
        tls_context=_load_tls_context(),
    )


def _describe_rejection(rejection: aiosmtplib.SMTPRecipientRefused) -> DeliveryResult:
    """Stop retrying only if the address is bad. A server that denies relaying also answers 550."""
    is_bad_address = rejection.code in _MAILBOX_ERROR_CODES and rejection.message.startswith(
        _BAD_ADDRESS_STATUS_PREFIX
    )
    error = f"The mail server refused the address with {rejection.code}."
    return DeliveryResult(error, is_permanent=is_bad_address)


@cache
def _load_tls_context() -> ssl.SSLContext:
    """Load the CA certificates once, because that blocks the event loop."""
    return ssl.create_default_context()
