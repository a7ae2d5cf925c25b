"""Every job finishes, or fails with a stored error."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import select

from askless.core.clock import get_current_time
from askless.jobs import leases
from askless.jobs.service import enqueue_job
from askless.jobs.tables import jobs
from askless.server import job_runner as runner
from askless.sites.tables import sites
from askless.studies.tables import studies
from tests.commands import start_askless
from tests.harness import assert_success, wait_until
from tests.promises import helpers
from tests.promises.helpers import JOB_PROCESS, get_job_row, queue_long_job

pytestmark = pytest.mark.spawn


def queue_job(database):
    with database.begin_write() as tx:
        return enqueue_job(tx, "study")


def claim_job(database):
    with database.begin_write() as tx:
        return leases.claim_job(tx)


def expire_leases(database):
    with database.begin_write() as tx:
        tx.execute(jobs.update().values(lease_ends_at=get_current_time()))


def list_site_names(database):
    with database.begin_read() as tx:
        return set(tx.execute(select(sites.c.name)).scalars()) - {"default"}


@pytest.fixture
def run_leased_job(database, monkeypatch):
    """A function that runs a leased job in this process, with a task that returns `save`."""

    def run(lease, save):
        monkeypatch.setattr(runner, "resolve_name", lambda _: lambda *_: save)
        runner.run_job(database, lease)

    return run


@pytest.mark.settings(job_lease_seconds=5, worker_jobs=1)
def test_job_of_killed_worker_is_reclaimed(service, admin):
    job_id = queue_long_job(admin)
    with start_askless("worker", settings=service.settings) as first:
        job = helpers.wait_for_process(JOB_PROCESS, ancestor_pid=first.pid)
        first.kill()
        helpers.wait_for_exit([job])
    assert get_job_row(service.database, job_id).status == "running"
    with service.database.begin_write() as tx:  # make the second attempt quick
        tx.execute(studies.update().values(options={"kind": "scales"}))
    with service.run_worker():
        assert admin.wait_for_job(f"/v1/studies/{job_id}")["status"] == "ready"
    assert get_job_row(service.database, job_id).attempts == 2


def test_job_fails_after_three_interruptions(service, admin, worker):
    job_id = queue_long_job(admin)
    for _ in range(3):
        process = helpers.wait_for_job_process(service.database, job_id)
        process.kill()
        helpers.wait_for_exit([process])
    job = admin.wait_for_job(f"/v1/studies/{job_id}")
    assert (job["status"], job["error"]["code"]) == ("failed", "interrupted")
    assert get_job_row(service.database, job_id).attempts == 3


@pytest.mark.parametrize("backend", ["sqlite"])
def test_killed_job_leaves_no_descendants(admin, worker):
    job_id = queue_long_job(admin)
    job = helpers.wait_for_process(JOB_PROCESS)
    descendants = helpers.wait_for_joblib_workers(job)
    job.kill()
    helpers.wait_for_exit(descendants)
    assert_success(admin.post(f"/v1/studies/{job_id}/cancel"))


def test_concurrent_claims_get_distinct_jobs(database):
    job_ids, barrier = {queue_job(database) for _ in range(4)}, threading.Barrier(8)

    def claim_after_barrier(_index):
        barrier.wait()
        return claim_job(database)

    with ThreadPoolExecutor(8) as pool:
        claimed = [*pool.map(claim_after_barrier, range(8))]
    assert sorted(lease.job_id for lease in claimed if lease) == sorted(job_ids)


@pytest.mark.parametrize("order", [("stale", "current"), ("current", "stale")])
def test_only_current_lease_completes_job(database, run_leased_job, order):
    job_id = queue_job(database)
    leases_by_name = {"stale": claim_job(database)}
    expire_leases(database)
    leases_by_name["current"] = claim_job(database)
    for name in order:
        run_leased_job(leases_by_name[name], lambda tx, name=name: tx.insert(sites, name=name))
    assert list_site_names(database) == {"current"}
    assert get_job_row(database, job_id).status == "ready"


def test_failed_save_stores_no_partial_result(database, run_leased_job):
    job_id = queue_job(database)
    run_leased_job(claim_job(database), lambda tx: (tx.insert(sites, name="half"), 1 / 0))
    job = get_job_row(database, job_id)
    assert (job.status, job.error["code"], list_site_names(database)) == (
        "failed",
        "internal_error",
        set(),
    )


@pytest.mark.settings(job_lease_seconds=1, worker_jobs=1)
def test_running_worker_renews_lease(service, admin, worker):
    job_id = queue_long_job(admin)
    first = wait_until(lambda: get_job_row(service.database, job_id).lease_ends_at)
    wait_until(
        lambda: (get_job_row(service.database, job_id).lease_ends_at - first).total_seconds() > 2
    )
    assert get_job_row(service.database, job_id).attempts == 1
