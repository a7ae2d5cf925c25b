import pytest

from askless.server.bootstrap import open_database
from tests.promises.cluster import create_temporary_cluster


@pytest.fixture
def database(settings):
    """An initialized database, for a test that starts its own server."""
    opened = open_database(settings)
    yield opened
    opened.close()


@pytest.fixture(scope="package")
def running_cluster():
    with create_temporary_cluster() as cluster:
        yield cluster


@pytest.fixture
def cluster(running_cluster):
    """A private PostgreSQL server, which the test may crash or suspend."""
    running_cluster.reset_database()
    return running_cluster
