"""Write-back to Medplum's FHIR router, with tokens from oidc-provider."""

import re
import ssl

import anyio
import pytest
import trustme
from sqlalchemy import select
from structlog.testing import capture_logs

from askless.ehr.records import retry_writes
from askless.ehr.service import update_ehr
from askless.ehr.tables import ehr_records, signing_keys
from askless.fhir.write_back import WriteBackChannel
from askless.notifications import transport
from askless.notifications.dispatcher import deliver_site_notifications
from askless.notifications.outbox import CLAIM_DURATION, claim_notification, record_attempt
from askless.sessions.lifecycle import set_provenance
from askless.sessions.storage import open_session
from tests.conftest import DATABASES
from tests.ehr.server import MockEhr
from tests.fhir.form_filler import (
    STORE_PATH,
    amend_response,
    build_phq_items,
    build_standard_response,
    post_resource,
    search_resources,
)
from tests.harness import assert_success, wait_until
from tests.notifications.helpers import shift_clock
from tests.web.clients import create_form_client

pytestmark = pytest.mark.settings(webhooks_allow_private=True)
on_every_database = pytest.mark.parametrize("backend", DATABASES)
OBSERVATION_COUNT = 12  # the result, nine answers, the total and the panel


@pytest.fixture
def backend():
    return "sqlite"


@pytest.fixture
def registration(service, ehr):
    return ehr.register(service)


def start_session(clinic, ehr, **fields):
    patient = {"subject": "Patient/7", "subject_system": ehr.base_url}
    return clinic.start_session(full_form=True, **patient | fields)


def screen_patient(clinic, ehr, **fields):
    """Complete a PHQ-9 with a total of 8."""
    return clinic.complete_session(start_session(clinic, ehr, **fields), 1, phq9=0)


def deliver_writes(service):
    """Attempt the pending writes without their backoff, until one fails."""
    with service.database.begin_write() as tx:
        retry_writes(tx)
    anyio.run(deliver_site_notifications, service.database, WriteBackChannel(), "north")


def list_errors(admin):
    pending = assert_success(admin.get("/v1/notifications?channel=ehr"))["items"]
    return [each["last_error"] for each in pending if each["due_at"]]


def list_totals(ehr):
    totals = ehr.search("Observation", code="44261-6", patient="Patient/7")
    return [(each["status"], each.get("valueQuantity", {}).get("value")) for each in totals]


def list_statuses(ehr):
    resources = (*ehr.search("QuestionnaireResponse"), *ehr.search("Observation"))
    return [each["status"] for each in resources]


def assert_written_once(ehr):
    assert list_totals(ehr) == [("final", 8)]
    assert list_statuses(ehr) == ["completed"] + ["final"] * OBSERVATION_COUNT


@on_every_database
def test_worker_writes_linked_resources(service, admin, clinic, ehr, registration, worker):
    session = start_session(clinic, ehr)
    context = {"encounter": {"reference": "Encounter/1"}, "author": {"reference": "Practitioner/2"}}
    with service.database.begin_write() as tx:
        set_provenance(tx, open_session(tx, session["id"]), context, None)
    clinic.complete_session(session, 1, phq9=0)
    wait_until(lambda: list_errors(admin) != [None])
    assert list_errors(admin) == []
    assert_written_once(ehr)
    (response,), (panel,) = (
        ehr.search("QuestionnaireResponse"),
        ehr.search("Observation", code="44249-1"),
    )
    members = [assert_success(ehr.api.get(each["reference"])) for each in panel["hasMember"]]
    assert len(members) == OBSERVATION_COUNT - 1
    for each in members:
        assert each["derivedFrom"][0] == {"reference": f"QuestionnaireResponse/{response['id']}"}
        assert (each["encounter"], each["performer"]) == (context["encounter"], [context["author"]])
    (entry,) = assert_success(admin.get("/v1/audit?action=session.write_back"))["items"]
    assert entry["resource"] == session["id"]
    local = search_resources(
        clinic, "Observation", code="44261-6", patient=f"{ehr.base_url}/Patient/7"
    )
    assert [each["encounter"]["reference"] for each in local] == [f"{ehr.base_url}/Encounter/1"]


def test_adaptive_session_writes_estimate_and_no_total(service, admin, clinic, ehr, registration):
    clinic.complete_session(clinic.start_session(subject="Patient/7", subject_system=ehr.base_url))
    deliver_writes(service)
    assert (list_totals(ehr), list_errors(admin)) == ([], [])
    assert len(ehr.search("Observation", code="urn:askless:estimate|phq9/total")) == 1


