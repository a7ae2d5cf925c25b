"""Account setup, sign-in, sign_in_limits and password changes."""

import re
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from argon2 import PasswordHasher, profiles
from sqlalchemy import select
from typer.testing import CliRunner

from askless.auth.accounts import passwords, sign_in_limits
from askless.auth.accounts.links import create_setup_link
from askless.auth.accounts.setup import print_setup_instructions
from askless.auth.accounts.tables import account_links, accounts, sign_in_attempts, sign_ins
from askless.cli import app
from askless.core.clock import get_current_time
from askless.core.secrets import derive_csrf_token
from askless.web import cookies
from tests.harness import run_service
from tests.web.clients import read_field, submit_form

PASSWORD, OTHER_PASSWORD = "correct horse battery", "another long phrase"
CLINICIAN = {"role": "clinic", "site": "default"}


@pytest.fixture(autouse=True)
def fast_hasher(monkeypatch):
    monkeypatch.setattr(passwords, "_HASHER", PasswordHasher.from_parameters(profiles.CHEAPEST))


@pytest.fixture
def setup_link(service):
    with service.database.begin_write() as tx:
        return create_setup_link(tx).path


@pytest.fixture
def root_client(service, setup_link):
    """Return a client that is signed in as the first administrator, `root`."""
    client = service.create_client()
    assert submit_password(client, setup_link, name="Root", username="Root").status_code == 303
    return client


def submit_password(client, link, password=PASSWORD, **fields):
    return submit_form(client, link, **{"password": password, "repeated": password} | fields)


def sign_in(client, username="root", password=PASSWORD, path="/sign-in"):
    return submit_form(client, path, username=username, password=password)


def is_authenticated(client):
    return client.get("/worklist").status_code == 200


def invite_clinician(root_client, username="nurse"):
    page = submit_form(root_client, "/admin/people", name="Nurse", username=username, **CLINICIAN)
    return re.search(r"/welcome/[\w-]+", page.text)[0]


def get_account_path(service, username):
    with service.database.begin_read() as tx:
        account_id = tx.execute(select(accounts.c.id).filter_by(username=username)).scalar_one()
    return f"/admin/people/{account_id}"


def update_all_rows(service, table, **values):
    with service.database.begin_write() as tx:
        tx.execute(table.update().values(values))


def test_setup_link_survives_get_and_works_once(service, setup_link):
    scanner, client = service.create_client(), service.create_client()
    csrf = read_field(scanner.get(setup_link), "csrf")
    submit_password(client, setup_link, name="Root", username="root")
    assert client.get("/admin/people").status_code == 200
    fields = {
        "csrf": csrf,
        "name": "B",
        "username": "b",
        "password": OTHER_PASSWORD,
        "repeated": OTHER_PASSWORD,
    }
    assert scanner.post(setup_link, data=fields).status_code == 410


def test_setup_link_expires(service, setup_link):
    update_all_rows(service, account_links, expires_at=get_current_time())
    assert service.create_client().get(setup_link).status_code == 410


@pytest.mark.parametrize(
    ("password", "repeated", "message"),
    [
        ("short", "short", "12 to 256"),
        ("a" * 20, "a" * 20, "too easy"),
        (PASSWORD, OTHER_PASSWORD, "differ"),
    ],
)
def test_weak_password_is_rejected_without_consuming_link(
    service, setup_link, password, repeated, message
):
    client = service.create_client()
    page = submit_password(
        client, setup_link, password, repeated=repeated, name="Root", username="root"
    )
    assert (page.status_code, read_field(page, "name")) == (422, "Root")
    assert message in page.text
    assert client.get(setup_link).status_code == 200


