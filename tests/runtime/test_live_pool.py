"""What a host program can do with `open_pool`."""

import os
import signal
import sys
import threading

import pytest
import trio

import matchlog
from matchlog import MatchlogError, Plan
from matchlog.events import CycleCompleted, JobExited, JobSubmitted, MemoryLog, Status
from matchlog.events.logs import LogUnavailable
from matchlog.events.types import ClaimGranted, JobHeld, JobRemoved, MachineDrained
from matchlog.replay import verify
from matchlog.runtime.live import PoolClosed, current_run
from matchlog.runtime.live.policy import worker
from support.live import ME, eventually, history, is_alive, lines, local_pool, parent_of, run


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def shortest_first(history):
    plan = Plan(history)
    for job in sorted(history.idle, key=lambda job: job.estimate):
        plan.place(job)
    return plan


def nothing(history):
    return Plan(history)


async def test_the_designs_example_runs_and_its_log_verifies():
    async with matchlog.open_pool("pool.db", policy=shortest_first) as pool:
        await pool.add_machine("local", cpus=8, memory="16GB")
        job = await pool.submit(["sleep", "1"], cpus=2)
        outcome = await job.wait()
    assert (outcome.ok, outcome.exit_code, outcome.machines) == (True, 0, ("local",))
    assert outcome.ended - outcome.started >= 1
    result = verify("pool.db", shortest_first)
    assert result.ok and result.cycles


async def test_coroutines_give_back_what_they_return_or_raise():
    async with local_pool() as pool:

        @pool.register
        async def divide(a, b):
            return a / b, current_run().machine

        good, bad = await pool.call("divide", 6, 3), await pool.call("divide", 1, 0)
        assert (await good.wait()).result == (2, "local")
        failed = await bad.wait()
        assert (failed.ok, type(failed.error)) == (False, ZeroDivisionError)
        with pytest.raises(MatchlogError, match="did you mean divide"):
            await pool.call("devide")
        with pytest.raises(MatchlogError, match="cannot be stored"):
            await pool.call("divide", object())


async def test_hold_stops_a_job_and_release_starts_it_afresh_and_cancel_ends_it():
    async with local_pool() as pool:
        job = await pool.submit(["sh", "-c", "echo $$ >> pids; exec sleep 600"])
        await eventually(lambda: lines("pids"))
        await job.hold("not now")
        await eventually(lambda: job.status is Status.HELD)
        assert not is_alive(lines("pids")[0])
        assert [(view.status, view.reason) for view in pool.queue()] == [("held", "not now")]
        await job.release()
        await eventually(lambda: len(lines("pids")) == 2)
        await job.cancel()
        outcome = await job.wait()
        assert (outcome.status, outcome.attempts, is_alive(lines("pids")[1])) == (Status.REMOVED, 2, False)
        with pytest.raises(MatchlogError, match="already ended"):
            await job.hold()


async def test_priority_and_a_swap_of_policy_decide_what_runs_next():
    async with local_pool(policy=nothing, machine={"cpus": 1}) as pool:
        jobs = await pool.submit_all([["sh", "-c", f"echo {name} >> order"] for name in "abc"])
        await jobs[2].set_priority(5)
        await jobs[0].set_priority(-5)
        assert not lines("order")
        await pool.set_policy("fairshare")
        for job in jobs:
            await job.wait()
        assert lines("order") == ["c", "b", "a"]
        assert verify(pool.log, nothing).ok


async def test_a_policy_that_raises_costs_a_cycle_and_not_the_pool(caplog):
    async with local_pool(policy=lambda history: 1 / 0) as pool:
        job = await pool.submit(["true"])
        async for fact in pool.events(after=0):
            if isinstance(fact.event, CycleCompleted):
                break
        assert "ZeroDivisionError" in fact.event.error and "ZeroDivisionError" in caplog.text
        await pool.set_policy("fcfs")
        assert (await job.wait()).ok


async def test_events_miss_nothing_and_end_with_the_pool():
    seen = []

    async def watch(feed):
        seen.extend([fact async for fact in feed])

    async with trio.open_nursery() as nursery, local_pool() as pool:
        before, late = pool.status().position, pool.events()
        nursery.start_soon(watch, pool.events(after=0))
        await run(pool, "true")
        assert isinstance((first := await anext(late)).event, JobSubmitted) and first.position == before + 1
        async for fact in late:
            if isinstance(fact.event, JobExited):
                break
    assert [fact.position for fact in seen] == list(range(1, len(seen) + 1))
    assert len(seen) > before


