"""Dependencies, keys, retries and times in a live pool. Most run in virtual time."""

import runpy
from datetime import UTC, datetime
from itertools import pairwise

import pytest
import trio
import trio.testing

import matchlog
from matchlog import JobFailed, MatchlogError
from matchlog.events import ClaimReused, MemoryLog, Status, dependencies, open_log
from matchlog.events.reader import current_state
from matchlog.replay import replay, verify, why
from matchlog.runtime.live import current_run
from support import ROOT, functions
from support.live import ME, history, local_pool


async def work(seconds, *inputs, fails=False):
    await trio.sleep(seconds)
    if fails:
        raise ValueError("no luck")
    return seconds + sum(inputs)


@pytest.fixture
async def pool(virtual_pool):
    virtual_pool.register(work)
    await virtual_pool.add_machine("box", cpus=2, run_as=ME)
    return virtual_pool


async def test_a_job_starts_when_its_parents_have_succeeded_and_gets_their_results(pool):
    short, long = await pool.map(work, [10, 60])
    child = await pool.call(work, 1, short, after=long.id)
    await short.wait()
    (view,) = [view for view in pool.queue() if view.id == child.id]
    assert (view.status, view.waits_for) == ("blocked", (long.id,))
    assert why(child.id, pool.log).notes == [f"It waits for job {long.id} to succeed."]
    assert await child.result() == 11
    assert (child.outcome.started, child.outcome.ended) == (60, 61) and trio.current_time() == 61
    assert await (await pool.call(work, 0, child, long)).result() == 71
    assert verify(pool.log).ok


@pytest.mark.parametrize("remembered", [0, 10])
async def test_a_failure_ends_its_dependents_with_the_cause_whenever_they_were_submitted(pool, remembered, monkeypatch):
    monkeypatch.setattr(dependencies, "REMEMBERED", remembered)
    parent = await pool.call(work, 5, fails=True)
    early = await pool.call(work, 1, await pool.call(work, 1, parent))
    await early.wait()
    for job in (early, await pool.call(work, 1, early), await pool.submit(["true"], after="1")):
        with pytest.raises(ValueError, match=r"job 1\.0, which it depends on, did not succeed: .*ValueError: no luck"):
            await job.result()
        assert job.outcome.attempts == 0


async def test_retries_wait_twice_as_long_each_time(pool):
    starts = []

    @pool.register
    async def flaky(failures):
        starts.append(trio.current_time())
        assert len(starts) > failures

    assert (await (await pool.call(flaky, 3, retries=5)).wait()).ok
    assert [later - earlier for earlier, later in pairwise(starts)] == [1, 2, 4]
    outcome = await (await pool.call(work, 100, time_limit=10, retries=2, retry_delay="1m")).wait()
    assert (outcome.ok, outcome.attempts, outcome.ended - outcome.submitted) == (False, 3, 3 * 10 + 60 + 120)


async def test_not_before_and_deadline(pool):
    await trio.sleep(100)
    late = await pool.call(work, 1, not_before="1h")
    dated = await pool.call(work, 1, not_before=datetime.fromtimestamp(500, UTC))
    cut = await pool.call(work, 600, deadline=30, retries=3)
    assert ((await late.wait()).started, dated.outcome.started, cut.outcome.ended) == (3_700, 500, 130)
    with pytest.raises(JobFailed, match="was removed: it passed its deadline"):
        await cut.result()


@pytest.mark.parametrize("remembered", [0, 10])
async def test_a_key_makes_one_job_however_many_ask_at_once(pool, remembered, monkeypatch):
    monkeypatch.setattr(dependencies, "REMEMBERED", remembered)
    ids = set()

    async def ask(delay):
        await trio.sleep(delay)
        ids.update(job.id for job in await pool.map(work, [0, 1, 2], key="k"))

    async with trio.open_nursery() as nursery:
        for delay in [0, 0, 0, 1, 1, 2, 5]:
            nursery.start_soon(ask, delay)
    assert len(ids) == len({job.id for fact in history(pool.log) for job in fact.jobs}) == 3
    with pytest.raises(MatchlogError, match=r"the key 'k/0' belongs to job 1\.0"):
        await pool.call(work, 9, key="k/0")
    assert (await pool.call(work, 9, key="k/0", owner="ann")).id not in ids


async def test_jobs_that_wait_for_their_own_children_do_not_deadlock(pool):
    @pool.register
    async def fibonacci(n):
        return n if n < 2 else sum([await job.result() for job in await pool.map(fibonacci, [n - 1, n - 2])])

    with trio.fail_after(60):
        assert await (await pool.call(fibonacci, 6)).result() == 8
    assert pool.status().machines[0].free_cpus == 2 and verify(pool.log).ok


