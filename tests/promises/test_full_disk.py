"""On a full disk, staff can still sign in and read open alerts, and operators can take a backup."""

import json
import resource
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import timedelta

import psutil
import pytest
from argon2 import PasswordHasher
from sqlalchemy import event, exc, select
from structlog.testing import capture_logs

from askless.auth.accounts import sign_in_limits
from askless.auth.accounts.schemas import AccountRequest
from askless.auth.accounts.service import (
    create_account,
    disable_account,
    enable_account,
    set_password,
)
from askless.auth.accounts.tables import sign_ins
from askless.core.clock import get_current_time
from askless.core.settings import Settings
from askless.database import health
from askless.database.database import Database
from askless.maintenance.backup import restore_backup
from askless.sessions.tables import alerts, sessions
from askless.web import cookies
from tests.clock import expire_sessions
from tests.commands import build_environment, run_askless, start_server
from tests.harness import ApiClient, assert_error_response, assert_success, wait_until
from tests.promises.helpers import create_api_key
from tests.web.clients import create_form_client, read_field, submit_form

PASSWORD = "correct horse battery"
only_on_sqlite = pytest.mark.parametrize("backend", ["sqlite"])


@contextmanager
def reject_writes(service):
    """Fail each of the server's data-changing statements, as a database with no disk space does."""
    engine = service.app.state.runtime.database.engine

    def raise_disk_full(_connection, _cursor, statement, *_):
        if statement.startswith(("INSERT", "UPDATE", "DELETE")) or "FOR NO KEY" in statement:
            raise exc.OperationalError(statement, None, OSError("disk full"))

    event.listen(engine, "before_cursor_execute", raise_disk_full)
    try:
        yield
    finally:
        event.remove(engine, "before_cursor_execute", raise_disk_full)


def create_clinician(database):
    with database.begin_write() as tx:
        account = create_account(tx, AccountRequest(username="ana", name="Ana", role="clinic"))
        set_password(tx, account.id, PasswordHasher().hash(PASSWORD))
    return account.id


def sign_in(browser, password=PASSWORD):
    return submit_form(browser, "/sign-in", username="ana", password=password)


def is_authenticated(browser):
    return {200: True, 303: False}[browser.get("/worklist").status_code]


def is_session_shown(response, session_id):
    """A trace does not repeat the session's id, but it lists the reason for review."""
    return response.is_success and (session_id in response.text or '["alert"]' in response.text)


def list_read_paths(session_id):
    """Return the paths that show a session: those of the API, and those of the pages."""
    api_paths = [
        "/v1/alerts",
        "/v1/sessions",
        f"/v1/sessions/{session_id}",
        f"/v1/sessions/{session_id}/trace",
        f"/fhir/QuestionnaireResponse/{session_id}",
        f"/fhir/Observation/{session_id}",
    ]
    return api_paths, ["/worklist", "/worklist/alerts", f"/sessions/{session_id}"]


def test_alerts_stay_readable_and_access_is_logged(service, admin):
    session_id = admin.complete_session(admin.start_session(subject="MRN-1"), phq9=2)["id"]
    browser = create_form_client(service, "clinic")
    api_paths, page_paths = list_read_paths(session_id)
    requests = [(admin.get, path) for path in api_paths] + [(browser.get, p) for p in page_paths]
    search_path = browser.submit("/subjects", subject="MRN-1").headers["Location"]
    requests.append((browser.get, search_path))
    with reject_writes(service):
        for send, path in requests:
            with capture_logs() as lines:
                response = send(path)
            assert is_session_shown(response, session_id), path
            (entry,) = (line for line in lines if line["event"] == "audit entry not stored")
            assert entry["resource"] == session_id
            assert entry["action"] in ("session.read", "session.list")
            assert entry["actor"] != "system"
            assert "MRN-1" not in repr(lines)
        assert_error_response(admin.post(f"/v1/sessions/{session_id}/review"), 503)


def test_session_past_its_expiry_reads_as_expired_and_is_stored_later(service, admin):
    def get_stored_status():
        with service.database.begin_read() as tx:
            return tx.execute(select(sessions.c.status)).scalar_one()

    session = admin.start_session()
    expire_sessions(service)
    with reject_writes(service):
        unsaved = admin.get_session(session)
        assert (
            create_form_client(service, "admin").get(f"/sessions/{session['id']}").status_code
            == 200
        )
    assert (unsaved["status"], unsaved["awaiting_review"]) == ("expired", True)
    assert get_stored_status() == "in_progress"
    assert admin.get_session(session) == unsaved
    assert get_stored_status() == "expired"
    assert admin.get_session(session) == unsaved


@pytest.mark.parametrize("is_active", [True, False])
def test_only_active_clinician_stays_signed_in(service, is_active):
    def backdate_activity(minutes):
        with service.database.begin_write() as tx:
            tx.execute(
                sign_ins.update().values(active_at=get_current_time() - timedelta(minutes=minutes))
            )

    browser = create_form_client(service, "clinic")
    with reject_writes(service):
        backdate_activity(29)
        if is_active:
            assert is_authenticated(browser)
        backdate_activity(31)
        assert is_authenticated(browser) == is_active