def test_setup_link_is_printed_only_to_terminal(service, capsys, monkeypatch):
    print_setup_instructions(service.database, service.url)
    piped_output = capsys.readouterr().out
    assert "askless accounts setup" in piped_output
    assert "/welcome/" not in piped_output
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    print_setup_instructions(service.database, service.url)
    link = re.search(r"http\S+", capsys.readouterr().out)[0]
    assert (
        submit_password(service.create_client(), link, name="Root", username="root").status_code
        == 303
    )
    print_setup_instructions(service.database, service.url)
    assert "administrator" not in capsys.readouterr().out


def test_commands_reissue_setup_link_and_reset_password(service, setup_link):
    settings, client = service.settings, service.create_client()
    env = {
        "ASKLESS_DATA_DIR": str(settings.data_dir),
        "ASKLESS_DATABASE_URL": settings.database_url,
    }

    def run_command(*arguments):
        return CliRunner().invoke(app, ["accounts", *arguments], env=env)

    link = run_command("setup", "--url", service.url).stdout.strip()
    assert client.get(setup_link).status_code == 410
    submit_password(client, link, name="Root", username="root")
    assert "There is an administrator already" in run_command("setup").output
    assert run_command("list").stdout == "root\tadmin\tdefault\tenabled\n"
    submit_password(
        service.create_client(),
        run_command("reset", "ROOT", "--url", service.url).stdout.strip(),
        OTHER_PASSWORD,
    )
    assert not is_authenticated(client)
    assert sign_in(client).status_code == 403
    assert sign_in(client, password=OTHER_PASSWORD).status_code == 303


def test_only_hashes_are_stored(service, root_client):
    with service.database.begin_read() as tx:
        stored = str([tx.execute(select(table)).all() for table in (accounts, sign_ins)])
    assert "$argon2id$" in stored
    assert PASSWORD not in stored
    assert root_client.cookies[cookies.SIGN_IN] not in stored


def test_wrong_password_and_unknown_username_are_indistinguishable(service, root_client):
    client = service.create_client()
    for username in ("root", "nobody", "nul\x00"):
        page = sign_in(client, username, OTHER_PASSWORD)
        assert page.status_code == 403
        assert "The username or password is wrong." in page.text
    assert sign_in(client, " Root ").status_code == 303


@pytest.mark.parametrize("next_path", ["//example.org", "https://example.org", "/%5Cexample.org"])
def test_sign_in_redirects_only_to_local_paths(service, root_client, next_path):
    client = service.create_client()
    sign_in_path = client.get("/admin/keys").headers["location"]
    assert sign_in(client, path=sign_in_path).headers["location"] == "/admin/keys"
    assert sign_in(client, path=f"/sign-in?next={next_path}").headers["location"] == "/worklist"


def test_concurrent_attempts_are_throttled_across_replicas(service, settings, root_client):
    with ThreadPoolExecutor(8) as pool:
        clients = [service.create_client() for _ in range(8)]
        statuses = pool.map(
            lambda client: sign_in(client, password=OTHER_PASSWORD).status_code, clients
        )
        assert sorted(statuses) == [403] * 5 + [429] * 3
    with run_service(settings) as replica:
        assert sign_in(replica.create_client()).status_code == 429
        assert is_authenticated(root_client)
        update_all_rows(service, sign_in_attempts, resets_at=get_current_time())
        assert sign_in(replica.create_client()).status_code == 303


def test_address_throttle_counts_only_failed_attempts(service, root_client, monkeypatch):
    monkeypatch.setattr(sign_in_limits, "PER_ADDRESS", 3)
    client = service.create_client()
    assert {sign_in(client).status_code for _ in range(6)} == {303}
    assert [sign_in(client, name).status_code for name in "abcd"] == [403, 403, 403, 429]


