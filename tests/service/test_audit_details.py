"""What audit entries say of accounts, exports and erasures."""

import csv
from datetime import timedelta

import pytest

from askless.audit.exports import encode_batch, record_export_batch
from askless.audit.service import record_audit_entry
from askless.audit.tables import export_batches
from askless.auth.accounts.schemas import AccountRequest, AccountUpdate
from askless.auth.accounts.service import create_account, disable_account, update_account
from askless.core.clock import generate_id, get_current_time
from askless.erasure.service import enforce_retention
from askless.sessions.tables import sessions
from tests.harness import assert_error_response, assert_success
from tests.synthetic import PHQ9_ITEMS


def list_entries(admin, **filters):
    """Return the matching entries, oldest first."""
    return assert_success(admin.get("/v1/audit", params=filters))["items"][::-1]


def list_export_ids(admin, session_id):
    entries = list_entries(admin, resource=session_id)
    return [entry["id"] for entry in entries if entry["action"] == "session.export"]


def export_session_ids(client, **filters):
    text = client.get("/v1/exports/sessions.csv", params=filters).text
    return {row["session"] for row in csv.DictReader(text.splitlines())}


def test_account_entries_say_whose_and_what_changed(service, admin, clinic):
    with service.database.begin_write() as tx:
        account = create_account(tx, AccountRequest(username="Ana", name="Ana", role="clinic"))
        for _ in range(2):
            update_account(tx, account.id, AccountUpdate(name="Ana", role="admin", site="north"))
        disable_account(tx, account.id)
    assert [entry["details"] for entry in list_entries(admin, resource=account.id)] == [
        {"username": "ana", "name": "Ana", "role": "clinic", "site": "default"},
        {
            "username": "ana",
            "role": {"from": "clinic", "to": "admin"},
            "site": {"from": "default", "to": "north"},
        },
        {"username": "ana"},
    ]


def test_export_entry_says_what_it_covered(admin, clinic):
    for client in (admin, clinic, clinic):
        client.start_session()
    export_session_ids(clinic, screener="phq9", layout="long", since="2020-01-01")
    export_session_ids(admin)
    export_session_ids(admin, until="2020-01-01")
    unfiltered = {"site": None, "screener": None, "since": None, "until": None, "layout": "wide"}
    filters = {"site": "north", "screener": "phq9", "since": "2020-01-01", "layout": "long"}
    assert [entry["details"] for entry in list_entries(admin, action="session.export")] == [
        unfiltered | filters | {"sessions": 2},
        unfiltered | {"sessions": 3},
        unfiltered | {"until": "2020-01-01", "sessions": 0},
    ]


def test_session_search_finds_exactly_the_exports_that_held_it(admin, clinic):
    session_ids, contents = [], []
    for client, screener in [(clinic, "phq9"), (admin, "gad7"), (clinic, "phq9"), (admin, "phq9")]:
        session_ids.append(client.start_session(screener)["id"])
        contents += [
            export_session_ids(admin),
            export_session_ids(clinic),
            export_session_ids(admin, screener="gad7"),
        ]
    exports = list_entries(admin, action="session.export")
    for session_id in session_ids:
        pairs = zip(exports, contents, strict=True)
        expected = [entry["id"] for entry, exported in pairs if session_id in exported]
        assert list_export_ids(admin, session_id) == expected
    first = session_ids[0]
    assert len(list_entries(admin, resource=first, action="session.start")) == 1
    assert len(list_entries(admin, resource=first, action="session.export")) == 8
    assert list_entries(admin, resource=first[:-1]) == []


def test_repeated_large_export_shares_its_batches(service, admin):
    session_ids = [generate_id() for _ in range(20_000)]
    batches = [
        encode_batch(session_ids[start : start + 5_000]) for start in range(0, 20_000, 5_000)
    ]
    with service.database.begin_write() as tx:
        entry_ids = [record_audit_entry(tx, "session.export", layout="wide") for _ in range(3)]
        for entry_id in entry_ids:
            for batch in batches:
                record_export_batch(tx, entry_id, batch)
        assert tx.count_rows(export_batches.c.digest.is_not(None)) == 4
    for index in (0, 4_999, 5_000, 19_999):
        assert list_export_ids(admin, session_ids[index]) == entry_ids
    assert list_entries(admin, action="session.export")[0]["details"]["sessions"] == 20_000


def test_released_export_entry_claims_no_count(service, admin):
    with service.database.begin_write() as tx:
        record_audit_entry(tx, "session.export", "phq9")
    assert list_entries(admin, action="session.export")[0]["details"] == {}


@pytest.mark.settings(retention_days=1)
def test_deleted_session_finds_only_earlier_exports(service, admin):
    erased, expired = (
        admin.complete_session(admin.start_session(subject=subject))["id"] for subject in "ab"
    )
    export_session_ids(admin)
    assert_success(admin.post("/v1/erasures", json={"subject": "a"}))
    with service.database.begin_write() as tx:
        tx.execute(sessions.update().values(ended_at=get_current_time() - timedelta(days=2)))
    enforce_retention(service.database)
    admin.start_session()
    assert len(export_session_ids(admin)) == 1
    first_export = list_entries(admin, action="session.export")[0]["id"]
    assert list_export_ids(admin, erased) == list_export_ids(admin, expired) == [first_export]
    assert len(list_entries(admin, action="subject.erase")) == 1


def test_subject_erasure_is_audited_without_the_reference(admin, clinic):
    for value in (0, 1):
        clinic.complete_session(clinic.start_session(subject="MRN-4711"), phq9=value)
    request = {"subject": "MRN-4711"}
    assert_error_response(admin.post("/v1/erasures", json=request), 409)
    assert list_entries(admin, action="subject") == []
    for _ in range(2):  # the second finds nothing
        assert_success(
            admin.post("/v1/erasures", json=request | {"erase_unacknowledged_alerts": True})
        )
    [entry] = list_entries(admin, action="subject")
    assert entry["resource"] is None
    assert entry["details"] == {
        "site": "north",
        "sessions": 2,
        "as_respondent": False,
        "erase_unacknowledged_alerts": True,
    }
    assert "MRN" not in admin.get("/v1/audit").text


def test_erasure_of_uploaded_rows_alone_is_audited(admin):
    rows = [["person", *PHQ9_ITEMS], *([f"p{value}", *[str(value)] * 9] for value in range(4))]
    admin.create_dataset("\n".join(map(",".join, rows)), mapping={"respondent": "person"})
    assert_success(admin.post("/v1/erasures", json={"subject": "p1", "as_respondent": True}))
    [entry] = list_entries(admin, action="subject.erase")
    assert (entry["details"]["sessions"], entry["details"]["as_respondent"]) == (0, True)
