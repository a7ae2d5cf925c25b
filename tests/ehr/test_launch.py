"""SMART EHR launch against oidc-provider and Medplum's FHIR router."""

import re

import pytest
from sqlalchemy import select
from structlog.testing import capture_logs

from askless.auth.accounts.service import list_all_accounts
from askless.core.clock import get_current_time
from askless.ehr.launches import delete_expired_launches
from askless.ehr.service import remove_ehr
from askless.ehr.tables import launches
from askless.schedules.tables import assessments
from askless.sessions.tables import alerts, sessions
from askless.web import cookies
from tests.conftest import DATABASES
from tests.ehr.flows import (
    ID_TOKEN_FAULTS,
    PRACTITIONER,
    assert_refused,
    build_launch_path,
    follow_to_callback,
    is_signed_in,
    run_flow,
    submit_page,
)
from tests.ehr.server import MockEhr
from tests.harness import assert_success

pytestmark = pytest.mark.settings(webhooks_allow_private=True)
CHART_ORIGIN = "https://chart.example"
FRAME = {"Sec-Fetch-Dest": "iframe"}


@pytest.fixture
def backend():
    return "sqlite"


@pytest.fixture
def browser(service, ehr):
    """Return a client with no cookies, for a service that has the EHR registered."""
    ehr.register(service, [f"{service.url}/launch/main/callback"], frame_origins=[CHART_ORIGIN])
    return service.create_client()


def run_launch(browser, ehr, claims=PRACTITIONER, **context):
    return run_flow(browser, build_launch_path(ehr, claims, **{"patient": "7"} | context))


def get_query(page):
    return f"?launch_id={page.url.params['launch_id']}"


def list_stored_sessions(service):
    with service.database.begin_read() as tx:
        return tx.execute(select(sessions).order_by(sessions.c.id)).all()


def get_frame_ancestors(reply):
    return reply.headers["content-security-policy"].partition("frame-ancestors ")[2]


def test_unregistered_iss_is_refused_before_any_request(browser, ehr, ehr_process):
    with MockEhr(ehr_process) as other:
        for iss in (other.base_url, f"{ehr.base_url}/x", ehr.origin, ""):
            reply = browser.get("/launch", params={"iss": iss, "launch": "1"})
            assert_refused(reply, "not a registered EHR")
        assert other.take_requests() == []
    assert_refused(browser.get("/launch", params={"iss": ehr.base_url}), "'launch' parameter")
    assert ehr.take_requests() == []


def test_invalid_token_or_state_is_refused(browser, ehr):
    for fault, words in ID_TOKEN_FAULTS:
        ehr.set_faults(id_token=fault)
        assert_refused(run_launch(browser, ehr), words)
    ehr.set_faults()
    url = follow_to_callback(browser, build_launch_path(ehr, patient="7"))
    assert_refused(browser.get(url.copy_set_param("state", "other")), "another browser")
    cookie = "; ".join(f"{each.name}={each.value}" for each in browser.cookies.jar)
    other_callback = url.copy_with(path="/launch/other/callback")
    assert_refused(browser.get(other_callback, headers={"Cookie": cookie}), "another browser")
    assert not is_signed_in(browser)
    assert browser.get(url).is_redirect


def test_only_practitioner_with_patient_is_admitted(service, browser, ehr):
    for user in ("Patient/7", f"{ehr.base_url}/Patient/7", "RelatedPerson/1", None):
        assert_refused(
            run_launch(browser, ehr, PRACTITIONER | {"fhirUser": user}), "'fhirUser' must"
        )
    for patient in (None, "7/../8", "..", 7):
        assert_refused(run_launch(browser, ehr, patient=patient), "no valid 'patient'")
    with service.database.begin_read() as tx:
        assert list_all_accounts(tx) == []
    role = {"sub": "u1", "fhirUser": f"{ehr.base_url}/PractitionerRole/2"}
    assert "<small>PractitionerRole/2</small>" in run_launch(browser, ehr, role).text
    assert browser.get("/admin/people").status_code == 403