@pytest.mark.parametrize("signs_in_first", [True, False])
def test_clinician_can_sign_in_and_out(service, signs_in_first):
    create_clinician(service.database)
    browser, cookie_copy = service.create_client(), service.create_client()
    if signs_in_first:
        sign_in(browser)
    with reject_writes(service):
        if not signs_in_first:
            assert sign_in(browser).status_code == 303
        cookie_copy.cookies.set(cookies.SIGN_IN, browser.cookies[cookies.SIGN_IN])
        assert is_authenticated(cookie_copy)
        csrf = read_field(browser.get("/worklist"), "csrf")
        assert browser.post("/sign-out", data={"csrf": csrf}).status_code == 303
        assert not is_authenticated(cookie_copy)
    assert not is_authenticated(cookie_copy)


@pytest.mark.parametrize(
    "revoke",
    [
        lambda tx, account_id: set_password(tx, account_id, "another hash"),
        disable_account,
        lambda tx, account_id: (disable_account(tx, account_id), enable_account(tx, account_id)),
    ],
    ids=["password reset", "disabled", "disabled and enabled"],
)
def test_unsaved_sign_in_survives_recovery_but_not_revocation(service, revoke):
    account_id, browser = create_clinician(service.database), service.create_client()
    with reject_writes(service):
        sign_in(browser)
    assert is_authenticated(browser)
    with service.database.begin_write() as tx:
        revoke(tx, account_id)
    assert not is_authenticated(browser)


@pytest.mark.settings(sign_in_idle_minutes=1e-6)
def test_unsaved_sign_in_has_idle_timeout(service):
    create_clinician(service.database)
    browser = service.create_client()
    with reject_writes(service):
        assert sign_in(browser).status_code == 303
        assert not is_authenticated(browser)


def test_password_guesses_stay_limited(service):
    create_clinician(service.database)
    browser, limit = service.create_client(), sign_in_limits.PER_USERNAME_AT_ADDRESS
    with reject_writes(service):
        assert sign_in(browser, "wrong").status_code == 403
        assert sign_in(browser).status_code == 303
        assert [sign_in(browser, "wrong").status_code for _ in range(limit)] == [403] * limit
        assert sign_in(browser).status_code == 429


def test_concurrent_readiness_probes_share_one_write(service, monkeypatch):
    monkeypatch.setattr(health, "PROBE_INTERVAL_SECONDS", 3_600)
    commits, client = [], service.create_client()
    event.listen(service.app.state.runtime.database.engine, "commit", commits.append)
    with ThreadPoolExecutor(8) as pool:
        assert {reply.status_code for reply in pool.map(client.get, ["/readyz"] * 50)} == {200}
    assert len(commits) == 1


def test_readiness_fails_and_recovers(service):
    client = service.create_client()
    with reject_writes(service):
        assert_error_response(client.get("/readyz"), 503, "database_unavailable")
        assert_success(client.get("/healthz"))
    wait_until(lambda: client.get("/readyz").is_success)


def limit_file_size(process, byte_count):
    process.rlimit(resource.RLIMIT_FSIZE, (byte_count, resource.RLIM_INFINITY))


@only_on_sqlite
def test_real_server_that_cannot_write_shows_alerts_and_is_not_ready(settings, database):
    create_clinician(database)
    with (
        start_server(settings, "--no-worker", log=subprocess.DEVNULL) as (url, server),
        ApiClient(url, create_api_key(database)) as admin,
        ApiClient(url) as browser,
    ):
        session_id = admin.complete_session(admin.start_session(), phq9=2)["id"]
        limit_file_size(psutil.Process(server.pid), 0)
        assert admin.get("/readyz").status_code == 503
        assert sign_in(browser).status_code == 303
        for client, paths in zip((admin, browser), list_read_paths(session_id), strict=True):
            assert [
                path for path in paths if not is_session_shown(client.get(path), session_id)
            ] == []
        limit_file_size(psutil.Process(server.pid), resource.RLIM_INFINITY)
        wait_until(lambda: admin.get("/readyz").is_success)


@only_on_sqlite
def test_backup_works_when_database_cannot_be_written(service, admin, tmp_path):
    """The write-ahead log is past the file size limit, and the new backup is within it."""
    admin.complete_session(admin.start_session(), phq9=2)
    with service.database.begin_write() as tx:
        tx.connection.exec_driver_sql("CREATE TABLE padding AS SELECT zeroblob(2000000)")
    path = tmp_path / "backup"
    result = run_askless(
        *("backup", path),
        settings=service.settings,
        preexec_fn=lambda: limit_file_size(psutil.Process(), 2**20),
    )
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stderr.splitlines()[-1])["action"] == "store.back_up"
    restored = Database(Settings(data_dir=tmp_path / "restored"))
    restore_backup(restored, path)
    with restored.begin_read() as tx:
        assert tx.execute(select(alerts.c.item)).scalars().all() == ["phq9"]


@only_on_sqlite
def test_backup_opens_stopped_database_without_space_for_its_index(settings, database, tmp_path):
    database.close()
    program = """if True:
        import pathlib, resource, sys
        from askless.maintenance import backup
        from askless.core.settings import Settings

        resource.setrlimit(resource.RLIMIT_FSIZE, (100, resource.RLIM_INFINITY))
        store = backup.open_backup_source(Settings())
        with store.begin_read() as tx:
            print(tx.connection.exec_driver_sql("PRAGMA locking_mode").scalar())
        resource.setrlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        backup.create_backup(store, pathlib.Path(sys.argv[1]))
    """
    command = [sys.executable, "-c", program, tmp_path / "backup"]
    assert (
        subprocess.check_output(command, env=build_environment(settings), text=True)
        == "exclusive\n"
    )
    assert (
        restore_backup(Database(Settings(data_dir=tmp_path / "restored")), tmp_path / "backup") > 0
    )
