"""Alerts by e-mail, and the SMTP client."""

import ssl
from datetime import timedelta

import anyio
import pytest
import trustme
from aiosmtpd.smtp import AuthResult
from pydantic import ValidationError

from askless.core.settings import Settings
from askless.notifications import mail
from askless.notifications.dispatcher import deliver_site_notifications
from askless.notifications.on_call import OnCallChannel
from askless.sessions.reminders import enqueue_alert_reminders
from tests.harness import assert_error_response, assert_success, wait_until
from tests.mail_server import PUBLIC_URL, SENDER, list_link_paths, run_mail_server
from tests.notifications.helpers import shift_clock
from tests.web.clients import create_form_client

PATH = "/v1/sites/north/on-call"
NURSE, DOCTOR = "nurse@clinic.example", "o'doctor+alerts@clinic.example"


def set_addresses(admin, *addresses):
    return assert_success(admin.put(PATH, json={"addresses": addresses}))


def deliver_mail(service):
    for _ in range(2):  # a failure ends a run, and there are at most two addresses
        anyio.run(deliver_site_notifications, service.database, OnCallChannel(), "north")


def send_mail(mailbox, title="Title", **settings):
    message = mail.Mail("1", NURSE, title, "Body")
    settings = Settings(**mailbox.build_settings() | settings)
    return anyio.run(OnCallChannel().send_message, message, settings)


def test_alert_reaches_each_address_and_names_nobody(mailbox, admin, clinic, worker):
    assert set_addresses(admin, NURSE, DOCTOR, NURSE)["addresses"] == [NURSE, DOCTOR]
    clinic.complete_session(clinic.start_session(subject="MRN-4711"))
    session = clinic.complete_session(clinic.start_session(subject="MRN-4711"), phq9=2)
    wait_until(lambda: len(mailbox.messages) == 2)
    assert mailbox.recipients == [NURSE, DOCTOR]
    for message in mailbox.messages:
        assert message["Subject"] == "An alert needs attention at north"
        assert list_link_paths(message) == ["/worklist"]
        text = f"{message.items()} {message.get_content()}".lower()
        assert not [word for word in ("mrn-4711", "phq", "eligible", session["id"]) if word in text]
    assert assert_success(admin.get("/v1/notifications"))["items"] == []


def test_refused_address_is_reported_and_retried_alone(mailbox, service, admin, clinic):
    worklist = create_form_client(service, "clinic", site="north")
    set_addresses(admin, NURSE, DOCTOR)
    assert "delivery-" not in worklist.get("/worklist").text
    mailbox.refusals[NURSE] = f"550 5.1.1 No {NURSE}"
    clinic.complete_session(clinic.start_session(), phq9=1)
    deliver_mail(service)
    assert "delivery-mail_failing" in worklist.get("/worklist").text
    shift_clock(service, timedelta(hours=1))
    enqueue_alert_reminders(service.database)
    mailbox.refusals.clear()
    deliver_mail(service)
    assert mailbox.recipients == [DOCTOR, DOCTOR, NURSE]
    assert "still waiting" in mailbox.messages[1]["Subject"]
    assert "delivery-" not in worklist.get("/worklist").text


def test_removed_address_gets_no_pending_message(mailbox, service, admin, clinic):
    set_addresses(admin, NURSE, DOCTOR)
    clinic.complete_session(clinic.start_session(), phq9=1)
    set_addresses(admin, DOCTOR)
    deliver_mail(service)
    assert mailbox.recipients == [DOCTOR]


def test_console_saves_and_tests_addresses(mailbox, service, admin, clinic):
    forms = create_form_client(service, "admin")
    assert_error_response(admin.post(f"{PATH}/test"), 409, "no_on_call_address")
    for invalid in ("nurse", f"{NURSE}, {DOCTOR}", "N <n@x.example>", "=?utf-8?q?a?=@x.example"):
        assert (
            "Give an e-mail address" in forms.submit("/admin/email/north", addresses=invalid).text
        )
    forms.submit("/admin/email/north", addresses=f"{NURSE}\r\n")
    forms.submit("/admin/email/north/test")
    deliver_mail(service)
    assert mailbox.recipients == [NURSE]
    assert "Sent" in forms.get("/admin/email/north").text
    assert NURSE in forms.get("/admin/email").text


def test_addresses_require_smtp(admin, clinic):
    assert_error_response(admin.put(PATH, json={"addresses": [NURSE]}), 409, "mail_not_configured")
    assert set_addresses(admin)["addresses"] == []


@pytest.mark.parametrize(
    "title",
    ["=?utf-8?q?a=0ABcc:_x@y.example?=", "Clínica\u2028Bcc: x@y.example", "a\r\nBcc: x", "é" * 200],
)
def test_title_stays_text_in_header(title):
    with run_mail_server() as mailbox:
        assert send_mail(mailbox, title).error is None
    (message,) = mailbox.messages
    assert "".join(message["Subject"].split()) == "".join(title.split())
    assert (message["Bcc"], mailbox.recipients) == (None, [NURSE])


def test_starttls_is_required_and_verified(monkeypatch):
    authority, server_context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(server_context)
    login = {"smtp_security": "starttls", "smtp_username": "askless", "smtp_password": "right"}

    def authenticate(server, session, envelope, mechanism, credentials):
        return AuthResult(success=credentials.password == b"right", handled=False)

    with run_mail_server() as plain:
        assert send_mail(plain, **login).error
    options = {"tls_context": server_context, "authenticator": authenticate, "auth_required": True}
    with run_mail_server(**options) as mailbox:
        assert send_mail(mailbox, **login).error
        client_context = ssl.create_default_context()
        authority.configure_trust(client_context)
        monkeypatch.setattr(mail, "_load_tls_context", lambda: client_context)
        assert "535" in send_mail(mailbox, **login | {"smtp_password": "wrong"}).error
        assert send_mail(mailbox, **login).error is None
    assert (plain.recipients, mailbox.recipients) == ([], [NURSE])


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"smtp_from": None}, "ASKLESS_SMTP_FROM"),
        ({"public_url": None}, "ASKLESS_PUBLIC_URL"),
        ({"smtp_username": "a"}, "ASKLESS_SMTP_PASSWORD"),
        ({"smtp_username": "a", "smtp_password": "b", "smtp_security": "none"}, "SMTP_SECURITY"),
    ],
)
def test_incomplete_smtp_settings_are_rejected(changes, expected):
    with pytest.raises(ValidationError, match=expected):
        Settings(**{"smtp_host": "mail", "smtp_from": SENDER, "public_url": PUBLIC_URL} | changes)