async def test_many_tasks_submit_at_once_and_each_gets_its_own_result():
    results = {}
    async with local_pool(machine={"cpus": 16}) as pool, trio.open_nursery() as nursery:

        @pool.register
        async def echo(value):
            return value

        async def call(number):
            results[number] = (await (await pool.call("echo", number)).wait()).result

        for number in range(100):
            nursery.start_soon(call, number)
    assert results == {number: number for number in range(100)}


@pytest.mark.parametrize("how", ["returning", "raising", "being cancelled"])
async def test_leaving_the_block_ends_every_task_and_process(how):
    script = 'trap "" TERM; sleep 600 & echo $! >> pids; setsid sleep 600 & echo $! >> pids; echo $PPID >> pids; wait'
    started, unwound, tasks = trio.Event(), trio.Event(), trio.lowlevel.current_statistics().tasks_living

    async def linger():
        started.set()
        try:
            await trio.sleep_forever()
        finally:
            unwound.set()

    with trio.CancelScope() as scope:
        try:
            async with local_pool("pool.db", grace=0.1) as pool:
                pool.register(linger)
                job = await pool.submit(["sh", "-c", script])
                await pool.call("linger")
                await started.wait()
                await eventually(lambda: len(lines("pids")) == 3)
                if how == "raising":
                    raise KeyError
                if how == "being cancelled":
                    scope.cancel()
                    await trio.sleep_forever()
        except KeyError:
            assert how == "raising"
    assert unwound.is_set() and not any(map(is_alive, lines("pids")))
    assert trio.lowlevel.current_statistics().tasks_living == tasks
    for call in (job.wait, job.cancel, lambda: pool.submit(["true"])):
        with pytest.raises(PoolClosed):
            await call()
    with matchlog.connect("pool.db") as client:
        assert (client.status().jobs, client.status().missing) == ({"idle": 2}, ["negotiator", "schedd", "machine"])


async def test_a_new_pool_on_the_same_log_finishes_the_old_ones_jobs_from_a_snapshot(monkeypatch):
    monkeypatch.setattr(worker, "SNAPSHOT_EVENTS", 10)
    async with local_pool("pool.db", policy="fairshare") as pool:
        for _ in range(5):
            await run(pool, "true")
        held = await pool.submit(["true"], hold=True)
        assert list(pool.log.snapshots())
    async with local_pool("pool.db", policy="fairshare") as pool:
        job = pool.job(held.id)
        await job.release()
        assert (await job.wait()).ok
    assert verify("pool.db", snapshots=True).ok


async def test_a_stuck_policy_stalls_neither_the_host_nor_running_jobs_nor_the_close():
    stuck, free = threading.Event(), threading.Event()

    def slow(history):
        if len(history.running):
            stuck.set()
            free.wait(60)
        return shortest_first(history)

    try:
        async with local_pool(policy=slow) as pool:
            first = await pool.submit(["sh", "-c", "until [ -e go ]; do sleep 0.01; done"])
            await first.started()
            second = await pool.submit(["true"])
            await eventually(stuck.is_set)
            await trio.Path("go").touch()
            assert (await first.wait()).ok
            await second.set_priority(1)
        assert second.status is Status.IDLE
    finally:
        free.set()


class Disk(MemoryLog):
    """A log whose commits can hang, or land and then fail."""

    def __init__(self):
        super().__init__()
        self.is_quick, self.is_hanging, self.failures = threading.Event(), threading.Event(), 0
        self.is_quick.set()

    def commit(self, new):
        if not self.is_quick.is_set():
            self.is_hanging.set()
            self.is_quick.wait(60)
        batch = super().commit(new)
        if self.failures:
            self.failures -= 1
            raise LogUnavailable("the answer was lost")
        return batch


async def test_a_slow_disk_does_not_stall_the_host():
    disk, jobs = Disk(), []

    async def submit():
        jobs.append(await pool.submit(["true"]))

    async with local_pool(disk) as pool:
        disk.is_quick.clear()
        async with trio.open_nursery() as nursery:
            nursery.start_soon(submit)
            await eventually(disk.is_hanging.is_set)
            assert (jobs, pool.queue()) == ([], [])  # This task runs, and nothing is promised before it is durable.
            disk.is_quick.set()
        assert (await jobs[0].wait()).ok


async def test_an_append_whose_answer_was_lost_lands_once():
    disk = Disk()
    async with local_pool(disk) as pool:
        disk.failures = 3
        assert (await run(pool, "echo >> runs")).ok
    assert len(lines("runs")) == sum(isinstance(fact.event, JobSubmitted) for fact in history(disk)) == 1