def test_idle_timeout_ignores_automatic_refresh(service, root_client):
    def get_active_at():
        with service.database.begin_read() as tx:
            return tx.execute(select(sign_ins.c.active_at)).scalar_one()

    earlier = get_current_time() - timedelta(minutes=29)
    update_all_rows(service, sign_ins, active_at=earlier)
    assert root_client.get("/worklist", headers={"Askless-Unattended": "1"}).status_code == 200
    root_client.get("/idle")
    assert get_active_at() == earlier
    assert is_authenticated(root_client)
    assert get_active_at() > earlier
    update_all_rows(service, sign_ins, active_at=get_current_time() - timedelta(minutes=31))
    assert not is_authenticated(root_client)
    update_all_rows(
        service,
        sign_ins,
        active_at=get_current_time(),
        created_at=get_current_time() - timedelta(hours=13),
    )
    assert not is_authenticated(root_client)


def test_sign_out_invalidates_cookie(service, root_client):
    copied_client = service.create_client()
    copied_client.cookies.set(cookies.SIGN_IN, root_client.cookies[cookies.SIGN_IN])
    assert is_authenticated(copied_client)
    submit_form(root_client, "/worklist", to="/sign-out")
    assert not is_authenticated(copied_client)


def test_password_change_requires_current_password_and_ends_other_sign_ins(service, root_client):
    other_client = service.create_client()
    sign_in(other_client)
    assert (
        submit_password(root_client, "/account", OTHER_PASSWORD, current="wrong").status_code == 403
    )
    assert (
        submit_password(root_client, "/account", OTHER_PASSWORD, current=PASSWORD).status_code
        == 303
    )
    assert is_authenticated(root_client)
    assert not is_authenticated(other_client)


def test_role_change_and_disabling_apply_immediately(service, root_client):
    nurse = service.create_client()
    submit_password(nurse, invite_clinician(root_client), role="admin")
    page = get_account_path(service, "nurse")
    assert nurse.get("/admin/people").status_code == 403
    submit_form(root_client, page, name="Nurse", role="admin", site="default")
    assert nurse.get("/admin/people").status_code == 200
    reset = read_field(submit_form(root_client, page, to=f"{page}/link"), "link")
    submit_form(root_client, page, to=f"{page}/disable")
    assert not is_authenticated(nurse)
    assert (sign_in(nurse, "nurse").status_code, nurse.get(reset).status_code) == (403, 410)
    submit_form(root_client, page, to=f"{page}/enable")
    assert sign_in(nurse, "nurse").status_code == 303


def test_administrator_lockout_and_duplicate_username_are_rejected(service, root_client):
    page = get_account_path(service, "root")
    assert submit_form(root_client, page, to=f"{page}/disable").status_code == 409
    demoted = submit_form(root_client, page, name="Renamed", **CLINICIAN)
    assert (demoted.status_code, read_field(demoted, "name")) == (422, "Renamed")
    assert "lock yourself out" in demoted.text
    reused = submit_form(root_client, "/admin/people", name="B", username="ROOT", **CLINICIAN)
    assert 'id="username-error">The username &#39;root&#39; is taken' in reused.text


def test_sign_in_requires_own_csrf_token(service, root_client):
    foreign_csrf = read_field(service.create_client().get("/sign-in"), "csrf")
    for csrf in (foreign_csrf, derive_csrf_token("")):
        form = {"csrf": csrf, "username": "root", "password": PASSWORD}
        assert service.create_client().post("/sign-in", data=form).status_code == 403


def test_password_change_does_not_override_concurrent_reset(service, root_client, monkeypatch):
    async def reset_and_hash_password(_new):
        with service.database.begin_write() as tx:
            tx.execute(
                accounts.update().values(password_hash=passwords._HASHER.hash(OTHER_PASSWORD))
            )
        return passwords._HASHER.hash(PASSWORD)

    monkeypatch.setattr(passwords, "hash_password", reset_and_hash_password)
    changed = submit_form(
        root_client, "/account", current=PASSWORD, password=PASSWORD, repeated=PASSWORD
    )
    assert (
        changed.status_code,
        sign_in(service.create_client(), password=OTHER_PASSWORD).status_code,
    ) == (
        403,
        303,
    )
