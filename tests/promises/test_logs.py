"""Nothing that users send reaches a log or a metric, and no secret reaches the database."""

import json
import re
import subprocess
import sys

import pytest
from sqlalchemy import select

from askless.database.schema import load_all_tables
from tests.commands import run_askless, start_server
from tests.harness import ApiClient, assert_success
from tests.promises.helpers import create_api_key
from tests.synthetic import format_as_csv, generate_phq9_answers
from tests.web.clients import submit_form

pytestmark = pytest.mark.spawn

MARKER = "zq7marker"
PASSWORD = f"long {MARKER} password 93"
INSTRUMENT = {
    "id": "marked",
    "title": MARKER,
    "items": [
        {
            "id": f"m{number}",
            "text": f"{MARKER} question {number}",
            "options": [
                {"value": value, "label": f"{MARKER} answer {value}"} for value in range(4)
            ],
            "alert_values": [3] if number == 0 else [],
        }
        for number in range(9)
    ],
}


def run_calibration_and_studies(admin):
    assert_success(admin.post("/v1/instruments", json=INSTRUMENT))
    rows = [
        [*(f"{MARKER} answer {value}" for value in row), f"{MARKER}{n}", f"{MARKER}-{n % 2}"]
        for n, row in enumerate(generate_phq9_answers(120))
    ]
    text = format_as_csv(rows, [*(item["id"] for item in INSTRUMENT["items"]), "who", MARKER])
    dataset = admin.create_dataset(
        text, "marked", {"respondent": "who", "keep": [MARKER]}, f"{MARKER}.csv"
    )
    for name, content in (
        (f"{MARKER}.xlsx", f"PK\x03\x04{MARKER}"),
        (f"{MARKER}.csv", f"m0\n{MARKER}"),
    ):
        assert admin.post_dataset(content, "marked", name=name).status_code == 422
    admin.publish_screener("marked", admin.run_calibration(dataset, engine="curtailment")["id"])
    study = {"dataset": dataset, "outcome": MARKER, "methods": ["sum_score", "tree"]}
    admin.run_study("classifiers", **study, positive=f"{MARKER}-1")
    failed = admin.run_job("/v1/studies", study | {"kind": "classifiers", "positive": MARKER})
    assert MARKER in failed["error"]["detail"]


def run_sessions(admin, anonymous):
    """Return the secrets that were used."""
    started = [admin.start_session("marked", subject=f"{MARKER}-{number}") for number in range(2)]
    assert MARKER in anonymous.get(started[0]["url"], follow_redirects=True).text
    with ApiClient(str(admin.base_url), started[0]["token"]) as patient:
        assert patient.submit_response(started[0], MARKER).status_code == 422
        assert patient.submit_response(started[0], 0, item=MARKER).status_code == 409
        patient.complete_session(started[0], default=3)
    admin.complete_session(started[1], default=3)
    first, second = (alert["id"] for alert in assert_success(admin.get("/v1/alerts"))["items"])
    assert_success(admin.post(f"/v1/alerts/{first}/acknowledge", json={"note": MARKER}))
    with ApiClient(str(admin.base_url), admin.secret) as disposable_client:
        assert (
            disposable_client.post(
                f"/v1/alerts/{second}/acknowledge", json={"note": MARKER}
            ).status_code
            == 500
        )
    assert_success(admin.get("/v1/sessions", params={"subject": f"{MARKER}-0"}))
    assert_success(admin.get(f"/fhir/QuestionnaireResponse/{started[0]['id']}"))
    assert MARKER in admin.get("/v1/exports/sessions.csv").text
    assert_success(
        admin.post("/v1/erasures", json={"subject": f"{MARKER}-1", "as_respondent": True})
    )
    return [session["token"] for session in started]


def sign_in(browser, link):
    """Return the secrets that were used."""
    form = {"name": MARKER, "username": MARKER, "password": PASSWORD, "repeated": PASSWORD}
    assert submit_form(browser, link, **form | {"username": "root"}).status_code == 303
    search = submit_form(browser, "/subjects", subject=f"{MARKER}-0")
    assert MARKER in browser.get(search.headers["Location"]).text
    cookies = [cookie.value for cookie in browser.cookies.jar if len(cookie.value) > 40]
    assert submit_form(browser, "/sign-in", username=PASSWORD, password=MARKER).is_client_error
    return [link.rpartition("/")[2], PASSWORD, *cookies]


