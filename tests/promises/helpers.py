"""Helpers for tests that queue jobs and inspect real processes."""

from contextlib import contextmanager, suppress
from unittest.mock import patch

import joblib
import psutil
from sqlalchemy import select

from askless.auth.keys import create_key
from askless.auth.schemas import KeyRequest
from askless.core.process_pool import ProcessPool
from askless.jobs.tables import jobs
from askless.server.job_processes import PROCESS_NAME
from tests.harness import assert_success, wait_until
from tests.synthetic import PHQ9_ITEMS, format_as_csv, generate_phq9_answers

WORKER_PROCESS, JOB_PROCESS = "askless-worker", "askless-job"


def create_api_key(database, role="admin"):
    with database.begin_write() as tx:
        return create_key(tx, KeyRequest(role=role)).key


def execute_sql(database, *statements):
    with database.begin_write() as tx:
        for statement in statements:
            tx.connection.exec_driver_sql(statement)


def upload_outcome_dataset(admin, row_count=200):
    answers = generate_phq9_answers(row_count)
    rows = [[*row, int(row.sum() + index % 5 >= 10)] for index, row in enumerate(answers)]
    return admin.create_dataset(
        format_as_csv(rows, [*PHQ9_ITEMS, "case"]), mapping={"keep": ["case"]}
    )


def queue_quick_job(admin):
    request = {"dataset": upload_outcome_dataset(admin), "target": {"cutoffs": [10]}}
    reply = admin.post("/v1/calibrations", json=request | {"engine": "curtailment"})
    return assert_success(reply, 202)["id"]


def queue_long_job(admin):
    """Queue a study that resamples on every core for many minutes."""
    request = {"kind": "consistency", "dataset": upload_outcome_dataset(admin), "outcome": "case"}
    request |= {"method": "forest", "trees": 1_000, "iterations": 1_000}
    return assert_success(admin.post("/v1/studies", json=request), 202)["id"]


@contextmanager
def suspend_job_processes():
    """Suspend the process of each job that an in-process worker starts, until the block ends."""
    suspended, acquire_child = [], ProcessPool.acquire_child

    def acquire_suspended_child(pool):
        child = acquire_child(pool)
        if pool.name == PROCESS_NAME:
            suspended.append(psutil.Process(child.pid))
            suspended[-1].suspend()
        return child

    try:
        with patch.object(ProcessPool, "acquire_child", acquire_suspended_child):
            yield suspended
    finally:
        apply_to_processes(suspended, psutil.Process.resume)


def get_job_row(database, job_id):
    with database.begin_read() as tx:
        return tx.execute(select(jobs).filter_by(id=job_id)).one()


def list_descendants(pid=None):
    return psutil.Process(pid).children(recursive=True)


def wait_for_process(name, ancestor_pid=None):
    """Return a running descendant with `name` in its command line, once there is one."""

    def find_process():
        for process in list_descendants(ancestor_pid):
            with suppress(psutil.NoSuchProcess):
                if any(name in argument for argument in process.cmdline()):
                    return process
        return None

    return wait_until(find_process)


def wait_for_job_process(database, job_id, ancestor_pid=None):
    """Return the process of a job once it runs. Until then, that process may be idle."""
    wait_until(lambda: get_job_row(database, job_id).status == "running")
    return wait_for_process(JOB_PROCESS, ancestor_pid)


def wait_for_joblib_workers(job_process):
    """Return a job's descendants, once joblib's workers are among them."""
    if joblib.cpu_count() > 1:
        wait_for_process("popen_loky", job_process.pid)
    return list_descendants(job_process.pid)


def has_exited(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def wait_for_exit(processes):
    try:
        wait_until(lambda: all(map(has_exited, processes)))
    finally:
        apply_to_processes(processes, psutil.Process.kill)


def apply_to_processes(processes, method):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            method(process)