@pytest.mark.parametrize("backend", DATABASES)
def test_two_charts_never_mix(service, browser, ehr):
    queries = [get_query(run_launch(browser, ehr, patient="7", encounter="e7"))]
    forms = [browser.get(f"/start{queries[0]}")]
    queries.append(get_query(run_launch(browser, ehr, patient="8")))
    forms.append(browser.get(f"/start{queries[1]}"))
    fields = {"screener0": "phq9", "screener1": "gad7", "device": "link", "subject": "Patient/9"}
    for query, form in zip(queries, forms, strict=True):
        assert submit_page(browser, form, f"/start{query}", **fields).status_code == 200
    rows, author = list_stored_sessions(service), {"author": {"reference": "Practitioner/1"}}
    assert {(row.site, row.subject_system) for row in rows} == {("north", ehr.base_url)}
    assert [(row.subject, row.provenance) for row in rows] == [
        *[("Patient/7", author | {"encounter": {"reference": "Encounter/e7"}})] * 2,
        *[("Patient/8", author)] * 2,
    ]
    for query, own_rows in zip(queries, (rows[:2], rows[2:]), strict=True):
        shown = set(re.findall(r'href="/sessions/(\w+)', browser.get(f"/subjects{query}").text))
        assert shown == {row.id for row in own_rows}
    statuses = [browser.get(f"/sessions/{rows[0].id}{query}").status_code for query in queries]
    assert statuses == [200, 401]
    assert browser.get(f"/sessions/%00{queries[0]}").status_code == 401


def test_every_link_of_a_launch_stays_in_it(clinic, browser, ehr):
    patient = {"subject": "Patient/7", "subject_system": ehr.base_url, "full_form": True}
    clinic.complete_session(clinic.start_session(**patient), 1)
    clinic.start_session(**patient)
    clinic.start_session(**patient | {"subject": "Patient/07"})
    history = run_launch(browser, ehr)
    query, pending, visited = get_query(history), [history], set()
    fields = {"screener0": "phq9", "screener1": "gad7", "device": "here"}
    pending.append(submit_page(browser, browser.get(f"/start{query}"), f"/start{query}", **fields))
    while pending:
        page = pending.pop()
        assert (page.status_code, "Patient/07" in page.text) == (200, False), page.url
        body = page.text.partition("<main")[2]
        for attribute, url in re.findall(r'(href|action)="(/[^"]*)"', body):
            assert url.endswith(query[1:]), (page.url, url)
            if attribute == "href" and url.partition("?")[0] not in visited:
                visited.add(url.partition("?")[0])
                pending.append(browser.get(url.replace("&amp;", "&")))
    assert len(visited) >= 5


def test_schedule_is_for_the_launchs_patient(clinic, browser, ehr):
    query = get_query(run_launch(browser, ehr))
    form, path = browser.get(f"/schedules/new{query}"), f"/schedules/new{query}"
    assert 'name="subject"' not in form.text
    fields = {"screeners": "phq9", "every_days": 14, "count": 2, "language": "en"}
    reply = submit_page(browser, form, path, subject="Patient/9", **fields)
    (schedule,) = assert_success(clinic.get("/v1/schedules"))["items"]
    assert (schedule["subject"], schedule["subject_system"]) == ("Patient/7", ehr.base_url)
    history = browser.get(reply.headers["location"])
    paused = submit_page(browser, history, f"/schedules/{schedule['id']}/pause{query}")
    assert (get_query(history), paused.headers["location"].endswith(query[1:])) == (query, True)


def test_launch_cannot_act_on_another_patients_records(service, clinic, browser, ehr):
    patient = {"subject": "Patient/8", "subject_system": ehr.base_url}
    own_session = clinic.start_session(**patient | {"subject": "Patient/7"})
    session = clinic.complete_session(clinic.start_session(**patient, full_form=True), 1)
    request = patient | {"screeners": ["phq9"], "every_days": 14, "count": 2}
    schedule = assert_success(clinic.post("/v1/schedules", json=request))
    with service.database.begin_read() as tx:
        alert_id, assessment_id = (
            tx.execute(select(t.c.id)).scalar_one() for t in (alerts, assessments)
        )
    for patient_id, session_id, expected in [
        ("7", own_session["id"], [401, 401, 401]),
        ("8", session["id"], [303, 200, 303]),
    ]:
        query = get_query(run_launch(browser, ehr, patient=patient_id))
        paths = [
            f"/sessions/{session_id}/alerts/{alert_id}",
            f"/assessments/{assessment_id}/link",
            f"/schedules/{schedule['id']}/end",
        ]
        replies = [
            submit_page(browser, browser.get(f"/start{query}"), path + query, note="Called")
            for path in paths
        ]
        assert [reply.status_code for reply in replies] == expected


