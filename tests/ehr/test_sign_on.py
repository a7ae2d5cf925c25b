"""Single sign-on against oidc-provider."""

import html
import json
import re
from datetime import timedelta

import pytest
from structlog.testing import capture_logs
from typer.testing import CliRunner

from askless.auth.accounts.service import list_all_accounts
from askless.auth.accounts.tables import identity_providers, recoveries, sign_ins
from askless.cli.admin_commands import app
from askless.core.clock import get_current_time
from askless.core.identity_providers import IdentityProvider
from askless.core.settings import Settings
from askless.oauth.sign_on import find_access_rule
from askless.oauth.tables import code_flows
from askless.sites.service import ensure_site
from tests.conftest import DATABASES
from tests.ehr.flows import (
    ID_TOKEN_FAULTS,
    assert_refused,
    follow_to_callback,
    is_signed_in,
    run_flow,
    submit_page,
)
from tests.ehr.server import CLIENT_ID, CLIENT_SECRET
from tests.harness import assert_success
from tests.web.clients import create_form_client, submit_form

pytestmark = pytest.mark.settings(webhooks_allow_private=True)
on_every_database = pytest.mark.parametrize("backend", DATABASES)
PATH = "/admin/sign-on"
PASSWORD = "a few unrelated words"
RULES = [
    {"claim": "groups", "value": "it", "role": "admin", "site": "default"},
    {"claim": "groups", "value": "nurses", "role": "clinic", "site": "north"},
]
PROVIDER = {"issuer": "https://id.example", "client_id": CLIENT_ID, "rules": RULES}


@pytest.fixture
def backend():
    return "sqlite"


@pytest.fixture
def forms(service, ehr):
    """Return the client of an administrator with a password, who has set up single sign-on."""
    with service.database.begin_write() as tx:
        ensure_site(tx, "north")
    ehr.register_sign_on(service)
    ehr.set_user(sub="u1", name="Test Nurse", groups=["staff", "nurses"])
    forms = create_form_client(service, "admin")
    assert forms.submit(PATH, **build_fields(ehr, client_secret=CLIENT_SECRET)).status_code == 303
    return forms


def build_fields(ehr, **changes):
    fields = {"issuer": ehr.issuer, "client_id": CLIENT_ID, "allow_passwords": "on"}
    fields["scope"] = "profile email groups"
    for index, rule in enumerate(RULES):
        fields |= {f"rules.{index}.{key}": value for key, value in rule.items()}
    return {name: value for name, value in (fields | changes).items() if value is not None}


def sign_on(service):
    browser = service.create_client()
    assert run_flow(browser, "/sign-on").url.path == "/worklist"
    return browser


def list_external_accounts(service):
    with service.database.begin_read() as tx:
        return [account for account in list_all_accounts(tx) if account.issuer]


def run_connection_test(forms):
    page = forms.submit(f"{PATH}/test").text
    return re.findall(r"(?:Passed|Failed)</span>(?:<small>([^<]*))?", page)


def test_sign_on_is_off_by_default(service):
    browser = service.create_client()
    assert "/sign-on" not in browser.get("/sign-in").text
    assert {browser.get(path).status_code for path in ("/sign-on", "/sign-on/callback")} == {404}


@on_every_database
def test_claims_are_evaluated_at_each_sign_in(service, admin, forms, ehr):
    first_browser = sign_on(service)
    (account,) = list_external_accounts(service)
    assert (account.name, account.role, account.site) == ("Test Nurse", "clinic", "north")
    assert first_browser.get("/admin/people").status_code == 403
    ehr.set_user(sub="u1", name="Renamed", groups=["nurses", "it"])
    assert sign_on(service).get("/admin/people").status_code == 200
    assert [(each.id, each.name) for each in list_external_accounts(service)] == [
        (account.id, "Renamed")
    ]
    ehr.set_user(sub="u1", groups=["former nurses"])
    assert_refused(run_flow(service.create_client(), "/sign-on"), "No rule gives")
    assert not is_signed_in(first_browser)
    entries = assert_success(admin.get("/v1/audit?action=account"))["items"]
    actions = [entry["action"].removeprefix("account.") for entry in entries]
    assert actions[:5] == ["refuse_sign_in", "sign_in", "change", "sign_in", "create"]