def test_only_the_sites_ehr_patients_are_written(service, admin, clinic, ehr):
    registration = ehr.register(service, write_back=False)
    screen_patient(clinic, ehr)
    with service.database.begin_write() as tx:
        update_ehr(tx, registration.model_copy(update={"write_back": True}))
    screen_patient(clinic, ehr, subject_system=None)
    screen_patient(admin, ehr)
    assert list_errors(admin) == []
    assert_success(clinic.post(f"/v1/sessions/{start_session(clinic, ehr)['id']}/void"))
    screen_patient(clinic, ehr, subject="MRN 7")
    deliver_writes(service)
    assert list_errors(admin) == ["The session's `subject` is not of the form Patient/ID."]
    assert ehr.take_requests() == []


def test_outage_shows_on_worklist_until_written(service, clinic, ehr, registration):
    staff = [create_form_client(service, "clinic", site=site) for site in ("north", "south")]

    def list_linked_sessions():
        notices = (
            re.findall(r'id="ehr-backlog".*?</p>', each.get("/worklist").text, re.S)
            for each in staff
        )
        return [re.findall(r"/sessions/(\w+)", "".join(notice)) for notice in notices]

    ehr.set_faults(is_down=True)
    session = screen_patient(clinic, ehr)
    deliver_writes(service)
    assert list_linked_sessions() == [[session["id"]], []]
    ehr.set_faults()
    deliver_writes(service)
    assert list_linked_sessions() == [[], []]
    assert_written_once(ehr)


@pytest.mark.parametrize(
    "faults",
    [{"ignores_if_none_exist": True}, {"rejected_methods": ["GET"]}, {"omits_body": True}],
    ids=["search only", "conditional create only", "no body"],
)
def test_lost_responses_create_nothing_twice(service, admin, clinic, ehr, registration, faults):
    screen_patient(clinic, ehr)
    for write_count in (0, 0, 5):
        ehr.set_faults(writes_until_lost_response=write_count, **faults)
        deliver_writes(service)
        assert "could not be reached" in list_errors(admin)[0]
    deliver_writes(service)
    assert list_errors(admin) == []
    assert_written_once(ehr)


@pytest.mark.parametrize("is_recorded", [True, False], ids=["finishes", "dies"])
@on_every_database
def test_void_during_attempt_wins(service, admin, clinic, ehr, registration, is_recorded):
    session, channel = screen_patient(clinic, ehr), WriteBackChannel()
    with service.database.begin_write() as tx:
        claim = claim_notification(tx, channel, "north")
        message = channel.prepare_message(tx, claim)
    assert_success(clinic.post(f"/v1/sessions/{session['id']}/void"))
    anyio.run(deliver_site_notifications, service.database, channel, "north")  # a second worker
    assert ehr.take_requests() == []
    result = anyio.run(channel.send_message, message, service.settings)
    assert_written_once(ehr)
    if is_recorded:
        with service.database.begin_write() as tx:
            channel.record_result(tx, message, result)
            record_attempt(tx, claim, result)
    else:
        shift_clock(service, CLAIM_DURATION)
    deliver_writes(service)
    assert (list_totals(ehr), list_errors(admin)) == ([("entered-in-error", None)], [])
    assert list_statuses(ehr) == ["entered-in-error"] * (OBSERVATION_COUNT + 1)


@on_every_database
def test_retry_starts_no_second_attempt_beside_a_running_one(service, clinic, ehr, registration):
    screen_patient(clinic, ehr)
    with service.database.begin_write() as tx:
        assert claim_notification(tx, WriteBackChannel(), "north")
    deliver_writes(service)
    assert ehr.take_requests() == []


def test_unexpected_error_is_a_failed_attempt(
    service, admin, clinic, ehr, registration, monkeypatch
):
    async def raise_error(*_):
        raise KeyError("a private value")

    screen_patient(clinic, ehr)
    monkeypatch.setattr(WriteBackChannel, "send_message", raise_error)
    deliver_writes(service)
    assert list_errors(admin) == ["The message could not be sent (KeyError)."]


def test_session_voided_during_outage_is_never_written(service, admin, clinic, ehr, registration):
    ehr.set_faults(is_down=True)
    session = screen_patient(clinic, ehr)
    deliver_writes(service)
    assert_success(clinic.post(f"/v1/sessions/{session['id']}/void"))
    ehr.set_faults()
    deliver_writes(service)
    assert (list_statuses(ehr), list_errors(admin)) == ([], [])


@on_every_database
def test_amendments_update_in_place(service, admin, clinic, ehr, registration):
    session = screen_patient(clinic, ehr)
    deliver_writes(service)
    for values, expected in [
        ({"phq1": 3}, ("amended", 10)),
        ({"phq2": None}, ("entered-in-error", None)),
        ({"phq2": 0}, ("amended", 9)),
    ]:
        session = amend_response(clinic, session, **values)
        deliver_writes(service)
        assert (list_totals(ehr), list_errors(admin)) == ([expected], [])
        assert [each["status"] for each in ehr.search("QuestionnaireResponse")] == ["amended"]
    assert_success(clinic.post(f"/v1/sessions/{session['id']}/void"))
    deliver_writes(service)
    assert set(list_statuses(ehr)) == {"entered-in-error"}


