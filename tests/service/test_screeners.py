"""Publishing screeners, and the built-in ones."""

from askless.server.bootstrap import open_database
from tests.harness import assert_error_response, assert_success
from tests.synthetic import format_as_csv, generate_phq9_answers


def create_fixed_calibration(admin, instrument, cutoffs, labels=(), **request):
    target = {"cutoffs": cutoffs, "labels": labels}
    request |= {"instrument": instrument, "engine": "fixed", "target": target}
    return assert_success(admin.post("/v1/calibrations", json=request), 202)["id"]


def test_builtin_screeners_exist_at_first_start(clinic):
    screeners = assert_success(clinic.get("/v1/screeners"))["items"]
    summaries = [(each["name"], each["engine"], each["target"]["cutoffs"]) for each in screeners]
    assert summaries == [("gad7", "fixed", [10]), ("phq9", "lscat", [10])]


def test_publication_survives_restart_and_affects_only_new_sessions(service, admin):
    started_session = admin.start_session("gad7")
    new_calibration_id = create_fixed_calibration(admin, "gad7", [3])
    admin.publish_screener("gad7", new_calibration_id)
    open_database(service.settings).close()
    results = [
        admin.complete_session(session, 1)["decision"]["result"]
        for session in (started_session, admin.start_session("gad7"))
    ]
    assert results == ["not_eligible", "eligible"]
    history = assert_success(admin.get("/v1/screeners/gad7/publications"))["items"]
    published_ids = [publication["calibration"] for publication in history]
    assert published_ids == [new_calibration_id, started_session["calibration"]]


def test_skippable_alerting_item_requires_acceptance(admin):
    publication = {"calibration": create_fixed_calibration(admin, "phq9", [10], always_ask=[])}
    response = admin.put("/v1/screeners/short", json=publication)
    assert "phq9" in assert_error_response(response, 422, "skips_alerting_items")["detail"]
    assert_error_response(admin.get("/v1/screeners/short"), 404)
    assert_success(
        admin.put("/v1/screeners/short", json=publication | {"allow_skipped_alerts": True})
    )


def test_decision_has_band_index_and_label(admin):
    labels = ["minimal", "mild", {"en": "moderate", "es": "moderada"}, "severe"]
    admin.publish_screener("bands", create_fixed_calibration(admin, "gad7", [5, 10, 15], labels))
    decision = admin.complete_session(admin.start_session("bands", language="es"), 2)["decision"]
    assert decision["result"] == "eligible"
    assert (decision["band"], decision["band_label"]) == (2, "moderada")


def test_full_form_share_defaults_to_zero_and_survives_publication(admin):
    adaptive_session = admin.start_session("gad7")
    admin.publish_screener("gad7", adaptive_session["calibration"], full_form_share=1)
    admin.publish_screener("gad7", create_fixed_calibration(admin, "gad7", [3]))
    full_form_session = admin.complete_session(admin.start_session("gad7"), 3)
    assert adaptive_session["full_form"] is False
    assert (full_form_session["full_form"], full_form_session["decision"]["score"]) == (True, 21)


def test_booleans_and_numbers_are_not_coerced(admin):
    publication = {"calibration": assert_success(admin.get("/v1/screeners/phq9"))["calibration"]}
    for invalid_fields in ({"allow_skipped_alerts": 1}, {"full_form_share": True}):
        response = admin.put("/v1/screeners/phq9", json=publication | invalid_fields)
        assert_error_response(response, 422, "invalid_request")
    assert_error_response(admin.post("/v1/sessions", json={"screener": "phq9", "tablet": 0}), 422)
    screener = admin.publish_screener("phq9", publication["calibration"], full_form_share=1)
    assert screener["full_form_share"] == 1


def list_screener_names(client, **params):
    page = assert_success(client.get("/v1/screeners", params=params))
    return [screener["name"] for screener in page["items"]]