def test_unmapped_user_gets_no_account(service, forms, ehr):
    ehr.set_user(sub="u2")
    assert_refused(run_flow(service.create_client(), "/sign-on"), "No rule gives")
    assert list_external_accounts(service) == []


@pytest.mark.parametrize(
    ("claim", "claims", "is_match"),
    [
        ("groups", {"groups": "a@b"}, True),
        ("groups", {"groups": "a@bc"}, False),
        ("groups", {"groups": {"a@b": True}}, False),
        ("realm.roles", {"realm": {"roles": ["a@b"]}}, True),
        ("realm.roles", {"realm": "roles"}, False),
        ("https://id.example/roles", {"https://id.example/roles": ["a@b"]}, True),
        ("email", {"email": "a@b", "email_verified": True}, True),
        ("email", {"email": "a@b", "email_verified": "false"}, False),
        ("email", {"email": "a@b"}, False),
    ],
)
def test_rule_matches_whole_values(claim, claims, is_match):
    rule = {"claim": claim, "value": "a@b", "role": "clinic"}
    provider = IdentityProvider(**PROVIDER | {"rules": [rule]})
    assert bool(find_access_rule(provider, claims)) == is_match


def test_claims_can_come_from_userinfo(service, forms, ehr):
    ehr.register_sign_on(service, uses_userinfo=True)
    sign_on(service)
    assert "GET /auth/me" in ehr.take_requests()
    ehr.set_faults(id_token={"claims": {"sub": "other"}})
    assert_refused(run_flow(service.create_client(), "/sign-on"), "UserInfo response")


def test_public_client_needs_no_secret(service, forms, ehr):
    ehr.register_sign_on(service, token_endpoint_auth_method="none")
    forms.submit(f"{PATH}/remove")
    forms.submit(PATH, **build_fields(ehr))
    sign_on(service)


def test_invalid_id_token_is_refused(service, forms, ehr):
    browser = service.create_client()
    for fault, words in ID_TOKEN_FAULTS:
        ehr.set_faults(id_token=fault)
        assert_refused(run_flow(browser, "/sign-on"), words)
    assert list_external_accounts(service) == []
    ehr.set_faults(id_token={})  # signed again, with no change
    assert run_flow(browser, "/sign-on?next=/start").url.path == "/start"


@on_every_database
def test_flow_completes_once_in_its_own_browser(service, forms):
    browser, other_browser = service.create_client(), service.create_client()
    url, concurrent_url = (
        follow_to_callback(browser, "/sign-on"),
        follow_to_callback(browser, "/sign-on"),
    )
    follow_to_callback(other_browser, "/sign-on")
    assert_refused(other_browser.get(url), "another browser")
    assert_refused(browser.get(url.copy_set_param("state", "other")), "another browser")
    assert_refused(browser.get(url.copy_remove_param("state")), "another browser")
    assert browser.get(url).headers["location"] == "/worklist"
    assert_refused(browser.get(url), "already used")
    with service.database.begin_write() as tx:
        tx.execute(code_flows.update().values(expires_at=get_current_time()))
    assert_refused(browser.get(concurrent_url), "expired")


