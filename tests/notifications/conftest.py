import pytest

from tests.notifications.helpers import set_webhook
from tests.webhook_receiver import run_receiver


@pytest.fixture
def listener():
    with run_receiver() as server:
        yield server


@pytest.fixture
def receiver(listener, admin, clinic):
    """The listener, registered as the webhook of the site `north`."""
    listener.secret = set_webhook(admin, listener.url)["secret"]
    return listener