def test_retired_screener_finishes_sessions_and_starts_none(service, admin, clinic):
    request, headers = {"screener": "gad7"}, {"Idempotency-Key": "first"}
    session = assert_success(clinic.post("/v1/sessions", json=request, headers=headers))
    retired = assert_success(admin.delete("/v1/screeners/gad7"))
    open_database(service.settings).close()  # a restart does not restore a built-in screener
    assert assert_success(admin.delete("/v1/screeners/gad7")) == retired
    assert_error_response(clinic.post("/v1/sessions", json=request), 409, "screener_retired")
    retry = assert_success(clinic.post("/v1/sessions", json=request, headers=headers))
    assert retry["id"] == session["id"]
    assert clinic.complete_session(session, 3)["decision"]["result"] == "eligible"
    assert len(assert_success(admin.get("/v1/sessions"))["items"]) == 1
    assert list_screener_names(clinic) == ["phq9"]
    assert list_screener_names(clinic, include_retired=True) == ["gad7", "phq9"]
    assert session["id"] in admin.get("/v1/exports/sessions.csv?screener=gad7").text
    assert_error_response(admin.delete("/v1/screeners/unknown"), 404, "screener_not_found")


def test_publishing_restores_retired_screener(admin):
    retired = assert_success(admin.delete("/v1/screeners/gad7"))
    assert retired["retired_at"]
    assert admin.publish_screener("gad7", retired["calibration"])["retired_at"] is None
    assert admin.start_session("gad7")["calibration"] == retired["calibration"]
    assert len(assert_success(admin.get("/v1/screeners/gad7/publications"))["items"]) == 2


def test_name_that_differs_only_in_case_is_rejected(admin):
    calibration_id = assert_success(admin.delete("/v1/screeners/gad7"))["calibration"]
    for name in ("PHQ9", "Gad7"):
        response = admin.put(f"/v1/screeners/{name}", json={"calibration": calibration_id})
        assert name.lower() in assert_error_response(response, 409)["detail"]
    assert list_screener_names(admin, include_retired=True) == ["gad7", "phq9"]


def test_unmet_bounds_require_acceptance(admin, worker):
    dataset = admin.create_dataset(format_as_csv(generate_phq9_answers(1_000)))
    calibration = admin.run_calibration(dataset, engine="curtailment", stopping={"max_items": 3})
    live = assert_success(admin.get("/v1/screeners/phq9"))
    response = admin.put("/v1/screeners/phq9", json={"calibration": calibration["id"]})
    assert_error_response(response, 409, "unmet_bounds")
    assert assert_success(admin.get("/v1/screeners/phq9")) == live
    screener = admin.publish_screener("phq9", calibration["id"], accept_unmet_bounds=True)
    assert screener["calibration"] == calibration["id"]
    entry = assert_success(admin.get("/v1/audit?action=screener.publish"))["items"][0]
    assert entry["details"] == {
        "calibration": calibration["id"],
        "accept_unmet_bounds": True,
        "verdict": "unmet",
    }


def test_calibration_that_decides_nobody_requires_acceptance(admin):
    calibration_id = create_fixed_calibration(admin, "gad7", [10], stopping={"max_items": 1})
    response = admin.put("/v1/screeners/gad7", json={"calibration": calibration_id})
    assert_error_response(response, 409, "unmet_bounds")


def test_comparison_lists_what_changes(admin):
    labels = ["minimal", {"en": "mild", "es": "leve"}, "moderate"]
    params = {"calibration": create_fixed_calibration(admin, "phq9", [5, 10], labels)}
    rows = assert_success(admin.get("/v1/screeners/phq9/comparison", params=params))["rows"]
    changes = {key: (row["current"], row["proposed"]) for key, row in rows.items()}
    assert changes["positive"] == ("a full score of 10 or more", "a full score of 5 or more")
    assert changes["cutoffs"] == ("10", "5, 10")
    assert changes["band_labels"] == ("None", "minimal; mild / leve; moderate")
    assert changes["verdict"][1] == "It gives the same result as asking every item"
    assert changes["finish_positives"] == ("Yes", "No")
    assert changes["items"] == ("4.6 on average, from 3 to 9", "Not measured")
    assert changes["miss_rate"] == ("0.88%", "Not measured")
    assert [key for key, row in rows.items() if not row["is_changed"]] == [
        "instrument",
        "always_ask",
    ]


def test_comparison_gives_error_rates_at_each_cutoff(admin, worker):
    dataset = admin.create_dataset(format_as_csv(generate_phq9_answers(300)))
    params = {"calibration": admin.run_calibration(dataset, (5, 10), engine="fixed")["id"]}
    rows = assert_success(admin.get("/v1/screeners/phq9/comparison", params=params))["rows"]
    assert rows["miss_rate"]["proposed"] == "0% at 5; 0% at 10"