def test_invalid_callback_is_refused(service, forms):
    browser = service.create_client()
    for parameters, words in [
        ({"iss": "https://other.example"}, "'iss' is not"),
        ({"error": "access_denied"}, "did not authorize the sign-in (access_denied)"),
    ]:
        url = follow_to_callback(browser, "/sign-on").copy_merge_params(parameters)
        assert_refused(browser.get(url), words)
    assert_refused(
        browser.get(follow_to_callback(browser, "/sign-on").copy_remove_param("iss")), "'iss'"
    )
    other_code = follow_to_callback(service.create_client(), "/sign-on").params["code"]
    reply = browser.get(follow_to_callback(browser, "/sign-on").copy_set_param("code", other_code))
    assert (reply.status_code, "invalid_grant" in reply.text) == (502, True)
    assert run_flow(browser, "/sign-on?next=//other.example").url.path == "/worklist"


def test_password_account_is_never_taken_over(service, forms, ehr):
    forms.submit("/admin/people", name="Local", username="kim", role="admin", site="default")
    ehr.set_user(sub="kim", preferred_username="kim", email="kim", groups=["nurses"])
    browser = sign_on(service)
    (account,) = list_external_accounts(service)
    assert (account.username[:4], account.role) == ("kim#", "clinic")
    path = f"/admin/people/{account.id}"
    assert forms.submit(f"{path}/link").status_code == 409
    assert forms.submit(path, name="New", role="admin", site="default").status_code == 409
    forms.submit(f"{path}/disable")
    assert not is_signed_in(browser)
    assert_refused(run_flow(browser, "/sign-on"), "is disabled")


@pytest.mark.parametrize("action", ["sign_out", "hand_over", "idle_timeout"])
def test_provider_session_does_not_sign_in_next_user(service, forms, ehr, action):
    browser = sign_on(service)
    assert "prompt" not in browser.get("/sign-on").headers["location"]
    page = browser.get("/start")
    if action == "sign_out":
        submit_page(browser, page, "/sign-out")
    elif action == "idle_timeout":
        with service.database.begin_write() as tx:
            tx.execute(sign_ins.update().values(active_at=get_current_time() - timedelta(hours=9)))
        assert not is_signed_in(browser)
    else:
        submit_page(browser, page, "/start", subject="1", screener0="phq9", device="here")
    assert "prompt=login&max_age=0" in browser.get("/sign-on").headers["location"]
    ehr.set_faults(id_token={"claims": {"auth_time": int(get_current_time().timestamp()) - 300}})
    assert_refused(run_flow(browser, "/sign-on"), "no new sign-in")
    ehr.set_faults()
    assert run_flow(browser, "/sign-on").url.path == "/worklist"


def test_passwords_are_turned_off_and_recovered(service, forms, ehr):
    def run_command(*arguments):
        environment = {"ASKLESS_DATA_DIR": str(service.settings.data_dir)}
        command = ["accounts", *arguments, "--url", service.url]
        return CliRunner().invoke(app, command, env=environment)

    def submit_password():
        return submit_form(service.create_client(), "/sign-in", username="root", password=PASSWORD)

    fields = build_fields(ehr, allow_passwords=None)
    assert "lock yourself out" in forms.submit(PATH, **fields).text
    ehr.set_user(sub="u1", groups=["it"])
    browser = sign_on(service)
    assert submit_page(browser, browser.get(PATH), PATH, **fields).status_code == 303
    assert (is_signed_in(browser), is_signed_in(forms)) == (True, False)
    assert 'type="password"' not in service.create_client().get("/sign-in").text
    assert "Passwords are turned off" in str(run_command("setup").exception)

    operator, link = service.create_client(), run_command("recover").stdout.strip()
    account = {"name": "Root", "username": "root", "password": PASSWORD, "repeated": PASSWORD}
    submit_form(operator, link, **account)
    assert operator.get(PATH).status_code == 200
    assert submit_password().status_code == 303
    link, page = run_command("recover", "root").stdout.strip(), operator.get("/sign-in")
    assert operator.get(link).status_code == 200
    with service.database.begin_write() as tx:
        tx.execute(recoveries.update().values(expires_at=get_current_time() - timedelta(seconds=1)))
    assert not is_signed_in(operator)
    assert_refused(operator.get(link), "Passwords are turned off")
    reply = submit_page(operator, page, "/sign-in", username="root", password=PASSWORD)
    assert_refused(reply, "Passwords are turned off")


