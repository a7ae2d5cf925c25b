"""The idle process that a worker keeps for the next job."""

from contextlib import closing
from datetime import timedelta

import pytest

from askless.core import process_pool
from askless.core.processes import CallCancelledError
from askless.jobs import leases
from askless.server import job_processes
from askless.server.job_processes import JobProcesses
from tests.harness import assert_success
from tests.promises.helpers import get_job_row
from tests.synthetic import format_as_csv, generate_phq9_answers


@pytest.fixture
def backend():
    return "sqlite"


@pytest.fixture
def children(monkeypatch):
    """Return the list of the job processes that have been started."""
    started, child_class = [], process_pool.ChildProcess

    def start_child(name):
        child = child_class(name)
        if name == job_processes.PROCESS_NAME:
            started.append(child)
        return child

    monkeypatch.setattr(process_pool, "ChildProcess", start_child)
    return started


@pytest.fixture
def processes(service):
    with closing(JobProcesses(service.database)) as processes:
        yield processes


def upload_dataset(admin, row_count=600):
    return admin.create_dataset(format_as_csv(generate_phq9_answers(row_count)))


def run_job(service, admin, processes, dataset, *, is_cancelled=False):
    """Run a calibration, and return its status."""
    request = {"dataset": dataset, "engine": "curtailment", "target": {"cutoffs": [10]}}
    assert_success(admin.post("/v1/calibrations", json=request), 202)
    with service.database.begin_write() as tx:
        lease = leases.claim_job(tx)
    processes.run_job(lease, lambda: is_cancelled)
    return get_job_row(service.database, lease.job_id).status


def list_running_flags(children):
    return [child.is_running for child in children]


def test_upload_starts_process_that_jobs_reuse(service, admin, processes, children, monkeypatch):
    processes.update_idle_child(lambda: False)
    assert children == []
    dataset = upload_dataset(admin)
    processes.update_idle_child(lambda: False)
    assert list_running_flags(children) == [True]
    monkeypatch.setattr(job_processes, "MAX_RETAINED_MEMORY_FRACTION", 1)  # a fork is large
    assert [run_job(service, admin, processes, dataset) for _ in range(2)] == ["ready"] * 2
    assert list_running_flags(children) == [True]


def test_idle_process_times_out(admin, processes, children, monkeypatch):
    upload_dataset(admin)
    processes.update_idle_child(lambda: False)
    monkeypatch.setattr(job_processes, "IDLE_TIMEOUT", timedelta(0))
    processes.update_idle_child(lambda: False)
    assert list_running_flags(children) == [False]


def test_killed_idle_process_is_replaced(service, admin, processes, children):
    dataset = upload_dataset(admin)
    processes.update_idle_child(lambda: False)
    children[0].close()
    assert run_job(service, admin, processes, dataset) == "ready"


def test_process_that_retains_memory_is_closed(service, admin, processes, children, monkeypatch):
    monkeypatch.setattr(job_processes, "MAX_RETAINED_MEMORY_FRACTION", 0.001)
    assert run_job(service, admin, processes, upload_dataset(admin)) == "ready"
    assert list_running_flags(children) == [False]


def test_process_of_failed_or_cancelled_job_is_closed(service, admin, processes, children):
    dataset = upload_dataset(admin, row_count=5)
    assert run_job(service, admin, processes, dataset) == "failed"
    with pytest.raises(CallCancelledError):
        run_job(service, admin, processes, dataset, is_cancelled=True)
    assert list_running_flags(children) == [False, False]
