from askless.sessions.lifecycle import create_session
from askless.sessions.schemas import SessionRequest
from askless.sessions.service import Submission, submit_responses
from tests.harness import assert_success
from tests.synthetic import PHQ9_ITEMS


def run_sessions(service, answers, screener="phq9", subject=None):
    """Complete a session for each row of `answers`, without HTTP: these tests need thousands."""
    with service.database.begin_write() as tx:
        for row in answers.tolist():
            session, _ = create_session(tx, SessionRequest(screener=screener, subject=subject))
            while item_id := session.pending_item:
                submission = Submission([(item_id, row[PHQ9_ITEMS.index(item_id)])])
                session = submit_responses(tx, session.id, submission).session


def get_monitoring_report(admin, screener="phq9", **parameters):
    return assert_success(admin.get(f"/v1/screeners/{screener}/monitoring", params=parameters))


def get_monitoring_result(admin, screener="phq9", **parameters):
    return get_monitoring_report(admin, screener, **parameters)["result"]


def enable_full_forms(admin):
    """Give every new `phq9` session the full form, and return the calibration's id."""
    calibration_id = assert_success(admin.get("/v1/screeners/phq9"))["calibration"]
    admin.publish_screener("phq9", calibration_id, full_form_share=1)
    return calibration_id


def publish_fixed_calibration(admin, screener="phq9", cutoffs=(10,), stopping=None):
    """Publish a calibration of the `fixed` engine with only full forms, and return its id."""
    request = {"engine": "fixed", "target": {"cutoffs": cutoffs}, "stopping": stopping or {}}
    response = admin.post("/v1/calibrations", json={"instrument": "phq9", **request})
    calibration_id = assert_success(response)["id"]
    admin.publish_screener(screener, calibration_id, full_form_share=1)
    return calibration_id


def complete_missed_cases(admin, case_count):
    """Complete full forms of cases whom `phq9` would have missed. Return the calibration's id."""
    negative_session = admin.complete_session(admin.start_session())
    first_answers = {response["item"]: 0 for response in negative_session["responses"]}
    calibration_id = enable_full_forms(admin)
    for _ in range(case_count):
        admin.complete_session(admin.start_session(), 3, **first_answers)
    return calibration_id
