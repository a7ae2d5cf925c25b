"""A patient's p99 beside large requests that repeat without a pause, against the quiet p99."""

import time
from collections.abc import Callable, Iterator
from itertools import count, cycle

import orjson

from benchmarks.bench_fhir import complete_long_form, import_long_form
from benchmarks.harness import SPI135_FILE, Result, load_reference
from benchmarks.services import (
    compute_score_percentile,
    create_settings,
    load_respondents,
    repeat_in_background,
    run_askless_server,
    upload_responses,
)
from tests.fhir.form_filler import NEXT_QUESTION_PATH, STORE_PATH
from tests.harness import ApiClient, assert_success

WARM_UP_SESSIONS = 250
SESSIONS_BY_CONNECTION_COUNT = {1: 100, 32: 250}
CALIBRATION_ROW_COUNT = 600
# More than the server caches, so that each publication loads its calibration.
CALIBRATION_COPY_COUNT = 33

Request = Callable[[], object]


def run_benchmark() -> Iterator[Result]:
    with create_settings() as settings, run_askless_server(settings) as server:
        requests = _prepare_fhir_requests(server.admin) | _prepare_admin_requests(server.admin)
        for send_request in requests.values():
            send_request()
        server.send_answers(load_respondents(0, WARM_UP_SESSIONS))
        for connection_count, session_count in SESSIONS_BY_CONNECTION_COUNT.items():
            # The warm-up had these respondents, so no measurement is the first to compute a step.
            respondents = load_respondents(0, session_count)
            quiet_ms = server.send_answers(respondents, connection_count).p99_ms
            for name, send_request in requests.items():
                with repeat_in_background(send_request):
                    time.sleep(0.1)
                    busy_ms = server.send_answers(respondents, connection_count).p99_ms
                yield Result(
                    f"p99 beside {name}, {connection_count} at once",
                    busy_ms,
                    "ms",
                    max_value=3 * quiet_ms,
                    note=f"quiet: {quiet_ms:.1f} ms",
                )


def _prepare_fhir_requests(admin: ApiClient) -> dict[str, Request]:
    import_long_form(admin).raise_for_status()
    # Serialized once, because this process's GIL is also the load generator's.
    content = orjson.dumps(complete_long_form(admin))
    pass_id = orjson.loads(content)["contained"][0]["identifier"][-1]["value"].encode()
    pass_numbers = count()

    def post_message(path: str) -> None:
        new_content = content.replace(pass_id, b"%032d" % next(pass_numbers))  # not a repeat
        headers = {"Content-Type": "application/fhir+json"}
        admin.post(path, content=new_content, headers=headers).raise_for_status()

    return {
        "a 500-answer $next-question": lambda: post_message(NEXT_QUESTION_PATH),
        "storing a 500-answer response": lambda: post_message(STORE_PATH),
    }


def _prepare_admin_requests(admin: ApiClient) -> dict[str, Request]:
    responses = load_reference(SPI135_FILE).take(slice(CALIBRATION_ROW_COUNT))
    cutoffs = [compute_score_percentile(responses, 80)]
    calibration = admin.run_calibration(upload_responses(admin, responses), cutoffs, engine="lscat")
    path = f"/v1/calibrations/{calibration['id']}"
    export = admin.get(f"{path}/export").json()
    copy_ids = cycle(
        [
            assert_success(admin.post("/v1/calibrations/import", json=export))["id"]
            for _ in range(CALIBRATION_COPY_COUNT)
        ]
    )
    overrides = {"accept_unmet_bounds": True, "allow_skipped_alerts": True}
    return {
        "a publication": lambda: admin.publish_screener("spi", next(copy_ids), **overrides),
        "a report": lambda: admin.get(f"{path}/report").raise_for_status(),
    }
