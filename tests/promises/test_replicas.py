"""Several replicas share one PostgreSQL, and resampling can go to a Dask cluster."""

from datetime import timedelta

import pytest
from distributed import LocalCluster

from askless.auth.authenticator import CACHE_TTL_SECONDS
from askless.auth.tables import keys
from askless.core.clock import get_current_time
from tests.commands import start_server
from tests.harness import assert_success, run_service, wait_until
from tests.promises.helpers import create_api_key, upload_outcome_dataset
from tests.promises.load_generator import assert_stored_once, generate_load
from tests.translations import translate_instrument

pytestmark = pytest.mark.spawn


@pytest.fixture
def replica(service):
    with run_service(service.settings) as second:
        yield second


def test_answers_are_stored_once_across_replica_kill(settings, database):
    with (
        start_server(settings) as first,
        start_server(settings) as second,
        generate_load([first.url, second.url], create_api_key(database, "clinic")) as load,
    ):
        load.wait_for_answers(500)
        assert not load.failures
        first.process.kill()
        load.wait_for_answers(200)
    assert load.failures
    assert_stored_once(database, load)


def test_revocation_and_expiry_reach_every_replica(service, replica, admin):
    revoked, expired = (
        assert_success(admin.post("/v1/keys", json={"role": "clinic"})) for _ in range(2)
    )
    session = admin.start_session()
    path = f"/v1/sessions/{session['id']}"
    clients = [
        replica.create_client(secret)
        for secret in (revoked["key"], expired["key"], session["token"])
    ]
    assert all(client.get(path).is_success for client in clients)
    assert_success(admin.delete(f"/v1/keys/{revoked['id']}"))
    assert_success(admin.post(f"{path}/handover"))
    with service.database.begin_write() as tx:
        tx.execute(keys.update().filter_by(id=expired["id"]).values(expires_at=get_current_time()))
    # A slow machine only lengthens this wait, and so cannot fail the test.
    stale_at = get_current_time() + timedelta(seconds=CACHE_TTL_SECONDS)
    wait_until(lambda: get_current_time() > stale_at)
    assert [client.get(path).status_code for client in clients] == [401] * 3
    assert CACHE_TTL_SECONDS <= 5


def test_translation_reaches_every_replica(replica, admin):
    other = replica.create_client(admin.secret)
    assert other.start_session("gad7", language="fr")["language"] == "en"
    for marker in ("First", "Second"):
        translate_instrument(admin, "gad7", "fr", marker)
        assert other.start_session("gad7", language="fr")["item"]["text"] == f"{marker} item:gad1"


def test_publication_reaches_every_replica(replica, admin):
    other = replica.create_client(admin.secret)
    before = other.start_session()
    fixed = {"engine": "fixed", "instrument": "phq9", "target": {"cutoffs": [10]}}
    calibration = assert_success(admin.post("/v1/calibrations", json=fixed))["id"]
    admin.publish_screener("phq9", calibration)
    assert other.start_session()["calibration"] == calibration
    assert other.complete_session(before)["calibration"] == before["calibration"] != calibration


@pytest.mark.parametrize("backend", ["sqlite"])
def test_dask_cluster_gives_same_study_result(service, admin):
    request = {"dataset": upload_outcome_dataset(admin), "outcome": "case", "method": "logistic"}
    request |= {"iterations": 10, "draws": 100}
    with service.run_worker():
        local_study = admin.run_study("consistency", **request)
    network_options = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(
        n_workers=1, threads_per_worker=2, processes=False, **network_options
    ) as cluster:
        cluster_settings = service.settings.model_copy(
            update={"dask_scheduler": cluster.scheduler_address}
        )
        with run_service(cluster_settings) as other, other.run_worker():
            cluster_study = admin.run_study("consistency", **request)
        assert cluster.workers[0].state.executed_count
    assert cluster_study["result"] == local_study["result"]
