"""The same pool in an asyncio program."""

import asyncio
import sys

import pytest
from fastapi.testclient import TestClient

import matchlog.aio
from matchlog import MatchlogError
from matchlog.runtime.live import PoolClosed, current_run
from support import ROOT
from support.live import ME, PATIENCE


def in_asyncio(test):
    """Runs it with a pool, and checks that no task outlasts the pool."""

    async def main():
        async with asyncio.timeout(PATIENCE), matchlog.aio.open_pool() as pool:
            await pool.add_machine("local", cpus=1, run_as=ME)
            await test(pool)
        assert asyncio.all_tasks() == {asyncio.current_task()}

    return lambda: asyncio.run(main())


@in_asyncio
async def test_asyncio_jobs_commands_children_and_events(pool):
    @pool.register
    async def count(depth):
        await asyncio.sleep(0.001)
        return [current_run().job.id, *(await (await pool.call(count, depth - 1)).result() if depth else [])]

    events = pool.events()
    assert await (await pool.call(count, 2)).result() == ["1.0", "2.0", "3.0"]
    assert (await (await pool.submit(["sh", "-c", "exit 3"])).wait()).exit_code == 3
    assert (await anext(events)).position


@in_asyncio
async def test_cancellation_passes_both_ways(pool):
    started, cleaned_up = asyncio.Event(), []

    @pool.register
    async def forever():
        try:
            started.set()
            await asyncio.sleep(600)
        finally:
            await asyncio.sleep(0.01)
            cleaned_up.append(True)

    job = await pool.call(forever)
    await started.wait()
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(job.wait(), 0.01)
    assert job.status == "running"
    await job.cancel()
    assert (await job.wait()).status == "removed" and cleaned_up
    assert "time limit" in (await (await pool.call(forever, time_limit=0.05)).wait()).reason


@in_asyncio
async def test_a_job_that_exits_or_is_cancelled_from_outside_fails_alone(pool):
    @pool.register
    async def end(exits):
        sys.exit(4) if exits else asyncio.current_task().cancel()
        await asyncio.sleep(1)

    assert [(await job.wait()).exit_code for job in await pool.map(end, [True, False])] == [4, 1]


def test_errors_come_out_plain_and_two_pools_can_share_a_loop():
    async def main():
        with pytest.raises(MatchlogError, match="lease must be"):
            async with matchlog.aio.open_pool(lease=0):
                pass
        with pytest.raises(ValueError, match="mine"):
            async with matchlog.aio.open_pool() as one, matchlog.aio.open_pool() as two:
                job = await one.submit(["true"])
                raise ValueError("mine")
        for call in (job.wait(), two.submit(["true"])):
            with pytest.raises(PoolClosed):
                await call

    asyncio.run(main())


def test_cancelling_the_hosts_task_stops_its_jobs():
    async def main():
        started, stopped = asyncio.Event(), []

        async def forever():
            try:
                started.set()
                await asyncio.sleep(600)
            finally:
                stopped.append(True)

        async def host():
            async with matchlog.aio.open_pool() as pool:
                await pool.add_machine("local", cpus=1)
                await (await pool.call(pool.register(forever))).wait()

        task = asyncio.create_task(host())
        await started.wait()
        task.cancel()
        await asyncio.wait([task])
        assert task.cancelled() and stopped

    asyncio.run(main())


def test_the_web_service_answers_for_a_job_after_a_restart(tmp_path, monkeypatch):
    monkeypatch.setenv("MATCHLOG_LOG", str(tmp_path / "service.db"))
    monkeypatch.syspath_prepend(ROOT / "examples")
    from web_service import app

    headers, done = {"Idempotency-Key": "k"}, {"status": "completed", "ok": True, "result": 25}
    with TestClient(app) as client:
        job = client.post("/jobs?below=100", headers=headers).json()
        assert client.get(f"/jobs/{job['id']}?wait=true").json() == done
    with TestClient(app) as client:
        assert client.get(f"/jobs/{job['id']}").json() == done
        assert client.post("/jobs?below=100", headers=headers).json() == job
        assert client.post("/jobs?below=5", headers=headers).status_code == 409
        assert client.get("/jobs/9.0").status_code == 404