async def test_a_drained_machine_takes_nothing_and_a_removed_one_gives_its_jobs_back():
    async with local_pool() as pool:
        job = await pool.submit(["sh", "-c", "echo $MATCHLOG_MACHINE >> where; exec sleep 600"])
        await eventually(lambda: lines("where"))
        await pool.add_machine("other", cpus=2, run_as=ME)
        await pool.drain("local")
        assert (await run(pool, "true")).machines == ("other",)
        await pool.remove_machine("local")
        await eventually(lambda: lines("where") == ["local", "other"])
        assert job.job.attempt == 2
        with pytest.raises(MatchlogError, match="already has a machine named other"):
            await pool.add_machine("other")


@pytest.mark.slow
async def test_a_machines_name_cannot_be_taken_from_a_live_startd():
    log = MemoryLog()
    async with local_pool(log, lease=3), matchlog.open_pool(log, negotiator=False, schedd=False) as second:
        with pytest.raises(MatchlogError, match="another startd is running as machine local"):
            await second.add_machine("local")


@pytest.mark.parametrize("generations", [1, 2], ids=["shepherd", "watchdog"])
async def test_jobs_die_with_an_ancestor_and_run_again(generations):
    async with local_pool() as pool:
        await pool.submit(["sh", "-c", "sleep 600 & echo $$ $! >> pids; wait"])
        processes = (await eventually(lambda: lines("pids")))[0].split()
        shepherd = parent_of(processes[0])
        os.kill(shepherd if generations == 1 else parent_of(shepherd), signal.SIGKILL)
        await eventually(lambda: len(lines("pids")) == 2)
        assert not any(map(is_alive, processes))


async def test_a_start_takes_one_commit_after_the_submission_with_a_batch_from_each_actor():
    commits = []

    class Counting(MemoryLog):
        def commit_all(self, drafts):
            commits.append([new.writer.partition(":")[0] for new in drafts])
            return super().commit_all(drafts)

    async with local_pool(Counting(), lease="1h") as pool:
        commits.clear()
        await (await pool.submit(["sleep", "600"])).started()
        assert commits == [["admin"], ["negotiator", "schedd", "startd"]]
    assert not any(fact.refusal for fact in history(pool.log))


@pytest.mark.parametrize("overtaking", [JobHeld("1.0"), JobRemoved("1.0"), MachineDrained("local")], ids=repr)
async def test_a_claim_that_shares_its_commit_with_an_overtaken_match_starts_nothing(overtaking):
    class Racing(MemoryLog):
        def commit_all(self, drafts):
            if len(drafts) == 3:
                self.append([overtaking])
            return super().commit_all(drafts)

    async with local_pool(Racing(), lease="1h") as pool:
        await pool.submit(["touch", "ran"])
        grant = await eventually(lambda: [fact for fact in history(pool.log) if type(fact.event) is ClaimGranted])
    assert grant[0].refusal and not os.path.exists("ran") and verify(pool.log).ok  # noqa: PTH110


async def test_a_coroutine_that_calls_exit_ends_only_its_job():
    async def leave(code):
        sys.exit(code)

    async with local_pool() as pool:
        pool.register(leave)
        outcomes = [await (await pool.call("leave", code)).wait() for code in (3, None, "bad usage", 2**70)]
    assert [outcome.exit_code for outcome in outcomes] == [3, 0, 1, 1] and "bad usage" in outcomes[2].reason


async def test_cancelling_another_users_job_raises():
    class AsBob(MemoryLog):
        def writer(self, kind, name):
            return "user:bob" if kind == "user" else super().writer(kind, name)

    log = AsBob()
    log.append([JobSubmitted(owner="ann", held=True)])
    async with local_pool(log) as pool:
        with pytest.raises(MatchlogError, match="only for what is its own"):
            await pool.job("1.0").cancel()
        own = await pool.submit(["true"], hold=True)
        await own.cancel()
        await own.cancel()


@pytest.mark.slow
async def test_a_job_that_is_just_being_launched_dies_with_its_watchdog():
    """Each job kills the watchdog as its first act, often before its shepherd has run again."""
    script = "echo $$ >> pids; [ $MATCHLOG_ATTEMPT = 1 ] || exit 0; kill -9 $1; exec sleep 600"
    async with local_pool() as pool:
        for _ in range(10):
            await run(pool, "echo $PPID", stdout="shepherd")
            job = await pool.submit(["sh", "-c", script, "sh", str(parent_of(lines("shepherd")[0]))])
            assert (await job.wait()).attempts == 2
            await eventually(lambda: not any(map(is_alive, lines("pids"))))
