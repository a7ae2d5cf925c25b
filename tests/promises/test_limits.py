"""The stated limits, tested on a real server with limited memory and CPU time."""

import gzip
import resource
from contextlib import suppress
from itertools import repeat

import httpx
import psutil
import pytest

from askless.core.settings import Settings
from askless.server.bootstrap import open_database
from tests.commands import start_server
from tests.harness import ApiClient, assert_error_response, assert_success
from tests.promises.helpers import create_api_key, upload_outcome_dataset
from tests.synthetic import PHQ9_ITEMS, format_as_csv, generate_phq9_answers

MB = 2**20
MEMORY_LIMIT, CPU_SECONDS_LIMIT = 1_000 * MB, 90  # for each process, over all the tests here
JSON = {"Content-Type": "application/json"}
HEADER, ROW = ",".join(PHQ9_ITEMS) + "\n", "0,1,2,3,0,1,2,3,0\n"


@pytest.fixture(scope="module")
def limited_server(tmp_path_factory):
    """The server's address and a key. Its worker and their children inherit the resource limits."""
    settings = Settings(data_dir=tmp_path_factory.mktemp("capped"))
    database = open_database(settings)
    key = create_api_key(database)
    database.close()
    with pytest.MonkeyPatch.context() as patch:
        for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):  # each thread reserves memory
            patch.setenv(name, "1")
        with start_server(settings) as server:
            server_process = psutil.Process(server.process.pid)
            for process in (server_process, *server_process.children()):
                process.rlimit(resource.RLIMIT_DATA, (MEMORY_LIMIT, MEMORY_LIMIT))
                process.rlimit(resource.RLIMIT_CPU, (CPU_SECONDS_LIMIT, CPU_SECONDS_LIMIT))
            yield server.url, key


@pytest.fixture
def admin(limited_server):
    with ApiClient(*limited_server) as client:
        yield client
    with ApiClient(*limited_server) as client:
        assert client.complete_session(client.start_session())["status"] == "completed"


def build_instrument(item_count, option_count):
    option_list = [{"value": value, "label": str(value)} for value in range(option_count)]
    item_list = [{"id": f"i{n}", "text": "Text", "options": option_list} for n in range(item_count)]
    return {"id": f"i{item_count}-{option_count}", "title": "Long", "items": item_list}


@pytest.mark.parametrize("path", ["/v1/sessions", "/v1/calibrations/import", "/fhir"])
def test_body_larger_than_memory_is_rejected(admin, path):
    chunks = repeat(b" " * MB, 1_100)
    assert admin.post(path, content=chunks, headers=JSON).status_code == 413


def test_oversized_header_is_rejected(admin):
    assert admin.get("/healthz", headers={"Padding": "x" * 30_000}).is_success
    with suppress(
        httpx.TransportError
    ):  # the server may close the connection before all of it is sent
        assert admin.get("/healthz", headers={"Padding": "x" * 8 * MB}).is_client_error


@pytest.mark.parametrize(
    ("path", "template", "max_values", "max_bytes"),
    [
        ("/v1/instruments", '{"id": "a", "title": "A", "items": [%s]}', 100_000, 4 * MB),
        ("/v1/calibrations/import", '{"instrument": {"items": [%s]}}', 1_000_000, 16 * MB),
        ("/fhir", '{"resourceType": "QuestionnaireResponse", "item": [%s]}', 100_000, 4 * MB),
    ],
    ids=["instrument", "calibration", "fhir"],
)
def test_body_with_most_validation_errors_is_rejected(admin, path, template, max_values, max_bytes):
    """An empty object is the shortest input that causes several validation errors."""
    for object_count, statuses in ((max_values // 2, (400, 422)), (max_bytes // 3, (400,))):
        body = template % ",".join(["{}"] * (object_count - 100))
        reply = admin.post(path, content=body, headers=JSON)
        assert reply.status_code in statuses
        assert len(reply.content) < 20_000


def test_instrument_size_limit(admin):
    instrument_id = assert_success(
        admin.post("/v1/instruments", json=build_instrument(500, 11)), 201
    )["id"]
    fixed = {"engine": "fixed", "instrument": instrument_id, "target": {"cutoffs": [2_500]}}
    admin.publish_screener(
        "longest", assert_success(admin.post("/v1/calibrations", json=fixed))["id"]
    )
    assert (
        admin.complete_session(admin.start_session("longest"), default=10)["decision"]["result"]
        == "eligible"
    )
    for item_count, option_count in ((501, 2), (2, 102)):
        assert_error_response(
            admin.post("/v1/instruments", json=build_instrument(item_count, option_count)), 422
        )


def test_file_at_row_limit_is_stored(admin):
    thousand_rows = format_as_csv(generate_phq9_answers(1_000)).removeprefix(HEADER)
    assert assert_success(admin.post_dataset(HEADER + thousand_rows * 1_000))["rows"] == 1_000_000


@pytest.mark.parametrize(
    "content",
    [
        pytest.param(lambda: HEADER + ROW * 1_000_001, id="rows"),
        pytest.param(lambda: "x," * 5_000_000 + "x\n", id="columns"),
        pytest.param(lambda: gzip.compress(ROW.encode() * MB) * 100, id="unpacked"),
    ],
)
def test_file_over_content_limit_is_rejected(admin, content):
    assert_error_response(admin.post_dataset(content()), 422, "file_too_large")


def test_file_over_size_limit_is_rejected(admin, tmp_path):
    with (tmp_path / "large.csv").open("wb+") as file:
        file.truncate(202 * MB)
        assert_error_response(admin.post_dataset(file), 413, "body_too_large")


def test_oversized_study_fails_before_computing(admin):
    request = {"kind": "classifiers", "dataset": upload_outcome_dataset(admin, 1_000), "tune": True}
    request |= {"outcome": "case", "validation": {"scheme": "leave_one_out"}}
    assert admin.run_job("/v1/studies", request)["error"]["code"] == "study_too_large"
