"""The audit log says who read, exported, changed or published what."""

from datetime import timedelta

import pytest
from argon2 import PasswordHasher

from askless.auth.accounts.schemas import AccountRequest
from askless.auth.accounts.service import create_account, set_password
from askless.core.clock import get_current_time
from tests.harness import assert_success
from tests.synthetic import format_as_csv, generate_phq9_answers
from tests.web.clients import create_form_client, submit_form


@pytest.fixture
def create_client(service, admin):
    """A factory for clients with new keys. Each has its audit actor as `id`."""

    def create_client_with_key(role):
        key = assert_success(admin.post("/v1/keys", json={"role": role}))
        client = service.create_client(key["key"])
        client.id = key["id"]
        return client

    return create_client_with_key


def list_entries(admin, **filters):
    items = assert_success(admin.get("/v1/audit", params={"limit": 200, **filters}))["items"]
    return [(entry["action"], entry["resource"]) for entry in reversed(items)]


@pytest.mark.parametrize("backend", ["sqlite"])
def test_every_session_read_is_audited(service, admin, create_client):
    session = admin.complete_session(admin.start_session(subject="MRN-1"), phq9=2)["id"]
    reader, browser = create_client("clinic"), create_form_client(service, "clinic")
    requests = [
        (reader, f"/v1/sessions/{session}"),
        (reader, f"/v1/sessions/{session}/trace"),
        (reader, "/v1/sessions"),
        (reader, "/v1/alerts"),
        (reader, f"/fhir/QuestionnaireResponse/{session}"),
        (reader, f"/fhir/Observation/{session}"),
        (browser, f"/sessions/{session}"),
        (browser, "/worklist"),
        (browser, "/worklist/all"),
    ]
    sign_ins = assert_success(admin.get("/v1/audit", params={"action": "account.sign_in"}))
    account_id = sign_ins["items"][0]["actor"]
    for client, path in requests:
        filters = {"actor": getattr(client, "id", account_id), "resource": session}
        before = list_entries(admin, **filters)
        assert client.get(path).status_code == 200
        assert list_entries(admin, **filters)[len(before) :] in (
            [("session.read", session)],
            [("session.list", session)],
        ), path


def test_session_changes_are_audited_in_order(admin, create_client):
    nurse = create_client("clinic")
    started = nurse.start_session()
    session, path = started["id"], f"/v1/sessions/{started['id']}"
    assert_success(nurse.submit_response(started, 0))
    assert_success(nurse.delete(f"{path}/responses/{started['item']['id']}"))
    assert_success(nurse.post(f"{path}/handover"))
    alert = nurse.complete_session(started, phq9=1)["alerts"][0]["id"]
    assert_success(nurse.post(f"/v1/alerts/{alert}/acknowledge"))
    assert_success(nurse.post(f"{path}/review"))
    assert_success(nurse.post(f"{path}/void"))
    assert nurse.get("/v1/exports/sessions.csv", params={"screener": "phq9"}).is_success
    assert list_entries(admin, actor=nurse.id) == [
        ("session.start", session),
        ("session.withdraw", session),
        ("session.hand_over", session),
        ("alert.acknowledge", alert),
        ("session.review", session),
        ("session.void", session),
        ("session.export", "phq9"),
    ]


def test_admin_actions_are_audited(admin, create_client):
    other_admin, session = create_client("admin"), admin.start_session(subject="MRN-1")["id"]
    dataset = other_admin.create_dataset(format_as_csv(generate_phq9_answers(50)))
    fixed = {"engine": "fixed", "instrument": "phq9", "target": {"cutoffs": [10]}}
    calibration = assert_success(other_admin.post("/v1/calibrations", json=fixed))["id"]
    other_admin.publish_screener("plain", calibration)
    assert_success(other_admin.get(f"/v1/calibrations/{calibration}/export"))
    request = {"kind": "scales", "dataset": dataset}
    study = assert_success(other_admin.post("/v1/studies", json=request))["id"]
    assert_success(other_admin.post(f"/v1/studies/{study}/cancel"))
    assert_success(other_admin.put("/v1/sites/east", json={"help": "Ring the desk."}))
    key = assert_success(other_admin.post("/v1/keys", json={"role": "clinic"}))["id"]
    assert_success(other_admin.delete(f"/v1/keys/{key}"))
    assert_success(other_admin.delete(f"/v1/datasets/{dataset}"))
    assert_success(other_admin.post("/v1/erasures", json={"subject": "MRN-1"}))
    assert list_entries(admin, actor=other_admin.id) == [
        ("dataset.create", dataset),
        ("calibration.create", calibration),
        ("screener.publish", "plain"),
        ("calibration.export", calibration),
        ("study.create", study),
        ("study.cancel", study),
        ("site.save", "east"),
        ("key.create", key),
        ("key.revoke", key),
        ("dataset.erase", dataset),
        ("subject.erase", None),
        ("session.erase", session),
    ]
    assert list_entries(admin, resource=session)[0] == ("session.start", session)


def test_failed_sign_in_is_audited_without_its_input(service, admin):
    with service.database.begin_write() as tx:
        account_id = create_account(
            tx, AccountRequest(username="ana", name="Ana", role="clinic")
        ).id
        set_password(tx, account_id, PasswordHasher().hash("her own password"))
    for username in ("ana", "typed-password"):
        reply = submit_form(
            service.create_client(), "/sign-in", username=username, password="typed-guess"
        )
        assert reply.status_code == 403
    action = "account.wrong_password"
    assert list_entries(admin, action=action) == [(action, account_id), (action, None)]
    assert "typed" not in admin.get("/v1/audit").text


def test_audit_log_filters_and_pagination(admin):
    first, second = admin.start_session(), admin.start_session()
    admin.get_session(first)
    starts = [("session.start", first["id"]), ("session.start", second["id"])]
    assert list_entries(admin, action="session.start") == starts
    assert list_entries(admin, action="session") == [*starts, ("session.read", first["id"])]
    assert list_entries(admin, action="sess") == []
    yesterday, tomorrow = (
        str((get_current_time() + timedelta(days=days)).date()) for days in (-1, 1)
    )
    assert list_entries(admin, action="session.start", since=yesterday, until=tomorrow) == starts
    assert list_entries(admin, since="2999-01-01") == list_entries(admin, until="2000-01-01") == []
    page = assert_success(admin.get("/v1/audit", params={"action": "session.start", "limit": 1}))
    assert list_entries(admin, action="session.start", cursor=page["next"]) == starts[:1]
