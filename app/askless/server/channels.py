"""The channels through which workers deliver the outbox."""

from typing import Any

from askless.fhir.write_back import WriteBackChannel
from askless.notifications.on_call import OnCallChannel
from askless.notifications.outbox import Channel
from askless.notifications.webhook_channel import WebhookChannel
from askless.schedules.mail import PatientMailChannel

CHANNELS: list[Channel[Any]] = [
    WebhookChannel(),
    WriteBackChannel(),
    OnCallChannel(),
    PatientMailChannel(),
]
