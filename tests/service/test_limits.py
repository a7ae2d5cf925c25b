import json
import socket
from contextlib import suppress

import pytest

from tests.harness import assert_error_response, assert_success
from tests.synthetic import format_as_csv, generate_phq9_answers
from tests.web.clients import create_form_client

JSON = {"Content-Type": "application/json"}


@pytest.fixture
def backend():
    return "sqlite"


def test_large_body_is_rejected_with_or_without_content_length(admin):
    body = json.dumps({"screener": "x" * 5 * 2**20}).encode()
    for content in (body, iter([body])):
        assert_error_response(
            admin.post("/v1/sessions", content=content, headers=JSON), 413, "body_too_large"
        )


@pytest.mark.parametrize(
    ("path", "byte_count", "stated_limit"),
    [
        ("/v1/sessions/1/responses", 16 * 2**10, "16 KB"),
        ("/v1/sessions", 64 * 2**10, "64 KB"),
        ("/v1/instruments", 4 * 2**20, "4 MB"),
        ("/v1/calibrations/import", 16 * 2**20, "16 MB"),
    ],
)
@pytest.mark.parametrize("is_chunked", [False, True])
def test_each_route_has_its_own_body_limit(admin, path, byte_count, stated_limit, is_chunked):
    def post_padded(size):
        body = b"[]".ljust(size)
        return admin.post(path, content=iter([body]) if is_chunked else body, headers=JSON)

    assert_error_response(post_padded(byte_count), 422)
    problem = assert_error_response(post_padded(byte_count + 1), 413, "body_too_large")
    assert stated_limit in problem["detail"]


def test_max_length_text_fits_its_route(service, admin):
    """Each of these characters takes 12 bytes, in escaped JSON and in a form."""
    path, note = f"/sessions/{admin.start_session()['id']}/review", "🙂" * 2_000
    assert_success(admin.post(f"/v1{path}", content=json.dumps({"note": note}), headers=JSON))
    assert create_form_client(service, "admin").submit(path, note=note).status_code == 303
    languages = ["en", *(f"en-{number}" for number in range(10, 59))]
    body = json.dumps({"help": dict.fromkeys(languages, "🙂" * 4_000)})
    assert_success(admin.put("/v1/sites/default", content=body, headers=JSON))


@pytest.mark.parametrize("packet_size", [1_000, 2**20])
@pytest.mark.parametrize(
    ("byte_count", "status"), [(64 * 2**10, 200), (64 * 2**10 + 1, 400), (200_000, 400)]
)
def test_header_limit_does_not_depend_on_packet_size(service, packet_size, byte_count, status):
    head = b"GET /healthz HTTP/1.1\r\nHost: localhost\r\nPadding: ".ljust(byte_count - 4, b"x")
    request = head + b"\r\n\r\n"
    with socket.create_connection(("127.0.0.1", int(service.url.rpartition(":")[2]))) as client:
        with suppress(ConnectionError):  # the server may close before all of it is sent
            for start in range(0, len(request), packet_size):
                client.sendall(request[start : start + packet_size])
        assert client.recv(12) == b"HTTP/1.1 %d" % status


@pytest.mark.parametrize("depth", [40, 100_000])
def test_deeply_nested_json_is_rejected(admin, depth):
    body = '{"options": ' + "[" * depth + "]" * depth + "}"
    assert admin.post("/v1/calibrations", content=body, headers=JSON).status_code in (400, 422)


@pytest.mark.parametrize(("levels", "status"), [(0, 422), (32, 422), (33, 400)])
def test_json_nesting_limit_is_32(admin, levels, status):
    body = 5
    for level in range(levels):
        body = {"a": body} if level % 2 else [body]
    assert_error_response(admin.post("/v1/sessions", json=body), status)


def test_json_encoding_errors_name_their_cause(admin):
    body_with_bom = b'\xef\xbb\xbf{"screener": "phq9"}'
    assert_success(admin.post("/v1/sessions", content=body_with_bom, headers=JSON), 201)
    assert_error_response(admin.post("/v1/sessions", data={"screener": "phq9"}), 415, "not_json")
    for body in ('{"screener": ', '{"\\ud800": 1}', '{"screener": "phq9", "subject": "\\u0000"}'):
        assert_error_response(
            admin.post("/v1/sessions", content=body, headers=JSON), 422, "invalid_request"
        )


def test_malformed_json_error_has_offset(admin):
    reply = admin.post("/v1/sessions", content="{'screener': 'phq9'}", headers=JSON)
    assert (
        "not valid JSON. Check it near character 2" in assert_error_response(reply, 422)["detail"]
    )


@pytest.mark.settings(staff_requests_per_minute=3, patient_requests_per_minute=2)
def test_rate_limit_is_per_caller(service, admin, clinic):
    started = clinic.start_session()
    patient, path = service.create_client(started["token"]), f"/v1/sessions/{started['id']}"
    assert [patient.get(path).status_code for _ in range(3)] == [200, 200, 429]
    assert [clinic.get(path).status_code for _ in range(3)] == [200, 200, 429]
    assert 0 < int(clinic.get(path).headers["Retry-After"]) <= 60
    assert_success(admin.get(path))


@pytest.mark.settings(max_queued_jobs=1)
def test_full_job_queue_returns_429(admin):
    request = {
        "dataset": admin.create_dataset(format_as_csv(generate_phq9_answers(50))),
        "target": {"cutoffs": [10]},
    }
    assert_success(admin.post("/v1/calibrations", json=request), 202)
    assert_error_response(admin.post("/v1/calibrations", json=request), 429, "queue_full")


@pytest.mark.parametrize(
    "allowed",
    [
        None,
        pytest.param(
            "https://clinic.example",
            marks=pytest.mark.settings(
                cors_origins="https://other.example, https://clinic.example"
            ),
        ),
    ],
)
def test_cors_allows_only_configured_origins(service, clinic, allowed):
    started, origin = clinic.start_session(), {"Origin": "https://clinic.example"}
    path = f"/v1/sessions/{started['id']}"
    preflight_headers = {
        "Access-Control-Request-Method": "POST",
        "Access-Control-Request-Headers": "authorization",
    }
    preflight = service.create_client().options(
        f"{path}/responses", headers=origin | preflight_headers
    )
    reply = service.create_client(started["token"]).get(path, headers=origin)
    assert preflight.is_success == bool(allowed)
    assert reply.headers.get("Access-Control-Allow-Origin") == allowed
    assert "Access-Control-Allow-Credentials" not in reply.headers