@pytest.mark.parametrize("role", ["clinic", "admin"])
@pytest.mark.parametrize("subject", [{"reference": "Patient/7"}, None])
def test_amendment_keeps_the_patients_ehr(service, admin, clinic, ehr, registration, subject, role):
    """The EHR's copy of a response has a relative subject. `admin` belongs to another site."""
    sender = admin if role == "admin" else clinic
    session = screen_patient(clinic, ehr)
    deliver_writes(service)
    response = assert_success(clinic.get(f"/fhir/QuestionnaireResponse/{session['id']}"))
    items = [item for item in response["item"] if item["linkId"] != "phq1"]
    response |= {"status": "amended", "subject": subject, "item": items + build_phq_items(phq1=3)}
    amendment = {name: value for name, value in response.items() if value is not None}
    for status in (201, 200):
        assert_success(post_resource(sender, STORE_PATH, amendment), status)
        deliver_writes(service)
        assert (list_totals(ehr), list_errors(admin)) == ([("amended", 10)], [])


def test_stored_response_is_written_once_and_erased_with_subject(
    service, admin, clinic, ehr, registration
):
    response = build_standard_response([1] * 8 + [0], f"{ehr.base_url}/Patient/7")
    for _ in range(2):
        assert_success(post_resource(clinic, STORE_PATH, response))
        deliver_writes(service)
    assert_written_once(ehr)
    assert ehr.take_requests().count("POST /auth/token") == 1
    assert_success(admin.post("/v1/erasures", json={"subject": "Patient/7"}))
    with service.database.begin_read() as tx:
        assert tx.execute(select(ehr_records)).all() == []


def test_late_alert_updates_screening_result(service, clinic, ehr, registration):
    session = screen_patient(clinic, ehr)
    deliver_writes(service)
    assert clinic.submit_response(session, 2, "phq9").status_code == 409
    deliver_writes(service)
    (result,) = ehr.search("Observation", code="urn:askless:screener|phq9")
    assert result["interpretation"][0]["coding"][0]["code"] == "AA"


def test_void_fails_visibly_when_write_back_is_off(service, admin, clinic, ehr, registration):
    session, forms = screen_patient(clinic, ehr), create_form_client(service, "admin")
    deliver_writes(service)
    forms.submit("/admin/ehrs/main", client_id=registration.client_id)
    assert_success(clinic.post(f"/v1/sessions/{session['id']}/void"))
    deliver_writes(service)
    assert "its write-back is off" in forms.get("/admin/ehrs").text
    forms.submit(f"/admin/ehrs/writes/{session['id']}/discard")
    assert list_errors(admin) == []


def test_rejection_reveals_no_secret_or_subject(service, admin, clinic, ehr, registration):
    ehr.set_faults(rejected_methods=["POST"])
    forms = create_form_client(service, "admin")
    with capture_logs() as logs:
        screen_patient(clinic, ehr)
        deliver_writes(service)
        texts = [forms.submit("/admin/ehrs/main/test").text, forms.get("/admin/ehrs").text]
    assert "The EHR answered 403 (forbidden) to the creation" in texts[1]
    texts += [admin.get(path).text for path in ("/v1/audit", "/v1/notifications?channel=ehr")]
    assert "Patient/7" not in str([texts, logs])
    shown = str([texts, logs, admin.get("/v1/exports/sessions.csv").text])
    with service.database.begin_read() as tx:
        pems = tx.execute(select(signing_keys.c.private_pem)).scalars().all()
    for secret in ("eyJ", "Bearer", *(pem.splitlines()[2] for pem in pems)):
        assert secret not in shown


@pytest.mark.parametrize("fault", [None, "hostname", "authority"])
def test_https_requires_valid_certificate(service, admin, clinic, ehr_process, monkeypatch, fault):
    authority = trustme.CA()
    issuer = trustme.CA() if fault == "authority" else authority
    certificate = issuer.issue_cert("other.test" if fault == "hostname" else "127.0.0.1")
    context = ssl.create_default_context(cadata=authority.cert_pem.bytes().decode())
    monkeypatch.setattr(transport, "_load_tls_context", lambda: context)
    with MockEhr(ehr_process, certificate) as ehr:
        ehr.register(service)
        screen_patient(clinic, ehr)
        deliver_writes(service)
        if fault:
            assert list_errors(admin)[0].startswith("The EHR's TLS certificate was rejected: ")
            assert ehr.take_requests() == []
        else:
            assert_written_once(ehr)
