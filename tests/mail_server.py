"""An SMTP server on a loopback port, which keeps the messages that it accepts."""

import re
import socket
from contextlib import contextmanager
from email import message_from_bytes, policy

from aiosmtpd.controller import Controller

SENDER = "askless@clinic.example"
PUBLIC_URL = "http://askless.example"


class Mailbox:
    def __init__(self):
        self.port = None
        self.messages = []
        self.recipients = []
        self.refusals = {}  # the reply to RCPT, by address

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address not in self.refusals:
            envelope.rcpt_tos.append(address)
        return self.refusals.get(address, "250 OK")

    async def handle_DATA(self, server, session, envelope):
        self.recipients += envelope.rcpt_tos
        self.messages.append(message_from_bytes(envelope.content, policy=policy.default))
        return "250 OK"

    def build_settings(self):
        """Return the settings that send e-mail here."""
        return {
            "smtp_host": "127.0.0.1",
            "smtp_port": self.port,
            "smtp_security": "none",
            "smtp_from": SENDER,
            "public_url": PUBLIC_URL,
        }


@contextmanager
def run_mail_server(**options):
    mailbox = Mailbox()
    with socket.create_server(("127.0.0.1", 0)) as probe:  # the controller cannot bind port 0
        mailbox.port = probe.getsockname()[1]
    controller = Controller(mailbox, "127.0.0.1", mailbox.port, ready_timeout=120, **options)
    controller.start()
    try:
        yield mailbox
    finally:
        controller.stop()


def list_link_paths(message):
    return re.findall(rf"{PUBLIC_URL}(\S+)", message.get_content())
