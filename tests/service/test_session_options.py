"""Several screeners on one link, requested full forms, progress, return URLs and date filters."""

from datetime import timedelta

import pytest

from askless.core.clock import get_current_time
from tests.clock import advance_time
from tests.harness import assert_error_response, assert_success
from tests.web.clients import PatientClient, create_form_client

PORTAL = "https://portal.example"


def post_session(client, key=None, **fields):
    return client.post("/v1/sessions", json=fields, headers={"Idempotency-Key": key} if key else {})


def save_site(admin, **fields):
    return admin.put("/v1/sites/north", json=fields)


def test_one_link_asks_each_screener_then_offers_return(service, admin, clinic):
    assert_success(save_site(admin, return_origins=[f"{PORTAL}:443/"]))
    fields = {"screeners": ["phq9", "gad7"], "full_form": True, "return_url": f"{PORTAL}/a?b=1&c"}
    started = assert_success(post_session(clinic, **fields), 201)
    patient = PatientClient(service.create_client(), started["url"])
    assert PORTAL not in patient.complete_session().text
    patient.submit("continue")
    assert f'href="{PORTAL}/a?b=1&amp;c"' in patient.complete_session().text
    parts = [clinic.get_session({"id": session_id}) for session_id in started["series"]]
    assert [(part["screener"], len(part["responses"])) for part in parts] == [
        ("phq9", 9),
        ("gad7", 7),
    ]
    assert_success(save_site(admin, return_origins=[]))
    assert PORTAL not in patient.reload_page().text


def test_retry_returns_same_series_at_its_unfinished_part(clinic):
    fields = {"screeners": ["phq9", "gad7"]}
    first = assert_success(post_session(clinic, "key", **fields))
    clinic.complete_session(first)
    retry = assert_success(post_session(clinic, "key", **fields))
    assert (retry["series"], retry["id"]) == (first["series"], first["series"][1])
    for other in ({"screener": "phq9"}, fields | {"full_form": True}):
        reply = post_session(clinic, "key", **other)
        assert reply.json()["code"] == "idempotency_key_reused"
    assert len(assert_success(clinic.get("/v1/sessions"))["items"]) == 2


def test_invalid_screener_list_starts_nothing(clinic):
    for fields in (
        {},
        {"screeners": []},
        {"screeners": ["phq9", "phq9"]},
        {"screeners": "phq9"},
        {"screener": "phq9", "screeners": ["phq9"]},
    ):
        assert_error_response(post_session(clinic, **fields), 422)
    assert_error_response(post_session(clinic, screeners=["phq9", "unknown"]), 404)
    assert assert_success(clinic.get("/v1/sessions"))["items"] == []


def test_return_url_needs_listed_origin(admin, clinic):
    assert_success(save_site(admin, return_origins=[PORTAL]))
    for url in (
        "http://portal.example/",
        f"{PORTAL}:8443/",
        f"{PORTAL}.other.example/",
        f"{PORTAL}@other.example/",
        "https://other.example\\@portal.example/",
        "javascript:alert(1)",
        "//portal.example",
    ):
        assert_error_response(post_session(clinic, screener="phq9", return_url=url), 422)
    reply = post_session(admin, screener="phq9", return_url=PORTAL)  # at the site `default`
    assert_error_response(reply, 422, "return_url_not_allowed")


def test_saving_site_keeps_omitted_fields(service, admin, clinic):
    assert_success(save_site(admin, help="Call 123."))
    forms, path = create_form_client(service, "admin"), "/admin/sites/north/settings"
    forms.submit(path, time_zone="Europe/Madrid", return_origins=PORTAL)
    assert PORTAL in forms.get(path).text
    site = assert_success(admin.get("/v1/sites/north"))
    expected = {"help": "Call 123.", "time_zone": "Europe/Madrid", "return_origins": [PORTAL]}
    assert site == site | expected
    restored = assert_success(save_site(admin))
    assert restored == site | {"help": restored["help"]} != site
    for fields in ({"time_zone": "../etc"}, {"return_origins": [f"{PORTAL}/path"]}):
        assert_error_response(save_site(admin, **fields), 422)


@pytest.mark.parametrize("full_form", [False, True])
def test_progress_bounds_remaining_items(service, clinic, full_form):
    session = clinic.start_session(full_form=full_form)
    patient, progress = service.create_client(session["token"]), [session["progress"]]
    while session["item"]:
        session = assert_success(patient.submit_response(session, 0))
        progress.append(session["progress"])
    count = len(progress) - 1
    assert (count == 9) == full_form
    expected = [{"answered": index, "max_remaining": 9 - index} for index in range(count)]
    assert progress == [*expected, {"answered": count, "max_remaining": 0}]
    assert patient.get_session(session)["progress"] == {"answered": 0, "max_remaining": 0}
    assert clinic.get_session(session)["progress"] == progress[-1]


def test_requested_full_form_is_not_in_live_error_rates(admin, clinic):
    clinic.complete_session(clinic.start_session(full_form=True))
    report = assert_success(admin.get("/v1/screeners/phq9/monitoring"))
    assert report["result"]["full_forms"]["sessions"] == 0


def test_sessions_are_filtered_by_date(service, clinic):
    earlier = clinic.start_session()["id"]
    advance_time(service, days=10)
    later, day = clinic.start_session()["id"], (get_current_time() - timedelta(days=5)).date()
    for name, expected in (("since", later), ("until", earlier)):
        page = assert_success(clinic.get("/v1/sessions", params={name: day.isoformat()}))
        assert [session["id"] for session in page["items"]] == [expected]
