"""Schemathesis on the OpenAPI document: invalid input gets a 4xx, and responses match the schema.

It is seeded and quick. `ASKLESS_TEST_FUZZ_SECONDS=600` adds every phase, for about that long.
No worker runs and no webhook can be set, so nothing is ever sent to a generated address.
"""

import json
import os
import subprocess
import sys

import pytest
from sqlalchemy import func, select

from askless.auth import keys
from askless.jobs.tables import jobs
from askless.notifications.tables import webhooks
from askless.studies.task import run_study_job
from askless_engines.core.progress import ignore_progress
from tests.harness import assert_success
from tests.synthetic import format_as_csv, generate_phq9_answers

FUZZ_SECONDS = os.environ.get("ASKLESS_TEST_FUZZ_SECONDS")
PHASE_OPTIONS = (
    f"--phases examples,coverage,fuzzing,stateful --max-examples 50 --max-time {FUZZ_SECONDS}"
    if FUZZ_SECONDS
    else "--phases examples,fuzzing --max-examples 5"
)
CHECKS = (
    "not_a_server_error",
    "negative_data_rejection",
    "status_code_conformance",
    "content_type_conformance",
    "response_headers_conformance",
    "response_schema_conformance",
)


def create_seed_resources(service, admin):
    """Create a resource of each kind, and return their ids by space-separated parameter names."""
    dataset_id = admin.create_dataset(format_as_csv(generate_phq9_answers(200)))
    calibration_id = assert_success(admin.get("/v1/screeners/phq9"))["calibration"]
    request = {"kind": "simulation", "dataset": dataset_id, "calibration": calibration_id}
    study_id = assert_success(admin.post("/v1/studies", json=request))["id"]
    save_result = run_study_job(service.database, study_id, ignore_progress)
    with service.database.begin_write() as tx:
        save_result(tx)
        tx.execute(jobs.update().filter_by(id=study_id).values(status="ready"))
    alerted_session = admin.complete_session(admin.start_session(subject="a"), phq9=1)
    return {
        "path.session_id": [
            alerted_session["id"],
            *(admin.start_session()["id"] for _ in range(5)),
        ],
        "path.alert_id": [alerted_session["alerts"][0]["id"]],
        "path.item body.item": [admin.start_session()["item"]["id"], "phq9"],
        "path.dataset_id body.dataset": [dataset_id],
        "path.calibration_id body.calibration": [calibration_id],
        "path.study_id": [study_id],
        "path.site": ["default"],
        "path.name": ["phq9", "item_exposure"],
        "path.instrument_id path.questionnaire_id body.screener query.screener": ["phq9", "gad7"],
    }


def build_schemathesis_config(values_by_parameters):
    """Return TOML that makes most requests name an existing resource, instead of getting a 404."""
    dictionaries, parameters = [], []
    for index, (names, values) in enumerate(values_by_parameters.items()):
        dictionaries.append(f"d{index} = {{values = {json.dumps(values)}}}")
        for name in names.split():
            parameters.append(f'"{name}" = {{dictionary = "d{index}", probability = 0.8}}')
    return "\n".join(["[dictionaries]", *dictionaries, "[parameters]", *parameters])


@pytest.fixture
def fuzzing_admin(admin, monkeypatch):
    """Return `admin`, with its key protected: the fuzzer finds that key and would revoke it."""
    (admin_key_id,) = (key["id"] for key in assert_success(admin.get("/v1/keys"))["items"])
    spare_key_id = assert_success(admin.post("/v1/keys", json={"role": "clinic"}))["id"]
    revoke_key = keys.revoke_key

    def revoke_other_key(tx, key_id):
        return revoke_key(tx, spare_key_id if key_id == admin_key_id else key_id)

    monkeypatch.setattr(keys, "revoke_key", revoke_other_key)
    return admin


@pytest.mark.settings(max_queued_jobs=1_000_000)
def test_generated_requests_get_only_documented_responses(service, fuzzing_admin, tmp_path):
    config = build_schemathesis_config(create_seed_resources(service, fuzzing_admin))
    (tmp_path / "schemathesis.toml").write_text(config)
    arguments = (
        f"run {service.url}/openapi.json {PHASE_OPTIONS} --seed 0 --checks {','.join(CHECKS)} "
        "--exclude-operation-id set_webhook --max-redirects 0 --request-timeout 300 "
        "--suppress-health-check all --generation-database none --no-shrink "
        "--continue-on-failure --no-color --header"
    )
    process = subprocess.run(
        [
            *(sys.executable, "-m", "schemathesis.cli", *arguments.split()),
            f"Authorization: Bearer {fuzzing_admin.secret}",
        ],
        cwd=tmp_path,
        env=os.environ | {"no_proxy": "*", "NO_PROXY": "*"},
        capture_output=True,
        text=True,
        check=False,
    )
    print(process.stdout, process.stderr)
    assert process.returncode == 0
    assert " passed" in process.stdout
    # Had the key been revoked, most requests would have tested only authentication.
    assert_success(fuzzing_admin.get("/v1/keys"))
    with service.database.begin_read() as tx:
        assert tx.execute(select(func.count()).select_from(webhooks)).scalar() == 0