@pytest.mark.parametrize("needs", [{"memory": "600MB"}, {"gpus": 1}, {"resources": {"seats": 1}}], ids=str)
async def test_what_a_waiting_job_holds_goes_to_its_descendants_and_to_no_other_job(virtual_pool, needs):
    pool, running = virtual_pool, []

    @pool.register
    async def node(name, depth):
        running.append((name, current_run().devices["gpus"]))
        own = needs if depth != 2 else {}  # The middle generation needs nothing.
        children = await pool.map(node, [name] * 2, [depth - 1] * 2, **own) if depth else []
        return await (await pool.call(work, 1, *children)).result()

    pool.register(work)
    await pool.add_machine("box", cpus=2, memory="1GB", gpus=["GPU-a"], resources={"seats": 1})
    with trio.fail_after(600):
        assert [await job.result() for job in await pool.map(node, "ab", [2, 2], **needs)] == [7, 7]
    assert "".join(name for name, _ in running) == "a" * 7 + "b" * 7
    assert sum(gpus == ("GPU-a",) for _, gpus in running) == (10 if "gpus" in needs else 0)
    reused = next(fact.event for fact in history(pool.log) if type(fact.event) is ClaimReused)
    assert "matched by the schedd to what waiting jobs hold" in why(reused.job, pool.log).story[1]
    assert not any(pool.status().machines[0].used.values()) and verify(pool.log).ok


async def test_a_child_waits_for_a_gpu_that_will_be_free_and_does_not_share_its_parents(virtual_pool):
    @virtual_pool.register
    async def parent():
        return (await (await virtual_pool.call(work, 1, gpus=1)).wait()).started

    await virtual_pool.add_machine("box", cpus=4, gpus=["GPU-a", "GPU-b"])
    await virtual_pool.call(virtual_pool.register(work), 100, gpus=1)
    assert await (await virtual_pool.call(parent, gpus=1)).result() == 100


async def test_processes_run_at_the_real_rate_in_virtual_time(pool):
    job = await pool.call(pool.register(functions.cube), 3, after=await pool.submit(["sleep", "0.1"]), deadline="1h")
    assert await job.result() == 27 and 0.1 <= trio.current_time() < 60


async def test_a_clients_request_reaches_a_pool_in_virtual_time(pool):
    with matchlog.connect(pool.log) as client:
        assert await pool.job(client.call("work", 5).id).result() == 5


def test_a_day_in_virtual_time_has_the_same_digest_each_time():
    async def day():
        async with matchlog.open_pool() as pool, trio.open_nursery() as users:
            pool.register(work)
            await pool.add_machine("box", cpus=3)

            async def user(number):
                for _ in range(12):
                    await (await pool.call(work, 3_600, fails=number % 2, retries=1, owner=f"u{number}")).wait()

            for number in range(4):
                users.start_soon(user, number)
        return trio.current_time(), pool.log.head().digest

    runs = {trio.run(day, clock=trio.testing.MockClock(autojump_threshold=0)) for _ in range(3)}
    assert len(runs) == 1 and runs.pop()[0] >= 86_400


async def test_virtual_time_refuses_a_log_that_keeps_real_time(autojump_clock, tmp_path):
    with pytest.raises(MatchlogError, match="must be in memory"):
        async with matchlog.open_pool(tmp_path / "pool.db"):
            pass


async def test_the_ci_service_is_tested_in_virtual_time_across_a_restart(autojump_clock):
    service, log = runpy.run_path(str(ROOT / "examples/ci_service.py")), MemoryLog()
    async with matchlog.open_pool(log) as pool:
        await service["start"](pool)
        first = await service["pipeline"](pool, "a1")
        await trio.sleep(0.6)
    async with matchlog.open_pool(log) as pool:
        await service["start"](pool)
        again = await service["pipeline"](pool, "a1")
        assert again.id == first.id and (await again.result()).startswith("100 tests passed")


async def test_a_replay_of_a_live_log_keeps_dependencies_and_the_delays_of_retries(tmp_path):
    async with local_pool(tmp_path / "pool.db") as pool:
        tries = []

        @pool.register
        async def flaky():
            await trio.sleep(0.01)
            tries.append(1)
            assert len(tries) > 1

        await (await pool.call(flaky, after=await pool.call(flaky, retries=1, retry_delay=0.2))).wait()
    replay(tmp_path / "pool.db", "sjf", log=tmp_path / "again.db")
    steps = [job for fact in history(tmp_path / "again.db") for job in fact.jobs if job.status is Status.RUNNING]
    assert [job.id for job in steps] == ["1.0", "1.0", "2.0"]
    assert steps[1].started - steps[0].started > 0.2 and steps[2].started > steps[1].started
    with open_log(tmp_path / "again.db") as log:
        assert not current_state(log).jobs
