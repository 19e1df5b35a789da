"""The simulator can stop before each cycle and be copied at any point, and neither changes what it does."""

from itertools import islice
from random import Random

import pytest
from msgspec.structs import replace

from matchlog import MatchlogError, Plan
from matchlog.events import JobHeld, JobReleased, JobRemoved, MachineLeft, MemoryLog, Status
from matchlog.events.model import FOREVER
from matchlog.policies import StaleHistory
from matchlog.replay import verify
from matchlog.replay.simulator import log_writer
from matchlog.replay.simulator.arrivals import TraceArrivals
from matchlog.replay.simulator.driver import VirtualPool
from matchlog.replay.simulator.execution import Execution
from matchlog.replay.simulator.log_writer import SimulatedLogWriter
from matchlog.replay.traces import TraceJob
from matchlog.replay.traces.assembly.sorted_jobs import EarlierRun
from matchlog.runtime.loader.policy import load_policy
from support.pools import job, machine

POLICIES = ["fcfs", "easy", "conservative", "fairshare", "drf", "speculative", "htcondor"]


@pytest.fixture(autouse=True)
def short_batches(monkeypatch):
    """So that a copy is taken with some batches committed and one open."""
    monkeypatch.setattr(log_writer, "BATCH_EVENTS", 50)


def trace(jobs=40):
    """Jobs that between them use every kind of timer, with several clusters in some instants."""
    random, now_ms = Random(0), 0
    for number in range(jobs):
        now_ms += random.choice((0, 0, 3000, 9000))
        name, run_ms = f"{number}.0", random.randint(1, 30) * 1000
        request = job(name, random.randint(1, 3), estimate=30, owner=random.choice(("ann", "bob", "cy")))
        extras = random.choice(
            (
                {},
                {"is_removed": True},
                {"earlier_runs": (EarlierRun(2000), EarlierRun(3000, 8000))},
                {"actions": ((now_ms + 1000, JobHeld(name)), (now_ms + 20_000, JobReleased(name)))},
            )
        )
        yield TraceJob(now_ms, run_ms, replace(request, time_limit_ms=25_000), **extras)


def new_pool(policy="fcfs", jobs=None):
    arrivals = TraceArrivals(jobs or trace(), by_cluster=True)
    machines = [machine("a", 4), machine("b", 3)]
    pool = VirtualPool(
        SimulatedLogWriter(MemoryLog()), load_policy(policy), machines, arrivals, execution=Execution(500)
    )
    pool.schedule(40_000, MachineLeft("b"))
    pool.schedule(70_000, machine("b", 3))
    return pool


def step(pool, cycles):
    for _ in range(cycles):
        assert pool.next_cycle() is not None
        pool.negotiate()
    return pool


def result(pool):
    pool.run()
    return pool.writer.reader.log.head().digest, pool.outcomes


@pytest.mark.parametrize("name", POLICIES)
def test_handing_over_each_plan_gives_the_same_digest_as_a_run(name):
    pool, policy = new_pool(name), load_policy(name).function
    while (history := pool.next_cycle()) is not None:
        assert pool.next_cycle().position == history.position
        pool.apply(policy(history))
    assert result(pool) == result(new_pool(name))


@pytest.mark.parametrize("name", POLICIES)
def test_a_copy_from_any_point_ends_as_the_original_does(name):
    pool = new_pool(name)
    copies = [pool.copy()]
    while pool.next_cycle() is not None:
        copies.append(pool.copy())
        pool.negotiate()
        copies.append(pool.copy())
    expected = result(new_pool(name))
    assert result(pool) == expected and len(copies) > 40
    for other in copies[:: 1 if name == "fcfs" else 9]:
        assert result(other) == expected


def test_what_a_copy_does_leaves_the_original_alone():
    pool, expected = step(new_pool("fairshare"), 20), result(new_pool("fairshare"))
    other = pool.copy()
    for job_id in other.writer.state.jobs:
        other.schedule(0, JobRemoved(job_id))
    assert result(other) != expected
    assert result(pool) == expected


def test_a_copy_of_a_copy_can_change_policy_and_its_log_verifies():
    pool = step(new_pool(), 15)
    grandchild = step(pool.copy(), 15).copy()
    pool.run()
    direct = step(new_pool(), 30)
    for each in grandchild, direct:
        each.next_cycle()
        each.choose(load_policy("fairshare"))  # Its fold is built from the whole log, through both parents.
    assert result(grandchild) == result(direct) != result(new_pool())
    assert verify(grandchild.writer.reader.log).ok


def test_a_copy_reads_neither_the_log_nor_the_rest_of_the_trace(monkeypatch):
    jobs = trace(1000)
    pool = step(new_pool("fairshare", jobs), 30)
    monkeypatch.setattr(MemoryLog, "batches", None)
    step(pool.copy(), 5)
    assert len(list(jobs)) > 900


def test_a_plan_is_taken_only_at_a_cycle_and_only_from_its_own_history():
    pool = new_pool()
    with pytest.raises(MatchlogError, match="call next_cycle"):
        pool.negotiate()
    history = pool.next_cycle()
    with pytest.raises(TypeError, match="takes the Plan"):
        pool.apply(None)
    with pytest.raises(MatchlogError, match="another pool"):
        pool.apply(Plan(pool.copy().next_cycle()))
    pool.apply(plan := load_policy("fcfs").function(history))
    with pytest.raises(MatchlogError, match="call next_cycle"):
        pool.apply(plan)
    pool.next_cycle()
    with pytest.raises(StaleHistory):
        pool.apply(plan)
    assert result(pool) == result(new_pool())


def test_finishing_early_gives_each_job_in_the_pool_an_outcome():
    pool = step(new_pool(jobs=islice(trace(), 10)), 8)
    in_pool = {job_id: each.status.value for job_id, each in pool.writer.state.jobs.items()}
    pool.finish()
    assert "running" in in_pool.values()
    assert in_pool.items() <= {each.job: each.fate for each in pool.outcomes}.items()


def test_arrivals_can_depend_on_the_schedule():
    class Chain:
        """Each job is submitted a second after the one before it completes."""

        next_ms, submitted, follows_schedule = 0, 0, True

        def take(self):
            now_ms, self.next_ms, self.submitted = self.next_ms, FOREVER, self.submitted + 1
            return [TraceJob(now_ms, 10_000, job(self.submitted))]

        def observe(self, job, now_ms):
            if job.status is Status.COMPLETED and self.submitted < 3:
                self.next_ms = now_ms + 1000

        def unsubmitted(self):
            return ()

    pool = VirtualPool(SimulatedLogWriter(MemoryLog()), load_policy("fcfs"), [machine("a", 4)], Chain())
    assert [each.start_ms for each in result(pool)[1]] == [0, 11_000, 22_000]


def test_a_retried_job_on_several_machines_loses_no_work():
    spread = TraceJob(0, 10_000, job("a", 7, spread=True), earlier_runs=(EarlierRun(3000),))
    [outcome] = result(new_pool(jobs=[spread]))[1]
    assert (outcome.run_ms, outcome.lost_ms, outcome.preemptions) == (13_000, 0, 0)
