import pytest

from tests.reading.helpers import FileReader


@pytest.fixture
def reader(tmp_path):
    return FileReader(tmp_path)