def test_launch_ends_with_its_account_lifetime_or_ehr(service, browser, ehr):
    colleague = service.create_client()
    run_launch(colleague, ehr, PRACTITIONER | {"sub": "u2"})
    url = run_launch(browser, ehr).url
    for reply in (colleague.get(url), service.create_client().get(url)):
        assert (reply.status_code, "Patient/7" in reply.text) == (401, False)
    with service.database.begin_write() as tx:
        tx.execute(launches.update().values(expires_at=get_current_time()))
    assert browser.get(url).status_code == 401
    delete_expired_launches(service.database)
    assert is_signed_in(browser)
    with service.database.begin_write() as tx:
        assert tx.execute(select(launches)).all() == []
        remove_ehr(tx, "main")
    assert not is_signed_in(browser)


def test_ehr_cannot_claim_another_ehrs_account(service, browser, ehr, ehr_process):
    run_launch(browser, ehr)
    with MockEhr(ehr_process) as other:
        other.register(service, [f"{service.url}/launch/other/callback"], name="other", site="east")
        other.set_faults(
            configuration={"issuer": ehr.issuer}, id_token={"claims": {"iss": ehr.issuer}}
        )
        other_browser = service.create_client()
        url = follow_to_callback(other_browser, build_launch_path(other, patient="7"))
        assert other_browser.get(url.copy_set_param("iss", ehr.issuer)).is_redirect
    with service.database.begin_read() as tx:
        assert sorted(account.site for account in list_all_accounts(tx)) == ["east", "north"]


def test_patient_is_named_only_on_the_page(service, admin, browser, ehr):
    names = [{"use": "old", "text": "Former"}, {"given": ["Synthetic"], "family": "Example"}]
    resource = {"resourceType": "Patient", "name": names, "birthDate": "1980-02-03"}
    patient_id = assert_success(ehr.api.post("Patient", json=resource))["id"]
    with capture_logs() as logs:
        page = run_launch(browser, ehr, patient=patient_id)
    assert all(text in page.text for text in ("Synthetic Example", "Born 1980-02-03", patient_id))
    with service.database.begin_read() as tx:
        rows = tx.execute(select(launches)).all()
    audit_log = admin.get("/v1/audit").text
    assert "ehr.launch" in audit_log
    elsewhere = f"{page.url} {browser.cookies} {logs} {rows} {audit_log}"
    assert not any(text in elsewhere for text in ("Synthetic", patient_id))


def test_frame_gets_only_the_launchs_pages(service, browser, ehr):
    page = run_launch(browser, ehr)
    assert get_frame_ancestors(page) == "'none'"
    assert browser.get(page.url, headers=FRAME).status_code == 401  # the window's cookie
    frame, query = service.create_client(), get_query(page)
    frame.headers.update(FRAME)
    frame.cookies.set(f"{cookies.SIGN_IN}_framed", browser.cookies[cookies.SIGN_IN])
    assert get_frame_ancestors(frame.get(page.url)) == CHART_ORIGIN
    for path in ("/subjects", "/start", f"/worklist{query}", f"/account{query}"):
        assert frame.get(path).status_code == 401, path
    script_headers = {"Sec-Fetch-Dest": "empty", cookies.FRAMED_HEADER: "1"}
    assert frame.get(f"/still-here{query}", headers=script_headers).status_code == 204
    idle = frame.get("/idle", params={"next": f"/start{query}"})
    assert (get_frame_ancestors(idle), f'href="/start{query}"' in idle.text) == (CHART_ORIGIN, True)
    assert get_frame_ancestors(frame.get("/sign-in")) == "'none'"
    form, fields = frame.get(f"/start{query}"), {"screener0": "phq9", "device": "link"}
    assert frame.post(f"/start{query}", data=fields).status_code == 403
    frame.headers["Sec-Fetch-Site"] = "cross-site"
    assert submit_page(frame, form, f"/start{query}", **fields).status_code == 403
    assert list_stored_sessions(service) == []


def test_blocked_cookies_leave_the_launch_unspent(browser, ehr):
    path = build_launch_path(ehr, patient="7")
    probe = browser.get(path, headers=FRAME)
    assert {"Secure", "HttpOnly", "SameSite=none", "Partitioned"} <= set(
        probe.headers["set-cookie"].split("; ")
    )
    browser.cookies.clear()
    offer = browser.get(probe.headers["location"], headers=FRAME)
    assert f'href="{path.replace("&", "&amp;")}" target="_blank"' in offer.text
    assert ehr.take_requests() == []