def test_changing_a_rule_ends_sign_ins_and_appending_one_does_not(service, forms, ehr):
    browser = sign_on(service)
    appended = {f"rules.2.{key}": value for key, value in (RULES[1] | {"value": "gps"}).items()}
    assert forms.submit(PATH, **build_fields(ehr, **appended)).status_code == 303
    assert is_signed_in(browser)
    fields = build_fields(ehr, **appended | {"rules.1.value": ""})
    assert forms.submit(PATH, **fields).status_code == 303
    assert (is_signed_in(browser), is_signed_in(forms)) == (False, True)


def test_sign_in_needs_a_rule_with_its_role_and_site(service, forms):
    """Rules in ASKLESS_SIGN_ON change without being saved."""
    browser = sign_on(service)
    with service.database.begin_write() as tx:
        tx.execute(identity_providers.update().values(rules=RULES[:1]))
    assert not is_signed_in(browser)


def test_last_admin_rule_stays_while_passwords_are_off(service, forms, ehr):
    ehr.set_user(sub="u1", groups=["it"])
    browser = sign_on(service)
    fields = build_fields(ehr, allow_passwords=None, **{"rules.0.value": ""})
    assert "lock yourself out" in submit_page(browser, browser.get(PATH), PATH, **fields).text


def test_removing_provider_ends_its_sign_ins(service, forms, ehr):
    ehr.set_user(sub="u1", groups=["it"])
    browser = sign_on(service)
    assert submit_page(browser, browser.get(PATH), f"{PATH}/remove").status_code == 409
    forms.submit(f"{PATH}/remove")
    assert (is_signed_in(browser), is_signed_in(forms)) == (False, True)


def test_connection_test_names_each_failure(forms, ehr):
    assert run_connection_test(forms) == ["", "", ""]
    forms.submit(PATH, **build_fields(ehr, client_secret="wrong"))
    error = "The identity provider answered 401 (invalid_client) to the token request."
    assert run_connection_test(forms) == ["", "", error]
    forms.submit(PATH, **build_fields(ehr, issuer=f"{ehr.issuer}/", client_secret="wrong"))
    assert "'issuer' is" in html.unescape(run_connection_test(forms)[0])
    ehr.set_faults(is_down=True)
    assert "could not be reached" in run_connection_test(forms)[0]


def test_secret_is_in_no_page_audit_entry_or_log(service, admin, forms, ehr):
    with capture_logs() as logs:
        rejected = forms.submit(PATH, **build_fields(ehr, issuer="x", client_secret=CLIENT_SECRET))
        moved = forms.submit(PATH, **build_fields(ehr, issuer=f"{ehr.origin}/other"))
        forms.submit(PATH, **build_fields(ehr, client_id=CLIENT_ID))
        sign_on(service)  # with the stored secret
    assert (rejected.status_code, "secret for the new issuer" in moved.text) == (422, True)
    replies = [rejected, moved, forms.get(PATH), forms.submit(f"{PATH}/test")]
    texts = [reply.text for reply in [*replies, admin.get("/v1/audit")]]
    assert "synthetic" not in "".join([*texts, str(logs)])


@pytest.mark.settings(sign_on=PROVIDER | {"client_secret": CLIENT_SECRET})
def test_provider_in_settings_is_read_only(service, admin, monkeypatch):
    forms = create_form_client(service, "admin")
    assert_success(admin.get("/v1/sites/north"))
    page = forms.get(PATH).text
    assert "ASKLESS_SIGN_ON" in page
    assert "synthetic" not in page + repr(service.settings)
    assert forms.submit(f"{PATH}/remove").status_code == 409
    monkeypatch.setenv("ASKLESS_SIGN_ON", json.dumps(PROVIDER | {"client_secret": CLIENT_SECRET}))
    assert Settings().sign_on == service.settings.sign_on