def send_invalid_requests(admin, anonymous):
    replies = [
        anonymous.get(f"/{MARKER}?{MARKER}={MARKER}", headers={"User-Agent": MARKER}),
        anonymous.get(f"/p/{MARKER}"),
        anonymous.get("/v1/sessions", headers={"Authorization": f"Bearer {MARKER}"}),
        anonymous.request(MARKER.upper(), "/v1/sessions"),
        admin.get(f"/v1/sessions/{MARKER}"),
        admin.post(
            "/v1/sessions", content=f"{{{MARKER}", headers={"Content-Type": "application/json"}
        ),
        admin.post("/fhir/QuestionnaireResponse", json={"resourceType": MARKER}),
        admin.post(
            "/v1/datasets",
            content=MARKER,
            headers={"Content-Type": f"multipart/form-data; boundary={MARKER}"},
        ),
    ]
    assert all(reply.is_client_error for reply in replies)


def test_user_input_reaches_no_log_or_metric(settings, database, tmp_path):
    key, link = create_api_key(database), run_askless("accounts", "setup", settings=settings).stdout
    with (
        database.begin_write() as tx
    ):  # causes an error whose message, on PostgreSQL, quotes the note
        tx.connection.exec_driver_sql("CREATE UNIQUE INDEX one_note ON alerts (note)")
    with (
        (tmp_path / "log").open("w") as log,
        start_server(settings, log=log) as (url, server),
        ApiClient(url, key) as admin,
        ApiClient(url) as anonymous,
    ):
        run_calibration_and_studies(admin)
        secrets = [key, *run_sessions(admin, anonymous)]
        secrets += sign_in(anonymous, re.search(r"/welcome/\S+", link)[0])
        send_invalid_requests(admin, anonymous)
        metrics = admin.get("/metrics")
        server.terminate()
        printed = server.communicate(timeout=300)[0]
    logged = (tmp_path / "log").read_text()
    assert 'route="/v1/sessions/{session_id}/responses"' in metrics.text
    for value in (MARKER, *secrets):
        assert value.lower() not in (logged + printed + metrics.text).lower()
    assert not [secret for secret in secrets if secret in dump_tables(database)]
    assert_structured_log(logged, metrics.headers["X-Request-Id"])


def dump_tables(database):
    with database.begin_read() as tx:
        tables = load_all_tables().sorted_tables
        return repr([[*map(tuple, tx.execute(select(table)))] for table in tables])


def assert_structured_log(logged, metrics_request_id):
    lines = [json.loads(line) for line in logged.splitlines()]
    assert all({"event", "level", "timestamp"} <= line.keys() for line in lines)
    assert "job started" in {line["event"] for line in lines}
    requests = [line for line in lines if line["event"] == "request"]
    by_id = {line["request_id"]: line for line in requests}
    assert len(by_id) == len(requests)
    assert by_id[metrics_request_id]["route"] == "/metrics"
    (error_line,) = (line for line in lines if line.get("error") == "IntegrityError")
    assert by_id[error_line["request_id"]]["status"] == 500


@pytest.mark.parametrize(
    ("statement", "event"),
    [
        ("warnings.warn(mark)", "UserWarning"),
        ("logging.getLogger('library').error('Bad value %s', mark)", "Bad value %s"),
        ("threading.Thread(target=int, args=[mark]).start()", "thread failed"),
        ("print(mark); print(mark, file=sys.stderr); int(mark)", "process failed"),
    ],
)
def test_background_process_logs_events_without_values(statement, event):
    program = (
        "import logging, sys, threading, warnings; from askless.core.logs import configure_logs;"
        f"configure_logs(discard_other_output=True); mark = sys.argv[1]; {statement}"
    )
    command = [sys.executable, "-c", program, MARKER]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert json.loads(result.stderr)["event"] == event
    assert MARKER not in result.stdout + result.stderr
