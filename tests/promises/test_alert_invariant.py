"""A stateful property test of the invariant in `askless.sessions.service`, over every interface.

One patient has a series of two screeners. Rules open links and tabs, hand over, lock, expire,
void and withdraw in any order, and send answers with every credential that was ever issued. The
reference model is the set of alerting answers sent so far.
"""

from dataclasses import dataclass

import pytest
from hypothesis import HealthCheck, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test
from sqlalchemy import select

from askless.notifications.tables import notifications
from askless.sessions.tables import alerts
from tests.clock import advance_time
from tests.fhir.form_filler import (
    NEXT_QUESTION_PATH,
    STORE_PATH,
    build_empty_response,
    get_contained_form,
    post_resource,
    publish_fixed,
)
from tests.harness import assert_success
from tests.web.clients import PatientClient, create_form_client, read_field, read_hidden_fields

HELP = "Ring the bell"
SCREENERS = ("first", "second")
ALERT_VALUES = (2, 3)
MAX_IDLE_PERIODS = 5  # of four days, which keeps every token within its 30 days

parts = st.sampled_from([0, 1])
values = st.sampled_from([0, *ALERT_VALUES])
items = st.sampled_from(["harm", "harm", "other"])
indices = st.integers(0, 7)


@dataclass
class Tab:
    patient: PatientClient
    page: object


def choose_element(elements, index):
    return elements[index % len(elements)]


