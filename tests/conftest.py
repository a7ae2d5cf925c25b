"""Fixtures that give each test a new service, on SQLite and on PostgreSQL."""

import asyncio
import gc
import os
import shutil
from contextlib import nullcontext
from types import SimpleNamespace
from unittest.mock import patch

import pytest
from structlog.testing import capture_logs

from askless.calibrations.loaded import get_loaded_calibration
from askless.calibrations.service import build_calibration_report
from askless.calibrations.wording import get_wording
from askless.core.settings import Settings
from askless.server.bootstrap import open_database
from tests.documented_errors import list_undocumented_errors
from tests.ehr.server import MockEhr, start_ehr_process
from tests.fork_server import fork_child_processes, import_all_modules
from tests.harness import run_service
from tests.mail_server import run_mail_server
from tests.postgres import POSTGRES_URL, create_postgres_database

DATABASES = ["sqlite", "postgresql"] if POSTGRES_URL else ["sqlite"]

# A developer's own settings must never point a test at a real database.
for name in Settings.model_fields:
    os.environ.pop(f"ASKLESS_{name.upper()}", None)
os.environ.setdefault("OMP_NUM_THREADS", "1")  # for child processes, as `askless` sets it


@pytest.fixture(autouse=True)
def captured_logs():
    """Capture logs: structlog's default renderer takes seconds to format a traceback."""
    with capture_logs():
        yield


@pytest.fixture(autouse=True, scope="session")
def fast_server_shutdown():
    """Shorten uvicorn's polling interval, which would add 150 ms to each test of a service."""
    namespace = vars(asyncio) | {"sleep": lambda seconds: asyncio.sleep(seconds / 5)}
    with patch("uvicorn.server.asyncio", SimpleNamespace(**namespace)):
        yield


@pytest.fixture(autouse=True, scope="session")
def fast_job_polling():
    """Shorten the time that a queued job waits for a worker in this process."""
    with patch("askless.server.worker.POLL_SECONDS", 0.05):
        yield


@pytest.fixture
def monkeypatch(monkeypatch):
    """Import every module first. One imported lazily during a patch would keep the patched name."""
    import_all_modules()
    return monkeypatch


@pytest.fixture(params=DATABASES)
def backend(request):
    """Return the database's name. Override it where the behaviour does not depend on it."""
    return request.param


@pytest.fixture
def mailbox():
    """Yield a mail server. The service of a test that uses it sends e-mail there."""
    with run_mail_server() as mailbox:
        yield mailbox


@pytest.fixture(scope="session")
def sqlite_template(tmp_path_factory):
    """Return the data directory of a database as the first start leaves it."""
    data_dir = tmp_path_factory.mktemp("template") / "data"
    open_database(Settings(data_dir=data_dir)).close()
    return data_dir


@pytest.fixture(scope="session")
def postgresql_template():
    """Yield the URL of a database as the first start leaves it."""
    with create_postgres_database() as url:
        open_database(Settings(database_url=url)).close()
        yield url


@pytest.fixture
def settings(backend, tmp_path, request):
    """Yield settings of an empty database. `@pytest.mark.settings(name=value)` overrides them.

    For a test that uses `service`, it is a copy of an initialized one, which is much faster.
    """
    overrides = {"data_dir": tmp_path / "data"}
    if "mailbox" in request.fixturenames:
        overrides |= request.getfixturevalue("mailbox").build_settings()
    for marker in reversed(list(request.node.iter_markers("settings"))):
        overrides |= marker.kwargs
    uses_service = "service" in request.fixturenames
    template = request.getfixturevalue(f"{backend}_template") if uses_service else None
    if backend == "sqlite":
        if template:
            shutil.copytree(template, overrides["data_dir"])
        yield Settings(**overrides)
    else:
        with create_postgres_database(template) as url:
            yield Settings(database_url=url, **overrides)


@pytest.fixture
def service(settings):
    """Yield a running service, then check that each error it sent is in the OpenAPI document."""
    # The built-in calibrations have the same ids in every copy of a template.
    for cache in (get_loaded_calibration.cache, get_wording.cache, build_calibration_report.cache):
        cache.clear()
    with run_service(settings) as service:
        yield service
    undocumented = list_undocumented_errors(service.app, service.error_replies)
    assert not undocumented, f"add these to their routes' @declare_errors: {undocumented}"


@pytest.fixture
def admin(service):
    return service.create_staff_client("admin")


@pytest.fixture
def clinic(service):
    return service.create_staff_client("clinic", site="north")


@pytest.fixture
def worker(service):
    with service.run_worker():
        yield


@pytest.fixture(scope="session")
def ehr_process():
    with start_ehr_process() as send_command:
        yield send_command


@pytest.fixture
def ehr(ehr_process):
    """Yield an empty EHR on a loopback port. `ehr.register(service)` connects the two."""
    with MockEhr(ehr_process) as ehr:
        yield ehr


def pytest_collection_finish():
    gc.freeze()  # otherwise each full collection traverses every imported module and test item


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """Fork child processes, in fixtures of every scope, unless the test is marked `spawn`."""
    with nullcontext() if item.get_closest_marker("spawn") else fork_child_processes():
        return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """Turn a skip into a failure in CI, where it would hide a check that never ran."""
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
    return report
