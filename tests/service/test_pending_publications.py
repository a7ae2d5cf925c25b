"""Publications that wait for their calibration."""

import pytest

from askless.studies.tables import studies
from tests.harness import assert_error_response, assert_success
from tests.synthetic import format_as_csv, generate_phq9_answers
from tests.web.clients import create_form_client


@pytest.fixture
def study(service, admin):
    """A study with a recommendation. No worker runs afterwards, so a publication waits."""
    dataset = admin.create_dataset(format_as_csv(generate_phq9_answers(600)))
    options = {"target": {"cutoffs": [10]}, "engines": ["curtailment"]}
    with service.run_worker():
        return admin.run_study("engines", dataset=dataset, **options)


def request_publication(client, study, screener="phq9", **fields):
    """Publish the study's recommendation, and return the id of its queued calibration."""
    path = f"/v1/studies/{study['id']}/publish"
    return assert_success(client.post(path, json={"screener": screener, **fields}), 202)["id"]


def run_calibrations(service, admin, *calibration_ids):
    with service.run_worker():
        for calibration_id in calibration_ids:
            assert admin.wait_for_job(f"/v1/calibrations/{calibration_id}")["status"] == "ready"


def list_pending(admin):
    return assert_success(admin.get("/v1/pending-publications"))["items"]


def list_statuses(admin):
    return [pending["status"] for pending in list_pending(admin)]


def get_screener(admin):
    return assert_success(admin.get("/v1/screeners/phq9"))


def test_publication_is_listed_and_credited_to_its_author(service, admin, study):
    author = service.create_staff_client("admin", name="Research office")
    calibration_id = request_publication(author, study, "new", full_form_share=0.1)
    (pending,) = list_pending(admin)
    assert (pending["screener"], pending["requested_by"]) == ("new", "Research office")
    assert (pending["calibration"], pending["status"]) == (calibration_id, "waiting")
    run_calibrations(service, admin, calibration_id)
    assert list_statuses(admin) == ["published"]
    assert assert_success(admin.get("/v1/screeners/new"))["full_form_share"] == 0.1
    (publication,) = assert_success(admin.get("/v1/screeners/new/publications"))["items"]
    assert publication["published_by"] == "Research office"
    actors = [
        assert_success(admin.get("/v1/audit", params={"action": action}))["items"][0]["actor"]
        for action in ("study.publish", "screener.publish")
    ]
    assert actors[0] == actors[1]
    entry = assert_success(admin.get("/v1/audit?action=screener.publish"))["items"][0]
    assert "allow_skipped_alerts" not in entry["details"]
    response = admin.post(f"/v1/pending-publications/{calibration_id}/cancel")
    assert_error_response(response, 409, "already_finished")


def test_cancelled_publication_leaves_calibration_running(service, admin, study):
    before, calibration_id = get_screener(admin), request_publication(admin, study)
    for _ in range(2):
        cancelled = assert_success(admin.post(f"/v1/pending-publications/{calibration_id}/cancel"))
        assert cancelled["status"] == "cancelled"
    run_calibrations(service, admin, calibration_id)
    assert (get_screener(admin), list_statuses(admin)) == (before, ["cancelled"])
    response = admin.post(f"/v1/pending-publications/{before['calibration']}/cancel")
    assert_error_response(response, 404, "publication_not_found")


def test_cancelled_calibration_cancels_its_publication(admin, study):
    assert_success(admin.post(f"/v1/calibrations/{request_publication(admin, study)}/cancel"))
    assert list_statuses(admin) == ["cancelled"]


@pytest.mark.parametrize("decision", ["publish", "retire"])
def test_later_decision_is_not_overwritten(service, admin, study, decision):
    calibration_id = request_publication(admin, study)
    if decision == "publish":
        expected = admin.publish_screener("phq9", get_screener(admin)["calibration"])
    else:
        expected = assert_success(admin.delete("/v1/screeners/phq9"))
    run_calibrations(service, admin, calibration_id)
    assert (get_screener(admin), list_statuses(admin)) == (expected, ["superseded"])


def test_later_request_supersedes_earlier_one(service, admin, study):
    calibration_ids = [request_publication(admin, study, name) for name in ("phq9", "new", "phq9")]
    run_calibrations(service, admin, *calibration_ids)
    assert list_statuses(admin) == ["published", "published", "superseded"]
    assert get_screener(admin)["calibration"] == calibration_ids[-1]


def test_unmet_bounds_reject_publication_and_keep_calibration(service, admin, study):
    with service.database.begin_write() as tx:
        report = tx.execute(studies.select()).one().report
        report["result"]["recommendation"]["request"]["stopping"]["max_items"] = 2
        tx.execute(studies.update().values(report=report))
    before = get_screener(admin)
    rejected_id = request_publication(admin, study)
    accepted_id = request_publication(admin, study, "accepted", accept_unmet_bounds=True)
    run_calibrations(service, admin, rejected_id, accepted_id)
    assert (get_screener(admin), list_statuses(admin)) == (before, ["published", "rejected"])
    assert "accept_unmet_bounds" in list_pending(admin)[1]["detail"]


def test_waiting_names_that_differ_only_in_case_are_rejected(admin, study):
    request_publication(admin, study, "new")
    response = admin.post(f"/v1/studies/{study['id']}/publish", json={"screener": "NEW"})
    assert_error_response(response, 409, "name_conflict")
    assert list_statuses(admin) == ["waiting"]


def test_unmet_verdict_of_study_requires_acceptance(service, admin, study):
    with service.database.begin_write() as tx:
        report = tx.execute(studies.select()).one().report
        report["verdict"]["status"] = "unmet"
        tx.execute(studies.update().values(report=report))
    response = admin.post(f"/v1/studies/{study['id']}/publish", json={"screener": "new"})
    assert_error_response(response, 409, "unmet_bounds")
    page = create_form_client(service, "admin").submit(
        f"/admin/studies/{study['id']}/publish", name="new"
    )
    assert 'id="accept_unmet_bounds-error"' in page.text
    assert list_pending(admin) == []
    request_publication(admin, study, "new", accept_unmet_bounds=True)
    assert list_statuses(admin) == ["waiting"]
