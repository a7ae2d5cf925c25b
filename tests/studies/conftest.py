import pytest
from joblib import parallel_config


@pytest.fixture(autouse=True, scope="module")
def sequential_backend():
    """Run joblib tasks in this process, because starting workers would dominate the test time."""
    with parallel_config("sequential"):
        yield
