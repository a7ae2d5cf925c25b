"""An amendment's session takes the place of the one that it replaces."""

from askless.sessions.storage import open_session
from tests.fhir.form_filler import STORE_PATH, amend_response, build_phq_items, post_resource
from tests.harness import assert_success
from tests.web.clients import create_form_client


def test_amended_requested_full_form_is_not_a_sample(service, clinic):
    session = clinic.complete_session(clinic.start_session(subject="SYN-1", full_form=True))
    amended = amend_response(clinic, session, phq1=1)
    with service.database.begin_read() as tx:
        successor = open_session(tx, amended["id"])
    assert (successor.full_form, successor.is_sampled_full_form) == (True, False)


def test_series_page_shows_alert_of_amended_part(service, clinic):
    request = {"screeners": ["phq9", "gad7"], "subject": "SYN-1"}
    first = clinic.complete_session(assert_success(clinic.post("/v1/sessions", json=request)), 1)
    second, _ = assert_success(clinic.get("/v1/sessions"))["items"]
    amended = amend_response(clinic, first, phq1=2)
    page = create_form_client(service, "clinic", site="north").get(f"/sessions/{second['id']}")
    assert f'{amended["id"]}">The phq9 session given with this one needs review' in page.text


def test_voiding_series_voids_amendment_of_a_part(service, clinic):
    request = {"screeners": ["phq9", "gad7"], "subject": "SYN-1"}
    first = clinic.complete_session(assert_success(clinic.post("/v1/sessions", json=request)), 1)
    second, _ = assert_success(clinic.get("/v1/sessions"))["items"]
    amended = amend_response(clinic, first, phq9=0)
    forms = create_form_client(service, "clinic", site="north")
    forms.submit(f"/sessions/{second['id']}/void", note="Wrong patient", series="true")
    assert clinic.get_session(amended)["status"] == "voided"


def test_amended_assessment_stays_completed(clinic):
    request = {"subject": "SYN-1", "screeners": ["phq9"], "every_days": 14, "count": 2}
    schedule = assert_success(clinic.post("/v1/schedules", json=request))
    (session_id,) = schedule["assessments"][0]["sessions"]
    amend_response(clinic, clinic.complete_session(clinic.get_session({"id": session_id})), phq1=1)
    (assessment,) = assert_success(clinic.get(f"/v1/schedules/{schedule['id']}"))["assessments"]
    assert assessment["status"] == "completed"


def test_corrected_adaptive_session_declines_no_unasked_item(clinic):
    session = clinic.complete_session(clinic.start_session(), phq2=1)
    for _ in range(2):
        amended = clinic.get_session(amend_response(clinic, session, phq2=0))
        assert (amended["decision"]["result"], amended["full_form"]) == ("not_eligible", False)
        assert None not in [each["value"] for each in amended["responses"]]


def test_adaptive_session_that_is_amended_to_full_form_is_not_a_sample(service, clinic):
    session = clinic.complete_session(clinic.start_session())
    amended = amend_response(clinic, session, **{f"phq{number}": 0 for number in range(1, 10)})
    with service.database.begin_read() as tx:
        successor = open_session(tx, amended["id"])
    assert (successor.full_form, successor.is_sampled_full_form) == (True, False)


def test_correction_whose_answers_reach_the_cutoff_is_positive(clinic):
    values = {"phq1": 2, "phq2": 3, "phq3": 2, "phq5": 2, "phq6": 1, "phq7": 3}
    session = clinic.complete_session(clinic.start_session(), **values)
    response = assert_success(clinic.get(f"/fhir/QuestionnaireResponse/{session['id']}"))
    items = [item for item in response["item"] if item["linkId"] not in ("phq2", "phq8")]
    response |= {"status": "amended", "item": [*items, *build_phq_items(phq2=0)]}
    amended = clinic.get_session(assert_success(post_resource(clinic, STORE_PATH, response)))
    assert amended["decision"]["result"] == "eligible"
