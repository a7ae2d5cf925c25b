"""Work that exceeds a limit or crashes fails alone, with its cause."""

import asyncio
import multiprocessing
import os
import time
from functools import partial

import psutil
import pytest

from askless.jobs import offloading
from askless.jobs.errors import ResourceLimitError
from askless.jobs.offloading import Offloader
from tests.harness import assert_error_response, assert_success, run_service, wait_until
from tests.promises.helpers import (
    has_exited,
    queue_long_job,
    queue_quick_job,
)
from tests.synthetic import format_as_csv, generate_phq9_answers

pytestmark = pytest.mark.spawn

LOW_MEMORY_LIMIT = {"job_memory_mb": 30}
ALLOCATE_400_MB = "import time; data = b'x' * 400 * 2**20; time.sleep(300)"


def test_job_over_memory_limit_fails_and_next_job_runs(service, admin):
    session, job_id = admin.start_session(), queue_long_job(admin)
    settings = service.settings.model_copy(update=LOW_MEMORY_LIMIT)
    with run_service(settings) as limited, limited.run_worker():
        job = admin.wait_for_job(f"/v1/studies/{job_id}")
        assert (job["status"], job["error"]["code"]) == ("failed", "out_of_memory")
        assert "ASKLESS_JOB_MEMORY_MB=30" in job["error"]["detail"]
        assert (
            limited.create_client(admin.secret).complete_session(session)["status"] == "completed"
        )
        assert admin.wait_for_job(f"/v1/studies/{queue_long_job(admin)}")["error"] == job["error"]
    with service.run_worker():
        assert admin.wait_for_job(f"/v1/calibrations/{queue_quick_job(admin)}")["status"] == "ready"


@pytest.mark.settings(**LOW_MEMORY_LIMIT)
def test_upload_over_memory_limit_is_rejected_and_stores_nothing(admin):
    for _ in range(2):
        assert_error_response(
            admin.post_dataset(format_as_csv(generate_phq9_answers(50))), 422, "too_demanding"
        )
    assert assert_success(admin.get("/v1/datasets"))["items"] == []
    assert admin.complete_session(admin.start_session())["status"] == "completed"


@pytest.mark.settings(job_memory_mb=1)
@pytest.mark.parametrize("backend", ["sqlite"])
def test_memory_limit_spares_unrelated_child_processes(admin):
    """The server can have other children, such as joblib's workers when it is embedded."""
    unrelated = multiprocessing.get_context("spawn").Process(target=time.sleep, args=[300])
    unrelated.start()
    try:
        assert_error_response(
            admin.post_dataset(format_as_csv(generate_phq9_answers(50))), 422, "too_demanding"
        )
        assert unrelated.is_alive()
    finally:
        unrelated.kill()
        unrelated.join()


def run_with_offloader(scenario):
    async def run_scenario():
        offloader = Offloader(memory_limit_mb=400)
        try:
            return await scenario(offloader)
        finally:
            await offloader.close()

    return asyncio.run(run_scenario())


@pytest.mark.parametrize(
    ("work", "timeout_seconds", "message"),
    [
        (partial(exec, ALLOCATE_400_MB), 600, "exceeded ASKLESS_JOB_MEMORY_MB=400"),
        (partial(bytearray, 2**60), 600, "more memory than the machine could allocate"),
        (partial(os._exit, 3), 600, "crashed with exit code 3"),
        (partial(time.sleep, 300), 0.5, "time limit of 0.5 seconds"),
    ],
    ids=["memory limit", "allocation", "crash", "timeout"],
)
def test_failed_work_names_its_cause_and_next_request_runs(
    monkeypatch, work, timeout_seconds, message
):
    async def run_twice(offloader):
        with monkeypatch.context() as patch:
            patch.setattr(offloading, "TIMEOUT_SECONDS", timeout_seconds)
            with pytest.raises(ResourceLimitError, match=message):
                await offloader.run(work)
        return await offloader.run(partial(pow, 2, 3))

    assert run_with_offloader(run_twice) == 8


def test_crash_does_not_affect_concurrent_or_queued_work():
    async def run_concurrently(offloader):
        work = partial(time.sleep, 1), partial(os._exit, 1), partial(pow, 2, 3), partial(int, "x")
        return await asyncio.gather(*map(offloader.run, work), return_exceptions=True)

    results = run_with_offloader(run_concurrently)
    assert [type(result) for result in results] == [type(None), ResourceLimitError, int, ValueError]


def test_idle_process_is_reused_replaced_if_dead_and_eventually_stopped(monkeypatch):
    async def check_lifecycle(offloader):
        first = psutil.Process(await offloader.run(os.getpid))
        assert await offloader.run(os.getpid) == first.pid
        first.kill()
        wait_until(lambda: has_exited(first) and first.num_threads() == 1)
        monkeypatch.setattr(offloading, "IDLE_TIMEOUT_SECONDS", 0.5)
        second = psutil.Process(await offloader.run(os.getpid))
        await asyncio.to_thread(wait_until, lambda: has_exited(second))

    run_with_offloader(check_lifecycle)


def test_cancelled_request_stops_its_process(tmp_path):
    async def cancel_work(offloader):
        pid = await offloader.run(os.getpid)
        process, marker = psutil.Process(pid), tmp_path / "started"
        work = partial(exec, f"import time; open({str(marker)!r}, 'w'); time.sleep(3000)")
        request = asyncio.create_task(offloader.run(work))
        await asyncio.to_thread(wait_until, marker.exists)
        request.cancel()
        await asyncio.to_thread(wait_until, lambda: has_exited(process))

    run_with_offloader(cancel_work)


def test_request_waits_for_warm_up_and_reuses_its_process():
    async def run_after_warm_up(offloader):
        offloader.warm_up(partial(exec, "import os; os.is_warm = True"))
        offloader.warm_up(partial(os._exit, 1))  # ignored, because one is pending
        return await offloader.run(partial(eval, "__import__('os').is_warm"))

    assert run_with_offloader(run_after_warm_up)


def test_failed_warm_up_does_not_affect_request():
    async def run_after_crash(offloader):
        offloader.warm_up(partial(os._exit, 1))
        return await offloader.run(partial(pow, 2, 3))

    assert run_with_offloader(run_after_crash) == 8
