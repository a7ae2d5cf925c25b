import pytest

from tests.web.clients import create_form_client


@pytest.fixture
def forms(service):
    """A clinician's form client at the site `north`."""
    return create_form_client(service, "clinic", site="north")