class SeriesMachine(RuleBasedStateMachine):
    def __init__(self, service, clinic, staff_forms, revoked, tablet):
        super().__init__()
        self.service, self.clinic, self.staff_forms = service, clinic, staff_forms
        self.revoked, self.tablet, self.api = revoked, tablet, service.create_client()
        self.links, self.tabs, self.expected_alerts, self.idle_periods = [], [], set(), 0
        form = {"screener0": "first", "screener1": "second", "subject": "MRN", "device": "tablet"}
        self.add_link(staff_forms.submit("/start", **form))
        newest = assert_success(clinic.get("/v1/sessions", params={"limit": 2}))["items"]
        self.session_ids = [session["id"] for session in reversed(newest)]

    def add_link(self, page):
        self.links.append(read_field(page, "link"))
        self.open_link(len(self.links) - 1)

    def get_authorization(self, index):
        tokens = [link.rpartition("/")[2] for link in self.links]
        return {"Authorization": f"Bearer {choose_element([self.clinic.secret, *tokens], index)}"}

    def list_alerts(self):
        query = select(alerts).where(alerts.c.session_id.in_(self.session_ids))
        with self.service.database.begin_read() as tx:
            return tx.execute(query).all()

    def list_notified_alert_ids(self):
        query = select(notifications.c.event).where(
            notifications.c.session_id.in_(self.session_ids)
        )
        with self.service.database.begin_read() as tx:
            events = tx.execute(query).scalars().all()
        return sorted(each["data"]["alert"] for each in events if each["type"] == "alert.raised")

    def check_reply(self, reply, session_id, item, value):
        assert not reply.is_server_error
        if item == "harm" and value in ALERT_VALUES:
            self.expected_alerts.add((session_id, value))
            assert HELP in reply.text
            standing = {(a.session_id, a.value) for a in self.list_alerts() if not a.withdrawn}
            assert (session_id, value) in standing

    @rule(index=indices)
    def open_link(self, index):
        patient = PatientClient(self.tablet, choose_element(self.links, index))
        self.keep_tab(patient)

    def keep_tab(self, patient):
        if 'name="item"' in patient.page.text:
            self.tabs.append(Tab(patient, patient.page))

    @rule(index=indices, value=values, has_cookies=st.booleans())
    def answer_on_page(self, index, value, has_cookies):
        tab = choose_element(self.tabs, index)
        fields = read_hidden_fields(tab.page)
        tab.patient.client = self.tablet if has_cookies else self.api
        reply = tab.patient.submit("answer", tab.page, value=value)
        self.check_reply(reply, fields["session"], fields["item"], value)
        self.keep_tab(tab.patient)

    @rule(index=indices, action=st.sampled_from(["back", "continue", "lock"]))
    def press_button(self, index, action):
        tab = choose_element(self.tabs, index)
        tab.patient.client = self.tablet
        assert not tab.patient.submit(action, tab.page).is_server_error
        self.keep_tab(tab.patient)

    @rule(index=indices, part=parts, item=items, value=values, is_valid=st.booleans())
    def answer_over_rest(self, index, part, item, value, is_valid):
        body = {"item": item, "value": value} | ({} if is_valid else {"unknown": True})
        path = f"/v1/sessions/{self.session_ids[part]}/responses"
        reply = self.api.post(path, json=body, headers=self.get_authorization(index))
        self.check_reply(reply, self.session_ids[part], item, value)

    @rule(index=indices, part=parts, value=values, is_valid=st.booleans())
    def answer_over_fhir(self, index, part, value, is_valid):
        coding = {"system": "urn:askless:option:harm", "code": str(value)}
        link_ids = ["harm"] if is_valid else ["unknown", "harm"]
        answers = [{"linkId": each, "answer": [{"valueCoding": coding}]} for each in link_ids]
        message = build_empty_response(
            self.api, SCREENERS[part], item=answers, subject={"reference": "MRN"}
        )
        session_id = self.session_ids[part]
        get_contained_form(message)["identifier"] = [
            {"system": "urn:askless:session", "value": session_id}
        ]
        path = (
            NEXT_QUESTION_PATH
            if is_valid
            else choose_element([NEXT_QUESTION_PATH, STORE_PATH], value)
        )
        reply = post_resource(self.api, path, message, **self.get_authorization(index))
        self.check_reply(reply, session_id, "harm", value)

    @rule(part=parts)
    def answer_with_revoked_key(self, part):
        reply = self.revoked.submit_response({"id": self.session_ids[part]}, 1, "harm")
        assert (reply.status_code, HELP in reply.text) == (401, False)

    @rule(index=indices, part=parts, item=items)
    def withdraw_response(self, index, part, item):
        path = f"/v1/sessions/{self.session_ids[part]}/responses/{item}"
        assert not self.api.delete(path, headers=self.get_authorization(index)).is_server_error

    @rule(part=parts, device=st.sampled_from(["tablet", "link"]))
    def hand_over(self, part, device):
        page = self.staff_forms.submit(
            f"/sessions/{self.session_ids[part]}/handover", device=device
        )
        if page.is_success:
            self.add_link(page)

    @rule(part=parts)
    def void_session(self, part):
        assert_success(self.clinic.post(f"/v1/sessions/{self.session_ids[part]}/void"))

    @rule(duration=st.sampled_from([{"minutes": 6}, {"minutes": 6}, {"days": 4}]))
    def stay_idle(self, duration):
        if self.idle_periods < MAX_IDLE_PERIODS:
            self.idle_periods += 1
            advance_time(self.service, **duration)

    @rule()
    def acknowledge_alerts(self):
        for alert in self.list_alerts():
            assert_success(self.clinic.post(f"/v1/alerts/{alert.id}/acknowledge"))

    @rule(part=parts)
    def read_with_replaced_tokens(self, part):
        for index in range(1, len(self.links)):
            path = f"/v1/sessions/{self.session_ids[part]}"
            assert self.api.get(path, headers=self.get_authorization(index)).status_code == 401

    @invariant()
    def check_alerts_match_model(self):
        stored = self.list_alerts()
        assert {(alert.session_id, alert.value) for alert in stored} == self.expected_alerts
        open_alerts = [(a.session_id, a.value) for a in stored if not a.acknowledged_at]
        assert len(open_alerts) == len(set(open_alerts))
        standing = [(a.session_id, a.value) for a in stored if not a.withdrawn]
        assert len(standing) == len(set(standing))
        assert self.list_notified_alert_ids() == sorted(alert.id for alert in stored)
        for session_id in {session_id for session_id, _ in open_alerts}:
            assert self.clinic.get_session({"id": session_id})["awaiting_review"]

    def teardown(self):
        self.api.close()
        self.tablet.cookies.clear()


@pytest.fixture
def revoked(service, admin):
    key = assert_success(admin.post("/v1/keys", json={"role": "admin"}))
    assert_success(admin.delete(f"/v1/keys/{key['id']}"))
    return service.create_client(key["key"])


def test_alerting_answer_always_raises_alert_and_returns_help(service, admin, clinic, revoked):
    options = [{"value": value, "label": f"Option {value}"} for value in range(4)]
    harm = {"id": "harm", "text": "Harm?", "options": options, "alert_values": [1, *ALERT_VALUES]}
    other = {"id": "other", "text": "Other?", "options": options}
    publish_fixed(admin, "first", [harm, other], [4])
    publish_fixed(admin, "second", [other, harm], [4])
    assert_success(admin.put("/v1/sites/north", json={"help": HELP}))
    # No worker runs, so events are queued and never sent.
    assert_success(admin.put("/v1/sites/north/webhook", json={"url": "https://receiver.test"}))
    staff_forms, tablet = (
        create_form_client(service, "clinic", site="north"),
        service.create_client(),
    )

    @seed(0)
    def create_machine():
        return SeriesMachine(service, clinic, staff_forms, revoked, tablet)

    options = settings(
        max_examples=25,
        stateful_step_count=30,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(create_machine, settings=options)
